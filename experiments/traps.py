"""Scanners that each break an assumption of Panda's front end.

In most, the ten symbols differ only in something that a stage throws away.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from digitkit.files.images import Digits
from digitkit.panda import alphabets
from digitkit.panda.practice import X, Y, each

# Takes MNIST digits (N, 1, 28, 28) from 0 to 1, and their labels (N, 1, 1, 1). Gives their scans.
Trap = Callable[[np.ndarray, np.ndarray, Generator], np.ndarray]


def soft(inside: np.ndarray) -> np.ndarray:
    """Ink from the distance to a shape's outline, which is positive inside it."""
    return np.clip(inside + 0.5, 0, 1)


def wobble(label: np.ndarray, pixels: float, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """The pixels' coordinates, moved a little for each image."""
    return X + each(rng, -pixels, pixels, len(label)), Y + each(rng, -pixels, pixels, len(label))


def place(ink: np.ndarray, label: np.ndarray, rng: Generator) -> np.ndarray:
    """A dot on a keypad, which the pose centres."""
    x, y = wobble(label, 1, rng)
    return soft(2.5 - np.hypot(x - 7 * (label % 3 - 1), y - 6 * (label // 3 - 1.5)))


def size(ink: np.ndarray, label: np.ndarray, rng: Generator) -> np.ndarray:
    """A ring, which the pose scales."""
    radius = 2.5 + label + each(rng, -0.2, 0.2, len(label))
    return soft(0.9 - np.abs(np.hypot(*wobble(label, 1, rng)) - radius))


def lean(ink: np.ndarray, label: np.ndarray, rng: Generator) -> np.ndarray:
    """A stroke, which the pose sets upright."""
    angle = 0.2 * (label - 4.5) + each(rng, -0.04, 0.04, len(label))
    x, y = wobble(label, 2, rng)
    return soft(1.2 - np.abs(x * np.cos(angle) + y * np.sin(angle))) * soft(9 - np.hypot(x, y))


def five_shapes(label: np.ndarray, rng: Generator) -> np.ndarray:
    """The same shape for the labels n and n + 5."""
    return np.array([[alphabets.arabic(1 + digit % 5, rng)] for digit in label.ravel()])


def polarity(ink: np.ndarray, label: np.ndarray, rng: Generator) -> np.ndarray:
    """Light or dark on the same grey, which both become bright ink."""
    return 0.5 + five_shapes(label, rng) * np.where(label < 5, 0.4, -0.4)


def colour(ink: np.ndarray, label: np.ndarray, rng: Generator) -> np.ndarray:
    """A disc in one of ten hues."""
    hue = (label + each(rng, -0.2, 0.2, len(label))) / 10 + np.arange(3).reshape(3, 1, 1) / 3
    disc = soft(each(rng, 5, 10, len(label)) - np.hypot(*wobble(label, 2, rng)))
    return 1 - disc * (0.5 + 0.4 * np.cos(2 * np.pi * hue))


def frame(ink: np.ndarray, label: np.ndarray, rng: Generator) -> np.ndarray:
    """Lines along some of the four edges, where the front end looks for paper."""
    lines = [soft(side - 12) * ((label + 1) >> bit & 1) for bit, side in enumerate([X, Y, -X, -Y])]
    return 1 - np.max(lines, 0) * each(rng, 0.5, 1, len(label))


def step(ink: np.ndarray, label: np.ndarray, rng: Generator) -> np.ndarray:
    """A gauge that is filled to one of ten levels, which looks like a seam."""
    return 0.1 + 0.8 * soft(X - 2.4 * (label - 4.5) + each(rng, -0.4, 0.4, len(label)))


def shading(ink: np.ndarray, label: np.ndarray, rng: Generator) -> np.ndarray:
    """Light that falls from one of ten directions, which counts as paper."""
    angle = 2 * np.pi * (label + each(rng, -0.2, 0.2, len(label))) / 10
    return 0.5 + (X * np.cos(angle) + Y * np.sin(angle)) * each(rng, 0.01, 0.025, len(label))


def level_bars(ink: np.ndarray, label: np.ndarray, rng: Generator) -> np.ndarray:
    """A barcode on its side, which looks like ruled paper."""
    return 1 - np.array([[alphabets.barcode(digit, rng, False).T] for digit in label.ravel()])


def texture(ink: np.ndarray, label: np.ndarray, rng: Generator) -> np.ndarray:
    """Faint stripes of five directions and two widths, which look like grain."""
    angle = np.pi * (label % 5) / 5
    along = (X * np.cos(angle) + Y * np.sin(angle)) / np.where(label < 5, 3, 6)
    return 0.5 + 0.1 * np.sin(2 * np.pi * (along + each(rng, 0, 1, len(label))))


def slanted_seam(ink: np.ndarray, label: np.ndarray, rng: Generator) -> np.ndarray:
    """A digit that is inverted beyond a line at any angle."""
    angle = each(rng, 0, 2 * np.pi, len(label))
    return np.where(X * np.cos(angle) + Y * np.sin(angle) > 0, 1 - ink, ink)


def two_colour_plate(ink: np.ndarray, label: np.ndarray, rng: Generator) -> np.ndarray:
    """Red or blue dots on green or purple ones, which no single mix of colours tells apart."""
    figure = np.array([[0.9, 0.2, 0.2], [0.2, 0.2, 0.9]])
    ground = np.array([[0.3, 0.7, 0.3], [0.6, 0.2, 0.6]])
    pick = rng.integers(0, 2, ink[:, 0].shape)
    return np.where(ink[:, 0, ..., None] > 0.4, figure[pick], ground[pick]).transpose(0, 3, 1, 2)


TRAPS: list[Trap] = [
    *(place, size, lean, polarity, colour, frame),
    *(step, shading, level_bars, texture, slanted_seam, two_colour_plate),
]


def scan_trap(trap: Trap, digits: Digits, rng: Generator) -> Digits:
    images = trap(digits.images / 255, digits.labels.reshape(-1, 1, 1, 1), rng)
    images = images + rng.normal(0, 0.02, (len(images), 1, 28, 28))
    return Digits(np.rint(images.clip(0, 1) * 255).astype(np.uint8), digits.labels)
