import csv
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import files, report, run, unwrapped, write_panda

import solution_panda as panda
from digitkit.learning.torchscript import from_torchscript
from digitkit.learning.warps import Warp
from digitkit.panda import report as panda_report
from digitkit.panda.submission import read_stamp

FAST = ["--recipe", "quick", "--epochs", 1]
OUT = Path("out/panda")


@pytest.fixture(scope="module")
def solved(tmp_path_factory, panda_data):
    """Both subtasks, as two separate commands."""
    out = tmp_path_factory.mktemp("out")
    first = run("panda", "--task", 1, "--epochs", 25, "--data", panda_data, "--out", out)
    assert "No submission.zip yet" in first and not (out / "submission.zip").exists()
    flags = ["--task", 2, "--epochs", 25, "--out", out]
    return out, first, run("panda", *flags, env={"DATA_DIR": str(panda_data)})


def test_separate_runs_learn_and_make_one_submission(solved):
    out, first, second = solved
    tasks = report(out)["tasks"]
    assert tasks["1"]["test"]["accuracy"] > 0.93 and tasks["2"]["test"]["accuracy"] > 0.8
    assert f"Total: {tasks['1']['test']['points'] + tasks['2']['test']['points']} / 100" in second
    assert second.startswith("Data: ") and "Most often misread" in second
    assert zipfile.ZipFile(out / "submission.zip").namelist() == ["model_sub1.pt", "model_sub2.pt"]
    assert len(list(out.glob("*.png"))) == 8

    sources = "300 scanner images, 100 plates, digits drawn by the pen"
    assert sources in unwrapped(first) and tasks["1"]["learned_from"] == sources


def test_judge_agrees_with_the_run(solved, panda_data, call):
    call(panda, "--judge", solved[0] / "submission.zip", "--data", panda_data)
    for task in "12":
        judged, own = (report(out)["tasks"][task]["test"] for out in (OUT / "judge", solved[0]))
        assert (judged["scanners"], judged["S"]) == (own["scanners"], own["S"])


def test_each_flag_has_its_effect(panda_data, call):
    def weights(flags):
        call(panda, "--task", 1, "--epochs", 1, "--data", panda_data, *flags.split())
        model = from_torchscript((OUT / "model_sub1.pt").read_bytes())
        return torch.cat([weight.flatten() for weight in model.parameters()]).tolist()

    default = weights("")
    assert weights("--plates 1 --pen 1 --aug 1 --final 1 --seed 0") == default
    for flags, setting, value in [
        ("--plates 0", "plates", False),
        ("--pen 0", "pen", 0),
        ("--aug 0", "augment", None),
        ("--epochs 2", "epochs", 2),
        ("--batch 50", "batch", 50),
        ("--lr 0.02", "muon_lr", 2 * panda.DIGITS.plan.muon_lr),
        ("--width 4,4", "width", [4, 4]),
        ("--seed 1", "seed", 1),
        ("--recipe writeup --prep chroma", "prep", "chroma"),
    ]:
        assert weights(flags) != default, flags
        entry = report(OUT)["tasks"]["1"]
        used = entry["settings"]
        assert (entry | used | used["plan"] | used["network"])[setting] == value


def test_writeup_recipe_learns_and_names_its_leak(panda_data, call):
    printed = call(panda, "--task", 1, "--recipe", "writeup", "--epochs", 30, "--data", panda_data)
    entry = report(OUT)["tasks"]["1"]
    assert entry["parameters"] == 11890 and entry["test"]["accuracy"] > 0.4
    assert "leaky" in printed and {"validation", "leaky_validation"} <= set(entry)


@pytest.mark.parametrize("count", [1, 2, 43])  # 3 x 43 leaves a last batch of one
@pytest.mark.parametrize("recipe", ["quick", "writeup"])
def test_tiny_data_without_a_test_file_exports(scanners, call, count, recipe):
    write_panda("data", [scanner.take(slice(count)) for scanner in scanners[0]])
    printed = call(panda, "--recipe", recipe, "--epochs", 1, "--width", "4,4,4,4,4")
    assert (OUT / "submission.zip").exists()
    assert "validation" in printed and "Total" not in printed


def test_without_test_labels_it_validates_with_the_pen_but_no_plates(scanners, call):
    write_panda("data", scanners[0])
    images, labels = scanners[1][0]
    np.savez("data/test_data.npz", scanner1=images, scanner1_y=labels, scanner9=images)
    printed = call(panda, "--task", 1, "--epochs", 1)
    assert "Not used: scanner1_y, scanner9 in test_data.npz" in printed
    entry = report(OUT)["tasks"]["1"]
    assert entry["validation"]["learned_from"] == ["240 scanner images, digits drawn by the pen"]
    assert "plates" in entry["learned_from"] and (OUT / "model_sub1.pt").exists()


def test_folds_export_nothing(panda_data, call):
    flags = ["--task", 1, "--folds", 3, "--epochs", 15, "--seeds", 2]
    assert "found 200 copies" in call(panda, *flags, "--data", panda_data)
    entry = report(OUT / "validation")["tasks"]["1"]
    assert 0.7 < entry["cv_accuracy"] < 1 and len(entry["validation"]["accuracy_by_seed"]) == 2
    assert not entry["settings"]["plates"] and not list(OUT.rglob("*.pt"))


