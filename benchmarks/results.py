"""Measurements, appended to a file as they are taken."""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from benchmarks.arena import Arena
from benchmarks.dataset import Dataset
from benchmarks.process import Failure, Timing

Row = dict[str, Any]


def append(path: Path, row: Row) -> None:
    """Add a line to a results file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(json.dumps(row) + "\n")


def read(path: Path) -> list[Row]:
    """All lines of a results file, oldest first."""
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def tell(dataset: Dataset, work: str, name: str, news: str) -> None:
    """Show how one contestant's turn stands."""
    print(f"{dataset.name} {dataset.size:,} {work} {name}: {news}", file=sys.stderr)


class Recorder:
    """Records the measurements of one run of the benchmark."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.run = datetime.now(UTC).isoformat(timespec="seconds")
        self.failed = False

    def __call__(self, arena: Arena, dataset: Dataset, work: str, name: str, outcome: Timing | Failure) -> None:
        row: Row = {"run": self.run, "neo4j": arena.version, "heap": arena.heap, "shape": dataset.name}
        row |= {"size": dataset.size, "seed": dataset.seed, "work": work, "contestant": name}
        if isinstance(outcome, Failure):
            self.failed = True
            row["error"] = said = str(outcome)
        else:
            row |= {"seconds": round(outcome.seconds, 3), "peak_mib": round(outcome.peak_mib)}
            said = f"{row['seconds']:.1f} s, {outcome.peak_mib:.0f} MiB"
        append(self.path, row)
        tell(dataset, work, name, said)
