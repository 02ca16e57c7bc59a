"""The stages of Panda's fixed front end. They hold no fitted number, so they cost no parameter.

All of it is exported with TorchScript, so it reads no module-level constant, treats each image on
its own, and keeps to long-standing operators that MPS has too.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from digitkit.learning.warps import pixel_centres


def total(maps: Tensor) -> Tensor:
    return maps.sum((2, 3), keepdim=True)


def average(maps: Tensor, weights: Tensor) -> Tensor:
    return total(maps * weights) / (total(weights) + 1e-6)


def blur(maps: Tensor, pixels: float) -> Tensor:
    """Gaussian blur, as one matrix product along each axis."""
    at = pixel_centres(maps) * 14
    bell = torch.softmax(-0.5 * ((at - at[:, None]) / pixels) ** 2, 0)
    return bell.t() @ maps @ bell


def frame(like: Tensor) -> Tensor:
    """1 on the two outermost pixels all round, which are nearly always paper."""
    outer = (pixel_centres(like).abs() > 12 / 14).to(like.dtype)
    return torch.max(outer, outer[:, None])[None, None]


def plane(maps: Tensor) -> Tensor:
    """The evenly sloping surface that best fits the frame."""
    at, edge = pixel_centres(maps), frame(maps)
    x, y = at.expand(1, 1, 28, 28), at[:, None].expand(1, 1, 28, 28)
    basis = torch.cat([torch.ones_like(x), x, y], 1)
    fit = basis * edge / total(basis * basis * edge)
    return (maps.flatten(1) @ fit.view(3, 784).t() @ basis.view(3, 784)).view_as(maps)


def undo_seam(grey: Tensor) -> Tensor:
    """Where part of an image is inverted, invert that part back.

    The seam is the one step, out of 27 upright and 27 level ones, that best explains the frame
    and has the largest jump along its length.
    """
    at, edge = pixel_centres(grey), frame(grey)
    upright = (at > at[:-1, None]).to(grey.dtype)[:, None, None, :].expand(27, 1, 28, 28)
    sides = torch.cat([upright, upright.transpose(2, 3)])
    # Measure steps and images against their planes, so that uneven light is no seam.
    steps = ((sides - plane(sides)) * edge).flatten(1)
    rest = ((grey - plane(grey)) * edge).flatten(1)
    explained = (rest @ steps.t()) ** 2 / (steps * steps).sum(1) / (rest * rest + 1e-9).sum(1, True)
    across = (grey[:, 0, :, 1:] - grey[:, 0, :, :-1]).abs().mean(1)
    down = (grey[:, 0, 1:] - grey[:, 0, :-1]).abs().mean(2)
    jumps = torch.cat([across, down], 1)
    best = (explained * jumps).argmax(1, keepdim=True)
    side = sides.index_select(0, best[:, 0])
    near, far = average(grey, edge * side), average(grey, edge * (1 - side))
    mended = grey + side * (near + far - 2 * grey)

    # Bars, rules and shadows make steps too. A true seam is sharp, about as strong as the ink, and
    # leaves an even frame once it is mended.
    height, smooth = (near - far).abs(), blur(grey, 0.7)
    clear = explained.gather(1, best).view_as(height) > 0.15
    sharp = jumps.gather(1, best).view_as(height) > 0.4 * height
    strong = height > 0.5 * (peak(smooth) + peak(-smooth))
    before, after = (grey - average(grey, edge)) ** 2, (mended - plane(mended)) ** 2
    even = total(after * edge) < 0.5 * total(before * edge)
    return torch.where(clear & sharp & strong & even, mended, grey)


def peak(maps: Tensor) -> Tensor:
    return maps.amax((2, 3), keepdim=True)


def lift_ink(grey: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Take the paper away. Returns ink (positive, whichever way it differs), paper and polarity."""
    paper = plane(grey)
    for _ in range(2):  # let the paper follow shadows, judging by the pixels that look like paper
        rest = grey - paper
        blank = 1 / (1 + (rest / (0.15 * peak(rest.abs()) + 1e-3)).square().square()) + 1e-4
        paper = paper + blur(rest * blank, 4.0) / (blur(blank, 4.0) + 0.02)
    rest = grey - paper
    # Embossed dots are as light as they are dark. Such close calls should all go the same way.
    cubes = rest * rest * rest
    polarity = (total(cubes) >= -0.4 * total(cubes.abs())).to(grey.dtype) * 2 - 1
    return rest * polarity, paper.mean((2, 3), keepdim=True), polarity


