"""MiNISTer: read 10 000 handwritten slips, and write a program that prints them.

The slips look like MNIST, so a few small CNNs learn from warped MNIST digits
and vote. A shift check then says whether their MNIST score speaks for the slips.
"""

from digitkit.interrupts import slow_imports

with slow_imports():
    import argparse
    from collections.abc import Sequence
    from dataclasses import replace
    from functools import partial
    from itertools import cycle, islice
    from pathlib import Path

    import torch
    from torch import Tensor, nn

    from digitkit import cli
    from digitkit.interrupts import uninterrupted
    from digitkit.learning.devices import Trial, choose_device
    from digitkit.learning.layers import conv, pooled_head
    from digitkit.learning.maps import edge_maps
    from digitkit.learning.pose import upright
    from digitkit.learning.recipe import Plan, Recipe, one_cycle
    from digitkit.learning.rehearsal import rehearse
    from digitkit.learning.side_by_side import train_all
    from digitkit.learning.training import Job
    from digitkit.learning.warps import Warp
    from digitkit.minister import baselines, ensemble, report
    from digitkit.minister.data import MinisterData, load_data
    from digitkit.minister.ensemble import Ensemble, Member
    from digitkit.minister.folder import open_folder
    from digitkit.minister.report import Answers, answer, mean_answers
    from digitkit.screen import say

# The score


def score(accuracy: float) -> float:
    """Kattis gives 0 for guessing and 100 for no mistake."""
    return 100 * (100 * accuracy - 10) / 90


def scored(data: MinisterData, answers: Answers) -> dict[str, float]:
    accuracies = report.accuracies(data, answers)
    return accuracies | {"score": score(accuracies["accuracy"])}


# The networks. model.pt names them, so give a changed network a new name.


class WriteupNet(nn.Module):
    """The write-up's CNN: two blocks of two convolutions, then two dense layers."""

    def __init__(self, *, width: Sequence[int]) -> None:
        super().__init__()
        first, second, dense = width
        self.layers = nn.Sequential(
            conv(1, first, bias=True),  # 28 x 28
            conv(first, first, bias=True),
            nn.MaxPool2d(2),  # 14 x 14
            conv(first, second, bias=True),
            conv(second, second, bias=True),
            nn.MaxPool2d(2),  # 7 x 7
            nn.Flatten(),
            nn.Dropout(0.3),
            nn.Linear(second * 7 * 7, dense),
            nn.ReLU(),
            nn.Dropout(0.3),
            nn.Linear(dense, 10),
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images)


