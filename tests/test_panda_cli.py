import csv
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import run, write_panda
from torch import nn

import solution_panda as panda
from digitkit.panda import judge

FAST = ["--recipe", "quick", "--epochs", 1]
OUT = Path("out/panda")


def report(folder=OUT):
    return json.loads((folder / "report.json").read_text())


@pytest.fixture(scope="module")
def solved(tmp_path_factory, panda_data):
    """Both subtasks, as two separate commands."""
    out = tmp_path_factory.mktemp("out")
    first = run("panda", "--task", 1, "--epochs", 40, "--data", panda_data, "--out", out)
    assert "No submission.zip yet" in first and not (out / "submission.zip").exists()
    flags = ["--task", 2, "--epochs", 25, "--out", out]
    return out, run("panda", *flags, env={"DATA_DIR": str(panda_data)})


def test_separate_runs_learn_and_make_one_submission(solved):
    out, printed = solved
    tasks = report(out)["tasks"]
    assert tasks["1"]["test"]["accuracy"] > 0.85 and tasks["2"]["test"]["accuracy"] > 0.8
    assert f"Total: {tasks['1']['test']['points'] + tasks['2']['test']['points']} / 100" in printed
    assert [line.split(":")[0] for line in printed.splitlines()[:3]] == ["Data", "Device", "Recipe"]
    assert zipfile.ZipFile(out / "submission.zip").namelist() == ["model_sub1.pt", "model_sub2.pt"]
    assert len(list(out.glob("*.png"))) == 6


def test_judge_agrees_with_the_run(solved, panda_data, call):
    out, _ = solved
    assert call(panda, "--judge", out / "submission.zip", "--data", panda_data)[0] == 0
    for task in "12":
        assert report()["tasks"][task]["test"] == report(out)["tasks"][task]["test"]


class AlwaysThree(nn.Module):
    def __init__(self):
        super().__init__()
        self.unused = nn.Parameter(torch.zeros(7))

    def forward(self, images):
        return torch.full((len(images),), 3)


def submission(*models):
    files = {
        f"model_sub{n}.pt": m if isinstance(m, bytes) else judge.to_torchscript(m, {})
        for n, m in enumerate(models, 1)
    }
    Path("given.zip").write_bytes(judge.zipped(files))
    return "given.zip"


def test_judge_writes_the_partial_split(panda_data, scanners, call):
    call(panda, "--judge", submission(AlwaysThree(), AlwaysThree()), "--data", panda_data)
    rng, lines = np.random.default_rng(42), ["subtaskID,datapointID,answer"]
    for task, count in [(1, 3), (2, 8)]:
        hits = [labels == 3 for _, labels in scanners[1][:count]]
        half = np.mean([hit[rng.random(60) < 0.5].mean() for hit in hits])
        lines.append(f"{task},scores,{half:.6f} {np.mean(hits):.6f} 7")
    assert (OUT / "submission.csv").read_text().splitlines() == lines


@pytest.mark.parametrize(
    ("models", "cause"),
    [
        ([AlwaysThree()], "no model_sub2.pt"),
        ([b"junk", b"junk"], "torch.jit.load"),
        ([nn.Flatten(), AlwaysThree()], "returns (60, 784)"),
        ([AlwaysThree(), nn.Conv2d(1, 1, 1)], "fails"),
    ],
)
def test_judge_names_what_it_refuses(panda_data, call, models, cause):
    status, line = call(panda, "--judge", submission(*models), "--data", panda_data)
    assert status == 1 and "would refuse" in line and cause in line and "\n" not in line


def test_practice_model_never_pairs_with_another_and_nothing_is_lost(solved, call):
    shutil.copytree(solved[0], OUT)
    before = {name: (OUT / name).read_bytes() for name in ["model_sub1.pt", "submission.zip"]}
    status, printed = call(panda, "--task", 1, *FAST)
    assert status == 0 and "practice data" in printed and report()["practice"]
    assert not (OUT / "submission.zip").exists() and list(report()["tasks"]) == ["1"]
    (kept,) = [path.parent for path in OUT.glob("previous/*/submission.zip")]
    assert str(kept) in printed
    assert {name: (kept / name).read_bytes() for name in before} == before


