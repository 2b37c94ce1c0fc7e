"""Drafts the model for that of Neo4j's Data Importer, and checks its types against the rows of its files."""

import os
import posixpath
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from graph_etl.errors import GraphEtlError
from graph_etl.infer.draft import DraftItem, ModelDraft, first_sentence, some_of
from graph_etl.infer.files.found import FoundSource
from graph_etl.infer.files.missing import MISSING_WORDS
from graph_etl.infer.files.reading import skip_invalid
from graph_etl.infer.graphs.files import alone, field_keys, stage_rows, storable
from graph_etl.infer.graphs.headers import HeaderField
from graph_etl.infer.graphs.importer_model import ImporterMapping, ImporterModel, Json, Mapped
from graph_etl.infer.names import Namer, source_name
from graph_etl.model.columns import Column
from graph_etl.sources.column import SourceColumn
from graph_etl.sources.headers import match_columns
from graph_etl.sources.urls import is_url
from graph_etl.staging import sql
from graph_etl.staging.staged_source import StagedSource
from graph_etl.staging.workspace import Workspace

_PLAIN_TYPES = ("string", "integer", "float", "boolean", "date", "duration")


@dataclass
class _TypedFile:
    """One source of a file. A file has several if mappings read one of its columns as different types."""

    source: str
    found: FoundSource
    staged: StagedSource
    types: dict[str, Json]


