"""MiNISTer's ensemble: predicting with it, and its file, model.pt."""

import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from digitkit.errors import UserError, reading
from digitkit.files.images import to_floats
from digitkit.learning.training import fast_layout, has_native_bfloat16, keep_freed_memory

FORMAT = 1


@torch.no_grad()
def predict(
    net: nn.Module, images: np.ndarray, device: torch.device, bfloat16: bool = False
) -> np.ndarray:
    """Ten probabilities for each image. Small batches stay in the cache and bound the memory."""
    keep_freed_memory()
    net.to(device, memory_format=fast_layout(device))  # type: ignore[call-overload]
    probabilities = np.empty((len(images), 10), np.float32)
    with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16 and has_native_bfloat16(device)):
        for start in range(0, len(images), 200):
            logits = net(to_floats(images[start : start + 200]).to(device))
            probabilities[start : start + 200] = logits.float().softmax(1).cpu().numpy()
    return probabilities


class Ensemble(NamedTuple):
    members: list[nn.Module]
    about: dict[str, Any]  # the recipe's name, the seed, and the recipe's settings

    def vote(
        self, sets: list[np.ndarray], device: torch.device
    ) -> tuple[list[np.ndarray], dict[str, list[np.ndarray]]]:
        """For each set of images: the mean probabilities, and the digits that each model reads."""
        bfloat16 = self.about["settings"]["plan"]["bfloat16"]
        votes = [np.zeros((len(images), 10), np.float32) for images in sets]
        guesses: dict[str, list[np.ndarray]] = {}
        for number, net in enumerate(self.members, 1):
            own = [predict(net, images, device, bfloat16) for images in sets]
            for total, probabilities in zip(votes, own, strict=True):
                total += probabilities / len(self.members)
            guesses[f"member {number}"] = [each.argmax(1) for each in own]
        return votes, guesses | {"ensemble": [each.argmax(1) for each in votes]}

    def to_bytes(self) -> bytes:
        weights = [{k: v.cpu() for k, v in net.state_dict().items()} for net in self.members]
        buffer = io.BytesIO()
        torch.save({"format_version": FORMAT, "about": self.about, "members": weights}, buffer)
        return buffer.getvalue()


def load(path: Path, build: Callable[[dict[str, Any]], nn.Module]) -> Ensemble:
    """`build` makes an untrained member from the recipe's settings."""
    with reading(path):
        content = io.BytesIO(path.read_bytes())
    try:
        with warnings.catch_warnings(action="ignore"):
            saved = torch.load(content, map_location="cpu", weights_only=True)
        if (version := saved["format_version"]) != FORMAT:
            raise UserError(f"{path}: has format version {version}; this release reads {FORMAT}")
        members = [build(saved["about"]["settings"]) for _ in saved["members"]]
        for net, weights in zip(members, saved["members"], strict=True):
            net.load_state_dict(weights)
    except UserError:
        raise
    except Exception as error:  # PyTorch's own message advises an unsafe way to load the file
        raise UserError(f"{path}: damaged, or not a model.pt of solution_mnist.py") from error
    return Ensemble(members, saved["about"])
