"""Panda's tables that need many trainings and no timings. They call the library, side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import solution_panda as panda
from digitkit.files.mnist import load_mnist
from digitkit.learning.layers import count_parameters
from digitkit.learning.predicting import predict
from digitkit.learning.side_by_side import train_all
from digitkit.panda import report
from digitkit.panda.data import PandaData, by_subtask, practice_data
from digitkit.panda.lessons import PandaRecipe, export_lesson
from digitkit.panda.practice import LOOKS, TEST, TRAIN, practice_set
from digitkit.panda.subtasks import SCANNER_NAMES, SUBTASKS
from digitkit.panda.validation import Design, cross_validate, leak_free_split, leaky_split
from experiments.runs import Runner, markdown, spread
from experiments.traps import TRAPS, Trap, scan_trap, slanted_seam

# The same arithmetic as the write-up's recipe, sooner.
WRITEUP = {task: panda.RECIPES["writeup"][task].with_plan(fast_paths=True) for task in SUBTASKS}
STANDARD, QUICK = panda.RECIPES["standard"], panda.RECIPES["quick"]


@dataclass(frozen=True)
class Case:
    recipe: PandaRecipe
    data: PandaData
    task: int
    seed: int = 0


@dataclass(frozen=True)
class Outcome:
    scanners: list[float]  # test accuracies in %
    parameters: int
    s: float


def train_and_test(cases: Sequence[Case]) -> list[Outcome]:
    jobs = [export_lesson(case.recipe, case.data, case.task).job(case.seed) for case in cases]
    outcomes = {}
    for trained in train_all(jobs):
        case, parameters = cases[trained.index], count_parameters(trained.model)
        scanners = [
            100 * np.mean(predict(trained.model, images).argmax(1) == labels)
            for images, labels in case.data.test[case.task]
        ]
        s = panda.score(case.task, float(np.mean(scanners)) / 100, parameters)[0]
        outcomes[trained.index] = Outcome(scanners, parameters, s)
    return [outcomes[index] for index in range(len(cases))]


def small_baselines(runner: Runner) -> str:
    """The write-up's 3-layer networks."""
    data, seeds = practice_data(), range(runner.seeds or 2)
    table: list[list[object]] = [["Subtask", "P", "Published accuracy, %", "Accuracy, %", "Seeds"]]
    for task, published in [(1, 89.3), (2, 59.9)]:
        recipe = WRITEUP[task].with_network(width=(8, 16, 24), prep="ink")
        outcomes = train_and_test([Case(recipe, data, task, seed) for seed in seeds])
        accuracy = spread((float(np.mean(each.scanners)) for each in outcomes), 1)
        table.append([task, outcomes[0].parameters, published, accuracy, len(seeds)])
    return markdown(table)


def looks(runner: Runner) -> str:
    rows = [(look, task) for look in LOOKS for task in SUBTASKS]
    data = {look: practice_data(look) for look in LOOKS}
    cases = [
        Case(row[task], data[look], task) for look, task in rows for row in (STANDARD, WRITEUP)
    ]
    outcomes = train_and_test(cases)
    table = [["Look", "Subtask", "S", *SCANNER_NAMES]]
    for (look, task), ours, theirs in zip(rows, outcomes[::2], outcomes[1::2], strict=True):
        pairs = zip([ours.s, *ours.scanners], [theirs.s, *theirs.scanners], strict=True)
        cells = [f"{our:.1f} ({their:.1f})" for our, their in pairs]
        table.append([look, str(task), *cells, *[""] * (len(SCANNER_NAMES) - len(ours.scanners))])
    return markdown(table)


def with_traps(traps: Sequence[Trap], first: int) -> PandaData:
    """Practice data in which the traps stand in for the scanners from number `first` on."""
    rng, parts = np.random.default_rng(0), []
    sets = zip(practice_set("plain", 0), ["train", "test"], [TRAIN, TEST], strict=True)
    for scanners, part, count in sets:
        mnist = load_mnist(part)
        for place, trap in enumerate(traps, first - 1):
            digits = mnist.take(rng.permutation(len(mnist.labels))[:count])
            scanners[place] = scan_trap(trap, digits, rng)
        parts.append(by_subtask(scanners))
    return PandaData(name="traps", train=parts[0], test=parts[1])


