"""Panda's fixed front end. It holds no fitted number, so it costs no parameter.

Its stages undo a scanner, and leave bright ink on black. Each rests on an assumption that a real
scanner may break, so the network can also get the scan itself.

All of it is exported with TorchScript, so its thresholds are named inside the functions. It treats
each image on its own, and keeps to long-standing operators that MPS has too. Repeated steps are
written out: TorchScript's optimiser can lose a tensor that a loop carries.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from digitkit.learning.maps import average, blur, edge_maps, peak, pixel_centres, total
from digitkit.learning.pose import upright


class FrontEnd(nn.Module):
    """The upright ink, (N, 1, 28, 28). With `keep_scan`, the scan's own channels follow it."""

    def __init__(self, *, max_lean: float, aspect: float, keep_scan: bool) -> None:
        super().__init__()
        self.max_lean, self.aspect, self.keep_scan = max_lean, aspect, keep_scan

    def forward(self, images: Tensor) -> Tensor:
        lifted = find_ink(images)
        ink = sharpen(upright(full_contrast(lifted), self.max_lean, self.aspect))
        if not self.keep_scan:
            return ink
        return torch.cat([ink * clarity(lifted), images], 1)


def clarity(ink: Tensor) -> Tensor:
    """1 for clear ink, and 0 for ink that is lost in the grain: (N, 1, 1, 1).

    Such ink gets a wrong pose, and would only distract the network from the scan.
    """
    clear, lost = 0.18, 0.25  # the grain, as a share of the strongest stroke

    share = grain_of(ink) / (peak(blur(ink.abs(), 1.0)) + 1e-6)
    return ((lost - share) / (lost - clear)).clamp(0, 1)


def sharpen(ink: Tensor) -> Tensor:
    """An unsharp mask, which makes up for the softness that resampling leaves."""
    return ink.sign() * (2 * ink.abs() - blur(ink.abs(), 1.0)).clamp(0, 1)


def scan_maps(scan: Tensor) -> Tensor:
    """An untouched scan's edges and its colours: (N, C, 28, 28) -> (N, 8 + C, 14, 14)."""
    like_ink, noise = 0.3, 0.02  # standard deviations: a digit's, and one not to be blown up

    grey = scan.mean(1, keepdim=True)
    grey = grey - grey.mean((2, 3), keepdim=True)
    contrast = grey.square().mean((2, 3), keepdim=True).sqrt()
    edges = edge_maps(grey * (like_ink / (contrast + noise)))  # faint symbols get strong ones too

    rows = scan[:, :, ::2] + scan[:, :, 1::2]  # as F.avg_pool2d, but several times faster
    colours = (rows[:, :, :, ::2] + rows[:, :, :, 1::2]) / 4 - 0.5
    if scan.device.type == "cpu":  # the layout of the edges, which the result then keeps
        colours = colours.contiguous(memory_format=torch.channels_last)
    return torch.cat([edges, colours], 1)


def undo_scanner(images: Tensor) -> Tensor:
    """Bright ink on black: (N, C, 28, 28) -> (N, 1, 28, 28)."""
    return full_contrast(find_ink(images))


def find_ink(images: Tensor) -> Tensor:
    """The ink alone, but still as faint and grainy as it was scanned."""
    ink = lift_ink(undo_seam(images.mean(1, keepdim=True)))
    if images.shape[1] == 3:  # only subtask 2 has paper and plates
        ink = erase_rules(ink)
        colour = is_colour(images)
        if bool(colour.any()):
            ink = torch.where(colour, plate_ink(images), ink)
    return ink


def frame(like: Tensor) -> Tensor:
    """1 on the two outermost pixels all round, which are nearly always paper: (1, 1, 28, 28)."""
    outer = (pixel_centres(like).abs() > 12 / 14).to(like.dtype)
    return torch.max(outer, outer[:, None])[None, None]


def plane(grey: Tensor) -> Tensor:
    """The evenly sloping surface that best fits the frame, by least squares."""
    at, edge = pixel_centres(grey), frame(grey)
    x, y = at.expand(1, 1, 28, 28), at[:, None].expand(1, 1, 28, 28)
    basis = torch.cat([torch.ones_like(x), x, y], 1)  # (1, 3, 28, 28), orthogonal on the frame
    fit = basis * edge / total(basis * basis * edge)
    coefficients = grey.flatten(1) @ fit.view(3, 784).t()  # (N, 3)
    return (coefficients @ basis.view(3, 784)).view_as(grey)


