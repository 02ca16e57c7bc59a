"""The facts of Panda MNIST's two subtasks."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Subtask:
    scanners: int  # it has this many, counted from the first
    channels: int
    points: int  # the most that it gives
    zero_at: float  # the S up to which it gives none
    full_at: float  # the S from which it gives all
    model_file: str


SUBTASKS = {
    1: Subtask(
        scanners=3, channels=1, points=30, zero_at=90, full_at=100, model_file="model_sub1.pt"
    ),
    2: Subtask(
        scanners=8, channels=3, points=70, zero_at=65, full_at=90, model_file="model_sub2.pt"
    ),
}
SCANNER_NAMES = "plain inverted half-inverted Ishihara barcode braille Roman Arabic".split()
PLATES = SCANNER_NAMES.index("Ishihara")
