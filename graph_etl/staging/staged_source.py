"""Stages a source's typed rows in the workspace."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.model.columns import Column
from graph_etl.model.faults import Place
from graph_etl.model.kafka import MESSAGE_COLUMNS
from graph_etl.model.sources import Source
from graph_etl.sources.constants import typed_constant
from graph_etl.sources.headers import match_columns
from graph_etl.sources.nested.items import Items, innermost
from graph_etl.sources.reader import PassedOver, Request, Spellings, locate
from graph_etl.sources.topics import TopicRead
from graph_etl.sources.typed import TypedRows, TypedSource
from graph_etl.staging import sql
from graph_etl.staging.relation import Relation
from graph_etl.staging.vector_store import VectorStore
from graph_etl.staging.window import NOT_PARTITIONED, Slice
from graph_etl.staging.workspace import Workspace
from graph_etl.values.source_types import text_of
from graph_etl.values.types import STRING, ValueType

# The columns that only an invalid row fills. `reason` tells all its faults, and the `fault_` columns are its first.
_FAULT_COLUMNS = ("reason", "fields", "fault_code", "fault_cause", "fault_column", "fault_value")
_INVALID_ROWS = pa.schema([("row", pa.int64()), *((name, pa.string()) for name in _FAULT_COLUMNS)])


@dataclass(frozen=True, eq=False)
class StagedSource:
    """A source's typed rows in the workspace, and what reading them showed.

    `rows` has `row`, `origin`, `line`, `partition_no`, the `_FAULT_COLUMNS`, `c0`, `c1`..., and a topic's `NOTES`.
    """

    request: Request
    rows: Relation
    kinds: dict[str, ValueType]
    lists: dict[str, tuple[str, ...]]  # For each path, constant and hidden column: the exploded lists around it.
    header: list[str]  # All the source's columns, also those that were not read.
    origins: list[str]  # The files, URLs or tables that the column `origin` numbers.
    partitions: list[str]
    primary_key: set[str]
    whole_keys: list[set[str]]  # The columns by which a partial read has all the rows of each entity in its slice.
    filled: set[str]  # The columns that have a value in some row.
    padded: set[str]  # The key columns that have spaces to trim.
    spellings: Spellings
    is_partial: bool  # Whether the source may have rows in its partitions that were not read.
    has_lines: bool
    suggests_decimal_comma: bool
    unpartitioned: int  # Rows in no partition that were counted but not read.
    dropped: int  # Rows that the transform took out.
    passed_over: Sequence[PassedOver]  # The first line of each kind that was not read as a row.
    topic: TopicRead | None
    invalid: int  # Rows that could not be read or typed.
    upstream: Sequence[StagedSource] = ()  # All that a `sql` source read, directly or through others.

    @property
    def name(self) -> str:
        """The source's name in the model."""
        return self.request.name

    @property
    def settings(self) -> Source:
        """The source as the model declares it."""
        return self.request.source

    @property
    def model_place(self) -> Place:
        """Where the model declares the source, for errors."""
        return self.request.place

    @property
    def own_columns(self) -> list[str]:
        """The columns that `properties: all` stands for, which no mapping's paths and constants add to."""
        return [name for name in self.kinds if name not in self.lists and not (self.topic and name in MESSAGE_COLUMNS)]

    @property
    def absent(self) -> set[str]:
        """After a read of all partitions: those that have no file."""
        return set(Slice.all_of(self.settings).partitions) - set(self.partitions)

    def column(self, name: str) -> str:
        """The staged name of a column."""
        return _staged_name(self.kinds, name)

    def ordered(self, name: str) -> str:
        """A column in the form that sorts and compares."""
        return sql.ordered(self.column(name), self.kinds[name])

    def place(self, origin: int, line: int) -> str:
        """A row's place as messages give it."""
        return locate(self.origins[origin], line, self.has_lines)


