"""Any source to a SQL table, CSV or Parquet."""

import time
from collections.abc import Callable, Iterable
from typing import Protocol

from graph_etl.export.outputs_files import FileTarget
from graph_etl.export.outputs_rows import OutputRows, stage_rows
from graph_etl.graph.values import Kind
from graph_etl.load.layout import Feed
from graph_etl.load.ledger import Ledger
from graph_etl.load.loader import Loader
from graph_etl.load.outcome import Outcome
from graph_etl.load.progress import Listener
from graph_etl.load.window import Window, numbers
from graph_etl.model.model import Entry, Model
from graph_etl.model.outputs import Output


class Target(Protocol):
    """Where an output's rows go."""

    def limits(self, value: str, kind: Kind, /) -> Iterable[tuple[str, str]]:
        """Conditions under which it cannot hold a value, and why."""

    def write(self, rows: OutputRows, ledger: Ledger, advance: Callable[[int], None]) -> None:
        """Send the rows, and correct the ledger where they were not simply created."""


class OutputLoader(Loader):
    """A loader that also writes outputs, from the sources that it has staged."""

    def load(self, entry: Entry, window: Window | None = None, listener: Listener | None = None) -> Outcome:
        if entry.kind != "output":
            return super().load(entry, window, listener)
        return self._output(entry, window or Window(), listener, writes=True)

    def plan(self, entry: Entry, window: Window | None = None, listener: Listener | None = None) -> Outcome:
        """An output's target is not opened: all the rows that it would be sent count as `created`."""
        if entry.kind != "output":
            return super().plan(entry, window, listener)
        return self._output(entry, window or Window(), listener, writes=False)

    def _output(self, entry: Entry, window: Window, listener: Listener | None, *, writes: bool) -> Outcome:
        started, output = time.perf_counter(), self.model.file.outputs[entry.name]
        self.progress.listener = listener
        target, ledger = _target(self.model, output), Ledger(self.workspace)
        scheme = self.model.sources[output.source].partition
        keys = window.keys(scheme) if scheme else []
        parts = dict(zip(numbers(scheme, keys), keys, strict=True)) if scheme else {}
        with self.workspace.scratch():
            self.progress.start("reading")
            # A cursor's mark is about the graph, so an output reads past it.
            feed = Feed(0, entry.places[0], entry.mappings[0], self.sources.staged(output.source, window))
            rows = stage_rows(ledger, feed, output, window, target.limits)
            outcome = ledger.close(parts)
            self._settle(entry, ledger)
            if writes:
                self.progress.start("writing", outcome.counts["created"])
                target.write(rows, ledger, self.progress.advance)
                ledger.close(parts)
        outcome.seconds = time.perf_counter() - started
        return outcome


def _target(model: Model, output: Output) -> Target:
    if not output.to_table:
        return FileTarget(model, output)
    from graph_etl.export.tables import TableTarget  # Only tables pay for SQLAlchemy.

    return TableTarget(model, output.to_table)
