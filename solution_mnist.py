"""MiNISTer: read 10 000 handwritten slips, and write the Kattis program that prints them.

The slips look like MNIST, so a few small CNNs learn from warped MNIST digits and vote. A shift
check then says whether their MNIST score speaks for the slips.
"""

import argparse
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from digitkit import cli
from digitkit.files.images import Digits
from digitkit.files.outputs import Output
from digitkit.learning import warps
from digitkit.learning.layers import conv, fold_batchnorm, pooled_head
from digitkit.learning.training import Plan, fit
from digitkit.learning.warps import Jitter
from digitkit.minister import ensemble, kattis
from digitkit.minister.baselines import classical_guesses
from digitkit.minister.run import RESULT_FILES, Guesses, MnistData, load_data, show_results, submit

# The score


def score(accuracy: float) -> float:
    """Kattis gives 0 for guessing and 100 for no mistake."""
    return 100 * (100 * accuracy - 10) / 90


# The networks


class WriteupNet(nn.Module):
    """The write-up's CNN: two blocks of two convolutions, then two dense layers."""

    def __init__(self, width: tuple[int, ...]) -> None:
        super().__init__()
        a, b, dense = width
        self.features = nn.Sequential(
            *conv(1, a, bias=True), *conv(a, a, bias=True), nn.MaxPool2d(2),
            *conv(a, b, bias=True), *conv(b, b, bias=True), nn.MaxPool2d(2),
        )  # fmt: skip
        self.head = nn.Sequential(
            nn.Flatten(), nn.Dropout(0.3), nn.Linear(b * 7 * 7, dense), nn.ReLU(),
            nn.Dropout(0.3), nn.Linear(dense, 10),
        )  # fmt: skip

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))


class Net(nn.Module):
    """Ours. It shrinks the image early, because the large maps are where the time goes."""

    def __init__(self, width: tuple[int, ...], views: int) -> None:
        super().__init__()
        self.views = views
        a, b, c, d, e = width
        self.features = nn.Sequential(
            *conv(1, a, 5, stride=2),  # 14 x 14
            *conv(a, b, stride=2),  # 7 x 7
            *conv(b, c),
            *conv(c, d, pad=False),  # 5 x 5
            *conv(d, e, pad=False),  # 3 x 3
        )
        self.head = nn.Sequential(*pooled_head(e))

    def forward(self, images: Tensor) -> Tensor:
        if self.training:
            return self.head(self.features(images))
        with torch.autocast("cpu", enabled=False):  # bfloat16 is too coarse for coordinates
            pose = torch.eye(2, 3, device=images.device).expand(len(images), 2, 3)
            views = [warps.view(images, pose, index, self.views) for index in range(self.views)]
        return torch.stack([self.head(self.features(view)).float() for view in views]).mean(0)


def network(settings: dict[str, Any]) -> WriteupNet | Net:
    """From a recipe as a dict, which is how model.pt stores it."""
    if settings["writeup"]:
        return WriteupNet(settings["width"])
    return Net(settings["width"], settings["views"])


def finished(net: WriteupNet | Net) -> nn.Module:
    net.features = fold_batchnorm(net.features)
    return net.eval()


# The recipes


@dataclass(frozen=True)
class Recipe:
    members: int
    width: tuple[int, ...]
    plan: Plan
    jitter: Jitter | None
    views: int = 1  # slightly different looks at each image, averaged when predicting
    writeup: bool = False  # their network, and jitter that never fades


THEIR_PLAN = Plan(8, 128, 3e-3, 1e-4, smoothing=0.05, one_cycle=True, plain=True)
THEIR_JITTER = Jitter(turn=0.21, zoom=0.1, shear=0.15, shift=2)
MILD = Jitter(turn=0.17, zoom=0.1, stretch=0.08, shear=0.1, shift=1.5, bend=0.5, weight=0.6)
STRONG = Jitter(
    turn=0.22, zoom=0.13, stretch=0.12, shear=0.15, shift=1.8, bend=0.55, weight=0.8, erase=3.5
)


def tuned(epochs: int) -> Plan:
    return Plan(epochs, batch=128, rate=3e-3, decay=0.02, smoothing=0.05, muon=0.025, bfloat16=True)


RECIPES = {
    "writeup": Recipe(3, (32, 64, 256), THEIR_PLAN, THEIR_JITTER, writeup=True),
    "quick": Recipe(1, (32, 64, 64, 96, 128), tuned(3), MILD, views=5),
    "standard": Recipe(2, (32, 64, 64, 96, 128), tuned(12), STRONG, views=5),
    "best": Recipe(3, (48, 96, 128, 128, 192), tuned(14), STRONG, views=3),
}


# Training


