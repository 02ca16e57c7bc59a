import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import solution_panda as panda
from digitkit.errors import UserError
from digitkit.files.images import Digits, to_floats
from digitkit.learning import pen, pen_styles, pose, side_by_side, warps
from digitkit.learning.layers import conv, count_parameters, fold_batchnorm, pooled_head, separable
from digitkit.learning.muon import Muon, orthogonalise
from digitkit.learning.predicting import in_chunks, predict
from digitkit.learning.recipe import Plan, Recipe
from digitkit.learning.side_by_side import train, train_all
from digitkit.learning.training import Job, epoch_rows, in_proportion, new_model


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def tiny_net():
    """Its last map has one pixel."""
    first = conv(1, 4, size=8, stride=10, padding=0, bias=True)
    return nn.Sequential(first, separable(4, 6, padding=0), pooled_head(6))


def tiny(**settings):
    return Recipe(network=tiny_net, augment=warps.Warp(shift=1), plan=Plan(**settings))


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_orthogonalise(shape):
    values = torch.linalg.svdvals(orthogonalise(torch.randn(shape) * 100))
    assert values.min() > 0.6 and values.max() < 1.3


def test_muon_follows_its_formula():
    weight = nn.Parameter(torch.randn(6, 2, 3, 3))
    muon = Muon([weight], lr=0.1, weight_decay=0.2)
    expected, mean = weight.detach().flatten(1).double(), 0
    for _ in range(3):
        weight.grad = torch.randn_like(weight)
        gradient = weight.grad.flatten(1).double()
        muon.step()
        mean = 0.9 * mean + 0.1 * gradient
        left, values, right = torch.linalg.svd(0.9 * mean + 0.1 * gradient, full_matrices=False)
        values = values / values.norm()
        for _ in range(4):
            values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
        expected = expected * (1 - 0.1 * 0.2) - 0.1 * left @ values.diag() @ right
    torch.testing.assert_close(weight.detach().flatten(1), expected.float())


def test_folding_batchnorm_keeps_predictions():
    net, images = tiny_net(), torch.rand(64, 1, 28, 28)
    net(images * 3)
    folded = fold_batchnorm(net, images[:2])
    torch.testing.assert_close(folded(images), net(images), atol=1e-4, rtol=0)
    assert not list(folded.buffers())
    assert count_parameters(folded) < count_parameters(net)


@pytest.mark.parametrize("count", [1, 2, 16, 17, 33])
@pytest.mark.parametrize("drop_last", [False, True])
def test_any_number_of_images_trains_on_one_pixel_maps(mnist, count, drop_last):
    job = Job(tiny(epochs=1, batch=16, drop_last=drop_last, fade=True), mnist.take(slice(count)))
    before, after = new_model(job), train(job.recipe, job.digits)
    assert not torch.equal(before.network[2][2].weight, after.network[2][2].weight)
    rows = torch.cat(epoch_rows(job, torch.ones(count)))
    assert drop_last or set(rows.tolist()) == set(range(count))


@pytest.mark.parametrize("mining", [0, 1])
def test_a_first_epoch_holds_all_own_digits_and_the_pens_share(mnist, mining):
    recipe = Recipe(network=tiny_net, pen=0.6, plan=Plan(epochs=1, drop_last=False, mining=mining))
    job = Job(recipe, mnist.take(slice(100)))
    rows = torch.cat(epoch_rows(job, torch.ones(1000))).sort().values
    assert rows[:100].tolist() == list(range(100)) and len(rows.unique()) == 250


@pytest.mark.parametrize(("size", "count"), [(0, 0), (1, 5), (50, 0), (50, 7), (50, 500)])
def test_rows_come_as_often_as_their_weights_say(size, count):
    for _ in range(20):
        weights = torch.rand(size) ** 4
        times = torch.bincount(in_proportion(weights, count), minlength=size)
        assert times.sum() == count
        assert ((times - count * weights / weights.sum()).abs() < 1).all()


def test_mining_shows_a_wrongly_labelled_image_most():
    labels = np.arange(200) % 2
    images = np.zeros((200, 1, 28, 28), np.uint8)
    images[labels == 1] = 255
    images[0] = 254  # it looks like a 1
    shown = []

    def count(batch):
        shown.append(int((batch[:, 0, 0, 0] * 255).round().eq(254).sum()))
        return batch

    plan = Plan(epochs=10, batch=20, lr=0.1, label_smoothing=0, mining=1)
    train(Recipe(network=tiny_net, augment=count, plan=plan), Digits(images, labels))
    assert shown[0] == 1 and np.mean(shown[2:]) > 3


