"""How the weights move: AdamW, Muon and the learning-rate schedules.

These call PyTorch's functional AdamW, because building any torch.optim.Optimizer imports the
compiler, which is slow beside a run of a few seconds.
"""

import math
from typing import cast

import torch
from torch import Tensor
from torch.optim.adamw import adamw


def one_cycle(step: int, steps: int) -> tuple[float, float]:
    """Share of the peak learning rate, and momentum, as OneCycleLR sets them by default."""
    peak = 0.3 * steps - 1
    if step < peak:
        height, floor = (1 - math.cos(math.pi * step / peak)) / 2, 1 / 25
    else:
        height, floor = (1 + math.cos(math.pi * (step - peak) / (steps - 1 - peak))) / 2, 4e-6
    return floor + (1 - floor) * height, 0.95 - 0.1 * height


def linear_decay(step: int, steps: int) -> tuple[float, float]:
    """The same for a short warm-up and a straight line down to zero."""
    return min((step + 1) / (0.05 * steps), (steps - step) / (0.95 * steps), 1.0), 0.9


def take_gradients(weights: list[Tensor]) -> list[Tensor]:
    """The gradients, which are cleared for the next step."""
    gradients = [cast(Tensor, weight.grad) for weight in weights]
    for weight in weights:
        weight.grad = None
    return gradients


class AdamW:
    def __init__(self, weights: list[Tensor], rate: float, decay: float, fused: bool) -> None:
        self.weights, self.rate, self.decay, self.fused = weights, rate, decay, fused
        self.means = [torch.zeros_like(weight) for weight in weights]
        self.squares = [torch.zeros_like(weight) for weight in weights]
        self.steps = [torch.zeros(()) for _ in weights]

    @torch.no_grad()
    def step(self, share: float, momentum: float) -> None:
        adamw(
            self.weights, take_gradients(self.weights), self.means, self.squares, [], self.steps,
            lr=self.rate * share, beta1=momentum, beta2=0.999, eps=1e-8, weight_decay=self.decay,
            fused=self.fused, amsgrad=False, maximize=False,
        )  # fmt: skip


class Muon:
    """Momentum whose update is orthogonalised, so that all of a layer's filters learn equally fast.

    After Keller Jordan's Muon; torch.optim.Muon does not take convolutions.
    """

    def __init__(self, weights: list[Tensor], rate: float, decay: float, half: bool) -> None:
        self.weights, self.rate, self.decay = weights, rate, decay
        self.dtype = torch.bfloat16 if half else torch.float32
        self.means = [torch.zeros_like(weight) for weight in weights]

    @torch.no_grad()
    def step(self, share: float, momentum: float) -> None:
        rate, gradients = self.rate * share, take_gradients(self.weights)
        for weight, gradient, mean in zip(self.weights, gradients, self.means, strict=True):
            mean.lerp_(gradient, 1 - momentum)
            update = orthogonalise(gradient.lerp(mean, momentum).flatten(1).to(self.dtype))
            weight.mul_(1 - rate * self.decay).sub_(update.reshape(weight.shape), alpha=rate)


def orthogonalise(matrix: Tensor) -> Tensor:
    """Push all singular values towards 1 with a few Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        step = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, step, matrix, beta=3.4445)
    return matrix
