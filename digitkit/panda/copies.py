"""Find copies of one handwritten digit from the pixels, whichever scanner shows them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from digitkit.files.images import Digits
from digitkit.learning.maps import blur
from digitkit.learning.predicting import in_chunks
from digitkit.panda.frontend import undo_scanner

SAME = 2e-4  # a cosine distance that only rounding explains
NEARER = 0.4  # a noisy copy is at most this share of the way to the runner-up
TYPICAL = 0.1  # the distance between two different digits, for one that has no runner-up


@dataclass(frozen=True)
class Inks:
    vectors: Tensor  # (N, 784), of length 1
    labels: np.ndarray


def inks_of(digits: Digits) -> Inks:
    def vectors(images: Tensor) -> Tensor:
        return F.normalize(blur(undo_scanner(images), 0.7).flatten(1))

    return Inks(in_chunks(vectors, digits.images), digits.labels)


def find_copies(a: Inks, b: Inks, nearer: float = NEARER) -> np.ndarray:
    """Pairs of row numbers, shaped (2, N): the same ink, or each by far the other's nearest."""
    pairs = []
    for digit in range(10):
        rows, columns = np.flatnonzero(a.labels == digit), np.flatnonzero(b.labels == digit)
        distance = 1 - a.vectors[rows] @ b.vectors[columns].T  # (rows, columns)
        padded = F.pad(distance, (0, 2, 0, 2), value=TYPICAL)
        second_in_column = padded.kthvalue(2, dim=0, keepdim=True).values
        second_in_row = padded.kthvalue(2, dim=1, keepdim=True).values
        runner_up = torch.minimum(second_in_column, second_in_row)[:-2, :-2]
        row, column = np.nonzero((distance < (runner_up * nearer).clamp(min=SAME)).numpy())
        pairs.append(np.stack([rows[row], columns[column]]))
    return np.hstack(pairs)


def find_groups(scanners: Sequence[Digits]) -> np.ndarray:
    """A number for each image, in the order of `join`, that it shares with its copies.

    Equal images within one scanner are no leak: printed barcodes repeat in the test set too.
    """
    from scipy.sparse import coo_array, csgraph

    inks = [inks_of(scanner) for scanner in scanners]
    starts = np.cumsum([0] + [len(labels) for _, labels in scanners])
    pairs = combinations(range(len(scanners)), 2)
    links = [find_copies(inks[a], inks[b]) + starts[[a, b], None] for a, b in pairs]
    first, second = np.hstack(links)
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(starts[-1], starts[-1]))
    return csgraph.connected_components(graph, directed=False)[1]


def without_copies(digits: Digits, scanners: Sequence[Digits]) -> Digits:
    inks = inks_of(digits)
    copies = np.concatenate([find_copies(inks, inks_of(scanner))[0] for scanner in scanners])
    return digits.take(np.delete(np.arange(len(digits.labels)), copies))


def count_seen(test: Sequence[Digits], train: Sequence[Digits]) -> int:
    """How many test images are copies of training images."""
    known, count = [inks_of(digits) for digits in train], 0
    for scanner in test:
        # Among all of MNIST a few digits have a near twin, so clean images must match exactly.
        corner, beside = scanner.images[:, 0, 0, 0], scanner.images[:, 0, 0, 1]
        noisy = (corner != beside).mean() > 0.2
        inks = inks_of(scanner)
        rows = [find_copies(inks, each, NEARER if noisy else 0.0)[0] for each in known]
        count += len(np.unique(np.concatenate(rows)))
    return count
