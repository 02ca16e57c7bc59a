"""Panda's figures, as PNG bytes."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import nn

from digitkit.files.images import Digits
from digitkit.files.sheets import Row, mistake_tiles, sheet
from digitkit.learning.predicting import in_chunks
from digitkit.panda.subtasks import SCANNER_NAMES
from digitkit.panda.validation import Checked


def after(front_end: nn.Module, digits: Digits) -> Digits:
    """The front end's first channel, which is the upright ink."""
    if len(digits.labels) == 0 or isinstance(front_end, nn.Identity):
        return digits
    ink = in_chunks(front_end, digits.images)[:, :1].abs().clamp(max=1)
    return Digits((255 * ink).byte().numpy(), digits.labels)


def scanner_sheets(
    task: int, title: str, scanners: Sequence[Digits], front_end: nn.Module
) -> dict[str, bytes]:
    """One training image for each digit and scanner, before and after the front end."""
    firsts = [each.take(np.unique(each.labels, return_index=True)[1]) for each in scanners]
    prepared = [after(front_end, each) for each in firsts]
    return {
        f"scanners_sub{task}.png": alphabets(f"{title}\nOne image a digit and scanner", firsts),
        f"front_end_sub{task}.png": alphabets(f"{title}\nAfter the front end", prepared),
    }


def alphabets(title: str, scanners: Sequence[Digits]) -> bytes:
    rows: list[Row] = []
    for name, (images, labels) in zip(SCANNER_NAMES, scanners, strict=False):
        image_of = dict(zip(labels, images, strict=True))
        rows.append((name, [(image_of.get(digit), str(digit)) for digit in range(10)]))
    return sheet(title, rows)


def mistake_sheet(
    task: int, title: str, checked: Checked, front_end: nn.Module | None = None
) -> dict[str, bytes]:
    """Each scanner's first mistakes, and below them what the front end made of those images."""
    rows: list[Row] = []
    for number in np.unique(checked.sample.scanner):
        own = checked.sample.scanner == number
        wrong = np.flatnonzero(own & ~checked.hits[0])
        shown, guesses = checked.digits.take(wrong[:12]), checked.guesses[0, wrong[:12]]
        heading = f"{SCANNER_NAMES[number]}\n{len(wrong)} of {own.sum()} wrong"
        rows.append((heading, mistake_tiles(shown, guesses, 12)))
        if front_end and len(wrong) and not isinstance(front_end, nn.Identity):
            rows.append(("after the\nfront end", [(x, "") for x in after(front_end, shown).images]))
    return {f"mistakes_sub{task}.png": sheet(f"{title}\nEach scanner's first mistakes", rows)}


def sweep_plot(title: str, rows: Sequence[dict[str, Any]], price: int) -> bytes:
    """Accuracy against parameters. Along a grey line, S stays the same."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator, NullFormatter

    figure = Figure((9, 6), layout="constrained")
    axes = figure.subplots()
    rows = sorted(rows, key=lambda row: row["parameters"])
    for family in dict.fromkeys(row["family"] for row in rows):
        own = [row for row in rows if row["family"] == family]
        xs = [row["parameters"] for row in own]
        ys = [100 * row["cv_accuracy"] for row in own]
        errors = [100 * row["cv_error"] for row in own]
        axes.errorbar(xs, ys, errors, fmt="o-", capsize=3, label=family)
        for row, x, y in zip(own, xs, ys, strict=True):
            axes.annotate(row["width"], (x, y), (5, -12), textcoords="offset points", fontsize=8)
    axes.set_title(title, parse_math=False, wrap=True)
    axes.set(xscale="log", xlabel="parameters", xmargin=0.2, ymargin=0.1)
    axes.set_ylabel("cross-validated macro accuracy in %, with its standard error")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
    axes.xaxis.set_major_formatter("{x:.0f}")

    counts, accuracies = np.geomspace(*axes.get_xlim(), 100), np.linspace(*axes.get_ylim(), 100)
    s = accuracies[:, None] - counts / price
    lines = axes.contour(counts, accuracies, s, 10, colors="0.7", linewidths=0.8)
    near_left = [(counts[4], level + counts[4] / price) for level in lines.levels]
    inside = [(x, y) for x, y in near_left if accuracies[2] < y < accuracies[-3]]
    axes.clabel(lines, fmt="S = %g", fontsize=8, colors="0.4", manual=inside)
    figure.legend(loc="outside lower center", ncols=3)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()
