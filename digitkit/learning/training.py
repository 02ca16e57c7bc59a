"""The one training loop."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from digitkit.errors import UserError
from digitkit.files.images import Digits, join
from digitkit.learning.fast_paths import fast_paths, has_bfloat16, use_fast_layout
from digitkit.learning.layers import batchnorms, fold_batchnorm
from digitkit.learning.muon import Muon
from digitkit.learning.pen import draw_digits
from digitkit.learning.predicting import in_chunks
from digitkit.learning.recipe import Model, Plan, Recipe

AUGMENTED_AT_ONCE = 512  # images: several batches in one call are cheaper, while they fit the cache
LOOK_EVERY = 20  # steps between looks at the loss, each of which makes a GPU wait
FIRST_ERROR = 0.1  # of an image that has not been shown yet


@dataclass(frozen=True)
class Job:
    """One training."""

    recipe: Recipe
    digits: Digits
    seed: int = 0
    title: str = "training"

    @property
    def drawn_per_epoch(self) -> int:
        return round(len(self.digits.labels) * self.recipe.pen / (1 - self.recipe.pen))

    @property
    def images_seen(self) -> int:
        return self.recipe.plan.epochs * (len(self.digits.labels) + self.drawn_per_epoch)


def new_model(job: Job) -> Model:
    """Untrained. A student's own code may draw from any of the three random number generators."""
    random.seed(job.seed)
    np.random.seed(job.seed % 2**32)
    torch.manual_seed(job.seed)
    return Model(job.recipe)


def fit(model: Model, job: Job, device: torch.device, progress: np.ndarray) -> list[float]:
    """Train the model's network, and return the learning curve.

    `progress` is kept up to date with two numbers: the share that is done, and the loss.
    """
    plan, net = job.recipe.plan, model.network.to(device)
    images, labels = prepare(model, job, device)
    if plan.fast_paths:
        use_fast_layout(net, images[:2])
    bfloat16 = plan.bfloat16 and has_bfloat16(device)

    # Each image's error is a running mean of 1 - the probability that its label gets.
    errors = torch.full([len(labels)], FIRST_ERROR, device=device)
    steps = plan.epochs * len(epoch_rows(job, errors))
    optimisers = make_optimisers(net, plan, device, bfloat16)
    schedules = [plan.schedule(optimiser, steps) for optimiser in optimisers]
    momenta = {layer: layer.momentum for layer in batchnorms(net) if layer.momentum}
    losses, curve = [], []

    net.train()
    with fast_paths(plan.fast_paths):
        for step, (x, rows) in enumerate(augmented_batches(job, images, errors)):
            # BatchNorm should forget its arbitrary first statistics, or short runs end in them.
            for layer, momentum in momenta.items():
                layer.momentum = max(momentum, 1 / (step + 1))

            with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
                logits, y = net(x), labels[rows]
                loss = F.cross_entropy(logits, y, label_smoothing=plan.label_smoothing)
            loss.backward()
            for optimiser, schedule in zip(optimisers, schedules, strict=True):
                optimiser.step()
                optimiser.zero_grad()
                schedule.step()

            if plan.mining:
                right = logits.detach().float().softmax(1).gather(1, y[:, None])[:, 0]
                errors[rows] = (errors[rows] + 1 - right) / 2

            losses.append(loss.detach())
            if len(losses) == LOOK_EVERY or step + 1 == steps:
                curve.append(torch.stack(losses).mean().item())
                losses.clear()
                progress[:] = (step + 1) / steps, curve[-1]
                if not np.isfinite(curve[-1]):
                    raise UserError(f"{job.title}: the loss turned NaN, so nothing was exported")
    model.to("cpu")
    return curve


def prepare(model: Model, job: Job, device: torch.device) -> tuple[Tensor, Tensor]:
    """The job's digits and then the pen's, after the front end. It is fixed, so once is enough."""
    digits = job.digits
    if job.drawn_per_epoch:
        # A longer training gets more different digits, and also sees each under more warps.
        seen = job.recipe.plan.epochs * job.drawn_per_epoch
        count = min(seen, max(job.drawn_per_epoch, 60 * math.isqrt(seen)))
        grey, labels = draw_digits(count, job.seed, job.recipe.pen_styles)
        digits = join([digits, Digits(grey.repeat(digits.images.shape[1], 1), labels)])
    images = in_chunks(model.front_end.to(device), digits.images, device)  # (N, C, 28, 28)
    return images, torch.tensor(digits.labels, device=device)