def train(recipe: Recipe, digits: Digits, seed: int, device: torch.device, title: str) -> nn.Module:
    torch.manual_seed(seed)
    net = network(asdict(recipe))
    images = torch.tensor(digits.images, device=device)

    def inputs(rows: Tensor, progress: float) -> Tensor:
        # Our jitter fades in the second half, so that the network ends on digits like real ones.
        strength = 1.0 if recipe.writeup else min(1.0, 1.7 - 1.4 * progress)
        batch = images[rows] / 255
        return warps.warp(batch, recipe.jitter.times(strength)) if recipe.jitter else batch

    fit(net, inputs, torch.tensor(digits.labels, device=device), recipe.plan, title)
    return finished(net)


def train_ensemble(args: argparse.Namespace, digits: Digits, out: Output) -> ensemble.Ensemble:
    """model.pt is saved after each member, so Ctrl-C loses only the one in training."""
    recipe = RECIPES[args.recipe]
    plan = replace(recipe.plan, epochs=args.epochs or recipe.plan.epochs)
    recipe = replace(recipe, members=args.members or recipe.members, plan=plan)
    about = {"recipe": args.recipe, "seed": args.seed, "settings": asdict(recipe)}
    model = ensemble.Ensemble([], about)
    for index in range(recipe.members):
        title = f"member {index + 1}/{recipe.members}"
        model.members.append(train(recipe, digits, 1000 * args.seed + index, args.device, title))
        if args.final:
            out.retire(*RESULT_FILES, "report.json")
            out.write("model.pt", model.to_bytes())
    return model


def baselines(args: argparse.Namespace, data: MnistData, out: Output) -> Guesses:
    """The other rows of the write-up's table."""
    guesses = dict(classical_guesses(data.train, data.sets, args.seed))
    plan = replace(THEIR_PLAN, epochs=min(4, args.epochs or 4), plain=False)
    name = f"CNN without augmentation, {plan.epochs} epochs"
    recipe = replace(RECIPES["writeup"], plan=plan, jitter=None)
    net = train(recipe, data.train, args.seed, args.device, name)
    guesses[name] = [ensemble.predict(net, images, args.device).argmax(1) for images in data.sets]
    if args.final:
        on_slips = {name: digits[-1] for name, digits in guesses.items()}
        out.write("baselines.csv", kattis.table(data.slips, on_slips))
    return guesses


# The command

EXAMPLES = """examples:
  python solution_mnist.py                          train, then read data/testdata.in
  python solution_mnist.py --recipe quick --slips ~/Downloads/testdata.in
  python solution_mnist.py --model out/mnist/model.pt --slips my_photos/
  python solution_mnist.py --recipe writeup --baselines
  python solution_mnist.py --final 0 --epochs 4     try a setting on held-out training digits

MNIST is built in. Without slips, the run reads MNIST's test digits as practice and says so."""


def parse_flags() -> argparse.Namespace:
    parser = cli.Parser(__doc__, EXAMPLES, RECIPES, "out/mnist")
    add = parser.add_argument
    # fmt: off
    add("--members", type=cli.whole(1), metavar="N", help="networks in the ensemble")
    add("--slips", type=Path, metavar="FILE",
        help="Kattis text, CSV, .npy, .npz, IDX, parquet, a picture or a folder of pictures "
             "(default: testdata.in in the data folder)")
    add("--model", type=Path, metavar="FILE", help="predict with a saved model.pt; do not train")
    add("--baselines", action="store_true", default=None,
        help="add the write-up's baselines: random, logistic regression, kNN, a plain CNN")
    # fmt: on
    args = parser.parse_args()
    if args.model:
        parser.refuse(args, "--recipe --epochs --seed --members --final", "to --model")
    if args.final == 0:
        parser.refuse(args, "--slips", "to --final 0, which exports nothing")
    parser.fill_in(args)
    return args


@cli.one_line_errors()
def main() -> None:
    args = parse_flags()
    saved = args.model and ensemble.load(args.model, lambda settings: finished(network(settings)))
    data = load_data(args.data, args.slips, args.final)
    recipe = f"{args.recipe}, seed {args.seed}"
    if saved:
        recipe = f"{saved.about['recipe']}, as saved in {args.model}"
    print(f"Data: {data.name}\nDevice: {args.device}\nRecipe: {recipe}")
    if args.final:
        print(
            f"Slips: {len(data.slips.images)} from {data.slips_name}", *data.slips.notes, sep="\n"
        )
    out, report = Output(args.out), cli.environment(args.device)

    with cli.timed(report, "training"):
        model = saved or train_ensemble(args, data.train, out)
    with cli.timed(report, "predicting"):
        votes, guesses = model.vote(data.sets, args.device)
    if args.final:
        report["slips"] = submit(out, data, votes[-1])
    if args.baselines:
        with cli.timed(report, "baselines"):
            guesses = baselines(args, data, out) | guesses
    results = show_results(out, data, votes, guesses, score)
    out.write_report(report | model.about | {"model": args.model} | results)
    out.list_written()


if __name__ == "__main__":
    main()
