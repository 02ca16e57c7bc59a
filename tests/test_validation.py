"""Validation is fair, and its verdicts can be believed."""

from dataclasses import replace

import numpy as np
import pytest

import solution_panda as panda
from digitkit.files.images import Digits
from digitkit.files.mnist import load_mnist
from digitkit.learning import comparing
from digitkit.panda import validation
from digitkit.panda.copies import count_seen, without_copies
from digitkit.panda.lessons import plan_lesson
from digitkit.panda.practice import LOOKS, draw_scanners
from digitkit.panda.validation import Design, cross_validate, leak_free_split, leaky_split
from experiments import traps


def drawn(mnist, count, look="plain", shared=True):
    return draw_scanners(mnist, count, LOOKS[look], np.random.default_rng(0), shared=shared)


@pytest.mark.parametrize("look", ["plain", "faded", "negative", "ruled"])
def test_copies_share_a_fold_in_any_row_order(mnist, look):
    rng = np.random.default_rng(0)
    orders = [rng.permutation(300) for _ in range(3)]
    split = leak_free_split(list(map(Digits.take, drawn(mnist, 300, look), orders)), 5)
    folds = np.take_along_axis(split.folds.reshape(3, -1), np.argsort(orders), 1)
    assert (folds == folds[0]).all(0).mean() >= (0.97 if LOOKS[look].noise else 1)
    assert 590 <= split.copies <= 602
    assert np.bincount(split.folds).min() >= 170


def test_different_digits_are_no_copies(mnist):
    assert leak_free_split(drawn(mnist, 300, shared=False)[:3], 5).copies <= 9


def test_extra_mnist_knows_what_it_has_seen(mnist):
    extra, own = mnist.take(slice(3000)), mnist.take(slice(2900, 3100))
    inverted = own._replace(images=255 - own.images)
    assert count_seen([inverted, load_mnist("test").take(slice(200))], [extra]) == 100
    assert len(without_copies(extra, [inverted]).labels) == 2900


def test_held_out_digits_never_reach_training_in_any_scanner(scanners, monkeypatch):
    own, jobs, train_all = scanners[0][:3], [], validation.train_all
    monkeypatch.setattr(validation, "train_all", lambda j, d: train_all(jobs.extend(j) or j, d))
    split = leak_free_split(own, 3)
    design = Design(1, "", panda.DIGITS.with_plan(epochs=1), split)
    next(cross_validate([design], seeds=[0, 1]))

    assert [job.seed for job in jobs] == [0, 1000, 2000, 1, 1001, 2001]
    for job, fold in zip(jobs, [0, 1, 2] * 2, strict=True):
        held = np.flatnonzero(split.folds == fold) % 100  # all three show the same 100 digits
        forbidden = {scanner.images[row].tobytes() for scanner in own for row in held}
        assert not forbidden & {image.tobytes() for image in job.digits.images}
        assert len(job.digits.labels) == 300 - len(held)


def test_the_leaky_figure_exceeds_the_leak_free_one(scanners):
    own = scanners[0][:3]
    recipe = replace(panda.DIGITS, pen=0, augment=None).with_plan(epochs=30, batch=32)
    designs = [
        Design(1, "", recipe, split) for split in (leaky_split(own), leak_free_split(own, 2))
    ]
    leaky, leak_free = cross_validate(designs)
    assert leaky.accuracy > leak_free.accuracy + 0.05


def test_quick_beats_writeup_at_equal_epochs(scanners):
    split = leak_free_split(scanners[0][:3], 2)
    recipes = [panda.RECIPES[name][1].with_plan(epochs=15) for name in ("quick", "writeup")]
    quick, writeup = cross_validate([Design(1, "", recipe, split) for recipe in recipes])
    assert quick.accuracy > writeup.accuracy + 0.2


def different_digits(count, folds=1):
    return comparing.Sample(np.zeros(count, int), np.arange(count), np.arange(count) % folds)


