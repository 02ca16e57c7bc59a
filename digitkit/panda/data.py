"""Panda MNIST's data: the contest's files, wherever and however they lie, or the practice set."""

import io
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from digitkit.errors import UserError, reading
from digitkit.files.contest_files import DEPTH, TEST, TRAIN, Survey, contest_kind, survey
from digitkit.files.formats import read_npy, zipped_arrays
from digitkit.files.images import Digits, as_images, as_labels, check_size, fingerprint
from digitkit.files.outputs import Output, zipped
from digitkit.files.unpacking import unpacked
from digitkit.panda.practice import practice_set
from digitkit.panda.subtasks import SUBTASKS

PRACTICE = "practice data (look"  # how its name begins, also in the comment of its zip files
NOTE = "practice.md"
PRACTICE_NOTE = """# Panda MNIST: {name}

These files have the contest's layout, but they are not the contest's data, and a score on them is
not a contest score. `solution_panda.py --write-practice` drew them.

Scanners 5 to 8 are drawn by code. Scanners 1 to 4 show digits from MNIST, by Yann LeCun, Corinna
Cortes and Christopher Burges, under CC BY-SA 3.0 (https://creativecommons.org/licenses/by-sa/3.0/).
These files are under the same licence.

Their fingerprints are {train} and {test}.
"""

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class PandaData:
    name: str
    train: dict[int, list[Digits]]  # by subtask, then by scanner
    test: dict[int, list[Digits]]  # empty without a test file or its labels
    unused: tuple[str, ...] = ()  # files and arrays that the user may have meant to be used

    @property
    def practice(self) -> bool:
        return self.name.startswith(PRACTICE)

    @property
    def notes(self) -> list[str]:
        return [f"Not used: {each}." for each in self.unused]

    @cached_property
    def fingerprint(self) -> str:
        """Of both subtasks' training data, so that two separate runs can tell if they match."""
        return fingerprint(scanner for task in sorted(self.train) for scanner in self.train[task])


def load_data(
    path: str | Path | None = None,
    *,
    train: Sequence[int] = (1, 2),
    test: Sequence[int] = (1, 2),
    look: str | None = None,
    draw: int | None = None,
) -> PandaData:
    """The contest's files for those subtasks, from a folder or beside a file.

    Without a path they are looked for in data/, and if that is empty, practice data is drawn.
    """
    files = find_files(Path(path or "data"))
    if not (path or TRAIN in files.found or TEST in files.found):
        files.refuse_unknown("train_data.zip or test_data.npz")
        return practice_data(look or "plain", draw or 0, with_test=bool(test))
    data = read_files(files, train, test)
    if look or draw is not None:
        raise UserError(f"--look and --draw choose practice data, but this run reads {data.name}")
    return data


def find_files(path: Path) -> Survey:
    if not path.is_file():
        return survey(path, DEPTH)
    beside = survey(path.parent, depth=1).found
    found = {kind: paths for kind, paths in beside.items() if kind in (TRAIN, TEST)}
    return Survey(path.parent, found | {TEST if contest_kind(path) == TEST else TRAIN: [path]})


def read_files(files: Survey, train: Sequence[int], test: Sequence[int]) -> PandaData:
    names = []  # the training file's comes first, and decides whether a submission is for practice
    unused = [files.unknown()] if files.unknown() else []
    scanners: dict[str, dict[int, list[Digits]]] = {TRAIN: {}, TEST: {}}
    for kind, tasks in [(TRAIN, train), (TEST, test)]:
        found = files.read(kind, read_arrays, fingerprint_of) if tasks else None
        if found:
            path, arrays = found
            drawn = name_in_note(path, arrays) if path.is_dir() else name_in_comment(path)
            names.append(f"{drawn} in {path}" if drawn else str(path))
            scanners[kind], spare = sort_arrays(arrays, kind, tasks, path)
            unused += [f"{', '.join(spare)} in {path.name}"] if spare else []
    if train and not scanners[TRAIN]:
        saw = f", and cannot place {files.unknown()}" if files.unknown() else ""
        wanted = "train_data.zip, or the folders in it"
        raise UserError(f"{files.folder}: holds no training data ({wanted}){saw}")
    name = " and ".join(names)
    return PandaData(name=name, train=scanners[TRAIN], test=scanners[TEST], unused=tuple(unused))


def read_arrays(path: Path) -> Arrays:
    """Of a zip or its unzipped folder, by names such as subtask1/scanner1_X and scanner1."""
    if path.is_dir():
        arrays = {}
        for file in [*path.glob("subtask*/scanner*.npy"), *path.glob("scanner*.npy")]:
            with reading(file), file.open("rb") as stream:
                check_size(file, size=file.stat().st_size)
                arrays[str(file.relative_to(path).with_suffix(""))] = read_npy(stream, file)
    else:
        with unpacked(path) as stream:  # an .npz file may have been zipped once more
            arrays = zipped_arrays(zipfile.ZipFile(stream), path)
    named = {}
    for name, array in arrays.items():
        *_, folder, stem = "", *re.split(r"[/\\]", name)
        named[f"{folder}/{stem}" if folder.startswith("subtask") else stem] = array
    if len(named) < len(arrays):
        raise UserError(f"{path}: holds more than one copy of the data; keep only one")
    return named