def make_optimisers(
    net: nn.Module, plan: Plan, device: torch.device, bfloat16: bool
) -> list[torch.optim.Optimizer]:
    """Muon for the convolutions' filters, and AdamW for all else."""
    filters, others = [], []
    for weight in net.parameters():
        if plan.muon_lr and weight.ndim == 4 and len(weight) > 1:
            filters.append(weight)
        else:
            others.append(weight)

    optimisers: list[torch.optim.Optimizer] = []
    if filters:
        dtype = torch.bfloat16 if bfloat16 else torch.float32
        optimisers += [Muon(filters, lr=plan.muon_lr, weight_decay=plan.weight_decay, dtype=dtype)]
    if others:
        # The fused kernel pairs weights and gradients by their place in memory, so it is kept from
        # channels_last filters.
        fused = plan.fast_paths and device.type != "mps" and all(w.ndim < 4 for w in others)
        adam = torch.optim.AdamW(others, plan.lr, weight_decay=plan.weight_decay, fused=fused)
        optimisers += [adam]
    return optimisers


def epoch_rows(job: Job, errors: Tensor) -> list[Tensor]:
    """One epoch's batches, as row numbers: the job's own digits, and some of the pen's."""
    plan, own = job.recipe.plan, len(job.digits.labels)
    if plan.mining:
        # No image is given up for good. A NaN is left for `fit` to report.
        weights = (errors.cpu().nan_to_num() + 0.01) ** plan.mining
        rows = in_proportion(weights[:own], own)
        drawn = in_proportion(weights[own:], job.drawn_per_epoch)
    else:
        rows, drawn = torch.arange(own), torch.randperm(len(errors) - own)[: job.drawn_per_epoch]
    rows = torch.cat([rows, own + drawn])
    batches = list(rows[torch.randperm(len(rows))].split(plan.batch))
    if plan.drop_last and len(rows) > plan.batch:
        batches = batches[: len(rows) // plan.batch]
    if len(batches[-1]) == 1:  # BatchNorm needs two values
        batches[-1] = batches[-1].repeat(2)
    return batches


def in_proportion(weights: Tensor, count: int) -> Tensor:
    """`count` row numbers, each about as often as its weight says. Equal weights take turns.

    This is systematic sampling: lay the weights end to end, and pick at even steps along them.
    """
    order = torch.randperm(len(weights))
    ends = weights[order].double().cumsum(0)
    shares = (torch.arange(count) + torch.rand(1).double()) / count
    total = ends[-1:]  # a slice, since a recipe without the pen has no drawn rows to weigh
    return order[torch.searchsorted(ends, shares * total)]


def augmented_batches(job: Job, images: Tensor, errors: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """All epochs' batches, each with its row numbers. An epoch is chosen by the latest errors."""
    plan, augment = job.recipe.plan, job.recipe.augment
    together = max(1, AUGMENTED_AT_ONCE // plan.batch) if plan.fast_paths else 1
    for epoch in range(plan.epochs):
        batches = epoch_rows(job, errors)
        for first in range(0, len(batches), together):
            rows = torch.cat(batches[first : first + together]).to(images.device)
            x = images.index_select(0, rows)
            if augment and plan.fade:
                x = augment_some(augment, x, done=(epoch + first / len(batches)) / plan.epochs)
            elif augment:
                x = augment(x)
            yield from zip(x.split(plan.batch), rows.split(plan.batch), strict=True)


def augment_some(augment: Callable[[Tensor], Tensor], images: Tensor, done: float) -> Tensor:
    """All images until half of the training is done, then fewer: three in ten at the end."""
    share = np.interp(done, [0.5, 1], [1, 0.3])
    chosen = torch.randperm(len(images), device=images.device)[: int(np.ceil(share * len(images)))]
    images[chosen] = augment(images[chosen])
    return images


def finish(model: Model, recipe: Recipe, images: np.ndarray) -> Model:
    """Make a trained model ready to predict. A few `images` show that nothing changes."""
    model.eval()
    if recipe.fold_batchnorm:
        model.network = fold_batchnorm(model.network, in_chunks(model.front_end, images[:8]))
    return model
