"""The classical rows of the MiNISTer write-up's results table."""

import warnings
from typing import Any

import numpy as np
import torch

from digitkit.files.images import to_floats
from digitkit.learning.predicting import in_chunks
from digitkit.minister.data import MinisterData
from digitkit.minister.report import Answers

KNN = "3-nearest neighbours on PCA-50"


def classical_answers(data: MinisterData, seed: int) -> dict[str, Answers]:
    """Each baseline by its name, fitted to the training digits' pixels."""
    from sklearn.decomposition import PCA
    from sklearn.dummy import DummyClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline

    train = data.train
    count, rng = len(train.labels), np.random.RandomState(seed)
    models = {
        "random digits": DummyClassifier(strategy="uniform", random_state=rng),
        "logistic regression": LogisticRegression(),
        KNN: make_pipeline(
            PCA(min(50, count), random_state=seed), KNeighborsClassifier(min(3, count))
        ),
    }
    pixels = to_floats(train.images).flatten(1).numpy()  # (N, 784)
    with warnings.catch_warnings(action="ignore"):  # lbfgs stops early, which does no harm here
        for model in models.values():
            model.fit(pixels, train.labels)
    return {
        name: Answers(read(model, data.test.images), read(model, data.slips.images))
        for name, model in models.items()
    }


def read(model: Any, images: np.ndarray) -> np.ndarray:
    """The model's digits as probabilities of 1 or 0: (N, 10)."""

    def read_chunk(chunk: torch.Tensor) -> torch.Tensor:
        return torch.eye(10)[model.predict(chunk.flatten(1).numpy())]

    return in_chunks(read_chunk, images).numpy()
