"""Tells whether a source's files have changed, without reading them."""

from contextlib import suppress
from pathlib import Path

from graph_etl.model.model import Model
from graph_etl.safe_names import digest
from graph_etl.sources.files.paths import find_files
from graph_etl.sources.reader import NothingThere, Request


def file_stamps(model: Model, name: str) -> dict[str | None, str]:
    """A mark of the names, sizes and times of a source's local files; one for each partition that has its own."""
    source = model.sources[name]
    stamps: dict[str | None, str] = {}
    for key in source.partition.keys() if source.partition and source.is_split else [None]:
        with suppress(NothingThere, FileNotFoundError):
            files = find_files(Request(model, name, key))
            states = ((file.origin, file.location.stat()) for file in files if isinstance(file.location, Path))
            stamps[key] = digest(repr([(origin, state.st_size, state.st_mtime_ns) for origin, state in states]), 16)
    return stamps
