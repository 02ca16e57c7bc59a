"""The shift check: are the slips so like MNIST's test digits that its score speaks for them?"""

from dataclasses import dataclass

import numpy as np

from digitkit.minister.copies import exact_copies, near_copy_share
from digitkit.screen import print_table, say

FEW = 100  # with fewer slips than this, finding no difference means little
MANY_COPIES = 0.05  # a share of the slips; fresh digits reach a tenth of it
MIN_CORRELATION = 0.99
# The least difference in each measure that matters.
MATTERS = {
    "share of black pixels": 0.03,
    "mean confidence": 0.01,
    "share below 0.9": 0.02,
    "kNN agrees with CNN": 0.02,
}


@dataclass(frozen=True)
class Seen:
    """A set of images, and what the models read in them."""

    images: np.ndarray
    probabilities: np.ndarray  # the ensemble's, (N, 10)
    knn: np.ndarray | None = None  # the digits of the nearest-neighbour baseline

    def measures(self) -> dict[str, np.ndarray]:
        """Each measure's value for every image."""
        confidence = self.probabilities.max(1)
        values = {
            "share of black pixels": np.array([1 - np.count_nonzero(x) / 784 for x in self.images]),
            "mean confidence": confidence,
            "share below 0.9": confidence < 0.9,
        }
        if self.knn is not None:
            values["kNN agrees with CNN"] = self.knn == self.probabilities.argmax(1)
        return values


@dataclass(frozen=True, kw_only=True)
class Shift:
    correlation: float  # of the two mean images
    duplicates: dict[str, int]  # exact ones, of the "train" and the "test" images
    near_copy_share: float  # of the training images
    slips: dict[str, float]  # each measure's mean
    mnist_test: dict[str, float]
    differences: list[str]
    verdict: str


def check_shift(slips: Seen, test: Seen, train: np.ndarray) -> Shift:
    """A difference counts if it is large enough to matter and too large to be chance."""
    on_slips, on_test = slips.measures(), test.measures()
    count, differences = len(slips.images), []
    with np.errstate(invalid="ignore"):  # blank slips have no correlation
        correlation = np.corrcoef(slips.images.mean(0).flat, test.images.mean(0).flat)[0, 1]
    correlation = float(np.nan_to_num(correlation))
    if correlation < MIN_CORRELATION - 4 / count:  # chance alone costs about 1 / count
        differences.append("their mean image differs")
    for name, reference in on_test.items():
        chance = 3 * reference.std() * np.sqrt(1 / count + 1 / len(reference))
        if abs(on_slips[name].mean() - reference.mean()) > MATTERS[name] + chance:
            differences.append(f"'{name}' differs")

    share = near_copy_share(slips.images, train)
    if share > MANY_COPIES + 2 / count:
        verdict = (
            f"No, Kattis will probably score above the MNIST test figure: about {share:.0%} of "
            "the slips are copies or near copies of digits that the model has trained on."
        )
        verdict += f" But {'; '.join(differences)}." if differences else ""
    elif differences:
        verdict = f"No, the MNIST score does not speak for these slips: {'; '.join(differences)}."
    elif count < FEW:
        verdict = f"Too few slips to tell whether the MNIST score speaks for them; it takes {FEW}."
    else:
        verdict = "Yes, the MNIST score speaks for these slips."
    return Shift(
        correlation=correlation,
        duplicates={
            "train": int(exact_copies(slips.images, train).sum()),
            "test": int(exact_copies(slips.images, test.images).sum()),
        },
        near_copy_share=share,
        slips={name: float(values.mean()) for name, values in on_slips.items()},
        mnist_test={name: float(values.mean()) for name, values in on_test.items()},
        differences=differences,
        verdict=verdict,
    )


def print_shift(shift: Shift) -> None:
    table: list[list[object]] = [
        ["", "slips", "MNIST test"],
        ["correlation of the mean images", f"{shift.correlation:.4f}", ""],
        ["exact duplicates of training images", shift.duplicates["train"], ""],
        ["exact duplicates of MNIST test images", shift.duplicates["test"], ""],
        ["share of near copies of training images", f"{shift.near_copy_share:.4f}", ""],
    ]
    for name, value in shift.slips.items():
        table.append([name, f"{value:.4f}", f"{shift.mnist_test[name]:.4f}"])
    say("", "Shift check: are the slips like MNIST's test digits?")
    print_table(table)
    say(f"Verdict: {shift.verdict}")
