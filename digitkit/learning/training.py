"""The one training loop, with its fast paths."""

import ctypes
import platform
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm import tqdm

from digitkit.errors import UserError
from digitkit.learning.optimisers import AdamW, Muon, linear_decay, one_cycle

# Makes freshly augmented inputs from row numbers and the share of the training that is done.
Inputs = Callable[[Tensor, float], Tensor]


@dataclass(frozen=True)
class Plan:
    """How a network is trained."""

    epochs: int
    batch: int
    rate: float  # AdamW's peak learning rate
    decay: float  # weight decay
    smoothing: float  # label smoothing
    muon: float = 0.0  # Muon's peak learning rate for the convolutions; 0 leaves them to AdamW
    one_cycle: bool = False  # the write-ups' schedule; else a linear decay
    plain: bool = False  # take no fast path, as the write-ups' scripts
    drop_last: bool = True  # skip each epoch's incomplete batch
    bfloat16: bool = False  # use it where it is native; it pays in wide layers only


def has_native_bfloat16(device: torch.device) -> bool:
    """Elsewhere bfloat16 is emulated, and slower than float32."""
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def fast_layout(device: torch.device) -> torch.memory_format:
    """channels_last is faster on a CPU; on MPS it has given wrong BatchNorm gradients."""
    return torch.channels_last if device.type == "cpu" else torch.contiguous_format


def keep_freed_memory() -> None:
    """Linux's allocator hands large blocks back after every step and pays to get them again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt, trim_threshold, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -3
        mallopt(trim_threshold, 256 * 2**20)
        mallopt(mmap_threshold, 32 * 2**20)


def settle_batchnorm(net: nn.Module, step: int) -> None:
    """Make BatchNorm forget its arbitrary first statistics at once, or short runs end in them."""
    for layer in net.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1 / (step + 1)


def shuffled_batches(count: int, plan: Plan) -> list[Tensor]:
    """One epoch's row numbers."""
    batches = list(torch.randperm(count).split(plan.batch))
    if plan.drop_last and count > plan.batch:
        batches = batches[: count // plan.batch]
    if len(batches[-1]) == 1:  # BatchNorm needs two values
        batches[-1] = batches[-1].repeat(2)
    return batches


def augmented_batches(
    inputs: Inputs, labels: Tensor, plan: Plan
) -> Iterator[tuple[Tensor, Tensor]]:
    """All epochs' batches. Augmenting several at once is cheaper, while they fit in the cache."""
    together = 1 if plan.plain else max(1, 512 // plan.batch)
    for epoch in range(plan.epochs):
        batches = shuffled_batches(len(labels), plan)
        for first in range(0, len(batches), together):
            rows = torch.cat(batches[first : first + together]).to(labels.device)
            images = inputs(rows, (epoch + first / len(batches)) / plan.epochs)
            yield from zip(images.split(plan.batch), labels[rows].split(plan.batch), strict=True)


def fit(net: nn.Module, inputs: Inputs, labels: Tensor, plan: Plan, title: str) -> None:
    """Train `net` on the labels' device."""
    device = labels.device
    if not plan.plain:
        keep_freed_memory()
    layout = torch.contiguous_format if plan.plain else fast_layout(device)
    half = plan.bfloat16 and has_native_bfloat16(device)
    net.to(device, memory_format=layout).train()  # type: ignore[call-overload]

    filters: list[Tensor] = [w for w in net.parameters() if plan.muon and w.ndim == 4]
    others: list[Tensor] = [w for w in net.parameters() if not (plan.muon and w.ndim == 4)]
    muon = Muon(filters, plan.muon, plan.decay, half)
    adam = AdamW(others, plan.rate, plan.decay, fused=not plan.plain and device.type == "cpu")
    schedule = one_cycle if plan.one_cycle else linear_decay
    steps = plan.epochs * len(shuffled_batches(len(labels), plan))

    batches = augmented_batches(inputs, labels, plan)
    with tqdm(batches, title, steps, leave=False, unit="step", disable=None) as bar:
        for step, (x, y) in enumerate(bar):
            if step < 10 and not plan.plain:
                settle_batchnorm(net, step)
            with torch.autocast("cpu", torch.bfloat16, enabled=half):
                logits = net(x.contiguous(memory_format=layout))
                loss = F.cross_entropy(logits, y, label_smoothing=plan.smoothing)
            # Looking at the loss makes a GPU wait, and a NaN never heals, so look now and then.
            if (steps - 1 - step) % 20 == 0 and not loss.isfinite():
                raise UserError(f"{title}: the loss turned NaN, so the model was not exported")
            loss.backward()
            muon.step(*schedule(step, steps))
            adam.step(*schedule(step, steps))
    net.eval()
