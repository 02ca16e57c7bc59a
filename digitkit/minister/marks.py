"""The connected patches of ink in a picture: which are the digit, and which a frame or a table."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage.filters import apply_hysteresis_threshold, threshold_otsu
from skimage.morphology import convex_hull_image

# Ink runs from 0 for paper to 1 for a firm stroke.
STRONG = 0.35  # ink that makes a mark
WEAK = 0.2  # ink that counts where it continues one

SHALLOW = 0.22  # of the picture's shorter side: a mark that juts in no further may be foreign
CENTRAL = 0.3  # of the picture's side: a digit that fills it has its centre this near the middle

# Gaps, in units of the main mark's size.
CRACK = 0.1  # any crumb this near is a part of the digit
LIFT = 0.3  # and so is a whole stroke this near, such as the bar of a 5
SPACE = 0.2  # between two digits side by side

SMALLEST_FRAME = 24  # pixels: a smaller one has no room for a digit
RECTANGULAR = 0.92  # of its bounding rectangle: a frame fills more, and an ellipse 0.79

Box = tuple[slice, slice]


@dataclass(frozen=True, kw_only=True)
class Mark:
    """One connected patch of ink."""

    box: Box
    mask: np.ndarray  # bool, the size of the box
    area: int
    contact: int  # the length along which it touches the picture's edge
    depth: float  # its greatest distance from the edges, as a share of the shorter side

    @property
    def height(self) -> int:
        return self.mask.shape[0]

    @property
    def width(self) -> int:
        return self.mask.shape[1]

    @property
    def size(self) -> int:
        return max(self.mask.shape)

    @property
    def juts_in(self) -> bool:
        """As a neighbouring digit does, or a digit at the very edge of its page."""
        return self.contact > 0 and self.depth < SHALLOW

    @property
    def lines_the_edge(self) -> bool:
        """As a table, a shadow or the side of a box does."""
        return self.contact > self.size / 2

    def surrounds(self, other: "Mark") -> bool:
        """Whether the other's box lies within its own, or is the same."""
        spans = zip(self.box, other.box, strict=True)
        return all(own.start <= its.start and its.stop <= own.stop for own, its in spans)


def box_of(mask: np.ndarray) -> Box:
    return ndimage.find_objects(mask.astype(np.uint8))[0]


