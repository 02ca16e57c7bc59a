"""Panda's results, as tables on the screen, rows of CSV files and entries of report.json."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from digitkit.files.outputs import to_csv
from digitkit.learning import comparing
from digitkit.learning.recipe import describe
from digitkit.panda.judge import Judged
from digitkit.panda.lessons import Lesson
from digitkit.panda.subtasks import SCANNER_NAMES, SUBTASKS
from digitkit.panda.validation import Checked, Design
from digitkit.screen import print_table, say

ONE_SEED = "With one seed, close designs cannot be told apart: add --seeds 3."


@dataclass(frozen=True)
class Result:
    """What was read, and its score."""

    checked: Checked
    s: float
    points: int

    def entry(self) -> dict[str, Any]:
        """For report.json: accuracies as fractions, each with its standard error."""
        hits, sample = self.checked.hits, self.checked.sample
        scanners = {}
        for number in np.unique(sample.scanner):  # a tiny data set can leave one out of a fold
            own = sample.scanner == number
            accuracy, error = comparing.accuracy(hits[:, own], sample.take(own))
            scanners[int(number) + 1] = {"accuracy": accuracy, "error": error}
        accuracy, error = comparing.accuracy(hits, sample)
        return {
            "scanners": scanners,
            "accuracy": accuracy,
            "error": error,
            "accuracy_by_seed": [sample.mean(row)[0] for row in hits],
            "parameters": self.checked.parameters,
            "S": self.s,
            "points": self.points,
            "learned_from": [str(lesson) for lesson in self.checked.lessons],  # by fold
            "seconds": round(self.checked.seconds, 3),
        }


def lesson_entry(lesson: Lesson) -> dict[str, Any]:
    """What a model really learned from, and how."""
    return {
        "settings": describe(lesson.recipe),
        "learned_from": str(lesson),
        "extra_mnist": lesson.extra_mnist,
    }


def scores_in(report: dict[str, Any]) -> str:
    """What an earlier run's report says that its submission scored."""
    scores = [] if report.get("total_points") is None else [f"{report['total_points']} / 100"]
    for task, entry in report.get("tasks", {}).items():
        if name := headline_of(entry):
            points, s = entry[name]["points"], entry[name]["S"]
            scores.append(f"{points} points in subtask {task} ({name}, S = {s:.2f})")
    return "; ".join(scores) or "nothing that its report records"


def headline_of(entry: dict[str, Any]) -> str | None:
    return next((name for name in ("test", "validation") if name in entry), None)


def advice(entries: Mapping[int, dict[str, Any]], price: int) -> str:
    """Where the missing points are, and what the next one costs."""
    parts = []
    for task, entry in sorted(entries.items()):
        if not (name := headline_of(entry)):
            continue
        result, subtask = entry[name], SUBTASKS[task]
        if result["points"] == subtask.points:
            parts.append(f"subtask {task} is full")
            continue
        a_point = (subtask.full_at - subtask.zero_at) / subtask.points  # in S
        gap = subtask.zero_at + (result["points"] + 0.5) * a_point - result["S"]  # points round
        percent, parameters = math.ceil(100 * gap) / 100, math.floor(gap * price) + 1
        fewer = f" or {parameters} parameters fewer" if parameters < result["parameters"] else ""
        lacking = subtask.points - result["points"]
        missing = f"subtask {task} lacks {lacking} {'point' if lacking == 1 else 'points'}"
        parts.append(f"{missing}, and the next needs {percent:.2f} % more accuracy{fewer}")
    return f"Next: {'; '.join(parts)}." if parts else ""


@dataclass(frozen=True, kw_only=True)
class Summary:
    """What a run has to say at its end. The dicts are by subtask."""

    data: str
    titles: dict[int, str]
    results: dict[int, dict[str, Result]]  # this run's, by their name in the entry
    entries: dict[int, dict[str, Any]]  # of report.json, also those kept from an earlier run
    exported: set[int]
    total: int | None
    written: list[str]  # lines on the output folder


def print_summary(run: Summary, price: int, remarks: Sequence[str] = ()) -> None:
    """Only once all is written, so that a closed pipe loses nothing."""
    for task, results in sorted(run.results.items()):
        if "sweep" in run.entries[task]:
            print_sweep(run.titles[task], run.entries[task]["sweep"])
        else:
            print_results(task, run.titles[task], results, run.entries[task])
    say(*(f"Remark: {remark}." for remark in remarks))

    if run.total is not None:
        extra = ", subtask 1 with extra MNIST" if run.entries[1].get("extra_mnist") else ""
        say("", f"Total: {run.total} / 100 on {run.data}{extra}")
    elif sum("test" in entry for entry in run.entries.values()) == len(SUBTASKS):
        say("", "No total: the subtasks were scored on different test files.")
    if next_point := advice(run.entries, price):
        say(next_point)
    if len(run.exported) == 1:
        (missing,) = set(SUBTASKS) - run.exported
        say("", f"No submission.zip yet: train subtask {missing} on the same data too.")
    say(*run.written)


