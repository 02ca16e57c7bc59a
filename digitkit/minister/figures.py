"""MiNISTer's figures, as PNG bytes."""

import numpy as np

from digitkit.files.images import Digits
from digitkit.files.sheets import Row, Tile, mistake_tiles, sheet


def in_rows(tiles: list[Tile]) -> list[Row]:
    return [("", tiles[start : start + 10]) for start in range(0, max(len(tiles), 1), 10)]


def mistakes(name: str, digits: Digits, guesses: np.ndarray) -> bytes:
    tiles, wrong = mistake_tiles(digits, guesses, 60), (guesses != digits.labels).sum()
    return sheet(f"{name}: {wrong} errors in {len(guesses)}, {len(tiles)} shown", in_rows(tiles))


def least_confident(name: str, images: np.ndarray, probabilities: np.ndarray) -> bytes:
    tiles: list[Tile] = []
    for row in np.argsort(probabilities.max(1))[:30]:
        best_two = np.argsort(-probabilities[row])[:2]
        guesses = [f"{digit}: {probabilities[row, digit]:.0%}" for digit in best_two]
        tiles.append((images[row], "\n".join([f"slip {row + 1}", *guesses])))
    return sheet(f"The least confident {name}, with their two top guesses", in_rows(tiles))
