"""Pictures come back as their digit, or are named with the reason."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage
from test_slips import write_parquet

from digitkit.errors import UserError
from digitkit.files.picture_files import teach_pillow_heic
from digitkit.minister.slips import read_slips
from experiments.handwriting import score_sets
from experiments.snapshots import PAGE, STYLES, crop_to_ink, pen_ink, photo, snapshot, to_picture


def likeness(a, b):
    a, b = (ndimage.gaussian_filter(image.astype(float), 1).ravel() for image in (a, b))
    return np.corrcoef(a, b)[0, 1]


def read(picture, name="digit.png"):
    """The picture's slip and its problem."""
    picture.save(name)
    slips = read_slips(name)
    return slips.images[0, 0], slips.problems.get(0)


@pytest.mark.parametrize("style", STYLES)
def test_snapshots_come_back_as_their_digit(mnist, style):
    rng = np.random.default_rng(0)
    digits = mnist.images[:15, 0]
    for index, digit in enumerate(digits):
        snapshot(digit, style, Path(str(index)), rng)
    slips = read_slips(".")
    alike = list(map(likeness, digits, slips.images[:, 0]))
    assert slips.problems == {} and min(alike) > 0.6 and np.mean(alike) > 0.85


def test_mnist_pictures_pass_untouched(mnist):
    for digit in mnist.images[:25, 0]:
        for form in (digit, 255 - digit):
            assert np.array_equal(read(Image.fromarray(form))[0], digit)


@pytest.mark.parametrize("mode", ["P", "1", "RGBA", "I;16"])
def test_modes_specks_and_shadows(mnist, mode):
    digit = mnist.images[0, 0]
    page = np.full((500, 700), 255, np.uint8)
    page[50:190, 80:220] = np.where(np.kron(digit, np.ones((5, 5))) > 100, 0, 255)
    page[450:454, 600:604] = 0
    if mode in ("RGBA", "I;16"):
        page[:, 400:] //= 2
    picture = Image.fromarray(page * np.uint16(257)) if mode == "I;16" else Image.fromarray(page)
    assert likeness(digit, read(picture.convert(mode))[0]) > 0.9


@pytest.mark.parametrize("size", [28, 100])
def test_deep_and_faint_pictures_read_as_their_8_bit_copies(mnist, size):
    grey = np.rint(250 - 14 * pen_ink(mnist.images[0, 0], size)).astype(np.uint8)
    expected, problem = read(Image.fromarray(grey))
    assert problem is None and likeness(expected, mnist.images[0, 0]) > 0.9
    deep = grey * np.uint16(257)
    for picture in (Image.fromarray(grey).convert("RGBA"), Image.fromarray(deep)):
        assert np.array_equal(read(picture)[0], expected)
    for floats in (grey / np.float32(255), grey.astype(np.float32)):
        assert np.array_equal(read(Image.fromarray(floats), "digit.tif")[0], expected)
    write_parquet("slips.parquet", [deep], [5])
    assert np.array_equal(read_slips("slips.parquet").images[0, 0], expected)


@pytest.mark.parametrize("name", ["digit.HEIC", "digit.webp", "digit.pgm", "digit.tga"])
def test_formats(mnist, name):
    teach_pillow_heic()
    digit = mnist.images[0, 0]
    assert likeness(digit, read(to_picture(1 - pen_ink(digit, 120)), name)[0]) > 0.9


STROKES = {
    "barred 7": [[(90, 70), (170, 72), (120, 220)], [(110, 150), (175, 146)]],
    "upright 1": [[(130, 60), (131, 220)]],
    "5 with a loose bar": [
        [(105, 80), (100, 140), (160, 150), (160, 205), (100, 215)],
        [(125, 78), (180, 72)],
    ],
    "4 in two strokes": [[(110, 70), (90, 160), (140, 160)], [(152, 90), (150, 220)]],
}


def drawn(strokes):
    page = Image.new("L", PAGE[::-1])
    for stroke in strokes:
        ImageDraw.Draw(page).line(stroke, 255, width=5)
    return np.asarray(page) / 255


