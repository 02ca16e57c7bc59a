"""The flags of solution_panda.py, which of them go together, and the data that they choose."""

import argparse
import os
from pathlib import Path

from digitkit.cli import Parser, check_exists, whole
from digitkit.errors import UserError
from digitkit.panda.data import PandaData, load_data, practice_data
from digitkit.panda.folds import leak_free_split
from digitkit.panda.practice import LOOKS

EXAMPLES = """examples:
  python solution_panda.py                         both subtasks, and submission.zip
  python solution_panda.py --task 2 --recipe quick
  python solution_panda.py --data ~/Downloads/train_data.zip --recipe best
  python solution_panda.py --task 1 --recipe writeup --width 8,16,24
  python solution_panda.py --task 1 --folds 5      cross-validate on the training images
  python solution_panda.py --task 1 --sweep quick:8,16,16,16 writeup:10,20,24,24
  python solution_panda.py --judge out/panda/submission.zip

The contest's files are read from --data, else from $DATA_DIR, else from data/.
Without them, the run uses built-in practice data and says so."""

# What --sweep tries unless it is given a list: the write-up's two families, and ours.
THEIRS = "8,16,24 16,32,48 32,48,64 8,12,16,16 10,20,24,24 16,32,32,32".split()
OURS = "6,8,8,8,12,16 8,16,16,16,16,24 16,24,32,32,40,48".split()


def width(text: str) -> tuple[int, ...]:
    parts = [part.strip() for part in text.split(",")]
    if not all(part.isdecimal() and 1 <= int(part) <= 512 for part in parts):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a list like 8,16,24 of widths from 1 to 512"
        )
    return tuple(map(int, parts))


def design(text: str) -> tuple[str, tuple[int, ...]]:
    recipe, _, widths = text.rpartition(":")
    return recipe, width(widths)


def parse(about: str | None, recipes: list[str]) -> argparse.Namespace:
    parser = Parser(about, EXAMPLES, recipes, "out/panda")
    add = parser.add_argument
    # fmt: off
    add("--task", type=int, choices=[1, 2], help="the subtask (default: both)")
    add("--width", type=width, metavar="A,B,...", help="each layer's channels")
    add("--prep", choices=["none", "ink", "chroma"], help="the writeup recipe's extra channels")
    add("--aug", type=int, choices=[0, 1], help="0 trains without augmentation (default: 1)")
    add("--plates", type=int, choices=[0, 1],
        help="0 keeps subtask 2's plates out of subtask 1's training (standard and best use them)")
    add("--extra-mnist", action="store_true", default=None,
        help="train subtask 1 on MNIST too; the contest may forbid outside data")
    add("--folds", type=whole(2), metavar="K",
        help="cross-validate in K leak-free folds, and export nothing")
    add("--sweep", type=design, nargs="*", metavar="[RECIPE:]A,B,...",
        help="cross-validate these architectures, or a built-in set (default: 5 folds)")
    add("--judge", type=Path, metavar="ZIP",
        help="score a submission.zip as the contest does. A TorchScript file is a program: "
             "judge only files that you trust")
    add("--look", choices=list(LOOKS), help="the practice data's look (default: plain)")
    add("--draw", type=whole(0), metavar="N", help="the practice data's seed (default: 0)")
    # fmt: on
    args = parser.parse_args()

    if args.judge:
        training = "--task --recipe --epochs --seed --final --width --prep --aug --extra-mnist"
        parser.refuse(args, f"{training} --plates --folds --sweep", "to --judge")
    if args.sweep is not None:
        parser.refuse(args, "--width --extra-mnist", "to --sweep")
        args.folds = args.folds or 5
    if args.folds and args.final:
        parser.error("--final 1 does not apply to --folds or --sweep, which export nothing")
    if args.task == 2:
        parser.refuse(args, "--extra-mnist", "to subtask 2")
    if args.recipe == "writeup":
        parser.refuse(args, "--extra-mnist", "to the writeup recipe")
    parser.fill_in(args)
    with_plates = args.task != 2 and args.recipe in ("standard", "best") and not args.extra_mnist
    if not (with_plates and args.final and not args.folds):
        parser.refuse(args, "--plates", "here: only subtask 1's standard and best models use them")

    if args.sweep == []:
        ours = [] if args.recipe == "writeup" else OURS
        args.sweep = [design(text) for text in [f"writeup:{text}" for text in THEIRS] + ours]
    args.sweep = args.sweep and [(name or args.recipe, widths) for name, widths in args.sweep]
    designs = args.sweep or [(args.recipe, args.width or ())]
    if all(name != "writeup" for name, _ in designs):
        parser.refuse(args, "--prep", "to tuned recipes; add --recipe writeup")
    for name, widths in designs:
        if name not in recipes:
            parser.error(f"--sweep: {name!r} is no recipe; choose from {', '.join(recipes)}")
        if len(widths) > (most := 5 if name == "writeup" else 7):
            parser.error(
                f"a 28 x 28 image allows the {name} recipe {most} layers, not {len(widths)}"
            )

    args.final = args.final and not args.folds
    args.tasks = [args.task] if args.task else [1, 2]
    if args.data is None and os.environ.get("DATA_DIR"):
        args.data = Path(os.environ["DATA_DIR"])
    return args


def find_data(args: argparse.Namespace) -> PandaData:
    """Read and check all input, before any training."""
    check_exists(args.data, args.judge)
    to_train, to_test = [] if args.judge else args.tasks, args.tasks if args.final else []
    data = load_data(args.data, to_train, to_test)
    if data is None:
        data = practice_data(args.look or "plain", args.draw or 0, to_test)
    elif args.look or args.draw is not None:
        raise UserError(f"--look and --draw choose practice data, but this run reads {data.name}")
    if args.judge and not data.test:
        raise UserError(f"{args.data or 'data'}: --judge needs test_data.npz with its labels")
    for task in args.tasks[1:] if args.folds else []:  # too many folds for the later subtask?
        leak_free_split(data.train[task], args.folds, args.seed)
    return data
