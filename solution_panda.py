"""Panda MNIST: two tiny TorchScript models that read digits from broken scanners.

Parameters cost points and fixed code is free. So fixed code undoes the scanner and straightens the
symbol, and a network of a few thousand parameters learns the alphabets.
"""

import argparse
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from digitkit import cli
from digitkit.files.images import Digits, join, to_floats
from digitkit.files.mnist import load_mnist
from digitkit.files.outputs import Output
from digitkit.learning import warps
from digitkit.learning.layers import conv, fold_batchnorm, pooled_head, separable
from digitkit.learning.training import Plan, fit
from digitkit.learning.warps import Jitter
from digitkit.panda import flags as panda_flags
from digitkit.panda import frontend
from digitkit.panda.copies import without_copies
from digitkit.panda.data import PandaData
from digitkit.panda.folds import leak_free_split
from digitkit.panda.report import Report
from digitkit.panda.run import Learn, Run, judge_submission

# The score

PRICE = 7500  # parameters that cost one point of accuracy
MOST_POINTS = {1: 30, 2: 70}


def score(task: int, accuracy: float, parameters: int) -> tuple[float, int]:
    """S and the points, from the mean of the scanners' accuracies."""
    s = 100 * accuracy - parameters / PRICE
    share = (s - 90) / 10 if task == 1 else (s - 65) / 25
    return s, round(min(max(share, 0), 1) * MOST_POINTS[task])


# The networks


class WriteupNet(nn.Module):
    """The write-up's CNN: 3 x 3 convolutions with pooling between them."""

    def __init__(self, channels: int, width: tuple[int, ...], prep: str) -> None:
        super().__init__()
        self.prep = prep
        channels += {"none": 0, "ink": 1, "chroma": channels}[prep]
        layers: list[nn.Module] = []
        for inputs, outputs in zip((channels, *width), width, strict=False):
            layers += [*conv(inputs, outputs), nn.MaxPool2d(2)]
        self.layers = nn.Sequential(*layers[:-1], *pooled_head(width[-1]))

    def forward(self, images: Tensor) -> Tensor:
        if self.prep == "ink":  # how far each pixel is from its 9 x 9 neighbourhood
            grey = images.mean(1, keepdim=True)
            around = F.avg_pool2d(F.pad(grey, (4, 4, 4, 4), mode="replicate"), 9, stride=1)
            images = torch.cat([images, 2 * (grey - around).abs()], 1)
        elif self.prep == "chroma":  # how far each colour is from grey
            images = torch.cat([images, 4 * (images - images.mean(1, keepdim=True))], 1)
        return self.layers(images)


