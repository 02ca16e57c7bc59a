"""Slips as text: Kattis's stream of numbers in any layout, or a CSV table with a slip a row."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from digitkit.errors import UserError
from digitkit.files.images import check_size

BLOCK = 2**22  # characters parsed at once
LABEL_NAMES = {"label", "labels", "class", "digit", "digits", "target", "targets", "y"}
INDEX_NAMES = {"", "id", "imageid", "index", "unnamed: 0"}


def read_text(path: Path) -> tuple[np.ndarray, np.ndarray | None, bool]:
    """Returns the pixels as (N, 784), the labels if there are any, and whether it is a table."""
    with path.open(encoding="utf-8-sig") as file:
        start = file.read(BLOCK // 8)
        gaps = find_gaps(start, path)
        marks = bytes.maketrans(f',"{gaps}'.encode(), b".\n" + b"\n" * len(gaps))
        lines = [(n, line) for n, line in enumerate(start.split("\n"), 1) if words(line, marks)]
        if not lines:
            raise UserError(f"{path}: the file is empty")
        header = header_names(lines[0][1], gaps)
        widths = {len(words(line, marks)) for _, line in lines[:2]}
        is_csv = path.suffix.lower() == ".csv"
        even_rows = widths in ({785}, {786}) and (is_csv or len(lines) > 1)
        width = len(header) if header else widths.pop() if even_rows else 0  # 0: not a table
        skip = lines[0][0] if header else 0
        file.seek(0)
        for _ in range(skip):
            file.readline()
        parts = blocks(file, path, marks, width, skip + 1)
        if width:
            return *read_table(parts, path, header, width), True
        return read_stream(parts, path), None, is_csv


def find_gaps(start: str, path: Path) -> str:
    """The characters that separate numbers. A comma is not one where it is the decimal mark."""
    if re.search(r'"\d+,\d+",', start):
        raise UserError(f"{path}: commas are both separators and decimal marks; save it with ';'")
    decimal = re.search(r'\d,\d+[; \t"]+\d', start) and not re.search(r"\d,\d+,", start)
    return ";\t " if decimal else ",;\t "


def words(text: str, marks: bytes) -> list[bytes]:
    return text.encode().translate(marks).split()


def header_names(line: str, delimiters: str) -> list[str] | None:
    """The column names, if the line is a table's header."""
    cells = next(csv.reader([line[:100_000].strip(" ")], delimiter=max(delimiters, key=line.count)))
    names = [cell.strip().lower() for cell in cells]
    while names and not names[-1]:
        names.pop()
    if not 784 <= len(names) <= 790:
        return None
    worded = sum(not re.fullmatch(r"[-+\d.,e]*", name) for name in names)
    numbered = {str(number) for number in range(1, 784)} <= set(names)  # as pandas names columns
    return names if worded >= 784 or numbered else None


