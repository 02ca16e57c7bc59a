"""Regenerate the tables and figures of the docs by running the two scripts, on the CPU.

All parts together take about two hours on 2 cores. Leave the machine idle meanwhile.
"""

import argparse
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import solution_mnist
from digitkit.cli import whole
from digitkit.files.mnist import load_mnist
from digitkit.minister import ensemble
from digitkit.minister.slips import read_slips
from experiments import studies
from experiments.ablation import ablation
from experiments.handwriting import score_sets
from experiments.runs import ROOT, Report, Runner, cost, hardware, markdown, seconds, spread
from experiments.snapshots import STYLES, snapshot
from experiments.timings import platforms, timings

PRACTICE_SEEDS = {"writeup": 2, "quick": 3, "standard": 3}
CROSS_CHECK_SEEDS = {  # by the flags that follow --recipe
    "writeup": 2,
    "quick": 5,
    "standard": 5,
    "best": 3,
    "standard --task 1 --pen 0": 5,
    "standard --task 1 --extra-mnist": 3,
}
MNIST_SEEDS = {"writeup": 1, "quick": 3, "standard": 3, "best": 2}


def panda_runs(runner: Runner, row: str, data: Path | None) -> list[Report]:
    if data:
        return runner.repeat(
            CROSS_CHECK_SEEDS[row], "panda", "--recipe", *row.split(), "--data", data
        )
    return runner.repeat(PRACTICE_SEEDS[row], "panda", "--recipe", row)


def panda(runner: Runner, data: Path | None = None) -> str:
    table = [["Recipe", "P", "S, subtask 1", "S, subtask 2", "Points", "Seeds", "Time", "Memory"]]
    for row in CROSS_CHECK_SEEDS if data else PRACTICE_SEEDS:
        reports = panda_runs(runner, row, data)
        tests = [[entry["test"] for entry in report["tasks"].values()] for report in reports]
        parameters = " and ".join(str(test["parameters"]) for test in tests[0])
        s = [spread(test["S"] for test in task) for task in zip(*tests, strict=True)]
        points = spread((sum(test["points"] for test in run) for run in tests), 1)
        table.append(
            [f"`{row}`", parameters, *[*s, ""][:2], points, str(len(tests)), *cost(reports)]
        )
    return markdown(table) + hardware(reports[0])


def mnist_runs(runner: Runner, recipe: str) -> list[Report]:
    return runner.repeat(MNIST_SEEDS[recipe], "mnist", "--recipe", recipe)


def mnist(runner: Runner) -> str:
    table = [
        ["Recipe", "MNIST test, %", "Kattis score", "Single members, %", "Seeds", "Time", "Memory"]
    ]
    for recipe in MNIST_SEEDS:
        reports = mnist_runs(runner, recipe)
        rows = [row for report in reports for row in report["results"].items()]
        members = spread(100 * result["accuracy"] for name, result in rows if name != "ensemble")
        accuracy = spread(100 * report["accuracy"] for report in reports)
        score = spread(report["score"] for report in reports)
        table.append([f"`{recipe}`", accuracy, score, members, str(len(reports)), *cost(reports)])
    return markdown(table) + hardware(reports[0])


def baselines(runner: Runner) -> str:
    results = runner.run("mnist", "--recipe", "quick", "--baselines")["results"]
    table = [["Model", "Published, %", "MNIST test, %"]]
    for name, published in zip(results, ["10", "92.60", "97.52", "99.58"], strict=False):
        table.append([name, published, f"{100 * results[name]['accuracy']:.2f}"])
    return markdown(table)


def default_model(runner: Runner, seed: int = 0) -> ensemble.Ensemble:
    flags = ["--recipe", "standard", "--seed", seed]
    runner.run("mnist", *flags)
    return ensemble.load(runner.place("mnist", *flags) / "model.pt", solution_mnist.RECIPES)


def pictures(runner: Runner) -> str:
    """The same test digits as an array, and as each kind of picture."""
    model, (images, labels) = default_model(runner), load_mnist("test").take(slice(200))
    table: list[list[object]] = [["The first 200 MNIST test digits as", "Right", "No digit given"]]
    table.append(["an array", np.sum(model.predict(images).argmax(1) == labels), 0])
    for style in STYLES:
        folder = runner.folder / "inputs" / style
        folder.mkdir(parents=True, exist_ok=True)
        for index, image in enumerate(images[:, 0]):
            snapshot(image, style, folder / str(index), np.random.default_rng(index))
        slips = read_slips(folder)
        right = model.predict(slips.images).argmax(1) == labels
        table.append([style, np.delete(right, list(slips.problems)).sum(), len(slips.problems)])
    return markdown(table)


