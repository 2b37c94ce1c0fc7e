"""Reads rows from the graph itself, with a Cypher query."""

import datetime as dt
from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import islice
from types import NoneType
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import neo4j
import pyarrow as pa
from neo4j import graph, spatial, time

from graph_etl.errors import GraphEtlError
from graph_etl.graph.connection import ServerError
from graph_etl.sources.reader import Reader, Rows, in_batches
from graph_etl.sources.records import from_columns, transposed
from graph_etl.values.source_types import Coordinates, DateText, DateTimeText, DurationText, TimeText
from graph_etl.values.temporals import duration_text

FETCHED_ROWS = 5000


class CypherReader(Reader):
    """The `cypher` source."""

    def read(self) -> Generator[Rows]:
        if not self.request.graph:
            raise GraphEtlError(f"{self.request.name} reads the graph, so it needs Neo4j.")
        database = self.request.graph()
        try:
            with (
                database.explained(),
                database.session(default_access_mode=neo4j.READ_ACCESS, fetch_size=FETCHED_ROWS) as session,
            ):
                yield from self._batches(database.retried(lambda: self._started(session)))
        except ServerError as error:
            if error.code.endswith("AccessMode"):
                raise GraphEtlError(f"The query of {self.request.name} writes. A source may only read.") from None
            raise ServerError(f"The query of {self.request.name} failed. {error}", error.code) from None

    def _started(self, session: neo4j.Session) -> neo4j.Result:
        """The query's result, with its first row. Until a row is passed on, the query can be tried again."""
        result = session.run(self.source.location)
        result.peek()
        return result

    def _batches(self, result: neo4j.Result) -> Iterator[Rows]:
        names, records = list(result.keys()), iter(result)

        def as_rows(batch: list[neo4j.Record], lines: pa.Array) -> Rows:
            # A Record's own iterator is slow, since it looks for broken values. `_plain` does that here.
            columns = transposed(map(tuple.__iter__, batch), len(names))
            columns = [self._column(*column) for column in zip(names, columns, strict=True)]
            return from_columns(self.source, self.request.name, names, columns, lines)

        return in_batches(lambda size: list(islice(records, size)), as_rows)

    def _column(self, name: str, values: Any) -> Any:
        if set(map(type, values)) <= {NoneType, str, int, float, bool, bytes}:
            return values
        try:
            return list(map(_plain, values))
        except ValueError as error:
            raise GraphEtlError(f"The column {name} of {self.request.name} {error}") from None


def _plain(value: Any) -> Any:
    """Convert a Neo4j driver's value, without loss, to one that `from_python` knows."""
    if isinstance(value, NoneType | str | int | float | bytes):
        return value
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, spatial.Point):
        return Coordinates([float(value.srid or 0), *value])
    if isinstance(value, time.Duration):
        return DurationText(duration_text(value.months, value.days, value.seconds * 10**9 + value.nanoseconds))
    if isinstance(value, time.DateTime):
        return DateTimeText(_datetime(value))
    if isinstance(value, time.Date | time.Time):
        return (DateText if isinstance(value, time.Date) else TimeText)(value.iso_format())
    if isinstance(value, graph.Node | graph.Relationship | graph.Path):
        raise ValueError("holds a node, a relationship or a path. Return its properties, such as n.id AS id.")
    if hasattr(value, "to_native"):  # A vector.
        return value.to_native()
    raise ValueError("holds a value that the driver cannot read, such as a year after 9999. Return its toString().")


def _datetime(value: time.DateTime) -> str:
    """A datetime as ISO text. The offset is worked out anew, since the driver's zones lack summer time after 2037."""
    moment: dt.datetime = value.to_native().replace(microsecond=0)
    name = getattr(moment.tzinfo, "zone", None)
    if name:
        with suppress(KeyError, ValueError, OverflowError):
            moment = moment.astimezone(ZoneInfo(name))
    if (moment.utcoffset() or dt.timedelta()).seconds % 60:
        moment = moment.astimezone(dt.UTC)
    text = moment.isoformat()
    # The driver gives the offset Z as the zone UTC too, and that is the far commoner of the two.
    return f"{text[:19]}.{value.nanosecond:09}{text[19:]}" + f"[{name}]" * (name not in (None, "UTC"))
