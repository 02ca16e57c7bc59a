"""Your own network and augmentation, from cross-validation to a judged submission.zip."""

import sys
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # the project's folder

import solution_panda as panda
from digitkit.learning.recipe import Plan
from digitkit.learning.warps import Warp
from digitkit.panda.lessons import PandaRecipe


class ResidualNet(nn.Module):
    """Any module from images (N, C, 28, 28) to logits (N, 10) will do."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(channels, 16, 4, 2, 1), nn.BatchNorm2d(16))
        self.block = nn.Sequential(nn.Conv2d(16, 16, 3, padding=1), nn.BatchNorm2d(16))
        self.top = nn.Sequential(nn.Conv2d(16, 24, 3), nn.BatchNorm2d(24))
        self.head = nn.Linear(24, 10)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        x = F.max_pool2d(F.gelu(self.stem(images)), 2)  # (N, 16, 7, 7)
        x = x + F.gelu(self.block(x))
        return self.head(F.gelu(self.top(x)).mean((2, 3)))


def noisy_warp(images: torch.Tensor) -> torch.Tensor:
    """Any function from a batch of images to a new one will do."""
    return Warp(rotate=0.15, shift=1.5)(images) + 0.05 * torch.randn_like(images)


if __name__ == "__main__":
    plan = Plan(epochs=10, batch=64, lr=0.01)
    panda.RECIPES["mine"] = {
        1: PandaRecipe(network=partial(ResidualNet, channels=1), augment=noisy_warp, plan=plan),
        2: PandaRecipe(network=partial(ResidualNet, channels=3), augment=noisy_warp, plan=plan),
    }
    common = ["--out", "out/own_idea", *sys.argv[1:]]
    panda.main(["--task", "1", "--sweep", "quick", "mine", "--folds", "3", *common])  # better?
    panda.main(["--recipe", "mine", *common])  # train, export and score both subtasks
    panda.main(["--judge", "out/own_idea/submission.zip", *common])
