"""Run the scripts as a user does, with their time and peak memory, and lay out tables."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean, stdev
from typing import Any

ROOT = Path(__file__).parent.parent
Report = dict[str, Any]

# A child inherits its parent's peak memory, so a small process in between does the measuring.
STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - start, peak * (1 if sys.platform == "darwin" else 1024) / 1e6)
sys.exit(status)
"""


@dataclass
class Runner:
    folder: Path
    reuse: bool  # take a finished run's result if there is one
    seeds: int | None  # overrides each row's own number of seeds
    finished: set[Path] = field(default_factory=set)  # so that parts share their runs

    def place(self, script: str, *flags: object) -> Path:
        words = [flag.name if isinstance(flag, Path) else str(flag) for flag in (script, *flags)]
        return self.folder / re.sub(r"[^\w,.]+", "_", " ".join(words))

    def run(self, script: str, *flags: object) -> Report:
        """The run's report.json, with the whole command's `wall` seconds and peak `megabytes`."""
        out = self.place(script, *flags)
        result = out / "measured.json"
        if not (out in self.finished or (self.reuse and result.exists())):
            command = [str(ROOT / f"solution_{script}.py"), *map(str, flags)]
            print(f"solution_{script}.py", *command[1:], file=sys.stderr, flush=True)
            out.mkdir(parents=True, exist_ok=True)
            done = subprocess.run(
                [
                    sys.executable,
                    "-c",
                    STOPWATCH,
                    sys.executable,
                    *command,
                    "--device=cpu",
                    "--out=.",
                ],
                stdout=subprocess.PIPE,
                cwd=out,  # away from the user's data/, which would replace the practice data
                env={name: value for name, value in os.environ.items() if name != "DATA_DIR"},
            )
            if done.returncode:
                sys.exit(done.returncode)
            wall, megabytes = map(float, done.stdout.split())
            report = {} if "--help" in flags else json.loads((out / "report.json").read_text())
            result.write_text(json.dumps(report | {"wall": wall, "megabytes": megabytes}))
        self.finished.add(out)
        return json.loads(result.read_text())

    def repeat(self, seeds: int, script: str, *flags: object) -> list[Report]:
        return [self.run(script, *flags, "--seed", seed) for seed in range(self.seeds or seeds)]


def spread(values: Iterable[float], places: int = 2) -> str:
    """Mean and standard deviation."""
    values = list(values)
    return f"{mean(values):.{places}f}" + (f" ± {stdev(values):.{places}f}" if values[1:] else "")


def seconds(reports: list[Report]) -> float:
    """Less the leak-free validation of Panda's writeup recipe, which the original script lacks."""
    tasks = [task for report in reports for task in report.get("tasks", {}).values()]
    extra = sum(task["seconds"]["validation"] for task in tasks if "leaky_validation" in task)
    return (sum(report["wall"] for report in reports) - extra) / len(reports)


def cost(reports: list[Report]) -> list[str]:
    """The cells for time and peak memory."""
    return [f"{seconds(reports):.1f} s", f"{max(report['megabytes'] for report in reports):.0f} MB"]


def hardware(report: Report) -> str:
    cpu, threads = report["hardware"]["cpu"], report["hardware"]["threads"]
    return f"\n\nMeasured on {cpu}, {threads} threads, PyTorch {report['versions']['torch']}."


def markdown(rows: Sequence[Sequence[object]]) -> str:
    head, *body = rows
    lines = [head, ["---"] * len(head), *body]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
