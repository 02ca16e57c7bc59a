"""Take the paper away from a picture: its lighting, its grain and its printed lines."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.transform import hough_line

SMALLEST_WINDOW = 11  # pixels: wider than the boldest stroke of a tiny picture
TABLE = 0.35  # of the paper's brightness; what is darker still is beside the paper
DIMMEST = 32  # of 255: darker paper counts as this bright, or its noise would pass for ink
FAINTEST = 0.04  # ink darkens its paper by at least this share
CLEAR = 7  # standard deviations of the grain; ink stands out further
CALM = 4.5  # the same for a firm stroke, against all that is less than half as strong
HALO = 0.2  # of a step in the paper's brightness: how far cameras overshoot beside it
BLURS = [0, 1 / 150, 1 / 60]  # of the picture's side: tried in turn against coarse grain

TILT = np.radians(12)  # the most that a printed line is askew
COVERED = 0.85  # of the way across the picture: a printed line is visible for at least this
THICKEST = 1 / 20  # of the picture's side: a printed line is thinner
DARKER = 1.35  # times a printed line's darkness: ink that is darker is the pen's


@dataclass(frozen=True, kw_only=True)
class Ink:
    strength: np.ndarray  # float32 (H, W), 0 on average for bare paper
    grain: float  # its standard deviation on bare paper

    def is_visible(self) -> bool:
        return bool(self.strength.max() > max(CLEAR * self.grain, FAINTEST))

    def is_strokes(self) -> bool:
        """Whether it rises sharply, unlike a lamp's glow, from calm paper, unlike blotches."""
        nearby = ndimage.minimum_filter(self.strength, max(max(self.strength.shape) // 12, 5))
        is_sharp = (self.strength - nearby).max() > 0.7 * self.strength.max()
        full = self.full()
        return bool(is_sharp and full > CALM * self.strength[self.strength < full / 2].std())

    def full(self) -> float:
        """The strength of a firm stroke."""
        return float(np.percentile(self.strength[self.strength >= self.strength.max() / 2], 80))

    def levelled(self) -> np.ndarray:
        """From 0 for paper to 1 for a firm stroke."""
        full = self.full()
        floor = min(3 * self.grain, 0.3 * full)
        return ((self.strength - floor) / (full - floor)).clip(0, 1)


def ink_on_paper(grey: np.ndarray) -> Ink | None:
    """The ink in a float32 picture from 0 to 255, dark on light or light on dark; None if blank."""
    for blur in BLURS:
        smooth = ndimage.gaussian_filter(grey, blur * max(grey.shape))
        strength = against_paper(smooth)
        # A tight crop may be mostly ink, so the grain is measured on the lower quantiles alone.
        # Those of a normal distribution lie 1.64 and 0.67 standard deviations below its mean.
        low, high = np.percentile(strength, [5, 25]).tolist()
        grain = (high - low) / (1.64 - 0.67)
        ink = Ink(strength=strength - (high + 0.67 * grain), grain=grain)
        if ink.is_visible() and ink.is_strokes() and (not blur or ink.full() > 2 * FAINTEST):
            return ink
    return None


def against_paper(grey: np.ndarray) -> np.ndarray:
    """How far each pixel is from the paper around it, in the direction of the ink."""
    window = max(max(grey.shape) // 3, SMALLEST_WINDOW) | 1
    light = ndimage.grey_closing(grey, window)  # the picture without its dark strokes
    dark = ndimage.grey_opening(grey, window)  # and without its light ones
    if paper_misfit(dark, grey) < paper_misfit(light, grey):
        # Glare makes light patches too, so light ink must stand out twice as far as dark ink.
        scale = 2 * max(float(dark.max()), 2 * DIMMEST)
        strength = (grey - dark) / scale
        # The square window shaves slivers off a tilted sheet, and those are not ink.
        step = (ndimage.maximum_filter(dark, window) - dark) / scale
        is_sliver = (step > FAINTEST) & (strength < 2 * step + FAINTEST)
        return np.where(is_sliver, np.minimum(strength, np.median(strength)), strength)
    halo = HALO * ndimage.morphological_gradient(light, 1 + max(grey.shape) // 40)
    # A shadow dims ink and paper alike, so it is their ratio that counts.
    brightest = max(float(light.max()), DIMMEST)
    strength = (light - grey - halo).clip(0) / np.maximum(light, brightest / 2)
    return np.where(light < TABLE * brightest, np.median(strength), strength)


def paper_misfit(paper: np.ndarray, grey: np.ndarray) -> float:
    """Low for the true paper, which is smooth and shows in most of the picture and its corners."""
    steps = sum(np.sqrt((np.diff(paper, axis=axis) ** 2).sum()) for axis in (0, 1))
    covered = np.abs(grey - paper)
    rows, columns = ([slice(side // 8 + 1), slice(-(side // 8) - 1, None)] for side in grey.shape)
    corners = sorted(covered[row, column].mean() for row in rows for column in columns)
    barest_corners = np.mean(corners[:2])  # the other two may show the table
    return float(steps / np.sqrt(sum(grey.shape)) + covered.mean() + barest_corners)


def printed_lines(ink: Ink) -> tuple[np.ndarray, np.ndarray]:
    """The strength (H, W) of the thin, straight lines that cross the picture, and that run down."""
    visible = ink.strength > max(3 * ink.grain, 0.1 * ink.full())
    thickest = round(THICKEST * max(visible.shape))
    thin = visible & ~ndimage.grey_opening(visible, max(thickest, 1))
    across = lines_down(ink.strength.T, visible.T, thin.T).T
    return across, lines_down(ink.strength, visible, thin)


def lines_down(strength: np.ndarray, visible: np.ndarray, thin: np.ndarray) -> np.ndarray:
    """Draw each line that the Hough transform finds from top to bottom, at its median strength."""
    height, width = thin.shape
    lines = np.zeros_like(strength)
    if visible.any(axis=1).mean() < COVERED or not thin.any():
        return lines
    slack = 3 + 2 * (height // 300)  # pixels: paper is never quite flat
    angles = np.linspace(-TILT, TILT, 2 * (height // 8) + 1)
    votes, _, distances = hough_line(ndimage.maximum_filter1d(visible, slack), angles)
    thin_votes, _, _ = hough_line(ndimage.maximum_filter1d(thin, slack), angles)
    # A line need not be thin where a bold digit lies on it.
    at_distance, at_angle = np.nonzero((votes >= COVERED * height) & (thin_votes >= height / 2))
    distance, angle = distances[at_distance, None], angles[at_angle, None]  # (L, 1)
    rows = np.broadcast_to(np.arange(height), (len(angle), height))  # (L, H)
    columns = np.rint((distance - rows * np.sin(angle)) / np.cos(angle)).astype(int)
    columns = columns.clip(0, width - 1)
    along = ndimage.maximum_filter1d(strength, slack, axis=1)[rows, columns]
    np.maximum.at(lines, (rows, columns), np.median(along, axis=1, keepdims=True))
    return ndimage.maximum_filter1d(lines, 3, axis=1)


def without_lines(ink: Ink, lines: np.ndarray) -> Ink:
    """Erase the lines, but not where the pen is darker than they are, or crosses them."""
    on_line = lines > 0
    pen = np.where(~on_line | (ink.strength > DARKER * lines + 3 * ink.grain), ink.strength, 0)
    # A stroke that is too light to show on a line grows back into it from both sides.
    depths = ndimage.distance_transform_cdt(on_line)[on_line]
    nearby_pen = ndimage.maximum_filter(pen, 2 * int(np.percentile(depths, 95)) + 1)
    is_hidden = on_line & (nearby_pen < DARKER**2 * lines + 3 * ink.grain)
    regrown = np.minimum(ink.strength, nearby_pen)
    return Ink(strength=np.where(is_hidden, regrown, pen), grain=ink.grain)
