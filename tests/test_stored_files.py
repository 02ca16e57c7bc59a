"""What a released version wrote must open in every later one."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import torch
from conftest import STORED, files, report, write_panda

import solution_mnist as minister
import solution_panda as panda
from digitkit.minister import ensemble

# What the release that wrote model_format_1.pt read in MNIST's last 200 training digits.
DIGITS = (
    "5678901234567893293214552321397212891887067787506157461279903844186500371642660454138639959364"
    "7622094012345678901237890123456789603414078779049405859884071353165387316859220924673136621260"
    "789295183568"
)


def test_format_1_gives_the_same_digits(mnist, call):
    np.save("slips.npy", mnist.images[-200:])
    call(minister, "--model", STORED / "model_format_1.pt", "--slips", "slips.npy", "--out", "o")
    assert Path("o/submission.py").read_text() == f'print("{DIGITS}")\n'


def test_format_1_of_the_writeup_recipe_opens(mnist):
    shapes = {"features.0": (2, 1, 3, 3), "features.2": (2, 2, 3, 3), "features.5": (3, 2, 3, 3)}
    shapes |= {"features.7": (3, 3, 3, 3), "head.2": (4, 147), "head.5": (10, 4)}
    weights = {}
    for name, shape in shapes.items():
        weights |= {f"{name}.weight": torch.zeros(shape), f"{name}.bias": torch.zeros(shape[0])}
    weights["head.5.bias"][7] = 1
    settings = {"writeup": True, "width": (2, 3, 4), "views": 1, "plan": {"bfloat16": False}}
    about = {"recipe": "writeup", "seed": 0, "settings": settings}
    torch.save({"format_version": 1, "about": about, "members": [weights]}, "model.pt")
    model = ensemble.load("model.pt", minister.RECIPES)
    assert model.predict(mnist.images[:3]).argmax(1).tolist() == [7, 7, 7]


def test_format_2_still_reads_digits(mnist):
    model = ensemble.load(STORED / "model_format_2.pt", minister.RECIPES)
    for member in model.members:
        assert (member.predict(mnist.images[-200:]).argmax(1) == mnist.labels[-200:]).mean() > 0.9


def test_the_other_subtask_completes_a_stored_panda_folder(mnist, call):
    train = [mnist.take(slice(40 * n, 40 * n + 40)) for n in range(8)]
    test = [mnist.take(slice(1000 + 40 * n, 1040 + 40 * n)) for n in range(8)]
    write_panda("data", train, test)
    shutil.copytree(STORED / "panda_folder", "out/panda")
    before = files("out/panda")

    printed = call(panda, "--task", 2, "--recipe", "quick", "--epochs", 1)
    assert (
        zipfile.ZipFile("out/panda/submission.zip").read("model_sub1.pt") == before["model_sub1.pt"]
    )
    stored = json.loads(before["report.json"])["tasks"]["1"]
    assert report("out/panda")["tasks"]["1"] == stored and "Total:" in printed

    call(panda, "--judge", "out/panda/submission.zip")
    assert report("out/panda/judge")["tasks"]["1"]["test"]["accuracy"] == stored["test"]["accuracy"]