def blocks(file: TextIO, path: Path, marks: bytes, width: int, line: int) -> Iterator[np.ndarray]:
    """The file's numbers, a block at a time. With a `width`, every line must hold that many."""
    import pyarrow
    import pyarrow.csv

    names = pyarrow.csv.ReadOptions(column_names=["value"])
    types = pyarrow.csv.ConvertOptions(column_types={"value": pyarrow.float32()}, null_values=[])
    count = 0
    while text := file.read(BLOCK) + file.readline(BLOCK):
        for _ in range(100):  # finish the last number of a very long line
            if words(text[-1], marks):
                text += file.read(1)
        try:  # with a number on each line, any layout is a CSV file of one column
            column = io.BytesIO(text.encode().translate(marks) + b"\n")
            values = pyarrow.csv.read_csv(column, names, convert_options=types)[0].to_numpy()
        except pyarrow.ArrowInvalid:
            check_lines(text, path, marks, width, line)
            raise
        if width and len(values) != width * len(text.strip("\n").split("\n")):
            check_lines(text, path, marks, width, line)
        line += text.count("\n")
        count += len(values)
        check_size(path, images=count // (width or 784))
        if len(values):
            yield values


def check_lines(text: str, path: Path, marks: bytes, width: int, first: int) -> None:
    """The slow way through a block, to name the place of a fault."""
    for number, line in enumerate(text.split("\n"), first):
        cells = words(line, marks)
        for cell in dict.fromkeys(cells):
            if not re.fullmatch(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", cell):
                raise UserError(f"{path}: line {number}: {cell.decode()[:30]!r} is not a number")
        if width and len(cells) not in (0, width):
            raise UserError(f"{path}: line {number}: {len(cells)} values, but rows have {width}")


def compact(values: np.ndarray) -> np.ndarray:
    """Bytes if that loses nothing; else float16, which still tells 256 greys apart."""
    with np.errstate(invalid="ignore", over="ignore"):
        whole = values.astype(np.uint8)
        return whole if (whole == values).all() else values.astype(np.float16)


def read_stream(parts: Iterator[np.ndarray], path: Path) -> np.ndarray:
    start = next(parts)
    first, rest = start[:1], [compact(start[1:]), *map(compact, parts)]
    count, spare = divmod(1 + sum(map(len, rest)), 784)
    if spare == 1 and first[0] == count:  # a leading count
        return np.concatenate(rest).reshape(count, 784)
    if spare == 1 and first[0]:
        raise UserError(f"{path}: begins with the count {first[0]:g}, but holds {count} slips")
    if spare:
        raise UserError(
            f"{path}: {count * 784 + spare} values are not whole images: "
            f"slip {count + 1} has {spare} of its 784 values"
        )
    return np.concatenate([compact(first), *rest]).reshape(count, 784)


def read_table(
    parts: Iterator[np.ndarray], path: Path, header: list[str] | None, width: int
) -> tuple[np.ndarray, np.ndarray | None]:
    pixels: list[np.ndarray] = []
    labels: list[np.ndarray] = []
    for values in parts:
        rows = values.reshape(-1, width)
        if not pixels:
            columns, label = find_columns(rows, path, header)
        pixels.append(compact(rows.take(columns, axis=1)))
        if label is not None:
            labels.append(rows[:, label].copy())
    if not pixels:
        raise UserError(f"{path}: holds a header but no slips")
    return np.concatenate(pixels), np.concatenate(labels) if labels else None


def find_columns(
    rows: np.ndarray, path: Path, header: list[str] | None
) -> tuple[list[int], int | None]:
    """Which columns are pixels, and which is the label: by their names, else by their values."""
    names = header or ["?"] * rows.shape[1]
    label = next((column for column, name in enumerate(names) if name in LABEL_NAMES), None)
    columns = [column for column, name in enumerate(names) if name not in LABEL_NAMES | INDEX_NAMES]
    leading = rows[:, columns[0]]
    counts_up = leading.max() > 9 and (np.diff(leading) > 0).all()
    if len(columns) == 786 or (len(columns) == 785 and counts_up):
        columns = columns[1:]  # row numbers
    if len(columns) == 785 and label is None:
        # A label is a digit; a corner pixel may be one too, but then equals the pixel beside it.
        ends = [(columns[0], columns[1]), (columns[-1], columns[-2])]
        digits = [(end, beside) for end, beside in ends if np.isin(rows[:, end], range(10)).all()]
        unlike = [end for end, beside in digits if (rows[:, end] != rows[:, beside]).any()]
        if len(unlike) == 1 or (len(digits) == 2 and not unlike):
            label = (unlike or columns)[0]
            columns.remove(label)
    if len(columns) != 784:
        raise UserError(
            f"{path}: has {len(columns)} columns that could be pixels, not 784; "
            "a header must name any other column 'label' or 'id'"
        )
    # Where the names number the pixels, as pixel17 or 3x12 do, that is their order.
    places = {column: tuple(map(int, re.findall(r"\d+", names[column]))) for column in columns}
    return sorted(columns, key=places.__getitem__), label
