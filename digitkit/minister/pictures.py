"""Slips as picture files: one, a folder or a zip of them, or the cells of a parquet table."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from digitkit.errors import UserError, reading
from digitkit.files.picture_files import read_grey
from digitkit.files.unpacking import is_litter
from digitkit.minister.mnist_form import Formed, to_mnist_form

PictureFile = Path | zipfile.Path | bytes
DIGITS = [str(digit) for digit in range(10)]


def files_below(folder: Path, prefix: str = "") -> Iterator[str]:
    """The paths of all files in a folder and its sub-folders, relative to it, less the litter."""
    for entry in folder.iterdir():
        if is_litter(entry.name):
            continue
        if entry.is_dir():
            yield from files_below(entry, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name


def natural_order(name: str) -> tuple[list[list[str | int]], str]:
    """A key that puts 2.png before 10.png, and keeps a folder's files together."""
    key: list[list[str | int]] = []
    for part in PurePosixPath(name.lower()).with_suffix("").parts:
        pieces = re.split(r"(\d+)", part)  # the numbers are at the odd places
        key.append([int(piece) if place % 2 else piece for place, piece in enumerate(pieces)])
    return key, name


def folder_labels(names: Iterable[str]) -> np.ndarray:
    """For each file, the digit that its innermost folder named 0 to 9 gives, or -1."""
    labels = []
    for name in names:
        digits = [folder for folder in PurePosixPath(name).parts[:-1] if folder in DIGITS]
        labels.append(int(digits[-1]) if digits else -1)
    return np.array(labels)


def open_grey(file: PictureFile) -> np.ndarray:
    with io.BytesIO(file) if isinstance(file, bytes) else file.open("rb") as content:
        return read_grey(content)


def read_pictures(files: list[PictureFile], path: Path) -> Formed:
    """A file that cannot be read is one slip's problem, unless that is true of them all."""
    images = np.zeros((len(files), 28, 28), np.uint8)
    unreadable, problems = {}, {}
    small = []  # the rows of 28 x 28 pictures, which are quicker to form all at once
    for row, file in enumerate(files):
        try:
            with reading("file"):
                grey = open_grey(file)
        except UserError as error:
            unreadable[row] = str(error).removeprefix("file: ")
            continue
        if grey.shape == (28, 28):
            images[row] = grey
            small.append(row)
        else:
            formed = to_mnist_form(grey[None])
            images[row] = formed.images[0]
            if formed.problems:
                problems[row] = formed.problems[0]
    if len(unreadable) == len(files):
        cause = unreadable[0] if len(files) == 1 else "holds no picture that can be read"
        raise UserError(f"{path}: {cause}")

    formed = Formed(images=images[:0], problems={})
    if small:
        formed = to_mnist_form(images[small])
        images[small] = formed.images
        problems |= {small[index]: problem for index, problem in formed.problems.items()}
    large = len(files) - len(unreadable) - len(small)
    return replace(
        formed, images=images, problems=problems | unreadable, fitted=formed.fitted + large
    )
