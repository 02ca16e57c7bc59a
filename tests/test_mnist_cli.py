import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import command, run
from PIL import Image

import solution_mnist as minister
from digitkit.files.images import fingerprint
from digitkit.files.mnist import load_mnist
from digitkit.files.outputs import Output

OUT = Path("out/mnist")


def report(folder=OUT):
    return json.loads((folder / "report.json").read_text())


def printed_digits(folder=OUT):
    return subprocess.check_output([sys.executable, folder / "submission.py"], text=True).strip()


@pytest.fixture(scope="module")
def solved(tmp_path_factory, mnist_data):
    out = tmp_path_factory.mktemp("out")
    return out, run("mnist", "--data", mnist_data, "--out", out, "--members", 2, "--epochs", 5)


@pytest.fixture
def read(solved, mnist_data, call):
    """Predict slips with the saved model."""

    def read(slips, *flags):
        if isinstance(slips, np.ndarray):
            np.save("slips.npy", slips)
            slips = "slips.npy"
        status, printed = call(
            minister,
            "--data",
            mnist_data,
            "--model",
            solved[0] / "model.pt",
            "--slips",
            slips,
            *flags,
        )
        assert status == 0
        return printed

    return read


def test_embedded_mnist_is_whole():
    train, test = load_mnist("train"), load_mnist("test")
    assert (len(train.labels), len(test.labels)) == (60000, 10000)
    assert (int(train.images.sum()), int(test.images.sum())) == (1567298545, 264923200)


def test_learns_and_marks_practice_slips(solved):
    out, printed = solved
    assert report(out)["accuracy"] > 0.93 and "member 2" in printed
    assert "not for submitting" in printed
    assert "not for submitting" in (out / "submission.py").read_text().splitlines()[0]
    table = pd.read_csv(out / "predictions.csv")
    chances = table[[f"p{digit}" for digit in range(10)]].to_numpy()
    assert printed_digits(out) == "".join(map(str, table.digit))
    assert np.array_equal(np.argsort(-chances)[:, :2], table[["digit", "runner_up"]])
    assert np.allclose(chances.max(1), table.confidence) and np.allclose(
        chances.sum(1), 1, atol=1e-4
    )
    assert torch.load(out / "model.pt", weights_only=True)["format_version"] == 1


def test_saved_model_reads_kattis_text_as_the_run_did(solved, read, mnist):
    np.savetxt("testdata.in", mnist.images[2000:2500].reshape(-1, 28), fmt="%d")
    assert "Kattis expects 10 000" in read("testdata.in")
    assert printed_digits() == printed_digits(solved[0])
    assert (OUT / "submission.py").read_text().startswith("print(")


def test_format_1_still_opens(mnist, call):
    """tests/model_format_1.pt is a released format: never write it again."""
    np.savez("slips.npz", images=mnist.images[-200:], labels=mnist.labels[-200:])
    call(minister, "--model", Path(__file__).parent / "model_format_1.pt", "--slips", "slips.npz")
    assert report()["results"]["ensemble"]["slips_accuracy"] > 0.9


def test_same_seed_same_model_and_the_old_one_is_kept(mnist_data, call):
    for seed in (0, 0, 1):
        call(minister, "--data", mnist_data, "--recipe", "quick", "--epochs", 1, "--seed", seed)
    first, second = (path.read_bytes() for path in OUT.glob("previous/*/model.pt"))
    assert first == second != (OUT / "model.pt").read_bytes()
    assert len(list(OUT.glob("previous/*/submission.py"))) == 2


def test_validation_run_exports_nothing(mnist_data, call):
    _, printed = call(
        minister,
        "--data",
        mnist_data,
        "--recipe",
        "writeup",
        "--epochs",
        3,
        "--members",
        1,
        "--final",
        0,
    )
    assert "validation accuracy" in printed and report()["accuracy"] > 0.3
    assert sorted(path.name for path in OUT.iterdir()) == ["errors.png", "report.json"]


