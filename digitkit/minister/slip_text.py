"""Slips as text: JSON, a table with a slip a row, or a stream of numbers in any layout."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from digitkit.errors import UserError
from digitkit.files.images import check_size
from digitkit.minister.slip_arrays import (
    CLEARLY_SMOOTHER,
    COLUMNS_NOTE,
    MIN_SIDE,
    PICTURE_LIKE,
    RawSlips,
    choose_arrays,
    is_slip_a_column,
    smoothness,
)
from digitkit.minister.slip_table import (
    LONGEST_ROW,
    Block,
    check_number,
    compact,
    find_layout,
    has_decimal_commas,
    is_data,
    read_table,
)

BLOCK = 2**21  # characters parsed at once
LONGEST_NUMBER = 50  # characters
MAX_SIDE = 128  # pixels: the largest slips that a stream is searched for
GAPS = ' \t;|"[]()'  # what stands between the numbers of a stream, and the comma
COMMENT = re.compile(r"(#(?![A-Z]+[/!?])|//|```).*")  # but not a spreadsheet's #DIV/0! or #N/A
COMMENT_LINE = re.compile(rf"^[ \t]*{COMMENT.pattern}", re.MULTILINE)
# What NumPy and PyTorch print around their numbers: array(, np.uint8(, dtype=uint8 and so on.
PRINTED = re.compile(r"shape=\(.*?\)|(dtype|device)=[\w.':]+|\b[a-z][\w.]*\(")


def read_text(file: TextIO, path: Path) -> RawSlips:
    blocks = text_blocks(file, path)
    start = next(blocks, Block(text="", line=1)).text.removeprefix("\ufeff")
    if not start.strip():
        raise UserError(f"{path}: the file is empty")
    if re.match(r'[\s\[]*\{\s*"', COMMENT_LINE.sub("", start[:10_000])):
        text = start + "".join(block.text for block in blocks)
        return read_json(COMMENT_LINE.sub("", text), path)

    lines = start.split("\n")
    layout = find_layout(lines, path)
    skip = layout.skip if layout else title_lines(lines)
    body = Block(text="\n".join(lines[skip:]), line=skip + 1)
    if layout:
        return read_table(chain([body], blocks), layout, path)
    decimal_commas = has_decimal_commas(COMMENT.sub("", body.text[: LONGEST_ROW // 2]))
    return fold_stream(read_stream(chain([body], blocks), decimal_commas, path), path)


def text_blocks(file: TextIO, path: Path) -> Iterator[Block]:
    """The text in blocks that end with a line or, where lines are very long, with a number."""
    line, size = 1, 0
    while text := file.read(BLOCK) + file.readline(LONGEST_ROW):
        for ends in (f"\n{GAPS}", f"\n{GAPS},"):  # a comma last: it may be a decimal mark
            for _ in range(LONGEST_NUMBER):
                if text[-1] not in ends:
                    text += file.read(1)
        size += len(text)
        check_size(path, size=size)
        yield Block(text=text, line=line)
        line += text.count("\n")


def read_json(text: str, path: Path) -> RawSlips:
    """An object of named arrays, or one object for each slip, in a list or a line each."""
    import pandas as pd

    content: Any
    if re.search(r"\}\s*\n\s*\{", text):
        content = [json.loads(line) for line in text.splitlines() if line.strip()]
    else:
        content = json.loads(text)
    first = content[0] if isinstance(content, list) else content
    if len(first) >= MIN_SIDE**2:  # a key for each pixel, as pandas writes a table
        return read_text(io.StringIO(pd.DataFrame(content).to_csv(index=False)), path)
    if isinstance(content, list):
        content = {key: [record.get(key) for record in content] for key in first}
    arrays = {}
    for key, value in content.items():
        try:
            arrays[key] = np.array(value, np.float32)
        except (TypeError, ValueError):
            if isinstance(value, list) and value and isinstance(value[0], list):
                raise UserError(
                    f"{path}: {key!r} must hold numbers, in rows of one length"
                ) from None
            arrays[key] = np.array(value if isinstance(value, list) else [], str)
    return choose_arrays(arrays, path)


def only_numbers(text: str) -> str:
    return PRINTED.sub("", COMMENT.sub("", text))


def words(line: str) -> list[str]:
    return re.findall(rf"[^\s,{re.escape(GAPS)}]+", only_numbers(line))


def title_lines(lines: list[str]) -> int:
    """How many lines stand above a stream's first numbers."""
    return next((index for index, line in enumerate(lines) if is_data(words(line[:2000]))), 0)


