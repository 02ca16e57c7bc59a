"""The one way to MNIST's form, for the slips of every kind of file.

That form is light ink on black, in a box of 20 pixels in the middle of 28 x 28, upright. A slip
that has it already is left as it is; one on flat paper only has its greys mapped; and any other is
searched for its digit, as a photo is.
"""

import functools
from dataclasses import dataclass

import numpy as np

from digitkit.files.images import SLICE
from digitkit.files.mnist import load_mnist
from digitkit.minister.slip_arrays import sample_of
from digitkit.minister.slip_problems import BLANK

NOISE = 24  # greys: noise on black paper lifts its median no further than this
NOISE_PEAK = 7  # times its upper quartile: such noise stays below this
FLAT = 3  # greys: the most that the middle half of flat paper's pixels differ by
FAINTEST = 12  # greys between ink and flat paper; less is no ink
BRIGHT = 160  # ink whose brightest pixel stays below this is brightened
LEAST_INK = 5  # pixels' worth; less is a speck. MNIST's slightest digit has 20.
INKED = 100  # a brighter pixel counts towards a digit's size
SPANS = range(12, 25)  # the rows or columns that a digit of MNIST's size fills, even if turned
SPECKLED = 5  # lone bright pixels that mark a slip as noised, so that its span tells nothing

FEWEST_TO_TURN = 5  # slips; with fewer, lying on their side could be chance
REFERENCES = 2000  # MNIST digits that a set is compared with
LEAST_GAIN = 0.05  # in likeness to MNIST; a turn that gains less is not made
TURNS = {
    "transposed, as in EMNIST": lambda images: images.swapaxes(1, 2),
    "on their left side": lambda images: np.rot90(images, -1, axes=(1, 2)),
    "on their right side": lambda images: np.rot90(images, 1, axes=(1, 2)),
    "mirrored and on their side": lambda images: images.swapaxes(1, 2)[:, ::-1, ::-1],
}


@dataclass(frozen=True, kw_only=True)
class Formed:
    images: np.ndarray  # uint8 (N, 28, 28)
    problems: dict[int, str]  # why no digit can be given, by row
    inverted: int = 0  # the slips that had dark ink on light, flat paper
    levelled: int = 0  # those that had light ink on flat, grey paper, or faint ink
    fitted: int = 0  # those that were cropped, scaled and centred


def to_mnist_form(greys: np.ndarray) -> Formed:
    """From uint8 slips (N, H, W) of any size, paper and ink."""
    if greys.shape[1:] == (28, 28):
        images, inverted, levelled, uneven = level_paper(greys)
        to_fit = uneven | misfits(images)
    else:
        images = np.zeros((len(greys), 28, 28), np.uint8)
        inverted = levelled = np.zeros(len(greys), bool)
        to_fit = np.ones(len(greys), bool)

    problems = {}
    if to_fit.any():
        from digitkit.minister.ink import find_digit

        images = images.copy()
        for row in np.flatnonzero(to_fit).tolist():
            digit = find_digit(greys[row])
            images[row] = digit.image
            if digit.problem:
                problems[row] = digit.problem
    ink = images.reshape(-1, 784).sum(axis=1, dtype=np.uint32)
    for row in np.flatnonzero(ink < 255 * LEAST_INK).tolist():
        problems.setdefault(row, BLANK)
    return Formed(
        images=images,
        problems=problems,
        inverted=int((inverted & ~to_fit).sum()),
        levelled=int((levelled & ~to_fit).sum()),
        fitted=int(to_fit.sum()),
    )


