"""Reads the columns that stand in the names of folders, such as country=de/, as Hive, Spark and DuckDB write them."""

import datetime as dt
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from graph_etl.errors import GraphEtlError
from graph_etl.model.columns import Column
from graph_etl.sources.files.paths import RemoteFile, SourceFile
from graph_etl.sources.filters import Filters
from graph_etl.sources.headers import fold_name, match_columns
from graph_etl.sources.reader import Request
from graph_etl.sources.urls import is_web, redact_url

_NULL = "__HIVE_DEFAULT_PARTITION__"
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d)?", re.ASCII)


class Folders:
    """The columns in the paths of a source's files.

    A column that the first file has too is taken from each file that has it. Any other comes from the path, which
    can then rule a file out before it is opened.
    """

    def __init__(self, request: Request, first: SourceFile, first_columns: Iterable[str]) -> None:
        self._request, self._in_files = request, set(map(fold_name, first_columns))
        slices = (request.source.cursor, request.source.partition)
        slicing = {fold_name(one.column) for one in slices if one and one.column}
        self.place_rows = not slicing.isdisjoint(map(fold_name, _in_path(request, first)))  # In slices.

    def values(self, file: SourceFile, own_columns: Iterable[str]) -> dict[str, str | None]:
        """The columns that a file takes from its path, with their text."""
        own = self._in_files.intersection(map(fold_name, own_columns))
        return {name: text for name, text in _in_path(self._request, file).items() if fold_name(name) not in own}

    def typed(self, values: Mapping[str, str | None]) -> dict[str, pa.Scalar]:
        """Values in the types that the model gives them. One stays text if it could be read in another way."""
        columns = self._request.source.columns
        declared = {name: columns[ours] for ours, name in match_columns(list(values), columns).items()}
        return {name: _typed(text, declared.get(name, Column())) for name, text in values.items()}

    def rule_out(self, file: SourceFile) -> bool:
        """Whether a file's path shows that its rows are neither wanted nor to be counted."""
        row, filters = self._as_row(file)
        return bool(filters and not filters.mask(row).true_count and not self.are_in_no_partition(file))

    def are_in_no_partition(self, file: SourceFile) -> bool:
        """Whether a file's path shows that its rows lie in no partition."""
        row, filters = self._as_row(file)
        return bool(filters and filters.strays and filters.strays.mask(row).true_count)

    def _as_row(self, file: SourceFile) -> tuple[pa.Table, Filters | None]:
        row = with_constants(pa.table({}), self.typed(self.values(file, self._in_files)), 1)
        return row, Filters.of(self._request, row.schema) if self.place_rows else None


def _in_path(request: Request, file: SourceFile) -> dict[str, str | None]:
    """The columns in a file's path, with their text. The folders above the model's data give none."""
    path = file.origin
    if isinstance(file.location, RemoteFile):
        path = path.removeprefix(redact_url(request.data_url or "").rstrip("/"))
        path = unquote(path) if is_web(file.location.url) else path
    elif Path(request.source.location).is_absolute():
        path = str(file.location)
    pairs = [folder.split("=", 1) for folder in path.split("/")[:-1] if "=" in folder[1:]]
    try:
        return {_unescaped(name): None if text in (_NULL, "") else _unescaped(text) for name, text in pairs}
    except UnicodeDecodeError:
        raise GraphEtlError(f"{file.origin}: a folder's name has a % escape that is not UTF-8. Rename it.") from None


def _unescaped(text: str) -> str:
    return unquote(text, errors="strict")


def _typed(text: str | None, declared: Column) -> pa.Scalar:
    if text and declared.type == "integer" and re.fullmatch(r"-?[0-9]{1,18}", text):
        return pa.scalar(int(text))
    if text and declared.type in ("date", "datetime") and _MOMENT.fullmatch(text):
        with suppress(ValueError):
            moment = dt.datetime.fromisoformat(text)
            return pa.scalar(moment if declared.type == "datetime" else dt.date.fromisoformat(text))
    return pa.scalar(text, pa.string())


def with_constants(table: pa.Table, values: Mapping[str, pa.Scalar], rows: int) -> pa.Table:
    """A table with more columns, each of one value."""
    constants = [pa.repeat(value, rows) for value in values.values()]
    return pa.table([*table.columns, *constants], [*table.column_names, *values])
