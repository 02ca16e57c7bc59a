"""Price each idea of Panda's standard recipe in S, by training without it."""

from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from multiprocessing import get_context
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import torch.nn.functional as F

import solution_panda as panda
from digitkit.files.images import join
from digitkit.learning.layers import conv, count_parameters
from digitkit.panda import frontend, judge
from digitkit.panda.data import practice_data
from experiments.runs import Runner, markdown, spread

CPU = torch.device("cpu")


def as_scanned(images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return images.mean(1, keepdim=True), torch.zeros(len(images), 6, 1, 1)


# What each row swaps in the code, or changes in the recipe.
WITHOUT: dict[str, Any] = {
    "nothing": {},
    "undoing the scanner": patch.object(frontend, "undo_scanner", as_scanned),
    "the pose from moments": patch.object(
        frontend, "upright_pose", lambda ink, *_: torch.eye(2, 3).repeat(len(ink), 1, 1)
    ),
    "orientation maps (plain pixels instead)": patch.object(
        frontend, "orientation_maps", lambda ink: F.pixel_unshuffle(ink, 2).repeat(1, 2, 1, 1)
    ),
    "clues to the scanner": patch.object(
        frontend, "with_clues", lambda maps, clues: F.pad(maps, (0, 0, 0, 0, 0, clues.shape[1]))
    ),
    "separable convolutions (full ones instead)": patch.object(panda, "separable", conv),
    "folding BatchNorm": patch.object(panda, "fold_batchnorm", lambda layers: layers),
    "our jitter (the write-up's instead)": {"jitter": panda.THEIR_JITTER},
    "averaged views": {"views": 1},
    "subtask 2's plates in subtask 1": {"plates": False},
    "Muon (AdamW instead)": {"muon": 0.0},
}


def s_without(idea: str, task: int, draw: int) -> float:
    torch.set_num_threads(1)
    change, recipe = WITHOUT[idea], panda.RECIPES["standard"][task]
    if isinstance(change, dict):
        plan = replace(recipe.plan, **change) if "muon" in change else None
        recipe, change = replace(recipe, **({"plan": plan} if plan else change)), nullcontext()
    data = practice_data("plain", draw, [task])
    plates = panda.plate_digits(data) if recipe.plates else []
    with change:
        model = panda.train(recipe, draw, CPU, join(data.train[task] + plates), idea)
        guesses = judge.guess_digits(model, data.test[task], CPU, idea)
    accuracy = np.mean(np.concatenate(guesses) == join(data.test[task]).labels)
    return panda.score(task, float(accuracy), count_parameters(model))[0]


def ablation(runner: Runner) -> str:
    draws = range(1, 1 + (runner.seeds or 1))
    jobs = [(idea, task, draw) for idea in WITHOUT for task in (1, 2) for draw in draws]
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        s = np.reshape(list(pool.map(s_without, *zip(*jobs, strict=True))), (len(WITHOUT), 2, -1))
    rows = [["Without", "Subtask 1 S", "Change", "Subtask 2 S", "Change"]]
    for idea, own in zip(WITHOUT, s, strict=True):
        cells = [[spread(own[task]), spread(own[task] - s[0, task])] for task in (0, 1)]
        rows.append([idea, *cells[0], *cells[1]])
    return markdown(rows) + f"\n\nPractice data, plain look; one run on each draw of {[*draws]}."
