"""A MiNISTer run's record: the files in its output folder, and the report that belongs to them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from digitkit.files.images import fingerprint
from digitkit.files.outputs import REPORT, Output, Standing, choose_folder, read_report
from digitkit.files.sheets import learning_curve
from digitkit.files.unpacking import looks_like_kattis_text
from digitkit.learning.side_by_side import Trained
from digitkit.minister import figures, kattis, report
from digitkit.minister.baselines import KNN
from digitkit.minister.data import MinisterData
from digitkit.minister.ensemble import Ensemble
from digitkit.minister.report import Answers
from digitkit.minister.shift import Seen, Shift, check_shift
from digitkit.minister.submission import PROGRAM, slip_files, slip_table

Scores = dict[str, float]  # one model's accuracies and its Kattis score

MODEL = "model.pt"
FILES = [MODEL, PROGRAM, REPORT, "predictions.csv", "baselines.csv"]
FILES += ["least_confident.png", "errors.png", "learning_curve.png"]
# Where a run goes that may not replace the folder's files.
ASIDE = {
    Standing.SCORES: "validation",
    Standing.READING: "slips",
    Standing.PRACTICE: "practice",
    Standing.PARTIAL: "slips",
    Standing.SUBMISSION: "",
}


def standing_of_run(data: MinisterData) -> Standing:
    if not data.final:
        return Standing.SCORES
    if not data.slips_file:
        return Standing.PRACTICE
    if len(data.slips.images) == kattis.SLIPS and data.slips.labels is None:
        return Standing.SUBMISSION
    return Standing.PARTIAL if looks_like_kattis_text(data.slips_file) else Standing.READING


def standing_of_folder(folder: Path) -> Standing:
    """A program that is not known to be anything less counts as a real submission."""
    if not (folder / PROGRAM).is_file():
        return Standing.READING if (folder / MODEL).exists() else Standing.SCORES
    if (folder / PROGRAM).read_bytes().startswith(kattis.PRACTICE_MARK.encode()):
        return Standing.PRACTICE
    slips = read_report(folder).get("slips", {})
    if slips.get("count", kattis.SLIPS) == kattis.SLIPS and "standing" not in slips:
        return Standing.SUBMISSION
    return Standing[slips.get("standing", "partial").upper()]


def old_score(folder: Path) -> str | None:
    """Of the submission that the folder holds."""
    report = read_report(folder)
    if not (folder / PROGRAM).exists():
        return None
    if report.get("scored_on") != "MNIST test":
        return "nothing that its report records"
    return f"{100 * report['accuracy']:.2f} % on MNIST's test digits"


def slips_entry(data: MinisterData) -> dict[str, Any]:
    """For report.json."""
    return {
        "source": data.slips_name,
        "practice": data.slips_file is None,
        "standing": standing_of_run(data).name.lower(),
        "count": len(data.slips.images),
        "guessed": len(data.slips.problems),
        "fingerprint": fingerprint([[data.slips.images]]),
        "notes": data.slips.notes,
    }


@contextmanager
def open_folder(
    given: Path | None, data: MinisterData, saved: Path | None, head: dict[str, Any]
) -> Iterator["Folder"]:
    """`saved` is the model.pt that the run predicts with, and `head` begins the report."""
    place, own = given or Path("out/mnist"), standing_of_run(data)
    held = standing_of_folder(place)
    place = choose_folder(place, given=bool(given), held=held, own=own, aside=ASIDE[own])
    with Output(place, FILES) as out:
        there = place / MODEL
        if saved and there.is_file() and there.read_bytes() == saved.read_bytes():
            out.kept = {MODEL, "learning_curve.png"}
        yield Folder(out, data, saved, head)


class Folder:
    def __init__(
        self, out: Output, data: MinisterData, saved: Path | None, head: dict[str, Any]
    ) -> None:
        self.out, self.data, self.saved = out, data, saved
        self.old_score = old_score(out.folder)
        self.curves: list[list[float]] = []
        self.report: dict[str, Any] = head | {
            "model": saved,
            "data": data.source,
            "fingerprint": fingerprint([data.train, data.test]),
            "scored_on": data.test_name,
            "seconds": {"training": 0.0},  # of all members together, also if they ran side by side
        }

    def note_training(self, trained: Trained) -> None:
        self.curves.append(trained.curve)
        self.report["seconds"]["training"] += round(trained.seconds, 3)

    def submit(self, model: Ensemble, votes: Answers, scores: Scores) -> None:
        """Write the model, and the program and table that it makes of the slips."""
        files = slip_files(self.data, votes.slips)
        if not self.saved:
            files[MODEL] = model.to_bytes()
        self.report |= model.description() | scores | {"slips": slips_entry(self.data)}
        self.out.write(files, self.report)

    def finish(
        self,
        model: Ensemble,
        answers: Mapping[str, Answers],
        results: Mapping[str, Scores],
        by_seed: Sequence[Scores],
    ) -> report.Summary:
        """Write the rest. `answers` and `results` have a row for each model."""
        data, votes = self.data, answers["ensemble"]
        if self.saved:
            self.submit(model, votes, results["ensemble"])
        guesses = votes.test.argmax(1)
        files = {"errors.png": figures.mistakes(data.test_name, data.test, guesses)}
        if self.curves:
            files["learning_curve.png"] = learning_curve(data.source, self.curves)
        if KNN in answers and data.final:
            others = [name for name in answers if not name.startswith(("member", "ensemble"))]
            digits = {name: answers[name].slips.argmax(1) for name in others}
            files["baselines.csv"] = slip_table(data.slips, digits)

        self.report |= model.description() | {"results": results} | report.over_seeds(by_seed)
        shift = shift_of(data, votes, answers.get(KNN)) if data.slips_file else None
        if shift:
            self.report["shift"] = asdict(shift)
        objections = kattis.objections(data, results["ensemble"]["accuracy"], shift)
        if data.final:
            kattis.check_program(self.out.folder / PROGRAM, len(data.slips.images))
            self.report["fit_to_upload"] = not objections
        self.out.write(files, self.report)
        return report.Summary(
            results=results,
            by_seed=by_seed,
            votes=votes,
            shift=shift,
            program=self.out.folder / PROGRAM,
            objections=objections,
            written=self.out.summary(self.old_score),
        )


def shift_of(data: MinisterData, votes: Answers, knn: Answers | None) -> Shift:
    slips = Seen(data.slips.images, votes.slips, knn.slips.argmax(1) if knn else None)
    test = Seen(data.test.images, votes.test, knn.test.argmax(1) if knn else None)
    return check_shift(slips, test, data.train.images)
