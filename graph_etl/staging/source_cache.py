"""Reads each source once for all the assets of a run that need the same rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from graph_etl.errors import GraphEtlError
from graph_etl.graph.connection import Graph
from graph_etl.model.model import Model
from graph_etl.sources.reader import Bounds, Request, Spellings
from graph_etl.staging.changed_keys import changes_in
from graph_etl.staging.derived import query_rows
from graph_etl.staging.large_values import with_large_values
from graph_etl.staging.progress import Progress
from graph_etl.staging.staged_source import StagedSource, stage_source
from graph_etl.staging.stored_rows import with_stored_rows
from graph_etl.staging.window import Slice, partition_bounds
from graph_etl.staging.workspace import Workspace


class _CachedRead(NamedTuple):
    rows: Slice
    spellings: Spellings
    result: StagedSource | GraphEtlError


@dataclass
class SourceCache:
    """The staged sources of one run. `upstream` has the values of other Dagster assets, by source name."""

    model: Model
    workspace: Workspace
    graph: Callable[[], Graph]
    upstream: dict[str, Any] = field(default_factory=dict)
    _reads: dict[str, list[_CachedRead]] = field(default_factory=dict)

    def staged(self, name: str, rows: Slice, progress: Progress, spellings: Spellings | None = None) -> StagedSource:
        """At least a slice's rows. `spellings` settle what those leave open. A failed read is not retried."""
        if self.model.sources[name].kafka:
            return self._staged_topic(name, Slice(position=rows.position), progress, spellings or {})
        source, changes = self.model.sources[name], changes_in(self.model, name, rows)
        # Otherwise only a path for each partition can leave rows out.
        if not source.takes_bounds and not changes:
            rows = Slice(rows.partitions) if source.is_split else Slice.all_of(source)
        spellings = {} if rows.is_all_of(source) else spellings or {}
        reads = self._reads.setdefault(name, [])
        result = next((read.result for read in reads if _serves(read, rows, spellings)), None)
        if result is None:
            try:
                request = replace(self._request(name, rows), spellings=spellings, changes=changes)
                result = self._read(request, rows, progress)
                result = replace(result, is_partial=False) if rows.is_all_of(source) else result
            except GraphEtlError as error:
                result = error
            reads.append(_CachedRead(rows, spellings, result))
        if isinstance(result, GraphEtlError):
            raise result
        return result

    def _read(self, request: Request, rows: Slice, progress: Progress) -> StagedSource:
        """A `sql` source first has all rows of its upstream staged."""
        names = self.model.with_upstream([request.name])[1:]
        upstream = {name: self.staged(name, Slice.all_of(self.model.sources[name]), progress) for name in names}
        tables = {table: upstream[name] for table, name in self.model.tables_of(request.name).items()}
        request = replace(request, query_result=partial(query_rows, self.workspace, request, tables))
        staged = stage_source(self.workspace, request, rows.partitions, progress.advance)
        return replace(staged, upstream=list(upstream.values()))

    def _staged_topic(self, name: str, rows: Slice, progress: Progress, spellings: Spellings) -> StagedSource:
        """Only mappings at the same position share a read. A failure may be one mapping's own, and is not kept."""
        reads = self._reads.setdefault(name, [])
        staged = [(read, read.result) for read in reads if isinstance(read.result, StagedSource)]
        if found := [result for read, result in staged if (read.rows, read.spellings) == (rows, spellings)]:
            return found[0]
        first = staged[0][1].topic if staged else None
        request = replace(
            self._request(name, rows), spellings=spellings, position=rows.position, first_topic_read=first
        )
        result = stage_source(self.workspace, request, (), progress.advance)
        result = with_large_values(self.workspace, with_stored_rows(self.workspace, result))
        reads.append(_CachedRead(rows, spellings, result))
        return result

    def _request(self, name: str, rows: Slice) -> Request:
        request = replace(Request.of(self.model, name), graph=self.graph, upstream=self.upstream)
        source, partition = request.source, request.source.partition
        if source.cursor and rows.since is not None:
            unmarked = [partition_bounds(partition, rows.unmarked)] if partition and rows.unmarked else []
            return replace(request, bounds=(Bounds(source.cursor.column, rows.since), *unmarked))
        deletes = any(mapping.deletes_missing for _, mapping in self.model.mappings_of(name))
        # For a query, and to see that a key is not missing, a read of all partitions takes the rows in none too.
        takes_all = (deletes or self.model.is_queried(name)) and rows.is_all_of(source)
        if partition and not source.is_split and not takes_all:
            wanted = rows.keys or partition_bounds(partition, rows.partitions)
            return replace(request, bounds=(wanted,), all_partitions=partition_bounds(partition, partition.keys()))
        return replace(request, bounds=(rows.keys,) if rows.keys else ())


def _serves(read: _CachedRead, rows: Slice, spellings: Spellings) -> bool:
    """Whether an earlier read has all of a slice's rows: a whole read, or the same slice from an earlier cursor."""
    if isinstance(read.result, StagedSource) and not read.result.is_partial:
        return True
    is_as_early = read.rows.since is None or (rows.since is not None and read.rows.since <= rows.since)
    return is_as_early and replace(read.rows, since=rows.since) == rows and read.spellings == spellings