def traps(runner: Runner) -> str:
    groups = [(2, 5, TRAPS[start : start + 4]) for start in range(0, len(TRAPS), 4)]
    groups.append((1, 3, [slanted_seam]))
    cases = []
    for task, first, group in groups:
        data = with_traps(group, first)
        cases += [Case(row[task], data, task) for row in (STANDARD, WRITEUP)]
    outcomes = train_and_test(cases)
    table = [["Subtask", "The scanner shows", "`standard`", "`writeup`"]]
    for (task, first, group), *both in zip(groups, outcomes[::2], outcomes[1::2], strict=True):
        for place, trap in enumerate(group, first - 1):
            cells = [f"{outcome.scanners[place]:.1f}" for outcome in both]
            table.append([str(task), str(trap.__doc__).rstrip("."), *cells])
    return markdown(table)


def folds(runner: Runner) -> str:
    """How well each kind of validation foretells the test accuracy."""
    sets = [practice_data("plain", draw) for draw in range(1, 1 + (runner.seeds or 3))]
    recipes = {"writeup": WRITEUP[1], "quick": QUICK[1]}
    truth = {}
    for name, recipe in recipes.items():
        outcomes = train_and_test([Case(recipe, data, 1) for data in sets])
        truth[name] = np.array([np.mean(outcome.scanners) for outcome in outcomes])

    table = [["Recipe", "Estimate", "Its accuracy, %", "Test accuracy, %", "Difference"]]
    for name, title, splits in [
        ("writeup", "the write-up's leaky fifth", [leaky_split(data.train[1]) for data in sets]),
        ("writeup", "a leak-free fifth", [leak_free_split(data.train[1]) for data in sets]),
        ("quick", "`--folds 5`", [leak_free_split(data.train[1], 5) for data in sets]),
    ]:
        designs = [Design(1, name, recipes[name], split) for split in splits]
        guess = np.array([100 * checked.accuracy for checked in cross_validate(designs)])
        table.append(
            [f"`{name}`", title, spread(guess), spread(truth[name]), spread(guess - truth[name])]
        )
    return markdown(table) + f"\n\nSubtask 1 on practice data, draws 1 to {len(sets)}, seed 0."


def verdicts(runner: Runner) -> str:
    """Check a sweep's verdict where the truth is known. Each trial has its own draw and seeds."""
    narrower = QUICK[1].with_network(width=(6, 6, 8, 8))  # 1.5 to 2 points worse
    rivals = {"itself, on other seeds": QUICK[1], "`--width 6,6,8,8`": narrower}
    rows: dict[str, list[dict[str, Any]]] = {name: [] for name in rivals}
    for trial in range(101, 101 + (runner.seeds or 20)):
        split = leak_free_split(practice_data("plain", trial).train[1], 3)
        designs = [Design(1, name, recipe, split) for name, recipe in rivals.items()]
        seeds = range(6 * trial, 6 * trial + 6)  # three for `quick`, and three for its rivals
        (first,) = cross_validate(designs[:1], seeds=seeds[:3])
        others = cross_validate(designs, seeds=seeds[3:])
        for design, checked in zip(designs, others, strict=True):
            row = report.sweep_row(design, panda.scored(1, checked), panda.scored(1, first))
            rows[design.name].append(row)

    kinds = ["better", "within noise", "worse"]
    table: list[list[object]] = [["`quick` against", "Difference in S", *kinds]]
    for name, own in rows.items():
        said = [row["verdict"] for row in own]
        counts = [said.count(kind) for kind in kinds]
        table.append([name, spread(row["difference"] for row in own), *counts])
    return markdown(table)
