"""Small fixed operations on batches of 28 x 28 maps, shaped (N, C, 28, 28).

They get exported with TorchScript, which cannot read a module-level constant. So each builds the
numbers that it needs from a formula, on the device of its input.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def pixel_centres(like: Tensor) -> Tensor:
    """The coordinates of the 28 columns (or rows), from -1 to 1. One pixel is 1/14."""
    return (torch.arange(28, dtype=like.dtype, device=like.device) - 13.5) / 14


def total(maps: Tensor) -> Tensor:
    return maps.sum((2, 3), keepdim=True)  # (N, C, 1, 1)


def peak(maps: Tensor) -> Tensor:
    return maps.amax((2, 3), keepdim=True)  # (N, C, 1, 1)


def average(maps: Tensor, weights: Tensor) -> Tensor:
    return total(maps * weights) / (total(weights) + 1e-6)  # (N, C, 1, 1)


def blur(maps: Tensor, pixels: float) -> Tensor:
    """Gaussian blur, as one matrix product along each axis.

    Both are products of two plain matrices. `bell @ maps` would repeat `bell` with a stride of 0,
    and such products have been silently wrong on macOS.
    """
    at = pixel_centres(maps) * 14
    exponent = -0.5 * ((at - at[:, None]) / pixels) ** 2
    bell = torch.softmax(exponent.clamp(min=-20), 0)  # tinier numbers would be slow to multiply
    across = torch.mm(maps.reshape(-1, 28), bell).view_as(maps).transpose(2, 3)
    return torch.mm(across.reshape(-1, 28), bell).view_as(maps).transpose(2, 3).contiguous()


def edge_maps(ink: Tensor) -> Tensor:
    """How strongly edges face each of eight directions: (N, 1, 28, 28) -> (N, 8, 14, 14)."""
    angle = torch.arange(8, dtype=ink.dtype, device=ink.device).view(8, 1, 1, 1) * (math.pi / 4)
    slope = torch.arange(3, dtype=ink.dtype, device=ink.device) - 1
    sobel = slope * (2 - slope.abs())[:, None] / 4  # (3, 3)
    filters = torch.cos(angle) * sobel + torch.sin(angle) * sobel.t()  # (8, 1, 3, 3)

    # The mean over each 2 x 2 block. Placing each filter at the block's four pixels is faster than
    # pooling afterwards.
    placed = [F.pad(filters, (x, 1 - x, y, 1 - y)) for x, y in [(0, 0), (0, 1), (1, 0), (1, 1)]]
    filters = torch.cat(placed) / 4  # (32, 1, 4, 4)
    if ink.device.type == "cpu":
        filters = filters.to(memory_format=torch.channels_last)
    maps = F.conv2d(ink, filters, stride=2, padding=1).relu_()  # (N, 32, 14, 14)
    maps = maps[:, :16] + maps[:, 16:]
    return maps[:, :8] + maps[:, 8:]
