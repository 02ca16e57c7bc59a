"""Panda's submission: the two model files, which say what they were trained on, and their zip."""

import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from digitkit.files.outputs import Standing, zipped
from digitkit.learning.torchscript import to_torchscript
from digitkit.panda.data import PRACTICE
from digitkit.panda.subtasks import SUBTASKS

ZIP, STAMP = "submission.zip", "trained_on.json"


def model_file(model: nn.Module, *, data: str, fingerprint: str) -> bytes:
    return to_torchscript(model, {STAMP: json.dumps({"fingerprint": fingerprint, "data": data})})


def submission_zip(models: Mapping[int, bytes]) -> bytes:
    files = {subtask.model_file: models[task] for task, subtask in SUBTASKS.items()}
    lines = [f"{name}: {read_stamp(content).get('data')}" for name, content in files.items()]
    return zipped(files, comment="\n".join(lines))


def read_stamp(content: bytes) -> dict[str, Any]:
    """What a model was trained on. Empty for a file that is damaged or not ours."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return json.loads(archive.read(f"archive/extra/{STAMP}"))
    except (zipfile.BadZipFile, KeyError, ValueError):
        return {}


def models_in(folder: Path) -> dict[int, bytes]:
    paths = {task: folder / subtask.model_file for task, subtask in SUBTASKS.items()}
    return {task: path.read_bytes() for task, path in paths.items() if path.is_file()}


def standing_of(folder: Path) -> Standing:
    """A model or zip that does not say that it is for practice counts as real."""
    names = [read_stamp(model).get("data", "") for model in models_in(folder).values()]
    if names and all(name.startswith(PRACTICE) for name in names):
        return Standing.PRACTICE
    return Standing.SUBMISSION if names or (folder / ZIP).exists() else Standing.SCORES
