"""Ctrl-C: holding it back while work must not be cut in two, and ending quietly when it comes."""

import gc
import importlib
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn


@contextmanager
def on_ctrl_c(handler: Any) -> Iterator[None]:
    """Give Ctrl-C to a signal handler for a while. Only the main thread ever gets Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Let the block finish, and only then act on a Ctrl-C that came during it."""
    pressed = []
    with on_ctrl_c(lambda *_: pressed.append(True)):
        yield
    if pressed:
        signal.raise_signal(signal.SIGINT)


@contextmanager
def slow_imports() -> Iterator[None]:
    """For importing torch, in the middle of which Ctrl-C can crash Python.

    Modules are never garbage. Keeping the collector off them shortens the import and the exit.
    """
    gc.disable()
    try:
        with uninterrupted():
            yield
    except KeyboardInterrupt:
        exit_interrupted()
    finally:
        gc.freeze()
        gc.enable()


def start_worker() -> None:
    """The first thing that a training process does. Ctrl-C is left to the main process."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with slow_imports():
        importlib.import_module("torch._dynamo")  # torch, and what torch.optim adds on first use


def exit_interrupted() -> NoReturn:
    print("Interrupted. What had finished is kept.", file=sys.stderr)
    sys.exit(130)