def erase_rules(ink: Tensor) -> Tensor:
    """Remove lines that cross the whole page, level or nearly so."""
    padded = F.pad(ink, (0, 0, 1, 1))
    nearby = torch.max(ink, torch.max(padded[:, :, 2:], padded[:, :, :-2]))
    line = nearby.view(-1, 1, 28, 14, 2).mean(4).amin(3, keepdim=True).clamp(min=0)
    return ink - torch.min(ink.clamp(min=0), 1.5 * line)


def plate_ink(images: Tensor) -> Tensor:
    """The digit in a colour plate, whatever the palette.

    Find the mix of red, green and blue that best tells the centre from the rim. That shows a rough
    digit, and the mix that best tells that digit from the rest shows a clean one.
    """
    at = pixel_centres(images)
    radius = (at * at + at[:, None] * at[:, None]).sqrt()[None, None]
    # Weigh only the dots: what lies on the disc and differs from the colour of the corners.
    backdrop = average(images, (radius > 1.15).to(images.dtype))
    dots = (((images - backdrop) ** 2).sum(1, keepdim=True) * 50).clamp(0.02, 1.0)
    dots = dots * (radius < 0.93).to(images.dtype)
    colours = (images - average(images, dots)).flatten(2)
    weighted = colours * (dots / total(dots)).flatten(2)
    spread = weighted @ colours.transpose(1, 2) + 1e-4 * torch.eye(3, device=images.device)
    # The adjugate is the inverse up to a factor, and needs no linear algebra library.
    inverse = torch.cross(spread.roll(2, 1), spread.roll(1, 1), dim=2)
    inverse = inverse / peak(inverse[:, None].abs())[:, 0]
    ink = shade = (1 - (radius / 0.75) ** 2).clamp(min=0).expand_as(dots)
    for _ in range(3):
        mix = inverse @ (weighted @ ink.flatten(1)[:, :, None])
        shade = (mix.transpose(1, 2) @ colours).view_as(dots)
        ground = average(shade, dots * (1 - ink) ** 4)
        shade = blur((shade - ground) * dots, 0.6) / (blur(dots, 0.6) + 0.2)
        shade = shade / (peak(blur(shade, 0.8)).abs() + 1e-9)
        ink = (shade * 2 - 0.5).clamp(0, 1)
    return (shade * 1.25 - 0.25).clamp(0, 1)


def is_colour(images: Tensor) -> Tensor:
    """Whether the hue varies across an image; an even tint does not count."""
    hue = images - images.mean(1, keepdim=True)
    hue = hue - hue.mean((2, 3), keepdim=True)
    return hue.abs().mean((1, 2, 3), keepdim=True) > 0.008


def grain_of(ink: Tensor) -> Tensor:
    """The size of the noise on the frame. Bars and rules cross it too, but are smooth one way."""
    edge = frame(ink)
    across = average((ink - ink.roll(1, 3)).abs(), edge)
    down = average((ink - ink.roll(1, 2)).abs(), edge)
    return torch.min(average(ink.abs(), edge), torch.min(across, down) / math.sqrt(2))


def full_contrast(ink: Tensor, grain: Tensor) -> Tensor:
    """Silence the paper's grain, and bring the strongest stroke to 1."""
    busy = blur(ink.abs(), 1.0)
    grain = torch.min(grain, 0.35 * peak(busy))  # or a faint symbol would go with it
    ink = ink - torch.max(torch.min(ink, grain), -grain)
    ink = ink * ((busy - 1.5 * grain) / (0.6 * grain + 1e-6)).clamp(0, 1)
    return (ink / (0.9 * peak(blur(ink.abs(), 0.5)) + 1e-3)).clamp(-1, 1)


