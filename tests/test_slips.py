"""Any set of images, written in any supported form, reads back equal."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import write_idx
from PIL import Image

from digitkit.errors import UserError
from digitkit.files import images as limits
from digitkit.minister import slip_text
from digitkit.minister.slips import read_slips

PIXELS = [f"pixel{index}" for index in range(784)]


def random_slips(seed):
    rng = np.random.default_rng(seed)
    count = [1, 2, 12, 37][seed % 4]
    images = rng.integers(0, 256, (count, 28, 28)) * (rng.random((count, 28, 28)) < 0.2)
    images[:, [0, -1], :2] = images[:, [0, -1], -2:] = 0
    return images.astype(np.uint8), rng.integers(0, 10, count), rng


def write_parquet(path, images, labels):
    def png(image):
        buffer = io.BytesIO()
        Image.fromarray(image).save(buffer, "PNG")
        return {"bytes": buffer.getvalue(), "path": None}

    pd.DataFrame({"image": list(map(png, images)), "label": labels}).to_parquet(path)


def check(path, images, labels=None):
    slips = read_slips(Path(path))
    assert np.array_equal(slips.images[:, 0], images)
    assert slips.labels is None if labels is None else np.array_equal(slips.labels, labels)
    return slips.notes


@pytest.mark.parametrize("seed", range(60))
def test_kattis_text(seed, monkeypatch):
    images, _, rng = random_slips(seed)
    monkeypatch.setattr(slip_text, "BLOCK", int(rng.integers(9000, 20000)))
    gap, end = rng.choice([" ", "\t", ",", ", ", "  "]), rng.choice(["\n", "\r\n", "\r", " \n\n"])
    form = ["{:d}".format, "{:.1f}".format, lambda v: f"{v / 255:.5f}", "{:e}".format][
        rng.integers(4)
    ]
    values, width = list(map(form, images.ravel().tolist())), rng.choice([1, 28, 100, 784, 10**6])
    lines = [gap.join(values[start : start + width]) for start in range(0, len(values), width)]
    start = rng.choice(["", "\ufeff"]) + rng.choice(["", end, f"{len(images)}{end}"])
    Path("slips.in").write_bytes((start + end.join(lines) + rng.choice(["", end])).encode())
    assert "Kattis expects" in check("slips.in", images)[-1]


@pytest.mark.parametrize("seed", range(80))
def test_csv(seed):
    images, labels, rng = random_slips(seed)
    header, index, unit, dark, named = rng.random(5) < 0.5
    pixels = (255 - images if dark else images).reshape(-1, 784)
    frame = pd.DataFrame(pixels / 255 if unit else pixels, columns=PIXELS if named else None)
    place = [None, 0, 784][rng.integers(3)]
    index = index and (header or place is not None or len(images) > 10)  # else it could be labels
    if place is not None:
        labels[0] = 7  # or a column of zeros could be a corner pixel
        frame.insert(place, "label", labels)
    sep, decimal = [(",", "."), (";", "."), (";", ","), ("\t", ".")][rng.integers(4)]
    frame.to_csv(
        "slips.csv",
        header=bool(header),
        index=index,
        sep=sep,
        decimal=decimal,
        quoting=int(rng.integers(3)),
    )
    notes = " ".join(check("slips.csv", images, None if place is None else labels))
    assert ("scaled" in notes, "inverted" in notes) == (unit, dark)


def test_named_columns_in_any_order():
    images, labels, _ = random_slips(2)
    frame = pd.DataFrame(images.reshape(-1, 784), columns=PIXELS).assign(label=labels)
    frame.sort_index(axis=1).to_csv("slips.csv")  # label, pixel0, pixel1, pixel10, ...
    check("slips.csv", images, labels)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", [(784,), (28, 28), (1, 28, 28), (28, 28, 1)])
def test_arrays(seed, shape):
    images, labels, _ = random_slips(seed)
    for array in (images, images / 255, 255.0 - images, np.asfortranarray(images, dtype=">i4")):
        np.save("slips.npy", array.reshape(-1, *shape))
        check("slips.npy", images)
        np.savez_compressed("slips.npz", x=array.reshape(-1, *shape), y=labels[:, None])
        check("slips.npz", images, labels)


@pytest.mark.parametrize("seed", range(4))
def test_idx_and_parquet(seed):
    images, labels, _ = random_slips(seed)
    write_idx(Path("a-images-idx3-ubyte"), images)
    check("a-images-idx3-ubyte", images)
    write_idx(Path("b-images-idx3-ubyte.gz"), images)
    write_idx(Path("b-labels-idx1-ubyte.gz"), labels)
    check("b-images-idx3-ubyte.gz", images, labels)
    write_parquet("slips.parquet", images, labels)
    check("slips.parquet", images, labels)


def test_all_of_mnist_passes_untouched(mnist):
    np.save("slips.npy", mnist.images)
    assert check("slips.npy", mnist.images[:, 0]) == []


ROW = "0 " * 783


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        (f"{ROW}0\n{ROW}", "slip 2 has 783 of its 784"),
        (f"{ROW}0 0", "slip 2 has 1 of its 784"),
        (f"5\n{ROW}0", "count 5, but holds 1"),
        (f"{ROW}0\n{ROW}256", "image 2, row 28, column 28: the value 256"),
        (f"-1 {ROW}", "image 1, row 1, column 1: the value -1"),
        (f"{ROW}nan", "the value nan"),
        (f"{ROW}0\n\n{ROW}oops", "line 3: 'oops'"),
        (f"oops {ROW}\n{ROW}0", "line 1: 'oops'"),
        (f"{ROW}0.5\n{ROW}200", "mixed scales"),
        (f"1 {ROW}0\n2 {ROW}0\n{ROW}0", "line 3: 784 values"),
        (f"1 {ROW}2\n3 {ROW}4", "785 columns that could be pixels"),
        (",".join(PIXELS), "no slips"),
        (",".join(['"0,5"'] * 784), "decimal marks"),
        (",".join(["label", *PIXELS]) + f"\n12 {ROW}0", "label 1 is 12"),
    ],
    ids=lambda value: value[-20:],
)
def test_refusals_name_the_place(text, cause):
    Path("slips.in").write_text(text)
    with pytest.raises(UserError, match=rf"^slips\.in: .*{cause}"):
        read_slips(Path("slips.in"))


def test_nothing_is_unpickled():
    class Trap:
        def __reduce__(self):
            return Path("sprung").touch, ()

    np.save("slips.npy", np.array([Trap()]))
    np.savez("slips.npz", images=np.array([Trap()]))
    for name in ("slips.npy", "slips.npz"):
        with pytest.raises(UserError, match="Object arrays"):
            read_slips(Path(name))
    assert not Path("sprung").exists()


def test_too_many_slips(monkeypatch):
    monkeypatch.setattr(limits, "MAX_IMAGES", 10)
    images, labels, _ = random_slips(2)
    np.save("a.npy", images)
    np.savetxt("b.in", images.reshape(-1, 28))
    write_idx(Path("c.gz"), images)
    write_parquet("d.parquet", images, labels)
    for name in ("a.npy", "b.in", "c.gz", "d.parquet"):
        with pytest.raises(UserError, match="too large"):
            read_slips(Path(name))
