"""One mapping with its staged source, and the rows of that source that a run looks at."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from graph_etl.graph.names import is_ours
from graph_etl.model.faults import ModelError, Place
from graph_etl.model.mappings import Mapping
from graph_etl.model.model import Model
from graph_etl.model.nesting import item_column, order_column
from graph_etl.sources.reader import Spellings
from graph_etl.staging import sql
from graph_etl.staging.staged_source import StagedSource
from graph_etl.staging.window import NOT_PARTITIONED, Slice, partition_numbers
from graph_etl.values.types import FLOAT, INTEGER, ValueType


@dataclass(frozen=True, eq=False)
class MappingInput:
    """A mapping and the rows that it is applied to. `picking.py` explains the role of the rows outside `slice`."""

    model: Model
    place: Place
    mapping: Mapping
    source: StagedSource
    number: int = 0  # Where mappings disagree, the higher number wins.
    tier: int = 0  # Neighbouring mappings of one source share a tier, within which the newer row wins first.
    latest_ranks: tuple[bool, ...] = (False,)  # For each asset up to this one: whether all its mappings have `latest`.
    slice: Slice = field(default_factory=Slice)
    loaded_partitions: tuple[str, ...] = ()
    picks_all: bool = False  # Whether even the entities that have no row in the slice are looked at.
    earlier_columns: tuple[str, ...] = ()
    earlier_spellings: Spellings = field(default_factory=dict)
    borrowed: frozenset[str] | None = None  # For another asset's mapping: the properties that this asset gives too.
    first_read: StagedSource | None = None  # What the slice came from, if `source` was then read for more rows.

    @property
    def is_borrowed(self) -> bool:
        """Whether the mapping is another asset's, which is read only to see whose value wins."""
        return self.borrowed is not None

    @property
    def is_slice(self) -> bool:
        """Whether the source may have rows outside the slice."""
        return self.is_borrowed or not self.slice.is_all_of(self.source.settings)

    @property
    def looks_for_missing(self) -> bool:
        """Whether the mapping has `delete: missing`, and no watermark keeps this run from seeing what is missing."""
        return self.mapping.deletes_missing and self.slice.since is None

    @property
    def partitions(self) -> list[str]:
        """The slice's partitions, less those that lack a file."""
        found = set(self.source.partitions)
        return [key for key in self.slice.partitions if key in found]

    @property
    def fields(self) -> dict[str, str]:
        """Each property beside the key, and its column."""
        return {
            name: column for name, column in self.mapping.fields(self.source.own_columns).items() if self._gives(name)
        }

    @property
    def is_sparse(self) -> bool:
        """Whether the source may have columns that the rows which were read do not show."""
        settings = self.source.settings
        return settings.kind in ("json", "kafka", "http") or (settings.is_split and self.source.is_partial)

    @property
    def constants(self) -> dict[str, str | None]:
        """The properties that no column gives: those of `scope`, and as None the columns that `all` finds absent."""
        earlier = (
            self.mapping.fields(self.earlier_columns) if self.is_sparse and self.mapping.properties is None else {}
        )
        constants, given = dict.fromkeys(earlier) | self.mapping.scope, {*self.fields, *self.mapping.key}
        return {name: value for name, value in constants.items() if name not in given and self._gives(name)}

    @property
    def counted_in_sql(self) -> str:
        """SQL for the partition number that a row of the slice is counted under. It is NULL for the other rows."""
        if self.is_borrowed:
            return "NULL::INTEGER"
        tests = [f"(partition_no IS NULL OR {self._in_partitions_sql(self.slice.partitions)})"]
        tests += ["is_new"] if self.source.topic else []
        cursor = self.source.settings.cursor
        if cursor and self.slice.since is not None and cursor.column in self.source.filled:
            is_new = f"coalesce({self.source.ordered(cursor.column)} >= {sql.constant(self.slice.since)}, true)"
            is_unmarked = self._in_partitions_sql(self.slice.unmarked) if self.slice.unmarked else "false"
            tests.append(sql.some([is_new, is_unmarked]))
        return f"CASE WHEN {sql.every(tests)} THEN coalesce(partition_no, {NOT_PARTITIONED}) END"

    @property
    def is_loaded_sql(self) -> str:
        """SQL for whether this run or an earlier one loads a row's partition."""
        return self._in_partitions_sql([*self.slice.partitions, *self.loaded_partitions])

    @property
    def cursor_value_sql(self) -> str:
        """SQL for a row's cursor as a number, or NULL."""
        if self.source.topic:
            return "message_order"
        cursor = self.source.settings.cursor
        if cursor and cursor.column in self.source.filled:
            kind, value = self.source.kinds[cursor.column], self.source.ordered(cursor.column)
            if kind in (INTEGER, FLOAT):
                return value
            if kind.scalar in sql.MOMENTS and not kind.is_list:
                return f"epoch_us({value})"
        return "NULL::BIGINT"

    @property
    def item_order(self) -> str | None:
        """The staged column that numbers the items of the innermost exploded list of objects, if there is one."""
        hidden = (order_column(path) for path in reversed(self.mapping.explode))
        return next((self.source.column(name) for name in hidden if name in self.source.kinds), None)

    def kind(self, column: str) -> ValueType:
        """A column's type, once a list is exploded."""
        kinds = self.source.kinds
        return kinds.get(item_column(column), kinds[column].item) if column in self.mapping.explode else kinds[column]

    def stored_as(self, column: str | None) -> str | None:
        """The property that holds a column."""
        return next((name for name, given in (self.mapping.key | self.fields).items() if given == column), None)

    def error(self, cause: str, *keys: str) -> ModelError:
        """A fault of the model that only the data showed, at some keys under the mapping."""
        return self.model.error((*self.place, *keys), cause)

    def _in_partitions_sql(self, keys: Iterable[str]) -> str:
        scheme = self.source.settings.partition
        return sql.among("partition_no", partition_numbers(scheme, keys)) if scheme else "true"

    def _gives(self, name: str) -> bool:
        return not is_ours(name) and (self.borrowed is None or name in self.borrowed)
