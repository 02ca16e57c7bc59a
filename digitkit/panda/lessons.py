"""What a Panda model learns from. Nothing joins the user's labelled scanners on trust.

Plates must agree with the scanners. And the front end must turn each scanner's images into digits
like the pen's; else neither the pen nor the ink alone is relied on.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from digitkit.files.images import Digits, join
from digitkit.learning.maps import edge_maps
from digitkit.learning.pen import draw_digits
from digitkit.learning.pose import upright
from digitkit.learning.predicting import in_chunks
from digitkit.learning.recipe import Recipe
from digitkit.learning.training import Job
from digitkit.panda.data import PandaData
from digitkit.panda.frontend import undo_scanner
from digitkit.panda.subtasks import PLATES

# A linear classifier, fitted to one set of digits, must read this share of the other set right.
# Good plates and the pen reach about 0.95.
AGREEMENT = 0.9
AGREEMENT_ON_EACH_DIGIT = 0.5  # two swapped labels would pass the first test
SAMPLE = 1500  # images of each set that the test looks at


@dataclass(frozen=True, kw_only=True)
class PandaRecipe(Recipe):
    plates: bool = False  # subtask 1 also learns from the digits in subtask 2's colour plates
    fallback: "PandaRecipe | None" = None  # trained instead, if a scanner disagrees with the pen
    leaky_validation: bool = False  # also validate as the write-up does, and without its leak


@dataclass(frozen=True)
class Lesson:
    title: str
    recipe: PandaRecipe  # as it is really used: without a pen or plates that were left out
    digits: Digits
    sources: dict[str, int]  # the number of different images from each
    left_out: tuple[str, ...]  # what was not trusted, and why

    @property
    def extra_mnist(self) -> bool:
        return "MNIST digits" in self.sources

    def job(self, seed: int) -> Job:
        return Job(self.recipe, self.digits, seed, self.title)

    def __str__(self) -> str:
        parts = [f"{count} {source}" for source, count in self.sources.items()]
        parts += ["digits drawn by the pen"] if self.recipe.pen else []
        return ", ".join(parts) + "".join(f"; leaves out {each}" for each in self.left_out)


def export_lesson(
    recipe: PandaRecipe, data: PandaData, task: int, extra: Digits | None = None
) -> Lesson:
    """For the model that is submitted: all of the subtask's training images."""
    plates = data.train[2][PLATES] if task == 1 and 2 in data.train else None
    return plan_lesson(recipe, data.train[task], f"subtask {task}", plates=plates, extra=extra)


def plan_lesson(
    recipe: PandaRecipe,
    scanners: Sequence[Digits],
    title: str,
    *,
    plates: Digits | None = None,
    extra: Digits | None = None,  # outside data that the user asked for
) -> Lesson:
    own = join(scanners)
    parts, sources, left_out = [own], {"scanner images": len(own.labels)}, []

    if (recipe.pen or recipe.fallback) and (doubt := doubt_the_pen(recipe.pen_styles, scanners)):
        if recipe.fallback:
            left_out.append(f"the pen and any plates, and takes its fallback recipe, as {doubt}")
        else:
            left_out.append(f"the pen, as {doubt}")
        recipe = replace(recipe.fallback or recipe, pen=0.0)

    if recipe.plates and plates:
        ink = in_chunks(undo_scanner, plates.images).abs()
        digits = Digits((255 * ink).byte().numpy().repeat(own.images.shape[1], 1), plates.labels)
        if doubt := disagreement(fit_ridge(own), digits):
            left_out.append(f"the plates, as they disagree with the scanners {doubt}")
        else:
            sources["plates"] = len(digits.labels)
            parts += [digits, digits]  # twice, as the three scanners show their own digits thrice
    if extra:
        sources["MNIST digits"] = len(extra.labels)
        parts.append(extra)
    used = replace(recipe, plates="plates" in sources, fallback=None)
    return Lesson(title, used, join(parts) if parts[1:] else own, sources, tuple(left_out))


def doubt_the_pen(styles: str, scanners: Sequence[Digits]) -> str | None:
    for number, scanner in enumerate(scanners, 1):
        if doubt := disagreement(ridge_of_the_pen(styles), scanner):
            return f"scanner {number} disagrees with the pen {doubt}"
    return None


@functools.cache
def ridge_of_the_pen(styles: str) -> Tensor:
    return fit_ridge(draw_digits(SAMPLE, 0, styles))


def sample_of(digits: Digits) -> Digits:
    return digits.take(np.random.default_rng(0).permutation(len(digits.labels))[:SAMPLE])


def fit_ridge(digits: Digits) -> Tensor:
    """The weights (392, 10) of a linear classifier, by ridge regression."""
    images, labels = sample_of(digits)
    x, targets = in_chunks(features, images), torch.eye(10)[labels]
    return torch.linalg.solve(x.T @ x + 0.1 * torch.eye(x.shape[1]), x.T @ targets)


def disagreement(weights: Tensor, digits: Digits) -> str | None:
    """How the classifier misreads the digits, if that is more than chance explains."""
    images, labels = sample_of(digits)
    if len(labels) == 0:
        return None
    right = (in_chunks(features, images) @ weights).argmax(1).numpy() == labels
    chance = 2 * np.sqrt(AGREEMENT * (1 - AGREEMENT) / len(labels))
    if right.mean() < AGREEMENT - chance:
        return f"on {1 - right.mean():.0%} of the digits"
    for digit in np.flatnonzero(np.bincount(labels) >= 10):  # fewer would tell nothing
        if right[labels == digit].mean() < AGREEMENT_ON_EACH_DIGIT:
            return f"on the digit {digit}"
    return None


def features(images: Tensor) -> Tensor:
    """Histograms of oriented gradients, of the upright ink: (N, 392)."""
    edges = edge_maps(upright(undo_scanner(images), max_lean=1.0, aspect=0.7))
    return F.normalize(F.avg_pool2d(edges, 2).sqrt().flatten(1))
