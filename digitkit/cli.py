"""What the two command lines share: flags, the device, errors, tables and the report's frame."""

import argparse
import platform
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch

from digitkit import __version__
from digitkit.errors import UserError


class Parser(argparse.ArgumentParser):
    """The flags that both scripts have."""

    def __init__(self, about: str | None, examples: str, recipes: Iterable[str], out: str) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(description=about, epilog=examples, formatter_class=formatter)
        add = self.add_argument
        add(
            "--data", type=Path, metavar="DIR", help="where the contest's files are (default: data)"
        )
        add(
            "--out",
            type=Path,
            default=Path(out),
            metavar="DIR",
            help=f"output folder (default: {out})",
        )
        add("--recipe", choices=list(recipes), help="how to train (default: standard)")
        add(
            "--epochs",
            type=whole(1),
            metavar="N",
            help="passes over the data (default: the recipe's)",
        )
        add(
            "--seed",
            type=whole(0),
            metavar="N",
            help="seed of all training randomness (default: 0)",
        )
        add("--device", choices=["auto", "cpu", "mps", "cuda"], default="auto",
            help="auto takes CUDA, then MPS, then the CPU")  # fmt: skip
        add("--final", type=int, choices=[0, 1],
            help="0 only validates, on held-out training images (default: 1)")  # fmt: skip

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (--help shows the usage)\n")

    def refuse(self, args: argparse.Namespace, flags: str, reason: str) -> None:
        """A flag that would have no effect is an error, so that nobody believes that it had one."""
        for flag in flags.split():
            if getattr(args, flag.removeprefix("--").replace("-", "_")) is not None:
                self.error(f"{flag} does not apply {reason}")

    def fill_in(self, args: argparse.Namespace) -> None:
        """Set the defaults. They wait until now, so that `refuse` can tell what the user gave."""
        args.recipe, args.seed, args.final = (
            args.recipe or "standard",
            args.seed or 0,
            args.final != 0,
        )
        there = {
            "cuda": torch.cuda.is_available(),
            "mps": torch.backends.mps.is_available(),
            "cpu": True,
        }
        if args.device == "auto":
            args.device = next(device for device, available in there.items() if available)
        if not there[args.device]:
            self.error(f"--device {args.device}: this machine has no such device available")
        args.device = torch.device(args.device)


def whole(least: int) -> Callable[[str], int]:
    """An argparse type for whole numbers from `least` up."""

    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) < 2**32):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to 2^32")
        return int(text)

    return parse


def check_exists(*paths: Path | None) -> None:
    for path in paths:
        if path is not None and not path.exists():
            raise UserError(f"{path}: no such file or folder")


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Decorates a script's main, so that bad input and Ctrl-C end without a traceback."""
    sys.stdout.reconfigure(line_buffering=True, errors="replace")  # type: ignore[union-attr]
    try:
        yield
    except (UserError, OSError) as error:
        sys.exit("error: " + " ".join(str(error).splitlines()))
    except KeyboardInterrupt:
        print("Interrupted. What had finished is kept.", file=sys.stderr)
        sys.exit(130)


@contextmanager
def timed(report: dict[str, Any], stage: str) -> Iterator[None]:
    """Add the block's time to report["seconds"][stage]."""
    seconds, start = report.setdefault("seconds", {}), time.perf_counter()
    yield
    seconds[stage] = round(seconds.get(stage, 0) + time.perf_counter() - start, 3)


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for first, *rest in cells:
        aligned = [cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True)]
        print(f"  {first:{widths[0]}}", *aligned, sep="   ")


def environment(device: torch.device) -> dict[str, Any]:
    """The part of report.json that says what the run ran on."""
    return {
        "format": 1,
        "versions": {
            "digitkit": __version__,
            "python": platform.python_version(),
            "torch": torch.__version__,
            "numpy": np.__version__,
        },
        "hardware": {
            "device": device.type,
            "cpu": torch.cpu.get_capabilities().get("cpu_name") or platform.machine(),
            "threads": torch.get_num_threads(),
        },
    }
