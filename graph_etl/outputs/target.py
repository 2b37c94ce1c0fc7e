"""An output as the target of an asset: any source to a SQL table, CSV or Parquet."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Protocol

from graph_etl.graph import catalog
from graph_etl.graph.state_format import AssetState
from graph_etl.model.model import Entry, Model
from graph_etl.outputs.files import FileSink
from graph_etl.outputs.rows import CompetitorsUnread, OutputRows, stage_rows
from graph_etl.staging import sql
from graph_etl.staging.context import AssetContext, MoreRowsNeeded
from graph_etl.staging.cursors import next_watermarks
from graph_etl.staging.ledger import Ledger
from graph_etl.staging.messages import SHOWN_ROWS
from graph_etl.staging.outcome import Written
from graph_etl.staging.picking import with_other_rows
from graph_etl.staging.progress import Progress
from graph_etl.staging.reading import next_spellings, read_inputs
from graph_etl.staging.source_cache import SourceCache
from graph_etl.staging.window import Window
from graph_etl.values.types import ValueType


class Sink(Protocol):
    """The table or file that an output writes."""

    def limits(self, value: str, kind: ValueType, /) -> Iterable[tuple[str, str]]:
        """The conditions under which the sink cannot hold a value, each with the reason."""

    def state(self) -> AssetState:
        """What the output's earlier runs saved."""

    def has_rows(self, rows: OutputRows, /) -> bool:
        """Whether the sink holds any row that these would replace."""

    def plan(self, rows: OutputRows, ledger: Ledger, /) -> Written:
        """Correct the ledger as `write` would, and change nothing."""

    def write(self, rows: OutputRows, ledger: Ledger, advance: Callable[[int], None], /) -> Written:
        """Send the rows, and correct the ledger where they were not simply created."""


@dataclass(frozen=True)
class OutputTarget:
    """A table compares its rows itself, in the transaction that writes them. So `compare` only checks the rows."""

    sink: Sink
    state: AssetState
    writes: bool
    other_states: dict[Entry, AssetState] = field(default_factory=dict)

    def stage(self, context: AssetContext) -> OutputRows:
        return stage_rows(context, self.sink.limits)

    def compare(self, context: AssetContext, rows: OutputRows) -> OutputRows:
        output = context.model.file.outputs[context.entry.name]
        if not output.upserts:
            if output.on_empty == "fail":
                self._refuse_emptying(context, rows)
        elif not rows.input.first_read and (completed := with_other_rows(context, rows.picks, ())):
            raise MoreRowsNeeded(list(completed.values()))
        return rows

    def write(self, context: AssetContext, rows: OutputRows) -> Written:
        if context.model.file.outputs[context.entry.name].upserts:
            state = AssetState(marks=next_watermarks(context, self.state), spellings=next_spellings(context))
            rows = replace(rows, next_state=state)
        try:
            if not self.writes:
                return self.sink.plan(rows, context.ledger)
            context.progress.start("writing", sum(counts["created"] for counts in context.ledger.counts.values()))
            return self.sink.write(rows, context.ledger, context.progress.advance)
        except CompetitorsUnread as unread:
            input = with_other_rows(context, rows.picks, unread.partitions).get(rows.input, rows.input)
            loaded = (*input.loaded_partitions, *unread.partitions)
            raise MoreRowsNeeded(
                [replace(input, loaded_partitions=loaded, first_read=input.first_read or input.source)]
            ) from None

    def _refuse_emptying(self, context: AssetContext, rows: OutputRows) -> None:
        """An empty source is more often a failed delivery than the truth, so by itself it removes nothing."""
        source, which = rows.input.source, ""
        if source.settings.is_split:
            filled = {number for (number,) in context.workspace.rows(source.rows.group_by("partition_no"))}
            rows = replace(rows, partitions={no: key for no, key in rows.partitions.items() if no not in filled})
            is_empty, which = bool(rows.partitions), f" for {sql.listed(list(rows.partitions.values())[:SHOWN_ROWS])}"
        else:
            is_empty = self._is_empty(context, rows)
        if is_empty and self.sink.has_rows(rows):
            context.ledger.problems.append(
                f"{source.name} has no rows{which}, so this output would lose those that it has. "
                "If the source is right, set `on_empty: replace` on the output."
            )

    def _is_empty(self, context: AssetContext, rows: OutputRows) -> bool:
        """Whether the whole source is empty. A partition, a transform or a Cypher query may rightly leave no rows."""
        source = rows.input.source
        if source.dropped or context.workspace.count(source.rows.limit(1)):
            return False
        if source.settings.cypher:  # A plan sees the graph before the load has filled it.
            return self.writes and not catalog.count_users_nodes(context.sources.graph())
        is_filtered = source.settings.database_name or source.is_partial  # It gives only the slice's partitions.
        return not (is_filtered and rows.input.is_slice)


@contextmanager
def open_output(context: AssetContext, *, writes: bool) -> Iterator[OutputTarget]:
    """The target for writing or planning an output. Only an upsert has state, since the others need all rows."""

    def all_rows(name: str) -> OutputRows:
        """What a whole run of another output would write."""
        entry = next(entry for entry in model.outputs if entry.name == name)
        # Not through this run's cache: the other output may run after its upstream has changed.
        sources = SourceCache(model, context.workspace, context.sources.graph)
        other = replace(
            context,
            entry=entry,
            window=Window(),
            sources=sources,
            progress=Progress(),
            ledger=Ledger(context.workspace),
        )
        return stage_rows(
            replace(other, inputs=read_inputs(other, AssetState(), {})), _sink(model, name, all_rows).limits
        )

    model, output = context.model, context.model.file.outputs[context.entry.name]
    sink = _sink(model, context.entry.name, all_rows)
    yield OutputTarget(
        sink, sink.state() if output.upserts and model.sources[output.source].is_sliced else AssetState(), writes
    )


def _sink(model: Model, name: str, rows_of: Callable[[str], OutputRows]) -> Sink:
    if not model.file.outputs[name].to_table:
        return FileSink(model, name)
    from graph_etl.outputs.sql.table import TableSink  # Only tables pay for SQLAlchemy.

    return TableSink(model, name, rows_of)
