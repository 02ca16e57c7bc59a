"""Regenerate the tables and figures of the docs by running the two scripts, on the CPU.

All parts together take about an hour and a half on 2 cores. Leave the machine idle meanwhile.
"""

import argparse
import re
import shutil
from pathlib import Path
from statistics import mean

import numpy as np
import pandas as pd

from digitkit.cli import whole
from digitkit.files.mnist import load_mnist
from digitkit.panda.data import SCANNER_NAMES
from digitkit.panda.practice import LOOKS
from experiments.ablation import ablation
from experiments.runs import ROOT, Report, Runner, cost, hardware, markdown, seconds, spread
from experiments.snapshots import STYLES, snapshot
from experiments.timings import timings

PANDA_SEEDS = {"writeup": 3, "quick": 5, "standard": 5, "best": 3}  # in the cross-check
MNIST_SEEDS = {"writeup": 1, "quick": 3, "standard": 3, "best": 1}
BASELINE = "--width 8,16,24 --prep ink"
PANDA_ROWS = [  # subtask, recipe, further flags, and what the write-up publishes
    (1, "writeup", BASELINE, "0.893, 88.6, 0"),
    (1, "writeup", "", "0.959, 94.4, 13"),
    *((1, recipe, "", "") for recipe in ("quick", "standard", "best")),
    (1, "best", "--extra-mnist", ""),
    (2, "writeup", BASELINE, "0.599, 59.2, 0"),
    (2, "writeup", "", "0.927, 89.5, 68"),
    *((2, recipe, "", "") for recipe in ("quick", "standard", "best")),
]


def panda_runs(runner: Runner, task: int, recipe: str, *flags: object) -> list[Report]:
    seeds = PANDA_SEEDS[recipe] if "--data" in flags else 2 if "--width" in flags else 3
    return runner.repeat(seeds, "panda", "--task", task, "--recipe", recipe, *flags)


def tested(reports: list[Report], key: str, part: str = "test") -> list[float]:
    return [entry[part][key] for report in reports for entry in report["tasks"].values()]


def panda_table(runner: Runner, omit: str, *data: object) -> str:
    """The rows of PANDA_ROWS, but for those with the recipe or flags `omit`."""
    table = [["Subtask", "Recipe", "Published accuracy, S, points", "P", "Accuracy", "S", "Points"]]
    table[0] += ["Seeds", "Time", "Memory"]
    for task, recipe, flags, published in PANDA_ROWS:
        if omit in (recipe, flags):
            continue
        reports = panda_runs(runner, task, recipe, *flags.split(), *data)
        row = [str(task), f"`{f'{recipe} {flags}'.strip()}`", published]
        row.append(str(tested(reports, "parameters")[0]))
        for key, places in [("accuracy", 4), ("S", 2), ("points", 1)]:
            row.append(spread(tested(reports, key), places))
        table.append([*row, str(len(reports)), *cost(reports)])
    return markdown(table) + hardware(reports[0])


def looks(runner: Runner) -> str:
    table = [["Look", "Subtask", "Recipe", "S", *SCANNER_NAMES]]
    for look in LOOKS:
        for task, recipe in [(1, "writeup"), (1, "standard"), (2, "writeup"), (2, "standard")]:
            flags = [] if look == "plain" else ["--look", look]
            reports = runner.repeat(1, "panda", "--task", task, "--recipe", recipe, *flags)
            scanners = [report["tasks"][str(task)]["test"]["scanners"] for report in reports]
            row = [look, str(task), f"`{recipe}`", spread(tested(reports, "S"))]
            row += [f"{100 * mean(s[n]['accuracy'] for s in scanners):.1f}" for n in scanners[0]]
            table.append(row + [""] * (8 - len(scanners[0])))
    return markdown(table)


def folds(runner: Runner) -> str:
    draws = range(1, 1 + (runner.seeds or 5))
    table = [["Recipe", "Estimate", "Its accuracy, %", "Test accuracy, %", "Difference"]]
    for recipe, title, key, flags in [
        ("writeup", "the write-up's leaky fifth", "leaky_validation", []),
        ("writeup", "a leak-free fifth", "validation", []),
        ("quick", "`--folds 5`", "validation", ["--folds", "5"]),
    ]:
        common = [["--task", "1", "--recipe", recipe, "--draw", str(draw)] for draw in draws]
        guess = 100 * np.array(
            tested([runner.run("panda", *c, *flags) for c in common], "accuracy", key)
        )
        truth = 100 * np.array(tested([runner.run("panda", *c) for c in common], "accuracy"))
        table.append([f"`{recipe}`", title, spread(guess), spread(truth), spread(guess - truth)])
    return markdown(table) + f"\n\nSubtask 1 on practice data, draws 1 to {len(draws)}, seed 0."


def mnist_runs(runner: Runner, recipe: str) -> list[Report]:
    return runner.repeat(MNIST_SEEDS[recipe], "mnist", "--recipe", recipe)


