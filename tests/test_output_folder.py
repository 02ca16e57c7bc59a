"""The output folder's files always belong together, whatever happens to a run."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import command, files, report, run, write_kattis, write_panda
from PIL import Image

import solution_mnist as minister
import solution_panda as panda
from digitkit.errors import UserError
from digitkit.files.outputs import Output, to_csv

FAST = ["--recipe", "quick", "--epochs", 1]
PANDA, MNIST = Path("out/panda"), Path("out/mnist")
posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and pipes")


@pytest.fixture(scope="module")
def made(tmp_path_factory, panda_data, mnist_data, mnist):
    out = tmp_path_factory.mktemp("made")
    slips = write_kattis(out / "testdata.in", mnist.images[5000:5200])
    run("panda", *FAST, "--data", panda_data, "--out", out / "panda")
    run("mnist", *FAST, "--data", mnist_data, "--slips", slips, "--out", out / "mnist")
    return out


@pytest.fixture
def submitted(made):
    """Both default folders hold a real submission."""
    shutil.copytree(made, "out")
    return files(PANDA), files(MNIST)


@pytest.mark.parametrize("out", [[], ["--out", PANDA]])
@pytest.mark.parametrize(
    ("flags", "aside"),
    [
        (["--task", 1, *FAST, "--folds", 2], "validation"),
        (["--task", 1, *FAST, "--final", 0], "validation"),
        (["--task", 1, *FAST, "--folds", 2, "--sweep", "4,4"], "sweep"),
        (["--judge", PANDA / "submission.zip"], "judge"),
    ],
)
def test_other_panda_runs_step_aside(submitted, panda_data, call, flags, aside, out):
    call(panda, *flags, *out, "--data", panda_data)
    assert files(PANDA) == submitted[0] and report(PANDA / aside)["kind"] == aside


def test_an_empty_out_gets_the_files_directly(panda_data, call):
    call(
        panda,
        "--task",
        1,
        *FAST,
        "--folds",
        2,
        "--sweep",
        "4,4",
        "--data",
        panda_data,
        "--out",
        "o",
    )
    assert {"sweep_sub1.csv", "sweep_sub1.png", "report.json"} <= set(files("o"))
    call(panda, "--task", 1, *FAST, "--final", 0, "--data", panda_data, "--out", "o")
    assert "sweep_sub1.csv" not in files("o") and list(Path("o").glob("previous/*/sweep_sub1.csv"))


def test_practice_never_displaces_a_real_submission(submitted, mnist_data, call):
    call(panda, "--task", 1, *FAST)
    call(minister, *FAST, "--data", mnist_data)
    assert (files(PANDA), files(MNIST)) == submitted
    assert (
        report(PANDA / "practice")["practice"] and report(MNIST / "practice")["slips"]["practice"]
    )


def test_photos_and_validation_leave_the_kattis_program(submitted, mnist_data, mnist, call):
    Path("photos").mkdir()
    Image.fromarray(255 - mnist.images[0, 0]).resize((99, 99)).save("photos/a.png")
    call(minister, "--model", MNIST / "model.pt", "--slips", "photos", "--data", mnist_data)
    call(minister, *FAST, "--final", 0, "--data", mnist_data, "--out", MNIST)
    assert files(MNIST) == submitted[1]
    assert "predictions.csv" in files(MNIST / "slips") and "errors.png" in files(
        MNIST / "validation"
    )


def test_a_saved_model_stays_beside_its_new_program(submitted, mnist_data, mnist, call):
    slips = write_kattis("new.in", mnist.images[6000:6100])
    printed = call(minister, "--model", MNIST / "model.pt", "--slips", slips, "--data", mnist_data)
    assert files(MNIST)["model.pt"] == submitted[1]["model.pt"]
    assert report(MNIST)["slips"]["count"] == 100
    old = json.loads(submitted[1]["report.json"])["accuracy"]
    assert f"earlier submission scored {100 * old:.2f} %" in printed


def test_a_model_never_pairs_with_one_of_other_data_and_nothing_is_lost(submitted, scanners, call):
    printed = call(panda, "--task", 1, *FAST, "--data", write_panda("other", *scanners[::-1]))
    assert not {"submission.zip", "model_sub2.pt", "mistakes_sub2.png"} & set(files(PANDA))
    assert list(report(PANDA)["tasks"]) == ["1"]
    (kept,) = PANDA.glob("previous/*")
    assert files(kept) == submitted[0] and str(kept) in printed
    total = json.loads(submitted[0]["report.json"])["total_points"]
    assert f"earlier submission scored {total} / 100" in printed


def test_a_total_never_mixes_two_test_files(submitted, scanners, call):
    train, test = scanners
    other = write_panda("other", train, [scanner.take(slice(30)) for scanner in test])
    printed = call(panda, "--task", 1, *FAST, "--data", other)
    assert "submission.zip" in files(PANDA) and report(PANDA)["total_points"] is None
    assert "different test files" in printed


def test_a_second_run_on_the_folder_is_refused(submitted, panda_data, attempt):
    with Output(PANDA, []):
        assert "another run" in attempt(panda, *FAST, "--data", panda_data).error
    assert files(PANDA) == submitted[0]


@pytest.mark.parametrize("fitting", range(3))
def test_a_full_disk_changes_nothing(monkeypatch, fitting):
    names = ["model.pt", "submission.py", "report.json"]
    with Output(Path("o"), names) as out:
        out.write({"model.pt": b"old"}, {"of": "old"})
    before, write, room = files("o"), Path.write_bytes, iter(range(fitting))

    def write_or_fail(path, content):
        write(path, content[:2])
        if next(room, None) is None:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_or_fail)
    with Output(Path("o"), names) as out, pytest.raises(UserError, match="No space left"):
        out.write({"model.pt": b"new", "submission.py": "new"}, {"of": "new"})
    assert files("o") == before


def test_ctrl_c_waits_until_the_files_are_in_place(monkeypatch):
    replace = Path.replace

    def replace_and_press(path, target):
        signal.raise_signal(signal.SIGINT)
        replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_and_press)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with Output(Path("o"), []) as out, pytest.raises(KeyboardInterrupt):
        out.write({"model.pt": b"new"}, {"of": "new"})
    signal.signal(signal.SIGINT, before)
    assert set(files("o")) == {"model.pt", "report.json"}


def press_ctrl_c(flags, ready):
    """As a terminal does: to the script and all of its processes."""
    with subprocess.Popen(
        command("mnist", *flags),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not ready() and process.poll() is None:
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGINT)
        error = process.communicate()[1]
    assert (process.returncode, error) == (130, "Interrupted. What had finished is kept.\n")


@posix
@pytest.mark.parametrize("seconds", [0.6, 3])  # about when it imports, and when its processes do
def test_early_ctrl_c_is_one_line(mnist_data, seconds):
    moment = time.monotonic() + seconds
    press_ctrl_c(["--data", mnist_data, "--epochs", 500], lambda: time.monotonic() > moment)
    assert not files(MNIST)


@posix
def test_ctrl_c_leaves_a_whole_submission_of_the_finished_members(mnist_data):
    flags = ["--data", mnist_data, "--members", 500, "--epochs", 1]
    press_ctrl_c(flags, (MNIST / "model.pt").exists)
    members = torch.load(MNIST / "model.pt", weights_only=True)["members"]
    assert 1 <= len(members) == report(MNIST)["settings"][
        "members"
    ] < 500 and "submission.py" in files(MNIST)


@posix
def test_a_closed_pipe_is_silent_and_loses_no_model(panda_data):
    flags = ["--task", 1, *FAST, "--data", panda_data]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command("panda", *flags), **pipes) as process:
        while not process.stdout.readline().strip().endswith("pen."):
            assert process.poll() is None
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 1)
    assert "model_sub1.pt" in files(PANDA) and "test" in report(PANDA)["tasks"]["1"]


def test_csv_keeps_names_as_text_and_numbers_as_numbers():
    rows = [["=1+1", -0.5], [" @å", np.int64(3)], ["a,b", None]]
    assert (
        to_csv(["name", "x"], rows).decode("utf-8-sig") == "name,x\n'=1+1,-0.5\n' @å,3\n\"a,b\",\n"
    )
