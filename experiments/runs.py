"""Run the scripts as a user does, with their time and peak memory, and lay out tables."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean, stdev
from typing import Any

ROOT = Path(__file__).parent.parent
Report = dict[str, Any]

# Other processors, simulated on this one: variables to set, and code to run first.
PLATFORMS = {
    "native": ({}, "pass"),
    "AVX2 alone": ({"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}, "pass"),
    "no oneDNN": ({}, "import torch; torch.backends.mkldnn.enabled = False"),
}


@dataclass
class Runner:
    folder: Path
    reuse: bool  # take a finished run's result if there is one
    seeds: int | None  # overrides each row's own number of seeds
    finished: set[Path] = field(default_factory=set)  # so that parts share their runs

    def place(self, script: str, *flags: object) -> Path:
        words = [flag.name if isinstance(flag, Path) else str(flag) for flag in (script, *flags)]
        return self.folder / re.sub(r"[^\w,.]+", "_", " ".join(words))

    def run(self, script: str, *flags: object, platform: str = "native") -> Report:
        """The run's report.json, with the whole command's `wall` seconds and peak `megabytes`."""
        out = self.place(script, *flags, *[platform] * (platform != "native"))
        result = out / "measured.json"
        if not (out in self.finished or (self.reuse and result.exists())):
            print(f"solution_{script}.py", *flags, f"({platform})", file=sys.stderr, flush=True)
            variables, setup = PLATFORMS[platform]
            code = f"{setup}; import solution_{script} as script; script.main()"
            command = [sys.executable, "-c", code, *map(str, flags), "--device=cpu", "--out=."]
            out.mkdir(parents=True, exist_ok=True)
            cost = measure(command, out, variables)
            report = {} if "--help" in flags else json.loads((out / "report.json").read_text())
            result.write_text(json.dumps(report | cost))
        self.finished.add(out)
        return json.loads(result.read_text())

    def repeat(self, seeds: int, script: str, *flags: object) -> list[Report]:
        return [self.run(script, *flags, "--seed", seed) for seed in range(self.seeds or seeds)]


def measure(command: list[str], folder: Path, variables: dict[str, str]) -> dict[str, float]:
    """Run in `folder`, away from the user's data/, which would replace the practice data."""
    environment = os.environ | variables | {"PYTHONPATH": str(ROOT), "DATA_DIR": ""}
    start, peak = time.perf_counter(), 0.0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=folder, env=environment) as run:
        while run.poll() is None:
            try:
                run.wait(0.5)
            except subprocess.TimeoutExpired:
                peak = max(peak, megabytes_of(run.pid))
    if run.returncode:
        sys.exit(run.returncode)
    return {"wall": time.perf_counter() - start, "megabytes": peak}


def megabytes_of(pid: int) -> float:
    """The resident memory of a process and its children."""
    listing = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,rss="], text=True)
    rows = [map(int, line.split()) for line in listing.splitlines()]
    return sum(kilobytes for own, parent, kilobytes in rows if pid in (own, parent)) / 1000


def spread(values: Iterable[float], places: int = 2) -> str:
    """Mean and standard deviation."""
    values = list(map(float, values))
    return f"{mean(values):.{places}f}" + (f" ± {stdev(values):.{places}f}" if values[1:] else "")


def seconds(reports: list[Report]) -> float:
    """Less the leak-free validation of Panda's writeup recipe, which the original script lacks."""
    tasks = [task for report in reports for task in report.get("tasks", {}).values()]
    extra = sum(task["validation"]["seconds"] for task in tasks if "leaky_validation" in task)
    return (sum(report["wall"] for report in reports) - extra) / len(reports)


def cost(reports: list[Report]) -> list[str]:
    """The cells for time and peak memory."""
    return [f"{seconds(reports):.1f} s", f"{max(report['megabytes'] for report in reports):.0f} MB"]


def hardware(report: Report) -> str:
    cpu, threads = report["hardware"]["cpu"], report["hardware"]["threads"]
    return f"\n\nMeasured on {cpu}, {threads} cores, PyTorch {report['versions']['torch']}."


def markdown(rows: Sequence[Sequence[object]]) -> str:
    head, *body = rows
    lines = [head, ["---"] * len(head), *body]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
