"""What is written about the slips: the Kattis program, and tables with a row for each."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from digitkit.files.outputs import to_csv
from digitkit.minister import figures, kattis
from digitkit.minister.data import MinisterData
from digitkit.minister.slips import Slips

PROGRAM = "submission.py"


def slip_files(data: MinisterData, probabilities: np.ndarray) -> dict[str, bytes | str]:
    """The program needs a digit for every slip. The table gives none where it would be a guess."""
    slips, practice = data.slips, data.slips_file is None
    ranked = np.argsort(-probabilities, axis=1, kind="stable")
    rounded = probabilities.astype(np.float64).round(6)
    columns = {"digit": ranked[:, 0], "confidence": rounded.max(1), "runner_up": ranked[:, 1]}
    columns |= {f"p{digit}": rounded[:, digit] for digit in range(10)}
    title = "practice slips" if practice else "slips"
    return {
        PROGRAM: kattis.program(ranked[:, 0], practice),
        "predictions.csv": slip_table(slips, columns),
        "least_confident.png": figures.least_confident(title, slips.images, probabilities),
    }


def slip_table(slips: Slips, answers: Mapping[str, np.ndarray]) -> bytes:
    """A CSV file with a row for each slip."""
    rows = range(len(slips.images))
    columns: dict[str, Any] = {"slip": [row + 1 for row in rows]}
    if slips.names:
        columns["file"] = slips.names
    for name, values in answers.items():
        columns[name] = values.tolist()
        for row in slips.problems:
            columns[name][row] = None
    if slips.labels is not None:
        columns["label"] = [label if label >= 0 else None for label in slips.labels.tolist()]
    columns["note"] = [slips.problems.get(row) for row in rows]
    return to_csv(list(columns), zip(*columns.values(), strict=True))