def mask_of(marks: list[Mark], shape: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros(shape, bool)
    for mark in marks:
        mask[mark.box] |= mark.mask
    return mask


def find_marks(ink: np.ndarray) -> list[Mark]:
    """The marks, the largest first. Cracks of a hundredth of the picture do not part them."""
    inked = apply_hysteresis_threshold(ink, WEAK, STRONG)
    hairline = max(ink.shape) // 100
    numbers = ndimage.label(ndimage.maximum_filter(inked, 1 + hairline), np.ones((3, 3)))[0] * inked
    to_row, to_column = (np.minimum(np.arange(side), np.arange(side)[::-1]) for side in ink.shape)
    to_edge = np.minimum(to_row[:, None], to_column)  # (H, W)
    marks = []
    for number, box in enumerate(ndimage.find_objects(numbers), 1):
        mask = numbers[box] == number
        distances = to_edge[box][mask]
        contact = int((distances == hairline).sum())  # a scan may leave a light rim outside it
        depth = distances.max() / min(ink.shape)
        marks.append(Mark(box=box, mask=mask, area=len(distances), contact=contact, depth=depth))
    return sorted(marks, key=lambda mark: mark.area, reverse=True)


def weight(mark: Mark, shape: tuple[int, ...]) -> float:
    """How much a mark looks like the digit; 0 for a table, a shadow or the side of a box."""
    bulk = mark.area * mark.size
    if not (mark.juts_in or mark.lines_the_edge):
        return bulk
    corner = np.array([span.start for span in mark.box])
    centre = (corner + ndimage.center_of_mass(mark.mask)) / shape
    if np.abs(centre - 0.5).max() < CENTRAL:  # a tightly cropped digit, or a frame
        return bulk
    is_long = mark.size > max(shape) / 3
    is_plain = mark.depth < SHALLOW / 2 or mark.mask.mean() > 0.4  # a line, or a solid wedge
    return 0 if is_plain and (mark.lines_the_edge or is_long) else bulk / 10


def main_mark(marks: list[Mark], shape: tuple[int, ...]) -> Mark | None:
    """The mark that is most likely the digit, or its largest part."""
    main = max(marks, key=lambda mark: weight(mark, shape))
    return main if weight(main, shape) else None


def gather(main: Mark, marks: list[Mark], shape: tuple[int, ...]) -> tuple[list[Mark], bool]:
    """The marks that make up the main one's digit, and whether there is a second digit."""
    others = [mark for mark in marks if mark is not main and mark.area > main.area / 100]
    if not others:
        return [main], False
    distance = ndimage.distance_transform_edt(~mask_of([main], shape)) / main.size
    parts, has_rival = [main], False
    for mark in others:
        gap = distance[mark.box][mark.mask].min()
        if mark.juts_in or mark.lines_the_edge:
            # In a tight crop the digit's own parts touch the edge, but then the main one does too.
            is_box_edge = mark.lines_the_edge and mark.size > main.size
            if main.contact and gap < SPACE and not is_box_edge:
                parts.append(mark)
        elif is_rival(mark, main, gap):
            has_rival = True
        elif gap < CRACK or (gap < LIFT and mark.area > main.area / 25):
            parts.append(mark)
    return parts, has_rival


def is_rival(mark: Mark, main: Mark, gap: float) -> bool:
    """Whether a mark is a digit of its own: about as tall as the main one, and apart from it."""
    shorter, taller = sorted([mark.height, main.height])
    if shorter < 0.55 * taller or mark.area < main.area / 6:
        return False
    height, width = (
        max(a.stop, b.stop) - min(a.start, b.start) for a, b in zip(mark.box, main.box, strict=True)
    )
    if height > 1.4 * taller:  # one above the other
        return gap > LIFT
    # The halves of a 4 or a 0 lie close, and together are no wider than one digit. The wider a
    # pair is than tall, the smaller the gap that parts it.
    return gap > SPACE or width / height + 2 * gap > 1.3


def sheet_on_table(grey: np.ndarray) -> Mark | None:
    """The largest light patch, if the picture is dark all around it."""
    is_light = grey > threshold_otsu(grey)
    if is_light.mean() < 0.05 or is_light[[0, -1]].mean() + is_light[:, [0, -1]].mean() > 0.2:
        return None
    return find_marks(is_light.astype(np.float32))[0]


def inside_frame(mark: Mark) -> np.ndarray | None:
    """If the mark is a rectangular frame or a slip of paper, the mask of what lies inside it."""
    shorter = min(mark.mask.shape)
    if shorter < SMALLEST_FRAME:
        return None
    # Opening takes off the strokes that stick out of the frame.
    filled = ndimage.binary_fill_holes(mark.mask)
    filled = ndimage.grey_opening(filled, shorter // 8, mode="constant")
    sticking_out = 1 - filled[mark.mask].mean()
    if filled.mean() < 0.5 or sticking_out > 0.2:  # the lines of squared paper run on
        return None
    outline = np.argwhere(filled & ~ndimage.binary_erosion(filled))  # (P, 2)
    angles = np.radians(np.arange(180))
    extents = np.ptp(outline @ np.array([np.cos(angles), np.sin(angles)]), axis=0) + 1  # (180,)
    if filled.sum() < RECTANGULAR * (extents[:90] * extents[90:]).min():
        return None
    # A digit that touches its frame parts the hole in it. A slip of paper has only small holes.
    holes = ndimage.grey_opening(filled & ~mark.mask, shorter // 8, mode="constant")
    if sticking_out > 0.05 and ndimage.label(holes)[1] > 2:  # small squares run on less
        return None
    inside = convex_hull_image(holes) if holes.sum() > filled.sum() / 5 else filled
    clearance = 2 + shorter // 40  # pixels, for its blurred edge
    inside = ndimage.minimum_filter(inside, 2 * clearance + 1, mode="constant")
    return inside if inside.any() else None
