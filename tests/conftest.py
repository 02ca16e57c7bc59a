import gzip
import io
import json
import os
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from digitkit.files.mnist import load_mnist
from digitkit.panda.practice import LOOKS, draw_scanners

ROOT = Path(__file__).parent.parent
STORED = Path(__file__).parent / "stored"  # files of released formats: never write them again


def command(script, *flags):
    return [sys.executable, ROOT / f"solution_{script}.py", "--device", "cpu", *map(str, flags)]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """No test sees the user's data/ or writes to their out/."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DATA_DIR", raising=False)


def run(script, *flags, env=None):
    """Run a script as a user does. It must succeed without a warning."""
    done = subprocess.run(
        command(script, *flags), capture_output=True, text=True, env=os.environ | (env or {})
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def unwrapped(text):
    return " ".join(text.split())


@dataclass
class Call:
    status: int
    screen: str
    error: str

    @property
    def text(self):
        return unwrapped(self.screen)


@pytest.fixture
def attempt(capsys):
    """Call a script's main in this process, which is quicker."""

    def attempt(module, *flags):
        try:
            module.main(["--device", "cpu", *flags])
        except SystemExit as stop:
            printed = capsys.readouterr()
            if isinstance(stop.code, str):
                assert "\n" not in stop.code
                return Call(1, printed.out, stop.code)
            return Call(stop.code, printed.out, printed.err)
        return Call(0, *capsys.readouterr())

    return attempt


@pytest.fixture
def call(attempt):
    """The same for a call that must succeed. Returns what it printed, on one line."""

    def call(module, *flags):
        done = attempt(module, *flags)
        assert (done.status, done.error) == (0, "")
        for line in done.screen.splitlines():
            assert len(line) <= 80 or len(line.split()) == 1  # a long path is not broken
        return done.text

    return call


def report(folder):
    return json.loads((Path(folder) / "report.json").read_text())


def files(folder):
    """The content of the files directly in a folder, by name."""
    paths = [path for path in Path(folder).glob("*") if path.is_file() and path.name != ".lock"]
    return {path.name: path.read_bytes() for path in paths}


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def write_idx(path, array):
    content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    content += array.astype(np.uint8).tobytes()
    path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)


def write_kattis(path, images):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join(" ".join(map(str, x.ravel().tolist())) for x in images))
    return Path(path)


def write_panda(folder, train, test=None, images=lambda x: x, labels=lambda y: y, prefix=""):
    """The contest's two files. `images` and `labels` change the arrays' form."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / "train_data.zip", "w") as archive:
        for task, count, channels in [(1, 3, 1), (2, 8, 3)]:
            for number, (x, y) in enumerate(train[:count], 1):
                name = f"{prefix}subtask{task}/scanner{number}"
                archive.writestr(f"{name}_X.npy", npy(images(x.repeat(channels // x.shape[1], 1))))
                archive.writestr(f"{name}_y.npy", npy(labels(y)))
    if test:
        arrays = {f"scanner{n}": images(x) for n, (x, _) in enumerate(test, 1)}
        arrays |= {f"scanner{n}_labels": labels(y) for n, (_, y) in enumerate(test, 1)}
        np.savez(folder / "test_data.npz", **arrays)
    return folder


@pytest.fixture(scope="session")
def mnist():
    return load_mnist("train")


@pytest.fixture(scope="session")
def scanners(mnist):
    """Small training and test scanners, of different digits."""
    rng = np.random.default_rng(1)
    return (
        draw_scanners(mnist.take(slice(5000)), 100, LOOKS["plain"], rng, shared=True),
        draw_scanners(mnist.take(slice(5000, 9000)), 60, LOOKS["plain"], rng, shared=False),
    )


@pytest.fixture(scope="session")
def panda_data(tmp_path_factory, scanners):
    return write_panda(tmp_path_factory.mktemp("panda"), *scanners)


@pytest.fixture(scope="session")
def mnist_data(tmp_path_factory, mnist):
    folder = tmp_path_factory.mktemp("mnist")
    parts = {"train": mnist.take(slice(2000)), "t10k": mnist.take(slice(2000, 2500))}
    for name, (x, y) in parts.items():
        write_idx(folder / f"{name}-images-idx3-ubyte", x[:, 0])
        write_idx(folder / f"{name}-labels-idx1-ubyte", y)
    return folder
