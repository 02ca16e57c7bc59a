"""Find copies of one handwritten digit from the pixels, whichever scanner shows them."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
import torch.nn.functional as F

from digitkit.files.images import Digits, to_floats
from digitkit.panda import frontend

SAME = 2e-4  # a cosine distance that only rounding explains
NEARER = 0.4  # a noisy copy is at most this share of the way to the runner-up


@dataclass(frozen=True)
class Inks:
    """Images with their scanner undone, as unit vectors."""

    vectors: torch.Tensor
    labels: np.ndarray


def inks_of(digits: Digits) -> Inks:
    vectors = torch.empty(len(digits.labels), 784)
    for start in range(0, len(vectors), 250):
        ink = frontend.undo_scanner(to_floats(digits.images[start : start + 250]))[0]
        vectors[start : start + 250] = F.normalize(frontend.blur(ink, 0.7).flatten(1))
    return Inks(vectors, digits.labels)


def find_copies(a: Inks, b: Inks, nearer: float = NEARER) -> np.ndarray:
    """Pairs of row numbers, shaped (2, N): the same ink, or each by far the other's nearest."""
    pairs = []
    for digit in range(10):
        rows, columns = np.flatnonzero(a.labels == digit), np.flatnonzero(b.labels == digit)
        distance = 1 - a.vectors[rows] @ b.vectors[columns].T
        padded = F.pad(distance, (0, 2, 0, 2), value=0.1)  # for digits with no runner-up
        runner_up = torch.minimum(*(padded.kthvalue(2, axis, True)[0] for axis in (0, 1)))
        limit = (runner_up[:-2, :-2] * nearer).clamp(min=SAME)
        row, column = np.nonzero((distance < limit).numpy())
        pairs.append(np.stack([rows[row], columns[column]]))
    return np.hstack(pairs)


def find_groups(scanners: list[Digits]) -> np.ndarray:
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


def without_copies(digits: Digits, scanners: list[Digits]) -> Digits:
    inks = inks_of(digits)
    copies = np.concatenate([find_copies(inks, inks_of(scanner))[0] for scanner in scanners])
    return digits.take(np.delete(np.arange(len(digits.labels)), copies))


def count_seen(test: list[Digits], train: list[Digits]) -> int:
    """How many test images are copies of training images."""
    known, count = [inks_of(digits) for digits in train], 0
    for scanner in test:
        # Among all of MNIST a few digits have a near twin, so clean images must match exactly.
        noisy = (scanner.images[:, 0, 0, 0] != scanner.images[:, 0, 0, 1]).mean() > 0.2
        inks = inks_of(scanner)
        rows = [find_copies(inks, each, NEARER if noisy else 0.0)[0] for each in known]
        count += len(np.unique(np.concatenate(rows)))
    return count