def fingerprint_of(arrays: Arrays) -> str:
    return fingerprint([arrays[name]] for name in sorted(arrays))


def array_names(kind: str, task: int) -> list[tuple[str, str]]:
    """The names of each scanner's images and labels."""
    numbers = range(1, SUBTASKS[task].scanners + 1)
    if kind == TRAIN:
        return [(f"subtask{task}/scanner{n}_X", f"subtask{task}/scanner{n}_y") for n in numbers]
    return [(f"scanner{n}", f"scanner{n}_labels") for n in numbers]


def sort_arrays(
    arrays: Arrays, kind: str, tasks: Sequence[int], path: Path
) -> tuple[dict[int, list[Digits]], list[str]]:
    """The scanners of `tasks` and of any other whole subtask, and the arrays that have no place."""
    names = {task: array_names(kind, task) for task in SUBTASKS}
    known = {name for pairs in names.values() for pair in pairs for name in pair}
    spare = sorted(set(arrays) - known)
    if kind == TEST and "scanner1" in arrays and not any(y in arrays for _, y in names[2]):
        return {}, spare

    scanners: dict[int, list[Digits]] = {}
    for task, pairs in names.items():
        missing = [name for pair in pairs for name in pair if name not in arrays]
        if missing and task in tasks:
            raise UserError(f"{path}: {missing[0]}.npy is missing")
        for x, y in [] if missing else pairs:
            images = as_images(arrays[x], f"{path}: {x}", SUBTASKS[task].channels)
            labels = as_labels(arrays[y], len(images), f"{path}: {y}")
            scanners.setdefault(task, []).append(Digits(images, labels))
    return scanners, spare


def practice_data(look: str = "plain", draw: int = 0, *, with_test: bool = True) -> PandaData:
    train, test = practice_set(look, draw, with_test)
    name = f"{PRACTICE} {look}, draw {draw})"
    return PandaData(name=name, train=by_subtask(train), test=by_subtask(test) if test else {})


def by_subtask(scanners: Sequence[Digits]) -> dict[int, list[Digits]]:
    return {
        task: [
            Digits(as_images(x, "practice", sub.channels), y) for x, y in scanners[: sub.scanners]
        ]
        for task, sub in SUBTASKS.items()
    }


def name_in_note(folder: Path, arrays: Arrays) -> str | None:
    """Of unzipped practice files. The note may be left over, so it must fit these arrays."""
    note = (folder / NOTE).read_text("utf-8", "replace") if (folder / NOTE).is_file() else ""
    name = re.search(rf"{re.escape(PRACTICE)}.*\)", note)
    return name[0] if name and fingerprint_of(arrays) in note else None


def name_in_comment(path: Path) -> str | None:
    """What `write_contest_files` wrote into the zip's comment, if it wrote this file."""
    with zipfile.ZipFile(path) as archive:
        comment = archive.comment.decode(errors="replace")
    return comment if comment.startswith(PRACTICE) else None


def write_contest_files(folder: Path, data: PandaData) -> list[str]:
    """Practice data as the contest's two files, with a note. Returns lines for the screen."""
    for name in ("train_data.zip", "test_data.npz"):
        with reading(folder / name):
            if (folder / name).exists() and not name_in_comment(folder / name):
                raise UserError(f"{folder / name}: is not practice data; choose another folder")

    train: Arrays = {}
    test: Arrays = {}
    for task, scanners in data.train.items():
        for (x, y), (images, labels) in zip(array_names(TRAIN, task), scanners, strict=True):
            train |= {x: images, y: labels}
    for (x, y), (images, labels) in zip(array_names(TEST, 2), data.test[2], strict=True):
        grey = (images == images[:, :1]).all()  # the contest's test file has one channel then
        test |= {x: images[:, 0] if grey else images, y: labels}
    text = PRACTICE_NOTE.format(
        name=data.name, train=fingerprint_of(train), test=fingerprint_of(test)
    )
    note = {NOTE: text.encode()}
    files = note | {
        "train_data.zip": zipped(npy_files(train) | note, data.name, compress=True),
        "test_data.npz": zipped(npy_files(test), data.name, compress=True),
    }
    with Output(folder, files) as out:
        out.write(files)
    return [f"Data: {data.name}", *out.summary()]


def npy_files(arrays: Arrays) -> dict[str, bytes]:
    files = {}
    for name, array in arrays.items():
        np.save(buffer := io.BytesIO(), array)
        files[f"{name}.npy"] = buffer.getvalue()
    return files
