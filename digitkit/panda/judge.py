"""Run submitted models as the organisers' script does, and say what it would refuse."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import nn

from digitkit.errors import UserError, reading
from digitkit.files.formats import open_zip
from digitkit.files.images import Digits, join, to_floats
from digitkit.files.unpacking import is_litter
from digitkit.learning.comparing import Sample
from digitkit.learning.fast_paths import fast_paths
from digitkit.learning.layers import count_parameters
from digitkit.learning.predicting import CPU
from digitkit.learning.torchscript import from_torchscript
from digitkit.panda.subtasks import SUBTASKS
from digitkit.panda.validation import Checked, scanner_of

FIXED_FILTERS = 256  # bytes: what a few hand-written filters take, outside parameters()
HOW_TO_SAVE = "save the model with torch.jit.save(torch.jit.script(model), path)"


@dataclass(frozen=True)
class Judged:
    path: Path
    checked: dict[int, Checked] = field(default_factory=dict)  # the subtasks whose model works
    faults: list[str] = field(default_factory=list)  # why the contest would refuse the zip
    remarks: list[str] = field(default_factory=list)


def list_zips(paths: Sequence[Path]) -> list[Path]:
    """The files, and all files in the folders that are or are called zips."""
    zips = []
    for path in paths:
        files = [file for file in path.rglob("*") if not is_litter(str(file.relative_to(path)))]
        inside = [file for file in files if file.suffix.lower() == ".zip" and file.is_file()]
        if path.is_dir() and not inside:
            raise UserError(f"{path}: holds no zip files")
        zips += sorted(inside) if path.is_dir() else [path]
    return zips


def judge_zip(
    path: str | Path, test: dict[int, list[Digits]], device: torch.device = CPU
) -> Judged:
    """Score what can be scored. A TorchScript file is a program: judge only what you trust."""
    judged = Judged(Path(path))
    for task, subtask in SUBTASKS.items():
        name = subtask.model_file
        try:
            checked, remarks = judge_model(read_model(judged.path, name), test[task], name, device)
        except UserError as error:
            fault = str(error).removeprefix(f"{judged.path}: ")  # the reports name the zip
            if fault not in judged.faults:
                judged.faults.append(fault)
        else:
            judged.checked[task] = checked
            judged.remarks.extend(remarks)
    return judged


def read_model(path: Path, name: str) -> bytes:
    with reading(path), open_zip(path) as archive:
        if name not in archive.namelist():
            raise UserError(f"there is no {name} at its root")
        return archive.read(name)


def judge_model(
    content: bytes, scanners: Sequence[Digits], name: str, device: torch.device = CPU
) -> tuple[Checked, list[str]]:
    """One model file's results, and remarks on it."""
    model = load_model(content, name).to(device)
    answers = [
        answer(model, images, f"{name}, on scanner {number}'s batch {images.shape},", device)
        for number, (images, _) in enumerate(scanners, 1)
    ]
    guesses = torch.cat([a.argmax(1) if a.ndim == 2 else a.long() for a in answers]).numpy()
    scanner = scanner_of(scanners)
    sample = Sample(scanner, group=np.arange(len(scanner)), fold=np.zeros_like(scanner))
    parameters = count_parameters(model)
    checked = Checked(
        digits=join(scanners), sample=sample, guesses=guesses[None], parameters=parameters
    )

    remarks = []
    if (size := uncounted_bytes(content, model)) > FIXED_FILTERS:
        remarks.append(
            f"{name} holds {size} bytes of numbers outside parameters(), as a frozen model or a "
            "table in a buffer does; the contest does not count them"
        )
    if broken := sum(int(a.isnan().reshape(len(a), -1).any(1).sum()) for a in answers):
        remarks.append(f"{name} gives NaN logits for {broken} images")
    return checked, remarks


def load_model(content: bytes, name: str) -> nn.Module:
    try:
        model = from_torchscript(content)
    except Exception as error:  # it can fail in as many ways as a file can be wrong
        kind = "a state_dict or a pickled module" if b"data.pkl" in content[:300] else "no model"
        raise UserError(f"torch.jit.load cannot read {name}, {kind}: {HOW_TO_SAVE}") from error
    if not model._c._has_method("forward"):  # type: ignore[operator, union-attr]
        raise UserError(f"{name} has no forward method: define forward(self, images), and save it")
    return model


@torch.no_grad()
def answer(model: nn.Module, images: np.ndarray, who: str, device: torch.device) -> torch.Tensor:
    """A scanner's images go in as one batch. Any row of numbers, or a digit, comes out for each."""
    try:
        with fast_paths():
            output = model(to_floats(images).to(device))
    except (RuntimeError, torch.jit.Error, IndexError, ValueError) as error:
        raise UserError(f"{who} fails: {str(error).strip().splitlines()[-1]}") from error
    if not isinstance(output, torch.Tensor):
        raise UserError(f"{who} returns a {type(output).__name__}, not (N, 10) logits")
    if output.ndim not in (1, 2) or len(output) != len(images) or output.numel() == 0:
        raise UserError(f"{who} returns {tuple(output.shape)}, not (N, 10) logits or (N,) digits")
    return output.cpu().double()


def uncounted_bytes(content: bytes, model: nn.Module) -> int:
    """All tensors in the file, less the parameters and BatchNorm's ordinary statistics."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        stored = sum(
            member.file_size
            for member in archive.infolist()
            if Path(member.filename).parent.name in ("data", "constants")
        )
    statistics = ("running_mean", "running_var", "num_batches_tracked")
    ordinary = [buffer for name, buffer in model.named_buffers() if name.endswith(statistics)]
    return stored - sum(tensor.nbytes for tensor in [*model.parameters(), *ordinary])


def partial_accuracies(test: dict[int, list[Digits]], judged: Judged) -> dict[int, float]:
    """Macro accuracy on the random half that the contest shows while it runs."""
    rng, accuracies = np.random.default_rng(42), {}
    for task in SUBTASKS:  # one generator serves both, so a missing model still draws its masks
        shown = np.concatenate([rng.random(len(labels)) < 0.5 for _, labels in test[task]])
        if checked := judged.checked.get(task):
            hits, scanner = checked.hits[0], checked.sample.scanner
            halves = [hits[shown & (scanner == number)] for number in range(len(test[task]))]
            accuracies[task] = float(np.mean([half.mean() if len(half) else 0 for half in halves]))
    return accuracies
