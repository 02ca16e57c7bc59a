"""Any set of images, written in any supported form, reads back equal."""

import bz2
import functools
import gzip
import io
import json
import lzma
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest
import torch
from conftest import ROOT, write_idx
from PIL import Image

from digitkit.errors import UserError
from digitkit.files import images as limits
from digitkit.files.mnist import load_mnist
from digitkit.files.unpacking import looks_like_kattis_text
from digitkit.minister import slip_text
from digitkit.minister.slips import read_slips

PIXELS = [f"pixel{index}" for index in range(784)]


@functools.cache
def mnist_test():
    return load_mnist("test")


def random_slips(seed):
    rng = np.random.default_rng(seed)
    count = [1, 2, 12, 37][seed % 4]
    images, labels = mnist_test().take(rng.integers(10_000, size=count))
    return images[:, 0], labels, rng


def write_parquet(path, images, labels):
    def png(image):
        buffer = io.BytesIO()
        Image.fromarray(image).save(buffer, "PNG")
        return {"bytes": buffer.getvalue(), "path": None}

    pd.DataFrame({"image": list(map(png, images)), "label": labels}).to_parquet(path)


def check(path, images, labels=None):
    slips = read_slips(path)
    assert np.array_equal(slips.images[:, 0], images)
    assert slips.labels is None if labels is None else np.array_equal(slips.labels, labels)
    assert slips.problems == {}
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
    check("slips.in", images)
    assert looks_like_kattis_text(Path("slips.in"))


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


def table(images, labels):
    frame = pd.DataFrame(images.reshape(-1, 784), columns=PIXELS)
    return pd.concat([pd.Series(labels, name="label"), frame], axis=1)


def beside(frame, **columns):
    return pd.concat([pd.DataFrame(columns, frame.index), frame], axis=1)


def csv_text(frame, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def records(frame):
    return [{"label": row[0], "pixels": row[1:]} for row in frame.to_numpy().tolist()]


LABELLED_TEXT = {
    "title": lambda frame: "My slips, 2nd try,,,\n,,,\n" + csv_text(frame),
    "title, no header": lambda frame: "Slips\n2026\n" + csv_text(frame, header=False),
    "comments": lambda frame: "# by me\n" + csv_text(frame) + "# the end\n",
    "header as a comment": lambda frame: "# " + csv_text(frame),
    "code fence": lambda frame: f"```csv\n{csv_text(frame)}```\n",
    "sep line": lambda frame: "sep=;\n" + csv_text(frame, sep=";"),
    "units row": lambda frame: csv_text(frame).replace("\n", "\n" + "-," * 784 + "-\n", 1),
    "empty rows": lambda frame: csv_text(frame) + "," * 784 + "\n \n",
    "trailing commas": lambda frame: csv_text(frame).replace("\n", ",\n"),
    "padded": lambda frame: csv_text(frame).replace(",", ", "),
    "aligned": lambda frame: frame.to_string(),
    "text column": lambda frame: csv_text(beside(frame, who='Åsa, "Å"\nB')),
    "text column, no header": lambda frame: csv_text(beside(frame, file="a.png"), header=False),
    "ids with #": lambda frame: csv_text(beside(frame, id="#12")),
    "unknown columns": lambda frame: csv_text(beside(frame, fold=3, predicted_label=1)),
    "reversed": lambda frame: csv_text(beside(frame, **{"": 5}).iloc[:, ::-1]),
    "row names of R": lambda frame: csv_text(frame, index=True, index_label=False),
    "one-hot": lambda frame: csv_text(
        beside(frame[PIXELS], **{f"label_{d}": 1 * (frame.label == d) for d in range(10)})
    ),
    "JSON arrays": lambda frame: json.dumps(
        {"about": "mine", "x": frame[PIXELS].to_numpy().tolist(), "y": frame.label.tolist()}
    ),
    "JSON records": lambda frame: json.dumps(records(frame), indent=1),
    "JSON lines": lambda frame: "\n".join(map(json.dumps, records(frame))),
    "JSON of pandas": lambda frame: frame.to_json(),
}


@pytest.mark.parametrize("form", LABELLED_TEXT)
def test_tables_as_people_save_them(form):
    images, labels, _ = random_slips(2)
    Path("slips.txt").write_text(LABELLED_TEXT[form](table(images, labels)), "utf-8")
    check("slips.txt", images, labels)
    assert not looks_like_kattis_text(Path("slips.txt"))


XY = [f"x{x}_y{y}" for y in range(28) for x in range(28)]
UNLABELLED_TEXT = {
    "list": lambda x: str(x.tolist()),
    "list of scalars": lambda x: str([list(row) for row in x.reshape(-1, 784)]),
    "NumPy's str": lambda x: np.array2string(x, threshold=10**6),
    "NumPy's repr": lambda x: (
        f"array({np.array2string(x, separator=', ', threshold=10**6)}, dtype=uint8)"
    ),
    "title": lambda x: "12 slips of mine\n" + " ".join(map(str, x.ravel())),
    "a slip a column": lambda x: csv_text(pd.DataFrame(x.reshape(-1, 784).T), header=False),
    "the same, by pandas": lambda x: pd.DataFrame(x.reshape(-1, 784).T).to_csv(),
    "x before y": lambda x: csv_text(pd.DataFrame(x.reshape(-1, 784), columns=XY)),
    "fold is no label": lambda x: csv_text(table(x, range(12)).rename(columns={"label": "fold"})),
    "empty labels": lambda x: csv_text(table(x, [None] * 12)),
    "labels of -1": lambda x: csv_text(table(x, [-1] * 12)),
    "quoted decimal commas": lambda x: csv_text(table(x / 255, [None] * 12), decimal=","),
}


@pytest.mark.parametrize("form", UNLABELLED_TEXT)
def test_text_without_labels(form):
    images, _, _ = random_slips(2)
    Path("slips.txt").write_text(UNLABELLED_TEXT[form](images), "utf-8")
    check("slips.txt", images)


def test_a_table_in_many_blocks(monkeypatch):
    images, labels, _ = random_slips(3)
    monkeypatch.setattr(slip_text, "BLOCK", 12_000)
    Path("slips.csv").write_text(csv_text(table(images, labels)) + ("," * 784 + "\n") * 50)
    check("slips.csv", images, labels)


def test_some_labels_missing():
    images, _, _ = random_slips(1)
    table(images, [None, 4]).to_csv("slips.csv")
    check("slips.csv", images, [-1, 4])


def zipped(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/testdata.in", content)
        archive.writestr("__MACOSX/data/._testdata.in", "litter")
    return buffer.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress, zipped])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_content_tells_compression_and_encoding(pack, encoding):
    images, labels, _ = random_slips(1)
    Path("stream.gz").write_bytes(pack(" ".join(map(str, images.ravel())).encode(encoding)))
    check("stream.gz", images)
    assert looks_like_kattis_text(Path("stream.gz"))
    text = "Åsas lappar\n" + csv_text(table(images / 255, labels))
    Path("table").write_bytes(pack(text.encode(encoding)))
    check("table", images, labels)