def read_stream(blocks: Iterable[Block], decimal_commas: bool, path: Path) -> list[np.ndarray]:
    """The numbers of each block. With one on each line, any layout is a table of one column."""
    import pyarrow
    import pyarrow.csv

    comma = "." if decimal_commas else "\n"
    one_a_line = bytes.maketrans(f",{GAPS}".encode(), (comma + "\n" * len(GAPS)).encode())
    names = pyarrow.csv.ReadOptions(column_names=["value"])
    types = pyarrow.csv.ConvertOptions(column_types={"value": pyarrow.float32()}, null_values=[])
    parts: list[np.ndarray] = []
    for block in blocks:
        text = block.text
        if any(mark in text for mark in "#/`(="):  # these are rare, and slow to remove
            text = only_numbers(text)
        column = io.BytesIO(text.encode().translate(one_a_line) + b"\n")
        try:
            values = pyarrow.csv.read_csv(column, names, convert_options=types)[0].to_numpy()
        except pyarrow.ArrowInvalid:
            check_lines(block, path)
            raise
        if not parts:  # the first number may be a count, too large to be made compact
            parts.append(values[:1].copy())
            values = values[1:]
        parts.append(compact(values))
        check_size(path, images=sum(map(len, parts)) // 784)
    pyarrow.default_memory_pool().release_unused()  # joining the parts needs the room
    return parts


def check_lines(block: Block, path: Path) -> None:
    """The slow way through a block, to name the place of a fault."""
    for number, line in enumerate(block.text.split("\n"), block.line):
        for word in dict.fromkeys(words(line)):
            if word == "...":
                raise UserError(f"{path}: line {number}: '...' stands for values left out in print")
            check_number(word, f"{path}: line {number}")


def fold_stream(parts: list[np.ndarray], path: Path) -> RawSlips:
    """Kattis's slips of 28 x 28, unless the numbers clearly make pictures in another way."""
    first, *rest = parts
    total = sum(map(len, parts))
    if total == 0:
        raise UserError(f"{path}: holds no numbers")
    count, spare = divmod(total, 784)
    if spare == 1 and first[0] == count > 0:  # a leading count
        return RawSlips(pixels=np.concatenate(rest).reshape(count, 28, 28))
    values = np.concatenate([compact(first), *rest])
    if not spare and is_slip_a_column(values.reshape(784, count)):
        columns = values.reshape(784, count).T
        return RawSlips(pixels=columns.reshape(count, 28, 28), notes=(COLUMNS_NOTE,))

    usual = smoothness(values[: count * 784].reshape(count, 28, 28)) if count else 0
    sides = [side for side in range(MIN_SIDE, MAX_SIDE + 1) if total % side**2 == 0]
    folds = {side: smoothness(values.reshape(-1, side, side)[:50]) for side in sides}
    best = max(folds, key=lambda side: folds[side], default=None)
    if best and folds[best] > max(usual + CLEARLY_SMOOTHER, PICTURE_LIKE):
        return RawSlips(pixels=values.reshape(-1, best, best))
    if spare == 1 and first[0] and count:
        raise UserError(f"{path}: begins with the count {first[0]:g}, but holds {count} slips")
    if spare:
        raise UserError(
            f"{path}: {total} values are not whole images: "
            f"slip {count + 1} has {spare} of its 784 values"
        )
    return RawSlips(pixels=values.reshape(count, 28, 28))
