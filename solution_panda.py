"""Panda MNIST: two tiny TorchScript models that read digits from broken scanners.

Parameters cost points and fixed code is free. So fixed code undoes the scanner
and sets the symbol upright, and a few thousand parameters learn the alphabets.
"""

from digitkit.interrupts import slow_imports

with slow_imports():
    import argparse
    import math
    import os
    from collections.abc import Sequence
    from dataclasses import replace
    from functools import partial
    from pathlib import Path

    import torch
    import torch.nn.functional as F
    from torch import Tensor, nn

    from digitkit import cli
    from digitkit.errors import UserError
    from digitkit.files.images import Digits, join
    from digitkit.files.mnist import load_mnist
    from digitkit.learning.devices import choose_device
    from digitkit.learning.layers import conv, pooled_head, separable
    from digitkit.learning.maps import edge_maps
    from digitkit.learning.recipe import Plan, one_cycle
    from digitkit.learning.rehearsal import rehearse
    from digitkit.learning.side_by_side import train_all
    from digitkit.learning.warps import Warp, invert_some
    from digitkit.panda import judge, report
    from digitkit.panda.copies import without_copies
    from digitkit.panda.data import PandaData, load_data, practice_data, write_contest_files
    from digitkit.panda.folder import open_folder
    from digitkit.panda.frontend import FrontEnd, scan_maps
    from digitkit.panda.lessons import PandaRecipe, export_lesson
    from digitkit.panda.practice import LOOKS
    from digitkit.panda.subtasks import SUBTASKS
    from digitkit.panda.validation import (
        Checked,
        Design,
        cross_validate,
        leak_free_split,
        leaky_split,
    )
    from digitkit.screen import say

# The score

PRICE = 7500  # parameters that cost one point of accuracy


def score(task: int, accuracy: float, parameters: int) -> tuple[float, int]:
    """S and the points, from the mean of the scanners' accuracies."""
    subtask = SUBTASKS[task]
    s = 100 * accuracy - parameters / PRICE
    share = (s - subtask.zero_at) / (subtask.full_at - subtask.zero_at)
    return s, round(min(max(share, 0), 1) * subtask.points)


def scored(task: int, checked: Checked) -> report.Result:
    return report.Result(checked, *score(task, checked.accuracy, checked.parameters))


# The networks


class WriteupNet(nn.Module):
    """The write-up's CNN: 3 x 3 convolutions with pooling between them."""

    def __init__(self, *, channels: int, width: Sequence[int], prep: str) -> None:
        super().__init__()
        self.prep = prep
        inputs = channels + {"none": 0, "ink": 1, "chroma": channels}[prep]
        layers: list[nn.Module] = []
        for outputs in width:  # the maps measure 28, 14, 7, 3 and 1 a side
            layers += [conv(inputs, outputs), nn.MaxPool2d(2)]
            inputs = outputs
        self.layers = nn.Sequential(*layers[:-1], pooled_head(inputs))

    def forward(self, images: Tensor) -> Tensor:
        grey = images.mean(1, keepdim=True)
        if self.prep == "ink":  # how far each pixel is from its 9 x 9 neighbourhood
            around = F.avg_pool2d(F.pad(grey, (4, 4, 4, 4), mode="replicate"), 9, stride=1)
            images = torch.cat([images, 2 * (grey - around).abs()], 1)
        elif self.prep == "chroma":  # how far each colour is from grey
            images = torch.cat([images, 4 * (images - grey)], 1)
        return self.layers(images)


def thin_stack(width: Sequence[int]) -> nn.Sequential:
    """Separable convolutions on 7 x 7 maps, and the head. The last two shrink them to 5 and 3."""
    layers = []
    for depth in range(1, len(width)):
        padding = 1 if depth < len(width) - 2 else 0
        layers.append(separable(width[depth - 1], width[depth], padding=padding))
    return nn.Sequential(*layers, pooled_head(width[-1]))


class InkNet(nn.Module):
    """Ours for ordinary digits. It sees the upright ink alone."""

    def __init__(self, *, width: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            conv(8, width[0], size=2, stride=2, padding=0),  # 14 x 14 -> 7 x 7
            thin_stack(width),
        )

    def forward(self, ink: Tensor) -> Tensor:
        return self.layers(edge_maps(ink))  # (N, 1, 28, 28) -> (N, 8, 14, 14) -> (N, 10)


class ScanNet(nn.Module):
    """Ours for any symbols. It also sees the scan, so the front end cannot hide anything."""

    def __init__(self, *, channels: int, width: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            conv(8 + 8 + channels, width[0], size=1, padding=0),  # 14 x 14
            separable(width[0], width[0], stride=2),  # 7 x 7
            thin_stack(width),
        )

    def forward(self, images: Tensor) -> Tensor:
        ink, scan = images[:, :1], images[:, 1:]  # as the front end leaves them
        maps = torch.cat([edge_maps(ink), scan_maps(scan)], 1)  # (N, 8 + 8 + channels, 14, 14)
        return self.layers(maps)  # (N, 10)


