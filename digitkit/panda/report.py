"""Panda's results: the table on screen and report.json."""

import contextlib
import csv
import io
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from digitkit.cli import environment, print_table
from digitkit.files.outputs import Output
from digitkit.panda.data import SCANNER_NAMES, PandaData
from digitkit.panda.folds import Checked, macro_accuracy, scanner_of

Result = dict[str, Any]


def hits_of(checked: Checked) -> list[np.ndarray]:
    return [
        guess == labels
        for guess, (_, labels) in zip(checked.guesses, checked.scanners, strict=True)
    ]


def summarise(
    checked: Checked, parameters: int, score: Callable[[float, int], tuple[float, int]]
) -> Result:
    """Accuracies with their standard errors, and the S and points that `score` gives for them."""
    hits = hits_of(checked)
    accuracy, error = macro_accuracy(
        np.concatenate(hits), scanner_of(checked.scanners), checked.groups
    )
    s, points = score(accuracy, parameters)
    return {
        "scanners": {
            number: {"accuracy": float(hit.mean()), "error": float(hit.std() / len(hit) ** 0.5)}
            for number, hit in enumerate(hits, 1)
            if len(hit)  # a tiny data set can leave a scanner out of a fold
        },
        "accuracy": accuracy,
        "error": error,
        "parameters": parameters,
        "S": s,
        "points": points,
    }


def print_results(title: str, results: dict[str, Result], most: int) -> None:
    """A column for each result."""

    def spread(result: Result | None) -> str:
        return f"{result['accuracy']:.4f} +- {result['error']:.4f}" if result else "-"

    columns = results.values()
    numbers = sorted({number for result in columns for number in result["scanners"]})
    table: list[list[object]] = [["", *results]]
    for number in numbers:
        cells = [spread(result["scanners"].get(number)) for result in columns]
        table.append([f"scanner {number} ({SCANNER_NAMES[number - 1]})", *cells])
    table += [
        ["macro accuracy", *map(spread, columns)],
        ["P (parameters)", *(r["parameters"] for r in columns)],
        ["S", *(f"{r['S']:.2f} +- {100 * r['error']:.2f}" for r in columns)],
        ["points", *(f"{r['points']} / {most}" for r in columns)],
    ]
    print(f"\n{title} (+- one standard error)")
    print_table(table)


class Report:
    """report.json. It keeps what an earlier run found for the other subtask on the same data."""

    def __init__(
        self, out: Output, data: PandaData, device: torch.device, judged: Path | None
    ) -> None:
        self.out, self.data, self.environment = out, data, environment(device)
        self.frame = {"data": data.name, "practice": data.practice, "judged": judged}
        self.frame["fingerprint"] = None if judged else data.fingerprint
        self.tasks: dict[str, dict[str, Any]] = {}
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):  # none, or not ours
            earlier = json.loads((out.folder / "report.json").read_bytes())
            if not judged and earlier["fingerprint"] == data.fingerprint:
                self.tasks = earlier["tasks"]

    def total(self) -> int | None:
        points = [entry["test"]["points"] for entry in self.tasks.values() if "test" in entry]
        return sum(points) if len(points) == 2 else None

    def save(self, task: int, entry: dict[str, Any]) -> None:
        self.tasks[str(task)] = entry | {"hardware": self.environment["hardware"]}
        results = {"total_points": self.total(), "tasks": self.tasks}
        self.out.write_report(self.environment | self.frame | results)

    def print_total(self) -> None:
        if self.total() is not None:
            extra = ", subtask 1 with extra MNIST" if self.tasks["1"].get("extra_mnist") else ""
            print(f"\nTotal: {self.total()} / 100 on {self.data.name}{extra}")


def to_csv(rows: Sequence[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
