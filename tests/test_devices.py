"""A device must earn its trust, and every back end gives the same answers."""

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import solution_mnist as minister
import solution_panda as panda
from digitkit.errors import UserError
from digitkit.files.images import as_images, join, to_floats
from digitkit.learning import devices
from digitkit.learning.fast_paths import Conv2d, has_bfloat16
from digitkit.learning.rehearsal import rehearse
from digitkit.learning.side_by_side import train
from digitkit.learning.torchscript import from_torchscript, to_torchscript

aten = torch.ops.aten
RECIPES = [(panda.DIGITS, 1), (panda.ALPHABETS, 3), (minister.PLAIN, 1), (minister.UPRIGHT, 1)]


def digits_for(channels, scanners):
    chosen = scanners[0][: 8 if channels == 3 else 1]
    return join(
        d._replace(images=as_images(d.images, "", channels)).take(slice(20)) for d in chosen
    )


class Faulty(TorchDispatchMode):
    """Spoils the results of one operator."""

    def __init__(self, operator, spoil):
        super().__init__()
        self.operator, self.spoil = operator, spoil

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        return self.spoil(result) if function.overloadpacket is self.operator else result


def fail(result):
    raise RuntimeError("no kernel image is available\nfor this device")


def halve_first(results):
    return (None if results[0] is None else results[0] / 2, *results[1:])


@pytest.fixture
def gpu(monkeypatch):
    """Makes "cuda" available: really the CPU, with a fault."""

    def install(operator, spoil):
        answers = devices.answers

        def answers_there(trial, images, prepared, device):
            with Faulty(operator if device.type == "cuda" else None, spoil):
                return answers(trial, images, prepared, devices.CPU)

        monkeypatch.setattr(devices, "available", lambda: ["cuda", "cpu"])
        monkeypatch.setattr(devices, "answers", answers_there)

    return install


@pytest.mark.parametrize(
    ("operator", "spoil", "cause"),
    [
        (aten.convolution, fail, "fails: no kernel image is available"),
        (aten.mm, torch.zeros_like, "differs from the CPU in the front end"),
        (aten.addmm, lambda result: result.roll(1, 0), "differs from the CPU in the network"),
        (aten.addmm, lambda result: result * torch.nan, "differs from the CPU in the network"),
        (aten.convolution_backward, halve_first, "differs from the CPU in the backward pass"),
    ],
)
def test_a_faulty_device_is_not_used(gpu, scanners, operator, spoil, cause):
    trials = [rehearse(panda.ALPHABETS, digits_for(3, scanners), "")]
    gpu(operator, spoil)
    assert devices.choose_device("auto", trials) == (
        devices.CPU,
        f"Device: cpu, because cuda {cause}",
    )
    with pytest.raises(UserError, match=f"--device cuda: it {cause}"):
        devices.choose_device("cuda", trials)


@pytest.mark.parametrize(("recipe", "channels"), [*RECIPES, (minister.WRITEUP, 1)])
def test_a_device_that_only_rounds_is_used(gpu, scanners, recipe, channels):
    trials = [rehearse(recipe, digits_for(channels, scanners), "")]
    gpu(aten.convolution, lambda result: result.half().float())
    assert devices.choose_device("auto", trials)[1] == "Device: cuda"


@pytest.mark.parametrize(("recipe", "channels"), RECIPES)
def test_no_product_repeats_a_matrix_with_stride_0(scanners, recipe, channels):
    products = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if function.overloadpacket in (aten.mm, aten.bmm, aten.addmm, aten.baddbmm):
                products.extend(matrix.stride() for matrix in args[-2:])
            return function(*args, **(kwargs or {}))

    digits = digits_for(channels, scanners)
    with Watch():
        model = train(recipe.with_plan(epochs=1), digits)
    exported, in_training = from_torchscript(to_torchscript(model)), len(products)
    with Watch(), torch.jit.optimized_execution(False):
        exported(to_floats(digits.images))
    assert 0 < in_training < len(products) and not [each for each in products if 0 in each]


@pytest.mark.parametrize(("recipe", "channels"), RECIPES)
def test_no_call_copies_a_constant_to_the_device(recipe, channels, monkeypatch):
    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            assert function is not torch.tensor
            assert not isinstance(result, torch.Tensor) or result.is_meta
            return result

    monkeypatch.setattr(torch.Tensor, "any", lambda _: True)  # the meta device has no values
    model = devices.Model(recipe).to("meta")
    images = torch.empty(4, channels, 28, 28, device="meta")
    recipe.augment(model.front_end(images))  # the first call may
    with Watch():
        recipe.augment(model.front_end(images))
        assert model(images).shape == (4, 10)


@pytest.mark.parametrize("side", [3, 7, 14])
@pytest.mark.parametrize(
    "shape",
    [
        {"kernel_size": 1},
        {"kernel_size": 1, "stride": 2},
        {"kernel_size": 3, "groups": 4, "padding": 1},
        {"kernel_size": 3, "groups": 4, "stride": 2, "bias": False},
        {"kernel_size": 3, "groups": 2},
        {"kernel_size": 3, "stride": 2, "padding": 1},
    ],
)
def test_convolutions_without_onednn_are_the_same_function(monkeypatch, side, shape):
    torch.manual_seed(0)
    layer, maps = Conv2d(4, 4, **shape), torch.randn(5, 4, side, side, requires_grad=True)

    def results():
        output = layer(maps)
        return output, torch.autograd.grad(output.square().sum(), [maps, *layer.parameters()])

    expected = results()
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    torch.testing.assert_close(results(), expected, rtol=1e-3, atol=1e-3)
    assert not has_bfloat16(devices.CPU)
