"""Whole processes, timed from start to exit."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import ROOT, WORK

GRAPH_ETL = Path(sys.executable).with_name("graph-etl")


class Failure(Exception):
    """A contestant failed, or left something else than it should have."""


@dataclass(frozen=True)
class Timing:
    """Wall time, the peak resident memory of the largest process, and standard output."""

    seconds: float
    peak_mib: float
    output: str = ""


def environment(extra: Mapping[str, str]) -> dict[str, str]:
    """The caller's environment, without what could point a run at the caller's own database or history."""
    own = ("NEO4J_", "DAGSTER_", "GRAPH_ETL_HOME")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(own)}
    return kept | {"GRAPH_ETL_HOME": str(WORK / "home"), **extra}


def timed(command: Sequence[str | Path], env: Mapping[str, str]) -> Timing:
    """Run the command from the repository's root."""
    reading = WORK / "stopwatch.txt"
    done = subprocess.run(
        [sys.executable, "-IS", Path(__file__).with_name("stopwatch.py"), reading, *command],
        env=environment(env),
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise Failure(f"exit status {done.returncode}: {(done.stderr or done.stdout)[-1500:]}")
    seconds, peak_mib = map(float, reading.read_text().split())
    return Timing(seconds, peak_mib, done.stdout)
