"""Know the contests' files in a data folder by their content, whatever they are called."""

import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from digitkit.errors import UserError
from digitkit.files.unpacking import is_litter, kind_of, looks_like_kattis_text, unpacked

Content = TypeVar("Content")

DEPTH = 4  # a file may lie in the data folder, or up to three folders below it
TRAIN, TEST, SLIPS, OTHER, UNKNOWN = "train", "test", "slips", "other", "unknown"

TRAIN_ARRAY = r"(.*[/\\])?subtask\d+[/\\]scanner\d+_[Xy]\.npy"
TEST_ARRAY = r"(.*[/\\])?scanner\d+(_labels)?\.npy"
# A damaged file shows no content. Under its usual name, its reader gets to say what is wrong.
USUAL_NAMES = {TRAIN: r"train_data.*\.zip", TEST: r"test_data(\.npz)?", SLIPS: r"testdata\.in"}
NO_CONTEST_DATA = [
    r".*\.(md|py|pyc|ipynb|pdf)",
    r"(train|t10k)-(images|labels).*ubyte(\.gz)?|(train|test)(-0.*)?\.parquet",  # MNIST
]


@dataclass(frozen=True)
class Survey:
    folder: Path
    found: dict[str, list[Path]]  # by kind, the least deeply nested first

    def read(
        self, kind: str, reader: Callable[[Path], Content], fingerprint: Callable[[Content], str]
    ) -> tuple[Path, Content] | None:
        """The least deeply nested file of that kind, and its content. Copies are no rivals."""
        paths = self.found.get(kind)
        if not paths:
            return None
        first, *rivals = (path for path in paths if nearness(path) == nearness(paths[0]))
        content = reader(first)
        for rival in rivals:
            if fingerprint(reader(rival)) != fingerprint(content):
                raise UserError(f"{self.folder}: holds both {first} and {rival}; keep only one")
        return first, content

    def unknown(self) -> str:
        """The first few files that could not be placed, or nothing."""
        paths = self.found.get(UNKNOWN, [])
        more = f" and {len(paths) - 3} more" if len(paths) > 3 else ""
        return ", ".join(str(path.relative_to(self.folder)) for path in paths[:3]) + more

    def refuse_unknown(self, wanted: str) -> None:
        """Before turning to practice data: the user may have meant one of these files."""
        if self.unknown():
            raise UserError(
                f"{self.folder}: found no {wanted}, and cannot place {self.unknown()}; "
                "to use practice data, move that away"
            )


def nearness(path: Path) -> tuple[int, bool]:
    """A zip comes before the folders that it was unzipped into."""
    return len(path.parts) + path.is_dir(), path.is_dir()


def survey(folder: Path, depth: int = DEPTH, skip: Sequence[Path] = ()) -> Survey:
    """`skip` are files and folders that the run has another use for."""
    found: dict[str, set[Path]] = {}
    for path in files_in(folder, depth + 1):
        if any(path.resolve().is_relative_to(used.resolve()) for used in skip):
            continue
        if re.fullmatch(TRAIN_ARRAY, str(path)):  # unzipped
            found.setdefault(TRAIN, set()).add(path.parent.parent)
        elif re.fullmatch(TEST_ARRAY, path.name):
            found.setdefault(TEST, set()).add(path.parent)
        elif len(path.relative_to(folder).parts) <= depth:
            found.setdefault(contest_kind(path), set()).add(path)
    ordered = {kind: sorted(sorted(paths), key=nearness) for kind, paths in found.items()}
    return Survey(folder, ordered)


def files_in(folder: Path, depth: int) -> Iterator[Path]:
    for path in folder.glob("*") if depth else ():
        if is_litter(path.name):
            continue
        if path.is_dir():
            yield from files_in(path, depth - 1)
        elif path.is_file():
            yield path


def contest_kind(path: Path) -> str:
    name, members = path.name.lower(), names_inside(path)
    if any(re.fullmatch(TRAIN_ARRAY, member) for member in members):
        return TRAIN
    if any(re.fullmatch(TEST_ARRAY, member) for member in members):
        return TEST
    if any(re.fullmatch(pattern, name) for pattern in NO_CONTEST_DATA):
        return OTHER
    # A table of numbers may as well be someone's copy of MNIST.
    is_other_table = ".csv" in name and "testdata" not in name
    if looks_like_kattis_text(path) and not is_other_table:
        return SLIPS
    return next((kind for kind, usual in USUAL_NAMES.items() if re.fullmatch(usual, name)), UNKNOWN)


def names_inside(path: Path) -> list[str]:
    """Of a zip's files, or none for any other file."""
    try:
        with unpacked(path) as file:
            return zipfile.ZipFile(file).namelist() if kind_of(file) == "zip" else []
    except UserError:
        return []
