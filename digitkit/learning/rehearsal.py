"""Try a recipe on a few images before it trains, so that a fault costs a second and not a run."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from digitkit.errors import UserError
from digitkit.files.images import Digits, to_floats
from digitkit.learning.devices import Trial
from digitkit.learning.layers import count_parameters
from digitkit.learning.recipe import Recipe, name_of
from digitkit.learning.torchscript import from_torchscript, to_torchscript
from digitkit.learning.training import Job, finish, new_model


def rehearse(recipe: Recipe, digits: Digits, title: str, *, torchscript: bool = False) -> Trial:
    """Raises a UserError that names the part at fault. Returns what a GPU is to be tried on."""
    job, name = Job(recipe, digits, title=title), f"{title}: {name_of(recipe.network)}"
    images = digits.images[[0, len(digits.labels) // 2, -1]]
    with blaming(f"{name} cannot be built"):
        model = new_model(job)
    if count_parameters(model.front_end):
        raise UserError(f"{title}: a front end is fixed; move its layers into the network")
    with blaming(f"{title}: the front end fails"):
        x = model.front_end(to_floats(images))
    with blaming(f"{title}: the augmentation fails on images shaped {tuple(x.shape)}"):
        if recipe.augment and (shape := recipe.augment(x.clone()).shape) != x.shape:
            raise ValueError(f"it returns the shape {tuple(shape)}")

    after = "" if x.shape == images.shape else ", which is what its recipe's front end makes"
    with blaming(f"{name} fails on images shaped {tuple(x.shape)}{after}"):
        logits = model.network(x)
        if logits.shape != (len(x), 10):
            raise ValueError(f"it returns the shape {tuple(logits.shape)}, not (N, 10) logits")
        logits.square().sum().backward()

    with blaming(f"{name} cannot be exported"), torch.no_grad():
        model = finish(model, recipe, images)
        if torchscript:
            exported = from_torchscript(to_torchscript(model))
            for _ in range(3):  # TorchScript optimises a model after its first call
                exported(to_floats(images))
    return Trial(new_model(job), digits.images, recipe.augment)


@contextmanager
def blaming(part: str) -> Iterator[None]:
    """A student's own code can raise anything, and TorchScript's messages fill a screen."""
    try:
        yield
    except Exception as error:
        lines = [line.strip() for line in str(error).splitlines() if line.strip()]
        marked = [lines[i - 1] for i, line in enumerate(lines) if line.endswith("<--- HERE")]
        cause = lines[0].rstrip(":") if lines else type(error).__name__
        place = f", at `{marked[0]}`" if marked else ""
        raise UserError(f"{part}: {cause}{place}") from error
