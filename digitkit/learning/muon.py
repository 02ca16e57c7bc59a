"""Muon: momentum whose update is orthogonalised, so that all of a layer's filters learn as fast.

After Keller Jordan's Muon. torch.optim.Muon does not take convolutions.
"""

from collections.abc import Iterable

import torch
from torch import Tensor


class Muon(torch.optim.Optimizer):
    def __init__(
        self,
        weights: Iterable[Tensor],
        *,
        lr: float,
        weight_decay: float,
        momentum: float = 0.9,
        dtype: torch.dtype = torch.float32,  # of the orthogonalisation
    ) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            lr, momentum = group["lr"], group["momentum"]
            for weight in group["params"]:
                if weight.grad is None:  # frozen, or not used by forward
                    continue
                if weight not in self.state:
                    self.state[weight]["mean"] = torch.zeros_like(weight)
                mean = self.state[weight]["mean"].lerp_(weight.grad, 1 - momentum)
                nesterov = weight.grad.lerp(mean, momentum).flatten(1)  # a filter a row
                update = orthogonalise(nesterov.to(self.dtype)).reshape(weight.shape)
                weight.mul_(1 - lr * group["weight_decay"]).sub_(update, alpha=lr)


def orthogonalise(matrix: Tensor) -> Tensor:
    """Push all singular values towards 1, by the Newton-Schulz iteration.

    Each round turns a singular value s into a s + b s^3 + c s^5. The coefficients are Jordan's:
    they lift small values as fast as possible, and leave the rest between about 0.7 and 1.2.
    """
    if len(matrix) > matrix.shape[1]:  # the smaller Gram matrix is cheaper
        return orthogonalise(matrix.T).T
    a, b, c = 3.4445, -4.7750, 2.0315
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = x @ x.T
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x
