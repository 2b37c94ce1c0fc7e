"""The interface of a reader: the request that it gets, and the batches and the result that it gives."""

import datetime as dt
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple, Self

import pyarrow as pa

from graph_etl.errors import GraphEtlError
from graph_etl.graph.connection import Graph
from graph_etl.model import mappings as model_mappings
from graph_etl.model.faults import Fault, Locator, ModelError, Place
from graph_etl.model.fields import Constant, constant_of
from graph_etl.model.model import Model
from graph_etl.model.nesting import Nesting
from graph_etl.model.slices import PLACEHOLDER
from graph_etl.model.sources import KINDS, Database, Source
from graph_etl.sources.limits import FIRST_BATCH_ROWS, batch_rows
from graph_etl.sources.topics import Position, TopicRead

# For each column: its inferred type, and its decimal mark or whether `day` or `month` comes first.
# Either is '' where nothing had to be inferred.
Spellings = dict[str, tuple[str, str]]
FaultCode = Literal["bad_value", "malformed_row", "short_row", "error_cell", "uncalculated_formula", "no_partition"]


class RowFault(NamedTuple):
    """One thing that is wrong with a row. Code decides by `code` and `column`; `cause` is only for people."""

    code: FaultCode
    cause: str
    column: str | None = None
    value: str | None = None  # The error in a spreadsheet's cell, such as #N/A.

    def __str__(self) -> str:
        return self.cause if self.column is None else f"{self.column} {self.cause}"


class InvalidRow(NamedTuple):
    """A row that cannot be loaded, with its fields as they were read."""

    line: int
    faults: list[RowFault]
    fields: dict[str, object]

    @property
    def reason(self) -> str:
        """All the row's faults, as messages and the rejects file give them."""
        return " ".join(map(str, self.faults))


@dataclass(frozen=True)
class Rows:
    """A batch of untyped rows. `origin` names their file, URL or table in messages, so it must hold no secret."""

    origin: str
    table: pa.Table
    lines: pa.Array  # Each row's line or number in `origin`.
    # The source type of columns whose Arrow type does not show it, such as text that is a `decimal` or a `list:date`.
    types: dict[str, str] = field(default_factory=dict)
    invalid: list[InvalidRow] = field(default_factory=list)  # These are not in `table`.
    partition: str | None = None
    # The types that columns take unless the model gives one, where values may arrive as another, as in SQLite.
    default_types: Mapping[str, str] = field(default_factory=dict)
    # Columns of dicts and lists that stay objects, for paths to read. `table` has nulls in their place.
    nested: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    # Once paths are read: how many lists each path's values lie in, and by row why some could not be read.
    depths: Mapping[str, int] = field(default_factory=dict)
    path_faults: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    messages: pa.Table | None = None  # From a topic: `topics.NOTES` for each row, and then for each of `invalid`.

    def where(self, keep: pa.Array) -> Self:
        """The batch with only the valid rows that a mask selects."""
        nested = {name: list(compress(values, keep.to_pylist())) for name, values in self.nested.items()}
        return replace(self, table=self.table.filter(keep), lines=self.lines.filter(keep), nested=nested)


class PassedOver(NamedTuple):
    """A sentence about a line that is not read as a row. `may_be_row` says that data could look the same."""

    sentence: str
    may_be_row: bool


@dataclass(frozen=True)
class ReadResult:
    """What a reader learned about its source as a whole."""

    primary_key: tuple[str, ...] = ()
    unread_columns: Sequence[str] = ()  # Columns that the source has and the request did not need.
    unpartitioned: int = 0  # Rows in no partition that were counted but not read.
    is_bounded: bool = False  # Whether rows outside the request's bounds were left out.
    whole_keys: Sequence[tuple[str, ...]] = ()  # If so: the columns by which a row in the bounds has all its peers.
    suggests_decimal_comma: bool = False  # Whether the separator or any column suggests that 1.234 may mean 1234.
    passed_over: Mapping[str, PassedOver] = field(default_factory=dict)  # The first line of each kind, such as a title.
    topic: TopicRead | None = None


class SourceNotFound(GraphEtlError):
    """No file or page has the source's name."""


class EmptyFile(GraphEtlError):
    """A file has no content, not even a header."""


class WrongEncoding(GraphEtlError):
    """A file is not text in the source's `encoding`."""


class UnclearLayout(GraphEtlError):
    """A file could be read in two ways. `settings` are the source's keys for the likelier way."""

    def __init__(self, cause: str, fix: str, **settings: Any) -> None:
        super().__init__(f"{cause} {fix}")
        self.cause, self.settings = cause, settings


