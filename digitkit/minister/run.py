"""What a MiNISTer run reads, and what it prints and writes once the ensemble has voted."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from digitkit.cli import check_exists, print_table
from digitkit.errors import UserError
from digitkit.files import figures
from digitkit.files.images import Digits, fingerprint
from digitkit.files.mnist import EMBEDDED, choose_mnist, load_mnist
from digitkit.files.outputs import Output
from digitkit.minister import kattis, shift
from digitkit.minister.baselines import KNN
from digitkit.minister.slips import Slips, read_slips

# What a model leads to. These files must never be left beside another model.
RESULT_FILES = "submission.py predictions.csv baselines.csv least_confident.png errors.png".split()

Guesses = dict[str, list[np.ndarray]]  # by model: its digits for each of MnistData.sets


@dataclass(frozen=True)
class MnistData:
    source: str
    train: Digits
    test: Digits
    test_name: str
    slips: Slips
    slips_file: Path | None = None  # without one, the test digits serve as practice slips

    @property
    def sets(self) -> list[np.ndarray]:
        """The images to predict: the test digits come first, and the slips last."""
        return [self.test.images, self.slips.images] if self.slips_file else [self.test.images]

    @property
    def name(self) -> str:
        counts = f"{len(self.train.labels)} training and {len(self.test.labels)} {self.test_name}"
        return f"{self.source}: {counts} digits"

    @property
    def slips_name(self) -> str:
        return str(self.slips_file or "MNIST's test digits, as practice slips: not for submitting")


def load_data(folder: Path | None, slips_file: Path | None, final: bool) -> MnistData:
    """Unless `final`, a sixth of the training set stands in for the unread test set."""
    check_exists(folder, slips_file)
    if folder and not folder.is_dir():
        raise UserError(f"{folder}: --data takes a folder; a file of slips goes after --slips")
    folder = folder or Path("data")
    place = choose_mnist(folder)
    source = "MNIST, built in" if place == EMBEDDED else f"MNIST from {place}"
    train = load_mnist("train", place)
    if not final:
        if len(train.labels) < 2:
            raise UserError(f"{place}: one training image is too few to hold some out")
        order = np.random.default_rng(0).permutation(len(train.labels))  # the same for every seed
        known, held = map(train.take, np.split(order, [len(order) * 5 // 6]))
        return MnistData(source, known, held, "validation", Slips(held.images, None, []))
    test = load_mnist("test", place)
    if slips_file is None and (folder / "testdata.in").exists():
        slips_file = folder / "testdata.in"
    slips = read_slips(slips_file) if slips_file else Slips(test.images, None, [])
    return MnistData(source, train, test, "MNIST test", slips, slips_file)


def submit(out: Output, data: MnistData, probabilities: np.ndarray) -> dict[str, Any]:
    """Write the Kattis program and all else about the slips. Returns their part of the report."""
    slips, practice = data.slips, data.slips_file is None
    out.retire(*RESULT_FILES)
    program = out.write("submission.py", kattis.program(probabilities.argmax(1), practice))
    kattis.check_program(program, len(slips.images))
    out.write("predictions.csv", kattis.predictions(slips, probabilities))
    title = "practice slips" if practice else "slips"
    out.write("least_confident.png", figures.least_confident(title, slips.images, probabilities))
    return {
        "source": data.slips_name,
        "practice": practice,
        "count": len(slips.images),
        "fingerprint": fingerprint([[slips.images]]),
        "notes": slips.notes,
    }


def show_results(
    out: Output,
    data: MnistData,
    votes: list[np.ndarray],
    guesses: Guesses,
    score: Callable[[float], float],
) -> dict[str, Any]:
    """Print each model's accuracy and the shift check. Returns their part of the report."""
    results = {}
    table = [["", f"{data.test_name} accuracy", "Kattis score"]]
    for name, digits in guesses.items():
        accuracy = float((digits[0] == data.test.labels).mean())
        results[name] = {"accuracy": accuracy, "score": score(accuracy)}
        table.append([name, f"{100 * accuracy:.2f} %", f"{score(accuracy):.2f}"])
        if data.slips.labels is not None:
            results[name]["slips_accuracy"] = float((digits[-1] == data.slips.labels).mean())
            table[-1].append(f"{100 * results[name]['slips_accuracy']:.2f} %")
    if data.slips.labels is not None:
        table[0].append("accuracy on the slips")
    print()
    print_table(table)
    out.write("errors.png", figures.mistakes(data.test_name, data.test, votes[0].argmax(1)))

    report = {
        "data": data.source,
        "fingerprint": fingerprint([data.train, data.test]),
        "scored_on": data.test_name,
        **results["ensemble"],
        "results": results,
    }
    if not data.slips_file:
        return report
    found = shift.check_shift(data.train.images, data.sets, votes, guesses.get(KNN))
    shift.print_shift(found)
    return report | {"shift": found}