def undo_seam(grey: Tensor) -> Tensor:
    """Where part of an image is inverted, invert that part back.

    The seam is the one step, out of 27 upright and 27 level ones, that best explains the frame
    and has the largest jump along its length.
    """
    # Bars, rules and shadows make steps too. A true seam passes four tests:
    min_explained = 0.15  # it explains this share of the frame's variance,
    min_sharpness = 0.4  # climbs this share of its height within one pixel,
    min_height = 0.5  # is this share as strong as the image's whole contrast,
    max_left = 0.5  # and mending it leaves at most this share of the frame's variance

    at, edge = pixel_centres(grey), frame(grey)
    right_of = (at > at[:-1, None]).to(grey.dtype)[:, None, None, :].expand(27, 1, 28, 28)
    sides = torch.cat([right_of, right_of.transpose(2, 3)])  # (54, 1, 28, 28)
    # Measure steps and images against their planes, so that uneven light is no seam.
    steps = ((sides - plane(sides)) * edge).flatten(1)  # (54, 784)
    rest = ((grey - plane(grey)) * edge).flatten(1)  # (N, 784)
    variance = (rest * rest + 1e-9).sum(1, keepdim=True)
    explained = (rest @ steps.t()) ** 2 / (steps * steps).sum(1) / variance  # (N, 54)
    across = (grey[:, 0, :, 1:] - grey[:, 0, :, :-1]).abs().mean(1)
    down = (grey[:, 0, 1:] - grey[:, 0, :-1]).abs().mean(2)
    jumps = torch.cat([across, down], 1)  # (N, 54)

    best = (explained * jumps).argmax(1, keepdim=True)
    side = sides.index_select(0, best[:, 0])  # (N, 1, 28, 28)
    near, far = average(grey, edge * side), average(grey, edge * (1 - side))
    mended = grey + side * (near + far - 2 * grey)

    height, smooth = (near - far).abs(), blur(grey, 0.7)
    clear = explained.gather(1, best).view_as(height) > min_explained
    sharp = jumps.gather(1, best).view_as(height) > min_sharpness * height
    strong = height > min_height * (peak(smooth) + peak(-smooth))
    before, after = (grey - average(grey, edge)) ** 2, (mended - plane(mended)) ** 2
    even = total(after * edge) < max_left * total(before * edge)
    return torch.where(clear & sharp & strong & even, mended, grey)


def follow_shadows(grey: Tensor, paper: Tensor) -> Tensor:
    """A better estimate of the paper, from the pixels that look like paper."""
    paper_like = 0.15  # a pixel is paper if it differs by less than this share of the strongest ink
    shadow = 4.0  # pixels: shadows are softer than this, and strokes are finer

    rest = grey - paper
    difference = rest / (paper_like * peak(rest.abs()) + 1e-3)
    blank = 1 / (1 + difference.square().square()) + 1e-4  # 1 on paper, 0 on ink
    return paper + blur(rest * blank, shadow) / (blur(blank, shadow) + 0.02)


def lift_ink(grey: Tensor) -> Tensor:
    """Take the paper away. The ink comes out positive, whether it is darker or lighter."""
    bias = 0.4  # embossed dots are as light as they are dark: such close calls all go one way

    rest = grey - follow_shadows(grey, follow_shadows(grey, plane(grey)))
    cubes = rest * rest * rest  # their sum has the sign of the rare, strong pixels
    return torch.where(total(cubes) >= -bias * total(cubes.abs()), rest, -rest)


def erase_rules(ink: Tensor) -> Tensor:
    """Remove lines that cross the whole page, level or nearly so."""
    margin = 1.5  # the faintest part of a line understates the rest

    padded = F.pad(ink, (0, 0, 1, 1))
    nearby = torch.max(ink, torch.max(padded[:, :, 2:], padded[:, :, :-2]))  # a row up or down
    pairs = nearby.view(-1, 1, 28, 14, 2).mean(4)  # less noisy than single pixels
    line = pairs.amin(3, keepdim=True).clamp(min=0)  # (N, 1, 28, 1): what a whole row has
    return ink - torch.min(ink.clamp(min=0), margin * line)


