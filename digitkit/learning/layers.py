"""Building blocks of the networks."""

import copy

import torch
from torch import Tensor, nn

from digitkit.learning.fast_paths import Conv2d


def conv(
    inputs: int,
    outputs: int,
    *,
    size: int = 3,
    stride: int = 1,
    padding: int = 1,
    bias: bool = False,
) -> nn.Sequential:
    """Convolution, BatchNorm, ReLU."""
    return nn.Sequential(
        Conv2d(inputs, outputs, size, stride, padding, bias=bias),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def separable(inputs: int, outputs: int, *, stride: int = 1, padding: int = 1) -> nn.Sequential:
    """A 3 x 3 filter for each channel alone, then a 1 x 1 mix: a sixth of `conv`'s parameters."""
    depthwise = Conv2d(inputs, inputs, 3, stride, padding, groups=inputs, bias=False)
    return nn.Sequential(depthwise, *conv(inputs, outputs, size=1, padding=0))


def pooled_head(channels: int) -> nn.Sequential:
    """Global average pooling, then one linear layer: far cheaper than a dense one on all pixels."""
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10))


@torch.no_grad()
def fold_batchnorm(net: nn.Module, images: Tensor) -> nn.Module:
    """The same function, with each BatchNorm that follows a convolution merged into it.

    That is faster, saves a parameter a channel, and leaves no fitted number in a buffer. A network
    that it would change on the `images`, or enlarge, as by shared layers, is returned as it is.
    """
    folded = copy.deepcopy(net.eval())
    for layers in [each for each in folded.modules() if isinstance(each, nn.Sequential)]:
        for index in range(1, len(layers)):
            before, layer = layers[index - 1], layers[index]
            if not (isinstance(before, nn.Conv2d) and isinstance(layer, nn.BatchNorm2d)):
                continue
            if layer.affine and layer.track_running_stats:
                layers[index - 1] = nn.utils.fuse_conv_bn_eval(before, layer)
                layers[index] = nn.Identity()
    same = torch.allclose(folded(images), net(images), rtol=1e-3, atol=1e-3)
    return folded.eval() if same and count_parameters(folded) <= count_parameters(net) else net


def batchnorms(net: nn.Module) -> list[nn.BatchNorm1d | nn.BatchNorm2d]:
    return [each for each in net.modules() if isinstance(each, nn.BatchNorm1d | nn.BatchNorm2d)]


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())
