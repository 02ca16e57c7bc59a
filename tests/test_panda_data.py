import itertools
import shutil
import zipfile

import numpy as np
import pytest
from conftest import npy, write_panda

from digitkit.errors import UserError
from digitkit.files import images as limits
from digitkit.files.images import fingerprint
from digitkit.panda.data import load_data
from digitkit.panda.practice import practice_set

LAYOUTS = [
    lambda x: x,
    lambda x: x.transpose(0, 2, 3, 1),
    lambda x: x[:, 0] if x.shape[1] == 1 else x,
]
SCALES = [lambda x: x, lambda x: x / 255, lambda x: x.astype(np.float32), lambda x: x.astype(int)]


def content(path):
    data = load_data(path)
    return data.fingerprint, fingerprint(data.test[1] + data.test[2])


@pytest.mark.parametrize(("layout", "scale"), list(itertools.product(LAYOUTS, SCALES)))
def test_every_array_form_reads_the_same(tmp_path, scanners, panda_data, layout, scale):
    write_panda(tmp_path, *scanners, lambda x: scale(layout(x)), lambda y: y[:, None].astype(float))
    assert content(tmp_path) == content(panda_data)


def test_every_folder_form_reads_the_same(tmp_path, scanners, panda_data):
    clean = content(panda_data)
    assert content(panda_data / "train_data.zip") == clean

    inner = write_panda(tmp_path / "download" / "panda", *scanners, prefix="train_data/")
    with zipfile.ZipFile(inner / "train_data.zip", "a") as archive:
        archive.writestr("__MACOSX/train_data/subtask1/._scanner1_X.npy", b"litter")
    (inner / "test_data.npz").rename(inner / "test_data")
    assert content(tmp_path) == clean
    shutil.unpack_archive(inner / "train_data.zip", inner)
    assert content(tmp_path) == clean
    (inner / "train_data.zip").unlink()
    assert content(tmp_path) == clean


def test_two_data_sets_are_ambiguous(tmp_path, scanners):
    write_panda(tmp_path / "a", scanners[0])
    write_panda(tmp_path / "b", scanners[1])
    with pytest.raises(UserError, match="holds both"):
        content(tmp_path)


@pytest.mark.parametrize(
    ("images", "labels", "cause"),
    [
        (lambda x: x.astype(object), lambda y: y, "Object arrays cannot be loaded"),
        (lambda x: x * 2.0, lambda y: y, "outside the range"),
        (lambda x: x[..., 1:], lambda y: y, "not a set of 28 x 28"),
        (lambda x: x, lambda y: y + 1, "not a digit"),
        (lambda x: x, lambda y: y[1:], "there are 100 images"),
    ],
)
def test_bad_arrays_are_refused(tmp_path, scanners, images, labels, cause):
    write_panda(tmp_path, scanners[0], None, images, labels)
    with pytest.raises(UserError, match=rf"train_data\.zip.*scanner1.*{cause}"):
        content(tmp_path)


def test_a_zip_that_expands_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10**5)
    with zipfile.ZipFile(tmp_path / "train_data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("subtask1/scanner1_X.npy", npy(np.zeros((200, 28, 28), np.uint8)))
    with pytest.raises(UserError, match="too large"):
        content(tmp_path)


def test_practice_set_has_the_contests_shape():
    train, test = practice_set("plain", 0)
    assert [x.shape for x, _ in train] == [(500, 3 if n == 3 else 1, 28, 28) for n in range(8)]
    assert [len(y) for _, y in test] == [2000] * 8
    assert np.array_equal(train[0].images, 255 - train[1].images)
    for known, unseen in zip(train, test, strict=True):
        assert not {x.tobytes() for x in known.images} & {x.tobytes() for x in unseen.images}
    assert fingerprint(practice_set("plain", 0, with_test=False)[0]) == fingerprint(train)
    assert fingerprint(practice_set("plain", 1, with_test=False)[0]) != fingerprint(train)
