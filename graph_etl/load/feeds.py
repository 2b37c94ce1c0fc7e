"""Gives each mapping its staged source, reading a source once for all that need the same rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from graph_etl.errors import GraphEtlError
from graph_etl.graph.connection import Graph
from graph_etl.graph.state_format import AssetState
from graph_etl.load.cursors import since
from graph_etl.load.layout import Feed
from graph_etl.load.staging import StagedSource, stage_source
from graph_etl.load.window import Window, bounds
from graph_etl.load.workspace import Workspace
from graph_etl.model.model import Entry, Model
from graph_etl.sources.reader import Bounds, Request


@dataclass
class Sources:
    """The staged sources of one run. `upstream` has the values of other Dagster assets, by source name."""

    model: Model
    workspace: Workspace
    graph: Callable[[], Graph]
    advance: Callable[[int], None] = lambda _: None
    upstream: dict[str, Any] = field(default_factory=dict)
    _staged: dict[tuple[str, tuple[str, ...], Any], StagedSource | GraphEtlError] = field(default_factory=dict)

    def feeds(self, entry: Entry, window: Window, state: AssetState) -> list[Feed]:
        """One for each mapping of an entry."""
        feeds = []
        for number, (place, mapping) in enumerate(zip(entry.places, entry.mappings, strict=True)):
            partition = self.model.source_of(mapping).partition
            is_backfill = bool(partition and window.partitions is not None)
            low = None if window.full or is_backfill else since(self.model, mapping, state)
            is_slice = low is not None or bool(partition and len(window.keys(partition)) < partition.count())
            source, earlier = self.staged(str(mapping.source), window, low), state.columns.get(str(mapping.source), ())
            feeds.append(Feed(number, place, mapping, source, low, is_slice, tuple(earlier)))
        return feeds

    def staged(self, name: str, window: Window, low: Any = None) -> StagedSource:
        """At least the rows of a window whose cursor is `low` or more. A failure is not tried again."""
        source = self.model.sources[name]
        keys = (*window.keys(source.partition), *window.rivals) if source.partition else ()
        low = low if source.database_name else None  # Only a database can leave rows out.
        lows = [each[2] for each in self._staged if each[:2] == (name, keys)]
        low = next((each for each in lows if each is None or (low is not None and each <= low)), low)
        if (name, keys, low) not in self._staged:
            try:
                request = self._request(name, list(keys), low)
                self._staged[name, keys, low] = stage_source(self.workspace, request, keys, self.advance)
            except GraphEtlError as error:
                self._staged[name, keys, low] = error
        staged = self._staged[name, keys, low]
        if isinstance(staged, GraphEtlError):
            raise staged
        return staged

    def _request(self, name: str, keys: list[str], low: Any) -> Request:
        request = Request(self.model, name, graph=self.graph, upstream=self.upstream)
        partition, cursor = request.source.partition, request.source.cursor
        if cursor and low is not None:
            return replace(request, bounds=Bounds(cursor.column, low))
        deletes = any(mapping.deletes_missing for _, mapping in self.model.mappings_of(name))
        # To see that a key is not missing, a read of all partitions takes the rows in none too.
        if partition and not request.source.is_split and not (deletes and len(keys) == partition.count()):
            return replace(request, bounds=bounds(partition, keys), all_partitions=bounds(partition, partition.keys()))
        return request