def test_parquet_mnist_is_the_same_data(mnist, call):
    from test_slips import write_parquet

    parts = {"train": mnist.take(slice(50)), "test": mnist.take(slice(50, 70))}
    Path("data").mkdir()
    for name, digits in parts.items():
        write_parquet(Path(f"data/{name}.parquet"), digits.images[:, 0], digits.labels)
    call(minister, "--recipe", "quick")
    assert report()["fingerprint"] == fingerprint(parts.values())
    Path("data/test.parquet").unlink()
    assert "half of MNIST" in call(minister)[1]


def test_baselines_read_the_slips(mnist_data, mnist, call):
    np.savez("slips.npz", x=mnist.images[3000:3300], y=mnist.labels[3000:3300])
    _, printed = call(
        minister,
        "--data",
        mnist_data,
        "--recipe",
        "quick",
        "--epochs",
        2,
        "--baselines",
        "--slips",
        "slips.npz",
    )
    random, *others = [row["slips_accuracy"] for row in report()["results"].values()]
    assert random < 0.2 and len(others) == 5 and min(others) > 0.7
    assert "kNN agrees" in printed and len(pd.read_csv(OUT / "baselines.csv")) == 300


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda x: x, "Yes"),
        (lambda x: 255 - x, "Yes"),
        (lambda x: x[:10], "Too few"),
        (lambda x: np.roll(x, 3, axis=3), "No"),
        (lambda x: x.transpose(0, 1, 3, 2), "No"),
        (lambda x: np.maximum(x, np.random.default_rng(0).integers(0, 60, x.shape)), "No"),
        (lambda x: x * 0, "No"),
    ],
)
def test_shift_verdict(read, mnist, change, verdict):
    slips = np.concatenate([mnist.images[2500:3500], mnist.images[:2]])  # two training images
    assert f"Verdict: {verdict}" in read(change(slips))
    assert verdict != "Yes" or report()["shift"]["duplicates"] == {"train": 2, "test": 0}


def test_training_images_are_no_fair_slips(read, mnist):
    assert "Verdict: No" in read(mnist.images[:500])


def test_picture_names_stay_text_and_in_natural_order(read, mnist):
    Path("photos").mkdir()
    for index, name in enumerate(["2.png", "10.png", "=1+1.png", "å.png"]):
        Image.fromarray(255 - mnist.images[index, 0]).resize((200, 200)).save(f"photos/{name}")
    read("photos")
    table = pd.read_csv(OUT / "predictions.csv")
    assert list(table.file) == ["2.png", "10.png", "'=1+1.png", "å.png"]
    assert list(table.digit) == list(mnist.labels[:4])


def test_bad_input_is_found_before_training(call):
    Path("junk").write_text("0 0 zero")
    assert call(minister, "--slips", "junk") == (1, "error: junk: line 1: 'zero' is not a number")
    assert "not a model.pt" in call(minister, "--model", "junk")[1]
    torch.save({"format_version": 2}, "newer.pt")
    assert "format version 2" in call(minister, "--model", "newer.pt")[1]
    assert call(minister, "--model", "junk", "--members", 2)[0] == 2
    assert call(minister, "--slips", "nowhere")[0] == call(minister, "--data", "nowhere")[0] == 1
    assert not OUT.exists()


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_keeps_the_finished_members(mnist_data):
    flags = ["--data", mnist_data, "--members", 500, "--epochs", 1]
    with subprocess.Popen(
        command("mnist", *flags),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        while not (OUT / "model.pt").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read().count("\n")) == (130, 1)
    assert torch.load(OUT / "model.pt", weights_only=True)["members"]
    assert [path.name for path in OUT.iterdir()] == ["model.pt"]


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    Output(tmp_path).write("model.pt", b"old")

    def disk_full(path, content):
        path.write_text("half")
        raise OSError("disk full")

    monkeypatch.setattr(Path, "write_bytes", disk_full)
    with pytest.raises(OSError):
        Output(tmp_path).write("model.pt", b"new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
