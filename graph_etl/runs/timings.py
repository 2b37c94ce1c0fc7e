"""Writes how long each batch and each phase took, as CSV in the folder GRAPH_ETL_TIMINGS."""

import csv
import datetime as dt
import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from graph_etl.pipeline.report import Watcher
from graph_etl.settings import log
from graph_etl.staging.outcome import Outcome
from graph_etl.staging.progress import Step

COLUMNS = ("time", "run", "asset", "phase", "event", "thread", "rows", "milliseconds")


@dataclass
class _Phase:
    name: str
    began: float
    done: int = 0
    last_reports: dict[str, float] = field(default_factory=dict)  # The time of each thread's last report.


class Timings(Watcher):
    """Records durations. A batch is timed from its thread's last report, or else from the start of its phase."""

    def __init__(self, run: str) -> None:
        self.rows: list[tuple[object, ...]] = []
        self._run = run
        self._phases: dict[str, _Phase] = {}
        self._lock = threading.Lock()

    def advanced(self, asset: str, step: Step) -> None:
        now, thread = time.perf_counter(), threading.current_thread().name
        with self._lock:
            phase = self._phases.get(asset)
            if not phase or phase.name != step.phase or step.done < phase.done:
                self._end_phase(asset)
                phase = self._phases[asset] = _Phase(step.phase, now)
            if rows := step.done - phase.done:
                self._add((asset, phase.name, "batch", thread, rows), phase.last_reports.get(thread, phase.began))
            phase.done, phase.last_reports[thread] = step.done, now

    def finished(self, asset: str, outcome: Outcome) -> None:
        self._end_phase(asset)

    def failed(self, asset: str, error: BaseException) -> None:
        self._end_phase(asset)

    def _end_phase(self, asset: str) -> None:
        if phase := self._phases.pop(asset, None):
            self._add((asset, phase.name, "phase", "", phase.done), phase.began)

    def _add(self, what: tuple[object, ...], since: float) -> None:
        now = dt.datetime.now(dt.UTC).isoformat(timespec="milliseconds")
        self.rows.append((now, self._run, *what, f"{(time.perf_counter() - since) * 1000:.1f}"))


@contextmanager
def timed(run: str) -> Iterator[list[Watcher]]:
    """Yield a `Timings` if GRAPH_ETL_TIMINGS is set. Each process writes its file at the end, so no batch waits."""
    if not (folder := os.environ.get("GRAPH_ETL_TIMINGS")):
        yield []
        return
    timings = Timings(run)
    try:
        yield [timings]
    finally:
        try:
            Path(folder).mkdir(parents=True, exist_ok=True)
            with Path(folder, f"{run[:8]}-{uuid.uuid4().hex[:8]}.csv").open("x", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([COLUMNS, *timings.rows])
        except OSError as error:
            log.warning(f"The timings are lost. GRAPH_ETL_TIMINGS {folder} cannot be written: {error.strerror}.")