class ImporterDraft:
    """Turns a model's mappings into entries. `origin` is the model's file, and `others` are the other files given."""

    def __init__(self, workspace: Workspace, model: ImporterModel, origin: str, others: Sequence[str]) -> None:
        self._workspace, self._model, self._origin = workspace, model, origin
        self._paths = [*others, *_neighbours(origin)]
        self._files: dict[str, list[_TypedFile]] = {}
        self._keys: dict[str, list[str]] = {}
        self._namer = Namer()
        self._draft = ModelDraft(
            f"Written by graph-etl init from the Data Importer model {PurePosixPath(origin).name}. As there, the last "
            "row of a key wins, and a relationship whose end is absent is skipped. A load lists those in its rejects."
        )

    def draft(self) -> ModelDraft:
        """The model. What has no file, key or ends is left out."""
        for mapping in self._model.mappings:
            if why := self._obstacle(mapping) or self._add(mapping):
                self._draft.leave_out(f"{mapping.names[0] or 'A mapping'} of {mapping.table or 'the model'}", why)
        if uncarried := list(dict.fromkeys(self._model.uncarried)):
            self._draft.leave_out(some_of(uncarried), "init takes over only keys and range indexes")
        if not self._draft.nodes:
            raise GraphEtlError(" ".join([f"{self._origin} gives no nodes.", *self._draft.left_out]))
        return self._draft

    def _obstacle(self, mapping: ImporterMapping) -> str | None:
        if not mapping.table or not all(mapping.names):
            return "it has no name, or is mapped to no file"
        if not self._path(mapping.table):
            return "that file is not there. Put it beside the Data Importer's model, or name it after the model"
        if not mapping.properties.keys() >= set(mapping.key) or not (mapping.key or mapping.ends):
            return "its id is mapped to no column"
        if not mapping.ends and self._keys.get(mapping.names[0], mapping.key) != mapping.key:
            return f"another mapping gives the label the key {sql.listed(self._keys[mapping.names[0]])}"
        unlinked = (label for label, key in mapping.ends if self._keys.get(label) != list(key))
        return next((f"its end {label} is left out, or is mapped to no column" for label in unlinked), None)

    def _path(self, table: str) -> str | None:
        names = (table, f"{table}.csv")
        return next((path for name in names for path in self._paths if PurePosixPath(path).name == name), None) or (
            posixpath.join(posixpath.dirname(self._origin), table) if is_url(self._origin) else None
        )

    def _add(self, mapping: ImporterMapping) -> str | None:
        """Draft a mapping, or tell why not."""
        ends = [mapped for _, key in mapping.ends for mapped in key.values()]
        filters = (Mapped(column, {"type": "string"}) for column in mapping.where)
        types = dict([*filters, *ends, *mapping.properties.values()])
        file = self._typed_file(str(mapping.table), types)
        if absent := types.keys() - match_columns(file.staged.header, types).keys():
            return f"the file has no column {some_of(sorted(absent))}"
        for column in types.keys() - file.types.keys():
            file.types[column] = types[column]
        for column in (column for column in types if column not in file.found.item.remarks):
            self._declare(file, column, is_end=any(column == mapped.column for mapped in ends))
        self._draft.sources[file.source] = file.found.item
        name, *labels = mapping.names
        columns = storable({name: column for name, (column, _) in mapping.properties.items()}, file.source, self._draft)
        content: dict[str, Any] = {"source": file.source}
        for side, (label, key) in zip(("from", "to"), mapping.ends, strict=False):
            content[side] = {label: alone([mapped.column for mapped in key.values()])}
        content |= field_keys({part: columns[part] for part in mapping.key}, columns)
        indexes = [alone(index) for index in mapping.indexes if columns.keys() >= set(index)]
        where = self._without_id(file, [columns[part] for part in mapping.key])
        where |= {column: alone(values) for column, values in mapping.where.items()}
        content |= {key: value for key, value in (("labels", labels), ("indexes", indexes), ("where", where)) if value}
        content |= {"on_conflict": "last"} | ({"on_missing_node": "skip"} if mapping.ends else {})
        (self._draft.relationships if mapping.ends else self._draft.nodes).setdefault(name, []).append(
            DraftItem(content)
        )
        self._keys |= {} if mapping.ends else {name: mapping.key}
        self._draft.further_labels.update(labels)
        return None

    def _typed_file(self, table: str, types: dict[str, Json]) -> _TypedFile:
        known = self._files.setdefault(table, [])
        for file in known:
            if all(file.types.get(column, wanted) == wanted for column, wanted in types.items()):
                return file
        path = str(self._path(table))
        found = FoundSource(table, path, DraftItem({"csv": path}))
        source = self._namer.name(source_name(PurePosixPath(table).stem))
        known.append(_TypedFile(source, found, stage_rows(self._workspace, found), {}))
        return known[-1]

    def _declare(self, file: _TypedFile, column: str, *, is_end: bool) -> None:
        """Give a column its type. Where values do not fit, which the Data Importer drops, the column stays text."""
        item, declared = file.found.item, self._declared(file.types[column])
        if declared == "string" or column in item.content.get("columns", ()):
            return
        try:
            faults = dict(self._faults(file, column, Column.model_validate(declared)))
        except GraphEtlError as error:
            faults = {"": str(error).removeprefix(f": {column} ")}
        missing = faults.keys() & {*MISSING_WORDS, *self._model.ignored_ids}
        if others := [cause for text, cause in faults.items() if text not in missing]:
            declared, item.remarks[column] = "string", f"not {file.types[column]['type']}: {first_sentence(others[0])}"
            self._draft.advice.append(f"{column} of {file.found.name} stays text: {first_sentence(others[0])}.")
            if is_end:
                skip_invalid(file.found, f"references whose {column} is not of the type of their end's key.")
        elif missing:
            item.content["nulls"] = sorted({*item.content.get("nulls", ()), *missing})
            item.remarks[column] = f"it has {', '.join(sorted(missing))}, taken to mean missing in all columns"
        item.content.setdefault("columns", {})[column] = declared

    def _declared(self, given: Json) -> Any:
        name = str(given.get("type")).lower()
        if name in _PLAIN_TYPES:
            return name
        if name == "datetime":
            return {"type": "datetime", "timezone": "UTC"}
        if name == "vector":
            return {"type": "vector", "dimensions": given.get("dimension"), "separator": self._model.vector_delimiter}
        item = str(given["items"].get("type") if name == "array" else name).lower().replace("integer", "long")
        try:
            return HeaderField("", "", item, name == "array").declared("neo4j", self._model.array_delimiter)
        except KeyError:
            raise GraphEtlError(f"{self._origin} has the unknown type {item!r}. Change it to string.") from None

    def _faults(self, file: _TypedFile, name: str, declared: Column) -> Iterator[tuple[str, str]]:
        """Each text of a column that does not convert, with the cause."""
        values = file.staged.rows.select(v=f"trim({self._value(file, name)})").where("v IS NOT NULL").group_by("v")
        column = SourceColumn(name, file.staged.request, declared)
        for batch in self._workspace.batches(values):
            column.survey(batch[0].cast(pa.string()), "string", lambda _: "")
        column.settle(suggests_decimal_comma=file.staged.suggests_decimal_comma)
        for batch in self._workspace.batches(f"FROM {values} ORDER BY v"):
            faults = column.convert(texts := batch[0].cast(pa.string()), "string", lambda _: "").faults
            yield from ((texts[row].as_py(), cause) for row, cause in faults.items())

    def _without_id(self, file: _TypedFile, columns: Sequence[str]) -> dict[str, Any]:
        """The conditions that leave out rows whose id is empty or on the model's list, if there are such rows."""
        where: dict[str, Any] = {}
        nulls = file.found.item.content.get("nulls", [])
        for column in columns:
            is_text = self._declared(file.types[column]) == "string"
            ignored = [text for text in self._model.ignored_ids if text and (is_text or text.isdecimal())]
            unwanted = sql.constant(["", *ignored, *nulls, *(MISSING_WORDS if nulls else ())])
            is_unwanted = f"list_contains({unwanted}, coalesce(trim({self._value(file, column)}), ''))"
            if ignored or self._workspace.rows(file.staged.rows.where(is_unwanted).limit(1)):
                where[column] = {"not": [None, *ignored]}
        return where

    @staticmethod
    def _value(file: _TypedFile, column: str) -> str:
        return file.staged.column(match_columns(file.staged.header, [column])[column])


def zip_members(path: str) -> list[str]:
    """The files in a local zip archive, each named after the archive. Any other file has none."""
    if not path.lower().endswith(".zip") or not zipfile.is_zipfile(path):
        return []
    with zipfile.ZipFile(path) as archive:
        return [f"{path}/{name}" for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]


def _neighbours(model: str) -> list[str]:
    """The files in a model's archive, or beside the model and in the folders there."""
    archive, is_packed, _ = model.partition(".zip/")
    if is_url(model) or (is_packed and os.path.isfile(f"{archive}.zip")):  # noqa: PTH113
        return zip_members(f"{archive}.zip")
    folder = Path(model).parent
    return [str(path) for pattern in ("*", "*/*") for path in sorted(folder.glob(pattern)) if path.is_file()]
