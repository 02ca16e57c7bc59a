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
UNIT_WHITE = 1.01  # where white is 1, resizing can leave it a little above
SLICE = 1000  # images that are converted at once, so that a large file is never copied whole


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


def check_numbers(array: np.ndarray, name: object) -> None:
    if array.dtype.kind not in "buif":
        raise UserError(f"{name}: holds values of type {array.dtype}, not numbers")
    if array.size == 0:
        raise UserError(f"{name}: holds no images")


def as_images(array: np.ndarray, name: object, channels: int | None = None) -> np.ndarray:
    """Check an array of any usual layout and scale, and bring it to the one form."""
    check_numbers(array, name)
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
    """Round values from 0 to 255, or scale them from 0 to 1. Any others are refused."""
    check_range(array, 0, 255, name)
    check_one_scale(array, name)
    return rescale(array, 0, 1 if array.max() <= UNIT_WHITE else 255)


def check_range(images: np.ndarray, low: float, high: float, name: object) -> None:
    """Refuse the first value that is not from `low` to `high`, by its place. NaN never is."""
    if low <= float(images.min()) and float(images.max()) <= high:
        return
    for index, image in enumerate(images):
        values = image.astype(float)
        places = np.argwhere(~((values >= low) & (values <= high)))
        if len(places):
            place = places[0]
            row, column = place[-2:] + 1
            raise UserError(
                f"{name}: image {index + 1}, row {row}, column {column}: "
                f"the value {values[tuple(place)]:g} is outside the range 0 to 255"
            )


def check_one_scale(images: np.ndarray, name: object, bright: float = UNIT_WHITE) -> None:
    """Refuse floats that stay within 0 to 1 in one image, and exceed `bright` in another."""
    if images.dtype.kind != "f":
        return
    tops = images.max(axis=tuple(range(1, images.ndim)))
    unit, full = (tops > 0) & (tops <= UNIT_WHITE), tops > bright
    if unit.any() and full.any():
        raise UserError(
            f"{name}: mixed scales: image {unit.argmax() + 1} stays within 0 to 1, "
            f"but image {full.argmax() + 1} reaches {tops[full][0]:g}"
        )


def rescale(array: np.ndarray, black: float, white: float) -> np.ndarray:
    """Bytes, with `black` at 0 and `white` at 255."""
    if array.dtype == np.uint8 and (black, white) == (0, 255):
        return array
    images = np.empty(array.shape, np.uint8)
    for start in range(0, len(array), SLICE):
        part = (array[start : start + SLICE].astype(np.float32) - black) * (255 / (white - black))
        images[start : start + SLICE] = np.rint(part.clip(0, 255))
    return images


def value_range(array: np.ndarray) -> tuple[float, float]:
    """Black and white: those of a usual scale if the values fill half of it, else their own."""
    low, high = float(array.min()), float(array.max())
    if low == high:
        return 0, 255
    if low <= -0.5 or low < -0.01 * high:  # more than a rounding error
        return low, high
    for white in (1, 255, 65535):
        if white / 2 < high <= white * UNIT_WHITE:
            return 0, white
    return 0, high


def stretch_to_bytes(array: np.ndarray) -> np.ndarray:
    """Bytes from finite values of any range."""
    return rescale(array, *value_range(array))


def as_labels(array: np.ndarray, count: int, name: object) -> np.ndarray:
    if array.shape not in [(count,), (count, 1)]:
        raise UserError(f"{name}: the labels' shape is {array.shape}, but there are {count} images")
    labels = array.reshape(-1)
    wrong = ~np.isin(labels, np.arange(10))
    if wrong.any():
        place = wrong.argmax()
        label = str(labels[place]).removesuffix(".0")
        raise UserError(f"{name}: label {place + 1} is {label}, not a digit from 0 to 9")
    return labels.astype(np.int64)
