"""What a Panda run does with its models: export, test, validate, sweep and judge them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from digitkit.cli import timed
from digitkit.files import figures
from digitkit.files.images import Digits, fingerprint, join
from digitkit.files.outputs import Output
from digitkit.learning.layers import count_parameters
from digitkit.panda import folds, judge
from digitkit.panda.copies import count_seen
from digitkit.panda.data import SCANNER_NAMES, PandaData
from digitkit.panda.report import Result, hits_of, print_results, summarise, to_csv

Learn = Callable[[Digits, str], nn.Module]  # trains a model; the text titles its progress bar


@dataclass
class Run:
    """One subtask's part of a run. It fills in `entry`, its part of report.json, as it goes."""

    task: int
    data: PandaData
    out: Output
    device: torch.device
    score: Callable[[int, float, int], tuple[float, int]]  # subtask, accuracy, P -> S, points
    entry: dict[str, Any] = field(default_factory=dict)
    results: dict[str, Result] = field(default_factory=dict)  # by their heading in the table
    shown: folds.Checked | None = None  # the first result's images, for the figure of mistakes

    @property
    def label(self) -> str:
        return self.data.name + (", with extra MNIST" if self.entry.get("extra_mnist") else "")

    @property
    def title(self) -> str:
        return f"Subtask {self.task} on {self.label}"

    def summarise(self, checked: folds.Checked, model: nn.Module) -> Result:
        self.shown = self.shown or checked
        return summarise(checked, count_parameters(model), partial(self.score, self.task))

    def export(self, learn: Learn) -> None:
        """Train on all images, and write the model, and the zip if its partner is there."""
        with timed(self.entry, "training"):
            model = learn(join(self.data.train[self.task]), f"subtask {self.task}")
        self.entry["parameters"] = count_parameters(model)
        stamp: dict[str, object] = {"fingerprint": self.data.fingerprint, "data": self.label}
        content = judge.to_torchscript(model, stamp)
        self.out.retire("submission.zip", "submission.csv", f"mistakes_sub{self.task}.png")
        self.out.write(judge.MODEL_FILES[self.task], content)
        judge.write_submission(self.out, self.data.fingerprint)

    def test(self, model: nn.Module, name: object) -> None:
        scanners = self.data.test[self.task]
        with timed(self.entry, "scoring"):
            guesses = judge.guess_digits(model, scanners, self.device, name)
        checked = folds.Checked(scanners, guesses, np.arange(sum(map(len, guesses))))
        self.entry["test"] = self.results["test"] = self.summarise(checked, model)
        self.entry["test_fingerprint"] = fingerprint(scanners)

    def test_exported(self, extra: list[Digits]) -> None:
        """`extra` is the outside data that the model was trained on."""
        path = self.out.folder / judge.MODEL_FILES[self.task]
        self.test(judge.load_model(path.read_bytes(), path, self.device), path)
        if extra:
            test = self.data.test[self.task]
            seen = count_seen(test, extra + self.data.train[self.task])
            self.entry["test_digits_trained_on"] = seen
            count = len(join(test).labels)
            print(f"\nWith extra MNIST, it had trained on {seen} of the {count} test digits.")

    def cross_validate(self, learn: Learn, split: folds.Split, title: str) -> Result:
        models: list[nn.Module] = []

        def learn_and_read(known: Digits, held: Digits) -> np.ndarray:
            place = f"{len(models) + 1}/{split.rounds}"
            models.append(learn(known, f"subtask {self.task}, {title}, {place}"))
            return judge.guess_digits(models[-1].to(self.device), [held], self.device, title)[0]

        with timed(self.entry, title):
            checked = folds.cross_validate(self.data.train[self.task], split, learn_and_read)
        return self.summarise(checked, models[-1])

    def note_copies(self, split: folds.Split) -> None:
        self.entry["copies"] = split.copies
        print(
            f"\nSubtask {self.task}: found {split.copies} copies of digits across scanners "
            f"({len(split.groups) - split.copies} different among {len(split.groups)} images). "
            "Copies share a fold."
        )

    def validate(self, learn: Learn, split: folds.Split) -> None:
        self.note_copies(split)
        if not split.folds.any():
            print("That is too few for validation.")
            return
        heading = "validation" if split.rounds == 1 else f"{split.rounds}-fold cross-validation"
        result = self.cross_validate(learn, split, heading)
        self.entry["validation"] = self.results[heading] = result
        if split.rounds > 1:
            self.entry["cv_accuracy"] = result["accuracy"]

    def validate_as_writeup(self, learn: Learn, seed: int) -> None:
        split = folds.leaky_split(self.data.train[self.task], seed)
        if split.folds.any():  # else each scanner has one image, and none is left to train on
            heading = "write-up's leaky validation"
            result = self.cross_validate(learn, split, heading)
            self.entry["leaky_validation"] = self.results[heading] = result

    def sweep(
        self, designs: Iterable[tuple[str, tuple[int, ...], Learn]], split: folds.Split, price: int
    ) -> None:
        """Cross-validate each (family, width, learner) on the same folds."""
        self.note_copies(split)
        rows = self.entry["sweep"] = []
        for family, widths, learn in designs:
            width = ",".join(map(str, widths))
            result = self.cross_validate(learn, split, f"{family} {width}")
            rows.append({
                "family": family, "width": width, "parameters": result["parameters"],
                "cv_accuracy": result["accuracy"], "cv_error": result["error"], "S": result["S"],
                "folds": split.rounds, "data": self.title,
            })  # fmt: skip
            self.out.retire(f"sweep_sub{self.task}.png")
            self.out.write(f"sweep_sub{self.task}.csv", to_csv(rows))
            print(
                f"  {family:20} {width:22} P {result['parameters']:6}"
                f"   accuracy {result['accuracy']:.4f}"
                f"   S {result['S']:.2f} +- {100 * result['error']:.2f}"
            )
        self.out.write(f"sweep_sub{self.task}.png", figures.sweep(self.title, rows, price))

    def draw_scanners(self, front_end: Callable[[np.ndarray], np.ndarray]) -> None:
        """One training image for each digit and scanner, as it comes and as the network gets it."""
        raw = [figures.first_of_each_digit(scanner) for scanner in self.data.train[self.task]]
        seen = [Digits(front_end(images), labels) for images, labels in raw]
        for name, about, scanners in [
            ("scanners", "One training image for each digit and scanner", raw),
            ("front_end", "The same after the fixed front end of the tuned recipes", seen),
        ]:
            picture = figures.alphabets(f"{self.title}\n{about}", SCANNER_NAMES, scanners)
            self.out.write(f"{name}_sub{self.task}.png", picture)

    def show_results(self, most_points: int) -> None:
        if not (self.results and self.shown):  # a sweep has printed its own
            return
        print_results(self.title, self.results, most_points)
        if half := self.entry.get("partial"):
            print(f"  Partial score: accuracy {half['accuracy']:.4f}, {half['points']} points")
        title = f"{self.title}\nThe first mistakes of each scanner ({next(iter(self.results))})"
        picture = figures.mistakes_by_scanner(
            title, SCANNER_NAMES, self.shown.scanners, self.shown.guesses
        )
        self.out.write(f"mistakes_sub{self.task}.png", picture)


def judge_submission(path: Path, runs: list[Run]) -> None:
    """Score both models of a zip, and write submission.csv, as the organisers' script does."""
    models = judge.load_submission(path, runs[0].device)
    for run in runs:
        run.test(models[run.task], f"{path}: {judge.MODEL_FILES[run.task]}")
    partials = judge.partial_accuracies({run.task: hits_of(run.shown) for run in runs if run.shown})
    rows = []
    for run in runs:
        half, test = partials[run.task], run.entry["test"]
        s, points = run.score(run.task, half, test["parameters"])
        run.entry["partial"] = {"accuracy": half, "S": s, "points": points}
        answer = f"{half:.6f} {test['accuracy']:.6f} {test['parameters']}"
        rows.append({"subtaskID": run.task, "datapointID": "scores", "answer": answer})
    runs[0].out.write("submission.csv", to_csv(rows))
