"""Panda's submission: the TorchScript files and their zip, and running them as the judge does."""

import io
import json
import warnings
import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import nn

from digitkit.errors import UserError, reading
from digitkit.files.formats import open_zip
from digitkit.files.images import Digits, to_floats
from digitkit.files.outputs import Output

MODEL_FILES = {1: "model_sub1.pt", 2: "model_sub2.pt"}
STAMP = "trained_on.json"


def zipped(files: dict[str, bytes], comment: str = "") -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.comment = comment.encode()
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def to_torchscript(model: nn.Module, stamp: dict[str, object]) -> bytes:
    """The model's file. It carries the stamp, which says what data it was trained on."""
    buffer = io.BytesIO()
    model.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    with warnings.catch_warnings(
        action="ignore"
    ):  # TorchScript is deprecated, but the judge needs it
        torch.jit.save(torch.jit.script(model.eval()), buffer, {STAMP: json.dumps(stamp)})
    with zipfile.ZipFile(buffer) as archive:  # the debug records would give away the user's paths
        names = [name for name in archive.namelist() if not name.endswith(".debug_pkl")]
        return zipped({name: archive.read(name) for name in names})


def read_stamp(path: Path) -> dict[str, object]:
    """Empty for a file that is missing, damaged or not ours."""
    try:
        with zipfile.ZipFile(path) as archive:
            return json.loads(archive.read(f"archive/extra/{STAMP}"))
    except (OSError, zipfile.BadZipFile, KeyError):
        return {}


def write_submission(out: Output, fingerprint: str) -> bool:
    """Zip the two models, if both are there and were trained on this data."""
    paths = [out.folder / name for name in MODEL_FILES.values()]
    stamps = [read_stamp(path) for path in paths]
    if any(stamp.get("fingerprint") != fingerprint for stamp in stamps):
        return False
    comment = "\n".join(
        f"{path.name}: {stamp['data']}" for path, stamp in zip(paths, stamps, strict=True)
    )
    out.write("submission.zip", zipped({path.name: path.read_bytes() for path in paths}, comment))
    return True


def load_model(content: bytes, name: object, device: torch.device) -> nn.Module:
    refusal = f"{name}: the judge would refuse it, as torch.jit.load cannot read it"
    with reading(refusal), warnings.catch_warnings(action="ignore"):
        return torch.jit.load(io.BytesIO(content)).eval().to(device)


def load_submission(path: Path, device: torch.device) -> dict[int, nn.Module]:
    with reading(path), open_zip(path) as archive:
        for name in MODEL_FILES.values():
            if name not in archive.namelist():
                raise UserError(
                    f"{path}: the judge would refuse it: there is no {name} at its root"
                )
        return {
            task: load_model(archive.read(name), f"{path}: {name}", device)
            for task, name in MODEL_FILES.items()
        }


@torch.no_grad()
def guess_digits(
    model: nn.Module, scanners: list[Digits], device: torch.device, name: object
) -> list[np.ndarray]:
    """Each scanner's images go in as one batch; logits or class indices come out."""
    guesses = []
    for number, (images, _) in enumerate(scanners, 1):
        refusal = (
            f"{name}: the judge would refuse it: on scanner {number}'s batch {images.shape} it"
        )
        try:
            with torch.jit.optimized_execution(False):  # optimising takes longer than it saves here
                answer = model(to_floats(images).to(device))
        except (RuntimeError, torch.jit.Error) as error:
            raise UserError(f"{refusal} fails: {str(error).strip().splitlines()[-1]}") from error
        shape = tuple(answer.shape) if isinstance(answer, torch.Tensor) else type(answer).__name__
        if shape not in [(len(images), 10), (len(images),)]:
            raise UserError(f"{refusal} returns {shape}, not (N, 10) logits or (N,) digits")
        guesses.append((answer.argmax(1) if answer.ndim == 2 else answer.long()).cpu().numpy())
    return guesses


def partial_accuracies(hits: dict[int, list[np.ndarray]]) -> dict[int, float]:
    """Macro accuracy on the random half that the contest shows while it runs."""
    rng = np.random.default_rng(42)
    halves = {task: [hit[rng.random(len(hit)) < 0.5] for hit in hits[task]] for task in (1, 2)}
    return {
        task: float(np.mean([half.mean() if len(half) else 0.0 for half in halves[task]]))
        for task in halves
    }
