"""The classical rows of the MiNISTer write-up's results table."""

import warnings
from collections.abc import Iterator

import numpy as np

from digitkit.files.images import Digits

KNN = "3-nearest neighbours on PCA-50"


def pixels(images: np.ndarray) -> np.ndarray:
    return images.reshape(len(images), -1) / np.float32(255)


def classical_guesses(
    train: Digits, sets: list[np.ndarray], seed: int
) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Each baseline's name, and its digits for each set of images."""
    from sklearn.decomposition import PCA
    from sklearn.dummy import DummyClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline

    count = len(train.labels)
    models = {
        "random digits": DummyClassifier(
            strategy="uniform", random_state=np.random.RandomState(seed)
        ),
        "logistic regression": LogisticRegression(),
        KNN: make_pipeline(
            PCA(min(50, count), random_state=seed), KNeighborsClassifier(min(3, count))
        ),
    }
    for name, model in models.items():
        with warnings.catch_warnings(action="ignore"):  # lbfgs stops early, which does no harm here
            model.fit(pixels(train.images), train.labels)
        parts = [np.array_split(images, 1 + len(images) // 10_001) for images in sets]
        yield (
            name,
            [np.concatenate([model.predict(pixels(part)) for part in each]) for each in parts],
        )
