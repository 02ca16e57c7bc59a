import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import STORED, files, report, run, write_kattis
from PIL import Image
from scipy import ndimage

import solution_mnist as minister
from digitkit.files.images import fingerprint
from digitkit.files.mnist import load_mnist
from digitkit.minister.copies import near_copy_share

OUT = Path("out/mnist")
FAST = ["--recipe", "quick", "--epochs", 1]


def printed_digits(folder):
    return subprocess.check_output([sys.executable, f"{folder}/submission.py"], text=True).strip()


@pytest.fixture(scope="module")
def solved(tmp_path_factory, mnist_data):
    out = tmp_path_factory.mktemp("out")
    return out, run("mnist", "--data", mnist_data, "--out", out, "--epochs", 5)


@pytest.fixture
def read(solved, mnist_data, call):
    """Predict slips with the saved model, into the folder o."""

    def read(slips):
        if isinstance(slips, np.ndarray):
            np.save("slips.npy", slips)
            slips = "slips.npy"
        model = solved[0] / "model.pt"
        return call(
            minister, "--data", mnist_data, "--model", model, "--slips", slips, "--out", "o"
        )

    return read


def test_embedded_mnist_is_whole():
    train, test = load_mnist("train"), load_mnist("test")
    assert (len(train.labels), len(test.labels)) == (60000, 10000)
    assert (int(train.images.sum()), int(test.images.sum())) == (1567298545, 264923200)


def test_learns_and_marks_practice_slips(solved):
    out, printed = solved
    assert report(out)["accuracy"] > 0.93 and "member 2" in printed
    assert "not for submitting" in printed and "Fit to upload: No" in printed
    assert "not for submitting" in (out / "submission.py").read_text().splitlines()[0]
    table = pd.read_csv(out / "predictions.csv")
    chances = table[[f"p{digit}" for digit in range(10)]].to_numpy()
    assert printed_digits(out) == "".join(map(str, table.digit))
    named = np.take_along_axis(chances, table[["digit", "runner_up"]].to_numpy(), 1)
    assert np.array_equal(named, -np.sort(-chances)[:, :2])  # rounding can tie two digits
    assert (table.digit != table.runner_up).all()
    assert np.allclose(chances.max(1), table.confidence)
    assert np.allclose(chances.sum(1), 1, atol=1e-4)
    assert torch.load(out / "model.pt", weights_only=True)["format_version"] == 2
    assert "learning_curve.png" in files(out)


def test_saved_model_reads_kattis_text_as_the_run_did(solved, read, mnist):
    assert "Kattis expects 10 000" in read(write_kattis("testdata.in", mnist.images[2000:2500]))
    assert printed_digits("o") == printed_digits(solved[0])
    assert Path("o/submission.py").read_text().startswith("print(")


def test_each_flag_has_its_effect_and_the_old_model_is_kept(mnist_data, call):
    def model(flags):
        call(minister, "--data", mnist_data, *FAST, *flags.split())
        members = torch.load(OUT / "model.pt", weights_only=True)["members"]
        return [weight.tolist() for member in members for weight in member.values()]

    default, changes = model(""), ["--seed 1", "--pen 0", "--lr 0.01", "--batch 99", "--members 2"]
    assert model("--seed 0 --pen 1") == default
    for flags in changes:
        assert model(flags) != default, flags
    assert len(list(OUT.glob("previous/*/model.pt"))) == 1 + len(changes)


def test_validation_exports_nothing_and_gives_the_spread(mnist_data, call):
    flags = ["--recipe", "writeup", "--epochs", 2, "--members", 1, "--final", 0, "--seeds", 2]
    printed = call(minister, "--data", mnist_data, *flags)
    found = report(OUT / "validation")
    assert "validation accuracy" in printed and "with a spread of" in printed
    assert found["accuracy"] == pytest.approx(np.mean(found["accuracy_by_seed"]))
    assert found["accuracy"] > 0.3 and found["spread"] > 0
    assert sorted(files(OUT / "validation")) == ["errors.png", "learning_curve.png", "report.json"]


def test_held_out_digits_never_reach_training(mnist_data, mnist):
    np.savez("own.npz", x=mnist.images[:2000], y=mnist.labels[:2000])
    data = minister.load_data(mnist_data, extra=["own.npz"], final=False)
    assert not {x.tobytes() for x in data.train.images} & {x.tobytes() for x in data.test.images}
    assert len(data.train.labels) == 2 * 1666


def test_extra_slips_are_learned_and_named(mnist_data, mnist, call, attempt):
    own = mnist.take(slice(10_000, 16_000))
    np.savez("own.npz", x=own.images, y=(own.labels + 1) % 10)  # they outvote the 2000 true labels
    assert "6000 from own.npz" in call(minister, "--data", mnist_data, *FAST, "--extra", "own.npz")
    assert report(OUT)["extra"] == {"own.npz": 6000} and report(OUT)["accuracy"] < 0.3
    np.save("bare.npy", own.images)
    assert "needs labels" in attempt(minister, "--extra", "bare.npy").error