# The recipes


MILD = Warp(rotate=0.17, zoom=0.1, shift=1)  # the write-up's
STRONG = Warp(rotate=0.17, zoom=0.12, stretch=0.1, shear=0.12, shift=1, elastic=0.6, thicken=0.9)
PEN = 0.55  # the share of subtask 1's training images that the pen draws


def warp_and_invert(images: Tensor) -> Tensor:
    return invert_some(MILD(images))


WRITEUP = PandaRecipe(
    network=partial(WriteupNet, channels=3, width=(16, 32, 32, 32), prep="none"),
    augment=MILD,
    plan=Plan(
        epochs=60, batch=64, lr=0.004, muon_lr=0, weight_decay=1e-4, label_smoothing=0.05,
        schedule=one_cycle, drop_last=False, fast_paths=False,
    ),
    fold_batchnorm=False,
    leaky_validation=True,
)  # fmt: skip
ALPHABETS = PandaRecipe(
    # More straightening would turn a diagonal pair of braille dots upright.
    front_end=FrontEnd(max_lean=0.35, aspect=0.6, keep_scan=True),
    network=partial(ScanNet, channels=3, width=(32, 32, 32, 40, 48)),
    augment=replace(STRONG, elastic=0.35),
    plan=Plan(
        epochs=58, batch=128, muon_lr=0.06, weight_decay=0.04, label_smoothing=0.1, mining=0.7,
        threads=1,
    ),
    views=3,
)  # fmt: skip
DIGITS = PandaRecipe(
    front_end=FrontEnd(max_lean=1.0, aspect=0.5, keep_scan=False),
    network=partial(InkNet, width=(16, 16, 16, 24)),
    augment=STRONG,
    plan=Plan(epochs=96, batch=128, weight_decay=0.01, label_smoothing=0.02, mining=0.7, threads=1),
    views=9,
    pen=PEN,
    plates=True,
    fallback=ALPHABETS.with_network(channels=1).with_plan(epochs=150),
)

RECIPES = {  # by name, then by subtask
    "writeup": {
        1: replace(WRITEUP, augment=warp_and_invert).with_network(
            channels=1, width=(10, 20, 24, 24), prep="ink"
        ),
        2: WRITEUP,
    },
    "quick": {
        1: replace(
            DIGITS,
            augment=STRONG.times(0.7),
            views=1,
            plates=False,
            fallback=ALPHABETS.with_network(channels=1).with_plan(epochs=30),
        ).with_plan(epochs=26, lr=0.02, muon_lr=0.04),
        2: replace(ALPHABETS, augment=STRONG.times(0.6), views=1).with_plan(
            epochs=12, batch=96, lr=0.02, muon_lr=0.08, mining=0
        ),
    },
    "standard": {1: DIGITS, 2: ALPHABETS},
    "best": {
        1: replace(DIGITS, views=17).with_plan(epochs=520, weight_decay=0.005),
        2: replace(ALPHABETS, augment=STRONG, views=9).with_plan(epochs=280),
    },
}


# The flags

EXAMPLES = """examples:
  python solution_panda.py                     both subtasks, and submission.zip
  python solution_panda.py --task 2 --recipe quick
  python solution_panda.py --data ~/Downloads/train_data.zip --recipe best
  python solution_panda.py --task 1 --recipe writeup --width 8,16,24
  python solution_panda.py --task 1 --folds 5  cross-validate
  python solution_panda.py --task 1 --sweep quick quick:8,16,16,16 --seeds 3
  python solution_panda.py --judge out/panda/submission.zip

The contest's files are read from --data, else from $DATA_DIR, else from data/.
Without them, the run uses built-in practice data and says so."""

# What --sweep tries unless it is given a list: the write-up's two families, and ours.
THEIRS = "8,16,24 16,32,48 32,48,64 8,12,16,16 10,20,24,24 16,32,32,32".split()
OURS = "8,8,12,16 16,16,16,24 32,32,32,40,48".split()


def widths(text: str) -> tuple[int, ...]:
    parts = [part.strip() for part in text.split(",")]
    if not all(part.isdecimal() and 1 <= int(part) <= 512 for part in parts):
        raise argparse.ArgumentTypeError(f"{text!r} is no list like 8,16,24 of widths up to 512")
    return tuple(map(int, parts))


def design(text: str) -> tuple[str | None, tuple[int, ...] | None]:
    """A recipe's name, widths, or both."""
    if text in RECIPES:
        return text, None
    name, _, numbers = text.rpartition(":")
    if name not in RECIPES and (name or not text[:1].isdigit()):
        raise argparse.ArgumentTypeError(f"{text!r} names none of {', '.join(RECIPES)}")
    return name or None, widths(numbers)


