"""Bring a photo or drawing of one digit to MNIST's form.

That form is light ink on black, in a box of 20 pixels, with its centre of mass in the middle.
"""

import re
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from scipy import ndimage

from digitkit.errors import UserError, reading
from digitkit.files.formats import is_litter
from digitkit.files.images import check_size

MAX_PIXELS = 64_000_000
SEARCH = 400  # a picture is shrunk to at most this size to look for its digit
STROKE = 2.4  # pixels: the pen width that finer strokes are brought to


def list_pictures(folder: Path, suffixes: set[str]) -> list[Path]:
    """In natural order: 2.png comes before 10.png."""

    def order(path: Path) -> tuple[list[str | int], str]:
        parts = re.split(r"(\d+)", path.stem.lower())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name

    files = [f for f in folder.iterdir() if f.suffix.lower() in suffixes and not is_litter(f.name)]
    if not files:
        raise UserError(f"{folder}: holds no PNG or JPEG pictures")
    check_size(folder, images=len(files))
    return sorted(files, key=order)


def read_picture(path: Path) -> np.ndarray:
    with reading(path), warnings.catch_warnings(action="ignore"), Image.open(path) as picture:
        if picture.width * picture.height > MAX_PIXELS:
            raise UserError(f"{path}: too large: over the limit of 64 megapixels")
        picture.draft("L", (4 * SEARCH, 4 * SEARCH))  # a JPEG decodes faster small and grey
        ink = find_digit(to_grey(ImageOps.exif_transpose(picture)))
    if ink is None:
        raise UserError(
            f"{path}: the picture is blank, or its digit too faint; remove or retake it"
        )
    return np.rint(255 * ink).astype(np.uint8)


def to_grey(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith("I"):  # 16 bits
        return Image.fromarray((np.asarray(picture) // 257).astype(np.uint8))
    if not picture.has_transparency_data:
        return picture.convert("L")
    grey, alpha = picture.convert("RGBA").convert("LA").split()
    seen = np.asarray(grey)[np.asarray(alpha) > 127]
    if len(seen) < grey.width * grey.height / 3 or np.ptp(seen) < 16:
        return alpha  # the stroke is all that is opaque, or all that is not
    return Image.composite(grey, Image.new("L", grey.size, int(np.median(seen))), alpha)


def ink_on_paper(grey: np.ndarray) -> np.ndarray | None:
    """Ink from 0 to 1 with the paper and its lighting taken away, or None if there is none."""
    reach = max(grey.shape) // 6 + 1
    padded, inner = np.pad(grey, 2 * reach, mode="edge"), slice(2 * reach, -2 * reach)
    # Closing wipes out dark strokes and opening light ones. The smoother result is the paper.
    light = ndimage.grey_closing(padded, 2 * reach + 1)[inner, inner]
    dark = ndimage.grey_opening(padded, 2 * reach + 1)[inner, inner]
    rough = [
        sum((np.diff(paper, axis=axis) ** 2).sum() for axis in (0, 1)) for paper in (light, dark)
    ]
    ink = (light - grey) / np.maximum(light, 32) if rough[0] < rough[1] else (grey - dark) / 255
    ink -= np.median(ink)
    grain = np.median(np.abs(ink)) * 1.5
    if ink.max() < max(7 * grain, 0.04):
        return None
    top = np.percentile(ink[ink > ink.max() / 2], 80)
    floor = min(3 * grain, 0.3 * top)
    return ((ink - floor) / (top - floor)).clip(0, 1)


def find_digit(picture: Image.Image) -> np.ndarray | None:
    factor = -(-max(picture.size) // SEARCH)
    grey = np.asarray(picture.reduce(factor), np.float32)
    ink = ink_on_paper(grey)
    if ink is None:
        return None

    # Keep the largest mark and whatever is large or near enough to belong to it; drop the specks.
    strong = ink > 0.3
    marks, _ = ndimage.label(ndimage.maximum_filter(strong, 3), np.ones((3, 3)))
    areas = np.bincount(marks[strong])
    main = marks == areas.argmax()
    near = ndimage.maximum_filter(main, max(ink[box_of(main)].shape) // 2 + 1)
    kept = np.isin(marks, [*marks[near & strong], *np.flatnonzero(areas > areas.max() / 4)])
    rows, columns = box_of(kept & strong)
    size = max(ink[rows, columns].shape)

    if factor > 1 and size < max(ink.shape) / 5:  # a small digit: look again, closer
        box = np.array(
            [columns.start - size, rows.start - size, columns.stop + size, rows.stop + size]
        )
        return find_digit(picture.crop(tuple((box * factor).clip(0, picture.size * 2))))
    centred = np.abs(np.array(ndimage.center_of_mass(ink)) - 14).max() < 1
    if ink.shape == (28, 28) and 17 <= size <= 20 and centred and np.median(grey) in (0, 255):
        return np.abs(grey - np.median(grey)) / 255  # it is in MNIST's form already
    return fit_box((ink * kept)[rows, columns])


def box_of(mask: np.ndarray) -> tuple[slice, slice]:
    return ndimage.find_objects(mask.astype(np.uint8))[0]


def fit_box(ink: np.ndarray) -> np.ndarray:
    """Embolden, scale and centre a tightly cropped digit."""
    if max(ink.shape) < 60:  # strokes are measured in whole pixels, so there must be enough
        ink = ndimage.zoom(ink, 4, order=1, grid_mode=True, mode="grid-constant")
    size = max(ink.shape)
    stroke = np.pad(ink > 0.35, size // 8)
    outline = (stroke & ~ndimage.binary_erosion(stroke)).sum()
    width = 1.8 * stroke.sum() / max(outline, 1)
    if width < 0.6 * STROKE * size / 20:
        bold = ndimage.distance_transform_edt(~stroke) <= (STROKE * size / 18 - width) / 2
        ink = bold[box_of(bold)].astype(np.float32)
    height, breadth = (max(1, round(20 * side / max(ink.shape))) for side in ink.shape)
    small = np.asarray(Image.fromarray(ink).resize((breadth, height), Image.Resampling.LANCZOS))
    small = (small / small.max() * 1.1).clip(0, 1)
    corner = np.rint(14 - np.array(ndimage.center_of_mass(small))).astype(int)
    top, left = corner.clip(0, [28 - height, 28 - breadth])
    return np.pad(small, [(top, 28 - height - top), (left, 28 - breadth - left)])