def level_paper(greys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Map flat paper to black and its ink towards white, in slips (N, 28, 28).

    Also returns which slips were inverted, which were otherwise changed, and which are not on flat
    paper and were left alone.
    """
    edges = [greys[:, 0], greys[:, -1], greys[:, :, 0], greys[:, :, -1]]
    border = np.sort(np.hstack(edges), axis=1, kind="stable")  # (N, 112)
    darkest, lower, papers, upper, lightest = border[:, [0, 28, 56, 84, -1]].T.astype(int)
    brightest = greys.reshape(-1, 784).max(axis=1)
    is_black = (papers <= NOISE) & (darkest <= FLAT)
    on_black = is_black & (brightest >= BRIGHT)
    inverted, levelled, uneven = np.zeros((3, len(greys)), bool)
    images = greys if on_black.all() else greys.copy()

    for row in np.flatnonzero(~on_black):
        paper, low, high = int(papers[row]), int(greys[row].min()), int(brightest[row])
        is_dark_ink = paper - low > high - paper
        ink, extreme = (low, 0) if is_dark_ink else (high, 255)
        is_bright = abs(ink - paper) * 255 >= BRIGHT * max(abs(extreme - paper), BRIGHT / 2)
        on_white = paper >= 255 - NOISE and lightest[row] >= 255 - FLAT and is_bright
        # Ink lies on one side of the paper's grey. If both sides reach far, that is not the paper.
        is_one_sided = min(paper - low, high - paper) <= max(abs(ink - paper) / 4, FAINTEST)
        if is_black[row] and high < NOISE_PEAK * upper[row]:
            images[row] = 0
        elif not (on_white or (upper[row] - lower[row] <= FLAT and is_one_sided)):
            uneven[row] = True
        elif abs(ink - paper) < FAINTEST:
            images[row] = 0
        else:
            images[row] = grey_map(paper, extreme if is_bright else ink)[greys[row]]
            inverted[row], levelled[row] = is_dark_ink, not is_dark_ink
    return images, inverted, levelled, uneven


@functools.lru_cache(maxsize=4096)
def grey_map(paper: int, ink: int) -> np.ndarray:
    """The table that takes the paper's grey to 0 and the ink's to 255."""
    return np.rint((np.arange(256) - paper) * 255 / (ink - paper)).clip(0, 255).astype(np.uint8)


def misfits(images: np.ndarray) -> np.ndarray:
    """Which digits are far larger or smaller than MNIST's. A set whose sample has none has none."""

    def check(images: np.ndarray) -> np.ndarray:
        ink = np.pad(images > INKED, [(0, 0), (1, 1), (1, 1)])  # (N, 30, 30)
        shifts = [(y, x) for y in range(3) for x in range(3) if (y, x) != (1, 1)]
        has_neighbour = np.any([ink[:, y : y + 28, x : x + 28] for y, x in shifts], axis=0)
        ink = ink[:, 1:-1, 1:-1]  # (N, 28, 28)
        strokes = ink & has_neighbour
        span = np.maximum(strokes.any(axis=1).sum(axis=1), strokes.any(axis=2).sum(axis=1))
        is_speckled = (ink & ~has_neighbour).sum(axis=(1, 2)) >= SPECKLED
        return (span > 0) & ~np.isin(span, SPANS) & ~is_speckled

    if not check(sample_of(images)).any():
        return np.zeros(len(images), bool)
    return np.concatenate([check(images[at : at + SLICE]) for at in range(0, len(images), SLICE)])


def turn_upright(images: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """Turn back a whole set (N, 28, 28) that lies on its side, with a note that says so."""
    sample = sample_of(images)
    sample = sample[sample.any(axis=(1, 2))]
    ink = sample > INKED
    is_tall = ink.any(axis=2).sum(axis=1) > ink.any(axis=1).sum(axis=1)
    if len(sample) < FEWEST_TO_TURN or is_tall.mean() > 0.6:  # as most upright digits are
        return images, ()

    references = unit_vectors(load_mnist("test").images[:REFERENCES])  # (REFERENCES, 784)

    def likeness(images: np.ndarray) -> np.ndarray:
        """The cosine between each image and its nearest MNIST digit."""
        return (unit_vectors(images) @ references.T).max(axis=1)

    as_they_are = likeness(sample)
    gains = {how: likeness(turn(sample)) - as_they_are for how, turn in TURNS.items()}
    how = max(gains, key=lambda how: gains[how].mean())
    standard_error = gains[how].std(ddof=1) / np.sqrt(len(sample))
    if gains[how].mean() <= max(LEAST_GAIN, 3 * standard_error):
        return images, ()
    return TURNS[how](images), (f"The slips were {how}; they were turned back.",)


def unit_vectors(images: np.ndarray) -> np.ndarray:
    vectors = images.reshape(-1, 784).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
