"""One mapping with its staged source, and the rows of that source that a run looks at."""

from dataclasses import dataclass, field
from typing import Any

from graph_etl.graph.names import is_ours
from graph_etl.graph.values import FLOAT, INTEGER, Kind
from graph_etl.load import sql
from graph_etl.load.staging import StagedSource
from graph_etl.load.window import NO_PARTITION, Slice, numbers
from graph_etl.model.faults import Place
from graph_etl.model.mappings import Mapping
from graph_etl.model.sources import Source


@dataclass(frozen=True, eq=False)
class Feed:
    """A mapping and the rows that it is applied to. See `picking.py` for the role of the rows outside `slice`."""

    number: int  # Where mappings disagree, the higher number wins.
    place: Place
    mapping: Mapping
    source: StagedSource
    tier: int = 0  # Neighbouring mappings of one source share a tier, within which the newer row wins.
    slice: Slice = field(default_factory=Slice)
    loaded_partitions: tuple[str, ...] = ()
    picks_all: bool = False  # Whether even the entities that have no row in the slice are looked at.
    earlier_columns: tuple[str, ...] = ()
    lent: frozenset[str] | None = None  # For another asset's mapping: the properties that it shares with this asset.
    first_read: StagedSource | None = None  # What the slice was read from, if `source` was then read again by key.

    @property
    def settings(self) -> Source:
        """The source as the model declares it."""
        return self.source.request.source

    @property
    def since(self) -> Any:
        """The lowest cursor value in the slice, or None if the cursor leaves out nothing."""
        return self.slice.since

    @property
    def is_slice(self) -> bool:
        """Whether the source may have rows outside the slice."""
        return self.lent is not None or not self.slice.is_all_of(self.settings)

    @property
    def partitions(self) -> list[str]:
        """The slice's partitions, less those that lack a file."""
        found = set(self.source.partitions)
        return [key for key in self.slice.partitions if key in found]

    @property
    def fields(self) -> dict[str, str]:
        """Each property beside the key, and its column."""
        fields = self.mapping.fields(self.source.kinds)
        return {name: column for name, column in fields.items() if self._gives(name)}

    @property
    def stamps(self) -> dict[str, str | None]:
        """The properties that no column gives: those of `scope`, and as None the columns that `all` finds absent."""
        is_sparse = self.settings.kind in ("json", "http") or (self.settings.is_split and self.source.is_partial)
        earlier = self.mapping.fields(self.earlier_columns) if is_sparse and self.mapping.properties is None else {}
        constants = dict.fromkeys(earlier) | self.mapping.scope
        given = {*self.fields, *self.mapping.key}
        return {name: value for name, value in constants.items() if name not in given and self._gives(name)}

    @property
    def part_sql(self) -> str:
        """SQL for the partition that a row of the slice is counted under. It is NULL for the other rows."""
        if self.lent is not None:
            return "NULL::INTEGER"
        tests = [sql.some(["turn IS NULL", self.in_partitions_sql(self.slice.partitions)])]
        if (cursor := self.settings.cursor) and self.since is not None and cursor.column in self.source.filled:
            is_new = f"coalesce({self.source.ordered(cursor.column)} >= {sql.constant(self.since)}, true)"
            tests.append(
                sql.some([is_new, *([self.in_partitions_sql(self.slice.unmarked)] if self.slice.unmarked else [])])
            )
        return f"CASE WHEN {sql.every(tests)} THEN coalesce(turn, {NO_PARTITION}) END"

    @property
    def version_sql(self) -> str:
        """SQL for a row's cursor as a number, or NULL."""
        cursor = self.settings.cursor
        if cursor and cursor.column in self.source.filled:
            kind, value = self.source.kinds[cursor.column], self.source.ordered(cursor.column)
            if kind in (INTEGER, FLOAT):
                return value
            if kind.scalar in sql.MOMENTS and not kind.is_list:
                return f"epoch_us({value})"
        return "NULL::BIGINT"

    def in_partitions_sql(self, keys: tuple[str, ...]) -> str:
        """SQL for whether a row lies in one of these partitions. True for a source without partitions."""
        return sql.among("turn", numbers(self.settings.partition, keys)) if self.settings.partition else "true"

    def kind(self, column: str) -> Kind:
        """A column's kind, once a list is exploded."""
        kind = self.source.kinds[column]
        return kind.item if column == self.mapping.explode else kind

    def stored_as(self, column: str | None) -> str | None:
        """The property that holds a column."""
        return next((name for name, each in (self.mapping.key | self.fields).items() if each == column), None)

    def _gives(self, name: str) -> bool:
        return not is_ours(name) and (self.lent is None or name in self.lent)
