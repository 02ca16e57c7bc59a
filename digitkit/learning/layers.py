"""Building blocks of the networks."""

from torch import nn


def conv(
    inputs: int,
    outputs: int,
    size: int = 3,
    *,
    stride: int = 1,
    pad: bool = True,
    bias: bool = False,
) -> list[nn.Module]:
    """Convolution, BatchNorm, ReLU."""
    return [
        nn.Conv2d(inputs, outputs, size, stride, size // 2 if pad else 0, bias=bias),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    ]


def separable(inputs: int, outputs: int, *, stride: int = 1, pad: bool = True) -> list[nn.Module]:
    """A 3 x 3 filter for each channel, then a 1 x 1 mix: about a sixth of `conv`'s parameters."""
    filters = nn.Conv2d(inputs, inputs, 3, stride, int(pad), groups=inputs, bias=False)
    return [filters, *conv(inputs, outputs, 1)]


def pooled_head(channels: int) -> list[nn.Module]:
    """Average each map, then one linear layer: far cheaper than a dense layer on all pixels."""
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10)]


def fold_batchnorm(layers: nn.Sequential) -> nn.Sequential:
    """The same function with each BatchNorm merged into the convolution before it.

    That is faster, saves a parameter a channel, and leaves no fitted number in a buffer.
    """
    folded: list[nn.Module] = []
    for layer in layers.eval():
        if isinstance(layer, nn.BatchNorm2d):
            before = folded.pop()
            assert isinstance(before, nn.Conv2d)
            layer = nn.utils.fuse_conv_bn_eval(before, layer)
        folded.append(layer)
    return nn.Sequential(*folded).eval()


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())