class DuplicateColumn(GraphEtlError):
    """Two columns have the same name and different values."""


@dataclass(frozen=True)
class Bounds:
    """A filter on a column: from `low` up to but without `high`, or among `values`. Times are naive, in UTC."""

    column: str
    low: dt.datetime | int | float | None = None
    high: dt.datetime | None = None
    values: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Changes:
    """The rows that a transform is to get: those within any of `bounds`, or in the files of `partitions`.

    It also gets the other rows that agree with one of those in the columns of any of `keys`.
    """

    bounds: tuple[Bounds, ...]
    partitions: tuple[str, ...] = ()
    keys: tuple[tuple[str, ...], ...] = ()


@dataclass(frozen=True)
class Request:
    """All that a reader needs to know of the model and of the run.

    A reader may leave out the rows whose value is not null and lies outside all `bounds`. If it does, and
    `all_partitions` is given, it reports the first rows outside those with `no_partition_fault`, and counts the rest in
    `ReadResult.unpartitioned`.
    """

    name: str
    source: Source
    place: Place  # Where the source is declared, or else first used.
    locator: Locator
    folder: Path  # Where relative paths start.
    code_folder: Path
    databases: Mapping[str, Database]
    column_uses: Sequence[tuple[Place, str]] = ()  # Each column that the source must have, and where it is named.
    needs_all: bool = True  # Whether columns that the model does not name are loaded too.
    key_columns: frozenset[str] | None = None  # None if any column may become a key.
    order_matters: bool = False  # Whether a mapping settles conflicts by a rule, which may go by the rows' order.
    partition: str | None = None
    bounds: tuple[Bounds, ...] = ()
    all_partitions: Bounds | None = None
    changes: Changes | None = None
    graph: Callable[[], Graph] | None = None
    upstream: Mapping[str, Any] = field(default_factory=dict)
    spellings: Spellings = field(default_factory=dict)  # Of the source's other rows, when only some are read.
    query_result: Callable[[], Iterable[Rows]] | None = None  # Runs the query of a `sql` source.
    position: Position | None = None
    first_topic_read: TopicRead | None = None  # The run's first read of this source, whose ends hold for all.
    nesting: Nesting = field(default_factory=Nesting)
    constants: Sequence[tuple[Place, Constant]] = ()
    data_url: str | None = field(default=None, repr=False)  # What stands before each path that was relative.

    @classmethod
    def of(cls, model: Model, name: str) -> Self:
        """The request for all the rows of one of a model's sources."""
        source, mappings = model.sources[name], [mapping for _, mapping in model.mappings_of(name)]
        place = _place(model, name)
        uses = _column_uses(model, name, place)
        return cls(
            name,
            source,
            place,
            model.locator,
            model.folder,
            model.code_folder,
            model.databases,
            column_uses=[(at, column) for at, column in uses if not constant_of(column)],
            needs_all=model.is_queried(name) or any(mapping.properties is None for mapping in mappings),
            key_columns=frozenset(column for mapping in mappings for column in _key_columns(mapping)),
            order_matters=any(mapping.on_conflict.rule != "fail" for mapping in mappings),
            data_url=model.data_url,
            nesting=Nesting.of(source, place, list(model.mappings_of(name))),
            constants=[(at, constant) for at, column in uses if (constant := constant_of(column))],
        )

    @property
    def columns(self) -> list[str]:
        """The names of the columns that the source must have."""
        return list(dict.fromkeys(name for _, name in self.column_uses))

    @property
    def keeps_nested(self) -> bool:
        """Whether a reader should leave dicts and lists as they are, since paths may read them. See `Rows.nested`."""
        return not self.source.transform and any("." in name for name in self.columns)

    def with_partition(self, location: str, escape: Callable[[str], str]) -> str:
        """A path or URL with the partition's key filled in, escaped so that the key stays one name."""
        return location if self.partition is None else location.replace(PLACEHOLDER, escape(self.partition))

    def error(self, place: Place, cause: str) -> ModelError:
        """The error for a fault in the model that only showed once the source was read."""
        return ModelError(self.locator, [Fault(place, cause)])