def upright_pose(ink: Tensor, slant: float, aspect: float) -> Tensor:
    """The pose that centres the ink, straightens it by at most `slant`, and sets its size.

    With `aspect` 0 the shape keeps its proportions; with 1 it becomes as wide as it is tall.
    """
    mass = blur(ink.abs(), 1.0)
    mass = ink.abs() * (mass / (peak(mass) + 1e-6) * 10 - 2).clamp(0, 1) + 1e-6  # without specks
    at = pixel_centres(ink)
    centre_x, centre_y = average(at, mass), average(at[:, None], mass)
    x, y = at - centre_x, at[:, None] - centre_y
    xx, xy, yy = average(x * x, mass), average(x * y, mass), average(y * y, mass) + 1e-3
    lean = (xy / yy).clamp(-slant, slant)
    width = (xx - 2 * lean * xy + lean * lean * yy).clamp(min=1e-3).sqrt()
    height = yy.sqrt()
    size = torch.max(width, height)
    # The ink's standard deviation becomes 0.42, about 6 pixels, enlarged at most threefold.
    wide = (size * (width / size) ** aspect / 0.42).clamp(0.35, 1.2)
    tall = (size * (height / size) ** aspect / 0.42).clamp(0.35, 1.2)
    rows = [wide, lean * tall, centre_x, torch.zeros_like(tall), tall, centre_y]
    return torch.cat(rows, 1).view(-1, 2, 3)


def pose_clues(pose: Tensor) -> Tensor:
    """The size, lean and place that the pose takes away, each scaled to vary by about 1."""
    size = torch.stack([pose[:, 0, 0], pose[:, 1, 1]], 1).log()
    lean, place = pose[:, :1, 1], pose[:, :, 2]
    return torch.cat([2 * size, 3 * lean, (14 * place).tanh()], 1)[:, :, None, None]


def orientation_maps(ink: Tensor) -> Tensor:
    """How strongly edges face each of eight directions, at 14 x 14."""
    angle = torch.arange(8, dtype=ink.dtype, device=ink.device).view(8, 1, 1, 1) * (math.pi / 4)
    slope = torch.arange(3, dtype=ink.dtype, device=ink.device) - 1
    across = slope * (2 - slope.abs())[:, None] / 4  # Sobel's filter
    filters = torch.cos(angle) * across + torch.sin(angle) * across.t()
    # Each filter at the four places of a 2 x 2 block, which is faster than pooling afterwards.
    placed = [F.pad(filters, (x, 1 - x, y, 1 - y)) for x, y in [(0, 0), (0, 1), (1, 0), (1, 1)]]
    filters = torch.cat(placed)
    if ink.device.type == "cpu":
        filters = filters.to(memory_format=torch.channels_last)
    maps = F.conv2d(ink, filters / 4, stride=2, padding=1).relu_()
    maps = maps[:, :16] + maps[:, 16:]
    return maps[:, :8] + maps[:, 8:]


def with_clues(maps: Tensor, clues: Tensor) -> Tensor:
    """Add each clue as a constant map. Joining along the last axis keeps the fast layout."""
    both = [maps.permute(0, 2, 3, 1), clues.permute(0, 2, 3, 1).expand(-1, 14, 14, -1)]
    joined = torch.cat(both, 3).permute(0, 3, 1, 2)
    return joined if maps.device.type == "cpu" else joined.contiguous()


def undo_scanner(images: Tensor) -> tuple[Tensor, Tensor]:
    """Bright ink on black, and six clues to what was undone, which tell the alphabets apart."""
    ink, paper, polarity = lift_ink(undo_seam(images.mean(1, keepdim=True)))
    colour = torch.zeros_like(paper)
    if images.shape[1] == 3:  # only subtask 2 has paper and plates
        ink = erase_rules(ink)
        colour = is_colour(images).to(ink.dtype)
        if bool(colour.sum() > 0):
            ink = torch.where(colour > 0, plate_ink(images), ink)
    grain = grain_of(ink)
    ink = full_contrast(ink, grain)
    amount = total(ink.abs()) + 1
    softness = total(ink.abs() - ink * ink) / amount
    clues = [paper, polarity, colour, (amount / 100).log(), 4 * softness, (10 * grain).clamp(max=1)]
    return ink, torch.cat(clues, 1)