def print_results(
    task: int, title: str, results: Mapping[str, Result], about: dict[str, Any]
) -> None:
    """A column for each result. `about` is the subtask's entry in the report."""

    def with_error(entry: dict[str, Any] | None) -> str:
        return f"{entry['accuracy']:.4f} +- {entry['error']:.4f}" if entry else "-"

    entries = [result.entry() for result in results.values()]
    table: list[list[object]] = [["", *(name.replace("_", " ") for name in results)]]
    for number, name in enumerate(SCANNER_NAMES[: SUBTASKS[task].scanners], 1):
        table.append(
            [f"{number} {name}", *(with_error(e["scanners"].get(number)) for e in entries)]
        )
    table += [
        ["macro accuracy", *map(with_error, entries)],
        ["P (parameters)", *(e["parameters"] for e in entries)],
        ["S", *(f"{e['S']:.2f} +- {100 * e['error']:.2f}" for e in entries)],
        ["points", *(f"{e['points']} / {SUBTASKS[task].points}" for e in entries)],
    ]
    say("", f"{title} (+- one standard error)")
    print_table(table)

    if (by_seed := entries[0]["accuracy_by_seed"])[1:]:
        say(f"  Over {len(by_seed)} seeds, the accuracy's spread is {np.std(by_seed, ddof=1):.4f}.")
    first = next(iter(results.values())).checked
    say(f"  {comparing.most_confused(first.digits.labels, first.guesses[0])}")
    if "validation" in results:
        lessons = results["validation"].checked.lessons
        for fold, lesson in enumerate(lessons, 1):  # each decides for itself whether to use the pen
            if fold == 1 or lesson.recipe.pen != lessons[0].recipe.pen:
                say(f"  Validation, fold {fold} of {len(lessons)}, learned from {lesson}.")
    if half := about.get("partial"):
        say(f"  Partial score: accuracy {half['accuracy']:.4f}, {half['points']} points")
    if (seen := about.get("test_digits_trained_on")) is not None:
        say(f"  It had trained on {seen} of the {len(first.digits.labels)} test digits.")


def sweep_row(design: Design, result: Result, first: Result) -> dict[str, Any]:
    """A design's row of the CSV file, compared in S with the sweep's first design."""
    checked, entry, name = result.checked, result.entry(), design.name
    width = np.ravel(describe(design.recipe)["network"].get("width", [])).tolist()
    seeds, gain = len(checked.guesses), result.s - first.s
    error = 100 * comparing.difference(checked.hits, first.checked.hits, checked.sample)[1]
    return {
        "family": f"{name}, {len(width)} layers" if width else name,
        "width": ",".join(map(str, width)),
        "parameters": checked.parameters,
        "cv_accuracy": entry["accuracy"],
        "cv_error": entry["error"],
        "S": result.s,
        "folds": len(checked.lessons),
        "seeds": seeds,
        "difference": None if result is first else gain,
        "difference_error": None if result is first else error,
        "verdict": None if result is first else comparing.verdict(gain, error, seeds),
        "learned_from": str(checked.lessons[0]),
    }


def print_sweep(title: str, rows: Sequence[dict[str, Any]]) -> None:
    table: list[list[object]] = [["", "accuracy", "P", "S", "against first", "verdict"]]
    for row in rows:
        name = f"{row['family'].split(',')[0]} {row['width']}"
        gain = (
            f"{row['difference']:+.2f} +- {row['difference_error']:.2f}" if row["verdict"] else ""
        )
        accuracy, s = f"{row['cv_accuracy']:.4f}", f"{row['S']:.2f}"
        table.append([name, accuracy, row["parameters"], s, gain, row["verdict"] or ""])
    say("", f"{title} (+- one standard error)")
    print_table(table)
    for row in rows:
        if "leaves out" in row["learned_from"]:
            say(f"  {row['family']} learned from {row['learned_from']}.")
    if rows[0]["seeds"] == 1:
        say(ONE_SEED)


def rows_to_csv(rows: Sequence[dict[str, Any]]) -> bytes:
    return to_csv(list(rows[0]), (row.values() for row in rows))


def submission_csv(results: Mapping[int, Result], partial: Mapping[int, float]) -> bytes:
    """What the organisers' script writes."""
    rows = [
        [task, "scores", f"{partial[task]:.6f} {r.checked.accuracy:.6f} {r.checked.parameters}"]
        for task, r in results.items()
    ]
    return to_csv(["subtaskID", "datapointID", "answer"], rows)


def grade_row(judged: Judged, results: Mapping[int, Result]) -> dict[str, Any]:
    """A zip that the contest would refuse has no total, whatever its one model would earn."""
    total = None if judged.faults else sum(result.points for result in results.values())
    row: dict[str, Any] = {"zip": str(judged.path), "total": total}
    for task in SUBTASKS:
        entry = results[task].entry() if task in results else {}
        row |= {f"{key}{task}": entry.get(key) for key in ("points", "S", "accuracy", "parameters")}
    return row | {"refused": "; ".join(judged.faults), "remarks": "; ".join(judged.remarks)}


def ranked(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """By total, then by S. Equal totals share a rank, and refused zips come last."""

    def merit(row: dict[str, Any]) -> tuple[float, float]:
        total = -1 if row["total"] is None else row["total"]
        return total, sum(row[f"S{task}"] or 0 for task in SUBTASKS)

    totals = [row["total"] for row in rows if row["total"] is not None]
    return [
        {"rank": None if row["total"] is None else 1 + sum(t > row["total"] for t in totals)} | row
        for row in sorted(rows, key=merit, reverse=True)
    ]


def print_grades(grades: Sequence[dict[str, Any]]) -> None:
    rows = ranked(grades)
    table: list[list[object]] = [["", "rank", "total", "subtask 1 (S)", "subtask 2 (S)"]]
    for row in rows:
        cells = [
            "-" if row[f"S{task}"] is None else f"{row[f'points{task}']} ({row[f'S{task}']:.2f})"
            for task in SUBTASKS
        ]
        total = "refused" if row["total"] is None else row["total"]
        table.append([row["zip"], row["rank"] or "-", total, *cells])
    say("")
    print_table(table)
    for row in rows:
        if row["refused"]:
            say(f"{row['zip']}: the contest would refuse it: {row['refused']}")
        if row["remarks"]:
            say(f"{row['zip']}: {row['remarks']}")
