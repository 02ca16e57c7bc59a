"""Find slips that are copies of known digits: exact ones, or noisy, shifted or turned ones.

This only informs the verdict. The digits that are submitted are always the network's.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from digitkit.learning.maps import average, blur, pixel_centres
from digitkit.learning.pose import pose_grid, sample
from digitkit.learning.predicting import in_chunks

SAMPLE = 1000  # slips that the search looks at
TURNS = [-9, -6, -3, 0, 3, 6, 9]  # degrees
COMPONENTS = 80  # principal components, which hold nearly all of a blurred digit
NEARER = 0.55  # a copy is at most this share of the way to the runner-up


def exact_copies(images: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each image, whether it is among the known ones."""
    hashes = {hash(image.tobytes()) for image in known}
    return np.array([hash(image.tobytes()) in hashes for image in images])


def outline(images: Tensor, degrees: float = 0.0) -> Tensor:
    """Centred, turned, blurred and shrunk, as a vector of length 1: (N, 196)."""
    at, strokes = pixel_centres(images), (images - 0.25).clamp(min=0)  # noise must not pull
    x, y = average(at, strokes).flatten(), average(at[:, None], strokes).flatten()
    cos = torch.full_like(x, math.cos(math.radians(degrees)))
    sin = torch.full_like(x, math.sin(math.radians(degrees)))
    pose = torch.stack([cos, -sin, x, sin, cos, y], 1).view(-1, 2, 3)
    small = F.avg_pool2d(blur(sample(images, pose_grid(pose)), 1.0), 2).flatten(1)
    return F.normalize(small - small.mean(1, keepdim=True))


def near_copy_share(slips: np.ndarray, known: np.ndarray) -> float:
    """The share of slips that are far nearer to one known digit than to any other."""
    if len(known) < 2:
        return 0.0
    library = in_chunks(outline, known)  # (known, 196)
    basis = torch.linalg.eigh(library.T @ library).eigenvectors[:, -COMPONENTS:]
    library = F.normalize(library @ basis)

    def is_copy(images: Tensor) -> Tensor:
        cosine = torch.full((len(images), len(known)), -1.0)
        for degrees in TURNS:
            turned = F.normalize(outline(images, degrees) @ basis)
            torch.maximum(cosine, turned @ library.T, out=cosine)
        nearest, runner_up = (2 - 2 * cosine.topk(2).values.T).clamp(min=0).sqrt()
        return nearest < NEARER * runner_up

    chosen = np.random.default_rng(0).permutation(len(slips))[:SAMPLE]
    return float(in_chunks(is_copy, slips[chosen]).float().mean())
