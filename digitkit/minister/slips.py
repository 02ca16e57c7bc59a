"""Read MiNISTer's slips from whatever file or folder the user has."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from digitkit.errors import UserError, reading
from digitkit.files import formats
from digitkit.files.images import as_images, as_labels, check_size, is_unit_scale
from digitkit.minister.slip_text import LABEL_NAMES, read_text

KATTIS_SLIPS = 10_000
PICTURES = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".heic"}


class Slips(NamedTuple):
    images: np.ndarray
    labels: np.ndarray | None
    notes: list[str]  # what the user should know about how they were read
    names: list[str] | None = None  # the pictures' file names


def read_slips(path: Path) -> Slips:
    with reading(path):
        if path.is_dir() or path.suffix.lower() in PICTURES:
            from digitkit.minister.pictures import list_pictures, read_picture

            files = list_pictures(path, PICTURES) if path.is_dir() else [path]
            images = np.stack([read_picture(file) for file in files])[:, None]
            note = "Pictures were cropped, scaled and centred into MNIST's form."
            return Slips(images, None, [note], [file.name for file in files])
        pixels, labels, kattis = read_arrays(path)

    images = as_images(pixels, path, channels=1)
    notes = []
    if is_unit_scale(pixels):
        notes.append("The slips' values lie in [0, 1]; they were scaled to 0 to 255.")
    images, dark = light_on_black(images)
    if dark:
        notes.append(f"{dark} slips have dark ink on white; they were inverted.")
    if kattis and len(images) != KATTIS_SLIPS:
        notes.append(f"{path} holds {len(images)} slips, but Kattis expects 10 000.")
    return Slips(images, None if labels is None else as_labels(labels, len(images), path), notes)


def read_arrays(path: Path) -> tuple[np.ndarray, np.ndarray | None, bool]:
    """Pixels, labels if there are any, and whether the file is Kattis text."""
    check_size(path, size=path.stat().st_size)
    with path.open("rb") as file:
        magic = file.read(4)
        file.seek(0)
        if magic == b"\x93NUM":
            return formats.read_npy(file, path), None, False
    if magic.startswith(b"PK"):
        return *choose_arrays(formats.read_npz(path), path), False
    if magic == b"PAR1":
        return *formats.read_parquet(path), False
    if magic.startswith((b"\0\0\x08", b"\x1f\x8b")):
        labels = formats.idx_labels(path)
        return formats.read_idx(path), formats.read_idx(labels) if labels else None, False
    try:
        pixels, digits, table = read_text(path)
    except UnicodeDecodeError:
        raise UserError(f"{path}: neither UTF-8 text nor a known format of slips") from None
    return pixels, digits, not table


def choose_arrays(
    arrays: dict[str, np.ndarray], path: Path
) -> tuple[np.ndarray, np.ndarray | None]:
    """The images and the labels of an .npz file."""
    if not arrays:
        raise UserError(f"{path}: a zip with no NumPy arrays in it; unzip it first")
    pixels = [name for name, array in arrays.items() if array.shape[1:] not in [(), (1,)]]
    if len(pixels) != 1:
        raise UserError(f"{path}: must hold one array of images, but holds: {', '.join(arrays)}")
    images = arrays.pop(pixels[0])
    wanted = LABEL_NAMES | {"1"}  # np.savez calls a second array without a name arr_1
    labels = [name for name in arrays if wanted.intersection(name.lower().split("_"))]
    return images, arrays[labels[0]] if len(labels) == 1 else None


def light_on_black(images: np.ndarray) -> tuple[np.ndarray, int]:
    """Invert the slips whose paper is light, and say how many those were."""
    edges = [images[:, 0, 0], images[:, 0, -1], images[:, 0, :, 0], images[:, 0, :, -1]]
    paper = np.sort(np.hstack(edges), axis=1, kind="stable")[:, 56]  # the median
    light = paper > 127
    if light.any():
        images = images.copy()
    for level in np.unique(paper[light]):
        inverse = np.rint(np.interp(np.arange(256), [0, level], [255, 0])).astype(np.uint8)
        for index in np.flatnonzero(paper == level):
            images[index] = inverse[images[index]]
    return images, int(light.sum())
