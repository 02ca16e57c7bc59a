"""Figures that both tasks draw, as PNG bytes: sheets of images, and the learning curve.

They are drawn with pillow, because importing matplotlib would take much of a quick run.
"""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from digitkit.files.images import Digits

Tile = tuple[np.ndarray | None, str]  # an image (C, 28, 28) and its caption
Row = tuple[str, Sequence[Tile]]  # with its heading
TILE, GAP, LINE, TITLE_LINE = 84, 8, 18, 24  # pixels
COLOURS = ["#1f77b4", "#d62728", "#2ca02c", "#9467bd", "#ff7f0e"]


def to_png(page: Image.Image) -> bytes:
    buffer = io.BytesIO()
    page.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def titled_page(title: str, width: int, height: int) -> tuple[Image.Image, int]:
    """A white page with room of that size below its title, and the height at which that begins."""
    font, lines = ImageFont.load_default(18), title.split("\n")
    top = TITLE_LINE * len(lines) + 2 * GAP
    title_width = round(max(map(font.getlength, lines))) + 2 * GAP
    page = Image.new("RGB", (max(width, title_width), top + height), "white")
    ImageDraw.Draw(page).text((GAP, GAP), title, "black", font)
    return page, top


def sheet(title: str, rows: Sequence[Row]) -> bytes:
    font = ImageFont.load_default(14)
    headings = [line for heading, _ in rows for line in heading.split("\n")]
    captions = [caption for _, tiles in rows for _, caption in tiles]
    left = round(max(map(font.getlength, headings))) + 2 * GAP
    row_height = TILE + GAP + LINE * max((len(text.splitlines()) for text in captions), default=0)
    columns = max(len(tiles) for _, tiles in rows)

    page, top = titled_page(title, left + (TILE + GAP) * columns, row_height * len(rows))
    draw = ImageDraw.Draw(page)
    for index, (heading, tiles) in enumerate(rows):
        y = top + row_height * index
        draw.text((GAP, y + TILE // 2), heading, "black", font, anchor="lm")
        for column, (image, caption) in enumerate(tiles):
            x = left + (TILE + GAP) * column
            if image is not None:
                tile = Image.fromarray(np.broadcast_to(image, (3, 28, 28)).transpose(1, 2, 0))
                page.paste(tile.resize((TILE, TILE), Image.Resampling.NEAREST), (x, y))
            draw.rectangle((x - 1, y - 1, x + TILE, y + TILE), outline="grey")
            below = (x + TILE // 2, y + TILE + 2)
            draw.text(below, caption, "black", font, anchor="ma", align="center")
    return to_png(page)


def mistake_tiles(digits: Digits, guesses: np.ndarray, most: int) -> list[Tile]:
    wrong = np.flatnonzero(guesses != digits.labels)[:most]
    return [(digits.images[i], f"{digits.labels[i]} read as {guesses[i]}") for i in wrong]


def learning_curve(title: str, curves: Sequence[Sequence[float]]) -> bytes:
    """The training loss, with a line for each model."""
    width, height, margin = 640, 320, 50
    heading = f"{title}\nTraining loss, which label smoothing keeps above 0"
    page, top = titled_page(heading, width + 2 * margin, height + margin)
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(14)

    ceiling = 2.5  # guessing has the loss ln(10) = 2.3
    for loss in np.linspace(0, ceiling, 6):
        y = top + height * (1 - loss / ceiling)
        draw.line([(margin, y), (margin + width, y)], "lightgrey")
        draw.text((margin - GAP, y), f"{loss:g}", "black", font, anchor="rm")
    for share, label in [(0, "start"), (0.5, "half of the training"), (1, "end")]:
        draw.text((margin + width * share, top + height + GAP), label, "black", font, anchor="ma")
    for index, curve in enumerate(curves):
        xs = margin + width * np.linspace(0, 1, 1 + len(curve))
        ys = top + height * (1 - np.minimum([curve[0], *curve], ceiling) / ceiling)
        draw.line(list(zip(xs, ys, strict=True)), COLOURS[index % len(COLOURS)], 2)
    return to_png(page)
