"""The shift check: are the slips so like MNIST's test digits that its score speaks for them?"""

from typing import Any

import numpy as np

from digitkit.cli import print_table

FEW = 100  # with fewer slips than this, finding no difference means little


def measures(
    images: np.ndarray, probabilities: np.ndarray, knn: np.ndarray | None
) -> dict[str, np.ndarray]:
    """Each measure's value for every image."""
    confidence = probabilities.max(1)
    values = {
        "share of black pixels": np.array([1 - np.count_nonzero(image) / 784 for image in images]),
        "mean confidence": confidence,
        "share below 0.9": confidence < 0.9,
    }
    return (
        values if knn is None else values | {"kNN agrees with CNN": knn == probabilities.argmax(1)}
    )


def count_copies(slips: np.ndarray, others: np.ndarray) -> int:
    known = {hash(image.tobytes()) for image in others}
    return sum(hash(image.tobytes()) in known for image in slips)


def check_shift(
    train: np.ndarray, sets: list[np.ndarray], votes: list[np.ndarray], knn: list[np.ndarray] | None
) -> dict[str, Any]:
    """Each list holds MNIST's test set, then the slips: images, probabilities and kNN's digits.

    A difference counts if it is large enough to matter and too large to be chance.
    """
    test, slips = sets
    on_test, on_slips = (measures(sets[i], votes[i], knn[i] if knn else None) for i in (0, 1))
    count, reasons = len(slips), []
    with np.errstate(invalid="ignore"):  # blank slips have no correlation
        correlation = float(np.nan_to_num(np.corrcoef(slips.mean(0).flat, test.mean(0).flat)[0, 1]))
    if correlation < 0.99 - 4 / count:  # chance alone costs about 1 / count
        reasons.append("their mean image differs")
    matters = {"share of black pixels": 0.03, "mean confidence": 0.01}
    for name, reference in on_test.items():
        chance = 3 * reference.std() * np.sqrt(1 / count + 1 / len(test))
        if abs(on_slips[name].mean() - reference.mean()) > matters.get(name, 0.02) + chance:
            reasons.append(f"'{name}' differs")
    copies = {"train": count_copies(slips, train), "test": count_copies(slips, test)}
    if copies["train"] > 2 + 0.05 * count:
        reasons.append("many are MNIST training images, which the model has seen")

    if reasons:
        verdict = f"No, the MNIST score does not speak for these slips: {'; '.join(reasons)}."
    elif count < FEW:
        verdict = f"Too few slips to tell whether the MNIST score speaks for them; it takes {FEW}."
    else:
        verdict = "Yes, the MNIST score speaks for these slips."
    return {
        "correlation": correlation,
        "duplicates": copies,
        "slips": {name: float(values.mean()) for name, values in on_slips.items()},
        "mnist_test": {name: float(values.mean()) for name, values in on_test.items()},
        "verdict": verdict,
    }


def print_shift(shift: dict[str, Any]) -> None:
    table = [
        ["", "slips", "MNIST test"],
        ["correlation of the mean images", f"{shift['correlation']:.4f}", ""],
        ["exact duplicates of MNIST training images", shift["duplicates"]["train"], ""],
        ["exact duplicates of MNIST test images", shift["duplicates"]["test"], ""],
    ]
    for name, value in shift["slips"].items():
        table.append([name, f"{value:.4f}", f"{shift['mnist_test'][name]:.4f}"])
    print("\nShift check")
    print_table(table)
    print(f"Verdict: {shift['verdict']}")
