"""Poses, and the one that sets a symbol upright.

A pose is a 2 x 3 matrix that says where in the source each output pixel is read, as in
F.affine_grid. Its coordinates run from -1 to 1 across the image.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from digitkit.learning.maps import average, blur, peak, pixel_centres


def pose_grid(pose: Tensor) -> Tensor:
    """As F.affine_grid, but laid out (N, 2, 28, 28), which is several times faster to fill."""
    at = pixel_centres(pose)
    across = pose[:, :, 0, None, None] * at + pose[:, :, 2, None, None]  # (N, 2, 1, 28)
    return across + pose[:, :, 1, None, None] * at[:, None]


def sample(images: Tensor, grid: Tensor) -> Tensor:
    """Read the images at the grid's points. Outside them lies zero."""
    return F.grid_sample(images, grid.permute(0, 2, 3, 1), align_corners=False)


def upright_pose(ink: Tensor, max_lean: float, aspect: float, spread: float = 0.42) -> Tensor:
    """The pose that centres, deskews and scales the ink by its moments: (N, 2, 3).

    With `aspect` 0 the shape keeps its proportions; with 1 it becomes as wide as it is tall.
    """
    min_zoom, max_zoom = 0.35, 1.2  # enlarge at most threefold, and shrink only a little
    speck = 0.2  # ink counts where, blurred, it has this share of the strongest stroke

    density = blur(ink.abs(), 1.0)
    solid = ((density / (peak(density) + 1e-6) - speck) * 10).clamp(0, 1)
    mass = ink.abs() * solid + 1e-6

    at = pixel_centres(ink)
    centre_x, centre_y = average(at, mass), average(at[:, None], mass)  # each (N, 1, 1, 1)
    x, y = at - centre_x, at[:, None] - centre_y
    xx, xy, yy = average(x * x, mass), average(x * y, mass), average(y * y, mass) + 1e-3
    lean = (xy / yy).clamp(-max_lean, max_lean)
    width = (xx - 2 * lean * xy + lean * lean * yy).clamp(min=1e-3).sqrt()  # once deskewed
    height = yy.sqrt()

    size = torch.max(width, height)
    wide = (size * (width / size) ** aspect / spread).clamp(min_zoom, max_zoom)
    tall = (size * (height / size) ** aspect / spread).clamp(min_zoom, max_zoom)
    rows = [wide, lean * tall, centre_x, torch.zeros_like(tall), tall, centre_y]
    return torch.cat(rows, 1).view(-1, 2, 3)


def upright(ink: Tensor, max_lean: float, aspect: float) -> Tensor:
    return sample(ink, pose_grid(upright_pose(ink, max_lean, aspect)))
