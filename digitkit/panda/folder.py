"""A Panda run's record: the files in its output folder, and the report that belongs to them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from digitkit.files.images import fingerprint
from digitkit.files.outputs import REPORT, Output, Standing, choose_folder, read_report
from digitkit.files.sheets import learning_curve
from digitkit.interrupts import uninterrupted
from digitkit.learning.layers import count_parameters
from digitkit.learning.side_by_side import Trained
from digitkit.panda import figures, report, submission
from digitkit.panda.copies import count_seen
from digitkit.panda.data import PandaData
from digitkit.panda.lessons import Lesson
from digitkit.panda.report import Result
from digitkit.panda.subtasks import SUBTASKS
from digitkit.panda.validation import Design

Entry = dict[str, Any]  # a part of report.json


def files_of(task: int) -> set[str]:
    pictures = ["scanners", "front_end", "mistakes", "learning_curve", "sweep"]
    others = [SUBTASKS[task].model_file, f"sweep_sub{task}.csv"]
    return {f"{name}_sub{task}.png" for name in pictures} | set(others)


@contextmanager
def open_folder(
    given: Path | None, kind: str, data: PandaData, head: Entry, about: Entry
) -> Iterator["Folder"]:
    """The place for a run of that kind: "submission", "validation", "sweep" or "judge".

    The report begins with `head`, and each subtask's entry with `about`.
    """
    place, own, aside = given or Path("out/panda"), Standing.SCORES, kind
    if kind == "submission":
        own, aside = Standing.PRACTICE if data.practice else Standing.SUBMISSION, "practice"
    held = submission.standing_of(place)
    place = choose_folder(place, given=bool(given), held=held, own=own, aside=aside)
    names = [*files_of(1), *files_of(2), submission.ZIP, REPORT, "submission.csv", "grades.csv"]
    with Output(place, names) as out:
        yield Folder(out, kind, data, head, about)


class Folder:
    """It keeps what an earlier run of the same kind made for a subtask, on the same data."""

    def __init__(self, out: Output, kind: str, data: PandaData, head: Entry, about: Entry) -> None:
        self.out, self.data = out, data
        self.about = about | {"hardware": head["hardware"]}
        self.head: Entry = {"judged": None} | head | {"kind": kind, "data": data.name}
        self.head["practice"] = data.practice
        self.head["fingerprint"] = None if kind == "judge" else data.fingerprint
        self.entries: dict[int, Entry] = {}
        self.models: dict[int, bytes] = {}
        self.results: dict[int, dict[str, Result]] = {}  # this run's, by their name in the entry

        earlier, models = read_report(out.folder), submission.models_in(out.folder)
        self.old_score = report.scores_in(earlier) if models else None
        same_data = kind != "judge" and earlier.get("fingerprint") == data.fingerprint
        for task in SUBTASKS:
            entry = earlier.get("tasks", {}).get(str(task), {}) if same_data else {}
            stamp = submission.read_stamp(models.get(task, b""))
            if kind == "submission" and stamp.get("fingerprint") == data.fingerprint:
                self.models[task] = models[task]
                self.entries[task] = entry if "parameters" in entry else {}  # is it the model's?
            elif kind != "submission" and entry and earlier.get("kind") == kind:
                self.entries[task] = entry
        out.kept = {name for task in self.entries for name in files_of(task)}

    def export(self, task: int, trained: Trained, lesson: Lesson) -> bytes:
        """Write the model, and the zip if its partner is there. Returns the model's file."""
        with uninterrupted():
            name = self.data.name + (", with extra MNIST" if lesson.extra_mnist else "")
            content = submission.model_file(
                trained.model, data=name, fingerprint=self.data.fingerprint
            )
            self.models[task] = content
            files = {SUBTASKS[task].model_file: content}
            if len(self.models) == len(SUBTASKS):
                files[submission.ZIP] = submission.submission_zip(self.models)
            entry = report.lesson_entry(lesson) | {"parameters": count_parameters(trained.model)}
            self.save(task, entry | {"seconds": {"training": round(trained.seconds, 3)}}, files)
        self.save(task, {}, self.training_figures(task, lesson, [trained.curve]))
        return content

    def training_figures(
        self, task: int, lesson: Lesson, curves: Sequence[list[float]]
    ) -> dict[str, bytes]:
        title, scanners = self.title(task), self.data.train[task]
        files = figures.scanner_sheets(task, title, scanners, lesson.recipe.front_end)
        return files | {f"learning_curve_sub{task}.png": learning_curve(title, curves)}

    def save_result(self, task: int, name: str, result: Result, more: Entry | None = None) -> None:
        """`name` is "test", "validation" or "leaky_validation"."""
        checked = result.checked
        files: dict[str, bytes] = {}
        lesson = checked.lessons[0] if checked.lessons else None  # a judged model has none
        entry = {name: result.entry()} | (more or {})
        if name == "test":
            entry["test_fingerprint"] = fingerprint(self.data.test[task])
            if lesson and lesson.extra_mnist:
                entry["test_digits_trained_on"] = count_seen(self.data.test[task], [lesson.digits])
        if name == "validation":
            entry["copies"] = checked.copies
            if len(checked.lessons) > 1:
                entry["cv_accuracy"] = checked.accuracy
            if lesson and task not in self.models:
                entry |= report.lesson_entry(lesson)
                files |= self.training_figures(task, lesson, checked.curves)
        if task not in self.results:
            front_end = lesson.recipe.front_end if lesson else None
            files |= figures.mistake_sheet(task, f"{self.title(task)} ({name})", checked, front_end)
        self.results.setdefault(task, {})[name] = result
        self.save(task, entry, files)

    def save_sweep_row(self, design: Design, result: Result, price: int) -> None:
        task = design.task
        results = self.results.setdefault(task, {})
        results[str(len(results))] = result
        earlier_rows = self.entries[task]["sweep"] if len(results) > 1 else []
        row = report.sweep_row(design, result, first=results["0"]) | {"data": self.title(task)}
        rows = [*earlier_rows, row]
        curves = [each.checked.curves[0] for each in results.values()]
        files = {
            f"sweep_sub{task}.csv": report.rows_to_csv(rows),
            f"sweep_sub{task}.png": figures.sweep_plot(self.title(task), rows, price),
            f"learning_curve_sub{task}.png": learning_curve(self.title(task), curves),
        }
        self.save(task, {"sweep": rows, "copies": design.split.copies}, files)

    def save_grades(
        self, grades: Sequence[Entry], halves: Mapping[int, float] | None = None
    ) -> None:
        """With the partial accuracies, `halves`, also what the organisers' script writes."""
        self.head["grades"] = report.ranked(grades)
        files = {"grades.csv": report.rows_to_csv(self.head["grades"])}
        if halves:
            tests = {task: results["test"] for task, results in self.results.items()}
            files["submission.csv"] = report.submission_csv(tests, halves)
        self.write(files)

    def save(self, task: int, entry: Entry, files: Mapping[str, bytes]) -> None:
        """Write a subtask's files, and add `entry` to its part of the report."""
        if self.out.kept & files_of(task):  # this run's first word on the subtask
            self.out.kept -= files_of(task)
            del self.entries[task]
        self.entries[task] = self.entries.get(task, self.about) | entry
        self.write(files)

    def write(self, files: Mapping[str, bytes]) -> None:
        tasks = {str(task): self.entries[task] for task in sorted(self.entries)}
        self.out.write(files, self.head | {"total_points": self.total(), "tasks": tasks})

    def title(self, task: int) -> str:
        extra = ", with extra MNIST" if self.entries.get(task, {}).get("extra_mnist") else ""
        return f"Subtask {task} on {self.data.name}{extra}"

    def total(self) -> int | None:
        """The points of both subtasks, if both were scored on this run's test file."""
        tested = {task: entry for task, entry in self.entries.items() if "test" in entry}
        if len(tested) < len(SUBTASKS):
            return None
        for task, entry in tested.items():
            if entry["test_fingerprint"] != fingerprint(self.data.test.get(task, [])):
                return None
        return sum(entry["test"]["points"] for entry in tested.values())

    def summary(self) -> report.Summary:
        return report.Summary(
            data=self.data.name,
            titles={task: self.title(task) for task in self.results},
            results=self.results,
            entries=self.entries,
            exported=set(self.models),
            total=self.total(),
            written=self.out.summary(self.old_score),
        )
