"""The one in-memory form of images and labels, and the way there from any array.

Images are uint8, shaped (N, C, 28, 28) with 1 or 3 channels. Labels are int64 digits, shaped (N,).
The readers make this form and all other code trusts it.
"""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch

from digitkit.errors import UserError

MAX_IMAGES = 500_000
MAX_BYTES = 2**30  # of one file, once unpacked


class Digits(NamedTuple):
    images: np.ndarray
    labels: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Digits":
        return Digits(self.images[rows], self.labels[rows])


def join(parts: Iterable[Digits]) -> Digits:
    images, labels = zip(*parts, strict=True)
    return Digits(np.concatenate(images), np.concatenate(labels))


def to_floats(images: np.ndarray) -> torch.Tensor:
    """What a network reads: float32 in [0, 1]."""
    return torch.from_numpy(images.astype(np.float32, order="C")).div_(255)


def fingerprint(sets: Iterable[Iterable[np.ndarray]]) -> str:
    """A short hash of the content, whatever form the files had."""
    digest = hashlib.sha256()
    for arrays in sets:
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]


def check_size(name: object, *, size: int = 0, images: int = 0) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{name}: too large: over the limit of 1 GiB, unpacked; split it")
    if images > MAX_IMAGES:
        raise UserError(f"{name}: too large: over the limit of {MAX_IMAGES} images; split it")


def is_unit_scale(array: np.ndarray) -> bool:
    """Whether white is 1 and not 255. Resizing can leave it a little above."""
    return bool(0 < array.max() <= 1.01)


def as_images(array: np.ndarray, name: object, channels: int | None = None) -> np.ndarray:
    """Check an array of any usual layout and scale, and bring it to the one form."""
    if array.dtype.kind not in "buif":
        raise UserError(f"{name}: holds values of type {array.dtype}, not numbers")
    if array.size == 0:
        raise UserError(f"{name}: holds no images")
    shape = array.shape
    if shape in [(28, 28), (784,)] or shape[1:] in [(784,), (28, 28)]:
        array = array.reshape(-1, 1, 28, 28)
    elif shape[1:] in [(28, 28, 1), (28, 28, 3)]:
        array = array.transpose(0, 3, 1, 2)
    elif shape[1:] not in [(1, 28, 28), (3, 28, 28)]:
        raise UserError(f"{name}: its shape is {shape}, which is not a set of 28 x 28 images")
    check_size(name, images=len(array))

    images = np.ascontiguousarray(array) if array.dtype == np.uint8 else to_bytes(array, name)
    if images.max() == 1:
        images = images * np.uint8(255)
    if channels == 1 and images.shape[1] == 3:
        if (images != images[:, :1]).any():
            raise UserError(f"{name}: the images are in colour, but must be grey")
        return images[:, :1].copy()
    return images.repeat(3, axis=1) if channels == 3 and images.shape[1] == 1 else images


def to_bytes(array: np.ndarray, name: object) -> np.ndarray:
    """Scale and round, a slice at a time, so that a large file is never copied whole."""
    images = np.empty(array.shape, np.uint8)
    tops = np.empty(len(array))
    for start in range(0, len(array), 1000):
        part = array[start : start + 1000].astype(np.float32)
        if not (part.min() >= 0 and part.max() <= 255):  # NaN fails this too
            index, channel, row, column = np.argwhere(~((part >= 0) & (part <= 255)))[0]
            raise UserError(
                f"{name}: image {start + index + 1}, row {row + 1}, column {column + 1}: "
                f"the value {part[index, channel, row, column]:g} is outside the range 0 to 255"
            )
        tops[start : start + 1000] = top = part.max((1, 2, 3))
        if array.dtype.kind == "f":
            part[top <= 1.01] *= 255
        images[start : start + 1000] = np.rint(part.clip(max=255))
    unit, full = (tops > 0) & (tops <= 1.01), tops > 1.01
    if array.dtype.kind == "f" and unit.any() and full.any():
        raise UserError(
            f"{name}: mixed scales: image {unit.argmax() + 1} stays within 0 to 1, "
            f"but image {full.argmax() + 1} reaches {tops[full][0]:g}"
        )
    return images


def as_labels(array: np.ndarray, count: int, name: object) -> np.ndarray:
    if array.shape not in [(count,), (count, 1)]:
        raise UserError(f"{name}: the labels' shape is {array.shape}, but there are {count} images")
    labels = array.reshape(-1)
    wrong = ~np.isin(labels, np.arange(10))
    if wrong.any():
        place = wrong.argmax()
        raise UserError(f"{name}: label {place + 1} is {labels[place]}, not a digit from 0 to 9")
    return labels.astype(np.int64)
