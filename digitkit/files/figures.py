"""The figures, as PNG bytes.

Sheets of digits are pasted with pillow: matplotlib would take too much of a quick run.
"""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from digitkit.files.images import Digits

Row = tuple[str, list[tuple[np.ndarray | None, str]]]  # a heading, then images with their captions
TILE, GAP = 84, 8  # pixels


def sheet(title: str, rows: Sequence[Row]) -> bytes:
    font, large = ImageFont.load_default(14), ImageFont.load_default(18)
    left = (
        round(max(font.getlength(line) for name, _ in rows for line in name.split("\n"))) + 2 * GAP
    )
    top = 24 * len(title.split("\n")) + 2 * GAP
    step = (
        TILE
        + GAP
        + 18 * max((len(text.splitlines()) for _, row in rows for _, text in row), default=0)
    )
    width = left + (TILE + GAP) * max(len(row) for _, row in rows)
    width = max(width, *(round(large.getlength(line)) + 2 * GAP for line in title.split("\n")))
    page = Image.new("RGB", (width, top + step * len(rows)), "white")
    draw = ImageDraw.Draw(page)
    draw.text((GAP, GAP), title, "black", large)
    for index, (name, row) in enumerate(rows):
        y = top + step * index
        draw.text((GAP, y + TILE // 2), name, "black", font, anchor="lm")
        for column, (image, caption) in enumerate(row):
            x = left + (TILE + GAP) * column
            if image is not None:
                tile = Image.fromarray(np.broadcast_to(image, (3, 28, 28)).transpose(1, 2, 0))
                page.paste(tile.resize((TILE, TILE), Image.Resampling.NEAREST), (x, y))
            draw.rectangle((x - 1, y - 1, x + TILE, y + TILE), outline="grey")
            draw.text(
                (x + TILE // 2, y + TILE + 2), caption, "black", font, anchor="ma", align="center"
            )
    buffer = io.BytesIO()
    page.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def first_of_each_digit(digits: Digits) -> Digits:
    return digits.take(np.unique(digits.labels, return_index=True)[1])


def alphabets(title: str, names: Sequence[str], scanners: Sequence[Digits]) -> bytes:
    """One image for each digit and scanner."""
    rows: list[Row] = []
    for name, (images, labels) in zip(names, scanners, strict=False):
        image_of = dict(zip(labels, images, strict=True))
        rows.append((name, [(image_of.get(digit), str(digit)) for digit in range(10)]))
    return sheet(title, rows)


def mistake_tiles(
    digits: Digits, guesses: np.ndarray, most: int
) -> list[tuple[np.ndarray | None, str]]:
    wrong = np.flatnonzero(guesses != digits.labels)[:most]
    return [(digits.images[i], f"{digits.labels[i]} read as {guesses[i]}") for i in wrong]


def mistakes_by_scanner(
    title: str, names: Sequence[str], scanners: Sequence[Digits], guesses: Sequence[np.ndarray]
) -> bytes:
    rows = [
        (
            f"{name}\n{(guess != digits.labels).sum()} of {len(guess)} wrong",
            mistake_tiles(digits, guess, 12),
        )
        for name, digits, guess in zip(names, scanners, guesses, strict=False)
    ]
    return sheet(title, rows)


def in_rows(tiles: list[tuple[np.ndarray | None, str]]) -> list[Row]:
    return [("", tiles[start : start + 10]) for start in range(0, max(len(tiles), 1), 10)]


def mistakes(name: str, digits: Digits, guesses: np.ndarray) -> bytes:
    tiles, wrong = mistake_tiles(digits, guesses, 60), (guesses != digits.labels).sum()
    return sheet(f"{name}: {wrong} errors in {len(guesses)}, {len(tiles)} shown", in_rows(tiles))


def least_confident(name: str, images: np.ndarray, probabilities: np.ndarray) -> bytes:
    tiles: list[tuple[np.ndarray | None, str]] = []
    for index in np.argsort(probabilities.max(1))[:30]:
        guesses = [
            f"{d}: {probabilities[index, d]:.0%}" for d in np.argsort(-probabilities[index])[:2]
        ]
        tiles.append((images[index], "\n".join([f"slip {index + 1}", *guesses])))
    return sheet(f"The least confident {name}, with their two top guesses", in_rows(tiles))


def sweep(title: str, rows: Sequence[dict[str, Any]], price: int) -> bytes:
    """Accuracy against parameters. Along a grey line, S stays the same."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    figure = Figure((9, 6), layout="constrained")
    axes = figure.subplots()
    for family in dict.fromkeys(row["family"] for row in rows):
        own = sorted(
            (row for row in rows if row["family"] == family), key=lambda row: row["parameters"]
        )
        x, y, error = np.array(
            [[r["parameters"], 100 * r["cv_accuracy"], 100 * r["cv_error"]] for r in own]
        ).T
        axes.errorbar(x, y, error, fmt="o-", capsize=3, label=family)
        for row, *point in zip(own, x, y, strict=True):
            axes.annotate(
                row["width"], tuple(point), (5, -12), textcoords="offset points", fontsize=8
            )
    axes.set(title=title, xscale="log", xlabel="parameters", xmargin=0.2, ymargin=0.1)
    axes.set_ylabel("cross-validated macro accuracy in %, with its standard error")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
    axes.xaxis.set_major_formatter("{x:.0f}")
    counts = np.geomspace(*axes.get_xlim(), 100)
    lines = np.linspace(*axes.get_ylim(), 100)
    levels = axes.contour(
        counts, lines, lines[:, None] - counts / price, 10, colors="0.7", linewidths=0.8
    )
    places = [(counts[4], s + counts[4] / price) for s in levels.levels]
    inside = [place for place in places if lines[2] < place[1] < lines[-3]]
    axes.clabel(levels, fmt="S = %g", fontsize=8, colors="0.4", manual=inside)
    figure.legend(loc="outside lower center", ncols=3)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
