"""Text and tables on the screen, in 80 columns."""

import sys
import textwrap
from collections.abc import Sequence

COLUMNS = 80


def say(*paragraphs: str) -> None:
    """Print each paragraph, wrapped. An empty one is an empty line."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    for paragraph in paragraphs:
        text = textwrap.fill(
            paragraph,
            COLUMNS,
            subsequent_indent="  ",
            break_long_words=False,  # a path must survive copying
            break_on_hyphens=False,
        )
        print(text.encode(encoding, "replace").decode(encoding), flush=True)


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """The first column is set left and the others right. A long first cell gets its own line."""
    cells = [[str(cell) for cell in row] for row in rows]
    first_width, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    first_width = min(first_width, COLUMNS - 2 - sum(width + 2 for width in widths))
    for first, *rest in cells:
        if len(first) > first_width:
            say(f"  {first}")
            first = ""
        aligned = [cell.rjust(width + 2) for cell, width in zip(rest, widths, strict=True)]
        say(f"  {first.ljust(first_width)}{''.join(aligned)}")
