"""MiNISTer's ensemble and its file, model.pt, which holds numbers and names but no code."""

import io
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from digitkit.errors import UserError, reading
from digitkit.learning.predicting import CPU, in_chunks, predict
from digitkit.learning.recipe import Model, Recipe, describe, name_of
from digitkit.learning.training import finish

FORMAT = 2
# A pattern of stripes. A member must answer it as it did when it was saved.
PROBE = (np.arange(784) ** 2 // 97 % 256).astype(np.uint8).reshape(1, 1, 28, 28)

Recipes = Mapping[str, Sequence[Recipe]]  # by name: a recipe for each member


@dataclass(frozen=True)
class Member:
    recipe: Recipe
    model: Model

    def predict(self, images: np.ndarray, device: torch.device = CPU) -> np.ndarray:
        return predict(self.model, images, device, self.recipe.plan.bfloat16)


@dataclass(frozen=True)
class Ensemble:
    members: Sequence[Member]
    about: dict[str, Any]  # the recipe's name, the seed, and what the members learned from

    def predict(self, images: np.ndarray, device: torch.device = CPU) -> np.ndarray:
        """The members' mean probabilities: (N, 1, 28, 28) bytes -> (N, 10)."""
        return np.mean([member.predict(images, device) for member in self.members], 0)

    def description(self) -> dict[str, Any]:
        """A loaded ensemble keeps the settings that it was saved with."""
        designs = [describe(member.recipe) for member in self.members]
        settings = self.about.get("settings", {"designs": designs})
        return self.about | {"settings": settings | {"members": len(self.members)}}

    def to_bytes(self) -> bytes:
        saved = {
            "format_version": FORMAT,
            "about": self.description(),
            "members": [member.model.network.state_dict() for member in self.members],
            "probes": [in_chunks(member.model.eval(), PROBE) for member in self.members],
        }
        buffer = io.BytesIO()
        torch.save(saved, buffer)
        return buffer.getvalue()


def load(path: str | Path, recipes: Recipes) -> Ensemble:
    """The networks' code is found by its name in `recipes`, the script's RECIPES."""
    with reading(path):
        content = io.BytesIO(Path(path).read_bytes())
    try:
        with zipfile.ZipFile(content) as archive:  # PyTorch skips the checksums
            if archive.testzip():
                raise ValueError("wrong checksum")
        content.seek(0)
        with warnings.catch_warnings(action="ignore"):
            saved = torch.load(content, map_location="cpu", weights_only=True)
        if (version := saved["format_version"]) not in (1, FORMAT):
            raise UserError(f"has format version {version}; this release reads 1 to {FORMAT}")
        members = read_format_1(saved, recipes) if version == 1 else read_members(saved, recipes)
        answers = torch.cat([in_chunks(member.model, PROBE) for member in members])
        if not (answers.isfinite().all() and answers.std(1).min() > 0):
            raise ValueError("no digit comes out")
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    except Exception as error:  # PyTorch's own message advises an unsafe way to load the file
        raise UserError(f"{path}: damaged, or not a model.pt of solution_mnist.py") from error
    return Ensemble(members, saved["about"])


def read_members(saved: dict[str, Any], recipes: Recipes) -> list[Member]:
    about, members = saved["about"], []
    known = [*recipes.get(about["recipe"], []), *chain(*recipes.values())]  # its own row first
    for design, weights, probe in zip(
        about["settings"]["designs"], saved["members"], saved["probes"], strict=True
    ):
        recipe = rebuild(design, known)
        model = Model(recipe).eval()
        if set(weights) != set(model.network.state_dict()):
            model = finish(model, recipe, PROBE)
        fits = set(weights) == set(model.network.state_dict())
        if fits:
            model.network.load_state_dict(weights)
        if not (fits and torch.allclose(in_chunks(model, PROBE), probe, rtol=0.01, atol=0.01)):
            name = name_of(recipe.network)
            raise UserError(f"damaged, or the code of {name} has changed since it was saved")
        members.append(Member(recipe, model))
    return members


def rebuild(design: dict[str, Any], known: Sequence[Recipe]) -> Recipe:
    """The first recipe with the design's network and front end, set to the design's sizes."""
    name = design["network"]["name"]
    for recipe in known:
        if name_of(recipe.network) == name and name_of(recipe.front_end) == design["front_end"]:
            own = describe(recipe)["network"]
            changed = {
                key: value for key, value in design["network"].items() if value != own.get(key)
            }
            recipe = recipe.with_network(**changed).with_plan(bfloat16=design["plan"]["bfloat16"])
            return replace(recipe, views=design["views"], fold_batchnorm=design["fold_batchnorm"])
    raise UserError(f"needs the network {name}, which no row of RECIPES has")


def read_format_1(saved: dict[str, Any], recipes: Recipes) -> list[Member]:
    """Its members are today's WriteupNet or Net without a front end, under other layer names."""
    settings, members = saved["about"]["settings"], []
    design = {
        "network": {"name": "WriteupNet" if settings["writeup"] else "Net"},
        "front_end": "Identity",
        "plan": settings["plan"],
        "views": settings["views"],
        "fold_batchnorm": True,
    }
    recipe = rebuild(design, list(chain(*recipes.values()))).with_network(width=settings["width"])
    for weights in saved["members"]:
        model = finish(Model(recipe), recipe, PROBE)
        names = model.network.state_dict()
        model.network.load_state_dict(dict(zip(names, weights.values(), strict=True)))
        members.append(Member(recipe, model))
    return members
