"""Is a design better, or lucky? Accuracies and their differences, with standard errors.

`hits` is shaped (seeds, N): whether the model of each seed read each held-out image right.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Sample:
    """What the held-out images are. Both arrays have a number for each image."""

    scanner: np.ndarray  # all scanners weigh the same
    group: np.ndarray  # shared with its copies, which are right or wrong together

    def mean(self, values: np.ndarray) -> tuple[float, float]:
        """The mean of the scanners' means, and its variance over the choice of images."""
        _, scanner, sizes = np.unique(self.scanner, return_inverse=True, return_counts=True)
        means = np.bincount(scanner, values) / sizes
        deviations = (values - means[scanner]) / sizes[scanner] / len(sizes)
        by_group = np.bincount(self.group, deviations)  # each group counts as one draw
        return float(means.mean()), float(by_group @ by_group)

    def luck(self, hits: np.ndarray) -> float:
        """The variance that the luck of training adds to the mean over seeds.

        Seeds that merely stumble on different images already widen the variance over images. So
        this counts only how much more the seeds' accuracies differ than that would explain.
        """
        seeds = len(hits)
        if seeds == 1:
            return 0.0
        accuracies = [self.mean(row)[0] for row in hits]
        stumbling = sum(self.mean(row - hits.mean(0))[1] for row in hits) / (seeds - 1)
        return max(0.0, float(np.var(accuracies, ddof=1)) - stumbling) / seeds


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
