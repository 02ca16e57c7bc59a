"""MNIST digits as students' own pictures would show them, to test the picture reader."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage.morphology import skeletonize

STYLES = [
    "uneven-light",
    "small-off-centre",
    "hairline",
    "alpha-only",
    "exif-rotated",
    "ruled",
    "squared",
    "framed",
    "table-edge",
    "slip-on-table",
    "textured",
    "shadow",
    "tight",
    "tiny",
]
DRAWINGS = ["small-off-centre", "hairline", "alpha-only", "tiny"]  # the others are photos
PAGE = (300, 260)
LARGE_PAGE = (600, 800)


def pen_ink(digit: np.ndarray, size: int, pen: int = 0) -> np.ndarray:
    """The digit from 0 to 1 at (size, size), and with a `pen`, redrawn that many pixels wide."""
    ink = np.asarray(Image.fromarray(digit).resize((size, size), Image.Resampling.BICUBIC)) / 255
    return ndimage.maximum_filter(skeletonize(ink > 0.4), pen).astype(float) if pen else ink


def crop_to_ink(ink: np.ndarray) -> np.ndarray:
    return ink[ndimage.find_objects((ink > 0.3).astype(np.uint8))[0]]


def write(digit: np.ndarray, style: str, rng: np.random.Generator) -> np.ndarray:
    """The ink on the page, from 0 to 1."""
    if style == "tiny":
        return pen_ink(digit[3:25, 3:25], int(rng.integers(12, 20)))
    size = int(rng.integers(30, 50) if style == "small-off-centre" else rng.integers(120, 240))
    if style in ("framed", "table-edge", "slip-on-table"):  # the middle stays clear of those
        ink = pen_ink(digit, size * 2 // 3, pen=int(rng.integers(3, 7)))
        return np.pad(ink, [((side - len(ink)) // 2, (side - len(ink) + 1) // 2) for side in PAGE])
    if style in ("ruled", "squared", "shadow", "tight"):
        ink = pen_ink(digit, size, pen=int(rng.integers(3, 9)))
    else:
        ink = pen_ink(digit, size, pen=1 if style == "hairline" else 0)
    if style == "tight":
        return np.pad(crop_to_ink(ink), rng.integers(0, 4))
    height, width = LARGE_PAGE if style in ("hairline", "small-off-centre") else PAGE
    top, left = rng.integers(0, [height - size, width - size])
    return np.pad(ink, [(top, height - size - top), (left, width - size - left)])


def paper(shape: tuple[int, ...], style: str, rng: np.random.Generator) -> np.ndarray:
    """The brightness of the bare page, from 0 to 1."""
    y, x = np.mgrid[: shape[0], : shape[1]] - np.array(shape)[:, None, None] / 2
    tilt = rng.uniform(-0.1, 0.1)  # radians
    y, x = y * np.cos(tilt) - x * np.sin(tilt), y * np.sin(tilt) + x * np.cos(tilt)
    page = np.ones(shape)
    line, darkness = rng.uniform(1.5, 3.5), rng.uniform(0.2, 0.55)
    if style in ("ruled", "squared"):
        spacing = rng.uniform(45, 110)
        for across in (y, x) if style == "squared" else (y,):
            page[(across + rng.uniform(0, spacing)) % spacing < line] *= 1 - darkness
    beyond_box = np.maximum(np.abs(y) - rng.uniform(80, 135), np.abs(x) - rng.uniform(75, 115))
    if style == "framed":
        page[np.abs(beyond_box) < line] = rng.uniform(0, 0.5)
    if style == "slip-on-table":
        page[beyond_box > 0] = rng.uniform(0.1, 0.6)
    if style == "table-edge":
        page[[x, -x, y, -y][rng.integers(4)] > rng.uniform(85, 125)] = rng.uniform(0.1, 0.6)
    if style == "shadow":
        in_shadow = x + rng.normal() * y > rng.uniform(-60, 60)
        page -= rng.uniform(0.2, 0.5) * ndimage.gaussian_filter(in_shadow * 1.0, rng.uniform(2, 12))
    if style == "textured":
        grain = ndimage.gaussian_filter(rng.normal(size=shape), rng.uniform(0.5, 2))
        page += rng.uniform(0.04, 0.1) * grain / grain.std()
    return page


def photo(ink: np.ndarray, style: str, rng: np.random.Generator) -> np.ndarray:
    """Ink on that style's paper, under a lamp and with a camera's noise."""
    y, x = np.mgrid[: len(ink), : ink.shape[1]] / len(ink) - rng.random((2, 1, 1))
    lamp = np.exp(-2 * (x * x + y * y))
    light = 0.35 + 0.4 * lamp if style == "uneven-light" else 0.65 + 0.15 * lamp
    page = ndimage.gaussian_filter(paper(ink.shape, style, rng) * (1 - 0.7 * ink), 0.6)
    return light * page + rng.normal(0, 0.015, ink.shape)


def to_picture(grey: np.ndarray) -> Image.Image:
    return Image.fromarray(np.rint(255 * grey.clip(0, 1)).astype(np.uint8))


def snapshot(digit: np.ndarray, style: str, stem: Path, rng: np.random.Generator) -> Path:
    """Save one 28 x 28 digit as a picture in that style."""
    ink = write(digit, style, rng)
    picture = to_picture(1 - ink if style in DRAWINGS else photo(ink, style, rng))
    exif = Image.Exif()
    if style == "alpha-only":
        picture = Image.new("RGB", picture.size)
        picture.putalpha(to_picture(ink))
    if style == "exif-rotated":
        picture, exif[0x0112] = picture.transpose(Image.Transpose.ROTATE_90), 6
    path = stem.with_suffix(".png" if style in DRAWINGS else ".jpg")
    picture.save(path, exif=exif, compress_level=1)
    return path
