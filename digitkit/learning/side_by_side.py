"""Run trainings side by side, each in its own process: small networks cannot use many threads."""

import importlib
import signal
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from digitkit.files.images import Digits
from digitkit.interrupts import on_ctrl_c, start_worker, uninterrupted
from digitkit.learning.predicting import CPU
from digitkit.learning.recipe import Model, Recipe
from digitkit.learning.training import Job, finish, fit, new_model

SHORT = 80_000  # images seen in all: less is done before new processes would have started
MOST_PROCESSES = 6  # each takes about 500 MB


@dataclass(frozen=True)
class Trained:
    index: int  # of its job
    model: Model
    curve: list[float]  # the training loss over time
    seconds: float


@dataclass(frozen=True)
class Outcome:
    """What a process sends back. A class from a notebook could not make the journey."""

    index: int
    weights: dict[str, Tensor]
    curve: list[float]
    seconds: float


def train(recipe: Recipe, digits: Digits, *, seed: int = 0, device: str = "cpu") -> Model:
    """Train one model."""
    (trained,) = train_all([Job(recipe, digits, seed)], torch.device(device))
    return trained.model


def train_all(jobs: Sequence[Job], device: torch.device = CPU) -> Iterator[Trained]:
    """Each job's model, as soon as it is ready."""
    if not jobs:
        return
    cores = torch.get_num_threads()
    processes = min(len(jobs), cores, MOST_PROCESSES)
    short = sum(job.images_seen for job in jobs) < SHORT
    if short or device.type != "cpu" or not all(job.recipe.plan.fast_paths for job in jobs):
        processes = 1

    with progress_bar(jobs) as (progress, bar):
        tasks = [(i, job, device, cores // processes, progress) for i, job in enumerate(jobs)]
        outcomes = (run(*task) for task in tasks)
        if processes > 1:
            outcomes = in_processes(tasks, processes)
        try:
            for count, outcome in enumerate(outcomes, 1):
                job = jobs[outcome.index]
                model = new_model(job)
                model.load_state_dict(outcome.weights)
                model = finish(model, job.recipe, job.digits.images)
                busy = min(processes - 1, len(jobs) - count) * (cores // processes)
                with bar.external_write_mode(), using_threads(cores - busy):
                    yield Trained(outcome.index, model, outcome.curve, outcome.seconds)
        finally:
            with warnings.catch_warnings(action="ignore"):  # joblib remarks on unfinished jobs
                outcomes.close()


def run(index: int, job: Job, device: torch.device, threads: int, progress: np.ndarray) -> Outcome:
    with uninterrupted():  # torch.optim would import this on first use, and Ctrl-C can break it
        importlib.import_module("torch._dynamo")
    start = time.perf_counter()
    with using_threads(min(threads, job.recipe.plan.threads or threads)):
        model = new_model(job)
        curve = fit(model, job, device, progress[index])
    return Outcome(index, model.state_dict(), curve, time.perf_counter() - start)


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def in_processes(tasks: Sequence[tuple], processes: int) -> Generator[Outcome, None, None]:
    import joblib

    parallel = joblib.Parallel(
        processes,
        return_as="generator_unordered",
        batch_size=1,
        max_nbytes=2**40,
        initializer=start_worker,
    )
    onednn = bool(torch.backends.mkldnn.enabled)
    # Ctrl-C goes to all of a terminal's processes. The new ones inherit that they ignore it, and
    # this one stops them.
    with on_ctrl_c(signal.SIG_IGN):
        return parallel(joblib.delayed(run_in_process)(task, onednn) for task in tasks)


def run_in_process(task: tuple, onednn: bool) -> Outcome:
    torch.backends.mkldnn.enabled = onednn  # type: ignore[assignment]
    return run(*task)


@contextmanager
def progress_bar(jobs: Sequence[Job]) -> Iterator[tuple[np.ndarray, tqdm]]:
    """One bar for all jobs. Each writes its share done and its loss into its row of an array.

    The array is a file, so that all processes see it.
    """
    sizes = [job.images_seen for job in jobs]
    stop = threading.Event()

    def draw() -> None:
        while not stop.wait(0.25):
            done, losses = np.array(progress).T
            running = losses[(done > 0) & (done < 1)]
            with bar.get_lock():
                bar.set_postfix_str("loss " + " ".join(f"{loss:.3f}" for loss in running), False)
                bar.n = np.average(done, weights=sizes)
                bar.refresh(nolock=True)

    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        tqdm(
            total=1,
            bar_format="Training {percentage:3.0f}%|{bar:20}| {elapsed}<{remaining}{postfix}",
            leave=False,
            disable=False if "ipykernel" in sys.modules else None,  # None: only on a terminal
        ) as bar,
    ):
        path = Path(folder, "progress")
        path.write_bytes(np.zeros((len(jobs), 2)).tobytes())
        progress = np.memmap(path, np.float64, "r+", shape=(len(jobs), 2))
        drawing = threading.Thread(target=draw, daemon=True)
        if not bar.disable:
            drawing.start()
        try:
            yield progress, bar
        finally:
            stop.set()
