"""Augmentation: random warps for training, and fixed ones to average over when predicting."""

import functools
import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from digitkit.learning.maps import pixel_centres
from digitkit.learning.pose import pose_grid, sample

KNOTS = 6  # an elastic distortion is drawn on a grid of this many points a side


@dataclass(frozen=True, kw_only=True)
class Warp:
    """A random affine and elastic warp: call it on a batch of images.

    The fields are the largest change of each kind. Every image draws its own.
    """

    rotate: float = 0.0  # radians
    zoom: float = 0.0  # share of the size
    stretch: float = 0.0  # share by which the width grows and the height shrinks
    shear: float = 0.0
    shift: float = 0.0  # pixels
    elastic: float = 0.0  # pixels: standard deviation of the elastic distortion
    thicken: float = 0.0  # how much bolder or finer the strokes get, from 0 to 1
    cutout: float = 0.0  # pixels: half the side of a square that is wiped out

    def __call__(self, images: Tensor) -> Tensor:
        count, device = len(images), images.device
        rotate, zoom, stretch, shear, x, y, thicken = torch.rand(7, count, device=device) * 2 - 1
        cos, sin = torch.cos(rotate * self.rotate), torch.sin(rotate * self.rotate)
        wide = (1 + zoom * self.zoom) * (1 + stretch * self.stretch)
        tall = (1 + zoom * self.zoom) * (1 - stretch * self.stretch)
        top = [wide * cos, shear * self.shear - tall * sin, x * self.shift / 14]
        bottom = [wide * sin, tall * cos, y * self.shift / 14]
        grid = pose_grid(torch.stack(top + bottom, 1).view(count, 2, 3))  # (N, 2, 28, 28)

        if self.elastic:
            knots = torch.randn(2 * count, KNOTS * KNOTS, device=device) * self.elastic / 14
            grid += (knots @ reach_of_knots(device)).view_as(grid)
        paper = paper_of(images)
        images = sample(images - paper, grid)
        if self.thicken:
            # Lifting or lowering the grey edge of a stroke moves that edge by up to half a pixel.
            edge = images * (1 - images.abs())
            images += edge * (thicken * self.thicken).view(-1, 1, 1, 1)
        if self.cutout:
            centre = (torch.rand(2, count, 1, 1, 1, device=device) * 2 - 1) * 1.3  # often outside
            columns, rows = (pixel_centres(images) - centre).abs() < self.cutout / 14
            images.masked_fill_(columns & rows.transpose(2, 3), 0)
        return images.add_(paper)

    def times(self, strength: float) -> "Warp":
        return Warp(**{kind: strength * limit for kind, limit in vars(self).items()})


def paper_of(images: Tensor) -> Tensor:
    """The colour of the top left corner, which fills the gaps that a warp leaves: (N, C, 1, 1)."""
    return images[:, :, :2, :2].mean((2, 3), keepdim=True)


@functools.cache
def reach_of_knots(device: torch.device) -> Tensor:
    """How far each knot moves each pixel: (36, 784). Faster than interpolating every batch."""
    each_knot = torch.eye(KNOTS * KNOTS).view(1, -1, KNOTS, KNOTS)
    return F.interpolate(each_knot, 28, mode="bicubic", align_corners=True)[0].flatten(1).to(device)


def view(images: Tensor, index: int, count: int) -> Tensor:
    """One of `count` fixed, slightly rotated, zoomed and shifted views. The first is plain."""
    if index == 0:
        return images
    phase = 2 * math.pi * index / (count - 1)  # the other views go once round a circle
    rotate = 0.12 * math.sin(2 * phase + 0.8)
    zoom = 1 + 0.08 * math.sin(3 * phase + 0.8)
    x = pixel_centres(images)
    y = x[:, None]
    across = zoom * x - rotate * y + 0.05 * math.cos(phase)
    down = rotate * x + zoom * y + 0.05 * math.sin(phase)
    grid, paper = torch.stack([across, down]).expand(images.shape[0], 2, 28, 28), paper_of(images)
    return sample(images - paper, grid) + paper


def invert_some(images: Tensor) -> Tensor:
    """The Panda write-up's broken scanners: invert 30 % of a batch, and half of 15 %."""
    whole, half = torch.rand(2, len(images), 1, 1, 1, device=images.device) < 0.3
    seam = int(torch.randint(8, 21, ()))  # one for the whole batch
    if torch.rand(()) < 0.5:  # as in the write-up's code, half the batches get none
        seam = 0
    side = (torch.arange(28, device=images.device) < seam).expand(28, 28)
    if torch.rand(()) < 0.5:
        side = side.T
    return torch.where(whole ^ (half & side), 1 - images, images)