def probe(
    name: str,
    source: Mapping[str, Any],
    columns: Iterable[str] | None = None,
    databases: Mapping[str, Database] | None = None,
) -> Request:
    """A request for some columns of a source, or for all, while `init` has no model yet."""
    settings, place = Source.model_validate(source), ("sources", name)
    uses: list[tuple[Place, str]] = [((*place, "columns", column), column) for column in settings.columns]
    uses += [((*place, "properties"), column) for column in columns or ()]
    here = Path.cwd()
    return Request(name, settings, place, Locator("init"), here, here, databases or {}, uses, columns is None)


def _place(model: Model, name: str) -> Place:
    if name in model.file.sources:
        return "sources", name
    mapped: Iterator[Place] = ((*start, "source") for start, _ in model.mappings_of(name))
    queries = (("sources", other, "sql") for other in model.sources if name in model.tables_of(other).values())
    return next(chain(mapped, queries))


def _key_columns(mapping: model_mappings.Mapping) -> list[str]:
    """The columns of a mapping's keys and ends, and of its `unique` properties, which are read in the same way."""
    fields = mapping.fields(mapping.unique_properties)
    return [*mapping.identity_columns, *(fields[name] for name in mapping.unique_properties if name in fields)]


def _column_uses(model: Model, name: str, place: Place) -> list[tuple[Place, str]]:
    source = model.sources[name]
    derived = {point for point, column in source.columns.items() if column.latitude} | {source.row_number}
    uses: list[tuple[Place, str]] = [
        ((*place, "columns", declared), part)
        for declared, column in source.columns.items()
        for part in (column.latitude or declared, column.longitude or declared)
    ]
    for key, setting in (("partition", source.partition), ("cursor", source.cursor)):
        uses += [((*place, key), setting.column)] if setting and setting.column else []
    uses += (
        [((*place, "kafka", "encodings", column), column) for column in source.kafka.encodings] if source.kafka else []
    )
    for start, mapping in model.mappings_of(name):
        uses += [((*start, key), column) for key, columns in mapping.named_columns().items() for column in columns]
    return [(where, column) for where, column in uses if column not in derived]


class Reader(ABC):
    """Reads one kind of source. A reader keeps no state: what it learns is the result of `read`."""

    has_lines = False  # Whether `Rows.lines` are lines of a file, and not row numbers.
    has_header = True  # Whether each batch has all the columns, and not only those that its rows use.
    ignores_spaces = False  # Whether spaces around a key are only layout, as in CSV and Excel.

    def __init__(self, request: Request) -> None:
        self.request, self.source = request, request.source

    def header(self) -> list[str] | None:
        """The column names as `headers.column_names` gives them, if they can be had without reading the rows."""
        return None

    @abstractmethod
    def read(self) -> Generator[Rows, None, ReadResult | None]:
        """Yield at least one batch, each of bounded size. Then return what was learned, if anything."""


def no_partition_fault(column: str | None) -> RowFault:
    """The fault of a row that lies in no partition. Such a row is counted as filtered, and not as invalid."""
    return RowFault("no_partition", "puts the row in no partition.", column)


def numbered(first: int, rows: int) -> pa.Array:
    """Consecutive line or row numbers."""
    return pa.arange(first, first + rows)


def in_batches(fetch: Callable[[int], Sequence[Any]], as_rows: Callable[[Any, pa.Array], Rows]) -> Iterator[Rows]:
    """Fetch a result as at least one batch of numbered rows. The width of the rows so far sets each batch's size."""
    first, size = 1, FIRST_BATCH_ROWS
    while (records := fetch(size)) or first == 1:
        yield (rows := as_rows(records, numbered(first, len(records))))
        first, size = first + (len(records) or 1), batch_rows(len(records), rows.table.nbytes)


def locate(origin: str, line: int, has_lines: bool) -> str:
    """A row's place as messages give it. An origin that ends with () is a function's result, which has no lines."""
    if not has_lines and re.fullmatch(r"[\w.-]+ partition \d+", origin):
        return f"{origin} offset {line}"
    return f"{origin}:{line}" if has_lines and not origin.endswith("()") else f"{origin} row {line}"


def open_reader(request: Request) -> Reader:
    """Make the reader for a request's kind of source. No file or connection is opened yet."""
    # Imported by name, so that a model pays only for the libraries that it uses.
    origin = KINDS[request.source.kind]
    try:
        reader: type[Reader] = resolve_name(f"{__package__}.{origin.reader}")
    except ImportError as error:
        if not origin.extra:
            raise
        fix = f"Install graph-etl with its [{origin.extra}] extra."
        raise GraphEtlError(f"The source {request.name} needs the package {error.name}. {fix}") from None
    return reader(request)
