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
from experiments.runs import PLATFORMS, Runner, cost, hardware, markdown
from experiments.snapshots import snapshot


def write_idx(path: Path, array: np.ndarray) -> None:
    header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
    path.write_bytes(header + array.astype(np.uint8).tobytes())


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
        "idx": lambda path: write_idx(path, every),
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
    data = PandaData(name=f"{PRACTICE} plain)", train=by_subtask(train), test=by_subtask(test))
    write_contest_files(folder, data)
    return folder


def platforms(runner: Runner) -> str:
    """Other processors, simulated. The write-ups' times are scaled up from fewer steps."""
    tenth, train = runner.folder / "inputs" / "a tenth of MNIST", load_mnist("train")
    tenth.mkdir(parents=True, exist_ok=True)
    for name, digits in [("train", train.take(slice(6000))), ("t10k", train.take(slice(100)))]:
        write_idx(tenth / f"{name}-images-idx3-ubyte", digits.images[:, 0])
        write_idx(tenth / f"{name}-labels-idx1-ubyte", digits.labels)
    data = ["--data", write_panda(runner.folder / "inputs" / "panda 500", 500)]

    table = [["", "Panda `writeup`", "`standard`", "`--judge`", "MiNISTer `writeup`", "`quick`"]]
    for platform in PLATFORMS:
        run = partial(runner.run, platform=platform)
        # Their script trains twice for 60 epochs, once on four fifths of the images.
        tasks = run("panda", *data, "--recipe", "writeup", "--final", 0, "--epochs", 3)["tasks"]
        four_fifths = sum(task["leaky_validation"]["seconds"] for task in tasks.values()) * 60 / 3
        their_panda = four_fifths + four_fifths * 5 / 4
        our_panda = run("panda", *data)["wall"]
        judged = run("panda", *data, "--judge", runner.place("panda", *data) / "submission.zip")

        flags = ["--data", tenth, "--recipe", "writeup", "--members", 1, "--epochs", 1]
        their_mnist = run("mnist", *flags)["seconds"]["training"] * 10 * 8 * 3
        quick = run("mnist", "--recipe", "quick", "--seed", 0)
        table.append([
            platform,
            f"{their_panda:.0f} s",
            f"{our_panda:.0f} s, {their_panda / our_panda:.1f} times sooner",
            f"{judged['wall']:.1f} s",
            f"{their_mnist:.0f} s",
            f"{quick['wall']:.0f} s, {their_mnist / quick['wall']:.0f} times sooner",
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
