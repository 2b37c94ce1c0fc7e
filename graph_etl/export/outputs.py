"""Any source to a SQL table, CSV or Parquet."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Protocol

from graph_etl.export.outputs_files import FileTarget
from graph_etl.export.outputs_rows import OutputRows, RivalsUnread, stage_rows
from graph_etl.graph import catalog
from graph_etl.graph.state_format import AssetState
from graph_etl.graph.values import Kind
from graph_etl.load import sql
from graph_etl.load.cursors import next_marks
from graph_etl.load.ledger import SHOWN_ROWS, Ledger
from graph_etl.load.loader import Loader
from graph_etl.load.outcome import Outcome
from graph_etl.load.picking import with_other_rows
from graph_etl.load.progress import Listener
from graph_etl.load.reading import next_spellings, read_feeds
from graph_etl.load.source_cache import SourceCache
from graph_etl.load.window import Window, numbers
from graph_etl.model.model import Entry, Model


class Target(Protocol):
    """Where an output's rows go."""

    def limits(self, value: str, kind: Kind, /) -> Iterable[tuple[str, str]]:
        """Conditions under which it cannot hold a value, and why."""

    def state(self) -> AssetState:
        """The marks of the output's cursor."""

    def has_rows(self, rows: OutputRows, /) -> bool:
        """Whether it holds any row that these would replace."""

    def plan(self, rows: OutputRows, ledger: Ledger, /) -> None:
        """Correct the ledger as `write` would, and change nothing."""

    def write(self, rows: OutputRows, ledger: Ledger, advance: Callable[[int], None]) -> None:
        """Send the rows, and correct the ledger where they were not simply created."""


class OutputLoader(Loader):
    """A loader that also writes outputs, from the sources that it has staged."""

    def load(self, entry: Entry, window: Window | None = None, listener: Listener | None = None) -> Outcome:
        if entry.kind != "output":
            return super().load(entry, window, listener)
        return self._output(entry, window or Window(), listener, writes=True)

    def plan(self, entry: Entry, window: Window | None = None, listener: Listener | None = None) -> Outcome:
        if entry.kind != "output":
            return super().plan(entry, window, listener)
        return self._output(entry, window or Window(), listener, writes=False)

    def _output(self, entry: Entry, window: Window, listener: Listener | None, *, writes: bool) -> Outcome:
        started = time.perf_counter()
        self.progress.listener = listener
        rivals: tuple[str, ...] = ()
        while True:
            try:
                outcome = self._attempt(entry, window, rivals, writes=writes)
            except RivalsUnread as unread:
                rivals = unread.rivals
            else:
                outcome.seconds = time.perf_counter() - started
                return outcome

    def _attempt(self, entry: Entry, window: Window, rivals: tuple[str, ...], *, writes: bool) -> Outcome:
        output = self.model.file.outputs[entry.name]
        target, ledger = _target(self.model, entry.name, self._all_rows), Ledger(self.workspace)
        source = self.model.sources[output.source]
        keys = window.keys(source.partition) if source.partition else []
        parts = dict(zip(numbers(source.partition, keys), keys, strict=True)) if source.partition else {}
        # An output that replaces its rows needs them all.
        has_state = source.is_sliced and output.upserts
        with self.workspace.scratch():
            self.progress.start("reading")
            state = target.state() if has_state else AssetState()
            (feed,) = read_feeds(self.sources, entry, window, state, {})
            feed = feed if feed.picks_all else replace(feed, loaded_partitions=rivals)
            rows = stage_rows(ledger, feed, output, window, target.limits)
            if output.upserts and (completed := with_other_rows(self.sources, rows.picks, rivals)):
                ledger, feed = Ledger(self.workspace), completed[feed]
                rows = stage_rows(ledger, feed, output, window, target.limits)
            if not output.upserts and output.on_empty == "fail":
                self._refuse_emptying(ledger, target, rows, writes=writes)
            outcome = ledger.close(parts)
            self._settle(entry, ledger)
            self._count_untaken([feed], outcome)
            if has_state:
                is_backfill = window.partitions is not None
                outcome.marks = state.marks if is_backfill else next_marks(self.workspace, [feed], state, {})
                rows = replace(rows, spellings=next_spellings(self.model, [feed], state))
            if writes:
                self.progress.start("writing", outcome.counts["created"])
                target.write(rows, ledger, self.progress.advance)
            else:
                self.progress.start("comparing")
                target.plan(rows, ledger)
            ledger.close(parts)
            if ledger.problems:  # Those that only the target shows.
                self._settle(entry, ledger)
        return outcome

    def _all_rows(self, name: str) -> OutputRows:
        """What a whole run of another output would write."""
        entry = next(each for each in self.model.outputs if each.name == name)
        # Not through this run's cache: the other output's own turn may come after its upstream has changed.
        (feed,) = read_feeds(SourceCache(self.model, self.workspace, self.graph), entry, Window(), AssetState(), {})
        target = _target(self.model, name, self._all_rows)
        return stage_rows(Ledger(self.workspace), feed, self.model.file.outputs[name], Window(), target.limits)

    def _refuse_emptying(self, ledger: Ledger, target: Target, rows: OutputRows, *, writes: bool) -> None:
        """An empty source is more often a failed delivery than the truth, so by itself it removes nothing."""
        staged, source = rows.feed.source, rows.feed.source.request.source
        if source.is_split:
            filled = {turn for (turn,) in self.workspace.rows(f"SELECT DISTINCT turn FROM {staged.rows}")}
            rows = replace(rows, partitions={n: key for n, key in rows.partitions.items() if n not in filled})
            is_empty = bool(rows.partitions)
        else:
            is_empty = self._is_empty(rows, writes=writes)
        if is_empty and target.has_rows(rows):
            which = f" for {sql.listed(list(rows.partitions.values())[:SHOWN_ROWS])}" * source.is_split
            ledger.problems.append(
                f"{staged.request.name} has no rows{which}, so this output would lose those that it has. "
                "If the source is right, set `on_empty: replace` on the output."
            )

    def _is_empty(self, rows: OutputRows, *, writes: bool) -> bool:
        """Whether the whole source is. A partition, a transform or a Cypher query may rightly leave no rows."""
        staged, source = rows.feed.source, rows.feed.source.request.source
        if staged.dropped or self.workspace.rows(f"SELECT 1 FROM {staged.rows} LIMIT 1"):
            return False
        if source.cypher:  # A plan sees the graph before the load has filled it.
            return writes and not catalog.count_users_nodes(self.graph())
        return not (source.database_name and rows.feed.is_slice)  # A database gives only the chosen partitions.


def _target(model: Model, name: str, rows_of: Callable[[str], OutputRows]) -> Target:
    if not model.file.outputs[name].to_table:
        return FileTarget(model, name)
    from graph_etl.export.tables import TableTarget  # Only tables pay for SQLAlchemy.

    return TableTarget(model, name, rows_of)
