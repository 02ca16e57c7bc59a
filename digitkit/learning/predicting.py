"""Running a model, or any function of images, on many images."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from digitkit.files.images import to_floats
from digitkit.learning.fast_paths import fast_paths, has_bfloat16, use_fast_layout
from digitkit.learning.recipe import Model

CPU = torch.device("cpu")
CHUNK = 250  # images: few enough to stay in the processor's cache, and to bound the memory


@torch.no_grad()
def in_chunks(
    function: Callable[[Tensor], Tensor], images: np.ndarray, device: torch.device = CPU
) -> Tensor:
    """The function's results for all images, which it gets as floats on the device."""
    for start in range(0, len(images), CHUNK):
        part = function(to_floats(images[start : start + CHUNK]).to(device))
        if start == 0:
            results = part.new_empty(len(images), *part.shape[1:])
        results[start : start + CHUNK] = part
    return results


def predict(
    model: Model, images: np.ndarray, device: torch.device = CPU, bfloat16: bool = False
) -> np.ndarray:
    """Ten probabilities for each image: (N, 1 or 3, 28, 28) bytes -> (N, 10)."""
    model.to(device).eval()
    use_fast_layout(model.network, in_chunks(model.front_end, images[:2], device))
    bfloat16 = bfloat16 and has_bfloat16(device)
    # Only the network may run in bfloat16, which is too coarse for the front end's coordinates.
    prepare = torch.autocast("cpu", enabled=False)(model.front_end)
    with fast_paths(), torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
        logits = in_chunks(lambda chunk: model.vote(prepare(chunk)), images, device)
    model.to(CPU)
    return logits.softmax(1).cpu().numpy()