def test_other_files_are_not_kattis_text():
    images, labels, _ = random_slips(2)
    np.save("a.npy", images)
    np.savez("b.npz", x=images)
    write_idx(Path("c.gz"), images)
    Image.fromarray(images[0]).save("d.png")
    pd.DataFrame(images.reshape(-1, 784)).to_csv("e.csv")
    table(images, labels).to_csv("f.csv", header=False, index=False)
    Path("README").write_text("Put testdata.in here. " * 500)
    Path("empty").touch()
    Path("cut.gz").write_bytes(gzip.compress(b"0 " * 784)[:15])
    for path in [*Path().iterdir(), Path(), Path("nowhere")]:
        assert not looks_like_kattis_text(path), path


def test_keras_file_gives_its_test_part():
    (x_train, y_train, _), (x_test, y_test, _) = random_slips(3), random_slips(2)
    np.savez("mnist.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
    assert "test part" in check("mnist.npz", x_test, y_test)[0]


def test_more_shapes_and_labels():
    images, labels, _ = random_slips(2)
    rows = images.reshape(-1, 784)
    np.savez("one-hot.npz", rows, np.eye(10)[labels])
    np.savez("strings.npz", data=rows, target=labels.astype(str), target_names=np.arange(10))
    np.save("table.npy", np.c_[labels, rows])
    for name in ("one-hot.npz", "strings.npz", "table.npy"):
        check(name, images, labels)
    for array in (rows.T, np.moveaxis(images, 0, 2), images[..., None].repeat(3, 3)):
        np.save("slips.npy", array)
        check("slips.npy", images)


def test_ambiguous_files_name_the_cause():
    images, labels, _ = random_slips(2)
    np.savez("two.npz", a=images, b=images)
    np.savez("labels.npz", x=images, y=labels, target=labels)
    np.savez("soft.npz", x=images, y=np.full((12, 10), 0.1))
    np.save("features.npy", np.random.default_rng(0).random((50, 100)))
    beside(table(images, labels), digit=1).to_csv("labels.csv")
    table(images, labels).iloc[:, :-1].to_csv("cut.csv", header=False, index=False)
    Path("shortened.txt").write_text(str(torch.from_numpy(images)))
    with zipfile.ZipFile("both.zip", "w") as archive:
        archive.write("cut.csv")
        archive.write("labels.csv")
    for name, cause in {
        "two.npz": "one array of images, but holds: a, b",
        "labels.npz": "y and target could each be the labels",
        "soft.npz": "not one-hot",
        "features.npy": "not a set of square images",
        "labels.csv": "digit and label could each be the label",
        "cut.csv": "a column of pixels is missing",
        "shortened.txt": "values left out",
        "both.zip": "unzip it and name one file",
    }.items():
        with pytest.raises(UserError, match=cause):
            read_slips(name)


def test_parquet_is_measured_unpacked(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10**6)
    cells = [{"bytes": bytes(10**4)}] * 200  # stored once
    pyarrow.parquet.write_table(pyarrow.table({"image": cells}), "slips.parquet")
    with pytest.raises(UserError, match="too large"):
        read_slips("slips.parquet")


def test_import_stays_light():
    slow = {"pandas", "pyarrow", "scipy", "skimage", "pillow_heif"}
    code = f"import sys, digitkit.minister.slips; print(sys.modules.keys() & {slow})"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert printed.strip() == "set()"


ROW = "0 " * 783
HEADER = " ".join(["label", *PIXELS]) + "\n"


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
        (f"{HEADER}12 {ROW}0", "label 1 is 12,"),
        (f"{HEADER}1 {ROW}0\n#DIV/0! {ROW}0", "line 3, column 1: '#DIV/0!'"),
        (f"{HEADER}1 {ROW}n/a", "line 2, column 785: 'n/a'"),
        (f"{HEADER}1 0 0 0", "line 2: 4 values, but the header names 785"),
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


def test_a_spreadsheet_is_named_as_one():
    with zipfile.ZipFile("slips.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "")
        archive.writestr("docProps/thumbnail.jpeg", "")
    with pytest.raises(UserError, match="save it as CSV"):
        read_slips("slips.xlsx")
