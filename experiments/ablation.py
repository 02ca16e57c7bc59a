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
from digitkit.panda.practice import LOOKS, TRAIN, draw_scanners, scan
from digitkit.panda.subtasks import SUBTASKS
from experiments.runs import Runner, markdown, spread
from experiments.studies import STANDARD, Case, train_and_test

# By subtask. These looks give every stage of the front end something to do.
LOOK = {1: "faded", 2: "held-out"}
VALIDATION = {1: 10_000, 2: 2000}  # images a scanner. Subtask 1's differences are small.


@dataclass(frozen=True)
class Without:
    tasks: tuple[int, ...]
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
    "nothing": Without((1, 2)),
    "undoing the seam": Without((2,), (frontend, "undo_seam", as_it_is)),
    "lifting the ink": Without((2,), (frontend, "lift_ink", as_it_is)),
    "erasing rules": Without((2,), (frontend, "erase_rules", as_it_is)),
    "reading plates": Without((2,), (frontend, "is_colour", lambda images: torch.tensor(False))),
    "full contrast": Without((1,), (frontend, "full_contrast", as_it_is)),
    "the upright pose": Without((1,), (frontend, "upright", as_it_is)),
    "sharpening": Without((1,), (frontend, "sharpen", as_it_is)),
    "the scan beside the ink": Without((2,), (panda, "scan_maps", no_maps)),
    "hiding unclear ink": Without((2,), (frontend, "clarity", lambda ink: 1)),
    "edge maps (pixels instead)": Without((1,), change=lambda r: replace(r, network=PixelNet)),
    "separable convolutions (full ones instead)": Without((1,), (panda, "separable", conv)),
    "the pen": Without((1,), change=lambda recipe: replace(recipe, pen=0.0)),
    "the plates": Without((1,), change=lambda recipe: replace(recipe, plates=False)),
    "hard example mining": Without((1,), change=lambda recipe: recipe.with_plan(mining=0)),
    "averaged views": Without((1,), change=lambda recipe: replace(recipe, views=1)),
    "Muon (AdamW instead)": Without((1,), change=lambda recipe: recipe.with_plan(muon_lr=0)),
}


def validation_data(task: int, draw: int) -> PandaData:
    """Practice data whose test images show other digits of MNIST's training set."""
    mnist, rng, look = load_mnist("train"), np.random.default_rng(draw), LOOKS[LOOK[task]]
    known, held_out = mnist.take(slice(25_000)), mnist.take(slice(25_000, None))
    train = draw_scanners(known, TRAIN, look, rng, shared=True)
    count, validation = VALIDATION[task], []
    for index in range(SUBTASKS[task].scanners):
        digits = held_out.take(slice(index * count, (index + 1) * count))
        validation.append(scan(index + 1, digits, look, rng))
    return PandaData(name="validation", train=by_subtask(train), test=by_subtask(validation))


def s_without(name: str, task: int, draw: int) -> float:
    """In a process of its own, since a swap holds for the whole process."""
    idea = IDEAS[name]
    case = Case(idea.change(STANDARD[task]), validation_data(task, draw), task, seed=draw)
    with patch.object(*idea.swap) if idea.swap else nullcontext():
        return train_and_test([case])[0].s


def ablation(runner: Runner) -> str:
    draws = range(1, 1 + (runner.seeds or 3))
    rows = [(name, task) for task in (1, 2) for name, idea in IDEAS.items() if task in idea.tasks]
    calls = [joblib.delayed(s_without)(*row, draw) for row in rows for draw in draws]
    results = np.reshape(joblib.Parallel(torch.get_num_threads())(calls), (len(rows), -1))
    s = dict(zip(rows, results, strict=True))
    table = [["Subtask", "Without", "S", "Change"]]
    for name, task in rows:
        change = "" if name == "nothing" else spread(s[name, task] - s["nothing", task])
        table.append([str(task), name, spread(s[name, task]), change])
    sets = [f"{VALIDATION[task]} images a scanner in the `{LOOK[task]}` look" for task in SUBTASKS]
    method = f"Subtask 1 is validated on {sets[0]}, and subtask 2 on {sets[1]}"
    return markdown(table) + f"\n\n{method}, in draws 1 to {len(draws)}."