@pytest.mark.parametrize("plan", [Plan(epochs=1), Plan(epochs=3, mining=1)])
def test_nan_stops_training(mnist, plan):
    recipe = Recipe(network=tiny_net, augment=lambda x: x * torch.nan, plan=plan)
    with pytest.raises(UserError, match="NaN"):
        train(recipe, mnist.take(slice(8)))


def test_processes_give_the_same_models_as_one_does(mnist, monkeypatch):
    class Local(nn.Linear):  # as in a notebook, the other processes cannot import it
        def forward(self, images):
            return super().forward(images.flatten(1))

    own = Recipe(network=lambda: Local(784, 10), plan=Plan(epochs=1, threads=1))
    recipes = [panda.DIGITS.with_plan(epochs=2), own]
    jobs = [Job(recipe, mnist.take(slice(300)), seed=5) for recipe in recipes]
    alone = list(train_all(jobs))

    monkeypatch.setattr(side_by_side, "SHORT", 0)
    monkeypatch.setattr(side_by_side, "fit", None)  # this process can no longer train
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    beside = sorted(train_all(jobs), key=lambda trained: trained.index)
    for first, second in zip(alone, beside, strict=True):
        assert first.curve == second.curve
        torch.testing.assert_close(
            first.model.state_dict(), second.model.state_dict(), rtol=0, atol=0
        )


def test_other_processes_report_their_progress(mnist):
    jobs = [Job(tiny(epochs=1), mnist.take(slice(100)))] * 2
    with side_by_side.progress_bar(jobs) as (progress, _):
        tasks = [(index, job, torch.device("cpu"), 1, progress) for index, job in enumerate(jobs)]
        for outcome in side_by_side.in_processes(tasks, 2):
            assert progress[outcome.index].tolist() == [1, outcome.curve[-1]]


def test_chunks_change_nothing(mnist):
    images = mnist.images[:601]
    assert torch.equal(in_chunks(torch.square, images), to_floats(images).square())


def test_the_pen_is_seeded_and_teaches_real_digits(mnist):
    digits = pen.draw_digits(3000, seed=1)
    assert np.array_equal(digits.images, pen.draw_digits(3000, seed=1).images)
    assert digits.images.shape == (3000, 1, 28, 28) and np.bincount(digits.labels).min() > 280
    model = train(panda.DIGITS.with_plan(epochs=2), digits)
    assert (predict(model, mnist.images[:1000]).argmax(1) == mnist.labels[:1000]).mean() > 0.93


@pytest.mark.parametrize("styles", pen_styles.STYLES)
def test_drawn_digits_fill_their_box(styles):
    ink = pen.draw_digits(1000, 0, styles).images[:, 0] > 100
    longer_side = np.maximum(ink.any(1).sum(1), ink.any(2).sum(1))
    assert 17 <= np.percentile(longer_side, 1) <= longer_side.max() <= 24


def test_pose_grid_matches_pytorch():
    poses = torch.randn(5, 2, 3)
    expected = F.affine_grid(poses, [5, 1, 28, 28], align_corners=False)
    torch.testing.assert_close(pose.pose_grid(poses).permute(0, 2, 3, 1), expected)


def test_shift_is_in_pixels():
    images = torch.zeros(500, 1, 28, 28)
    images[..., 14, 14] = 1
    moved = (warps.Warp(shift=2)(images).sum(2) * torch.arange(28)).sum((1, 2)) - 14
    assert 1.9 < moved.abs().max() < 2.001


def test_warps_and_views_keep_blank_paper_blank():
    paper = torch.full((9, 3, 28, 28), 0.7)
    torch.testing.assert_close(panda.STRONG(paper), paper)
    torch.testing.assert_close(warps.view(paper, 2, 5), paper)


def test_the_writeups_inversion_rates():
    batches = [warps.invert_some(torch.zeros(64, 1, 28, 28)) for _ in range(400)]
    means = torch.cat(batches).mean((1, 2, 3))
    assert ((means > 0) & (means < 1)).float().mean() == pytest.approx(0.15, abs=0.02)
    assert (means == 1).float().mean() == pytest.approx(0.3 * 0.85, abs=0.02)
