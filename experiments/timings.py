"""Time each thing that a user does, on small input and at ten times the usual size."""

import io
import struct
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from digitkit.files.images import Digits, join
from digitkit.files.mnist import load_mnist
from digitkit.minister.slips import read_slips
from digitkit.panda.data import PRACTICE, PandaData, by_subtask, write_contest_files
from digitkit.panda.practice import LOOKS, draw_scanners
from experiments.runs import PLATFORMS, Runner, cost, hardware, markdown, seconds
from experiments.snapshots import snapshot


def write_slips(folder: Path, digits: Digits, repeats: int) -> dict[str, Path]:
    """The digits, `repeats` times over, in every format."""
    folder.mkdir(parents=True, exist_ok=True)
    images, count = digits.images[:, 0], len(digits.labels) * repeats
    every, pngs, text = np.tile(images, (repeats, 1, 1)), [], io.StringIO()
    for image in images:
        Image.fromarray(image).save(png := io.BytesIO(), "PNG")
        pngs.append({"bytes": png.getvalue()})
    np.savetxt(text, images.reshape(-1, 28), fmt="%d")
    table = pd.DataFrame(np.column_stack([digits.labels, images.reshape(-1, 784)]))
    writers: dict[str, Callable[[Path], object]] = {
        "in": lambda path: path.write_text(text.getvalue() * repeats),
        "csv": lambda path: path.write_text(table.to_csv(header=False, index=False) * repeats),
        "npy": lambda path: np.save(path, every),
        "npz": lambda path: np.savez_compressed(path, images=every),
        "idx": lambda path: path.write_bytes(
            struct.pack(">4I", 2051, count, 28, 28) + every.tobytes()
        ),
        "parquet": lambda path: pd.DataFrame({"image": pngs * repeats}).to_parquet(path),
    }
    for suffix, write in writers.items():
        write(folder / f"{count}.{suffix}")
    paths = {suffix: folder / f"{count}.{suffix}" for suffix in writers}
    paths["photos"] = folder / f"photos of {count}"
    paths["photos"].mkdir(exist_ok=True)
    for index, image in enumerate(every[: count // 100]):
        snapshot(image, "uneven-light", paths["photos"] / str(index), np.random.default_rng(index))
    return paths


def write_panda(folder: Path, count: int) -> Path:
    """Contest files with `count` training images a scanner, and four times as many to test."""
    mnist, rng = load_mnist("train"), np.random.default_rng(0)
    train = draw_scanners(mnist, count, LOOKS["plain"], rng, shared=True)
    test = [join([scanner] * 4) for scanner in train]  # the same images: only the time counts here
    data = PandaData(name=PRACTICE, train=by_subtask(train), test=by_subtask(test))
    write_contest_files(folder, data)
    return folder


def platforms(runner: Runner) -> str:
    """Other processors, simulated. Each row's commands run under the same setting."""
    table = [["", "Panda `writeup`", "`standard`", "`--judge`", "MiNISTer `writeup`", "`quick`"]]
    for platform in PLATFORMS:
        run = partial(runner.run, platform=platform)
        theirs, ours = (run("panda", "--recipe", r, "--seed", 0) for r in ("writeup", "standard"))
        submission = runner.place("panda", "--recipe", "standard", "--seed", 0) / "submission.zip"
        judged = run("panda", "--judge", submission)
        one_epoch = run("mnist", "--recipe", "writeup", "--members", 1, "--epochs", 1)
        all_epochs = 3 * 8 * one_epoch["seconds"]["training"]
        quick = run("mnist", "--recipe", "quick", "--seed", 0)
        table.append([
            platform,
            f"{seconds([theirs]):.0f} s",
            f"{ours['wall']:.0f} s, {seconds([theirs]) / ours['wall']:.1f} times sooner",
            f"{judged['wall']:.1f} s",
            f"{all_epochs:.0f} s",
            f"{quick['wall']:.0f} s, {all_epochs / quick['wall']:.0f} times sooner",
        ])  # fmt: skip
    return markdown(table) + hardware(quick)


def timings(runner: Runner) -> str:
    inputs, test = runner.folder / "inputs", load_mnist("test")
    slips = [
        write_slips(inputs, test.take(slice(count)), n)
        for count, n in [(100, 1), (10_000, 1), (10_000, 10)]
    ]
    data = [write_panda(inputs / f"panda {count}", count) for count in (50, 500, 5000)]

    def reading(path: Path) -> str:
        start = time.perf_counter()
        read_slips(path)
        return f"{time.perf_counter() - start:.2f} s"

    def running(script: str, *flags: object) -> str:
        return ", ".join(cost([runner.run(script, *flags)]))

    report = runner.run("mnist", "--recipe", "standard", "--seed", 0)
    model = runner.place("mnist", "--recipe", "standard", "--seed", 0) / "model.pt"
    runner.run("panda", "--recipe", "standard", "--seed", 0)
    submission = runner.place("panda", "--recipe", "standard", "--seed", 0) / "submission.zip"
    rows = [["", "Small", "Usual", "Ten times"]]
    for script in ("panda", "mnist"):
        rows.append([f"`solution_{script}.py --help`", running(script, "--help"), "", ""])
    for kind in slips[0]:
        rows.append([f"Reading slips: {kind}", *(reading(each[kind]) for each in slips)])
    cells = [running("mnist", "--model", model, "--slips", each["in"]) for each in slips]
    rows.append(["`--model` on Kattis text", *cells])
    commands: list[tuple[str, list[object]]] = [
        ("--recipe quick", ["--recipe", "quick"]),
        ("--judge", ["--judge", submission]),
        ("--task 1 --recipe quick --folds 3", ["--task", 1, "--recipe", "quick", "--folds", 3]),
    ]
    for title, flags in commands:
        cells = [running("panda", *flags, "--data", each) for each in data]
        rows.append([f"Panda, `{title}`", *cells])
    return markdown(rows) + hardware(report)
