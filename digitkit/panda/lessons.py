"""What a Panda model learns from. Plates and drawn digits must first agree with the scanners."""

import functools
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
AGREEMENT = 0.88
AGREEMENT_ON_EACH_DIGIT = 0.5  # two swapped labels would pass the first test
SAMPLE = 1500  # images of each set that the test looks at


@dataclass(frozen=True, kw_only=True)
class PandaRecipe(Recipe):
    plates: bool = False  # subtask 1 also learns from the digits in subtask 2's colour plates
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
    return plan_lesson(
        recipe, join(data.train[task]), f"subtask {task}", plates=plates, extra=extra
    )


def plan_lesson(
    recipe: PandaRecipe,
    own: Digits,
    title: str,
    *,
    plates: Digits | None = None,
    extra: Digits | None = None,
) -> Lesson:
    """`own` are the user's labelled scanners, and `extra` is outside data that she asked for."""
    parts, sources, left_out = [own], {"scanner images": len(own.labels)}, []
    with_plates, pen = False, recipe.pen

    if recipe.plates and plates:
        ink = in_chunks(undo_scanner, plates.images).abs()
        digits = Digits((255 * ink).byte().numpy().repeat(own.images.shape[1], 1), plates.labels)
        if doubt := disagreement(teacher=own, pupil=digits):
            left_out.append(f"the plates, which disagree with the scanners {doubt}")
        else:
            with_plates, sources["plates"] = True, len(digits.labels)
            parts += [digits, digits]  # twice, as the three scanners show their own digits thrice
    if pen and (doubt := disagreement(teacher=drawn_sample(recipe.pen_styles), pupil=own)):
        left_out.append(f"the pen, which disagrees with the scanners {doubt}")
        pen = 0.0
    if extra:
        parts.append(extra)
        sources["MNIST digits"] = len(extra.labels)
    used = replace(recipe, plates=with_plates, pen=pen)
    return Lesson(title, used, join(parts) if parts[1:] else own, sources, tuple(left_out))


@functools.cache
def drawn_sample(styles: str) -> Digits:
    return draw_digits(SAMPLE, 0, styles)


def disagreement(teacher: Digits, pupil: Digits) -> str | None:
    """Fit ridge regression to the teacher's labels. If it misreads the pupil, say how badly."""
    rng = np.random.default_rng(0)
    teacher = teacher.take(rng.permutation(len(teacher.labels))[:SAMPLE])
    pupil = pupil.take(rng.permutation(len(pupil.labels))[:SAMPLE])
    x, targets = in_chunks(features, teacher.images), torch.eye(10)[teacher.labels]
    weights = torch.linalg.solve(x.T @ x + 0.1 * torch.eye(x.shape[1]), x.T @ targets)
    right = (in_chunks(features, pupil.images) @ weights).argmax(1).numpy() == pupil.labels

    if right.mean() < AGREEMENT:
        return f"on {1 - right.mean():.0%} of the digits"
    for digit in np.flatnonzero(np.bincount(pupil.labels) >= 10):  # fewer would tell nothing
        if right[pupil.labels == digit].mean() < AGREEMENT_ON_EACH_DIGIT:
            return f"on the digit {digit}"
    return None


def features(images: Tensor) -> Tensor:
    """Histograms of oriented gradients, of the upright ink: (N, 392)."""
    edges = edge_maps(upright(undo_scanner(images), max_lean=1.0, aspect=0.7))
    return F.normalize(F.avg_pool2d(edges, 2).sqrt().flatten(1))
