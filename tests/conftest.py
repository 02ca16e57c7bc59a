import gzip
import io
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from digitkit.files.mnist import load_mnist
from digitkit.panda.practice import LOOKS, draw_scanners

ROOT = Path(__file__).parent.parent


def command(script, *flags):
    return [
        sys.executable,
        str(ROOT / f"solution_{script}.py"),
        "--device",
        "cpu",
        *map(str, flags),
    ]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """No test sees the user's data/ or writes to their out/."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DATA_DIR", raising=False)


def run(script, *flags, cwd=None, env=None):
    """Run a script as a user does. It must succeed without a warning."""
    done = subprocess.run(
        command(script, *flags),
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | (env or {}),
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture
def call(monkeypatch, capsys):
    """Call a script's main in this process, which is quicker. Returns its status and its output."""

    def call(module, *flags):
        monkeypatch.setattr(sys, "argv", ["script", "--device", "cpu", *map(str, flags)])
        try:
            module.main()
        except SystemExit as stop:
            text = capsys.readouterr()
            return (
                (1, stop.code) if isinstance(stop.code, str) else (stop.code, text.err or text.out)
            )
        return 0, capsys.readouterr().out

    return call


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def write_idx(path, array):
    content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    content += array.astype(np.uint8).tobytes()
    path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)


def write_panda(folder, train, test=None, images=lambda x: x, labels=lambda y: y, prefix=""):
    """The contest's two files. `images` and `labels` change the arrays' form."""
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
        draw_scanners(mnist.take(slice(5000)), 100, True, 8, LOOKS["plain"], rng),
        draw_scanners(mnist.take(slice(5000, 9000)), 60, False, 8, LOOKS["plain"], rng),
    )


@pytest.fixture(scope="session")
def panda_data(tmp_path_factory, scanners):
    return write_panda(tmp_path_factory.mktemp("panda"), *scanners)


@pytest.fixture(scope="session")
def mnist_data(tmp_path_factory, mnist):
    folder = tmp_path_factory.mktemp("mnist")
    for name, (x, y) in [
        ("train", mnist.take(slice(2000))),
        ("t10k", mnist.take(slice(2000, 2500))),
    ]:
        write_idx(folder / f"{name}-images-idx3-ubyte", x[:, 0])
        write_idx(folder / f"{name}-labels-idx1-ubyte", y)
    return folder