def test_sweep_compares_each_row_with_the_first(panda_data, call):
    designs = ["quick", "quick", "2,2", "writeup:8,16,24"]
    flags = ["--task", 1, "--recipe", "quick", "--epochs", 8, "--folds", 2, "--sweep", *designs]
    printed = call(panda, *flags, "--data", panda_data)
    assert "close designs cannot be told apart" in printed
    with (OUT / "sweep/sweep_sub1.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert [row["verdict"] for row in rows] == ["", "within noise", "worse", "worse"]
    assert (rows[3]["width"], rows[3]["parameters"]) == ("8,16,24", "5098")
    assert all(f"{float(row['cv_accuracy']):.4f}" in printed for row in rows)
    assert (OUT / "sweep/sweep_sub1.png").read_bytes().startswith(b"\x89PNG")


def test_extra_mnist_is_labelled_and_counts_seen_digits(panda_data, mnist, call, monkeypatch):
    monkeypatch.setattr(panda, "load_mnist", lambda part: mnist.take(slice(9000)))
    printed = call(panda, "--task", 1, *FAST, "--extra-mnist", "--data", panda_data)
    assert "trained on 180 of the 180 test digits" in printed
    assert "extra MNIST" in read_stamp((OUT / "model_sub1.pt").read_bytes())["data"]
    assert report(OUT)["tasks"]["1"]["extra_mnist"]


def test_nan_exports_nothing(panda_data, attempt, monkeypatch):
    monkeypatch.setattr(Warp, "__call__", lambda self, images: images * torch.nan)
    done = attempt(panda, *FAST, "--data", panda_data)
    assert done.status == 1 and "NaN" in done.error and not files(OUT)


@pytest.mark.parametrize("accuracy", [0.5, 0.9123, 0.9851, 0.9905])
def test_the_advice_buys_exactly_the_next_point(accuracy):
    s, points = panda.score(1, accuracy, 6000)
    entries = {1: {"test": {"S": s, "points": points, "parameters": 6000}}}
    words = panda_report.advice(entries | {2: {"test": {"points": 70}}}, panda.PRICE).split()
    more = float(words[words.index("%") - 1]) / 100
    assert panda.score(1, accuracy + more, 6000)[1] == points + 1
    assert panda.score(1, accuracy + more - 1.01e-4, 6000)[1] == points
    assert words[-4:] == ["subtask", "2", "is", "full."]
    if accuracy > 0.5:
        fewer = int(words[words.index("parameters") - 1])
        assert panda.score(1, accuracy, 6000 - fewer)[1] == points + 1


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--epochs 0", "not a whole number"),
        ("--seed -1", "not a whole number"),
        ("--lr nan", "not a number above 0"),
        ("--width 8,0,8", "no list like"),
        ("--prep ink", "--prep does not apply"),
        ("--task 2 --extra-mnist", "--extra-mnist does not apply"),
        ("--task 2 --plates 0", "--plates does not apply"),
        ("--folds 3 --plates 1", "plates could leak"),
        ("--judge a.zip --epochs 3", "--epochs does not apply"),
        ("--write-practice a --out b", "--out does not apply"),
        ("--seeds 2", "--seeds does not apply"),
        ("--folds 1", "not a whole number from 2"),
        ("--folds 3 --final 1", "export nothing"),
        ("--sweep fancy:8,8", "names none of"),
        ("--sweep fancy", "names none of"),
        ("--device mps" if torch.cuda.is_available() else "--device cuda", "no such device"),
    ],
)
def test_bad_flags(attempt, flags, cause):
    done = attempt(panda, *flags.split())
    assert done.status == 2 and cause in done.error and done.error.count("\n") == 1
    assert not OUT.exists()


def test_too_many_layers_fail_before_training(panda_data, attempt):
    done = attempt(panda, "--recipe", "writeup", "--width", "4,4,4,4,4,4", "--data", panda_data)
    assert done.status == 1 and "WriteupNet fails" in done.error and not OUT.exists()


def test_bad_paths_never_fall_back_on_practice_data(panda_data, attempt):
    assert attempt(panda, "--data", "nowhere").error == "error: nowhere: no such file or folder"
    Path("data").mkdir()
    shutil.copy(panda_data / "test_data.npz", "data")
    assert "no training data" in attempt(panda).error
    Path("file").touch()
    assert "cannot write" in attempt(panda, "--data", panda_data, "--out", "file/out").error
    assert not OUT.exists()


def test_written_practice_files_stay_practice_and_replace_no_real_ones(panda_data, call, attempt):
    call(panda, "--write-practice", "class", "--look", "faded", "--draw", 3)
    assert "LeCun" in Path("class/practice.md").read_text()
    assert np.load("class/test_data.npz")["scanner1"].shape == (2000, 28, 28)
    written, drawn = panda.load_data("class"), panda.practice_data("faded", 3, with_test=False)
    assert written.practice and written.name.startswith(drawn.name)
    assert written.fingerprint == drawn.fingerprint

    shutil.unpack_archive("class/train_data.zip", "unzipped")
    assert panda.load_data("unzipped").name == f"{drawn.name} in unzipped"
    shutil.unpack_archive(panda_data / "train_data.zip", "unzipped")  # the note is left over
    assert not panda.load_data("unzipped").practice

    shutil.copytree(panda_data, "real")
    assert "is not practice data" in attempt(panda, "--write-practice", "real").error
    assert files("real") == files(panda_data)