def mnist(runner: Runner) -> str:
    def cells(results: list[dict[str, float]]) -> list[object]:
        return [
            spread(100 * r["accuracy"] for r in results),
            spread(r["score"] for r in results),
            len(results),
        ]

    table: list[list[object]] = [
        ["Model", "Published, %", "MNIST test, %", "Kattis score", "Seeds", "Time", "Memory"]
    ]
    baselines = [
        report["results"]
        for report in runner.repeat(1, "mnist", "--recipe", "quick", "--baselines")
    ]
    for name, published in zip(baselines[0], ["10", "92.60", "97.52", "99.58"], strict=False):
        table.append([name, published, *cells([each[name] for each in baselines]), "", ""])
    members = [
        r
        for each in mnist_runs(runner, "writeup")
        for name, r in each["results"].items()
        if name != "ensemble"
    ]
    table.append(["`writeup`, single networks", "99.56 to 99.69", *cells(members), "", ""])
    for recipe in MNIST_SEEDS:
        reports = mnist_runs(runner, recipe)
        table.append(
            [f"`{recipe}`", "99.64" * (recipe == "writeup"), *cells(reports), *cost(reports)]
        )
    return markdown(table) + hardware(reports[0])


def pictures(runner: Runner) -> str:
    """The same test digits as an array, and as each kind of picture."""
    digits, inputs = load_mnist("test").take(slice(1000)), runner.folder / "inputs"
    runner.run("mnist", "--recipe", "standard", "--seed", 0)
    model = runner.place("mnist", "--recipe", "standard", "--seed", 0) / "model.pt"
    table = [["The first 1 000 MNIST test digits as", "Accuracy, %"]]
    for style in ["array.npy", *STYLES]:
        (inputs / style if style in STYLES else inputs).mkdir(parents=True, exist_ok=True)
        if style in STYLES:
            for index, image in enumerate(digits.images[:, 0]):
                snapshot(image, style, inputs / style / str(index), np.random.default_rng(index))
        else:
            np.save(inputs / style, digits.images)
        flags = ["--model", model, "--slips", inputs / style]
        runner.run("mnist", *flags)
        read = pd.read_csv(runner.place("mnist", *flags) / "predictions.csv")["digit"]
        table.append([style, f"{100 * np.mean(read == digits.labels):.1f}"])
    return markdown(table)


def headline(runner: Runner, data: Path | None) -> str:
    def panda_cells(recipe: str, *flags: object) -> list[str]:
        both = [panda_runs(runner, task, recipe, *flags) for task in (1, 2)]
        points = np.sum([tested(reports, "points") for reports in both], axis=0)
        return [f"{spread(points.tolist(), 1)} points", f"{sum(map(seconds, both)):.0f} s"]

    def mnist_cells(recipe: str) -> list[str]:
        reports = mnist_runs(runner, recipe)
        return [f"{spread(100 * r['accuracy'] for r in reports)} %", f"{seconds(reports):.0f} s"]

    table = [
        ["Task and data", "Published", "Write-up's recipe", "Time", "Our default", "Time"],
        ["Panda, practice data", "81 points", *panda_cells("writeup"), *panda_cells("standard")],
        ["MiNISTer, MNIST test set", "99.64 %", *mnist_cells("writeup"), *mnist_cells("standard")],
    ]
    if data:
        ours, theirs = (panda_cells(recipe, "--data", data) for recipe in ("standard", "writeup"))
        table.insert(2, ["Panda, stand-in with real handwriting", "81 points", *theirs, *ours])
    return markdown(table)


def figures(runner: Runner) -> str:
    """Copies the figures that the docs show into docs/."""
    for name, script, flags in [
        ("scanners_sub2.png", "panda", ["--task", 2, "--recipe", "standard", "--seed", 0]),
        ("front_end_sub2.png", "panda", ["--task", 2, "--recipe", "standard", "--seed", 0]),
        ("sweep_sub1.png", "panda", ["--task", 1, "--sweep", "--folds", 2]),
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


def main() -> None:
    args = argparse.Namespace()
    parts = {
        "panda": lambda runner: panda_table(runner, "best"),
        "cross-check": lambda runner: panda_table(runner, BASELINE, "--data", args.data),
        "looks": looks,
        "folds": folds,
        "ablation": ablation,
        "mnist": mnist,
        "pictures": pictures,
        "timings": timings,
        "figures": figures,
        "headline": lambda runner: headline(runner, args.data),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)} (default: all)")
    add(
        "--data",
        type=lambda text: Path(text).resolve(),
        metavar="DIR",
        help="Panda files to cross-check on",
    )
    add("--out", type=Path, default=Path("out/reproduce"), metavar="DIR", help="where the runs go")
    add(
        "--seeds", type=whole(1), metavar="N", help="seeds or draws a row (default: as in the docs)"
    )
    add("--reuse", action="store_true", help="keep the runs that are finished in --out")
    add("--docs", action="store_true", help="also write the tables into README.md and docs/")
    parser.parse_args(namespace=args)
    if unknown := set(args.parts) - set(parts):
        parser.error(f"no such part: {', '.join(unknown)}")
    if "cross-check" in args.parts and not args.data:
        parser.error("cross-check needs --data")

    runner = Runner(args.out.resolve(), args.reuse, args.seeds)
    for part in args.parts or [part for part in parts if args.data or part != "cross-check"]:
        table = parts[part](runner)
        print(f"\n## {part}\n\n{table}", flush=True)
        if args.docs:
            update_docs(part, table)


if __name__ == "__main__":
    main()
