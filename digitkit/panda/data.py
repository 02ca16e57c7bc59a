"""Panda MNIST's data: the contest's files, wherever and however they lie, or the practice set."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from digitkit.errors import UserError, reading
from digitkit.files.formats import is_litter, read_npy, read_npz
from digitkit.files.images import Digits, as_images, as_labels, check_size, fingerprint
from digitkit.panda.practice import practice_set

SCANNERS = {1: 3, 2: 8}  # by subtask
CHANNELS = {1: 1, 2: 3}
SCANNER_NAMES = "plain inverted half-inverted Ishihara barcode braille Roman Arabic".split()
TRAIN_NAMES, TEST_NAMES = r"train_data.*\.zip|subtask[12]", r"test_data[^.]*(\.npz)?"


@dataclass(frozen=True)
class PandaData:
    name: str
    practice: bool
    train: dict[int, list[Digits]]  # by subtask, then by scanner
    test: dict[int, list[Digits]]  # empty without a test file or its labels

    @property
    def fingerprint(self) -> str:
        """Of both subtasks' training data, so that two separate runs can tell if they match."""
        return fingerprint(scanner for task in sorted(self.train) for scanner in self.train[task])


def load_data(given: Path | None, train: list[int], test: list[int]) -> PandaData | None:
    """Read the files for those subtasks. None only if the user gave no path and has no files."""
    path = given or Path("data")
    folder, levels = (path.parent, 1) if path.is_file() else (path, 4)
    test_given = path.is_file() and path.name.startswith("test_data")
    train_file = path if path.is_file() and not test_given else nearest(folder, TRAIN_NAMES, levels)
    test_file = path if test_given else nearest(folder, TEST_NAMES, levels)
    if not (given or train_file or test_file):
        return None
    if train and not train_file:
        raise UserError(f"{path}: holds no training data (train_data.zip, or the folders in it)")
    return PandaData(
        name=" and ".join(str(file) for file in (train and train_file, test and test_file) if file),
        practice=False,
        train=read_train(train_file, train) if train_file and train else {},
        test=read_test(test_file, test) if test_file and test else {},
    )


def practice_data(look: str, draw: int, test: list[int]) -> PandaData:
    known, unseen = practice_set(look, draw, max((SCANNERS[task] for task in test), default=0))

    def for_task(scanners: list[Digits], task: int) -> list[Digits]:
        chosen = scanners[: SCANNERS[task]]
        return [Digits(as_images(x, "practice data", CHANNELS[task]), y) for x, y in chosen]

    return PandaData(
        name=f"practice data (look {look}, draw {draw})",
        practice=True,
        train={task: for_task(known, task) for task in SCANNERS},
        test={task: for_task(unseen, task) for task in test},
    )


def nearest(folder: Path, pattern: str, levels: int) -> Path | None:
    """The least deeply nested file of that name. Folders subtask1 and 2 count as their parent."""
    for depth in range(1, levels + 1):
        found = {
            path.parent if path.is_dir() else path
            for path in folder.glob("/".join("*" * depth))
            if re.fullmatch(pattern, path.name)
            and path.is_dir() == path.name.startswith("subtask")
            and not is_litter(str(path.relative_to(folder)))
        }
        # A zip beside its own unzipped folders is no rival to them.
        choices = sorted([path for path in found if path.is_file()] or found)
        if len(choices) > 1:
            raise UserError(f"{folder}: holds both {choices[0]} and {choices[1]}; keep only one")
        if choices:
            return choices[0]
    return None


def read_folder(folder: Path) -> dict[str, np.ndarray]:
    arrays = {}
    for path in folder.glob("subtask[12]/scanner*.npy"):
        with reading(path), path.open("rb") as file:
            check_size(path, size=path.stat().st_size)
            arrays[f"{path.parent.name}/{path.stem}"] = read_npy(file, path)
    return arrays


def read_train(path: Path, tasks: list[int]) -> dict[int, list[Digits]]:
    """Every subtask that is there, and at least those in `tasks`."""
    arrays = read_folder(path) if path.is_dir() else read_npz(path)
    named = {"/".join(re.split(r"[/\\]", name)[-2:]): array for name, array in arrays.items()}
    if len(named) < len(arrays):
        raise UserError(f"{path}: holds more than one copy of the training data; keep only one")
    return {
        task: read_scanners(named, f"subtask{task}/scanner", ("_X", "_y"), task, path)
        for task in SCANNERS
        if task in tasks or any(name.startswith(f"subtask{task}/") for name in named)
    }


def read_test(path: Path, tasks: list[int]) -> dict[int, list[Digits]]:
    arrays = read_npz(path)
    if "scanner1" in arrays and not any(name.endswith("_labels") for name in arrays):
        return {}
    return {task: read_scanners(arrays, "scanner", ("", "_labels"), task, path) for task in tasks}


def read_scanners(
    arrays: dict[str, np.ndarray], stem: str, endings: tuple[str, str], task: int, path: Path
) -> list[Digits]:
    scanners = []
    for number in range(1, SCANNERS[task] + 1):
        x, y = (f"{stem}{number}{ending}" for ending in endings)
        for name in (x, y):
            if name not in arrays:
                raise UserError(f"{path}: {name}.npy is missing")
        images = as_images(arrays[x], f"{path}: {x}", CHANNELS[task])
        scanners.append(Digits(images, as_labels(arrays[y], len(images), f"{path}: {y}")))
    return scanners
