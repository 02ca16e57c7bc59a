"""reproduce.py runs, on recipes and data that are cut down to a few seconds."""

import sys
from pathlib import Path

import pytest

import reproduce
from digitkit.panda import practice
from experiments import ablation, studies
from experiments.runs import Runner, cost


@pytest.fixture
def small(monkeypatch):
    for module in (practice, studies):
        monkeypatch.setattr(module, "TRAIN", 30)
        monkeypatch.setattr(module, "TEST", 20)
    for name in ("STANDARD", "QUICK", "WRITEUP"):
        short = {task: each.with_plan(epochs=1) for task, each in getattr(studies, name).items()}
        monkeypatch.setattr(studies, name, short)
    monkeypatch.setattr(studies, "LOOKS", ["plain"])
    monkeypatch.setattr(ablation, "TRAIN", 30)
    monkeypatch.setattr(ablation, "VALIDATION", {1: 20, 2: 20})
    monkeypatch.setattr(ablation, "STANDARD", studies.STANDARD)


@pytest.mark.parametrize(
    ("part", "rows"),
    [("small-baselines", 2), ("looks", 2), ("traps", 13), ("folds", 3), ("verdicts", 2)],
)
def test_a_study_gives_its_table(small, capsys, part, rows):
    reproduce.main([part, "--seeds", "1"])
    table = Path(f"out/reproduce/{part}.md").read_text("utf-8")
    assert table in capsys.readouterr().out and table.count("\n|") == 1 + rows


@pytest.mark.parametrize("name", ablation.IDEAS)
def test_each_idea_can_be_left_out(small, name):
    assert -5 < ablation.s_without(name, *ablation.IDEAS[name].where[0], draw=1) < 100


@pytest.mark.skipif(sys.platform == "win32", reason="measures memory with ps")
def test_the_runner_measures_a_whole_command(panda_data, tmp_path):
    flags = ["--task", 1, "--recipe", "quick", "--epochs", 1, "--data", panda_data]
    report = Runner(tmp_path, False, None).run("panda", *flags, platform="no oneDNN")
    assert not report["hardware"]["onednn"] and report["megabytes"] > 100
    assert cost([report]) == cost(
        [Runner(tmp_path, True, None).run("panda", *flags, platform="no oneDNN")]
    )
