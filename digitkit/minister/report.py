"""MiNISTer's results on the screen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from digitkit.learning.comparing import most_confused
from digitkit.minister.data import MinisterData
from digitkit.minister.ensemble import Member
from digitkit.minister.shift import Shift, print_shift
from digitkit.minister.slips import Slips
from digitkit.screen import print_table, say

FEW = 30  # slips: up to this many are printed one by one
DOUBTFUL = 0.7  # a confidence; label smoothing keeps even a clear digit's near 0.95


@dataclass(frozen=True)
class Answers:
    """One model's probabilities (N, 10) for the test digits, and for the slips."""

    test: np.ndarray
    slips: np.ndarray


def answer(member: Member, data: MinisterData, device: torch.device) -> Answers:
    test = member.predict(data.test.images, device)
    return Answers(test, member.predict(data.slips.images, device) if data.slips_file else test)


def mean_answers(members: Sequence[Answers]) -> Answers:
    test = np.mean([answers.test for answers in members], 0)
    return Answers(test, np.mean([answers.slips for answers in members], 0))


def accuracies(data: MinisterData, answers: Answers) -> dict[str, float]:
    """A labelled slip for which no digit is given counts as wrong."""
    found = {"accuracy": float((answers.test.argmax(1) == data.test.labels).mean())}
    if (labels := data.slips.labels) is not None:
        right = answers.slips.argmax(1) == labels
        right[list(data.slips.problems)] = False
        found["slips_accuracy"] = float(right[labels >= 0].mean())
    return found


def over_seeds(by_seed: Sequence[dict[str, float]]) -> dict[str, Any]:
    """For report.json: the ensembles' mean scores, and each one's accuracy."""
    means = {key: float(np.mean([scores[key] for scores in by_seed])) for key in by_seed[0]}
    accuracies = [scores["accuracy"] for scores in by_seed]
    spread = float(np.std(accuracies, ddof=1)) if accuracies[1:] else None
    return means | {"accuracy_by_seed": accuracies, "spread": spread}


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What a run has to say at its end."""

    results: Mapping[str, dict[str, float]]  # each model's scores
    by_seed: Sequence[dict[str, float]]  # each seed's ensemble's
    votes: Answers
    shift: Shift | None
    program: Path
    objections: Sequence[str]  # to uploading it
    written: list[str]  # lines on the output folder


def print_summary(data: MinisterData, run: Summary) -> None:
    print_scores(data, run.results, run.by_seed)
    say(f"  {most_confused(data.test.labels, run.votes.test.argmax(1))}")
    if run.shift and len(data.slips.images) > FEW:
        print_shift(run.shift)
    say(*run.written)
    if data.slips_file:
        print_slips(data.slips, run.votes.slips)
    if data.final:
        print_fitness(run.program, data, run.objections)


def print_scores(
    data: MinisterData, results: Mapping[str, dict[str, float]], by_seed: Sequence[dict[str, float]]
) -> None:
    table = [["", f"{data.test_name} accuracy", "Kattis score"]]
    if data.slips.labels is not None:
        table[0].append("on the slips")
    for name, result in results.items():
        table.append([name, f"{100 * result['accuracy']:.2f} %", f"{result['score']:.2f}"])
        if data.slips.labels is not None:
            table[-1].append(f"{100 * result['slips_accuracy']:.2f} %")
    say("")
    print_table(table)
    if by_seed[1:]:
        seeds = over_seeds(by_seed)
        mean = f"{100 * seeds['accuracy']:.2f} % with a spread of {100 * seeds['spread']:.2f}"
        say(f"  That is the first seed. Over {len(by_seed)}: {mean}.")


def print_slips(slips: Slips, probabilities: np.ndarray) -> None:
    """Each of a few slips with its digit; of many, those that could not be read."""
    names = slips.names or [f"slip {row + 1}" for row in range(len(slips.images))]
    if len(names) <= FEW:
        table = [["", "digit", "confidence", ""]]
        for row, (name, chances) in enumerate(zip(names, probabilities, strict=True)):
            digit, runner_up = np.argsort(-chances, kind="stable")[:2]
            doubt = f"doubtful: or {runner_up}" if chances[digit] < DOUBTFUL else ""
            cells = [str(digit), f"{chances[digit]:.0%}", doubt]
            table.append([name, *(["-", "-", ""] if row in slips.problems else cells)])
        say("")
        print_table(table)
    if slips.problems:
        say("", f"No digit for {len(slips.problems)} of the slips, so submission.py guesses them:")
        say(*(f"  {names[row]}: {slips.problems[row]}" for row in sorted(slips.problems)[:FEW]))
    if len(slips.problems) > FEW:
        say("  predictions.csv names the rest.")


def print_fitness(program: Path, data: MinisterData, objections: Sequence[str]) -> None:
    if objections:
        return say("", f"Fit to upload: No, because {'; and '.join(objections)}.")
    guessed = f", {len(data.slips.problems)} of them guessed" if data.slips.problems else ""
    say("", f"Fit to upload: Yes. {program} was run, and prints 10 000 digits{guessed}.")
