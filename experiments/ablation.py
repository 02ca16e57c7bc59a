"""Price each idea of Panda's standard recipe in S, by training without it."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any
from unittest.mock import patch

import joblib
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

import solution_panda as panda
from digitkit.learning.layers import conv
from digitkit.panda import frontend
from digitkit.panda.data import practice_data
from digitkit.panda.lessons import PandaRecipe
from experiments.runs import Runner, markdown, spread
from experiments.studies import STANDARD, Case, train_and_test

LOOK = "held-out"  # it gives every stage of the front end something to do


@dataclass(frozen=True)
class Without:
    tasks: tuple[int, ...]
    swap: tuple[Any, str, Any] | None = None  # a module, one of its functions, and the stand-in
    change: Callable[[PandaRecipe], PandaRecipe] = field(default=lambda recipe: recipe)


def as_it_is(images: Tensor, *_: float) -> Tensor:
    return images


def pixels(ink: Tensor) -> Tensor:
    """In the shape of the eight edge maps."""
    return F.pixel_unshuffle(ink, 2).repeat(1, 2, 1, 1)


def no_maps(scan: Tensor) -> Tensor:
    return scan.new_zeros(len(scan), 8 + scan.shape[1], 14, 14)


IDEAS = {
    "nothing": Without((1, 2)),
    "undoing the seam": Without((2,), (frontend, "undo_seam", as_it_is)),
    "lifting the ink": Without((2,), (frontend, "lift_ink", as_it_is)),
    "erasing rules": Without((2,), (frontend, "erase_rules", as_it_is)),
    "reading plates": Without((2,), (frontend, "is_colour", lambda images: torch.tensor(False))),
    "full contrast": Without((2,), (frontend, "full_contrast", as_it_is)),
    "the upright pose": Without((1,), (frontend, "upright", as_it_is)),
    "sharpening": Without((1,), (frontend, "sharpen", as_it_is)),
    "the scan beside the ink": Without((2,), (panda, "scan_maps", no_maps)),
    "edge maps (pixels instead)": Without((1,), (panda, "edge_maps", pixels)),
    "separable convolutions (full ones instead)": Without((1,), (panda, "separable", conv)),
    "the pen": Without((1,), change=lambda recipe: replace(recipe, pen=0.0)),
    "the plates": Without((1,), change=lambda recipe: replace(recipe, plates=False)),
    "averaged views": Without((1,), change=lambda recipe: replace(recipe, views=1)),
    "Muon (AdamW instead)": Without((1,), change=lambda recipe: recipe.with_plan(muon_lr=0)),
}


def s_without(name: str, task: int, draw: int) -> float:
    """In a process of its own, since a swap holds for the whole process."""
    idea = IDEAS[name]
    case = Case(idea.change(STANDARD[task]), practice_data(LOOK, draw), task, seed=draw)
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
    return markdown(table) + f"\n\nPractice data, `{LOOK}` look, draws 1 to {len(draws)}."
