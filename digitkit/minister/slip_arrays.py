"""Find the slips and their labels among arrays of any usual name, shape and range of values."""

import math
import re
from dataclasses import dataclass

import numpy as np

from digitkit.errors import UserError
from digitkit.files.images import (
    SLICE,
    as_labels,
    check_numbers,
    check_one_scale,
    check_range,
    check_size,
    rescale,
    value_range,
)

LABEL_NAMES = {"label", "labels", "class", "digit", "digits", "target", "targets", "y"}
PART_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation"}
MIN_SIDE = 8  # pixels: scikit-learn's digits are the smallest in use
SAMPLE = 256  # slips that are enough to judge a whole set by
PICTURE_LIKE = 0.25  # the least smoothness of digits; scrambled pixels have about 0
CLEARLY_SMOOTHER = 0.15  # the lead that an unusual reading needs over the usual one
STRAY_SHARE = 0.01  # of all values. Ink covers more, so fewer cannot be ink on another scale.
LUMA = [0.299, 0.587, 0.114]  # the weights of red, green and blue in grey, as in Pillow
COLUMNS_NOTE = "The file holds a slip in each column."


@dataclass(frozen=True, kw_only=True)
class RawSlips:
    """What a file holds, in its own shape and range of values."""

    pixels: np.ndarray
    labels: np.ndarray | None = None
    notes: tuple[str, ...] = ()