def parse_flags(argv: Sequence[object] | None) -> argparse.Namespace:
    parser = cli.Parser(__doc__, EXAMPLES, RECIPES, "out/panda")
    add = parser.add_argument
    # fmt: off
    add("--task", type=int, choices=[1, 2], help="the subtask (default: both)")
    add("--width", type=widths, metavar="A,B,...", help="each layer's channels")
    add("--prep", choices=["none", "ink", "chroma"], help="the writeup recipe's extra channels")
    add("--aug", type=int, choices=[0, 1], help="0 trains without augmentation (default: 1)")
    add("--plates", type=int, choices=[0, 1],
        help="0 keeps subtask 2's plates out of subtask 1's training")
    add("--extra-mnist", action="store_true", default=None,
        help="train subtask 1 on MNIST too; the contest may forbid outside data")
    add("--folds", type=cli.whole(2), metavar="K",
        help="cross-validate in K leak-free folds, and export nothing")
    add("--sweep", type=design, nargs="*", metavar="DESIGN",
        help="compare designs with the first, in 5 folds: each is RECIPE, A,B,... or "
             "RECIPE:A,B,... (default: a built-in set)")
    add("--judge", type=Path, nargs="+", metavar="ZIP",
        help="score submissions, or a folder of them, as the contest does. A TorchScript file is "
             "a program: judge only files that you trust")
    add("--look", choices=list(LOOKS), help="the practice data's look (default: plain)")
    add("--draw", type=cli.whole(0), metavar="N", help="the practice data's seed (default: 0)")
    add("--write-practice", type=Path, metavar="DIR",
        help="write the practice data as the contest's two files")
    # fmt: on
    args = parser.parse(argv)

    training = "--task --recipe --epochs --batch --lr --pen --seed --seeds --final --width --prep "
    training += "--aug --plates --extra-mnist --folds --sweep"
    if args.judge:
        parser.refuse(args, training, "to --judge")
    if args.write_practice:
        parser.refuse(args, f"{training} --judge --data --out", "to --write-practice")
    if args.task == 2:
        parser.refuse(args, "--extra-mnist --plates --pen", "to subtask 2")
    if args.sweep is not None:
        parser.refuse(args, "--width --extra-mnist", "to --sweep")
        built_in = [f"writeup:{text}" for text in THEIRS] + OURS * (args.recipe != "writeup")
        args.sweep, args.folds = args.sweep or list(map(design, built_in)), args.folds or 5
    if args.folds and args.final:
        parser.error("--final 1 does not apply to --folds or --sweep, which export nothing")
    if args.folds:
        args.final = 0
    if args.final == 0 and args.plates:
        parser.error("--plates 1 does not apply to validation, where plates could leak")
    parser.fill_in(args)

    args.tasks = [args.task] if args.task else list(SUBTASKS)
    args.designs = [(name or args.recipe, w) for name, w in args.sweep or [(None, args.width)]]
    recipes = [RECIPES[name][task] for name, _ in args.designs for task in args.tasks]
    if not any(recipe.takes("prep") for recipe in recipes):
        parser.refuse(args, "--prep", "to this network; add --recipe writeup")
    if args.data is None and os.environ.get("DATA_DIR"):
        args.data = Path(os.environ["DATA_DIR"])
    return args


def with_flags(
    recipe: PandaRecipe, task: int, width: Sequence[int] | None, args: argparse.Namespace
) -> PandaRecipe:
    """The recipe, changed by the flags that were given."""
    if recipe.fallback:  # whoever gives widths means this very network
        fallback = None if width else with_flags(recipe.fallback, task, None, args)
        recipe = replace(recipe, fallback=fallback)
    if task == 1 and args.extra_mnist:  # so many digits need fewer passes
        recipe = recipe.with_plan(epochs=math.ceil(recipe.plan.epochs / 8), fade=True)
        recipe = replace(recipe, pen=0.0, plates=False)
    if task == 1 and args.pen is not None:
        recipe = replace(recipe, pen=args.pen * (recipe.pen or PEN))
    if task == 1 and args.plates is not None:
        recipe = replace(recipe, plates=bool(args.plates))
    if args.aug == 0:
        recipe = replace(recipe, augment=None)
    recipe = recipe.with_network(width=width, prep=args.prep if recipe.takes("prep") else None)
    return recipe.with_plan(epochs=args.epochs, batch=args.batch, lr=args.lr)


# The command


