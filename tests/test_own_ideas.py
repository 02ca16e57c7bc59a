"""A student's own network and augmentation go through the same code as ours."""

import contextlib
import csv
import io
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from conftest import ROOT, files, report
from torch import nn

import solution_mnist as minister
import solution_panda as panda
from digitkit.errors import UserError
from digitkit.files.images import to_floats
from digitkit.learning.predicting import predict
from digitkit.learning.recipe import Plan, Recipe
from digitkit.learning.side_by_side import train
from digitkit.learning.training import Job, new_model
from digitkit.panda.lessons import PandaRecipe


class Awkward(nn.Module):
    """Residual with GELU; a frozen and an unused layer; ReLU before BatchNorm; x.view."""

    def __init__(self, channels=1, width=(12,)):
        super().__init__()
        (size,) = width
        self.frozen = nn.Conv2d(channels, size, 4, 4).requires_grad_(False)
        self.unused = nn.Conv2d(2, 2, 3)
        self.layers = nn.Sequential(nn.Conv2d(size, size, 3, 1, 1), nn.ReLU(), nn.BatchNorm2d(size))
        self.head = nn.Linear(size * 49, 10)

    def forward(self, images):
        x = self.frozen(images)
        x = x + F.gelu(self.layers(x))
        return self.head(x.view(x.size(0), -1))


class Unscriptable(Awkward):
    def forward(self, images):
        return self.head(self.frozen(images).flatten(1)) * np.sqrt(2)


def noisy(images):
    return images + 0.01 * torch.randn_like(images)


PLAN = Plan(epochs=3, lr=0.003)


def panda_row(network):
    return {
        task: PandaRecipe(network=partial(network, channels=channels), augment=noisy, plan=PLAN)
        for task, channels in [(1, 1), (2, 3)]
    }


@pytest.fixture
def mine(monkeypatch):
    monkeypatch.setitem(panda.RECIPES, "mine", panda_row(Awkward))
    recipe = Recipe(network=Awkward, augment=noisy, plan=PLAN)
    monkeypatch.setitem(minister.RECIPES, "mine", [recipe])
    return recipe


def test_exactly_the_used_and_unfrozen_layers_learn(mine, mnist):
    digits = mnist.take(slice(500))
    before = new_model(Job(mine, digits)).network.state_dict()
    after = train(mine, digits).network.state_dict()
    changed = {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}
    assert changed == {"layers", "head"}


@pytest.mark.parametrize(
    "network",
    [
        lambda: nn.Sequential(
            nn.Flatten(), nn.LazyLinear(32), nn.BatchNorm1d(32), nn.Linear(32, 10)
        ),
        lambda: nn.Sequential(nn.Conv2d(1, 10, 28, bias=False), nn.Flatten()),
    ],
)
def test_networks_without_convolutions_or_with_nothing_else(mnist, network):
    model = train(Recipe(network=network, plan=PLAN), mnist.take(slice(2000)))
    assert (predict(model, mnist.images[-500:]).argmax(1) == mnist.labels[-500:]).mean() > 0.7


def test_panda_trains_exports_and_judges_it(mine, panda_data, call):
    call(panda, "--recipe", "mine", "--epochs", 10, "--data", panda_data)
    call(panda, "--judge", "out/panda/submission.zip", "--data", panda_data)
    for task in "12":
        own, judged = (
            report(out)["tasks"][task]["test"] for out in ("out/panda", "out/panda/judge")
        )
        assert own["accuracy"] == judged["accuracy"] > 0.25


def test_its_row_works_with_every_panda_flag(mine, panda_data, call, mnist, monkeypatch):
    monkeypatch.setattr(panda, "load_mnist", lambda part: mnist.take(slice(9000, 9300)))
    common = ["--task", 1, "--data", panda_data, "--epochs", 1]
    flags = "--width 5 --lr 0.02 --batch 32 --aug 0 --pen 1 --plates 1 --extra-mnist --seed 3"
    call(panda, *common, "--recipe", "mine", *flags.split())
    used = report("out/panda")["tasks"]["1"]["settings"]
    assert used["network"] == {"name": "Awkward", "channels": 1, "width": [5]}
    assert (used["plan"]["lr"], used["plan"]["batch"], used["augment"]) == (0.02, 32, None)
    assert used["pen"] == panda.PEN

    call(panda, *common, "--sweep", "mine", "mine:4", "--folds", 2, "--seeds", 2)
    with Path("out/panda/sweep/sweep_sub1.csv").open() as table:
        assert [row["width"] for row in csv.DictReader(table)] == ["", "4"]


def test_minister_trains_saves_and_loads_it(mine, mnist_data, call, attempt, monkeypatch):
    call(minister, "--recipe", "mine", "--members", 2, "--lr", 0.002, "--data", mnist_data)
    assert report("out/mnist")["accuracy"] > 0.8
    again = [minister, "--model", "out/mnist/model.pt", "--data", mnist_data, "--out", "again"]
    call(*again)
    assert files("again")["predictions.csv"] == files("out/mnist")["predictions.csv"]

    monkeypatch.setattr(Awkward, "forward", Unscriptable.forward)
    assert "the code of Awkward has changed" in attempt(*again).error
    monkeypatch.delitem(minister.RECIPES, "mine")
    assert "needs the network Awkward" in attempt(*again).error


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"network": Unscriptable}, "Unscriptable cannot be exported"),
        ({"network": partial(Awkward, 2)}, "Awkward fails on images shaped (3, 1, 28, 28)"),
        ({"network": nn.Flatten}, "not (N, 10) logits"),
        ({"augment": lambda images: images[:, 0]}, "the augmentation fails"),
        ({"front_end": nn.Conv2d(1, 1, 1)}, "a front end is fixed"),
    ],
)
def test_a_faulty_part_is_named_before_training(mine, panda_data, attempt, change, cause):
    panda.RECIPES["mine"][1] = replace(panda.RECIPES["mine"][1], **change)
    done = attempt(panda, "--recipe", "mine", "--epochs", 10**6, "--data", panda_data)
    assert done.status == 1 and cause in done.error and not Path("out").exists()


def test_an_instance_is_no_network():
    with pytest.raises(UserError, match="network=Awkward, not Awkward"):
        Recipe(network=Awkward(), plan=PLAN)


def test_a_shared_convolution_is_not_folded_twice(mnist):
    def shared():
        conv = nn.Conv2d(1, 1, 3, padding=1)
        layers = [conv, nn.BatchNorm2d(1), conv, nn.BatchNorm2d(1)]
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(784, 10))

    digits, recipe = mnist.take(slice(200)), Recipe(network=shared, plan=PLAN)
    folded, plain = train(recipe, digits), train(replace(recipe, fold_batchnorm=False), digits)
    torch.testing.assert_close(folded(to_floats(digits.images)), plain(to_floats(digits.images)))


def test_main_works_as_in_a_notebook(mine, panda_data):
    with contextlib.redirect_stdout(io.StringIO()) as screen:
        panda.main(["--recipe", "mine", "--task", "1", "--data", str(panda_data)])
    assert "macro accuracy" in screen.getvalue()


def test_the_example_runs(panda_data):
    example = [sys.executable, ROOT / "examples/own_idea.py", "--data", panda_data]
    done = subprocess.run([*example, "--device", "cpu"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    judged, own = report("out/own_idea/judge"), report("out/own_idea")
    assert judged["tasks"]["2"]["test"]["accuracy"] == own["tasks"]["2"]["test"]["accuracy"] > 0.2
    assert "verdict" in done.stdout
