"""Finds Delta and Iceberg tables: in folders, at URLs, and in catalogs."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

import fsspec

from graph_etl.errors import UsageError
from graph_etl.infer.draft import DraftItem, ModelDraft
from graph_etl.infer.files.found import FoundSource
from graph_etl.infer.files.kinds import kind_by_name
from graph_etl.sources.reader import open_reader, probe
from graph_etl.sources.urls import is_url, is_web

if TYPE_CHECKING:
    from graph_etl.sources.lake.iceberg import IcebergReader

CATALOG_SCHEME = "iceberg://"
_METADATA = ".metadata.json"
_MARKS = {"delta": "_delta_log", "iceberg": "metadata/version-hint.text"}


def table_kind(path: str) -> str | None:
    """`delta` or `iceberg`, if a path or URL is a table of that format."""
    if path.endswith(_METADATA):
        return "iceberg" if Path(path).parent.name == "metadata" else None
    if not is_url(path):
        if next(Path(path).glob(f"metadata/*{_METADATA}"), None):
            return "iceberg"
        return "delta" if Path(path, _MARKS["delta"]).is_dir() else None
    if not is_web(path) and not kind_by_name(path):
        with suppress(Exception):  # Reading the URL as a file then reports the error.
            system, folder = fsspec.core.url_to_fs(path, skip_instance_cache=True)
            return next((kind for kind, mark in _MARKS.items() if system.exists(f"{folder.rstrip('/')}/{mark}")), None)
    return None


def table_at(path: str, kind: str, draft: ModelDraft) -> list[FoundSource]:
    """The source for a table at a path or URL. Without a hint, only its catalog knows an Iceberg table's version."""
    if path.endswith(_METADATA):
        note = "This file is one version of the table. To follow the table, give {catalog: NAME, table: NAME}."
        return [FoundSource(Path(path).absolute().parents[1].name, path, DraftItem({kind: path}, [note]))]
    if not is_url(path) and not Path(path, _MARKS[kind]).exists():
        draft.leave_out(
            path, f"it is an Iceberg table of a catalog. Name it as {CATALOG_SCHEME}CATALOG/NAMESPACE.TABLE"
        )
        return []
    return [FoundSource(Path(path).resolve().name, path, DraftItem({kind: path}))]


def catalog_tables(given: str) -> Iterator[FoundSource]:
    """A source for the table, or for each table of the namespace, that iceberg://catalog/name stands for."""
    catalog, _, name = given.removeprefix(CATALOG_SCHEME).partition("/")
    if not catalog or not name or "@" in catalog or ":" in catalog:
        raise UsageError(f"Give {CATALOG_SCHEME}CATALOG/NAMESPACE or {CATALOG_SCHEME}CATALOG/NAMESPACE.TABLE.")
    request = probe("any", {"iceberg": {"catalog": catalog, "table": f"{name}.any"}})
    tables = cast("IcebergReader", open_reader(request)).tables_in(name)
    if not tables and "." not in name:
        raise UsageError(f"The Iceberg catalog {catalog} has no table in the namespace {name!r}.")
    for table in tables or [name]:
        yield FoundSource(table.rpartition(".")[2], table, DraftItem({"iceberg": {"catalog": catalog, "table": table}}))