def name_words(name: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", name.lower())


def choose_arrays(arrays: dict[str, np.ndarray], name: object) -> RawSlips:
    """The images and the labels among named arrays. Of several parts, the test part is taken."""
    images = [key for key, array in arrays.items() if math.prod(array.shape[1:]) >= MIN_SIDE**2]
    if not images:  # one slip, or a slip a column
        images = [key for key, array in arrays.items() if array.size >= 784]
    notes: tuple[str, ...] = ()
    tests = [key for key in images if "test" in key.lower()]
    if len(images) > 1 and len(tests) == 1:
        images = tests
        arrays = {key: array for key, array in arrays.items() if "test" in key.lower()}
        notes = (f"The file holds several parts; its test part, {tests[0]}, was read.",)
    if len(images) != 1:
        raise UserError(f"{name}: must hold one array of images, but holds: {', '.join(arrays)}")

    others = [key for key in arrays if key != images[0]]
    labels = [key for key in others if is_label_name(key)]
    if not labels:  # np.savez calls arrays without a name arr_0 and arr_1
        labels = [key for key in others if key == "arr_1" or LABEL_NAMES & set(name_words(key))]
        labels = [key for key in labels if not {"names", "pred"} & set(name_words(key))]
    if len(labels) > 1:
        raise UserError(f"{name}: {' and '.join(labels)} could each be the labels; keep one")
    return RawSlips(
        pixels=arrays[images[0]], labels=arrays[labels[0]] if labels else None, notes=notes
    )


def is_label_name(name: str) -> bool:
    """Such as "Label", "y_test" or "true label", but not "predicted label"."""
    words = [word for word in name_words(name) if word not in PART_NAMES | {"true"}]
    return len(words) == 1 and words[0] in LABEL_NAMES


def square_side(count: int) -> int | None:
    """The side of a square slip of so many pixels, if there is one."""
    side = math.isqrt(max(count, 0))
    return side if side >= MIN_SIDE and side**2 == count else None


def sample_of(images: np.ndarray) -> np.ndarray:
    """Slips from all through the set."""
    return images[:: math.ceil(len(images) / SAMPLE)]


def smoothness(images: np.ndarray) -> float:
    """The correlation of neighbouring pixels, down or across, whichever is less.

    It tells the right way to fold numbers into images (N, H, W) from a wrong one.
    """
    values = np.nan_to_num(sample_of(images).astype(np.float32), posinf=0, neginf=0)
    values -= values.mean(axis=(1, 2), keepdims=True)
    variance = np.mean(values**2)
    if variance == 0:
        return 0
    down = np.mean(values[:, 1:] * values[:, :-1])
    across = np.mean(values[:, :, 1:] * values[:, :, :-1])
    return float(min(down, across) / variance)


def unnamed_columns(rows: np.ndarray, name: object) -> tuple[list[int], int | None]:
    """Which columns of a table (N, C) are pixels and which is the label, by their values."""
    columns = list(range(rows.shape[1]))
    leading = rows[:, 0].astype(float)
    counts_up = leading.max() > 9 and (np.diff(leading) > 0).all() and (leading != rows[:, 1]).any()
    if square_side(len(columns) - 2) or (square_side(len(columns) - 1) and counts_up):
        columns = columns[1:]  # row numbers
    if square_side(len(columns)):
        return columns, None
    if square_side(len(columns) - 1):
        # A label is a digit; a corner pixel may be one too, but then equals the pixel beside it.
        could_be_label = np.isin(rows, range(-1, 10)) | np.isnan(rows)
        ends = [(columns[0], columns[1]), (columns[-1], columns[-2])]
        digits = [(end, beside) for end, beside in ends if could_be_label[:, end].all()]
        unlike = [end for end, beside in digits if (rows[:, end] != rows[:, beside]).any()]
        if len(unlike) == 1 or (len(digits) == 2 and not unlike):
            label = unlike[0] if unlike else columns[0]
            columns.remove(label)
            return columns, label
    raise UserError(
        f"{name}: has {len(columns)} columns that could be pixels, not 784 or another square; "
        "a header must name any other column, such as 'label' or 'id'"
    )


def as_greys(raw: RawSlips, name: object) -> RawSlips:
    """The same slips with their pixels shaped (N, side, side)."""
    array, labels, notes = raw.pixels, raw.labels, raw.notes
    check_numbers(array, name)
    if array.ndim == 1:
        array = array[None]
    if array.ndim == 2 and is_slip_a_column(array):
        array = array.T  # (N, 784)
        notes += (COLUMNS_NOTE,)
    if array.ndim == 2:
        array, found = fold_rows(array, name)  # (N, side, side)
        labels = found if labels is None else labels
    if array.ndim == 3 and array.shape[:2] == (28, 28) and array.shape[2] != 28:
        if array.shape[2] == 3:
            raise UserError(f"{name}: the shape (28, 28, 3) could be one colour slip or three grey")
        array = np.moveaxis(array, 2, 0)  # (N, 28, 28), from MATLAB's order
    if array.ndim == 4 and array.shape[1] in (1, 3):
        array = np.moveaxis(array, 1, 3)  # (N, H, W, C)
    if array.ndim == 4 and array.shape[3] in (1, 3):
        is_grey = array.shape[3] == 1 or (array == array[..., :1]).all()
        array = array[..., 0] if is_grey else array @ np.array(LUMA, np.float32)  # (N, H, W)

    is_square = array.ndim == 3 and array.shape[1] == array.shape[2] >= MIN_SIDE
    if not is_square or (array.shape[1] != 28 and smoothness(array) < PICTURE_LIKE):
        raise UserError(
            f"{name}: its shape is {raw.pixels.shape}, which is not a set of square images"
        )
    check_size(name, images=len(array))
    check_first_pixel(array, name)
    return RawSlips(pixels=array, labels=labels, notes=notes)


def check_first_pixel(greys: np.ndarray, name: object) -> None:
    """Refuse slips whose first pixel is really their label: a table that has lost a column."""
    sample = sample_of(greys)
    first, beside = sample[:, 0, 0], sample[:, 0, 1:4]
    are_digits = np.isin(first, range(10)).all() and len(np.unique(first)) > 2
    if are_digits and np.mean(first != beside[:, 0]) > 0.5 and beside.min() == beside.max():
        raise UserError(
            f"{name}: the first column looks like labels, and then a column of pixels is missing"
        )


def is_slip_a_column(table: np.ndarray) -> bool:
    """Whether a table has 784 rows, and is clearly better read down its columns."""
    if len(table) != 784:
        return False
    side = square_side(table.shape[1]) or 28
    by_rows = smoothness(table.reshape(-1, side, side))
    by_columns = smoothness(table.T.reshape(-1, 28, 28))
    return by_columns > max(by_rows + CLEARLY_SMOOTHER, PICTURE_LIKE)


def fold_rows(table: np.ndarray, name: object) -> tuple[np.ndarray, np.ndarray | None]:
    """The images (N, side, side) in a table's rows, and its column of labels if it has one."""
    height, width = table.shape
    if side := square_side(width):
        return table.reshape(-1, side, side), None
    is_one_image = height == width and not square_side(width - 1)
    if is_one_image or (width < MIN_SIDE**2 and height % width == 0):  # or several, stacked
        return table.reshape(-1, width, width), None
    columns, label = unnamed_columns(table[:SLICE], name)
    side = math.isqrt(len(columns))
    return table[:, columns].reshape(-1, side, side), None if label is None else table[:, label]


def as_bytes(greys: np.ndarray, name: object) -> tuple[np.ndarray, tuple[str, ...]]:
    """Slips (N, H, W) of any range of values as uint8, and a note if that changed them."""
    if greys.dtype != np.uint8:
        largest = float(np.finfo(np.float32).max)
        check_range(greys, -largest, largest, name)
        outside = sum(
            np.count_nonzero((part <= -0.5) | (part >= 255.5))
            for part in np.array_split(greys, math.ceil(len(greys) / SLICE))
        )
        if 0 < outside < STRAY_SHARE * greys.size:
            check_range(greys, -0.49, 255.49, name)
        if not outside:
            check_one_scale(greys, name, bright=255 / 2)
    black, white = value_range(greys)
    note = f"The slips' values run from {black:.3g} to {white:.5g}; they were scaled to 0 to 255."
    return rescale(greys, black, white), () if (black, white) == (0, 255) else (note,)


def as_slip_labels(labels: np.ndarray | None, count: int, name: object) -> np.ndarray | None:
    """Digits, with -1 for a slip without a label, from digits or one-hot rows."""
    if labels is None:
        return None
    try:
        values = labels.astype(float)
    except ValueError:
        raise UserError(f"{name}: the labels are not digits from 0 to 9") from None
    if values.shape == (count, 10):
        unclear = ~np.isin(values, (0, 1)).all(axis=1) | (values.sum(axis=1) > 1)
        if unclear.any():
            raise UserError(f"{name}: label {unclear.argmax() + 1} has ten values, but not one-hot")
        values = np.where(values.any(axis=1), values.argmax(axis=1), -1)  # (N,)
    if values.shape in [(), (1, count)]:
        values = values.reshape(-1)
    missing = np.isnan(values) | (values == -1)
    digits = as_labels(np.where(missing, 0, values), count, name)
    digits[missing.reshape(-1)] = -1
    return None if missing.all() else digits
