"""What a MiNISTer run reads: MNIST, the slips, and any labelled slips of the user's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from digitkit.errors import UserError
from digitkit.files.contest_files import SLIPS, survey
from digitkit.files.images import Digits, fingerprint, join
from digitkit.files.mnist import EMBEDDED, choose_mnist, load_mnist
from digitkit.minister.copies import exact_copies
from digitkit.minister.slips import Slips, read_slips


@dataclass(frozen=True, kw_only=True)
class MinisterData:
    source: str
    train: Digits
    test: Digits
    final: bool  # else `test` is held out of the training set, and the slips are those digits
    extra: dict[str, int]  # the user's files among the training digits, and their counts
    slips: Slips
    slips_file: Path | None  # without one, the test digits serve as practice slips
    unused: str  # files in the data folder that the user may have meant to be used

    @property
    def test_name(self) -> str:
        return "MNIST test" if self.final else "validation"

    @property
    def notes(self) -> list[str]:
        """For the run's first lines."""
        slips = [f"Slips: {len(self.slips.images)} from {self.slips_name}", *self.slips.notes]
        return (slips if self.final else []) + (
            [f"Not used: {self.unused}."] if self.unused else []
        )

    @property
    def name(self) -> str:
        own = sum(self.extra.values())
        counts = f"{len(self.train.labels) - own} training and {len(self.test.labels)}"
        extra = "".join(f", and {count} from {file}" for file, count in self.extra.items())
        return f"{self.source}: {counts} {self.test_name} digits{extra}"

    @property
    def slips_name(self) -> str:
        return str(self.slips_file or "MNIST's test digits, as practice slips: not for submitting")


def load_data(
    folder: str | Path | None = None,
    *,
    slips: str | Path | None = None,
    extra: Sequence[str | Path] = (),
    final: bool = True,
) -> MinisterData:
    """Unless `final`, a sixth of the training set stands in for the unread test set."""
    folder = Path(folder or "data")
    if folder.is_file():
        raise UserError(f"{folder}: --data takes a folder; a file of slips goes after --slips")
    place = choose_mnist(folder)
    source = "MNIST, built in" if place == EMBEDDED else f"MNIST from {place}"
    train = load_mnist("train", place)
    if final:
        test = load_mnist("test", place)
    elif len(train.labels) < 2:
        raise UserError(f"{place}: one training image is too few to hold some out")
    else:
        order = np.random.default_rng(0).permutation(len(train.labels))  # the same for every seed
        train, test = map(train.take, np.split(order, [len(order) * 5 // 6]))

    own = {str(path): labelled_slips(Path(path), test) for path in extra}
    file, read, unused = find_slips(folder, slips, extra) if final else (None, None, "")
    return MinisterData(
        source=source,
        train=join([train, *own.values()]),
        test=test,
        final=final,
        extra={name: len(digits.labels) for name, digits in own.items()},
        slips=read or Slips(images=test.images),
        slips_file=file,
        unused=unused,
    )


def find_slips(
    folder: Path, given: str | Path | None, extra: Sequence[str | Path]
) -> tuple[Path | None, Slips | None, str]:
    """The file, its slips, and the files beside it that could not be placed."""
    if given:
        return Path(given), read_slips(given), ""
    files = survey(folder, skip=[Path(path) for path in extra])
    found = files.read(SLIPS, read_slips, lambda slips: fingerprint([[slips.images]]))
    if found:
        return *found, files.unknown()
    files.refuse_unknown("testdata.in (other slips go after --slips)")
    return None, None, ""


def labelled_slips(path: Path, test: Digits) -> Digits:
    """Those that have a label, show a digit, and are not among the digits that give the score."""
    slips = read_slips(path)
    if slips.labels is None:
        raise UserError(f"{path}: --extra needs labels: a column 'label', or sub-folders 0 to 9")
    usable = (slips.labels >= 0) & ~exact_copies(slips.images, test.images)
    usable[list(slips.problems)] = False
    if not usable.any():
        raise UserError(f"{path}: its slips are all unlabelled, unreadable or test digits")
    return Digits(slips.images, slips.labels).take(usable)
