"""Finds Iceberg tables through pyiceberg, and plans which of their files to read."""

import os
from collections.abc import Generator, Mapping, Sequence
from functools import cached_property, partial, reduce
from typing import Any

import pyarrow as pa
from pyiceberg import expressions as ex
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError
from pyiceberg.table import StaticTable, Table
from pyiceberg.utils.config import Config

from graph_etl.errors import GraphEtlError, nearest
from graph_etl.sources.filters import Filter
from graph_etl.sources.lake.iceberg_files import DataFiles
from graph_etl.sources.lake.reader import LakeReader, Snapshot
from graph_etl.sources.reader import SourceNotFound
from graph_etl.sources.urls import is_url, redact_url


class IcebergReader(LakeReader):
    """The `iceberg` source."""

    format = "Iceberg"

    def snapshot(self) -> Snapshot:
        table = self._from_catalog() if self._catalog_name else self._from_files()
        metadata = table.metadata
        version = f"{metadata.table_uuid} {metadata.current_snapshot_id} {metadata.current_schema_id}"
        return Snapshot(version, table.schema().as_arrow(), partial(_scan, table))

    def settings(self) -> Mapping[str, Any]:
        return self._settings

    def address(self) -> str:
        if not self._catalog_name:
            return super().address()
        return repr([redact_url(str(self._settings.get(key))) for key in ("uri", "warehouse", "glue.id")])

    def tables_in(self, namespace: str) -> list[str]:
        """The names of the tables in one namespace of the source's catalog; none if there is no such namespace."""
        with self.explained():
            try:
                return sorted(".".join(name) for name in self._catalog().list_tables(namespace))
            except NoSuchNamespaceError:
                return []

    @property
    def _catalog_name(self) -> str | None:
        return self.source.iceberg.catalog if self.source.iceberg else None

    @cached_property
    def _settings(self) -> dict[str, Any]:
        """Read anew, since pyiceberg reads its own copy when it is imported, which may be before `.env`."""
        try:
            # In a variable's name, pyiceberg takes _ for -.
            names = [self._catalog_name, self._catalog_name.replace("_", "-")] if self._catalog_name else []
            return dict(next(filter(None, map(Config().get_catalog_config, names)), {}))
        except Exception:  # The parser's message would quote lines of the file.
            raise GraphEtlError(".pyiceberg.yaml or a PYICEBERG_ variable is malformed. Check its syntax.") from None

    def _catalog(self) -> Catalog:
        name = str(self._catalog_name)
        if not self._settings:
            variable = f"PYICEBERG_CATALOG__{name.upper().replace('-', '_')}__URI"
            raise GraphEtlError(f"No Iceberg catalog is called {name!r}. Set {variable}, or add it to .pyiceberg.yaml.")
        return load_catalog(name, **self._settings)

    def _from_catalog(self) -> Table:
        name = self.source.location
        try:
            return self._catalog().load_table(name)
        except NoSuchTableError, NoSuchNamespaceError:
            hint = nearest(name, self.tables_in(name.rpartition(".")[0]))
            raise SourceNotFound(f"The Iceberg catalog {self._catalog_name} has no table {name!r}. {hint}") from None

    def _from_files(self) -> Table:
        """A folder may hold metadata that was never committed, so its newest file is no proof of the version."""
        try:
            return StaticTable.from_metadata(self.path if is_url(self.path) else os.path.normpath(self.path))
        except FileNotFoundError:
            raise SourceNotFound(
                f"{self.origin} is neither a .metadata.json file nor a folder with metadata/version-hint.text. "
                "For a table in a catalog, give {catalog: NAME, table: namespace.table}."
            ) from None


def _scan(table: Table, names: list[str], filters: Sequence[Filter]) -> Generator[pa.Table]:
    conditions = [condition for kept in filters for condition in _conditions(kept)] or [ex.AlwaysTrue()]
    tasks = {task.file.file_path: task for condition in conditions for task in table.scan(condition).plan_files()}
    files = DataFiles(table, names)
    for task in tasks.values():
        yield from files.rows(task)


def _conditions(kept: Filter) -> list[ex.BooleanExpression]:
    """Nulls are planned apart, since pyiceberg fails where it compares a null partition with a bound."""
    name = ex.Reference(kept.column)
    operators: Any = ex  # The constructors take their arguments by position, which their annotations do not show.
    if kept.values is not None:
        tests = [operators.In(name, kept.values.to_pylist())]
    else:
        ends = ((operators.GreaterThanOrEqual, kept.low), (operators.LessThan, kept.high))
        tests = [compare(name, end.as_py()) for compare, end in ends if end is not None]
    test = reduce(ex.And, tests)
    if kept.is_inverted:
        return [ex.And(operators.NotNull(name), ex.Not(test))]
    return [ex.And(operators.NotNull(name), test), operators.IsNull(name)]
