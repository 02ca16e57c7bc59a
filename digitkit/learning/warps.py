"""Augmentation: random warps and inversions, a whole batch at a time.

A pose is a 2 x 3 matrix that says where in the source each output pixel is read. Its coordinates
run from -1 to 1 across the image, so one pixel is 1/14.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

KNOTS = 6  # an elastic field is drawn on a grid of this many points a side


@dataclass(frozen=True)
class Jitter:
    """The largest random change of each kind; every image draws its own."""

    turn: float = 0.0  # radians
    zoom: float = 0.0  # share of the size
    stretch: float = 0.0  # share by which width grows and height shrinks
    shear: float = 0.0
    shift: float = 0.0  # pixels
    bend: float = 0.0  # pixels: standard deviation of the elastic field
    weight: float = 0.0  # how much bolder or finer the pen gets, from 0 to 1
    erase: float = 0.0  # pixels: half the side of a square that is wiped out

    def times(self, strength: float) -> "Jitter":
        return Jitter(*(strength * limit for limit in vars(self).values()))


def pixel_centres(like: Tensor) -> Tensor:
    """The coordinates of the 28 columns (or rows)."""
    return (torch.arange(28, dtype=like.dtype, device=like.device) - 13.5) / 14


def pose_grid(pose: Tensor) -> Tensor:
    """As F.affine_grid, but laid out (N, 2, 28, 28), which is several times faster to fill."""
    at = pixel_centres(pose)
    across = pose[:, :, 0, None, None] * at + pose[:, :, 2, None, None]
    return across + pose[:, :, 1, None, None] * at[:, None]


def sample(images: Tensor, grid: Tensor) -> Tensor:
    """Read the images at the grid's points. Outside them lies zero."""
    return F.grid_sample(images, grid.permute(0, 2, 3, 1), align_corners=False)


def compose(pose: Tensor, change: Tensor) -> Tensor:
    """One pose that does `pose` and then `change`, so that images are blurred by one warp only."""
    moved = pose[:, :, :2] @ change
    return torch.cat([moved[:, :, :2], moved[:, :, 2:] + pose[:, :, 2:]], 2)


def warp(images: Tensor, jitter: Jitter, pose: Tensor | None = None) -> Tensor:
    """Jitter every image in its own way, after bringing it into `pose` if there is one."""
    count, device = len(images), images.device
    turn, zoom, stretch, shear, x, y, weight = torch.rand(7, count, device=device) * 2 - 1
    cos, sin = torch.cos(turn * jitter.turn), torch.sin(turn * jitter.turn)
    wide = (1 + zoom * jitter.zoom) * (1 + stretch * jitter.stretch)
    tall = (1 + zoom * jitter.zoom) * (1 - stretch * jitter.stretch)
    top = [wide * cos, shear * jitter.shear - tall * sin, x * jitter.shift / 14]
    bottom = [wide * sin, tall * cos, y * jitter.shift / 14]
    change = torch.stack(top + bottom, 1).view(count, 2, 3)
    if pose is not None:
        change = compose(pose, change)
    grid = pose_grid(change)
    if jitter.bend:
        knots = torch.randn(count, 2, KNOTS * KNOTS, device=device) * jitter.bend / 14
        each_knot = torch.eye(KNOTS * KNOTS).view(1, -1, KNOTS, KNOTS)
        reach = F.interpolate(each_knot, 28, mode="bicubic", align_corners=True)[0].flatten(1)
        grid += (change[:, :, :2] @ knots @ reach.to(device)).view_as(grid)
    images = sample(images, grid)
    if jitter.weight:
        # Lifting or lowering the grey edge of a stroke moves that edge by up to half a pixel.
        edge = images * (1 - images.abs())
        images = images.addcmul_(edge, weight.view(-1, 1, 1, 1), value=jitter.weight)
    if jitter.erase:
        centre = (torch.rand(2, count, 1, 1, 1, device=device) * 2 - 1) * 1.3  # often outside
        columns, rows = (pixel_centres(images) - centre).abs() < jitter.erase / 14
        images = images.masked_fill_(columns & rows.transpose(2, 3), 0)
    return images


def view(images: Tensor, pose: Tensor, index: int, count: int) -> Tensor:
    """One of `count` fixed, slightly different looks at the posed images; the first is plain."""
    phase = 2 * math.pi * index / max(count - 1, 1)
    far = 0.0 if index == 0 else 1.0
    turn = far * 0.12 * math.sin(2 * phase + 0.8)
    zoom = 1 + far * 0.08 * math.sin(3 * phase + 0.8)
    x, y = far * 0.05 * math.cos(phase), far * 0.05 * math.sin(phase)
    change = torch.tensor([[zoom, -turn, x], [turn, zoom, y]], dtype=pose.dtype)
    return sample(images, pose_grid(compose(pose, change.to(pose.device))))


def warp_on_paper(images: Tensor, jitter: Jitter) -> Tensor:
    """Jitter, filling the gaps with the colour of the top left corner."""
    paper = images[:, :, :2, :2].mean((2, 3), keepdim=True)
    return warp(images - paper, jitter) + paper


def invert_some(images: Tensor) -> Tensor:
    """The Panda write-up's broken scanners: invert 30 % of a batch, and half of 15 %."""
    whole, half = torch.rand(2, len(images), 1, 1, 1) < 0.3
    side = (torch.arange(28) < torch.randint(8, 21, ())).expand(28, 28)
    side = side & (torch.rand(()) < 0.5)  # as in the write-up, half the batches get no seam
    if torch.rand(()) < 0.5:
        side = side.T
    return torch.where((whole ^ (half & side)).to(images.device), 1 - images, images)