def test_parquet_mnist_is_the_same_data(mnist, call, attempt):
    from test_slips import write_parquet

    parts = {"train": mnist.take(slice(50)), "test": mnist.take(slice(50, 70))}
    Path("data").mkdir()
    for name, digits in parts.items():
        write_parquet(Path(f"data/{name}.parquet"), digits.images[:, 0], digits.labels)
    call(minister, "--recipe", "quick")
    assert report(OUT)["fingerprint"] == fingerprint(parts.values())
    Path("data/test.parquet").unlink()
    assert "half of MNIST" in attempt(minister).error


def test_baselines_read_the_slips(mnist_data, mnist, call):
    np.savez("slips.npz", x=mnist.images[3000:3300], y=mnist.labels[3000:3300])
    flags = ["--recipe", "quick", "--epochs", 2, "--baselines", "--slips", "slips.npz"]
    printed = call(minister, "--data", mnist_data, *flags)
    random, *others = [row["slips_accuracy"] for row in report(OUT / "slips")["results"].values()]
    assert random < 0.2 and len(others) == 5 and min(others) > 0.7
    assert "kNN agrees" in printed and len(pd.read_csv(OUT / "slips/baselines.csv")) == 300


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda x: x, "Yes"),
        (lambda x: 255 - x, "Yes"),
        (lambda x: x[:40], "Too few"),
        (lambda x: np.roll(x, 3, axis=3), "No"),
        (lambda x: x[:, :, ::-1], "No"),
        (lambda x: x * 0, "No"),
    ],
)
def test_shift_verdict(read, mnist, change, verdict):
    slips = np.concatenate([mnist.images[2500:3500], mnist.images[:2]])  # two training images
    assert f"Verdict: {verdict}" in read(change(slips))
    assert verdict != "Yes" or report("o")["shift"]["duplicates"] == {"train": 2, "test": 0}


def test_training_images_will_probably_score_higher(read, mnist):
    assert "Kattis will probably score above" in read(np.roll(mnist.images[:500], 1, axis=2))
    assert report("o")["shift"]["near_copy_share"] > 0.85


def test_near_copies_are_found_and_fresh_digits_are_not(mnist):
    rng, known = np.random.default_rng(0), mnist.images[:30_000]
    copies = known[:200]
    for changed in [
        (copies + rng.normal(0, 20, copies.shape)).clip(0, 255).astype(np.uint8),
        np.array([np.roll(x, rng.integers(-2, 3, 2), (1, 2)) for x in copies]),
        np.array([ndimage.rotate(x, rng.uniform(-8, 8), (1, 2), False, order=1) for x in copies]),
    ]:
        assert near_copy_share(changed, known) > 0.85
    assert near_copy_share(mnist.images[-1000:], known) < 0.005


@pytest.mark.parametrize(
    ("count", "blank", "ending"),
    [
        (10_000, 1, "prints 10 000 digits, 1 of them guessed."),
        (9_000, 0, "No, because it prints 9000 digits, but Kattis expects 10 000."),
        (10_000, 500, "500 of its digits are guesses."),
    ],
)
def test_the_last_line_says_whether_to_upload(read, mnist, count, blank, ending):
    slips = mnist.images[-count:].copy()
    slips[:blank] = 0
    printed = read(slips)
    assert printed.endswith(ending) and len(printed_digits("o")) == count
    assert report("o")["fit_to_upload"] == ("Fit to upload: Yes" in printed) == (blank == 1)


def test_a_few_pictures_are_answered_by_name(read, mnist):
    Path("photos").mkdir()
    for index, name in enumerate(["2.png", "10.png", "=1+1.png", "å.png"]):
        Image.fromarray(255 - mnist.images[index, 0]).resize((200, 200)).save(f"photos/{name}")
    Image.new("L", (50, 50), 255).save("photos/1.png")
    printed = read("photos")
    table = pd.read_csv("o/predictions.csv")
    assert list(table.file) == ["1.png", "2.png", "10.png", "'=1+1.png", "å.png"]
    assert list(table.digit[1:]) == list(mnist.labels[:4]) and table.note[1:].isna().all()
    assert pd.isna(table.digit[0]) and "blank" in table.note[0]
    assert f"10.png 0 {table.confidence[2]:.0%}" in printed and f"1.png: {table.note[0]}" in printed


def test_bad_input_is_found_before_training(attempt):
    Path("junk").write_text("0 0 zero")
    assert attempt(minister, "--slips", "junk").error.startswith("error: junk: line 1: 'zero'")
    assert "not a model.pt" in attempt(minister, "--model", "junk").error
    torch.save({"format_version": 3}, "newer.pt")
    assert "format version 3" in attempt(minister, "--model", "newer.pt").error
    assert "--members does not apply" in attempt(minister, "--model", "junk", "--members", 2).error
    assert attempt(minister, "--slips", "nowhere").status == 1
    assert attempt(minister, "--data", "nowhere").status == 1
    assert not OUT.exists()


@pytest.mark.parametrize("version", [1, 2])
def test_a_damaged_model_is_refused(attempt, version):
    content = bytearray((STORED / f"model_format_{version}.pt").read_bytes())
    content[len(content) // 2 : len(content) // 2 + 200] = b"\xff" * 200
    Path("scratched.pt").write_bytes(content)
    saved = torch.load(STORED / f"model_format_{version}.pt", weights_only=True)
    next(iter(saved["members"][0].values())).fill_(torch.nan)
    torch.save(saved, "nan.pt")
    for name in ("scratched.pt", "nan.pt"):
        assert "damaged" in attempt(minister, "--model", name).error
