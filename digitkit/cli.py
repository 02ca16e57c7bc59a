"""What the two command lines share: their common flags, and errors as one line."""

import argparse
import math
import os
import platform
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch

from digitkit import __version__
from digitkit.errors import UserError
from digitkit.interrupts import exit_interrupted, on_ctrl_c
from digitkit.learning.devices import available
from digitkit.learning.fast_paths import has_bfloat16, has_onednn


class Parser(argparse.ArgumentParser):
    """The flags that both scripts have. One that the user does not give is None."""

    def __init__(self, about: str | None, examples: str, recipes: Iterable[str], out: str) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(description=about, epilog=examples, formatter_class=formatter)
        add = self.add_argument
        # fmt: off
        add("--data", type=Path, metavar="DIR",
            help="where the contest's files are (default: data)")
        add("--out", type=Path, metavar="DIR", help=f"the output folder (default: {out})")
        add("--recipe", choices=list(recipes), help="how to train (default: standard)")
        add("--epochs", type=whole(1), metavar="N", help="passes over the training images")
        add("--batch", type=whole(2), metavar="N", help="images in a step")
        add("--lr", type=positive, metavar="X",
            help="AdamW's peak learning rate; Muon's keeps in proportion")
        add("--pen", type=int, choices=[0, 1], help="0 trains without digits drawn by code")
        add("--seed", type=whole(0), metavar="N", help="of all training randomness (default: 0)")
        add("--final", type=int, choices=[0, 1],
            help="0 only validates, on held-out training images (default: 1)")
        add("--seeds", type=whole(1), metavar="N",
            help="repeat a validation with this many seeds, from --seed on")
        add("--device", choices=["auto", "cpu", "mps", "cuda"], default="auto",
            help="auto takes CUDA or MPS if it gives the CPU's answers, else the CPU")
        # fmt: on

    def parse(self, argv: Sequence[object] | None) -> argparse.Namespace:
        args = self.parse_args(None if argv is None else [str(word) for word in argv])
        if args.device not in ["auto", *available()]:
            self.error(f"--device {args.device}: this machine has no such device available")
        return args

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (--help shows the usage)\n")

    def refuse(self, args: argparse.Namespace, flags: str, reason: str) -> None:
        """A flag that would have no effect is an error, so that nobody believes that it had one."""
        for flag in flags.split():
            if getattr(args, flag.removeprefix("--").replace("-", "_")) is not None:
                self.error(f"{flag} does not apply {reason}")

    def fill_in(self, args: argparse.Namespace) -> None:
        """Set the defaults. They wait until now, so that `refuse` can tell what the user gave."""
        args.final = args.final != 0
        if args.final:
            self.refuse(args, "--seeds", "to a run that exports; add --final 0")
        args.recipe = args.recipe or "standard"
        args.seed = args.seed or 0
        args.seeds = range(args.seed, args.seed + (args.seeds or 1))


def whole(least: int) -> Callable[[str], int]:
    """An argparse type for whole numbers from `least` up."""

    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) < 2**32):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to 2^32")
        return int(text)

    return parse


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return float(text)


def check_exists(*paths: Path | None) -> None:
    for path in paths:
        if path is not None and not path.exists():
            raise UserError(f"{path}: no such file or folder")


@contextmanager
def one_line_errors() -> Iterator[None]:
    """Decorates a script's main, so that bad input, a full disk and Ctrl-C end in one line."""
    pressed: list[bool] = []

    def interrupt(*_: object) -> None:
        if not pressed:  # a second Ctrl-C would only cut the tidying short
            pressed.append(True)
            raise KeyboardInterrupt

    try:
        with on_ctrl_c(interrupt):
            yield
    except BaseException as error:
        if pressed or isinstance(error, KeyboardInterrupt):  # a library may have disguised it
            exit_interrupted()
        if not isinstance(error, UserError | OSError):
            raise
        drop_unprintable()
        if isinstance(error, BrokenPipeError):  # as after `| head`: nobody is listening
            sys.exit(1)
        sys.exit("error: " + " ".join(str(error).splitlines()))


def drop_unprintable() -> None:
    """If printing is what failed, Python would try again as it exits, and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def environment(device: torch.device) -> dict[str, Any]:
    """The part of report.json that says what the run ran on."""
    knows_cpu = hasattr(torch.cpu, "get_capabilities")  # from PyTorch 2.11 on
    capabilities = torch.cpu.get_capabilities() if knows_cpu else {}
    return {
        "format": 1,
        "versions": {
            "digitkit": __version__,
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            "numpy": np.__version__,
        },
        "hardware": {
            "device": device.type,
            "gpu": torch.cuda.get_device_name() if device.type == "cuda" else None,
            "cpu": capabilities.get("cpu_name") or platform.machine(),
            "threads": torch.get_num_threads(),
            "onednn": has_onednn(),
            "bfloat16": has_bfloat16(device),
        },
    }
