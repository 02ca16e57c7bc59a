import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from digitkit.errors import UserError
from digitkit.learning import warps
from digitkit.learning.layers import conv, count_parameters, fold_batchnorm, separable
from digitkit.learning.optimisers import AdamW, one_cycle, orthogonalise
from digitkit.learning.training import Plan, fit, shuffled_batches


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def tiny_net():
    return nn.Sequential(*conv(1, 4, bias=True), *separable(4, 10, pad=False), nn.Flatten())


@pytest.mark.parametrize("fused", [False, True])
def test_the_writeups_optimiser_matches_pytorch(fused):
    ours = torch.randn(20)
    theirs = nn.Parameter(ours.clone())
    adam, reference = AdamW([ours], 4e-3, 0.1, fused), torch.optim.AdamW([theirs], weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(reference, 4e-3, total_steps=50)
    for step in range(50):
        ours.grad = theirs.grad = torch.randn(20)
        adam.step(*one_cycle(step, 50))
        reference.step()
        schedule.step()
    torch.testing.assert_close(ours, theirs.detach())


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_orthogonalise(shape):
    values = torch.linalg.svdvals(orthogonalise(torch.randn(shape) * 100))
    assert values.min() > 0.6 and values.max() < 1.3


def test_folding_batchnorm_keeps_predictions():
    net, images = tiny_net(), torch.rand(64, 1, 3, 3)
    fit(net, lambda rows, _: images[rows], torch.randint(10, (64,)), Plan(5, 16, 0.01, 0, 0), "")
    folded = fold_batchnorm(copy.deepcopy(net))
    torch.testing.assert_close(folded(images), net(images), atol=1e-4, rtol=0)
    assert not list(folded.buffers())
    assert count_parameters(folded) < count_parameters(net)


@pytest.mark.parametrize("count", [1, 2, 16, 17, 33])
@pytest.mark.parametrize("drop_last", [False, True])
def test_any_number_of_images_trains_on_one_pixel_maps(count, drop_last):
    net, images = tiny_net(), torch.rand(count, 1, 3, 3)
    before = net[0].weight.clone()
    plan = Plan(1, 16, 0.01, 0, 0, muon=0.02, drop_last=drop_last)
    fit(
        net,
        lambda rows, _: images[rows] + torch.rand(len(rows), 1, 3, 3),
        torch.zeros(count).long(),
        plan,
        "",
    )
    assert not torch.equal(net[0].weight, before)
    assert drop_last or set(torch.cat(shuffled_batches(count, plan)).tolist()) == set(range(count))


def test_nan_stops_training():
    images = torch.full((8, 1, 3, 3), torch.nan)
    with pytest.raises(UserError, match="NaN"):
        fit(
            tiny_net(),
            lambda rows, _: images[rows],
            torch.zeros(8).long(),
            Plan(1, 4, 0.01, 0, 0),
            "",
        )


def test_pose_grid_matches_pytorch():
    pose = torch.randn(5, 2, 3)
    expected = F.affine_grid(pose, [5, 1, 28, 28], align_corners=False)
    torch.testing.assert_close(warps.pose_grid(pose).permute(0, 2, 3, 1), expected)


def test_shift_is_in_pixels():
    images = torch.zeros(500, 1, 28, 28)
    images[..., 14, 14] = 1
    moved = (warps.warp(images, warps.Jitter(shift=2)).sum(2) * torch.arange(28)).sum((1, 2)) - 14
    assert 1.9 < moved.abs().max() < 2.001


def test_the_writeups_inversion_rates():
    means = torch.cat(
        [warps.invert_some(torch.zeros(64, 1, 28, 28)).mean((1, 2, 3)) for _ in range(400)]
    )
    assert ((means > 0) & (means < 1)).float().mean() == pytest.approx(0.15, abs=0.02)
    assert (means == 1).float().mean() == pytest.approx(0.3 * 0.85, abs=0.02)
