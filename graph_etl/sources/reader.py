"""What each kind of source has to provide."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from graph_etl.errors import GraphEtlError
from graph_etl.graph.connection import Graph
from graph_etl.model.faults import Place
from graph_etl.model.model import Model
from graph_etl.model.slices import PLACEHOLDER
from graph_etl.model.sources import Source
from graph_etl.sources.limits import FIRST_BATCH_ROWS, batch_rows

# For each column, the type that its values showed, and their decimal mark or whether `day` or `month` comes first.
# Either is '' where the model or the values left nothing to settle.
Spellings = dict[str, tuple[str, str]]


class Refusal(NamedTuple):
    """A row that cannot be put under the header, and why."""

    line: int
    reason: str
    fields: dict[str, object]


@dataclass(frozen=True)
class Rows:
    """A batch as the source gave it.

    `lines` has each row's line or number in `origin`, which must hold no secret. `types` names the type
    of those columns whose Arrow type does not show it, such as text that is a `decimal` or a `list:date`.
    """

    origin: str
    table: pa.Table
    lines: pa.Array
    types: dict[str, str] = field(default_factory=dict)
    refused: list[Refusal] = field(default_factory=list)
    partition: str | None = None


class NothingThere(GraphEtlError):
    """No file or page has this name."""


@dataclass(frozen=True)
class Bounds:
    """Values of a column: from `low` up to but without `high`, or among `values`. Times are naive, in UTC."""

    column: str
    low: dt.datetime | int | float | None = None
    high: dt.datetime | None = None
    values: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Request:
    """A source of a model, and what the model needs of it.

    A reader may leave out the rows whose value is not null and lies outside all `bounds`. If it does, and there
    are `all_partitions`, it refuses the first that lie outside these too as `unplaced`, and counts the rest of
    them in `unpartitioned`. `spellings` are those of the source's other rows, when only some are read.
    """

    model: Model
    name: str
    partition: str | None = None
    bounds: tuple[Bounds, ...] = ()
    all_partitions: Bounds | None = None
    graph: Callable[[], Graph] | None = None
    upstream: Mapping[str, Any] = field(default_factory=dict)
    spellings: Spellings = field(default_factory=dict)

    @property
    def source(self) -> Source:
        """The source's settings."""
        return self.model.sources[self.name]

    def filled(self, location: str, escape: Callable[[str], str]) -> str:
        """A path or URL with the partition's key in it, escaped so that it stays one name."""
        return location if self.partition is None else location.replace(PLACEHOLDER, escape(self.partition))

    @property
    def place(self) -> Place:
        """Where the source is declared, or else first used."""
        if self.name in self.model.file.sources:
            return ("sources", self.name)
        return (*next(self.model.mappings_of(self.name))[0], "source")

    @cached_property
    def named(self) -> list[tuple[Place, str]]:
        """Each column that the source must have, and where the model says so."""
        columns = self.source.columns
        made = {name for name, column in columns.items() if column.latitude} | {self.source.row_number}
        named: list[tuple[Place, str]] = [
            ((*self.place, "columns", name), part)
            for name, column in columns.items()
            for part in (column.latitude or name, column.longitude or name)
        ]
        for key, part in (("partition", self.source.partition), ("cursor", self.source.cursor)):
            named += [((*self.place, key), part.column)] if part and part.column else []
        for place, mapping in self.model.mappings_of(self.name):
            named += [((*place, key), n) for key, names in mapping.named_columns().items() for n in names]
        return [each for each in named if each[1] not in made]

    @property
    def columns(self) -> list[str]:
        """The names of those columns."""
        return list(dict.fromkeys(name for _, name in self.named))

    @property
    def needs_all(self) -> bool:
        """Whether columns that the model does not name are loaded too."""
        return any(mapping.properties is None for _, mapping in self.model.mappings_of(self.name))


class Reader(ABC):
    """Reads one source once."""

    has_lines = False  # Whether `Rows.lines` are lines of a file, and not row numbers.
    has_header = True  # Whether each batch has all the columns, and not only those that its rows use.
    ignores_spaces = False  # Whether spaces around a key are layout, as in CSV and Excel.

    def __init__(self, request: Request) -> None:
        self.request = request
        self.source = request.source
        self.primary_key: tuple[str, ...] = ()
        self.unread_columns: list[str] = []  # Those that the source has, and that were not asked for.
        self.unpartitioned = 0
        self.is_bounded = False  # Whether rows outside the request's bounds were left out.
        # Types that columns take unless the model gives one, though their values arrive as another, as in SQLite.
        self.default_types: dict[str, str] = {}
        # Set for a file whose layout suggests that 1.234 may be a thousand and more.
        self.suggests_decimal_comma = False

    def header(self) -> list[str] | None:
        """The column names, if they can be had without reading the rows."""
        return None

    @abstractmethod
    def read(self) -> Iterator[Rows]:
        """The rows in batches of bounded size; an empty batch if there are none."""


def unplaced(column: str | None) -> str:
    """The reason for a row that lies in no partition. Such a row is skipped, and is not invalid."""
    return f"{column} puts the row in no partition."


def numbered(first: int, rows: int) -> pa.Array:
    """Consecutive line or row numbers."""
    return pa.arange(first, first + rows)


def in_batches(fetch: Callable[[int], Sequence[Any]], as_rows: Callable[[Any, pa.Array], Rows]) -> Iterator[Rows]:
    """A result's records, numbered, in batches whose size follows that of the rows so far. At least one batch."""
    first, size = 1, FIRST_BATCH_ROWS
    while (records := fetch(size)) or first == 1:
        yield (rows := as_rows(records, numbered(first, len(records))))
        first, size = first + (len(records) or 1), batch_rows(len(records), rows.table.nbytes)


def locate(origin: str, line: int, has_lines: bool) -> str:
    """A row's place as messages give it. An origin that ends with () is a function's result, which has no lines."""
    return f"{origin}:{line}" if has_lines and not origin.endswith("()") else f"{origin} row {line}"
