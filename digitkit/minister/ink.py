"""Find the one digit in a picture of any size, and fit it into MNIST's box."""

import math
from dataclasses import dataclass, field

import numpy as np
from PIL import Image
from scipy import ndimage

from digitkit.minister.marks import (
    WEAK,
    Box,
    Mark,
    box_of,
    find_marks,
    gather,
    inside_frame,
    main_mark,
    mask_of,
    sheet_on_table,
    weight,
)
from digitkit.minister.paper import DARKER, Ink, ink_on_paper, printed_lines, without_lines
from digitkit.minister.slip_problems import BLANK, SEVERAL, TOO_WIDE

SEARCH = 400  # pixels: a picture is shrunk to at most this size to look for its digit
STROKE = 2.4  # pixels of 28: the pen width that finer strokes are brought to
SMALLEST = 6  # pixels: a shorter mark is a speck
RIM = 0.12  # of the picture's side: a mark that ends this near an edge reaches it
LEFTOVER = 0.3  # of a printed line's strength: what is fainter was left by erasing it
WIDEST = 2.3  # times its height: no single digit is wider


@dataclass(frozen=True, kw_only=True)
class Digit:
    image: np.ndarray = field(default_factory=lambda: np.zeros((28, 28), np.uint8))
    problem: str | None = None


def find_digit(picture: np.ndarray, looks: int = 3) -> Digit:
    """From a uint8 picture (H, W). `looks` bounds how often it is cropped and searched again."""
    factor = math.ceil(max(picture.shape) / SEARCH)
    grey = np.asarray(Image.fromarray(picture).reduce(factor), np.float32)
    if min(grey.shape) < 2:
        return Digit(problem=BLANK)
    sheet = sheet_on_table(grey) if looks else None
    if sheet and (framed := digit_in_frame(picture, factor, sheet, looks)):
        return framed
    found = ink_on_paper(grey)
    if found is None:
        return Digit(problem=BLANK)
    marks = find_marks(found.levelled())
    main = main_mark(marks, grey.shape)
    frames = [mark for mark in marks if mark.surrounds(main)] if looks and main else []
    for frame in frames:
        if framed := digit_in_frame(picture, factor, frame, looks):
            return framed

    pen = without_surroundings(found, marks)
    pen = without_printed_lines(pen) if pen else None
    if pen is None:
        return Digit(problem=BLANK)
    ink = pen.levelled()
    marks = marks if pen is found else find_marks(ink)
    main = main_mark(marks, ink.shape)
    if main is None:
        return Digit(problem=BLANK)
    parts, has_rival = gather(main, marks, ink.shape)
    kept = mask_of(parts, ink.shape)
    box = box_of(kept)
    height, width = kept[box].shape
    size = max(height, width)
    lost_detail = factor > 1 and size < max(ink.shape) / 5  # a small digit in a shrunken picture
    if looks and lost_detail and not has_rival:
        return find_digit(picture[enlarge(box, factor, margin=size)], looks - 1)
    if is_speck(ink[box] * kept[box] > 0.5):
        return Digit(problem=BLANK)
    image = fit_box((ink * ndimage.maximum_filter(kept, 3))[box])
    if has_rival:
        return Digit(image=image, problem=SEVERAL)
    return Digit(image=image, problem=TOO_WIDE if width > WIDEST * height else None)


def enlarge(box: Box, factor: int, margin: int = 0) -> Box:
    """A box in the shrunken picture, with a margin, as a box in the picture itself."""
    rows, columns = (
        slice(factor * max(span.start - margin, 0), factor * (span.stop + margin)) for span in box
    )
    return rows, columns


def digit_in_frame(picture: np.ndarray, factor: int, mark: Mark, looks: int) -> Digit | None:
    """What the mark holds, if it is a frame or a slip of paper."""
    inside = inside_frame(mark)
    if inside is None:
        return None
    part = picture[enlarge(mark.box, factor)]
    inside = inside.repeat(factor, 0).repeat(factor, 1)[: part.shape[0], : part.shape[1]]
    on_own_paper = np.where(inside, part, np.uint8(np.median(part[inside])))
    digit = find_digit(on_own_paper[box_of(inside)], looks - 1)
    could_be_digit = mark.width < 0.6 * mark.height  # a bold 1, or a 0 drawn with corners
    return None if digit.problem == BLANK and could_be_digit else digit