def is_colour(images: Tensor) -> Tensor:
    """Whether the hue varies across an image, as (N, 1, 1, 1). An even tint does not count."""
    rounding = 2 / 255
    hue = images - images.mean(1, keepdim=True)
    hue = hue - hue.mean((2, 3), keepdim=True)
    return hue.abs().mean((1, 2, 3), keepdim=True) > rounding


def plate_ink(images: Tensor) -> Tensor:
    """The digit in a colour plate, whatever the palette, by Fisher's linear discriminant.

    Find the mix of red, green and blue that best tells the centre from the rim. That shows a rough
    digit, and the mix that best tells that digit from the rest shows a clean one.
    """
    centre, disc, corners = 0.75, 0.93, 1.15  # radii of the digit, the plate and the backdrop
    distinct = 0.02  # a dot's least squared distance from the backdrop's colour

    at = pixel_centres(images)
    radius = (at * at + at[:, None] * at[:, None]).sqrt()[None, None]
    backdrop = average(images, (radius > corners).to(images.dtype))  # (N, 3, 1, 1)
    dots = (((images - backdrop) ** 2).sum(1, keepdim=True) / distinct).clamp(0.02, 1.0)
    dots = dots * (radius < disc).to(images.dtype)  # (N, 1, 28, 28): each pixel's weight
    colours = (images - average(images, dots)).flatten(2)  # (N, 3, 784)
    weighted = colours * (dots / total(dots)).flatten(2)
    covariance = weighted @ colours.transpose(1, 2) + 1e-4 * torch.eye(3, device=images.device)
    # The adjugate is the inverse up to a factor, and needs no linear algebra library.
    inverse = torch.cross(covariance.roll(2, 1), covariance.roll(1, 1), dim=2)  # (N, 3, 3)
    inverse = inverse / inverse.abs().amax((1, 2), keepdim=True)

    guess = (1 - (radius / centre) ** 2).clamp(min=0) * torch.ones_like(dots)
    shade = discriminate(guess, colours, dots, inverse)
    shade = discriminate((2 * shade - 0.5).clamp(0, 1), colours, dots, inverse)  # its clear parts
    shade = discriminate((2 * shade - 0.5).clamp(0, 1), colours, dots, inverse)
    return ((shade - 0.2) / 0.8).clamp(0, 1)  # the lowest fifth is the ground's own mottle


def discriminate(guess: Tensor, colours: Tensor, dots: Tensor, inverse: Tensor) -> Tensor:
    """The plate in the mix of colours that best shows the guessed digit: 1 there, and 0 around."""
    dot = 0.6  # pixels: the blur that closes the gaps between dots

    mix = inverse @ (colours @ (guess * dots / total(dots)).view(-1, 784, 1))  # (N, 3, 1)
    shade = (mix.transpose(1, 2) @ colours).view_as(dots)  # (N, 1, 28, 28)
    ground = average(shade, dots * (1 - guess) ** 4)
    shade = blur((shade - ground) * dots, dot) / (blur(dots, dot) + 0.2)
    return shade / (peak(blur(shade, 0.8)).abs() + 1e-9)


def grain_of(ink: Tensor) -> Tensor:
    """The noise on the frame: (N, 1, 1, 1). Bars and rules cross it too, but are smooth one way."""
    edge = frame(ink)
    across = average((ink - ink.roll(1, 3)).abs(), edge)
    down = average((ink - ink.roll(1, 2)).abs(), edge)
    return torch.min(average(ink.abs(), edge), torch.min(across, down) / math.sqrt(2))


def full_contrast(ink: Tensor) -> Tensor:
    """Silence the paper's grain, and bring the strongest stroke to 1."""
    max_grain = 0.35  # of the strongest stroke, or a faint symbol would go with the grain
    quiet, loud = 1.5, 2.1  # times the grain: a region fades in from one to the other

    busy = blur(ink.abs(), 1.0)
    grain = torch.min(grain_of(ink), max_grain * peak(busy))  # (N, 1, 1, 1)
    ink = ink - torch.max(torch.min(ink, grain), -grain)  # soft thresholding
    ink = ink * ((busy - quiet * grain) / ((loud - quiet) * grain + 1e-6)).clamp(0, 1)
    strongest = 0.9 * peak(blur(ink.abs(), 0.5))  # so that a stroke's core saturates
    return (ink / (strongest + 1e-3)).clamp(-1, 1)
