"""The exported models are honest and portable."""

import io
import subprocess
import sys
import warnings
import zipfile

import numpy as np
import pytest
import torch
from conftest import ROOT

import solution_panda
from digitkit.files.images import Digits, as_images, join, to_floats
from digitkit.learning.predicting import predict
from digitkit.learning.side_by_side import train
from digitkit.learning.torchscript import from_torchscript, to_torchscript
from digitkit.panda import frontend
from digitkit.panda.data import by_subtask
from digitkit.panda.practice import LOOKS, scan
from experiments import traps

# Long-standing operators that MPS has, and TorchScript's own arithmetic on numbers and lists.
PORTABLE = set(
    """
    __and__ __getitem__ __is__ __isnot__ __not__ abs adaptive_avg_pool2d add amax amin append arange
    argmax Bool cat clamp contiguous conv2d cos cross dim div eq expand expand_as eye flatten format
    gather ge grid_sampler gt index_select le len linear list log lt matmul max mean min mul ne neg
    ones_like pad permute pow reciprocal relu_ roll rsub select sin size slice softmax split sqrt
    square stack sub sum t tanh tensor to transpose unsqueeze view view_as warn where zeros_like
    any mm reshape sign
    """.split()
)


def trained(name, task, scanners):
    recipe = solution_panda.RECIPES[name][task].with_plan(epochs=2)
    digits = join(by_subtask(scanners)[task])
    return to_torchscript(train(recipe, digits)), digits


@pytest.fixture(
    scope="module", params=[("quick", 1), ("standard", 1), ("standard", 2), ("best", 2)]
)
def exported(request, scanners):
    content, digits = trained(*request.param, scanners[0])
    return request.param, content, to_floats(digits.images[::7])


def test_parameters_hold_everything_that_was_fitted(exported, scanners):
    recipe, content, images = exported
    first, second = from_torchscript(content), from_torchscript(trained(*recipe, scanners[1])[0])
    assert not torch.allclose(first(images), second(images), atol=1e-2)
    for source, target in zip(first.parameters(), second.parameters(), strict=True):
        target.data.copy_(source)
    torch.testing.assert_close(second(images), first(images))
    assert not list(first.buffers())


def test_logits_do_not_depend_on_the_batch(exported):
    _, content, images = exported
    model = from_torchscript(content)
    alone = torch.cat([model(image[None]) for image in images[::5]])
    torch.testing.assert_close(alone, model(images)[::5], atol=1e-3, rtol=0)


def test_the_judges_optimiser_changes_nothing(exported):
    _, content, images = exported
    model, batch = from_torchscript(content), images.repeat(7, 1, 1, 1)
    with torch.no_grad():
        first, *later = [model(batch) for _ in range(4)]
    torch.testing.assert_close(later, [first] * 3, atol=1e-3, rtol=0)


def test_logits_are_finite_on_odd_images(exported):
    _, content, images = exported
    odd = torch.rand(40, *images.shape[1:], generator=torch.Generator().manual_seed(0))
    odd[0], odd[1], odd[2], odd[3], odd[4] = 0, 1, 0.5, 0, 0
    odd[3, :, 5, 5], odd[4, 0, :, :14], odd[5:20] = 1, 1, odd[5:20].round()
    logits = from_torchscript(content)(odd)
    assert logits.shape == (40, 10) and logits.isfinite().all()


def test_follows_the_device_and_keeps_to_portable_operators(exported):
    _, content, images = exported
    model = from_torchscript(content)
    used = {
        line.split("aten::")[1].split("(")[0].split("[")[0]
        for line in str(model.inlined_graph).splitlines()
        if "= aten::" in line
    }
    assert used <= PORTABLE
    if images.shape[1] == 1:  # the meta device has no values, and subtask 2 branches on one
        with warnings.catch_warnings(action="ignore"), torch.jit.optimized_execution(False):
            moved = torch.jit.load(io.BytesIO(content), map_location="meta")
            assert moved(images.to("meta")).device.type == "meta"


def test_loads_with_torch_alone_and_names_no_path(exported, tmp_path):
    _, content, images = exported
    (tmp_path / "model.pt").write_bytes(content)
    torch.save(images, tmp_path / "images.pt")
    code = (
        "import sys; sys.modules['digitkit'] = sys.modules['solution_panda'] = None; import torch;"
        "print(torch.jit.load('model.pt').eval()(torch.load('images.pt')).argmax(1).tolist())"
    )
    done = subprocess.run([sys.executable, "-I", "-c", code], capture_output=True, text=True)
    assert done.stdout.strip() == str(from_torchscript(content)(images).argmax(1).tolist())
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert not any(str(ROOT).encode() in archive.read(name) for name in archive.namelist())


def test_same_seed_same_model(exported, scanners):
    recipe, content, _ = exported
    again = from_torchscript(trained(*recipe, scanners[0])[0])
    assert all(map(torch.equal, from_torchscript(content).parameters(), again.parameters()))


@pytest.mark.parametrize("look", ["plain", "faded", "negative", "ruled"])
@pytest.mark.parametrize(("scanner", "least"), [(1, 0.97), (2, 0.97), (3, 0.97), (4, 0.7)])
def test_front_end_recovers_the_digit(mnist, look, scanner, least):
    digits = mnist.take(slice(200))
    images = scan(scanner, digits, LOOKS[look], np.random.default_rng(0)).images
    ink = frontend.undo_scanner(to_floats(images))
    alike = torch.cosine_similarity(ink.flatten(1), to_floats(digits.images).flatten(1))
    assert alike.quantile(0.03) > least


@pytest.mark.parametrize(("scanner", "hidden"), [(1, 0), (4, 0), (7, 0), (6, 1)])
def test_only_ink_that_is_lost_in_the_grain_is_hidden(mnist, scanner, hidden):
    """Scanner 6 is faint, embossed braille."""
    images = scan(scanner, mnist.take(slice(200)), LOOKS["held-out"], np.random.default_rng(0))[0]
    scans = to_floats(as_images(images, "", 3))
    prepared = solution_panda.ALPHABETS.front_end(scans)
    blank = prepared[:, 0].abs().amax((1, 2)) == 0
    assert blank.float().mean() == pytest.approx(hidden, abs=0.2 if hidden else 0.01)
    assert torch.equal(prepared[:, 1:], scans)


@pytest.mark.parametrize("trap", [traps.level_bars, traps.place, traps.polarity, traps.shading])
def test_the_network_learns_what_the_front_end_removes(mnist, trap):
    rng = np.random.default_rng(0)
    images, labels = traps.scan_trap(trap, mnist.take(slice(700)), rng)
    digits = Digits(as_images(images, "", 3), labels)
    model = train(solution_panda.ALPHABETS.with_plan(epochs=15, batch=32), digits.take(slice(500)))
    assert (predict(model, digits.images[500:]).argmax(1) == labels[500:]).mean() > 0.9
