"""A simulated pen: handwritten digits, drawn by code from a table of stroke styles."""

import functools

import numpy as np
import torch
from numpy.random import Generator

from digitkit.files.images import Digits, join
from digitkit.learning.pen_styles import STYLES

DOTS = 2.5  # along a curve, for each unit of its length
BOX = 20  # pixels: the longer side of a digit
AT_ONCE = 250  # digits; more would not fit in the processor's cache

# How much a digit strays from its style: standard deviations, in the styles' box of 10.
SHAKE = 0.35  # of each point
DRIFT = 0.25  # of each stroke
SWAY = 0.44  # of the waves that bend the whole digit
WIDTH = 0.2  # of the logarithm of its width
SLANT = 0.2
TILT = 0.11
BOLDNESS = 0.27  # of the logarithm of the pen's width
PRESSURE = 0.15  # the same, along a stroke


def draw_digits(count: int, seed: int, styles: str = "common") -> Digits:
    """`count` digits in random order, white on black, in the styles of that name."""
    rng = np.random.default_rng(seed)
    parts = []
    for digit, choices in STYLES[styles].items():
        weights = np.array([weight for weight, _ in choices])
        numbers = rng.multinomial(count // len(STYLES[styles]) + 1, weights / weights.sum())
        for (_, path), number in zip(choices, numbers, strict=True):
            for start in range(0, number, AT_ONCE):
                size = min(AT_ONCE, number - start)
                calm = 0.5 if digit == 1 else 1.0  # a straight line leaves the hand less to do
                strokes = write(path, size, calm, rng)
                parts.append(Digits(render(strokes, rng), np.full(size, digit)))
    digits = join(parts)
    return digits.take(rng.permutation(len(digits.labels))[:count])


def spline(points: np.ndarray) -> np.ndarray:
    """The matrix that turns the points into even dots on the natural cubic spline through them."""
    count, knots = len(points), np.arange(len(points))
    travelled = np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())
    evenly = np.linspace(0, travelled[-1], 2 + int(DOTS * travelled[-1]))
    dots = np.interp(evenly, travelled, knots)

    def basis(at: np.ndarray) -> np.ndarray:
        return np.column_stack([np.abs(at[:, None] - knots) ** 3, np.ones_like(at), at])

    straight_ends = np.column_stack([[np.ones(count), knots], np.zeros((2, 2))])
    return basis(dots) @ np.linalg.inv(np.vstack([basis(knots), straight_ends]))[:, :count]


@functools.cache
def parse(stroke: str) -> tuple[np.ndarray, np.ndarray]:
    """A stroke's points (P, 2), and the matrix (dots, P) that makes its curve from them."""
    points: list[list[float]] = []
    corners = [0]
    for word in stroke.split():
        if word == "!":
            corners.append(len(points) - 1)
        else:
            points.append([float(value) for value in word.split(",")])
    ends = [*corners[1:], len(points) - 1]
    pieces = [slice(first, last + 1) for first, last in zip(corners, ends, strict=True)]
    model, each_point = np.array(points), np.eye(len(points))
    return model, np.vstack([spline(model[piece]) @ each_point[piece] for piece in pieces])


def write(path: str, count: int, calm: float, rng: Generator) -> list[np.ndarray]:
    """`count` ways to follow a path. Each stroke is (count, dots, 3): x, y and the pressure."""
    frequencies = rng.normal(0, 0.33, (count, 2, 4))  # four sine waves, about two boxes long
    phases = rng.uniform(0, 2 * np.pi, (count, 1, 4))
    amplitudes = rng.normal(0, SWAY * calm, (count, 4, 2))
    slant = np.ones((count, 2, 2))
    slant[:, 0, 0] = rng.lognormal(0, WIDTH, count)
    slant[:, 1, 0] = rng.normal(-0.15, SLANT, count)  # most people lean to the right
    slant[:, 0, 1] = rng.normal(-0.05, TILT, count)

    strokes = []
    for stroke in path.split("|"):
        model, curve = parse(stroke)
        points = model + rng.normal(0, SHAKE * calm, (count, *model.shape))  # (count, P, 2)
        points += rng.normal(0, DRIFT * calm, (count, 1, 2))
        for end, inner in [(0, 1), (-1, -2)]:  # the pen stops early, or overshoots
            overshoot = rng.uniform(-0.4, 0.3, (count, 1))
            points[:, end] += (points[:, end] - points[:, inner]) * overshoot
        points += np.sin(points @ frequencies + phases) @ amplitudes
        pressure = rng.normal(0, PRESSURE, (count, len(model), 1))
        strokes.append(curve @ np.concatenate([points @ slant, pressure], 2))
    return strokes


def render(strokes: list[np.ndarray], rng: Generator) -> np.ndarray:
    """Ink the strokes, centred and scaled to the box: (count, 1, 28, 28)."""
    dots = np.concatenate(strokes, 1)
    steps = np.concatenate([np.gradient(stroke[..., :2], axis=1) for stroke in strokes], 1)
    length = np.hypot(steps[..., 0], steps[..., 1])  # (count, dots): the line that a dot stands for
    radius = rng.lognormal(np.log(1.2), BOLDNESS, (len(dots), 1)).clip(0.6, 2.3)  # pixels

    x, y, pressure = dots.transpose(2, 0, 1)  # each (count, dots)
    extent = np.maximum(np.ptp(x, 1, keepdims=True), np.ptp(y, 1, keepdims=True))
    scale = (BOX - 2 * radius) / extent
    x, y = (scale * (v - np.average(v, 1, length, keepdims=True)) + 14 for v in (x, y))

    # Each dot spreads a Gaussian bell, which is a column times a row, so one matrix product sums
    # them all. At the distance d from a line of radius r, the sum is exp(r * r - d * d).
    heights = scale * length * np.exp((radius * np.exp(pressure)).clip(max=3) ** 2) / np.sqrt(np.pi)
    columns, rows = bells(x), bells(y) * torch.tensor(heights, dtype=torch.float32)[..., None]
    depth = (rows.transpose(1, 2) @ columns).log().numpy() / (2 * radius[..., None])  # about r - d
    return (255 * (depth + 0.5).clip(0, 1)).astype(np.uint8)[:, None]


def bells(centres: np.ndarray) -> torch.Tensor:
    """(count, dots) -> (count, dots, 28). The tails stop where tiny numbers would be slow."""
    distance = torch.tensor(centres, dtype=torch.float32)[..., None] - torch.arange(28)
    return distance.square_().clamp_(max=30).neg_().exp_()
