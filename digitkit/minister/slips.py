"""Read MiNISTer's slips from whatever file or folder the user has."""

import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

import numpy as np

from digitkit.errors import UserError, reading
from digitkit.files import formats
from digitkit.files.images import MAX_BYTES, check_size
from digitkit.files.picture_files import is_picture_name
from digitkit.files.unpacking import as_text, kind_of, peek, unpacked, zip_members
from digitkit.minister import pictures
from digitkit.minister.mnist_form import Formed, to_mnist_form, turn_upright
from digitkit.minister.slip_arrays import (
    RawSlips,
    as_bytes,
    as_greys,
    as_slip_labels,
    choose_arrays,
)
from digitkit.minister.slip_text import read_text

UNREAD_KINDS = {
    "xls": "save it as CSV",
    "pdf": "save each digit as a picture",
    "tar": "unpack it first",
    "7z": "unpack it first",
    "rar": "unpack it first",
    "zst": "unpack it first",
}


@dataclass(frozen=True, kw_only=True)
class Slips:
    images: np.ndarray  # uint8 (N, 1, 28, 28), in MNIST's form
    labels: np.ndarray | None = None  # int64 (N,), -1 for a slip without one; None if all are
    notes: tuple[str, ...] = ()  # what the user should know about how they were read
    names: tuple[str, ...] | None = None  # the pictures' paths, relative to their folder
    problems: dict[int, str] = field(default_factory=dict)  # why no digit can be given, by row


def read_slips(path: str | Path) -> Slips:
    path = Path(path)
    with reading(path):
        if path.is_dir():
            return read_folder(path, list(pictures.files_below(path)), path)
        check_size(path, size=path.stat().st_size)
        with unpacked(path) as file:
            return read_file(file, path)


def read_file(file: IO[bytes], path: Path) -> Slips:
    """The content tells the format. A picture's suffix only does where the content does not."""
    start, kind = peek(file), kind_of(file)
    if kind in UNREAD_KINDS:
        raise UserError(f"{path}: slips are not read from .{kind} files; {UNREAD_KINDS[kind]}")
    if kind == "zip":
        return read_zip(zipfile.ZipFile(file), path)
    if start.startswith(formats.NPY_MAGIC):
        return from_arrays(RawSlips(pixels=formats.read_npy(file, path)), path)
    if start.startswith(formats.IDX_MAGIC):
        beside = formats.idx_labels(path)
        labels = formats.read_idx(beside) if beside else None
        return from_arrays(RawSlips(pixels=formats.read_idx(path), labels=labels), path)
    if start.startswith(formats.PARQUET_MAGIC):
        cells, labels = formats.parquet_pictures(file, path)
        return finish(pictures.read_pictures(list(cells), path), labels, path)
    if kind in ("picture", "heif") or is_picture_name(path.name):
        content = file.read(MAX_BYTES + 1)
        check_size(path, size=len(content))
        slips = finish(pictures.read_pictures([content], path), None, path)
        return replace(slips, names=(path.name,))
    with as_text(file, path) as text:
        return from_arrays(read_text(text, path), path)


def read_zip(archive: zipfile.ZipFile, path: Path) -> Slips:
    """An .npz file, or a folder of pictures."""
    if arrays := formats.zipped_arrays(archive, path):
        return from_arrays(choose_arrays(arrays, path), path)
    names = zip_members(archive)
    if {"xl/workbook.xml", "content.xml"} & set(names):  # Excel's and LibreOffice's files are zips
        raise UserError(f"{path}: slips are not read from spreadsheets; save it as CSV")
    if names and not any(map(is_picture_name, names)):
        raise UserError(f"{path}: holds {', '.join(names[:5])}; unzip it and name one file")
    return read_folder(zipfile.Path(archive), names, path)


def read_folder(folder: Path | zipfile.Path, names: list[str], path: Path) -> Slips:
    if not names:
        raise UserError(f"{path}: holds no files")
    check_size(path, images=len(names))
    names = sorted(names, key=pictures.natural_order)
    formed = pictures.read_pictures([folder / name for name in names], path)
    return replace(finish(formed, pictures.folder_labels(names), path), names=tuple(names))


def from_arrays(raw: RawSlips, path: Path) -> Slips:
    raw = as_greys(raw, path)
    greys, scaling = as_bytes(raw.pixels, path)
    return finish(to_mnist_form(greys), raw.labels, path, raw.notes + scaling)


def finish(
    formed: Formed, labels: np.ndarray | None, path: Path, notes: tuple[str, ...] = ()
) -> Slips:
    """Turn the set upright, check its labels, and say what was done to it."""
    changes = {
        "had dark ink on light paper, and {} inverted": formed.inverted,
        "had grey paper or faint ink, and {} brought to white on black": formed.levelled,
        "{} cropped, scaled and centred into MNIST's form": formed.fitted,
    }
    for change, count in changes.items():
        if count:
            subject, verb = ("1 slip", "was") if count == 1 else (f"{count} slips", "were")
            notes += (f"{subject} {change.format(verb)}.",)
    images, turning = turn_upright(formed.images)
    return Slips(
        images=np.ascontiguousarray(images)[:, None],  # (N, 1, 28, 28)
        labels=as_slip_labels(labels, len(images), path),
        notes=notes + turning,
        problems=dict(sorted(formed.problems.items())),
    )
