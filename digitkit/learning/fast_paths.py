"""What makes small convolutional networks fast on a CPU, chosen by what its back end has."""

import ctypes
import functools
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def has_onednn() -> bool:
    """The library behind PyTorch's fast convolutions on a CPU. Its builds for the Mac lack it."""
    return torch.backends.mkldnn.is_available() and bool(torch.backends.mkldnn.enabled)


def has_bfloat16(device: torch.device) -> bool:
    """Elsewhere bfloat16 is emulated, and slower than float32."""
    if device.type != "cpu" or not has_onednn():
        return False
    in_use = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return in_use and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def fast_paths(enabled: bool = True) -> Iterator[None]:
    """Settings of the whole process, for training or predicting."""
    if not enabled:
        yield
        return
    if platform.libc_ver()[0] == "glibc":
        # This allocator would hand large blocks back after every step, and pay to get them again.
        mallopt, trim_threshold, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -3
        mallopt(trim_threshold, 256 * 2**20)
        mallopt(mmap_threshold, 32 * 2**20)
    # Without oneDNN, PyTorch would turn to NNPACK, which is very slow on small maps.
    with torch.backends.nnpack.flags(enabled=False):
        yield


@torch.no_grad()
def use_fast_layout(net: nn.Module, images: Tensor) -> None:
    """Store the maps channels_last, if the network can work so; `x.view(...)` cannot.

    Only on a CPU: on MPS, channels_last has given wrong BatchNorm gradients.
    """
    net.eval()(images)  # lazy layers take their shapes
    if images.device.type != "cpu":
        return
    try:
        net.to(memory_format=torch.channels_last)(images)  # type: ignore[call-overload]
    except RuntimeError:
        net.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]


class Conv2d(nn.Conv2d):
    """nn.Conv2d. On a CPU without oneDNN, its small kinds run as plain matrix products."""

    def forward(self, maps: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102 (TorchScript must see this test alone)
            if maps.device.type == "cpu" and not has_onednn():
                return self.by_products(maps)
        return self._conv_forward(maps, self.weight, self.bias)

    @torch.jit.unused
    def by_products(self, maps: Tensor) -> Tensor:
        if self.groups == self.in_channels == self.out_channels and maps[0, 0].numel() <= 14 * 14:
            return depthwise_product(self, maps)
        is_pointwise = self.kernel_size == self.stride == (1, 1) and self.padding == (0, 0)
        if is_pointwise and self.groups == 1:
            pixels = maps.permute(0, 2, 3, 1).contiguous()  # (N, H, W, C), times (C, new C)
            return F.linear(pixels, self.weight.flatten(1), self.bias).permute(0, 3, 1, 2)
        return self._conv_forward(maps, self.weight, self.bias)


def depthwise_product(layer: nn.Conv2d, maps: Tensor) -> Tensor:
    """Filtering one small map is a linear function of its pixels, so it is a matrix product."""
    count, channels, height, width = maps.shape
    taps = tap_matrices(height, width, layer.kernel_size, layer.stride, layer.padding)
    matrices = layer.weight.flatten(1) @ taps.flatten(1)  # (C, pixels * new pixels)
    rows = maps.flatten(2).transpose(0, 1).contiguous()  # (C, N, pixels)
    result = torch.bmm(rows, matrices.view(channels, height * width, -1))  # (C, N, new pixels)
    result = result.view(channels, count, *taps.shape[2:]).transpose(0, 1)
    return result if layer.bias is None else result + layer.bias[:, None, None]


@functools.cache
def tap_matrices(
    height: int,
    width: int,
    size: tuple[int, int],
    stride: tuple[int, int],
    padding: tuple[int, int],
) -> Tensor:
    """Which pixel each of a filter's taps takes where: (taps, pixels, new height, new width)."""
    each_pixel = torch.eye(height * width).view(-1, 1, height, width)
    each_tap = torch.eye(size[0] * size[1]).view(-1, 1, *size)
    return F.conv2d(each_pixel, each_tap, None, stride, padding).transpose(0, 1).contiguous()
