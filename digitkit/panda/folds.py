"""Validation without leaks: copies of one digit, in whichever scanner, stay in the same fold."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from digitkit.errors import UserError
from digitkit.files.images import Digits, join
from digitkit.panda.copies import find_groups


class Split(NamedTuple):
    """The arrays have a number for each image, in the order of `join`."""

    groups: np.ndarray  # shared with its copies
    folds: np.ndarray
    rounds: int  # this many of the folds get held out, one after another

    @property
    def copies(self) -> int:
        return len(self.groups) - len(np.unique(self.groups))


class Checked(NamedTuple):
    """Images that a model had not seen and the digits that it read, by scanner."""

    scanners: list[Digits]
    guesses: list[np.ndarray]
    groups: np.ndarray


def scanner_of(scanners: list[Digits]) -> np.ndarray:
    return np.repeat(np.arange(len(scanners)), [len(labels) for _, labels in scanners])


def leak_free_split(scanners: list[Digits], count: int | None, seed: int) -> Split:
    """`count` folds, or with None one held-out fifth.

    Whole groups are dealt in turn, so each fold gets its share of every scanner and digit.
    """
    groups = find_groups(scanners)
    first = np.unique(groups, return_index=True)[1]
    if count and len(first) < count:
        raise UserError(f"{len(first)} different training digits are too few for {count} folds")
    shuffle = np.random.default_rng(seed).random(len(first))
    order = np.lexsort((shuffle, join(scanners).labels[first], scanner_of(scanners)[first]))
    return Split(groups, (np.argsort(order) % (count or 5))[groups], count or 1)


def leaky_split(scanners: list[Digits], seed: int) -> Split:
    """The write-up's: a fifth of each scanner on its own, blind to copies."""
    rng = np.random.default_rng(seed)
    places = [np.argsort(rng.permutation(len(labels))) for _, labels in scanners]
    folds = np.concatenate([place * 5 // len(place) for place in places])
    return Split(np.arange(len(folds)), folds, 1)


def cross_validate(
    scanners: list[Digits], split: Split, learn_and_read: Callable[[Digits, Digits], np.ndarray]
) -> Checked:
    everything, scanner = join(scanners), scanner_of(scanners)
    guesses = np.empty_like(everything.labels)
    for fold in range(split.rounds):
        held = split.folds == fold
        guesses[held] = learn_and_read(everything.take(~held), everything.take(held))
    used = split.folds < split.rounds
    parts = [used & (scanner == number) for number in range(len(scanners))]
    return Checked(
        [everything.take(p) for p in parts], [guesses[p] for p in parts], split.groups[used]
    )


def macro_accuracy(
    hits: np.ndarray, scanner: np.ndarray, groups: np.ndarray
) -> tuple[float, float]:
    """The mean of the scanners' accuracies, and its standard error.

    Copies are right or wrong together, so each group counts as one draw.
    """
    _, scanner, sizes = np.unique(scanner, return_inverse=True, return_counts=True)
    accuracies = np.bincount(scanner, hits) / sizes
    pulls = np.bincount(groups, (hits - accuracies[scanner]) / sizes[scanner] / len(sizes))
    return float(accuracies.mean()), float(np.linalg.norm(pulls))
