"""The Kattis program, and whether it is fit to upload."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from digitkit.errors import UserError
from digitkit.minister.data import MinisterData
from digitkit.minister.shift import Shift

SLIPS = 10_000  # in the contest's file
MOST_GUESSED = 10  # more unreadable slips than this mean that the file was misread or damaged
LEAST_ACCURACY = 0.9  # a linear model does better
PRACTICE_MARK = "# Practice slips (MNIST's test digits): not for submitting.\n"


def program(digits: np.ndarray, practice: bool) -> str:
    return (PRACTICE_MARK if practice else "") + f'print("{"".join(map(str, digits))}")\n'


def check_program(path: Path, count: int) -> None:
    """Run it as Kattis will."""
    command = [sys.executable, "-I", "-S", str(path.resolve())]
    printed = subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
    if len(printed) != count or not printed.isdecimal():
        raise UserError(f"{path}: prints {len(printed)} characters for {count} slips")


def objections(data: MinisterData, accuracy: float, shift: Shift | None) -> list[str]:
    """Why the program should not be uploaded."""
    count, guessed = len(data.slips.images), len(data.slips.problems)
    if not data.slips_file:
        return ["it reads practice slips; put the contest's testdata.in into data/"]
    reasons = []
    if count != SLIPS:
        reasons.append(f"it prints {count} digits, but Kattis expects 10 000")
    elif data.slips.labels is not None:
        reasons.append("these slips have labels, and the contest's have none")
    elif shift and shift.differences:
        reasons.append("the slips are unlike MNIST's digits; look at least_confident.png first")
    if guessed > MOST_GUESSED:
        reasons.append(f"{guessed} of its digits are guesses")
    if accuracy < LEAST_ACCURACY:
        reasons.append(f"the model reads only {accuracy:.0%} of MNIST's test digits")
    return reasons
