"""Validation without leaks: copies of one digit, in whichever scanner, stay in the same fold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from digitkit.errors import UserError
from digitkit.files.images import Digits, join
from digitkit.learning import comparing
from digitkit.learning.layers import count_parameters
from digitkit.learning.predicting import CPU, predict
from digitkit.learning.side_by_side import Trained, train_all
from digitkit.panda.copies import find_groups
from digitkit.panda.lessons import Lesson, PandaRecipe, plan_lesson


@dataclass(frozen=True)
class Split:
    """The arrays have a number for each of the scanners' images, in the order of `join`."""

    scanners: Sequence[Digits]
    groups: np.ndarray  # shared with its copies
    folds: np.ndarray
    rounds: int  # this many of the folds get held out, one after another

    @property
    def copies(self) -> int:
        return len(self.groups) - len(np.unique(self.groups))

    @property
    def leaves_some(self) -> bool:
        """Whether any image is left to train on."""
        return bool(self.folds.any())

    @cached_property
    def digits(self) -> Digits:
        return join(self.scanners)

    def known(self, fold: int) -> list[Digits]:
        """What is left of each scanner to train on."""
        scanner = scanner_of(self.scanners)
        rows = [(scanner == number) & (self.folds != fold) for number in range(len(self.scanners))]
        return [self.digits.take(each) for each in rows]

    def __str__(self) -> str:
        counts = f"{len(self.groups) - self.copies} different among {len(self.groups)} images"
        use = "Copies share a fold." if self.leaves_some else "That is too few for validation."
        return f"found {self.copies} copies of digits across scanners ({counts}). {use}"


@dataclass(frozen=True)
class Design:
    """A recipe to validate. Plates stay out, since they might show a held-out digit."""

    task: int
    name: str
    recipe: PandaRecipe
    split: Split
    extra: Digits | None = None  # outside data to train on

    def lessons(self) -> list[Lesson]:
        """One for each fold that is held out. Even what to trust is decided without that fold."""
        known = map(self.split.known, range(self.split.rounds))
        title = f"subtask {self.task}"
        return [plan_lesson(self.recipe, scanners, title, extra=self.extra) for scanners in known]


@dataclass(frozen=True, kw_only=True)
class Checked:
    """Images that a design had not trained on, and what its models read in them."""

    digits: Digits
    sample: comparing.Sample
    guesses: np.ndarray  # (seeds, N)
    parameters: int
    copies: int = 0  # that the split found
    lessons: tuple[Lesson, ...] = ()  # what each of its trainings learned from
    curves: tuple[list[float], ...] = ()  # and their learning curves
    seconds: float = 0.0  # and how long they took together

    @property
    def hits(self) -> np.ndarray:
        return self.guesses == self.digits.labels  # (seeds, N)

    @property
    def accuracy(self) -> float:
        """The mean over scanners and seeds."""
        return comparing.accuracy(self.hits, self.sample)[0]


def scanner_of(scanners: Sequence[Digits]) -> np.ndarray:
    return np.repeat(np.arange(len(scanners)), [len(labels) for _, labels in scanners])


def leak_free_split(scanners: Sequence[Digits], count: int | None = None) -> Split:
    """`count` folds, or with None one held-out fifth. They are the same for every training seed.

    Whole groups are dealt in turn, so each fold gets its share of every scanner and digit.
    """
    groups = find_groups(scanners)
    first = np.unique(groups, return_index=True)[1]  # each group's first image
    if count and len(first) < count:
        raise UserError(f"{len(first)} different training digits are too few for {count} folds")
    shuffle = np.random.default_rng(0).random(len(first))
    order = np.lexsort((shuffle, join(scanners).labels[first], scanner_of(scanners)[first]))
    fold_of_group = np.argsort(order) % (count or 5)
    return Split(scanners, groups, fold_of_group[groups], rounds=count or 1)


def leaky_split(scanners: Sequence[Digits]) -> Split:
    """The write-up's: a fifth of each scanner on its own, blind to copies."""
    rng = np.random.default_rng(0)
    places = [rng.permutation(len(labels)) for _, labels in scanners]
    folds = np.concatenate([place * 5 // len(place) for place in places])
    return Split(scanners, np.arange(len(folds)), folds, rounds=1)


def cross_validate(
    designs: Sequence[Design], *, seeds: Sequence[int] = (0,), device: torch.device = CPU
) -> Iterator[Checked]:
    """Each design's results, in their order, as soon as all its folds and seeds are trained."""
    lessons = [design.lessons() for design in designs]
    places = [
        (row, run, fold)
        for row, design in enumerate(designs)
        for run in range(len(seeds))
        for fold in range(design.split.rounds)
    ]
    # Each fold's model gets other random numbers, so that their luck evens out.
    jobs = [lessons[row][fold].job(seeds[run] + 1000 * fold) for row, run, fold in places]

    guesses = [np.zeros((len(seeds), len(d.split.folds)), np.int64) for d in designs]
    finished: list[list[Trained]] = [[] for _ in designs]
    ready = 0  # the first design whose results have not been handed out
    for trained in train_all(jobs, device):
        row, run, fold = places[trained.index]
        split = designs[row].split
        held = split.folds == fold
        probabilities = predict(trained.model, split.digits.images[held], device)
        guesses[row][run, held] = probabilities.argmax(1)
        finished[row].append(trained)
        while ready < len(designs) and len(finished[ready]) == len(seeds) * len(lessons[ready]):
            yield gather(designs[ready].split, guesses[ready], lessons[ready], finished[ready])
            ready += 1


def gather(
    split: Split, guesses: np.ndarray, lessons: Sequence[Lesson], runs: Sequence[Trained]
) -> Checked:
    held_out = split.folds < split.rounds
    sample = comparing.Sample(scanner_of(split.scanners), split.groups, split.folds)
    return Checked(
        digits=split.digits.take(held_out),
        sample=sample.take(held_out),
        guesses=guesses[:, held_out],
        parameters=count_parameters(runs[0].model),
        copies=split.copies,
        lessons=tuple(lessons),
        curves=tuple(run.curve for run in runs),
        seconds=sum(run.seconds for run in runs),
    )