def stage_source(
    workspace: Workspace, request: Request, partitions: Sequence[str], advance: Callable[[int], None]
) -> StagedSource:
    """Read a source into the workspace. `partitions` matter if each has a path of its own."""
    typed = TypedSource(request, partitions if request.source.is_split else ())
    invalid = workspace.store("invalid", [_INVALID_ROWS.empty_table()])
    stager = _Stager(typed, lambda rows: workspace.append(invalid, rows), workspace.database.vectors)
    table = workspace.store("source", map(stager.table, typed.batches(advance)))
    rows = table.with_columns(row="rowid")
    if invalid_count := workspace.count(invalid):
        rows = rows.join(invalid, ["row"], "LEFT")
    else:
        rows = rows.with_columns(**dict.fromkeys(_FAULT_COLUMNS, "NULL::VARCHAR"))
    constants = {constant.column: typed_constant(constant) for _, constant in request.constants}
    result, kinds = typed.result, typed.kinds | {name: kind for name, (kind, _) in constants.items()}
    lists = typed.lists | dict.fromkeys(constants, ())
    values = {
        _staged_name(kinds, name): f"coalesce({sql.constant(value)}, {sql.null(kind)})"  # The NULL gives the type.
        for name, (kind, value) in constants.items()
    }
    header = dict.fromkeys([*kinds, *result.unread_columns, *typed.paths.unread])
    key = match_columns(result.primary_key, kinds)
    return StagedSource(
        request=request,
        rows=rows.with_columns(**_partition_sql(request, kinds, stager.filled), **values),
        kinds=kinds,
        lists=lists,
        header=[name for name in header if name not in lists and not (result.topic and name in MESSAGE_COLUMNS)],
        origins=stager.origins,
        partitions=typed.partitions if request.source.is_split else list(partitions),
        primary_key=set(key) if set(key.values()) == set(result.primary_key) else set(),
        whole_keys=list(map(set, result.whole_keys)),
        filled=stager.filled.union(constants if stager.count else ()),
        padded=stager.padded,
        spellings=typed.spellings,
        is_partial=result.is_bounded or (request.source.is_split and not request.changes),
        has_lines=typed.reader.has_lines,
        suggests_decimal_comma=result.suggests_decimal_comma,
        unpartitioned=result.unpartitioned,
        dropped=typed.dropped,
        invalid=invalid_count,
        passed_over=list(result.passed_over.values()),
        topic=result.topic,
    )


class _Stager:
    """Turns typed batches into the staged table's, and notes their origins and which columns are filled or padded.

    Few rows are invalid, so their faults go to a table of their own, through `save_invalid`.
    """

    def __init__(self, typed: TypedSource, save_invalid: Callable[[pa.Table], None], vectors: VectorStore) -> None:
        self._vectors = vectors
        self.origins, self.filled, self.padded = list[str](), set[str](), set[str]()
        self._typed, self._save_invalid, self.count = typed, save_invalid, 0
        partition = typed.request.source.partition
        self._numbers = {key: n for n, key in enumerate(partition.keys())} if typed.partitions and partition else {}

    def table(self, rows: TypedRows) -> pa.Table:
        if rows.invalid:
            records = [
                (self.count + n, row.reason, text_of(row.fields), *row.faults[0]) for n, row in rows.invalid.items()
            ]
            self._save_invalid(pa.table(list(zip(*records, strict=True)), schema=_INVALID_ROWS))
        self.count += len(rows.lines)
        if self.origins[-1:] != [rows.origin]:
            self.origins.append(rows.origin)
        keys = self._typed.request.key_columns
        for name, column in zip(rows.table.column_names, rows.table.columns, strict=True):
            values = innermost(column, len(self._typed.lists.get(name, ())))
            if values.null_count < len(values):
                self.filled.add(name)
            if (keys is None or name in keys) and self._typed.reader.ignores_spaces and _is_padded(values):
                self.padded.add(name)
        constants = {
            "origin": len(self.origins) - 1,
            "partition_no": self._numbers.get(rows.partition or "", NOT_PARTITIONED),
        }
        columns = {name: pa.repeat(pa.scalar(value, pa.int32()), len(rows.lines)) for name, value in constants.items()}
        columns |= {
            f"c{number}": self._staged(name, rows.table[name]) for number, name in enumerate(rows.table.column_names)
        }
        if rows.messages is not None:
            columns |= dict(zip(rows.messages.column_names, rows.messages.columns, strict=True))
        return pa.table({"line": rows.lines, **columns})

    def _staged(self, name: str, column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        if not self._typed.request.source.columns.get(name, Column()).dimensions:
            return column
        return Items(column.combine_chunks(), len(self._typed.lists.get(name, ()))).mapped(self._vectors.put)


def _staged_name(kinds: dict[str, ValueType], name: str) -> str:
    return f"c{list(kinds).index(name)}"


def _is_padded(values: pa.ChunkedArray) -> bool:
    return values.type == STRING.arrow and not pc.utf8_trim_whitespace(values).equals(values)


def _partition_sql(request: Request, kinds: dict[str, ValueType], filled: set[str]) -> dict[str, str]:
    """SQL that sets each row's partition from its column, or checks that column where each partition has a file."""
    partition = request.source.partition
    if not partition or partition.column not in kinds:
        return {}
    try:
        number = sql.partition_number(_staged_name(kinds, partition.column), kinds[partition.column], partition)
    except ValueError as error:
        if partition.column in filled:
            raise request.error((*request.place, "partition"), str(error)) from None
        number = "NULL::INTEGER"  # With no value to go by, the column has no type.
    if not request.source.is_split:
        return {"partition_no": number}
    stray = sql.constant(f"{partition.column} lies outside the partition that its file is for.")
    return {"reason": f"coalesce(reason, CASE WHEN {number} IS DISTINCT FROM partition_no THEN {stray} END)"}
