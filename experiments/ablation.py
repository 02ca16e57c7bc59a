"""Price each idea of Panda's standard recipe in S, by training without it.

It decides which ideas stay, so it scores on validation digits, and never on MNIST's test set.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any
from unittest.mock import patch

import joblib
import numpy as np
import torch
from torch import Tensor, nn

import solution_panda as panda
from digitkit.files.mnist import load_mnist
from digitkit.learning.layers import conv
from digitkit.panda import frontend
from digitkit.panda.data import PandaData, by_subtask
from digitkit.panda.lessons import PandaRecipe
from digitkit.panda.practice import LOOKS, TRAIN, Look, draw_scanners, scan
from digitkit.panda.subtasks import SUBTASKS
from experiments.runs import Runner, markdown, spread
from experiments.studies import STANDARD, Case, train_and_test

# Each subtask's look gives every stage of the front end something to do.
DIGITS, ALPHABETS = (1, "faded"), (2, "held-out")
CLEAN_DIGITS = (1, "plain")  # without noise, which sharpening would amplify
VALIDATION = {1: 10_000, 2: 2000}  # images a scanner. Subtask 1's differences are small.


@dataclass(frozen=True)
class Without:
    where: Sequence[tuple[int, str]]  # subtasks, each with a look
    swap: tuple[Any, str, Any] | None = None  # a module, one of its functions, and the stand-in
    change: Callable[[PandaRecipe], PandaRecipe] = field(default=lambda recipe: recipe)


def as_it_is(images: Tensor, *_: float) -> Tensor:
    return images


class PixelNet(nn.Sequential):
    """InkNet with a learned first layer on the pixels, of about as many parameters."""

    def __init__(self, width: Sequence[int] = (16, 16, 16, 24)) -> None:
        super().__init__(conv(1, width[0], size=6, stride=4), panda.thin_stack(width))


def no_maps(scan: Tensor) -> Tensor:
    return scan.new_zeros(len(scan), 8 + scan.shape[1], 14, 14)


IDEAS = {
    "nothing": Without([DIGITS, CLEAN_DIGITS, ALPHABETS]),
    "undoing the seam": Without([ALPHABETS], (frontend, "undo_seam", as_it_is)),
    "lifting the ink": Without([ALPHABETS], (frontend, "lift_ink", as_it_is)),
    "erasing rules": Without([ALPHABETS], (frontend, "erase_rules", as_it_is)),
    "reading plates": Without(
        [ALPHABETS], (frontend, "is_colour", lambda images: torch.tensor(False))
    ),
    "full contrast": Without([DIGITS], (frontend, "full_contrast", as_it_is)),
    "the upright pose": Without([DIGITS], (frontend, "upright", as_it_is)),
    "sharpening": Without([DIGITS, CLEAN_DIGITS], (frontend, "sharpen", as_it_is)),
    "the scan beside the ink": Without([ALPHABETS], (panda, "scan_maps", no_maps)),
    "hiding unclear ink": Without([ALPHABETS], (frontend, "clarity", lambda ink: 1)),
    "edge maps (pixels instead)": Without([DIGITS], change=lambda r: replace(r, network=PixelNet)),
    "separable convolutions (full ones instead)": Without([DIGITS], (panda, "separable", conv)),
    "the pen": Without([DIGITS], change=lambda recipe: replace(recipe, pen=0.0)),
    "the plates": Without([DIGITS], change=lambda recipe: replace(recipe, plates=False)),
    "hard example mining": Without([DIGITS], change=lambda recipe: recipe.with_plan(mining=0)),
    "averaged views": Without([DIGITS], change=lambda recipe: replace(recipe, views=1)),
    "Muon (AdamW instead)": Without([DIGITS], change=lambda recipe: recipe.with_plan(muon_lr=0)),
}


def validation_data(task: int, look: Look, draw: int) -> PandaData:
    """Practice data whose test images show other digits of MNIST's training set."""
    mnist, rng = load_mnist("train"), np.random.default_rng(draw)
    known, held_out = mnist.take(slice(25_000)), mnist.take(slice(25_000, None))
    train = draw_scanners(known, TRAIN, look, rng, shared=True)
    count, validation = VALIDATION[task], []
    for index in range(SUBTASKS[task].scanners):
        digits = held_out.take(slice(index * count, (index + 1) * count))
        validation.append(scan(index + 1, digits, look, rng))
    return PandaData(name="validation", train=by_subtask(train), test=by_subtask(validation))


def s_without(name: str, task: int, look: str, draw: int) -> float:
    """In a process of its own, since a swap holds for the whole process."""
    idea = IDEAS[name]
    data = validation_data(task, LOOKS[look], draw)
    case = Case(idea.change(STANDARD[task]), data, task, seed=draw)
    with patch.object(*idea.swap) if idea.swap else nullcontext():
        return train_and_test([case])[0].s


def ablation(runner: Runner) -> str:
    draws = range(1, 1 + (runner.seeds or 3))
    places = IDEAS["nothing"].where
    rows = [(name, *place) for place in places for name in IDEAS if place in IDEAS[name].where]
    calls = [joblib.delayed(s_without)(*row, draw) for row in rows for draw in draws]
    results = np.reshape(joblib.Parallel(torch.get_num_threads())(calls), (len(rows), -1))
    s = dict(zip(rows, results, strict=True))
    table = [["Subtask", "Look", "Without", "S", "Change"]]
    for (name, task, look), own in s.items():
        change = "" if name == "nothing" else spread(own - s["nothing", task, look])
        table.append([str(task), f"`{look}`", name, spread(own), change])
    counts = f"{VALIDATION[1]} images a scanner in subtask 1, and {VALIDATION[2]} in subtask 2"
    return markdown(table) + f"\n\nValidated on {counts}, in draws 1 to {len(draws)}."