@cli.one_line_errors()
def main(argv: Sequence[object] | None = None) -> None:
    args = parse_flags(argv)
    if args.write_practice:
        data = practice_data(args.look or "plain", args.draw or 0)
        return say(*write_contest_files(args.write_practice, data))

    # Load
    cli.check_exists(args.data, *args.judge or [])
    to_train, to_test = [] if args.judge else args.tasks, args.tasks if args.final else []
    data = load_data(args.data, train=to_train, test=to_test, look=args.look, draw=args.draw)
    if args.judge:
        return grade(args, data)

    recipes = {  # by subtask; only a sweep has more than one
        task: [with_flags(RECIPES[name][task], task, width, args) for name, width in args.designs]
        for task in args.tasks
    }
    trials = [
        rehearse(recipe, join(data.train[task]), f"subtask {task}", torchscript=True)
        for task in args.tasks
        for recipe in recipes[task]
    ]
    device, device_line = choose_device(args.device, trials)
    names = ", ".join(dict.fromkeys(name for name, _ in args.designs))
    say(f"Data: {data.name}", device_line, f"Recipe: {names}, seed {args.seed}", *data.notes)
    extra = {1: without_copies(load_mnist("train"), data.train[1])} if args.extra_mnist else {}
    designs = designs_to_validate(args, data, recipes, extra)

    kind = "submission" if args.final else "sweep" if args.sweep else "validation"
    about = {"recipe": names, "seed": args.seed}
    with open_folder(args.out, kind, data, cli.environment(device), about) as folder:
        tasks = args.tasks if args.final else []
        lessons = [export_lesson(recipes[task][0], data, task, extra.get(task)) for task in tasks]
        say(*(f"{lesson.title.capitalize()} learns from {lesson}." for lesson in lessons))

        for trained in train_all([lesson.job(args.seed) for lesson in lessons], device):  # Train
            task, lesson = tasks[trained.index], lessons[trained.index]
            model_file = folder.export(task, trained, lesson)  # Export
            if data.test:  # Score
                checked, _ = judge.judge_model(model_file, data.test[task], lesson.title, device)
                folder.save_result(task, "test", scored(task, replace(checked, lessons=(lesson,))))

        for index, checked in enumerate(cross_validate(designs, seeds=args.seeds, device=device)):
            design = designs[index]
            if args.sweep:
                folder.save_sweep_row(design, scored(design.task, checked), PRICE)
            else:
                folder.save_result(design.task, design.name, scored(design.task, checked))
        report.print_summary(folder.summary(), PRICE)


def designs_to_validate(
    args: argparse.Namespace,
    data: PandaData,
    recipes: dict[int, list[PandaRecipe]],
    extra: dict[int, Digits],
) -> list[Design]:
    """A run that exports is validated only if it has no test labels, or is to show the leak."""
    designs = []
    for task in args.tasks:
        leaky = recipes[task][0].leaky_validation and not args.sweep
        if data.test and not leaky:
            continue
        split = leak_free_split(data.train[task], args.folds)
        say(f"Subtask {task}: {split}")
        names = [name for name, _ in args.designs] if args.sweep else ["validation"]
        for name, recipe in zip(names, recipes[task], strict=True):
            designs.append(Design(task, name, recipe, split, extra.get(task)))
        if leaky:
            split = leaky_split(data.train[task])
            designs.append(Design(task, "leaky_validation", recipe, split, extra.get(task)))
    return [design for design in designs if design.split.leaves_some]


def grade(args: argparse.Namespace, data: PandaData) -> None:
    """--judge. A GPU would take longer to start than the CPU takes to judge."""
    device = torch.device("cpu" if args.device == "auto" else args.device)
    if not data.test:
        raise UserError(" ".join(["--judge needs test_data.npz with its labels.", *data.notes]))
    zips = judge.list_zips(args.judge)
    say(f"Data: {data.name}", f"Device: {device}", *data.notes)
    about = {"judged": ", ".join(map(str, args.judge))}
    with open_folder(args.out, "judge", data, cli.environment(device) | about, {}) as folder:
        grades = []
        for path in zips:
            judged = judge.judge_zip(path, data.test, device)
            results = {task: scored(task, checked) for task, checked in judged.checked.items()}
            grades.append(report.grade_row(judged, results))

        if zips != args.judge or len(zips) > 1:  # a class
            folder.save_grades(grades)
            report.print_grades(grades)
            return say(*folder.out.summary())
        if results:
            halves = judge.partial_accuracies(data.test, judged)
            for task, result in results.items():
                s, points = score(task, halves[task], result.checked.parameters)
                partial_score = {"accuracy": halves[task], "S": s, "points": points}
                folder.save_result(task, "test", result, {"partial": partial_score})
            folder.save_grades(grades, None if judged.faults else halves)
            report.print_summary(folder.summary(), PRICE, judged.remarks)
        if judged.faults:
            raise UserError(f"{path}: the judge would refuse it: {'; '.join(judged.faults)}")


if __name__ == "__main__":
    main()