def test_writeup_recipe_learns_and_names_its_leak(panda_data, call):
    _, printed = call(
        panda, "--task", 1, "--recipe", "writeup", "--epochs", 30, "--data", panda_data
    )
    entry = report()["tasks"]["1"]
    assert entry["parameters"] == 11890 and entry["test"]["accuracy"] > 0.4
    assert "leaky" in printed and {"validation", "leaky_validation"} <= set(entry)


@pytest.mark.parametrize("count", [1, 2, 43])  # 3 x 43 leaves a last batch of one
@pytest.mark.parametrize("recipe", ["quick", "writeup"])
def test_tiny_data_without_a_test_file_exports(scanners, call, count, recipe):
    write_panda(Path("data"), [scanner.take(slice(count)) for scanner in scanners[0]])
    status, printed = call(panda, "--recipe", recipe, "--epochs", 1, "--width", "4,4,4,4,4")
    assert status == 0 and (OUT / "submission.zip").exists()
    assert "validation" in printed and "Total" not in printed


def test_test_file_without_labels_gives_a_validation_score(scanners, call):
    write_panda(Path("data"), scanners[0])
    np.savez("data/test_data.npz", scanner1=scanners[1][0].images)
    call(panda, "--task", 1, *FAST)
    assert "validation" in report()["tasks"]["1"] and (OUT / "model_sub1.pt").exists()


def test_folds_export_nothing(panda_data, call):
    _, printed = call(panda, "--task", 1, "--folds", 3, "--epochs", 30, "--data", panda_data)
    assert "found 200 copies" in printed and not list(OUT.glob("*.pt"))
    assert 0.6 < report()["tasks"]["1"]["cv_accuracy"] < 1


def test_sweep(panda_data, call):
    call(
        panda,
        "--task",
        1,
        *FAST,
        "--folds",
        2,
        "--data",
        panda_data,
        "--sweep",
        "4,8",
        "writeup:8,16,24",
    )
    rows = list(csv.DictReader((OUT / "sweep_sub1.csv").read_text().splitlines()))
    assert [(row["width"], row["parameters"]) for row in rows] == [
        ("4,8", "202"),
        ("8,16,24", "5098"),
    ]
    assert (OUT / "sweep_sub1.png").read_bytes().startswith(b"\x89PNG")


def test_extra_mnist_is_labelled_and_counts_seen_digits(panda_data, mnist, call, monkeypatch):
    monkeypatch.setattr(panda, "load_mnist", lambda part: mnist.take(slice(9000)))
    _, printed = call(panda, "--task", 1, *FAST, "--extra-mnist", "--data", panda_data)
    assert "trained on 180 of the 180 test digits" in printed
    assert "extra MNIST" in judge.read_stamp(OUT / "model_sub1.pt")["data"]
    assert report()["tasks"]["1"]["extra_mnist"]


def test_nan_exports_nothing(panda_data, call, monkeypatch):
    monkeypatch.setattr(panda.warps, "warp", lambda images, *_: images * torch.nan)
    status, line = call(panda, *FAST, "--data", panda_data)
    assert status == 1 and "NaN" in line and not list(OUT.iterdir())


@pytest.mark.parametrize(
    "flags",
    [
        "--epochs 0",
        "--seed -1",
        "--width 8,0,8",
        "--recipe writeup --width 4,4,4,4,4,4",
        "--width 4,4,4,4,4,4,4,4",
        "--prep ink",
        "--task 2 --extra-mnist",
        "--recipe writeup --extra-mnist",
        "--judge a.zip --epochs 3",
        "--folds 1",
        "--folds 3 --final 1",
        "--sweep fancy:8,8",
        "--device mps" if torch.cuda.is_available() else "--device cuda",
    ],
)
def test_bad_flags(call, flags):
    status, line = call(panda, *flags.split())
    assert status == 2 and line.count("\n") == 1 and not OUT.exists()


def test_bad_paths_never_fall_back_on_practice_data(panda_data, call):
    assert call(panda, "--data", "nowhere") == (1, "error: nowhere: no such file or folder")
    Path("data").mkdir()
    shutil.copy(panda_data / "test_data.npz", "data")
    assert "no training data" in call(panda)[1]
    Path("file").touch()
    assert "cannot write" in call(panda, "--data", panda_data, "--out", "file/out")[1]
    assert not OUT.exists()
