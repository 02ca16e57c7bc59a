"""A misnamed file never means practice data."""

import shutil
import zipfile
from pathlib import Path

import pytest
from conftest import write_kattis, write_panda

from digitkit.errors import UserError
from digitkit.minister import data as minister
from digitkit.panda import data as panda


@pytest.fixture
def data(panda_data):
    return Path(shutil.copytree(panda_data, "data"))


@pytest.mark.parametrize(
    ("train", "test"),
    [("Train_Data.ZIP", "test_data.zip"), ("Copy of train_data.zip", "x"), ("test", "train.zip")],
)
def test_panda_files_are_known_by_their_content(data, panda_data, train, test):
    (data / "train_data.zip").rename(data / train)
    (data / "test_data.npz").rename(data / test)
    found = panda.load_data()
    assert found.fingerprint == panda.load_data(panda_data).fingerprint
    assert found.test and not found.practice and not found.unused


def test_a_zipped_test_file_is_read(data):
    with zipfile.ZipFile(data / "test_data.zip", "w") as archive:
        archive.write(data / "test_data.npz", "test_data.npz")
    (data / "test_data.npz").unlink()
    assert len(panda.load_data().test[2]) == 8


def test_identical_copies_are_no_rivals_but_different_ones_are(data, scanners):
    shutil.copy(data / "train_data.zip", data / "train_data (1).zip")
    assert panda.load_data().test
    shutil.copy(write_panda("other", scanners[1]) / "train_data.zip", data / "new.zip")
    with pytest.raises(UserError, match="holds both"):
        panda.load_data()


@pytest.mark.parametrize("name", ["testdata (1).in", "testdata.in.txt", "minister/testdata.in"])
def test_slips_are_known_by_their_content(data, mnist, name):
    write_kattis(data / name, mnist.images[:5])
    shutil.copy(data / name, data / name.replace("testdata", "copy"))
    assert len(minister.load_data().slips.images) == 5


def test_a_table_is_no_rival_to_the_slips(mnist):
    write_kattis("data/testdata.in", mnist.images[:5])
    write_kattis("data/mnist_train.csv", mnist.images[5:9])
    data = minister.load_data()
    assert len(data.slips.images) == 5 and data.unused == "mnist_train.csv"


def test_a_folders_name_makes_no_practice_data(data):
    assert not panda.load_data(data.rename("practice data")).practice


def test_the_other_scripts_files_are_no_obstacle(data, mnist):
    (data / "pre_judging_script.py").touch()
    (data / "README.md").touch()
    assert minister.load_data().slips_file is None
    for name in ("train_data.zip", "test_data.npz"):
        (data / name).unlink()
    write_kattis(data / "testdata.in", mnist.images[:5])
    assert panda.load_data(test=()).practice


@pytest.mark.parametrize("script", [panda, minister])
def test_a_file_that_cannot_be_placed_stops_a_practice_run(script):
    Path("data").mkdir()
    Path("data/download.rar").write_bytes(b"Rar!")
    with pytest.raises(UserError, match=r"cannot place download\.rar"):
        script.load_data()


def test_it_is_named_when_the_real_files_are_there(data):
    (data / "labels.csv").write_text("id,label")
    assert panda.load_data().notes == ["Not used: labels.csv."]


def test_a_damaged_file_under_its_usual_name_is_an_error(data):
    (data / "test_data.npz").write_bytes((data / "test_data.npz").read_bytes()[:999])
    with pytest.raises(UserError, match=r"test_data\.npz: .*not a zip"):
        panda.load_data()
