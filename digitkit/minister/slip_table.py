"""Slips as a table of text, a slip a row: find its header and its columns, and parse it."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass
from itertools import takewhile, zip_longest
from pathlib import Path

import numpy as np

from digitkit.errors import UserError
from digitkit.files.images import check_size
from digitkit.files.unpacking import NUMBER
from digitkit.minister.slip_arrays import (
    MIN_SIDE,
    RawSlips,
    is_label_name,
    name_words,
    square_side,
    unnamed_columns,
)

TOP = 60  # lines in which the header and the first rows are looked for
LONGEST_ROW = 1_000_000  # characters; a longer line is a stream of many slips
MOST_EXTRAS = 4  # columns beside the pixels, in a table without a header
INDEX_NAMES = {"", "id", "imageid", "index", "unnamed: 0"}
MISSING = ["", " ", "-", "?", "NA", "N/A", "n/a", "#N/A", "nan", "NaN", "None", "null", "NULL"]


@dataclass(frozen=True, kw_only=True)
class Block:
    text: str
    line: int  # the number of its first line


@dataclass(frozen=True, kw_only=True)
class Layout:
    delimiter: str
    decimal: str
    skip: int  # the lines above the first row
    width: int  # the cells in a row
    pixels: list[int]  # the columns that may be pixels, in the pixels' order
    labels: list[int]  # the column that is named as the label, or ten if they are one-hot


def has_decimal_commas(text: str) -> bool:
    """Whether commas stand inside numbers, and something else between them."""
    if "," not in text or re.search(r"\d,\d+,", text):
        return False
    return bool(re.search(r'\d,\d+[; \t"]+\d', text))


def is_data(cells: list[str]) -> bool:
    """Whether these are numbers, not a title or a header. A few words among many are allowed."""
    filled = [cell for cell in cells if cell]
    numbers = sum(bool(NUMBER.fullmatch(cell)) for cell in filled)
    return numbers == len(filled) > 0 or numbers >= max(MIN_SIDE, len(filled) / 2)


def is_header(cells: list[str]) -> bool:
    """Whether these name columns: by many different words, or by counting as pandas does."""
    names = set(cells)
    numbers = {name for name in names if NUMBER.fullmatch(name)}
    counted = {str(number) for number in range(len(numbers) + 1)}
    counts = len(numbers) >= 3 and numbers <= counted and len(names) >= 0.9 * len(cells)
    return counts or len(names - numbers) >= MIN_SIDE**2


def tidy(line: str, delimiter: str) -> str:
    """The line as a CSV parser needs it, or "" for a comment or an empty row."""
    # A whole row that starts with # and no space is data, such as an id or a spreadsheet's error.
    is_short = line.startswith(("#", "```")) and line.count(delimiter) < MIN_SIDE**2
    if is_short or line.lstrip().startswith("# ") or not line.strip(f' \t"{delimiter}'):
        return ""
    if delimiter != " ":
        return line
    return " ".join(line.split()) if "  " in line else line.strip()  # columns may be aligned


def split(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([tidy(line, delimiter)], delimiter=delimiter), [])
    return [cell.strip() for cell in cells]


def find_delimiter(line: str) -> str:
    """The first mark that is common enough to part the cells. Spaces may pad them, so come last."""
    marks = "\t;|" if has_decimal_commas(line) else "\t;|,"
    pieces = len(re.findall(r"[^\s;|,]+", line))  # up to two a cell, with decimal commas
    return next((mark for mark in marks if line.count(mark) >= pieces / 3), " ")


def find_layout(lines: list[str], path: Path) -> Layout | None:
    """How the table that starts with these lines is laid out; None if they are not a table."""
    lines = lines[:TOP]
    longest = max(lines, key=len)
    if len(longest) > LONGEST_ROW or re.match(r"\s*\w*[\[(]", longest):  # a stream, or a list
        return None
    delimiter = find_delimiter(longest)
    header: list[str] = []
    rows: dict[int, list[str]] = {}  # by the line's index
    for index, line in enumerate(lines):
        names = split(line.lstrip("#"), delimiter)  # np.savetxt writes its header as a comment
        if not rows and is_header(names):
            header = names
        elif is_data(cells := split(line, delimiter)) and len(cells) > 1:  # not a lone count
            rows[index] = cells
    if header and not rows:
        raise UserError(f"{path}: holds a header but no slips")
    if not header and not has_extra_columns(list(rows.values()), path):
        return None

    skip, first = next(iter(rows.items()))
    if header:
        pixels, labels = named_columns(fit_header(header, first, f"{path}: line {skip + 1}"), path)
    else:
        columns = enumerate(zip_longest(*rows.values(), fillvalue=""))
        pixels = [column for column, cells in columns if any(map(NUMBER.fullmatch, cells))]
        pixels, labels = [column for column in pixels if column < len(first)], []
    with_commas = any("," in row[i] for row in rows.values() for i in pixels if i < len(row))
    return Layout(
        delimiter=delimiter,
        decimal="," if with_commas else ".",
        skip=skip,
        width=len(first),
        pixels=pixels,
        labels=labels,
    )


def filled_width(cells: list[str]) -> int:
    """The number of cells, less the empty ones at the end."""
    return max(index + 1 for index, cell in enumerate(cells) if cell)


def has_extra_columns(rows: list[list[str]], path: Path) -> bool:
    """Whether rows without a header each hold one slip and a few more cells, such as a label."""
    if len(rows) < (1 if path.suffix.lower() == ".csv" else 2):  # else it is a count and a slip
        return False
    width = max(map(filled_width, rows))
    side = math.isqrt(width)
    if side < MIN_SIDE or not 0 < width - side**2 <= MOST_EXTRAS:
        return False
    # Near 784, two rows settle it, and a short row further down is then named as a fault.
    return all(len(row) == len(rows[0]) for row in (rows[:2] if side == 28 else rows))


def fit_header(header: list[str], row: list[str], place: str) -> list[str]:
    """One name in lower case for each cell of the row."""
    names = [name.lower() for name in header]
    if filled_width(row) == len(names) + 1:
        names.insert(0, "")  # R gives the column of row names no name
    if filled_width(row) > len(names) or filled_width(names) > len(row):
        raise UserError(f"{place}: {len(row)} values, but the header names {len(names)}")
    return names[: len(row)]


def named_columns(names: list[str], path: Path) -> tuple[list[int], list[int]]:
    """The columns of the pixels, in their order, and those of the label."""
    labels = [column for column, name in enumerate(names) if is_label_name(name)]
    if len(labels) > 1:
        found = " and ".join(names[column] for column in labels)
        raise UserError(f"{path}: the columns {found} could each be the label; keep one")
    # The pixels are the one large family of names that differ only in their numbers.
    families = [re.sub(r"\d+", "0", name) for name in names]
    family, size = Counter(families).most_common(1)[0]
    if size > len(names) / 2:
        pixels = [column for column, name in enumerate(families) if name == family]
        pixels.sort(key=lambda column: numbered_place(names[column]))
    else:
        others = [column for column, name in enumerate(names) if name not in INDEX_NAMES]
        pixels = [column for column in others if column not in labels]
    one_hot = [column for column, name in enumerate(names) if is_label_name(name[:-1])]
    if not labels and len(one_hot) == 10:  # label_0 to label_9
        labels = sorted(one_hot, key=lambda column: names[column])
    return pixels, labels


def numbered_place(name: str) -> list[int]:
    """The place in a name such as pixel17, 3x12 or x12_y3, with the row before the column."""
    words = name_words(name)
    numbers = [int(word) for word in words if word.isdigit()]
    before_numbers = takewhile(lambda word: not word.isdigit(), words)
    return numbers[::-1] if {"x", "c", "col", "column"} & set(before_numbers) else numbers


def read_table(blocks: Iterable[Block], layout: Layout, path: Path) -> RawSlips:
    pixels: list[np.ndarray] = []
    labels: list[np.ndarray] = []
    for block in blocks:
        rows = parse_rows(block, layout, path)  # (N, pixels + labels)
        if not len(rows):
            continue
        if not pixels:
            pixel_places, label_places = settle_columns(rows, layout, path)
        values = rows.take(pixel_places, axis=1)
        if np.isnan(values).any():
            check_rows(block, layout, [layout.pixels[place] for place in pixel_places], path)
        pixels.append(compact(values))
        labels.append(rows[:, label_places])
        check_size(path, images=sum(map(len, pixels)))
    return RawSlips(
        pixels=np.concatenate(pixels), labels=np.concatenate(labels) if label_places else None
    )


def settle_columns(rows: np.ndarray, layout: Layout, path: Path) -> tuple[list[int], list[int]]:
    """The places of the pixels and labels in parsed rows. Values tell what names left open."""
    count = len(layout.pixels)
    pixels, labels = list(range(count)), list(range(count, rows.shape[1]))
    if square_side(count - 1) or square_side(count - 2):
        pixels, label = unnamed_columns(rows[:, :count], path)
        if label is not None and not labels:
            labels = [label]
    return pixels, labels


def parse_rows(block: Block, layout: Layout, path: Path) -> np.ndarray:
    """The pixels and then the labels of each row, as float32 with NaN for an empty cell."""
    import pyarrow
    import pyarrow.csv

    text = "\n".join(tidy(line, layout.delimiter) for line in block.text.split("\n"))
    wanted = [str(column) for column in layout.pixels + layout.labels]
    try:
        table = pyarrow.csv.read_csv(
            io.BytesIO(text.encode() + b"\n"),
            pyarrow.csv.ReadOptions(
                column_names=[str(column) for column in range(layout.width)],
                block_size=4 * len(text) + 1,  # all at once
            ),
            pyarrow.csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                include_columns=wanted,
                column_types=dict.fromkeys(wanted, pyarrow.float32()),
                null_values=MISSING,
                decimal_point=layout.decimal,
            ),
        )
    except pyarrow.ArrowInvalid:
        check_rows(block, layout, layout.pixels + layout.labels, path, allowed=MISSING)
        raise
    return np.stack([column.to_numpy() for column in table.columns]).T


def check_rows(
    block: Block, layout: Layout, columns: list[int], path: Path, allowed: Container[str] = ()
) -> None:
    """The slow way through a block, to name the place of a fault."""
    for number, line in enumerate(block.text.split("\n"), block.line):
        cells = split(line, layout.delimiter)
        if len(cells) not in (0, layout.width):
            raise UserError(
                f"{path}: line {number}: {len(cells)} values, but rows have {layout.width}"
            )
        for column in columns if cells else []:
            if cells[column] not in allowed:
                check_number(cells[column], f"{path}: line {number}, column {column + 1}")


def check_number(cell: str, place: str) -> None:
    if not NUMBER.fullmatch(cell):
        fault = f"{cell[:30]!r} is not a number" if cell else "the cell is empty"
        raise UserError(f"{place}: {fault}")


def compact(values: np.ndarray) -> np.ndarray:
    """Bytes if that loses nothing; else float16, which still tells 256 greys apart, if it fits."""
    with np.errstate(invalid="ignore", over="ignore"):
        whole = values.astype(np.uint8, order="C")
        if (whole == values).all():
            return whole
        halves = values.astype(np.float16, order="C")
    return halves if np.isfinite(halves).all() else values
