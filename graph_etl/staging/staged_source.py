"""A source's typed rows in the workspace, read once however many assets use them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.model.faults import Place
from graph_etl.model.sources import Source
from graph_etl.sources.headers import matches
from graph_etl.sources.reader import Request, Spellings, locate
from graph_etl.sources.typed import TypedRows, TypedSource
from graph_etl.staging import sql
from graph_etl.staging.relation import Relation
from graph_etl.staging.window import NO_PARTITION
from graph_etl.staging.workspace import Workspace
from graph_etl.values.types import STRING, ValueType

_FLAWS = pa.schema([("row", pa.int64()), ("reason", pa.string()), ("fields", pa.string())])


@dataclass(eq=False)
class StagedSource:
    """`rows` has `row`, `origin`, `line`, `partition_no`, `reason`, `fields`, `c0`, `c1`..."""

    request: Request
    rows: Relation = field(default_factory=lambda: Relation("", ()))
    kinds: dict[str, ValueType] = field(default_factory=dict)
    header: list[str] = field(default_factory=list)
    origins: list[str] = field(default_factory=list)
    partitions: list[str] = field(default_factory=list)
    primary_key: set[str] = field(default_factory=set)
    filled: set[str] = field(default_factory=set)
    padded: set[str] = field(default_factory=set)
    spellings: Spellings = field(default_factory=dict)
    is_partial: bool = False  # Whether the source may have rows in its partitions that were not read.
    has_lines: bool = False
    unpartitioned: int = 0
    dropped: int = 0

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

    def column(self, name: str) -> str:
        """The staged name of a column."""
        return f"c{list(self.kinds).index(name)}"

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
    staged = StagedSource(request)
    flaws = workspace.store("flaws", [_FLAWS.empty_table()])
    batches = _flaws_set_aside(typed.batches(advance), lambda found: workspace.append(flaws, found))
    table = workspace.store("source", _batches(typed, batches, staged))
    reader, staged.kinds = typed.reader, typed.kinds
    staged.header = [*staged.kinds, *reader.unread_columns]
    staged.partitions = typed.partitions if request.source.is_split else list(partitions)
    staged.has_lines, staged.unpartitioned = reader.has_lines, reader.unpartitioned
    staged.dropped, staged.spellings = typed.dropped, typed.spellings
    staged.is_partial = reader.is_bounded or request.source.is_split
    found = matches(reader.primary_key, staged.kinds)
    staged.primary_key = set(found) if set(found.values()) == set(reader.primary_key) else set()
    rows = table.with_columns(row="rowid", reason="NULL::VARCHAR", fields="NULL::VARCHAR")
    if workspace.count(flaws):
        rows = table.with_columns(row="rowid").join(flaws, ["row"], "LEFT")
    staged.rows = rows.with_columns(**_placed(staged))
    return staged


def _flaws_set_aside(batches: Iterable[TypedRows], save: Callable[[pa.Table], None]) -> Iterator[TypedRows]:
    """Few rows are invalid, so the others get no room for a reason."""
    first = 0
    for rows in batches:
        if rows.reasons.null_count < len(rows.lines):
            found = pa.table([pa.arange(first, first + len(rows.lines)), rows.reasons, rows.fields], schema=_FLAWS)
            save(found.filter(rows.reasons.is_valid()))
        first += len(rows.lines)
        yield rows


def _batches(typed: TypedSource, batches: Iterable[TypedRows], staged: StagedSource) -> Iterator[pa.Table]:
    request, partition = typed.request, typed.request.source.partition
    turns = {key: number for number, key in enumerate(partition.keys())} if typed.partitions and partition else {}
    keys = {name for _, each in request.model.mappings_of(request.name) for name in each.identity_columns}
    for rows in batches:
        if staged.origins[-1:] != [rows.origin]:
            staged.origins.append(rows.origin)
        for name, values in zip(rows.table.column_names, rows.table.columns, strict=True):
            if values.null_count < len(values):
                staged.filled.add(name)
            if name in keys and typed.reader.ignores_spaces and _is_padded(values):
                staged.padded.add(name)
        constants = {"origin": len(staged.origins) - 1, "partition_no": turns.get(rows.partition or "", NO_PARTITION)}
        columns = {name: pa.repeat(pa.scalar(value, pa.int32()), len(rows.lines)) for name, value in constants.items()}
        columns |= {f"c{number}": values for number, values in enumerate(rows.table.columns)}
        yield pa.table({"line": rows.lines, **columns})


def _is_padded(values: pa.ChunkedArray) -> bool:
    return values.type == STRING.arrow and not pc.utf8_trim_whitespace(values).equals(values)


def _placed(staged: StagedSource) -> dict[str, str]:
    """SQL that sets each row's partition from its column."""
    request, partition = staged.request, staged.request.source.partition
    if not partition or partition.column not in staged.kinds:
        return {}
    try:
        number = sql.partition_number(staged.column(partition.column), staged.kinds[partition.column], partition)
    except ValueError as error:
        if partition.column in staged.filled:
            raise request.model.error((*request.place, "partition"), str(error)) from None
        number = "NULL::INTEGER"  # With no value to go by, the column has no type.
    if not request.source.is_split:
        return {"partition_no": number}
    stray = sql.constant(f"{partition.column} lies outside the partition that its file is for.")
    return {"reason": f"coalesce(reason, CASE WHEN {number} IS DISTINCT FROM partition_no THEN {stray} END)"}