def test_copies_do_not_shrink_the_standard_error():
    hits = (np.arange(100) < 90)[None]
    alone = comparing.accuracy(hits, different_digits(100))
    sample = comparing.Sample(
        np.arange(3).repeat(100), np.tile(np.arange(100), 3), np.zeros(300, int)
    )
    assert alone == pytest.approx((0.9, 0.03))
    assert comparing.accuracy(np.tile(hits, 3), sample) == pytest.approx(alone)


@pytest.mark.parametrize(
    ("folds", "handicap", "points", "expected", "least"),
    [
        (1, 0, 0, "within noise", 0.95),
        (1, 0.45, 1.6, "worse", 0.75),
        (3, 0, 0, "within noise", 0.95),
        (3, 0.55, 2, "worse", 0.8),
    ],
)
def test_verdicts_on_simulated_designs(folds, handicap, points, expected, least):
    """Each digit has a difficulty, and each training its luck. The handicap costs `points`."""
    rng, sample = np.random.default_rng(0), different_digits(500, folds)
    verdicts, gains = [], []
    for _ in range(300):
        ease = rng.normal(4, 1.8, 500)
        first, second = (
            ease - cost + rng.normal(0, 0.08, (3, folds))[:, sample.fold]
            > rng.normal(0, 0.9, (3, 500))
            for cost in (0, handicap)
        )
        gain, error = comparing.difference(second, first, sample)
        gains.append(gain)
        verdicts.append(comparing.verdict(gain, error, seeds=3))
    assert np.mean(gains) == pytest.approx(-points / 100, abs=0.001)
    assert np.mean(np.array(verdicts) == expected) >= least


def test_the_error_covers_the_luck_of_training():
    sample = different_digits(10_000)
    hits = np.random.default_rng(0).random((3, 10_000)) < [[0.6], [0.7], [0.8]]
    assert comparing.accuracy(hits, sample)[1] == pytest.approx(0.1 / 3**0.5, rel=0.1)


def test_luck_shows_in_the_folds_even_if_the_seeds_happen_to_agree():
    sample = different_digits(30_000, folds=3)
    skill = np.array([[0.6, 0.7, 0.8], [0.7, 0.8, 0.6], [0.8, 0.6, 0.7]])  # by seed and fold
    hits = np.random.default_rng(0).random((3, 30_000)) < skill[:, sample.fold]
    assert comparing.accuracy(hits, sample)[1] == pytest.approx(0.1 / 9**0.5, rel=0.1)


@pytest.mark.parametrize("look", ["plain", "faded", "negative", "ruled", "held-out"])
def test_the_pen_is_trusted_on_every_look(mnist, look):
    assert plan_lesson(panda.DIGITS, drawn(mnist, 300, look)[:3], "").recipe.pen


def test_plates_and_pen_join_only_if_they_agree(mnist):
    scanners = drawn(mnist, 500)
    own, plates, swap = scanners[:3], scanners[3], np.array([0, 7, 2, 3, 4, 5, 6, 1, 8, 9])
    assert plan_lesson(panda.DIGITS, own, "", plates=plates).sources["plates"] == 500
    for bad in [
        plates._replace(images=np.random.default_rng(0).permuted(plates.images, axis=2)),
        plates._replace(labels=(plates.labels + 1) % 10),
        plates._replace(labels=swap[plates.labels]),
        scanners[7],
    ]:
        lesson = plan_lesson(panda.DIGITS, own, "", plates=bad)
        assert len(lesson.digits.labels) == 1500 and not lesson.recipe.plates
        assert "leaves out the plates" in str(lesson)
    slanted = traps.scan_trap(traps.slanted_seam, own[0], np.random.default_rng(0))
    for bad in [own[2]._replace(labels=swap[own[2].labels]), scanners[7], slanted]:
        lesson = plan_lesson(panda.DIGITS, [*own[:2], bad], "")
        assert lesson.recipe.pen == 0 and lesson.recipe.front_end.keep_scan
        assert "leaves out the pen" in str(lesson) and "scanner 3 disagrees" in str(lesson)
