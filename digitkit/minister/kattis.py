"""MiNISTer's output files: the Kattis program and the tables with a row for each slip."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from digitkit.errors import UserError
from digitkit.minister.slips import Slips

SOURCE_LIMIT = 128 * 1024  # bytes


def program(digits: np.ndarray, practice: bool) -> str:
    warning = "# Practice slips (MNIST's test digits): not for submitting.\n" if practice else ""
    return f'{warning}print("{"".join(map(str, digits))}")\n'


def check_program(path: Path, count: int) -> None:
    """Run it as Kattis will."""
    command = [sys.executable, "-I", "-S", str(path.resolve())]
    printed = subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
    if len(printed) != count or not printed.isdecimal():
        raise UserError(f"{path}: prints {len(printed)} characters for {count} slips")
    print(f"Checked: {path.name} prints {count} digits, one for each slip.")
    if path.stat().st_size > SOURCE_LIMIT:
        print("It is longer than Kattis's usual source limit of 128 KiB.")


def table(slips: Slips, columns: dict[str, np.ndarray]) -> bytes:
    """A CSV file with a row for each slip."""
    import pandas as pd

    frame = pd.DataFrame({"slip": np.arange(1, len(slips.images) + 1)} | columns)
    if slips.names:  # an apostrophe stops a spreadsheet from running a name as a formula
        frame.insert(1, "file", [f"'{n}" if n.lstrip()[0] in "=+-@" else n for n in slips.names])
    if slips.labels is not None:
        frame["label"] = slips.labels
    text = frame.to_csv(index=False, lineterminator="\n")
    # Excel reads UTF-8 only after a byte-order mark.
    return text.encode("ascii" if text.isascii() else "utf-8-sig", errors="replace")


def predictions(slips: Slips, probabilities: np.ndarray) -> bytes:
    ranked = np.argsort(-probabilities, axis=1, kind="stable")
    rounded = probabilities.astype(np.float64).round(6)
    columns = {"digit": ranked[:, 0], "confidence": rounded.max(1), "runner_up": ranked[:, 1]}
    return table(slips, columns | {f"p{digit}": rounded[:, digit] for digit in range(10)})
