"""What reading a Delta table and an Iceberg table have in common."""

import os
import re
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple, cast

import pyarrow as pa

from graph_etl.errors import GraphEtlError
from graph_etl.model.model import Model
from graph_etl.sources.filters import Filter, Filters, StrayRows
from graph_etl.sources.headers import column_names, split_needed
from graph_etl.sources.limits import check_columns
from graph_etl.sources.reader import InvalidRow, Reader, ReadResult, Request, Rows, numbered, open_reader
from graph_etl.sources.urls import is_url, redact_location, redact_message, redact_secrets, redact_url

_STORAGE_VARIABLES = ("AWS_", "AZURE_", "GOOGLE_", "DATABRICKS_", "UNITY_")
_SECRET_NAME = re.compile("secret|token|pass|credential|key|sas|header|connection.string", re.IGNORECASE)
_SHORTEST_SECRET = 6  # A shorter value is a switch such as `true`, and hiding it would garble a message.


class Snapshot(NamedTuple):
    """One version of a table. `scan` gives some columns of at least the rows that any filter keeps, or of all rows."""

    version: str
    schema: pa.Schema
    scan: Callable[[list[str], Sequence[Filter]], Generator[pa.Table]]


class LakeReader(Reader):
    """Reads a table at its current version, and leaves out the rows outside the request's bounds."""

    format: str  # The format's name in messages.

    @abstractmethod
    def snapshot(self) -> Snapshot:
        """The table as it is now."""

    def settings(self) -> Mapping[str, Any]:
        """The settings of the table's catalog, which may hold secrets."""
        return {}

    def address(self) -> str:
        """What tells the table from that of another environment."""
        return redact_url(self.path)

    @property
    def path(self) -> str:
        """The source's URL or absolute path."""
        location = self.source.location
        return location if is_url(location) else str(self.request.folder / os.path.expanduser(location))  # noqa: PTH111

    @property
    def origin(self) -> str:
        """The table's name in messages."""
        return redact_location(self.source.location)

    def version(self) -> str:
        """Text that changes whenever the table's rows or columns may have."""
        with self.explained():
            return self.snapshot().version

    def header(self) -> list[str]:
        with self.explained():
            return column_names(self.snapshot().schema.names)

    def read(self) -> Generator[Rows, None, ReadResult]:
        with self.explained():
            snapshot, first = self.snapshot(), 1
            check_columns(len(snapshot.schema), self.origin)
            names, unread = split_needed(self.request, snapshot.schema.names)
            filters, strays = Filters.of(self.request, snapshot.schema), StrayRows(self.source)
            listed = _list_strays(snapshot, names, filters.strays, strays) if filters and filters.strays else []
            yield Rows(self.origin, snapshot.schema.empty_table().select(names), numbered(first, 0), invalid=listed)
            for table in snapshot.scan(names, filters.wanted if filters else ()):
                table = table.filter(filters.mask(table)) if filters else table
                if len(table):
                    yield Rows(self.origin, table, numbered(first, len(table)))
                    first += len(table)
        return ReadResult(unread_columns=unread, unpartitioned=strays.unlisted, is_bounded=filters is not None)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Give a library's error the table's name, and take the secrets out of it."""
        try:
            yield
        except GraphEtlError:
            raise
        except Exception as error:  # Each catalog and each store has its own exceptions.
            variables = {name: value for name, value in os.environ.items() if name.startswith(_STORAGE_VARIABLES)}
            message = redact_secrets(str(error), list(_secrets(variables | dict(self.settings()))))
            for url in filter(is_url, [self.source.location, str(self.settings().get("uri"))]):
                message = redact_message(message, url)
            cause = re.sub(r"(?<=\w)\?[\w-]+=[^\s'\"]*", "", message) or type(error).__name__  # Signed URLs.
            raise GraphEtlError(f"The {self.format} table {self.origin} cannot be read: {cause}") from None


def open_table(model: Model, name: str) -> LakeReader:
    """The reader of one of a model's Delta or Iceberg sources."""
    return cast(LakeReader, open_reader(Request.of(model, name)))


def _list_strays(snapshot: Snapshot, names: list[str], outside: Filter, strays: StrayRows) -> list[InvalidRow]:
    """Read the first rows in no partition whole. There may be years of them, so one column counts the rest."""
    listed: list[InvalidRow] = []
    with closing(snapshot.scan(names, [outside])) as tables:
        for table in tables:
            listed += strays.add(found := table.filter(outside.mask(table)), numbered(len(listed) + 1, len(found)))
            if strays.is_full:
                break
        else:
            return listed
    total = sum(outside.mask(table).true_count for table in snapshot.scan([outside.column], [outside]))
    strays.unlisted = total - len(listed)
    return listed


def _secrets(settings: Mapping[str, Any], *, are_all_secret: bool = False) -> Iterable[str]:
    for name, value in settings.items():
        is_secret = are_all_secret or bool(_SECRET_NAME.search(name))
        if isinstance(value, Mapping):
            yield from _secrets(value, are_all_secret=is_secret)
        elif is_secret:  # A server may repeat only the second half of `id:secret` or `Bearer token`.
            parts = (str(value), str(value).partition(":")[2], str(value).partition(" ")[2])
            yield from (part for part in parts if len(part) >= _SHORTEST_SECRET)
