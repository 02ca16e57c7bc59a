"""Choosing the device. A GPU must first give the CPU's answers on a small batch."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from digitkit.errors import UserError
from digitkit.files.images import to_floats
from digitkit.learning.layers import batchnorms
from digitkit.learning.predicting import CPU
from digitkit.learning.recipe import Model

BATCH = 32
TOLERANCE = 0.1  # relative. CUDA's convolutions round to 10 bits; a true fault is near 1.


@dataclass(frozen=True)
class Trial:
    """A model, and images of the kind that it will get."""

    model: Model
    images: np.ndarray
    augment: Callable[[Tensor], Tensor] | None = None


def available() -> list[str]:
    """The best first."""
    gpus = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    return [name for name, there in gpus.items() if there] + ["cpu"]


def choose_device(wish: str, trials: Sequence[Trial]) -> tuple[torch.device, str]:
    """The device for "auto", "cpu", "mps" or "cuda", and a line that tells the user."""
    device = torch.device(available()[0] if wish == "auto" else wish)
    if device != CPU:
        for trial in trials:
            fault = find_fault(trial, device)
            if fault and wish == "auto":
                return CPU, f"Device: cpu, because {device} {fault}"
            if fault:
                raise UserError(f"--device {wish}: it {fault}; use --device cpu")
    return device, f"Device: {device}"


def find_fault(trial: Trial, device: torch.device) -> str | None:
    images = to_floats(trial.images[np.linspace(0, len(trial.images) - 1, BATCH).astype(int)])
    prepared = trial.model.front_end(images)
    with torch.no_grad():
        trial.model.eval().vote(prepared)  # lazy layers draw their weights once, for both
    expected = answers(trial, images, prepared, CPU)
    try:
        found = answers(trial, images, prepared, device)
    except Exception as error:  # a GPU can be "available" and fail in any way
        return "fails: " + str(error).strip().partition("\n")[0]

    for stage, rows in expected.items():
        sizes = torch.stack([row.norm() for row in rows])
        errors = torch.stack([(a - b).norm() for a, b in zip(rows, found[stage], strict=True)])
        # A row that is nearly zero, such as the gradient of a bias before BatchNorm, is all noise.
        right = errors <= TOLERANCE * sizes.clamp(min=0.01 * sizes.max())
        close_calls = 2 if stage == "front end" else 0  # rounding can tip a choice of seam
        if (~right).sum() > close_calls:
            return f"differs from the CPU in the {stage}"
    return None


def answers(
    trial: Trial, images: Tensor, prepared: Tensor, device: torch.device
) -> dict[str, list[Tensor]]:
    """Each stage's results, by image or by layer. Each stage starts from the CPU's input."""
    model = copy.deepcopy(trial.model).to(device).eval()  # without dropout, which is random
    for layer in batchnorms(model):
        layer.train()
    if trial.augment:  # random too, so it only has to run
        trial.augment(prepared.clone().to(device))
    logits = model.vote(prepared.to(device))
    F.cross_entropy(logits, torch.arange(BATCH, device=device) % 10).backward()
    return {
        "front end": list(model.front_end(images.to(device)).cpu()),
        "network": list(logits.detach().cpu()),
        "backward pass": [w.grad.cpu() for w in model.parameters() if w.grad is not None],
    }