def handwriting(runner: Runner, folder: Path) -> str:
    def scores(seed: int) -> dict[str, tuple[int, int]]:
        model = default_model(runner, seed)
        return score_sets(folder, lambda images: model.predict(images).argmax(1))

    by_seed = [scores(seed) for seed in range(runner.seeds or MNIST_SEEDS["standard"])]
    table: list[list[object]] = [["Set", "Pictures", "Right, %"]]
    for name, (_, count) in by_seed[0].items():
        table.append([name, count, spread((100 * each[name][0] / count for each in by_seed), 1)])
    return markdown(table)


def headline(runner: Runner, data: Path | None) -> str:
    def panda_cells(recipe: str, data: Path | None) -> list[str]:
        reports = panda_runs(runner, recipe, data)
        points = spread((report["total_points"] for report in reports), 1)
        return [f"{points} points", f"{seconds(reports):.0f} s"]

    def mnist_cells(recipe: str) -> list[str]:
        reports = mnist_runs(runner, recipe)
        return [f"{spread(100 * r['accuracy'] for r in reports)} %", f"{seconds(reports):.0f} s"]

    table = [["Task and data", "The write-up's recipe", "Time", "Our default", "Time"]]
    sets = {"our practice data": None} | (
        {"a stand-in with real handwriting": data} if data else {}
    )
    for name, path in sets.items():
        table.append(
            [f"Panda, {name}", *panda_cells("writeup", path), *panda_cells("standard", path)]
        )
    table.append(
        ["MiNISTer, MNIST's test digits", *mnist_cells("writeup"), *mnist_cells("standard")]
    )
    return markdown(table)


def figures(runner: Runner) -> str:
    """Copies the figures that the docs show into docs/."""
    for name, script, flags in [
        ("scanners_sub2.png", "panda", ["--recipe", "standard", "--seed", 0]),
        ("front_end_sub2.png", "panda", ["--recipe", "standard", "--seed", 0]),
        ("sweep_sub1.png", "panda", ["--task", 1, "--recipe", "quick", "--sweep", "--folds", 2]),
        ("errors.png", "mnist", ["--recipe", "standard", "--seed", 0]),
    ]:
        runner.run(script, *flags)
        shutil.copy(runner.place(script, *flags) / name, ROOT / "docs")
    return ""


def update_docs(part: str, table: str) -> None:
    """A table stands between the comments <!-- part --> and <!-- end -->."""
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        block = re.compile(rf"(<!-- {part} -->\n).*?(<!-- end -->)", re.DOTALL)
        page.write_text(
            block.sub(lambda m: f"{m[1]}{table}\n{m[2]}", page.read_text("utf-8")), "utf-8"
        )


def main(argv: Sequence[str] | None = None) -> None:
    args = argparse.Namespace()
    parts = {
        "panda": panda,
        "cross-check": lambda runner: panda(runner, args.data),
        "small-baselines": studies.small_baselines,
        "looks": studies.looks,
        "traps": studies.traps,
        "folds": studies.folds,
        "verdicts": studies.verdicts,
        "ablation": ablation,
        "mnist": mnist,
        "baselines": baselines,
        "pictures": pictures,
        "handwriting": lambda runner: handwriting(runner, args.handwriting),
        "platforms": platforms,
        "timings": timings,
        "figures": figures,
        "headline": lambda runner: headline(runner, args.data),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    # fmt: off
    add("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)} (default: all)")
    add("--data", type=Path, metavar="DIR", help="Panda files to cross-check on")
    add("--handwriting", type=Path, metavar="DIR",
        help="sets of pictures, each with the sub-folders 0 to 9")
    add("--out", type=Path, default=Path("out/reproduce"), metavar="DIR", help="where the runs go")
    add("--seeds", type=whole(1), metavar="N",
        help="seeds or draws a row (default: as in the docs)")
    add("--reuse", action="store_true", help="keep the parts and runs that are finished in --out")
    add("--docs", action="store_true", help="also write the tables into README.md and docs/")
    # fmt: on
    parser.parse_args(argv, namespace=args)
    args.data = args.data and args.data.resolve()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    for part, flag in [("cross-check", "data"), ("handwriting", "handwriting")]:
        if part in args.parts and not getattr(args, flag):
            parser.error(f"{part} needs --{flag}")
        if not getattr(args, flag):
            del parts[part]

    runner = Runner(args.out.resolve(), args.reuse, args.seeds)
    runner.folder.mkdir(parents=True, exist_ok=True)
    for part in args.parts or parts:
        kept = runner.folder / f"{part}.md"
        if not (args.reuse and kept.exists()):
            kept.write_text(parts[part](runner), "utf-8")
        table = kept.read_text("utf-8")
        print(f"\n## {part}\n\n{table}", flush=True)
        if args.docs:
            update_docs(part, table)


if __name__ == "__main__":
    main()