class Net(nn.Module):
    """Ours: a fixed front end, then a thin stack of separable convolutions."""

    def __init__(self, channels: int, width: tuple[int, ...], views: int) -> None:
        super().__init__()
        self.views = views
        self.many_alphabets = channels == 3
        # Full straightening suits digits, but would turn a diagonal pair of braille dots upright.
        self.slant, self.aspect = (0.35, 0.9) if self.many_alphabets else (1.0, 0.7)
        layers = conv(8 + 11 * self.many_alphabets, width[0], 1)  # 8 edge maps, 11 clues
        for depth in range(1, len(width)):  # the maps measure 14, 7, 7, 5, 3 and 1 a side
            stride = 2 if depth == 2 else 1
            layers += separable(width[depth - 1], width[depth], stride=stride, pad=depth < 4)
        self.layers = nn.Sequential(*layers, *pooled_head(width[-1]))

    def forward(self, images: Tensor) -> Tensor:
        logits = []
        for part in images.split(250):  # small parts stay in the processor's cache
            ink, pose, clues = self.prepare(part)
            votes = []
            for index in range(self.views):
                view = warps.view(ink, pose, index, self.views)
                votes.append(self.layers(self.features(view, clues)))
            logits.append(torch.stack(votes).mean(0))
        return torch.cat(logits)

    def prepare(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Fixed: the ink, the pose that straightens it, and clues to the scanner."""
        ink, clues = frontend.undo_scanner(images)
        pose = frontend.upright_pose(ink, self.slant, self.aspect)
        return ink, pose, torch.cat([clues, frontend.pose_clues(pose)], 1)

    def features(self, view: Tensor, clues: Tensor) -> Tensor:
        """Fixed: edge maps. The clues tell a Roman V from an Arabic 7, which has the same shape."""
        maps = frontend.orientation_maps(view)
        return frontend.with_clues(maps, clues) if self.many_alphabets else maps


# The recipes


@dataclass(frozen=True)
class Recipe:
    width: tuple[int, ...]  # channels of each layer
    plan: Plan
    jitter: Jitter | None
    views: int = 1  # slightly different looks at each image, averaged inside forward
    plates: bool = False  # subtask 1 also learns from the digits in subtask 2's colour plates
    prep: str | None = None  # set for the write-up's network only


THEIR_PLAN = Plan(60, 64, 4e-3, 1e-4, smoothing=0.05, one_cycle=True, plain=True, drop_last=False)
THEIR_JITTER = Jitter(turn=0.17, zoom=0.1, shift=1)
JITTER = Jitter(turn=0.17, zoom=0.12, stretch=0.1, shear=0.12, shift=1, bend=0.6, weight=0.9)


def tuned(epochs: int, smoothing: float) -> Plan:
    return Plan(epochs, batch=64, rate=0.01, decay=0.04, smoothing=smoothing, muon=0.04)


THIN, WIDE = (8, 16, 16, 16, 16, 24), (16, 24, 32, 32, 40, 48)
RECIPES = {  # by name, then by subtask
    "writeup": {
        1: Recipe((10, 20, 24, 24), THEIR_PLAN, THEIR_JITTER, prep="ink"),
        2: Recipe((16, 32, 32, 32), THEIR_PLAN, THEIR_JITTER, prep="none"),
    },
    "quick": {
        1: Recipe(THIN, tuned(15, 0.02), JITTER.times(0.7)),
        2: Recipe((16, 16, 32, 32, 32, 48), tuned(12, 0.1), JITTER.times(0.7)),
    },
    "standard": {
        1: Recipe(THIN, tuned(52, 0.02), JITTER, views=9, plates=True),
        2: Recipe(WIDE, tuned(60, 0.1), JITTER, views=5),
    },
    "best": {
        1: Recipe(THIN, tuned(240, 0.02), JITTER, views=17, plates=True),
        2: Recipe(WIDE, tuned(200, 0.1), JITTER, views=9),
    },
}


# Training


def train(recipe: Recipe, seed: int, device: torch.device, digits: Digits, title: str) -> nn.Module:
    torch.manual_seed(seed)
    channels = digits.images.shape[1]
    if recipe.prep is None:
        return train_ours(Net(channels, recipe.width, recipe.views), recipe, device, digits, title)
    net = WriteupNet(channels, recipe.width, recipe.prep)
    images = to_floats(digits.images).to(device)

    def inputs(rows: Tensor, progress: float) -> Tensor:
        if recipe.jitter is None:
            return images[rows]
        warped = warps.warp_on_paper(images[rows], recipe.jitter)
        if channels == 3:
            return warped
        return torch.cat([warps.invert_some(batch) for batch in warped.split(recipe.plan.batch)])

    fit(net, inputs, torch.tensor(digits.labels, device=device), recipe.plan, title)
    return net


def train_ours(net: Net, recipe: Recipe, device: torch.device, digits: Digits, title: str) -> Net:
    """Each scanner is undone once, ahead of training. Only the warp is new in each epoch."""
    chunks = np.array_split(digits.images, 1 + len(digits.images) // 250)
    parts = [net.prepare(to_floats(images).to(device)) for images in chunks]
    ink, pose, clues = map(torch.cat, zip(*parts, strict=True))

    def inputs(rows: Tensor, progress: float) -> Tensor:
        view = warps.warp(ink[rows], recipe.jitter or Jitter(), pose[rows])
        # Exact clues would let the network recognise single training images.
        return net.features(view, clues[rows] + 0.1 * torch.randn_like(clues[rows]))

    fit(net.layers, inputs, torch.tensor(digits.labels, device=device), recipe.plan, title)
    net.layers = fold_batchnorm(net.layers)
    return net.eval()


def front_end_view(images: np.ndarray) -> np.ndarray:
    """What our network gets to see, as grey images."""
    ink, pose, _ = Net(images.shape[1], THIN, 1).prepare(to_floats(images))
    return (warps.view(ink, pose, 0, 1).abs() * 255).byte().numpy()


def plate_digits(data: PandaData) -> list[Digits]:
    """Subtask 1 has only 500 different digits; the plates hold 500 more. Each is shown twice."""
    if 2 not in data.train:
        return []
    images, labels = data.train[2][3]
    ink = frontend.undo_scanner(to_floats(images))[0]
    return [Digits((ink.abs() * 255).byte().numpy(), labels)] * 2


# The command


def choose_recipe(args: argparse.Namespace, name: str, task: int) -> Recipe:
    """The named recipe, changed by the flags that were given."""
    recipe = RECIPES[name][task]
    plan = recipe.plan
    if args.extra_mnist and task == 1:  # forty times the images need fewer passes and less jitter
        plan = replace(plan, epochs=-(-plan.epochs // 8), batch=128, decay=0.01)
        recipe = replace(recipe, jitter=JITTER.times(0.55), plates=False)
    return replace(
        recipe,
        width=args.width or recipe.width,
        plan=replace(plan, epochs=args.epochs or plan.epochs),
        jitter=None if args.aug == 0 else recipe.jitter,
        plates=recipe.plates and args.plates != 0,
        prep=recipe.prep and (args.prep or recipe.prep),
    )


def learner(args: argparse.Namespace, recipe: Recipe, extra: list[Digits]) -> Learn:
    return lambda digits, title: train(
        recipe, args.seed, args.device, join([digits, *extra]), title
    )


def hurried(recipe: Recipe) -> Recipe:
    """Validation takes the float32 fast paths in any recipe, except at widths that slow them."""
    plain = recipe.plan.plain and recipe.width[0] % 8 != 0
    return replace(recipe, plan=replace(recipe.plan, plain=plain))


def solve(run: Run, args: argparse.Namespace, report: Report) -> None:
    """Train, export and score one subtask."""
    recipe, scanners = choose_recipe(args, args.recipe, run.task), run.data.train[run.task]
    extra = []
    if args.extra_mnist and run.task == 1:
        extra = [without_copies(load_mnist("train"), scanners)]  # or validation would leak
    run.entry |= {"recipe": args.recipe, "seed": args.seed, "settings": asdict(recipe)}
    run.entry["extra_mnist"] = bool(extra)

    if args.final:  # validation gets no plates, which might show its held-out digits
        run.export(learner(args, recipe, plate_digits(run.data) if recipe.plates else extra))
        report.save(run.task, run.entry)
    if run.data.test:
        run.test_exported(extra)
    if not run.data.test or args.recipe == "writeup":
        learn = learner(args, hurried(recipe), extra)
        run.validate(learn, leak_free_split(scanners, args.folds, args.seed))
        if args.recipe == "writeup":
            run.validate_as_writeup(learn, args.seed)
    run.draw_scanners(front_end_view)


def sweep(run: Run, args: argparse.Namespace) -> None:
    designs = []
    for name, width in args.sweep:
        recipe = hurried(replace(choose_recipe(args, name, run.task), width=width))
        designs.append((f"{name}, {len(width)} layers", width, learner(args, recipe, [])))
    run.entry |= {"seed": args.seed, "epochs": args.epochs, "aug": args.aug, "prep": args.prep}
    run.sweep(designs, leak_free_split(run.data.train[run.task], args.folds, args.seed), PRICE)


@cli.one_line_errors()
def main() -> None:
    args = panda_flags.parse(__doc__, list(RECIPES))
    data = panda_flags.find_data(args)
    job = f"Judging: {args.judge}" if args.judge else f"Recipe: {args.recipe}, seed {args.seed}"
    print(f"Data: {data.name}\nDevice: {args.device}")
    print(job + (", subtask 1 with extra MNIST" if args.extra_mnist else ""))
    out = Output(args.out)
    report = Report(out, data, args.device, args.judge)
    runs = [Run(task, data, out, args.device, score) for task in args.tasks]

    if args.judge:
        judge_submission(args.judge, runs)
    for run in runs:
        if args.sweep:
            sweep(run, args)
        elif not args.judge:
            solve(run, args, report)
        run.show_results(MOST_POINTS[run.task])
        report.save(run.task, run.entry)

    report.print_total()
    if args.final and not args.judge and "submission.zip" not in out.written:
        print(f"\nNo submission.zip yet: train subtask {3 - args.task} on the same data too.")
    out.list_written()


if __name__ == "__main__":
    main()
