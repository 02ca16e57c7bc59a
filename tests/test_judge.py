import csv
import io
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import report
from torch import nn

import solution_panda as panda
from digitkit.files.outputs import zipped
from digitkit.learning.torchscript import to_torchscript

OUT = Path("out/panda/judge")


class AlwaysThree(nn.Module):
    def __init__(self):
        super().__init__()
        self.unused = nn.Parameter(torch.zeros(7))

    def forward(self, images):
        return torch.full((len(images),), 3)


class Table(nn.Module):
    def __init__(self, value=0.0):
        super().__init__()
        self.register_buffer("table", torch.full((784, 10), value))

    def forward(self, images):
        return images.mean(1).flatten(1) @ self.table


class NoForward(nn.Module):
    @torch.jit.export
    def predict(self, images):
        return images


def linear():
    return nn.Sequential(nn.LazyConv2d(4, 7, 7), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(64, 10))


def linear_pair():
    models = [linear(), linear()]
    for model, channels in zip(models, (1, 3), strict=True):
        model(torch.rand(2, channels, 28, 28))
    return models


def saved(content, save=torch.save):
    save(content, buffer := io.BytesIO())
    return buffer.getvalue()


def frozen(model):
    with warnings.catch_warnings(action="ignore"):
        return saved(torch.jit.freeze(torch.jit.script(model.eval())), torch.jit.save)


def submission(*models, name="given.zip"):
    contents = [model if isinstance(model, bytes) else to_torchscript(model) for model in models]
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(zipped({f"model_sub{n}.pt": c for n, c in enumerate(contents, 1)}))
    return name


def test_it_writes_the_organisers_table(panda_data, scanners, call):
    call(panda, "--judge", submission(AlwaysThree(), AlwaysThree()), "--data", panda_data)
    rng, lines = np.random.default_rng(42), ["subtaskID,datapointID,answer"]
    for task, count in [(1, 3), (2, 8)]:
        hits = [labels == 3 for _, labels in scanners[1][:count]]
        half = np.mean([hit[rng.random(60) < 0.5].mean() for hit in hits])
        lines.append(f"{task},scores,{half:.6f} {np.mean(hits):.6f} 7")
    assert (OUT / "submission.csv").read_text().splitlines() == lines


def test_any_2d_output_is_taken(panda_data, scanners, call):
    call(panda, "--judge", submission(nn.Flatten(), nn.Flatten()), "--data", panda_data)
    images, labels = scanners[1][1]
    expected = (images.reshape(60, -1).argmax(1) == labels).mean()
    assert report(OUT)["tasks"]["1"]["test"]["scanners"]["2"]["accuracy"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("models", "cause"),
    [
        ([b"junk", b"junk"], "torch.jit.load cannot read model_sub1.pt, no model"),
        ([saved(nn.Linear(1, 1).state_dict())] * 2, "a state_dict"),
        ([NoForward(), NoForward()], "no forward method"),
        ([nn.Identity(), AlwaysThree()], "returns (60, 1, 28, 28)"),
        ([AlwaysThree(), nn.Conv2d(1, 1, 1)], "fails"),
    ],
)
def test_it_names_what_it_refuses(panda_data, attempt, models, cause):
    done = attempt(panda, "--judge", submission(*models), "--data", panda_data)
    assert done.status == 1 and "would refuse" in done.error and cause in done.error


def test_one_model_shows_its_score_and_is_refused(panda_data, attempt):
    done = attempt(panda, "--judge", submission(AlwaysThree()), "--data", panda_data)
    assert "0 / 30" in done.text and "no model_sub2.pt" in done.error
    assert not (OUT / "submission.csv").exists()


def test_a_class_is_ranked_with_reasons_and_remarks(panda_data, call, monkeypatch):
    monkeypatch.setattr(panda, "score", lambda task, accuracy, count: (count, count))
    submission(*linear_pair(), name="=class/honest.zip")
    submission(*map(frozen, linear_pair()), name="=class/frozen.zip")
    submission(AlwaysThree(), Table(torch.nan), name="=class/Åsa.ZIP")
    submission(AlwaysThree(), name="=class/half.zip")
    Path("=class/broken.zip").write_text("no zip")
    printed = call(panda, "--judge", "=class", "--data", panda_data)

    with (OUT / "grades.csv").open(encoding="utf-8-sig") as table:
        rows = list(csv.DictReader(table))
    assert all(row["zip"].startswith("'=class") for row in rows)
    ranks = [(Path(row["zip"]).stem, row["rank"]) for row in rows]
    assert ranks == [("honest", "1"), ("Åsa", "2"), ("frozen", "3"), ("half", ""), ("broken", "")]
    honest, table, frozen_copy, half, broken = rows
    assert honest["remarks"] == honest["refused"] == ""
    assert "outside parameters()" in frozen_copy["remarks"] and frozen_copy["parameters1"] == "0"
    assert "31360 bytes" in table["remarks"] and "NaN logits for 480 images" in table["remarks"]
    assert half["points1"] == "7" and "no model_sub2.pt" in half["refused"]
    assert broken["refused"] == "File is not a zip file" and "not a zip" in printed
