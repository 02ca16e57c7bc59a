"""Is a design better, or lucky? Accuracies and their differences, with standard errors.

`hits` is shaped (seeds, N): whether the model of each seed read each held-out image right.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Sample:
    """What the held-out images are. Each array has a number for each image."""

    scanner: np.ndarray  # all scanners weigh the same
    group: np.ndarray  # shared with its copies, which are right or wrong together
    fold: np.ndarray  # each seed trains one model for each fold

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(self.scanner[rows], self.group[rows], self.fold[rows])

    @property
    def weights(self) -> np.ndarray:
        """Each image's share in the mean of the scanners' means."""
        sizes = np.bincount(self.scanner)
        return 1 / sizes[self.scanner] / np.count_nonzero(sizes)

    def mean(self, values: np.ndarray) -> tuple[float, float]:
        """The mean of the scanners' means, and its variance over the choice of images."""
        _, scanner, sizes = np.unique(self.scanner, return_inverse=True, return_counts=True)
        means = np.bincount(scanner, values) / sizes
        deviations = (values - means[scanner]) * self.weights
        return float(means.mean()), variance_of_sum(deviations, self.group)

    def luck(self, hits: np.ndarray) -> float:
        """The variance that the luck of training adds to the mean over seeds.

        Each fold's model has its own luck, so 3 seeds and 5 folds give 15 looks at it. Models that
        merely stumble on different images already widen the variance over images. So this counts
        only how much more their accuracies differ than that would explain.
        """
        seeds = len(hits)
        if seeds == 1:
            return 0.0
        deviations = (hits - hits.mean(0)) * self.weights  # (seeds, N)
        between_models = sum(variance_of_sum(row, self.fold) for row in deviations)
        stumbling = sum(variance_of_sum(row, self.group) for row in deviations)
        return max(0.0, between_models - stumbling) / (seeds - 1) / seeds


def variance_of_sum(deviations: np.ndarray, draw: np.ndarray) -> float:
    """Images with the same number in `draw` go up or down together; all others are independent."""
    return float(np.sum(np.bincount(draw, deviations) ** 2))


def accuracy(hits: np.ndarray, sample: Sample) -> tuple[float, float]:
    """The macro accuracy and its standard error."""
    mean, variance = sample.mean(hits.mean(0))
    return mean, (variance + sample.luck(hits)) ** 0.5


def difference(hits: np.ndarray, first: np.ndarray, sample: Sample) -> tuple[float, float]:
    """The gain in accuracy over the first design on the same images, and its standard error."""
    mean, variance = sample.mean(hits.mean(0) - first.mean(0))
    return mean, (variance + sample.luck(hits) + sample.luck(first)) ** 0.5


def verdict(gain: float, error: float, seeds: int) -> str:
    """Chance goes beyond 2 standard errors about once in 20 times.

    One seed shows nothing of the luck of training, so it takes a wider margin.
    """
    if abs(gain) <= (3 if seeds == 1 else 2) * error:
        return "within noise"
    return "better" if gain > 0 else "worse"


def most_confused(labels: np.ndarray, guesses: np.ndarray) -> str:
    """A sentence on the three commonest mistakes."""
    mistakes = Counter(zip(labels[labels != guesses], guesses[labels != guesses], strict=True))
    parts = [f"{label} as {guess} ({count})" for (label, guess), count in mistakes.most_common(3)]
    return f"Most often misread: {', '.join(parts)}." if parts else "No digit was misread."
