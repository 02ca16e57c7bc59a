"""A model as a TorchScript file, which runs without this project."""

import io
import warnings
import zipfile

import torch
from torch import nn

from digitkit.files.outputs import zipped


def to_torchscript(model: nn.Module, notes: dict[str, str] | None = None) -> bytes:
    """The model's file. `notes` are further files in it, by name."""
    buffer = io.BytesIO()
    model.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    with warnings.catch_warnings(action="ignore"):  # it is deprecated, but Panda's judge needs it
        torch.jit.save(torch.jit.script(model.eval()), buffer, notes)
    with zipfile.ZipFile(buffer) as archive:  # the debug records would give away the user's paths
        names = [name for name in archive.namelist() if not name.endswith(".debug_pkl")]
        return zipped({name: archive.read(name) for name in names})


def from_torchscript(content: bytes) -> nn.Module:
    with warnings.catch_warnings(action="ignore"):
        return torch.jit.load(io.BytesIO(content)).eval()
