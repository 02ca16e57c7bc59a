"""The output folder. Its files always belong together, and no earlier run's file is lost."""

import csv
import io
import json
import time
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any, Self

import filelock

from digitkit.errors import UserError, reading
from digitkit.interrupts import uninterrupted

REPORT = "report.json"


class Standing(IntEnum):
    """What a run makes. It never replaces files of a higher standing than its own."""

    SCORES = 0  # of a validation, a sweep or the judge
    READING = 1  # of slips that are not the contest's
    PRACTICE = 2  # a submission for practice data
    PARTIAL = 3  # a Kattis program for another number of slips than the contest's
    SUBMISSION = 4


def choose_folder(folder: Path, *, given: bool, held: Standing, own: Standing, aside: str) -> Path:
    """`folder` or, if its files are not for this run to replace, its sub-folder `aside`.

    The default folder, one that the user has not `given`, is kept free for submissions.
    """
    if held > own or (not given and own < Standing.PRACTICE):
        return folder / aside
    return folder


def read_report(folder: Path) -> dict[str, Any]:
    """Empty if there is none, or it is not ours."""
    try:
        report = json.loads((folder / REPORT).read_bytes())
    except (OSError, ValueError):
        return {}
    return report if isinstance(report, dict) and report.get("format") == 1 else {}


class Output:
    """One run's hold on a folder: `with Output(folder, names) as out: out.write(files)`.

    `names` are all files that the script can write. Those of an earlier run move to
    previous/<time>/ when this run first writes, unless they are in `kept`.
    """

    def __init__(self, folder: Path, names: Iterable[str]) -> None:
        self.folder, self.names = folder, list(names)
        self.kept: set[str] = set()
        self.written: list[str] = []
        self.previous: Path | None = None
        self.lock = filelock.FileLock(folder / ".lock", blocking=False)

    def __enter__(self) -> Self:
        with reading(f"{self.folder}: cannot write to the output folder"):
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                self.lock.acquire()
            except filelock.Timeout:
                message = "another run is writing there; wait for it, or give another --out"
                raise UserError(f"{self.folder}: {message}") from None
        return self

    def __exit__(self, *error: object) -> None:
        self.lock.release()

    def write(self, files: Mapping[str, bytes | str], report: dict[str, Any] | None = None) -> None:
        """All of the files and their report appear, or none. `kept` files can be replaced too."""
        if report:
            files = {**files, REPORT: json.dumps(report, indent=2, default=str) + "\n"}
        partial = {name: self.folder / f".{name}.partial" for name in files}
        with uninterrupted(), reading(f"{self.folder}: cannot write to the output folder"):
            try:
                for name, content in files.items():  # a full disk stops the run here
                    data = content.encode() if isinstance(content, str) else content
                    partial[name].write_bytes(data)
                self.kept -= set(files)
                self.retire()
                for name in files:
                    partial[name].replace(self.folder / name)
            finally:
                for path in partial.values():
                    path.unlink(missing_ok=True)
            self.written += [name for name in files if name not in self.written]

    def retire(self) -> None:
        for name in self.names:
            if name in self.kept or name in self.written or not (self.folder / name).exists():
                continue
            if self.previous is None:
                place = self.folder / "previous" / time.strftime("%Y-%m-%d_%H-%M-%S")
                while place.exists():  # two runs within a second
                    place = place.with_name(place.name + "+")
                place.mkdir(parents=True)
                self.previous = place
            (self.folder / name).rename(self.previous / name)

    def summary(self, old_score: str | None = None) -> list[str]:
        """Lines for the screen. `old_score` is that of the submission that the folder held."""
        lines = ["", f"Written to {self.folder}: {', '.join(sorted(self.written))}"]
        if self.previous:
            lines += [f"The files that this run replaced are in {self.previous}"]
        if self.previous and old_score:
            lines += [f"The earlier submission scored {old_score}."]
        return lines


def zipped(files: Mapping[str, bytes], comment: str = "", compress: bool = False) -> bytes:
    buffer, method = io.BytesIO(), zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = comment.encode(errors="replace")
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()


def to_csv(columns: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    """A table that a spreadsheet opens safely. None is an empty cell."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(map(as_text, row) for row in rows)
    text = buffer.getvalue()
    # Excel reads UTF-8 only after a byte-order mark.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", errors="replace")


def as_text(cell: object) -> object:
    """An apostrophe stops a spreadsheet from running a name as a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{cell}"
    return cell