@pytest.mark.parametrize("style", ["ruled", "squared", "tight"])
@pytest.mark.parametrize("digit", STROKES)
def test_straight_and_loose_strokes_stay(digit, style):
    ink = drawn(STROKES[digit])
    expected, problem = read(to_picture(1 - ink))
    assert problem is None
    ink = np.pad(crop_to_ink(ink), [(1, 1), (4, 4)]) if style == "tight" else ink
    for seed in range(3):
        image, problem = read(to_picture(photo(ink, style, np.random.default_rng(seed))))
        assert problem is None and likeness(image, expected) > 0.8


def test_pencil_beside_a_black_table(mnist):
    digit = mnist.images[0, 0]
    page = 0.9 - 0.2 * np.pad(pen_ink(digit, 160, pen=4), 60)
    page[:, :30] = 0.05
    image, problem = read(to_picture(page))
    assert problem is None and likeness(digit, image) > 0.85


@pytest.mark.parametrize(("count", "axis"), [(2, 1), (3, 1), (2, 0)])
def test_several_digits_are_reported(mnist, count, axis):
    for start in range(0, 30, 3):
        inks = [pen_ink(digit, 100, pen=4) for digit in mnist.images[start : start + count, 0]]
        _, problem = read(to_picture(1 - np.concatenate(inks, axis)))
        assert "several digits" in problem


@pytest.mark.parametrize("style", ["ruled", "squared", "framed", "slip-on-table", "textured"])
def test_bare_paper_is_blank(style):
    for seed in range(3):
        _, problem = read(to_picture(photo(np.zeros(PAGE), style, np.random.default_rng(seed))))
        assert "blank" in problem


def test_blank_pictures_are_reported():
    shaded = np.linspace(100, 200, 300) + np.random.default_rng(0).normal(0, 4, (200, 300))
    dotted = np.pad(np.zeros((9, 9)), 100, constant_values=255)
    plain = [np.zeros(shape) for shape in [(28, 28), (40, 40, 4), (1, 1), (3, 900)]]
    for page in (np.full((50, 50), 255), shaded, dotted, *plain):
        assert "blank" in read(Image.fromarray(page.astype(np.uint8)))[1]


@pytest.fixture
def folder(mnist):
    for name in ("3/10.png", "3/2.png", "7/deep/a.png", "loose.png"):
        Path("sets/mine", name).parent.mkdir(parents=True, exist_ok=True)
        to_picture(1 - pen_ink(mnist.images[0, 0], 60)).save(f"sets/mine/{name}")
    folder = Path("sets/mine")
    (folder / "7/cut.png").write_bytes((folder / "loose.png").read_bytes()[:200])
    for name in ("notes.txt", ".DS_Store", "3/Thumbs.db"):
        (folder / name).write_text("words")
    return folder


def test_no_file_of_a_folder_or_a_zip_is_skipped(folder):
    for path in (folder, shutil.make_archive("mine", "zip", folder)):
        slips = read_slips(path)
        names = ("3/2.png", "3/10.png", "7/cut.png", "7/deep/a.png", "loose.png", "notes.txt")
        assert slips.names == names and slips.labels.tolist() == [3, 3, 7, 7, -1, -1]
        assert list(slips.problems) == [2, 5]
        assert "broken" in slips.problems[2] and "not a picture" in slips.problems[5]


def test_a_problem_scores_as_wrong(folder):
    Path("sets/unlabelled").mkdir()
    assert score_sets(folder.parent, lambda images: np.full(len(images), 7)) == {"mine": (1, 4)}


def test_nothing_readable_is_refused():
    Image.new("1", (10000, 10000)).save("huge.png")
    Path("damaged.jpg").write_text("not a picture")
    Path("empty").mkdir()
    for name, cause in {
        "huge.png": "too large",
        "damaged.jpg": "not a picture",
        "empty": "holds no files",
        ".": "holds no picture",
    }.items():
        with pytest.raises(UserError, match=f"^{name}: {cause}"):
            read_slips(name)
