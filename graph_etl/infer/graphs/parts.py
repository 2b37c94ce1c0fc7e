"""Puts each header of neo4j-admin or Gremlin together with the files that hold its rows."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.infer.draft import DraftItem, ModelDraft
from graph_etl.infer.files.found import FoundSource
from graph_etl.infer.files.kinds import kind_by_name
from graph_etl.infer.files.layout import fix_layout
from graph_etl.infer.files.paths import list_files, series_key, series_pattern, table_name
from graph_etl.infer.graphs.headers import is_graph_header
from graph_etl.infer.names import Namer, words
from graph_etl.sources.reader import open_reader, probe
from graph_etl.staging.messages import plural


@dataclass
class FileGroup:
    """A header, the files that start with it, and the `parts` that have none. `given` are its labels or its type."""

    header: list[str]
    paths: list[str]
    parts: list[str] = field(default_factory=list)
    given: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The words of the header's file name, less `header` and the numbers of a series."""
        named = words(table_name(self.paths[0], is_pattern=False))
        return "_".join(word for word in named if word not in ("header", "headers") and not word.isdecimal())

    @property
    def columns(self) -> list[str]:
        """The header's names, with a number on those that repeat, as :IGNORE may."""
        namer = Namer(self.header)
        return [namer.name(name) if name in self.header[:place] else name for place, name in enumerate(self.header)]

    def sources(self, settings: dict[str, Any]) -> Iterator[FoundSource]:
        """A source for each series or file that has rows."""
        filled = [path for path in self.paths if first_rows(_source(path, settings)) is not None]
        renamed = {"skip": 1, "header": self.columns} if self.columns != self.header else {}
        note = [f"The header is that of {Path(self.paths[0]).name}."]
        for paths, layout, notes in ((filled, renamed, []), (self.parts, {"header": self.columns}, note)):
            pattern = series_pattern(paths) if paths else None
            for path in [pattern] if pattern else paths:
                count = [f"{plural(len(paths), 'file')}."] * bool(pattern)
                item = DraftItem(_source(path, settings) | layout, [*count, *notes])
                yield FoundSource(self.name or "rows", path, item)


def _source(path: str, settings: dict[str, Any]) -> dict[str, Any]:
    return {"parquet": path} if kind_by_name(path) == "parquet" else {"csv": path, **settings}


def read_header(path: str, settings: dict[str, Any]) -> list[str]:
    """The names in a file's first row. A file that cannot be read has none."""
    found = FoundSource("file", path, DraftItem(_source(path, settings)))
    while True:
        try:
            return open_reader(probe(found.name, found.item.content)).header() or []
        except GraphEtlError as error:
            if not fix_layout(found, error):
                return []


def first_rows(content: dict[str, Any]) -> pa.Table | None:
    """A source's first rows, or None if it has no row. An error counts as rows, and is reported when they are read."""
    try:
        batches = open_reader(probe("file", content | ({"footer": 0} if "csv" in content else {}))).read()
        return next((rows.table for rows in batches if len(rows.lines) or rows.invalid), None)
    except GraphEtlError:
        return pa.table({})


def named_group(argument: str, settings: dict[str, Any], draft: ModelDraft) -> FileGroup:
    """The files of neo4j-admin's `[LABEL[:LABEL]=]FILE[,FILE]`."""
    given, has_names, listed = argument.partition("=")
    if not has_names or "/" in given or "," in given:
        given, listed = "", argument
    first, *parts = (path for name in listed.split(",") for path in list_files(name, draft))
    if not (header := read_header(first, settings)):
        raise UsageError(f"{first} has no header. Name the file that has one first, as in header.csv,rows.csv.")
    headed = [path for path in parts if read_header(path, settings) == header]
    parts = [path for path in parts if path not in headed]
    for path in (path for path in parts if kind_by_name(path) == "parquet"):
        raise UsageError(f"{path} has other column names than {first}. Give Parquet's columns the header's names.")
    return FileGroup(header, [first, *headed], parts, list(filter(None, given.split(":"))))


def found_groups(paths: Sequence[str], settings: dict[str, Any], draft: ModelDraft) -> list[FileGroup]:
    """Group files by their names: people-header.csv has people.csv and people-part1.csv."""
    groups, others = dict[tuple[str, ...], FileGroup](), []
    for path in paths:
        if is_graph_header(header := read_header(path, settings)):
            groups.setdefault((series_key(path), *header), FileGroup(header, [])).paths.append(path)
        else:
            others.append(path)
    for path in others:
        if owners := [group for group in groups.values() if _is_part_of(path, group, settings)]:
            max(owners, key=lambda group: len(group.name)).parts.append(path)
        elif groups:
            draft.leave_out(path, "it has no header of nodes or relationships, and is not named after a header file")
    return list(groups.values())


def _is_part_of(path: str, group: FileGroup, settings: dict[str, Any]) -> bool:
    header, name = group.paths[0], "_".join(words(table_name(path, is_pattern=False)))
    if kind_by_name(path) == "parquet":
        return False
    if series_key(path) == series_key(header):
        return True
    is_beside = os.path.dirname(path) == os.path.dirname(header)  # noqa: PTH120 (Either may be a URL.)
    is_named_alike = bool(re.match(rf"{re.escape(group.name)}\d*(_|$)", name)) if group.name else is_beside
    return is_named_alike and first_rows(_source(header, settings)) is None
