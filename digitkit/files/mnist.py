"""MNIST: the user's copy if the data folder holds one, else the one in this package."""

from pathlib import Path

from digitkit.errors import UserError
from digitkit.files.formats import idx_labels, read_idx, read_parquet
from digitkit.files.images import Digits, as_images, as_labels

EMBEDDED = Path(__file__).parent / "mnist_files"
NAMES = {
    "train": ["train.parquet", "train-0*.parquet", "train-images*ubyte", "train-images*ubyte.gz"],
    "test": ["test.parquet", "test-0*.parquet", "t10k-images*ubyte", "t10k-images*ubyte.gz"],
}


def find_part(folder: Path, part: str) -> Path | None:
    found = (path for name in NAMES[part] for path in sorted(folder.glob(name)) if path.is_file())
    return next(found, None)


def choose_mnist(folder: Path) -> Path:
    """The folder to read MNIST from."""
    return folder if any(find_part(folder, part) for part in NAMES) else EMBEDDED


def load_mnist(part: str, folder: Path = EMBEDDED) -> Digits:
    """The part "train" or "test"."""
    path = find_part(folder, part)
    if path is None:
        raise UserError(f"{folder}: holds half of MNIST: {part}.parquet or its IDX file is missing")
    if path.suffix == ".parquet":
        pixels, labels = read_parquet(path)
    else:
        beside = idx_labels(path)
        pixels, labels = read_idx(path), read_idx(beside) if beside else None
    if labels is None:
        raise UserError(f"{path}: comes without labels")
    images = as_images(pixels, path, channels=1)
    return Digits(images, as_labels(labels, len(images), path))