def without_surroundings(ink: Ink, marks: list[Mark]) -> Ink | None:
    """The ink less a table or a shadow at the edge, beside which a pencil would seem too faint."""
    shape = ink.strength.shape
    if weight(marks[0], shape):
        return ink
    foreign = ndimage.maximum_filter(mask_of(marks[:1], shape), 1 + max(shape) // 20)
    rest = Ink(strength=np.where(foreign, 0, ink.strength), grain=ink.grain)
    outshines_rim = rest.strength.max() > WEAK * ink.full()
    return rest if outshines_rim and rest.is_visible() and rest.is_strokes() else None


def without_printed_lines(ink: Ink) -> Ink | None:
    """The ink less rulings and the edges of boxes; None if there is nothing else.

    In a tight crop the digit's own strokes cross the whole picture too, and those must stay.
    """
    across, down = printed_lines(ink)
    count_across, count_down = (ndimage.label(lines)[1] for lines in (across, down))
    if not count_across and not count_down:
        return ink
    lines = across + down
    rest = without_lines(ink, lines)
    could_be_one = (count_across, count_down) == (0, 1) and down[:, middle(down.shape[1])].any()
    is_ruling = count_across + count_down > 2  # no digit has so many straight, full-length strokes
    if is_leftover(rest, lines, is_ruling):
        return ink if could_be_one else None
    if is_ruling:
        return rest

    marks = find_marks(rest.levelled())
    by_line = ndimage.maximum_filter(lines > 0, 3)
    large = [mark for mark in marks if mark.area > marks[0].area / 4]
    joined = [mark for mark in large if by_line[mark.box][mark.mask].any()]
    strokes = joined or [mark for mark in marks if weight(mark, lines.shape)][:1]
    if not strokes:
        return None
    is_tight = edges_reached(box_of(mask_of(strokes, lines.shape)), lines.shape) >= 2
    is_same_pen = lines.max() > rest.full() / 2
    return ink if is_same_pen and (is_tight or (could_be_one and joined)) else rest


def is_leftover(rest: Ink, lines: np.ndarray, is_ruling: bool) -> bool:
    """Whether erasing the lines has left only their traces and the paper's grain."""
    faint = LEFTOVER * np.median(lines[lines > 0])
    if not rest.is_visible() or rest.full() < faint or not rest.is_strokes():
        return True
    # A tilted line that runs out at the side is not found, and stays at the rim.
    in_middle = rest.strength[middle(lines.shape[0]), middle(lines.shape[1])].max()
    return is_ruling and in_middle < faint and rest.strength.max() < DARKER * lines.max()


def middle(side: int) -> slice:
    return slice(round(RIM * side), round((1 - RIM) * side))


def edges_reached(box: Box, shape: tuple[int, ...]) -> int:
    reached = 0
    for span, side in zip(box, shape, strict=True):
        reached += (span.start <= middle(side).start) + (span.stop >= middle(side).stop)
    return reached


def is_speck(mask: np.ndarray) -> bool:
    """Whether a tightly cropped mark is too short for a digit, or a round and solid dot."""
    size = max(mask.shape)
    has_hole = ndimage.binary_fill_holes(mask).sum() > mask.sum()
    is_round = mask.sum() > 0.7 * size**2  # a disc fills 0.79 of its square
    return size < SMALLEST or bool(is_round and not has_hole)


def fit_box(ink: np.ndarray) -> np.ndarray:
    """Embolden, scale and centre a tightly cropped digit, into uint8 (28, 28)."""
    if max(ink.shape) < 60:  # strokes are measured in whole pixels, so there must be enough
        ink = ndimage.zoom(ink, 4, order=1, grid_mode=True, mode="grid-constant")
    size = max(ink.shape)
    stroke = np.pad(ink > WEAK, size // 8)
    outline = (stroke & ~ndimage.binary_erosion(stroke)).sum()
    width = 1.8 * stroke.sum() / max(outline, 1)  # a stroke has an outline on both sides
    if 0 < width < 0.6 * STROKE * size / 20:  # well under MNIST's pen, once it is scaled to 20
        # The bolder digit is larger, so its old size makes only 18 of the 20 pixels.
        bold = ndimage.distance_transform_edt(~stroke) <= (STROKE * size / 18 - width) / 2
        ink = bold[box_of(bold)]
    height, breadth = (max(1, round(20 * side / max(ink.shape))) for side in ink.shape)
    large = Image.fromarray(ink.astype(np.float32))
    small = np.asarray(large.resize((breadth, height), Image.Resampling.LANCZOS))
    small = (small / small.max() * 1.1).clip(0, 1)  # MNIST's strokes are saturated in the middle
    corner = np.rint(14 - np.array(ndimage.center_of_mass(small))).astype(int)
    top, left = corner.clip(0, [28 - height, 28 - breadth])
    centred = np.pad(small, [(top, 28 - height - top), (left, 28 - breadth - left)])
    return np.rint(255 * centred).astype(np.uint8)
