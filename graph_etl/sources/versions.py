"""Tells whether a source has changed, from its files' sizes and times or its table's version, without reading a row."""

import os
from pathlib import Path

from graph_etl.errors import GraphEtlError
from graph_etl.model.model import Model
from graph_etl.model.sources import FILE_KINDS, Source
from graph_etl.safe_names import digest


def is_local_file(source: Source) -> bool:
    """Whether a source reads files by a path, and not by a URL."""
    return source.kind in FILE_KINDS and "://" not in source.location


def is_observable(model: Model, name: str) -> bool:
    """Whether a source has a version: local files, a lake table, or a database file that the model does not write."""
    source = model.sources[name]
    if not source.database_name:
        return source.is_lake_table or is_local_file(source)
    database = model.databases[source.database_name]
    written = {output.to_table.partition(".")[0] for output in model.file.outputs.values() if output.to_table}
    url = database.url or os.environ.get(str(database.url_env), "")
    return url.startswith(("sqlite", "duckdb")) and source.database_name not in written


def source_version(model: Model, name: str) -> str:
    """A hash that changes when an observable source does."""
    # Loading definitions imports this module, and must not pay for Arrow.
    from graph_etl.sources.files.paths import file_fingerprints
    from graph_etl.sources.lake.reader import open_table
    from graph_etl.sources.sql.connection import database_url

    try:
        if model.sources[name].is_lake_table:
            return digest(open_table(model, name).version(), 16)
        if database := model.sources[name].database_name:
            return digest(repr(_database_states(database_url(model, database).database)), 16)
        return digest(repr(file_fingerprints(model, name)), 16)
    except GraphEtlError, OSError:  # A load says what is wrong.
        return "unreadable"


def _database_states(path: str | None) -> list[tuple[int, int]]:
    """A commit may reach only the write-ahead log. An empty log is left out, since any reader makes one."""
    states = (file.stat() for file in (Path(f"{path}{end}") for end in ("", "-wal", ".wal")) if file.exists())
    return [(state.st_size, state.st_mtime_ns) for state in states if state.st_size]
