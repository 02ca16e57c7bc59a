"""A recipe: a network, its augmentation and how to train it. And the model that it makes."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler, OneCycleLR

from digitkit.errors import UserError
from digitkit.learning.warps import view


def linear_decay(optimiser: Optimizer, steps: int) -> LRScheduler:
    """A warm-up over the first twentieth, then a straight line down to zero."""

    def share(step: int) -> float:
        return min((step + 1) / (0.05 * steps), (steps - step) / (0.95 * steps), 1.0)

    return LambdaLR(optimiser, share)


def one_cycle(optimiser: Optimizer, steps: int) -> LRScheduler:
    return OneCycleLR(optimiser, optimiser.defaults["lr"], total_steps=steps)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How a network is trained."""

    epochs: int  # passes over the training images; drawn digits come on top
    batch: int = 64
    lr: float = 0.01  # AdamW's peak learning rate
    muon_lr: float = 0.04  # Muon's, for the convolutions; 0 leaves them to AdamW
    weight_decay: float = 0.02
    label_smoothing: float = 0.05
    schedule: Callable[[Optimizer, int], LRScheduler] = linear_decay
    mining: float = 0.0  # hard example mining: an image is shown in proportion to error ** mining
    fade: bool = False  # augment fewer and fewer images in the second half
    drop_last: bool = True  # skip each epoch's incomplete batch
    fast_paths: bool = True  # without them, training is timed like a plain PyTorch script
    bfloat16: bool = False  # where the CPU has it. It pays in wide layers only.
    threads: int | None = None  # at most. With 1, a model never depends on what trains beside it.


@dataclass(frozen=True, kw_only=True)
class Recipe:
    network: Callable[[], nn.Module]  # makes a module from images (N, C, 28, 28) to logits (N, 10)
    plan: Plan
    augment: Callable[[Tensor], Tensor] | None = None  # from the network's images to new ones
    front_end: nn.Module = field(default_factory=nn.Identity)  # fixed code before both
    views: int = 1  # test-time augmentation: how many views of an image are averaged
    pen: float = 0.0  # the share of each epoch that the simulated pen draws
    pen_styles: str = "common"  # or "european"
    fold_batchnorm: bool = True  # into the convolutions, after training

    def __post_init__(self) -> None:
        if isinstance(self.network, nn.Module):  # every fold and seed needs a fresh one
            name = name_of(self.network)
            raise UserError(
                f"a recipe takes the class, not an instance: network={name}, not {name}()"
            )

    def with_plan(self, **changes: Any) -> Self:
        """A copy with those settings of the plan changed. None leaves a setting as it is."""
        changes = {name: value for name, value in changes.items() if value is not None}
        if "lr" in changes:  # Muon's learning rate keeps in proportion
            changes.setdefault("muon_lr", self.plan.muon_lr * changes["lr"] / self.plan.lr)
        return replace(self, plan=replace(self.plan, **changes))

    def with_network(self, **arguments: Any) -> Self:
        """A copy whose network is made with those arguments. None leaves one as it is."""
        arguments = {name: value for name, value in arguments.items() if value is not None}
        for name in arguments:
            if not self.takes(name):
                raise UserError(f"{name_of(self.network)} has no argument named {name!r} to set")
        return replace(self, network=partial(self.network, **arguments))

    def takes(self, argument: str) -> bool:
        return argument in inspect.signature(self.network).parameters


class Model(nn.Module):
    """What gets exported: the front end, then the mean of the network's logits over the views."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.front_end = recipe.front_end
        self.network = recipe.network()
        self.views = recipe.views

    def forward(self, images: Tensor) -> Tensor:
        parts = images.split(250)  # a judge's large batch would not fit in the processor's cache
        return torch.cat([self.vote(self.front_end(part)) for part in parts])  # (N, 10)

    def vote(self, prepared: Tensor) -> Tensor:
        logits = [self.network(view(prepared, index, self.views)) for index in range(self.views)]
        return torch.stack(logits).float().mean(0)


def name_of(function: object) -> str:
    """Of a class, a function, or a partial of either."""
    function = getattr(function, "func", function)
    return getattr(function, "__name__", type(function).__name__)


def describe(part: Any) -> Any:
    """A recipe, or a part of one, in plain values for report.json and model.pt."""
    if isinstance(part, np.generic):
        return part.item()
    if part is None or isinstance(part, bool | int | float | str):
        return part
    if isinstance(part, tuple | list):
        return [describe(each) for each in part]
    if isinstance(part, partial):
        return {"name": name_of(part)} | {k: describe(v) for k, v in part.keywords.items()}
    if hasattr(part, "__dataclass_fields__") and not isinstance(part, type):
        settings = {each.name: describe(getattr(part, each.name)) for each in fields(part)}
        if isinstance(part, Recipe):  # always with its arguments, even if it has none
            settings["network"] = describe(partial(part.network))
        return settings
    return name_of(part)
