"""The output folder: files appear whole or not at all, and no earlier run's file is lost."""

import json
import os
import tempfile
import time
from pathlib import Path

from digitkit.errors import reading


class Output:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.written: list[str] = []
        self.previous: Path | None = None
        with reading(f"{folder}: cannot write to the output folder"):
            for place in (folder, folder / "previous"):
                if place == folder or place.exists():
                    place.mkdir(parents=True, exist_ok=True)
                    tempfile.TemporaryFile(dir=place).close()

    def write(self, name: str, content: bytes | str) -> Path:
        path, partial = self.folder / name, self.folder / f".{name}.{os.getpid()}.partial"
        try:
            partial.write_bytes(content.encode() if isinstance(content, str) else content)
            self.retire(name)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        if name not in self.written:
            self.written.append(name)
        return path

    def write_report(self, report: dict[str, object]) -> None:
        self.write("report.json", json.dumps(report, indent=2, default=str) + "\n")

    def retire(self, *names: str) -> None:
        """Move an earlier run's files of these names to previous/<time>/."""
        for name in names:
            if name in self.written or not (self.folder / name).exists():
                continue
            if self.previous is None:
                (self.folder / "previous").mkdir(exist_ok=True)
                now = time.strftime("%Y-%m-%d_%H-%M-%S")
                self.previous = self.folder / "previous" / now
                while self.previous.exists():  # two runs within a second
                    self.previous = self.previous.with_name(self.previous.name + "+")
                self.previous.mkdir()
                print(f"Earlier files that this run replaces move to {self.previous}")
            (self.folder / name).rename(self.previous / name)

    def list_written(self) -> None:
        print("\nWritten:", *(f"  {self.folder / name}" for name in self.written), sep="\n")
