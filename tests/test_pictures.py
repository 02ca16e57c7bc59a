from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from digitkit.errors import UserError
from digitkit.minister.pictures import read_picture
from digitkit.minister.slips import read_slips
from experiments.snapshots import STYLES, snapshot


def likeness(a, b):
    a, b = (ndimage.gaussian_filter(image.astype(float), 1).ravel() for image in (a, b))
    return np.corrcoef(a, b)[0, 1]


@pytest.mark.parametrize("style", STYLES)
def test_snapshots_come_back_as_their_digit(mnist, style):
    rng = np.random.default_rng(0)
    alike = [
        likeness(x, read_picture(snapshot(x, style, Path("digit"), rng)))
        for x in mnist.images[:20, 0]
    ]
    assert min(alike) > 0.75 and np.mean(alike) > 0.9


def test_mnist_pictures_pass_untouched(mnist):
    for digit in mnist.images[:25, 0]:
        for form in (digit, 255 - digit):
            Image.fromarray(form).save("digit.png")
            assert np.array_equal(read_picture(Path("digit.png")), digit)


@pytest.mark.parametrize("mode", ["P", "1", "RGBA", "I;16"])
def test_modes_specks_and_shadows(mnist, mode):
    digit = mnist.images[0, 0]
    page = np.full((500, 700), 255, np.uint8)
    page[50:190, 80:220] = np.where(np.kron(digit, np.ones((5, 5))) > 100, 0, 255)
    page[450:454, 600:604] = 0
    if mode in ("RGBA", "I;16"):
        page[:, 400:] //= 2
    picture = Image.fromarray(page * np.uint16(257)) if mode == "I;16" else Image.fromarray(page)
    picture.convert(mode).save("digit.png")
    assert likeness(digit, read_picture(Path("digit.png"))) > 0.9


def test_blank_pictures_are_reported():
    rng = np.random.default_rng(0)
    shaded = np.linspace(100, 200, 300) + rng.normal(0, 4, (200, 300))
    for page in (np.full((50, 50), 255), np.zeros((28, 28)), np.zeros((40, 40, 4)), shaded):
        Image.fromarray(page.astype(np.uint8)).save("page.png")
        with pytest.raises(UserError, match=r"page\.png: .*blank"):
            read_slips(Path())


def test_huge_and_damaged_pictures_are_refused():
    Image.new("1", (10000, 10000)).save("huge.png")
    with pytest.raises(UserError, match="too large"):
        read_slips(Path("huge.png"))
    Path("damaged.jpg").write_text("not a picture")
    with pytest.raises(UserError, match=r"damaged\.jpg"):
        read_slips(Path("damaged.jpg"))