class Net(nn.Module):
    """Ours. It shrinks the image early, because the large maps are where the time goes."""

    def __init__(self, *, width: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            conv(1, width[0], size=5, stride=2, padding=2),  # 14 x 14
            conv(width[0], width[1], stride=2),  # 7 x 7
            conv(width[1], width[2]),  # 7 x 7
            conv(width[2], width[3], padding=0),  # 5 x 5
            conv(width[3], width[4], padding=0),  # 3 x 3
            pooled_head(width[4]),
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(images)


class EdgeNet(nn.Module):
    """The same, with fixed edge maps in place of the first convolution."""

    def __init__(self, *, width: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            conv(8, width[0], stride=2),  # 7 x 7
            conv(width[0], width[1]),  # 7 x 7
            conv(width[1], width[2], padding=0),  # 5 x 5
            conv(width[2], width[3], padding=0),  # 3 x 3
            pooled_head(width[3]),
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(edge_maps(images))  # (N, 8, 14, 14) -> (N, 10)


class Upright(nn.Module):
    """A fixed front end that centres, deskews and scales each digit."""

    def forward(self, images: Tensor) -> Tensor:
        return upright(images, max_lean=1.0, aspect=0.7)


# The recipes

WRITEUP = Recipe(
    network=partial(WriteupNet, width=(32, 64, 256)),
    augment=Warp(rotate=0.21, zoom=0.1, shear=0.15, shift=2),
    plan=Plan(
        epochs=8, batch=128, lr=0.003, muon_lr=0, weight_decay=1e-4, label_smoothing=0.05,
        schedule=one_cycle, fast_paths=False,
    ),
)  # fmt: skip

WARP = Warp(
    rotate=0.22,
    zoom=0.13,
    stretch=0.12,
    shear=0.15,
    shift=1.8,
    elastic=0.55,
    thicken=0.8,
    cutout=3.5,
)
PEN = 0.015  # the share of the training images that the pen draws: European 1s, 7s and 9s

# Two kinds of member, which see differently and so make different mistakes.
PLAIN = Recipe(
    network=partial(Net, width=(32, 64, 64, 96, 128)),
    augment=WARP,
    plan=Plan(
        epochs=8, batch=128, lr=0.003, muon_lr=0.025, weight_decay=0.08, mining=0.6, fade=True,
        bfloat16=True,
    ),
    views=5,
    pen=PEN,
    pen_styles="european",
)  # fmt: skip
UPRIGHT = replace(
    PLAIN,
    front_end=Upright(),
    network=partial(EdgeNet, width=(64, 64, 96, 128)),
    augment=WARP.times(0.85),
)

QUICK = UPRIGHT.with_network(width=(48, 48, 64, 96))
WIDE_PLAIN = PLAIN.with_network(width=(48, 96, 96, 128, 160)).with_plan(epochs=12)
WIDE_UPRIGHT = UPRIGHT.with_network(width=(96, 96, 128, 160)).with_plan(epochs=14)

RECIPES = {  # by name: a recipe for each member
    "writeup": [WRITEUP, WRITEUP, WRITEUP],
    "quick": [QUICK.with_plan(epochs=4, batch=160, weight_decay=0.02, mining=1.0)],
    "standard": [PLAIN, UPRIGHT.with_plan(epochs=10)],
    "best": [
        WIDE_PLAIN,
        WIDE_UPRIGHT,
        replace(WIDE_PLAIN, front_end=Upright(), augment=UPRIGHT.augment),
        replace(WIDE_UPRIGHT, front_end=nn.Identity(), augment=WARP),
    ],
}


# The flags

EXAMPLES = """examples:
  python solution_mnist.py                train, then read data/testdata.in
  python solution_mnist.py --recipe quick --slips ~/Downloads/testdata.in
  python solution_mnist.py --model out/mnist/model.pt --slips my_photos/
  python solution_mnist.py --recipe writeup --baselines
  python solution_mnist.py --recipe quick --final 0 --seeds 3 --lr 0.005

MNIST is built in. Without slips, the run reads MNIST's test digits as practice
and says so."""


def parse_flags(argv: Sequence[object] | None) -> argparse.Namespace:
    parser = cli.Parser(__doc__, EXAMPLES, RECIPES, "out/mnist")
    add = parser.add_argument
    # fmt: off
    add("--members", type=cli.whole(1), metavar="N", help="networks in the ensemble")
    add("--slips", type=Path, metavar="FILE",
        help="Kattis text, a table, arrays, a picture or a folder of pictures "
             "(default: testdata.in in the data folder)")
    add("--extra", type=Path, action="append", metavar="FILE",
        help="train on these labelled slips too; may be repeated")
    add("--model", type=Path, metavar="FILE", help="predict with a saved model.pt; do not train")
    add("--baselines", action="store_true", default=None,
        help="add the write-up's baselines: random, logistic regression, kNN, a plain CNN")
    # fmt: on
    args = parser.parse(argv)
    if args.model:
        training = "--recipe --epochs --batch --lr --pen --seed --seeds --members --final --extra"
        parser.refuse(args, training, "to --model")
    if args.final == 0:
        parser.refuse(args, "--slips", "to --final 0, which exports nothing")
    parser.fill_in(args)
    return args


def member_recipes(args: argparse.Namespace) -> list[Recipe]:
    """The recipe's members in turn, changed by the flags that were given."""
    row, recipes = RECIPES[args.recipe], []
    for recipe in islice(cycle(row), args.members or len(row)):
        if args.pen is not None:
            recipe = replace(recipe, pen=args.pen * (recipe.pen or PEN))
        recipes.append(recipe.with_plan(epochs=args.epochs, batch=args.batch, lr=args.lr))
    return recipes


# The command


@cli.one_line_errors()
def main(argv: Sequence[object] | None = None) -> None:
    args = parse_flags(argv)

    # Load
    cli.check_exists(args.data, args.slips, args.model, *args.extra or [])
    saved = ensemble.load(args.model, RECIPES) if args.model else None
    data = load_data(args.data, slips=args.slips, extra=args.extra or [], final=args.final)
    if saved:
        recipes, about = [], saved.about
        trials = [Trial(member.model, data.test.images) for member in saved.members]
        recipe_line = f"Recipe: {about['recipe']}, as saved in {args.model}"
    else:
        recipes = member_recipes(args)
        about = {"recipe": args.recipe, "seed": args.seed, "extra": data.extra}
        kinds = recipes[: len(RECIPES[args.recipe])]  # further members repeat these
        trials = [rehearse(recipe, data.train, args.recipe) for recipe in kinds]
        pen = ", with digits drawn by the pen" if any(recipe.pen for recipe in recipes) else ""
        recipe_line = f"Recipe: {args.recipe}, seed {args.seed}{pen}"
    device, device_line = choose_device(args.device, trials)
    say(f"Data: {data.name}", device_line, recipe_line, *data.notes)

    with open_folder(args.out, data, args.model, cli.environment(device)) as folder:
        # Train. Each seed has its own ensemble; only --final 0 takes more than one seed.
        jobs = [
            Job(recipe, data.train, 1000 * seed + number, f"member {number + 1}")
            for seed in args.seeds
            for number, recipe in enumerate(recipes)
        ]
        members = dict(enumerate(saved.members if saved else []))
        answers = {index: answer(member, data, device) for index, member in members.items()}
        for trained in train_all(jobs, device):
            # Export after each member, so that Ctrl-C loses only those still in training.
            with uninterrupted():
                member = members[trained.index] = Member(jobs[trained.index].recipe, trained.model)
                answers[trained.index] = answer(member, data, device)
                if args.final:
                    so_far = Ensemble([members[index] for index in sorted(members)], about)
                    votes = mean_answers([answers[index] for index in sorted(answers)])
                    folder.submit(so_far, votes, scored(data, votes))
            folder.note_training(trained)

        # Score
        size = len(members) // len(args.seeds)
        in_order = [answers[index] for index in sorted(answers)]
        by_seed = [mean_answers(in_order[i : i + size]) for i in range(0, len(in_order), size)]
        rows = baseline_answers(args, data, device) if args.baselines else {}
        rows |= {f"member {number + 1}": in_order[number] for number in range(size)}
        rows["ensemble"] = by_seed[0]
        model = Ensemble([members[index] for index in range(size)], about)
        results = {name: scored(data, each) for name, each in rows.items()}
        summary = folder.finish(model, rows, results, [scored(data, each) for each in by_seed])
        report.print_summary(data, summary)


def baseline_answers(
    args: argparse.Namespace, data: MinisterData, device: torch.device
) -> dict[str, Answers]:
    """The other rows of the write-up's table."""
    epochs = min(4, args.epochs or 4)
    cnn = replace(WRITEUP, augment=None).with_plan(epochs=epochs, fast_paths=True)
    name = f"CNN without augmentation, {epochs} {'epoch' if epochs == 1 else 'epochs'}"
    (trained,) = train_all([Job(cnn, data.train, args.seed, name)], device)
    answers = baselines.classical_answers(data, args.seed)
    return answers | {name: answer(Member(cnn, trained.model), data, device)}


if __name__ == "__main__":
    main()
