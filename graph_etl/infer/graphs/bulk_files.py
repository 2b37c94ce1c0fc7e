"""Reads the node and relationship files of neo4j-admin and of Gremlin."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.errors import GraphEtlError
from graph_etl.infer.draft import ModelDraft
from graph_etl.infer.files.found import FoundSource
from graph_etl.infer.graphs.files import EdgeFile, FileEnd, GraphFile, NodeFile, stage_rows, storable
from graph_etl.infer.graphs.headers import HeaderField, is_gremlin, parse_header
from graph_etl.infer.graphs.parts import FileGroup, first_rows
from graph_etl.infer.names import EDGE_WORDS, NODE_WORDS, Namer, label_of, singular, source_name, words
from graph_etl.staging.workspace import Workspace


@dataclass(frozen=True)
class ImportOptions:
    """The options of `neo4j-admin database import` that say what its files mean."""

    nodes: Sequence[str] = ()
    relationships: Sequence[str] = ()
    id_type: str | None = None
    array_delimiter: str | None = None
    quote: str | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """The keys that each source needs for these options."""
        return {"quote": self.quote} if self.quote else {}


class BulkReader:
    """Stages groups of files, and tells by their headers what their rows are."""

    def __init__(self, workspace: Workspace, draft: ModelDraft, options: ImportOptions) -> None:
        self._workspace, self._draft, self._options = workspace, draft, options
        self._namer = Namer()
        self._ids: dict[str, list[HeaderField]] = {}  # By space, the columns of its nodes' ids.

    def read(self, groups: Sequence[FileGroup]) -> Iterator[GraphFile]:
        """A file for each source of the groups."""
        parsed = [(group, parse_header(group.header, group.columns, group.paths[0])) for group in groups]
        sources = [
            (group, fields, found) for group, fields in parsed for found in group.sources(self._options.settings)
        ]
        for group in (group for group in groups if all(group is not owner for owner, _, _ in sources)):
            self._draft.leave_out(group.paths[0], "it is a header, and no file with its rows is named after it")
        for fields in (fields for _, fields in parsed if not _with_role(fields, "start_id")):
            self._ids |= {each.space: _with_role(fields, "id") for each in _with_role(fields, "id")}
        delimiter = self._options.array_delimiter or self._guess_delimiter([source[1:] for source in sources])
        for group, fields, found in sources:
            yield self._file(group, fields, found, delimiter)

    def _guess_delimiter(self, sources: Sequence[tuple[list[HeaderField], FoundSource]]) -> str:
        """The default, unless the first lists and labels of all files have only the other usual delimiter."""
        seen = set[str]()
        for fields, found in sources:
            lists = [each.column for each in fields if each.is_list or each.kind == "label"]
            if lists and (rows := first_rows(found.item.content)):
                columns = [rows[name] for name in lists if rows.column_names.count(name) == 1]
                columns = [texts for texts in columns if texts.type == pa.string()]
                seen.update(
                    mark for mark in ";|" for texts in columns if pc.any(pc.match_substring(texts, mark)).as_py()
                )
        if seen != {"|"}:
            return ";"
        self._draft.advice.append("Lists and labels seem to be split by |. If they are not, give --array-delimiter.")
        return "|"

    def _file(self, group: FileGroup, fields: list[HeaderField], found: FoundSource, delimiter: str) -> GraphFile:
        spelling = "gremlin" if is_gremlin(group.header) else "neo4j"
        ids, properties = _with_role(fields, "id"), [each for each in fields if each.is_property]
        namer = Namer(each.name for each in fields if each.name)
        key = {each.name or namer.name("id", "node_id"): each.column for each in ids}
        columns = dict.fromkeys(self._integer_ids(fields), "integer")
        columns |= {each.column: declared for each in properties if (declared := each.declared(spelling, delimiter))}
        found.item.content |= {"empty_strings": "keep"} if "csv" in found.item.content else {}
        found.item.content |= {"decimal": "."} if "float" in columns.values() else {}
        found.item.content |= {"columns": columns} if columns else {}
        if ignored := [each.column for each in _with_role(fields, "ignore")]:
            self._draft.leave_out(f"{', '.join(ignored)} of {found.origin}", "the header says so")
        if spelling == "neo4j" and not all(each.name for each in ids):
            found.item.notes.append(f"neo4j-admin would not store this id. A load needs a key: {', '.join(key)}.")
        staged = stage_rows(self._workspace, found)
        stored = {each.name: each.column for each in properties if each.column in staged.kinds}
        shared: dict[str, Any] = {
            "staged": staged,
            "source": self._namer.name(source_name(found.name)),
            "item": found.item,
            "key": key,
            "properties": storable(stored, found.origin, self._draft),
            "on_conflict": "first" if spelling == "neo4j" else "last",
        }
        if _with_role(fields, "start_id", "end_id"):
            ends = _end(fields, "start_id", group), _end(fields, "end_id", group)
            fallback = "edge" if spelling == "gremlin" else "_".join(_naming(group)).upper() or "RELATED_TO"
            return EdgeFile(
                **shared | {"properties": shared["properties"] | key},
                ends=ends,
                type_column=_only_column(fields, "type" if spelling == "neo4j" else "label", group),
                fallback=next(iter(group.given), fallback),
            )
        space = ids[0].space if ids else f"rows of {shared['source']}"
        named = ids[0].options.get("label") or _label(words(ids[0].space)) if ids else ""
        return NodeFile(
            **shared,
            space=space,
            labels=group.given,
            label_column=_only_column(fields, "label", group),
            label_list={"type": "list", "separator": delimiter, "format": spelling},
            fallback="vertex" if spelling == "gremlin" else named or _label(_naming(group)) or "Node",
        )

    def _integer_ids(self, fields: Sequence[HeaderField]) -> Iterator[str]:
        """The columns of ids and ends that hold integers. An end has the type of its space's ids."""
        for role in ("id", "start_id", "end_id"):
            own = _with_role(fields, role)
            ids = self._ids.get(own[0].space, own) if own and role != "id" else own
            for column, node_id in zip(own, ids, strict=False):
                if (node_id.options.get("id-type") or self._options.id_type or "string").lower() not in (
                    "string",
                    "char",
                ):
                    yield column.column


def _with_role(fields: Sequence[HeaderField], *roles: str) -> list[HeaderField]:
    return [each for each in fields if each.kind in roles]


def _only_column(fields: Sequence[HeaderField], role: str, group: FileGroup) -> str | None:
    if len(columns := [each.column for each in _with_role(fields, role)]) > 1:
        raise GraphEtlError(f"{group.paths[0]} has {len(columns)} columns for the {role}. Join them into one.")
    return next(iter(columns), None)


def _end(fields: Sequence[HeaderField], role: str, group: FileGroup) -> FileEnd:
    if not (found := _with_role(fields, role)):
        wanted = ("~from", "~to") if is_gremlin(group.header) else (":START_ID", ":END_ID")
        raise GraphEtlError(f"{group.paths[0]} has only one of {' and '.join(wanted)}. Add the other to its header.")
    return FileEnd(tuple(each.column for each in found), found[0].space)


def _naming(group: FileGroup) -> list[str]:
    """The words of a file's name that could name its label or type."""
    return [word for word in words(group.name) if word not in NODE_WORDS | EDGE_WORDS]


def _label(parts: Sequence[str]) -> str:
    named = [word for word in parts if word != "id"]
    return label_of(singular("_".join(named))) if named else ""
