"""MNIST digits as students' own pictures would show them, to test the picture reader."""

from pathlib import Path

import numpy as np
from PIL import Image

STYLES = ["uneven-light", "small-off-centre", "hairline", "alpha-only", "exif-rotated"]


def centre_line(ink: np.ndarray) -> np.ndarray:
    """Thin strokes down to one pixel, by Zhang and Suen's method."""
    ring = [(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)]
    ink, before = np.pad(ink, 1), 0
    while before != (before := ink.sum()):
        for turn in (0, 4):
            rows, columns = np.nonzero(ink)
            near = np.roll([ink[rows + y, columns + x] for y, x in ring], turn, axis=0)
            count, runs = near.sum(0), (near & ~np.roll(near, 1, axis=0)).sum(0)
            spare = (
                (count > 2) & (count < 7) & (runs == 1) & ~(near[2] & near[4] & (near[0] | near[6]))
            )
            ink[rows[spare], columns[spare]] = False
    return ink


def snapshot(digit: np.ndarray, style: str, stem: Path, rng: np.random.Generator) -> Path:
    """Save one 28 x 28 digit as a picture in that style."""
    size = int(rng.integers(30, 50) if style == "small-off-centre" else rng.integers(120, 240))
    ink = np.asarray(Image.fromarray(digit).resize((size, size), Image.Resampling.BICUBIC)) / 255
    if style == "hairline":
        ink = centre_line(ink > 0.4)
    height, width = (600, 800) if style in ("hairline", "small-off-centre") else (300, 260)
    top, left = rng.integers(0, [height - len(ink), width - len(ink)])
    page = np.zeros((height, width))
    page[top : top + len(ink), left : left + len(ink)] = ink

    grey = 1 - page
    if style == "uneven-light":
        y, x = np.mgrid[:height, :width] / height - rng.random((2, 1, 1))
        light = 0.35 + 0.4 * np.exp(-2 * (x * x + y * y))
        grey = light * (1 - 0.7 * page) + rng.normal(0, 0.015, page.shape)
    picture = Image.fromarray(np.rint(255 * grey.clip(0, 1)).astype(np.uint8))
    exif = Image.Exif()
    if style == "alpha-only":
        alpha, picture = picture.point(lambda value: 255 - value), Image.new("RGB", picture.size)
        picture.putalpha(alpha)
    if style == "exif-rotated":
        picture, exif[0x0112] = picture.transpose(Image.Transpose.ROTATE_90), 6
    path = stem.with_suffix(".jpg" if style in ("uneven-light", "exif-rotated") else ".png")
    picture.save(path, exif=exif, compress_level=1)
    return path
