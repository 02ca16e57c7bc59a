import pytest

import solution_mnist
import solution_panda
from digitkit.learning.layers import count_parameters


@pytest.mark.parametrize(
    ("task", "accuracy", "parameters", "s", "points"),
    [
        (1, 0.893, 5098, 88.6, 0),
        (1, 0.9594, 11890, 94.4, 13),
        (2, 0.599, 5242, 59.2, 0),
        (2, 0.9266, 24026, 89.5, 68),
        (1, 1.0, 0, 100, 30),
        (2, 0.8983, 0, 89.8, 70),
        (2, 0.8981, 0, 89.8, 69),
        (2, 0.99, 7500, 98, 70),
    ],
)
def test_panda_score(task, accuracy, parameters, s, points):
    assert solution_panda.score(task, accuracy, parameters) == (pytest.approx(s, abs=0.05), points)


@pytest.mark.parametrize(
    ("accuracy", "score"),
    [(0.1, 0), (0.926, 91.78), (0.9752, 97.24), (0.9958, 99.53), (0.9964, 99.6)],
)
def test_kattis_score(accuracy, score):
    assert solution_mnist.score(accuracy) == pytest.approx(score, abs=0.005)


@pytest.mark.parametrize(
    ("channels", "width", "prep", "count"),
    [
        (1, (10, 20, 24, 24), "ink", 11890),
        (3, (16, 32, 32, 32), "none", 24026),
        (1, (8, 16, 24), "ink", 5098),
        (3, (8, 16, 24), "ink", 5242),
    ],
)
def test_published_parameter_counts(channels, width, prep, count):
    assert (
        count_parameters(solution_panda.WriteupNet(channels=channels, width=width, prep=prep))
        == count
    )
