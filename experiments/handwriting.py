"""Score the picture reader on sets of people's own handwriting."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from digitkit.errors import UserError
from digitkit.files.unpacking import is_litter
from digitkit.minister.slips import read_slips


def score_sets(
    folder: Path, read_digits: Callable[[np.ndarray], np.ndarray]
) -> dict[str, tuple[int, int]]:
    """The slips read right and the labelled slips, for each set in `folder`.

    A set is a folder with sub-folders 0 to 9; any other folder is left out. `read_digits` gives
    the digits (N,) of images (N, 1, 28, 28). A slip with a problem counts as wrong.
    """
    scores = {}
    for each in sorted(folder.iterdir()):
        if is_litter(each.name) or not any((each / str(digit)).is_dir() for digit in range(10)):
            continue
        slips = read_slips(each)
        if slips.labels is None:
            raise UserError(f"{each}: its sub-folders 0 to 9 hold no pictures")
        is_right = read_digits(slips.images) == slips.labels
        is_right[list(slips.problems)] = False
        scores[each.name] = (int(is_right.sum()), int((slips.labels >= 0).sum()))
    return scores
