"""Draw the practice set's symbols: barcodes, braille, Roman and Eastern Arabic numerals.

Each function returns one symbol as ink from 0 to 1 on a 28 x 28 canvas. Only the practice set uses
these tables: a model learns its alphabets from the training images.
"""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

FINE = 4  # symbols are drawn this much larger and then shrunk, which smooths their edges

EAN = "0001101 0011001 0010011 0111101 0100011 0110001 0101111 0111011 0110111 0001011".split()
BRAILLE = "245 1 12 14 145 15 124 1245 125 24".split()
ROMAN = "X I II III IV V VI VII VIII IX".split()
# One pen stroke a digit, as x, y pairs on a grid from 0 to 9. A repeated point is a sharp corner.
ARABIC = [
    "43 55 64 43 35 56 54",
    "40 54 59",
    "80 73 43 20 20 44 49",
    "90 93 63 60 60 53 33 20 20 44 49",
    "70 21 34 64 64 15 29 98",
    "50 14 19 89 94 50",
    "10 32 71 71 75 89",
    "10 35 59 59 64 90",
    "19 35 50 50 64 99",
    "74 25 11 50 71 74 89",
]


def turned(points: np.ndarray, angle: float) -> np.ndarray:
    return points @ np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def rounded(points: np.ndarray) -> np.ndarray:
    """Cut a line's corners twice, as a moving hand does."""
    for _ in range(2):
        doubled = points.repeat(2, axis=0)
        points = np.vstack(
            [points[0], (doubled[:-2] + 2 * doubled[1:-1] + doubled[2:]) / 4, points[-1]]
        )
    return points


def pen(strokes: list[np.ndarray], width: float) -> np.ndarray:
    """Draw lines whose points are given in pixels from the centre."""
    canvas = Image.new("L", (28 * FINE, 28 * FINE))
    draw = ImageDraw.Draw(canvas)
    for stroke in strokes:
        points = [(x, y) for x, y in ((stroke + 14) * FINE).tolist()]
        draw.line(points, 255, round(width * FINE))
        for point in points:
            draw.circle(point, width * FINE / 2 - 0.5, 255)
    return np.asarray(canvas.reduce(FINE)) / 255


def barcode(digit: int, rng: Generator, margins: bool) -> np.ndarray:
    """The digit's EAN bars between two guards."""
    bars = np.array([int(bar) for bar in f"0101{EAN[digit]}01010"])
    at = (np.arange(28 * 2) + 0.5) / 2 - 14
    angle = rng.uniform(-0.1, 0.1) if margins else 0.0
    width = rng.uniform(19, 25) if margins else rng.uniform(27, 29)
    shift = rng.uniform(-1, 1) * (1.5 if margins else 0.5)
    x = at * np.cos(angle) + at[:, None] * np.sin(angle) + shift  # (56, 56), across the bars
    ink = bars.take(np.floor(x * 14 / width + 8).astype(int), mode="clip")  # 14 bars fill the width
    if margins:
        ink = ink * (np.abs(at[:, None] + rng.uniform(-1, 1)) < rng.uniform(8, 12))
    return ink.reshape(28, 2, 28, 2).mean((1, 3)) * rng.uniform(0.7, 1)


def braille(digit: int, rng: Generator, embossed: bool) -> np.ndarray:
    """Flat dots, or bumps that are lit on one side (positive) and in shadow on the other."""
    places = np.array([divmod(int(dot) - 1, 3) for dot in BRAILLE[digit]]) - [0.5, 1]
    places = turned(places * rng.uniform(6, 8.5), rng.uniform(-0.15, 0.15))
    places += rng.uniform(-2.5, 2.5, 2) + rng.normal(0, 0.4, places.shape)
    radius = rng.uniform(1.6, 2.7, (len(places), 1, 1))
    x = np.arange(28) - 13.5 - places[:, 0, None, None]
    y = np.arange(28)[:, None] - 13.5 - places[:, 1, None, None]
    dots = np.clip(radius + 0.5 - np.hypot(x, y), 0, 1) * rng.uniform(0.6, 1, radius.shape)
    if embossed:
        light = rng.uniform(0.3, 1.3)
        dots *= -(x * np.cos(light) + y * np.sin(light)) / radius
    return dots.sum(0).clip(-1, 1)


def roman(digit: int, rng: Generator) -> np.ndarray:
    """Capitals, capitals between bars, or small letters, at any size and place. X stands for 0."""
    style = rng.choice(3, p=[0.5, 0.3, 0.2])
    barred, small = style == 1, style == 2
    lines: list[list[tuple[float, float]]] = []
    x = 0.0
    for letter in ROMAN[digit]:
        width = 0.0 if letter == "I" else rng.uniform(0.45, 0.9)
        top = rng.normal(0.35 if small else 0, 0.07)
        if letter == "I":
            lines += [[(x, top), (x, 1)]] + [[(x, 0), (x, 0.05)]] * int(small)
        elif letter == "V":
            lines += [[(x, top), (x + width / 2, 1)], [(x + width / 2, 1), (x + width, top)]]
        else:
            lines += [[(x, top), (x + width, 1)], [(x + width, top), (x, 1)]]
        right = x + width
        x = right + rng.uniform(0.17, 0.4)
    if barred:
        lines += [[(-0.25, y), (right + 0.25, y)] for y in (0, 1)]
    ends = np.array(lines) - [right / 2, 0.5]
    strokes = np.stack([ends[:, 0], ends.mean(1), ends[:, 1]], 1)  # (lines, 3 points, 2)
    strokes += rng.normal(0, 0.055, strokes.shape)  # a shaky hand
    strokes[..., 0] += strokes[..., 1] * rng.normal(-0.05, 0.15)  # its slant
    strokes = turned(strokes * [rng.uniform(0.75, 1.15), 1], rng.normal(0, 0.13))
    strokes *= min(rng.uniform(6.5, 18), 12 / np.abs(strokes).max())  # in pixels
    strokes += rng.uniform(-1, 1, 2) * (13 - np.abs(strokes).max((0, 1))).clip(0, 5)
    ink = pen([rounded(stroke) for stroke in strokes], width=rng.uniform(0.7, 1.6))
    return ink * rng.uniform(0.65, 1)


def arabic(digit: int, rng: Generator) -> np.ndarray:
    """A shaky Eastern Arabic digit that fills a 20-pixel box, as MNIST's digits do."""
    names = ARABIC[digit].split()
    shake = {name: rng.normal(0, 0.95, 2) for name in names}
    stroke = rounded(np.array([shake[name] + [int(name[0]), int(name[1])] for name in names]))
    stroke = turned(stroke * [rng.uniform(0.6, 1.1), 1], rng.normal(0, 0.17))
    stroke -= (stroke.min(0) + stroke.max(0)) / 2
    if digit == 0:  # a dot
        return pen([stroke * 5 / np.abs(stroke).max()], rng.uniform(4, 9))
    return pen([stroke * 9 / np.abs(stroke).max()], rng.uniform(1.5, 3.2))
