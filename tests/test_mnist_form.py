"""Slips in MNIST's form stay as they are, and all others are brought to it."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from test_pictures import likeness

from digitkit.minister.mnist_form import misfits
from digitkit.minister.slips import read_slips


def read(array):
    np.save("slips.npy", array)
    return read_slips("slips.npy")


@pytest.fixture
def digits(mnist):
    return mnist.images[:40, 0]


def test_all_of_mnist_passes_untouched(mnist):
    slips = read(mnist.images)
    assert np.array_equal(slips.images, mnist.images)
    assert (slips.notes, slips.problems) == ((), {})


def test_mnist_passes_untouched_in_any_company(mnist):
    for start in range(0, 60_000, 250):  # few enough for each one to be looked at
        assert not misfits(mnist.images[start : start + 250, 0]).any()
    for digit in range(10):
        for count in (1, 6):
            images = mnist.images[mnist.labels == digit][:count]
            assert np.array_equal(read(images).images, images)


ALTERATIONS = {
    "normal noise": lambda x, rng: x + rng.normal(0, 25, x.shape),
    "uniform noise": lambda x, rng: x + rng.integers(0, 25, x.shape),
    "salt": lambda x, rng: np.where(rng.random(x.shape) < 0.02, 255, x),
    "shifted": lambda x, rng: np.roll(x, (2, -3), (1, 2)),
    "turned": lambda x, rng: ndimage.rotate(x, 12, (1, 2), reshape=False, order=1),
}


@pytest.mark.parametrize("how", ALTERATIONS)
def test_lightly_altered_digits_pass_untouched(mnist, how):
    altered = ALTERATIONS[how](mnist.images[:250, 0], np.random.default_rng(0))
    altered = altered.clip(0, 255).astype(np.uint8)
    slips = read(altered)
    assert np.array_equal(slips.images[:, 0], altered) and slips.problems == {}


@pytest.mark.parametrize("seed", range(30))
def test_any_flat_paper_ink_and_range(digits, seed):
    rng = np.random.default_rng(seed)
    paper = rng.uniform(0, 255)
    ink = (paper + rng.uniform(60, 195)) % 255
    greys = paper + (ink - paper) * (digits / 255)
    scale, offset = [(1, 0), (1 / 255, 0), (1 / 16, 0), (2 / 255, -1), (257, 0)][seed % 5]
    slips = read(greys * scale + offset)
    images = slips.images[:, 0].astype(float)
    assert (images[digits == 0] == 0).all() and images.max(axis=(1, 2)).min() >= 160
    assert np.abs(images * 255 / images.max() - digits).max() < 12
    assert slips.notes and slips.problems == {}


def test_standardised_values_come_back_exactly(digits):
    for array in ((digits / 255 - 0.1307) / 0.3081, digits / 127.5 - 1, digits / 255 * 16):
        assert np.array_equal(read(array).images[:, 0], digits)


def resized(images, side):
    return np.stack([Image.fromarray(image).resize((side, side)) for image in images])


OTHER_FORMS = {
    "16 x 16": lambda x: resized(x, 16),
    "rows of 32 x 32": lambda x: 255 - resized(x, 32).reshape(-1, 1024),
    "filling the slip": lambda x: resized(x[:, 4:24, 4:24], 28),
    "small, in a corner": lambda x: np.pad(resized(x, 14), [(0, 0), (0, 14), (14, 0)]),
    "uneven light": lambda x: np.linspace(120, 230, 28) * (1 - x / 300),
    "noisy grey": lambda x: 90 + x / 2 + np.random.default_rng(0).normal(0, 6, x.shape),
}


@pytest.mark.parametrize("form", OTHER_FORMS)
def test_other_sizes_and_papers(digits, form):
    slips = read(OTHER_FORMS[form](digits))
    assert np.mean(list(map(likeness, digits, slips.images[:, 0]))) > 0.88
    assert slips.problems == {}


@pytest.mark.parametrize("width", [16, 256, 49 * 256])
def test_text_of_another_size(mnist, width):
    small = resized(mnist.images[:49, 0], 16)  # as many values as 16 slips of 28 x 28
    np.savetxt("slips.txt", small.reshape(-1, width), "%d")
    assert np.array_equal(read_slips("slips.txt").images, read(small).images)


@pytest.mark.parametrize("count", [8, 40])
def test_a_set_on_its_side_is_turned_back(digits, count):
    upright = digits[:count]
    for array in (upright.swapaxes(1, 2), *(np.rot90(upright, k, (1, 2)) for k in (1, 3))):
        slips = read(array)
        assert np.array_equal(slips.images[:, 0], upright) and "turned back" in slips.notes[0]


def test_blank_slips_are_problems(digits):
    rng = np.random.default_rng(0)
    images = digits.copy()
    images[1], images[2], images[3], images[4] = 0, 255, 90, 0
    images[4, 9, 9] = 255
    images[5] = rng.normal(120, 10, (28, 28))
    images[6] = rng.normal(0, 10, (28, 28)).clip(0)
    slips = read(images)
    assert list(slips.problems) == [1, 2, 3, 4, 5, 6]
    assert all("blank" in problem for problem in slips.problems.values())
    assert np.array_equal(slips.images[7:, 0], digits[7:])
