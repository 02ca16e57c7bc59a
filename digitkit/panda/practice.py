"""The built-in practice set: eight scanners in the contest's shape, made from a seed.

We have never seen the real scanners, so the set comes in several looks that span what is unknown.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from digitkit.files.images import Digits
from digitkit.files.mnist import load_mnist
from digitkit.panda import alphabets

TRAIN, TEST = 500, 2000  # images a scanner

# A plate's palette is the colour of its digit, then the colour of its ground.
RED_GREEN = ("e8734f 8fa65f", "7fa565 e8895f", "e8607a b5a560", "d9566b 8a8580")
BLUE_YELLOW = ("5b7fd0 d0c060", "d8c050 7a8fc8", "9a68b8 62a8a0", "4fa0a8 c88f78")
PASTEL = ("e09a70 a8bc88", "88b0d0 d8a8a0", "b890c8 b8c078", "70b090 c0a0b8")
AUTUMN = ("c85a30 b0a040", "6a8f3c c08850", "d8a030 907060", "a04858 788858")


@dataclass(frozen=True, kw_only=True)
class Look:
    seam_anywhere: bool = False  # else scanner 3 inverts the left or the right half
    noise: float = 0.0  # standard deviation, on every scanner
    contrast: float = 1.0  # the least that an image keeps of its contrast
    negatives: float = 0.0  # the share of every grey scanner's images that is inverted
    palettes: tuple[str, ...] = RED_GREEN
    backdrop: float | None = 1.0  # the grey behind a round plate; None fills the square with dots
    dot: float = 1.0  # pixels between the plate's dots
    margins: bool = True  # around barcodes
    embossed: bool = False  # braille
    shaded: bool = False  # paper
    ruled: bool = False
    soft: float = 0.0  # the share of each pixel that smears into its four neighbours
    dust: float = 0.0  # the share of pixels that turn black or white
    gamma: float = 1.0  # the brightness is raised to this power


LOOKS = {
    "plain": Look(),
    "faded": Look(seam_anywhere=True, noise=0.05, contrast=0.45, shaded=True, backdrop=0.6),
    "negative": Look(negatives=0.5, palettes=BLUE_YELLOW, backdrop=0.0, margins=False),
    "ruled": Look(
        seam_anywhere=True, noise=0.02, backdrop=None, dot=1.5, embossed=True, ruled=True
    ),
    "held-out": Look(
        seam_anywhere=True, noise=0.035, contrast=0.55, negatives=1.0, palettes=PASTEL,
        backdrop=0.85, dot=1.3, margins=False, embossed=True, shaded=True, ruled=True,
    ),
    # No design choice has seen this look. Keep it so: it stands for the real scanners.
    "unseen": Look(
        seam_anywhere=True, noise=0.025, contrast=0.7, negatives=0.25, palettes=AUTUMN,
        backdrop=0.3, dot=1.7, shaded=True, soft=0.4, dust=0.004, gamma=1.5,
    ),
}  # fmt: skip

X, Y = np.meshgrid(np.arange(28) - 13.5, np.arange(28) - 13.5)


def each(rng: Generator, low: float, high: float, count: int) -> np.ndarray:
    """One random number for each of `count` images."""
    return rng.uniform(low, high, (count, 1, 1, 1))


def half_inverted(ink: np.ndarray, look: Look, rng: Generator) -> np.ndarray:
    side = np.broadcast_to(X < 0, ink.shape)
    if look.seam_anywhere:
        across = np.where(each(rng, 0, 1, len(ink)) < 0.5, X, Y)
        side = across < each(rng, -11, 11, len(ink))
    return np.where(side ^ (each(rng, 0, 1, len(ink)) < 0.5), 1 - ink, ink)


def plates(ink: np.ndarray, look: Look, rng: Generator) -> np.ndarray:
    """Ishihara plates: dots of random brightness, whose hue alone shows the digit."""
    count = len(ink)
    palettes = np.array([list(bytes.fromhex(pair)) for pair in look.palettes]) / 255
    figure, ground = np.split(rng.choice(palettes, count)[..., None, None], 2, axis=1)
    cell = (np.arange(28) / look.dot).astype(int)  # the dot that each row and column lies in
    centre = ((cell + 0.5) * look.dot).astype(int).clip(max=27)
    inside = ink[..., centre[:, None], centre] > rng.uniform(0.2, 0.7, ink.shape)
    brightness = rng.uniform(0.7, 1.15, ink.shape)
    hue = rng.normal(0, 0.07, (count, 3, 28, 28))
    dots = np.where(inside, figure, ground) * (brightness + hue)[..., cell[:, None], cell]
    if look.backdrop is None:
        return dots
    cover = np.clip(14 - np.hypot(X, Y), 0, 1) * rng.uniform(0.6, 1, ink.shape)
    return cover * dots + (1 - cover) * look.backdrop


def on_paper(ink: np.ndarray, look: Look, rng: Generator) -> np.ndarray:
    count = len(ink)
    paper = each(rng, 0.85, 1, count) + rng.normal(0, 0.01, ink.shape)
    if look.shaded:
        x, y = each(rng, -20, 20, count), each(rng, -20, 20, count)
        paper *= 1 - each(rng, 0.1, 0.5, count) * np.exp(-((X - x) ** 2 + (Y - y) ** 2) / 400)
    if look.ruled:
        height = Y + X * each(rng, -0.05, 0.05, count) + each(rng, 0, 12, count)
        line = np.clip(1 - np.abs(height % each(rng, 7, 13, count) - 1), 0, 1)
        paper *= 1 - line * each(rng, 0.15, 0.45, count)
    return paper * (1 - ink)


def scan(scanner: int, digits: Digits, look: Look, rng: Generator) -> Digits:
    """The digits as one scanner shows them. Scanners 5 to 8 use only the labels."""
    ink, labels = digits.images / 255, digits.labels
    if scanner == 1:
        images = ink
    elif scanner == 2:
        images = 1 - ink
    elif scanner == 3:
        images = half_inverted(ink, look, rng)
    elif scanner == 4:
        images = plates(ink, look, rng)
    elif scanner == 5:
        ink = np.array([[alphabets.barcode(label, rng, look.margins)] for label in labels])
        images = 1 - ink + rng.normal(0, 0.04, ink.shape)
    elif scanner == 6:
        ink = np.array([[alphabets.braille(label, rng, look.embossed)] for label in labels])
        images = (0.6 + 0.4 * ink if look.embossed else ink) + rng.normal(0, 0.03, ink.shape)
    elif scanner == 7:
        images = on_paper(np.array([[alphabets.roman(label, rng)] for label in labels]), look, rng)
    else:
        images = np.array([[alphabets.arabic(label, rng)] for label in labels])

    if scanner != 4:
        images = np.where(each(rng, 0, 1, len(ink)) < look.negatives, 1 - images, images)
    if look.soft:
        neighbours = [np.roll(images, step, axis) for step in (1, -1) for axis in (2, 3)]
        images = (1 - look.soft) * images + look.soft * np.mean(neighbours, 0)
    if look.gamma != 1:
        images = images.clip(0) ** look.gamma
    if look.dust:
        specks = rng.random(ink.shape) < look.dust
        images = np.where(specks, rng.integers(0, 2, ink.shape), images)
    contrast = each(rng, look.contrast, 1, len(ink))
    images = images * contrast + (1 - contrast) * each(rng, 0.2, 0.8, len(ink))
    if look.noise:
        images += rng.normal(0, look.noise, images.shape)
    return Digits(np.rint(images.clip(0, 1) * 255).astype(np.uint8), labels)


def draw_scanners(
    source: Digits, count: int, look: Look, rng: Generator, *, shared: bool
) -> list[Digits]:
    """All eight scanners. With `shared`, scanners 1 to 3 show the same digits."""
    order = rng.permutation(len(source.labels))
    # Which `count` digits of the order each scanner takes. Scanners 5 to 8 use only their labels.
    places = [0, 0, 0, 1, 2, 3, 4, 5] if shared else [0, 1, 2, 3, 4, 0, 1, 2]
    return [
        scan(scanner, source.take(order[place * count :][:count]), look, rng)
        for scanner, place in enumerate(places, 1)
    ]


def practice_set(look: str, draw: int, with_test: bool = True) -> tuple[list[Digits], list[Digits]]:
    """Training and test scanners. Their digits come from MNIST's training and test set."""
    rng = np.random.default_rng(draw)
    train = draw_scanners(load_mnist("train"), TRAIN, LOOKS[look], rng, shared=True)
    if not with_test:
        return train, []
    return train, draw_scanners(load_mnist("test"), TEST, LOOKS[look], rng, shared=False)
