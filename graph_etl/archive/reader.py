"""Stages an export's files in the workspace, and checks that they make one graph."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedReader
from typing import NamedTuple, cast

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.archive import cells, formats, manifest
from graph_etl.archive.folder import Folder
from graph_etl.archive.manifest import Manifest, ManifestFile, Pattern, Subject
from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.graph.entities import Field
from graph_etl.graph.restoring import Mixed
from graph_etl.staging import sql
from graph_etl.staging.progress import Progress
from graph_etl.staging.relation import Relation, union
from graph_etl.staging.workspace import Workspace
from graph_etl.values.types import INTEGER, ValueType

_OWN = {"from": "a_key", "to": "b_key", "from_label": "a_label", "to_label": "b_label", "id": "id", "labels": "labels"}
_DATE, _TIME, _ZONE = r"[+-]?\d+-\d\d-\d\d", r"\d\d:[\d:.]+", "[Z+-].*"
_TEMPORALS = {
    "date": _DATE,
    "local_time": _TIME,
    "zoned_time": _TIME + _ZONE,
    "local_datetime": f"{_DATE}T{_TIME}",
    "zoned_datetime": f"{_DATE}T{_TIME}{_ZONE}",
    "duration": r"P[-\d.YMDTHS]+",
}


@dataclass
class StagedFile:
    """A file's staged rows, with a column for each of `fields` and for each role in `_OWN` that the file has."""

    file: ManifestFile
    table: Relation
    fields: list[Field]

    @property
    def key(self) -> list[Field]:
        """The fields of a label's key."""
        return [field for name in self.file.key for field in self.fields if field.name == name]

    @property
    def reference(self) -> str:
        """SQL for the text by which relationships name a node."""
        return cells.reference([(field.column, field.kind) for field in self.key] or [("id", INTEGER)])

    def rows_of(self, pattern: Pattern) -> Relation:
        """A relation of the relationships between two labels, with `a_ref` and `b_ref` to find their ends."""
        sides = (("from_label", pattern.start), ("to_label", pattern.end))
        wanted = sql.every(f"{_OWN[role]} = {sql.constant(label)}" for role, label in sides if self.file.has(role))
        return self.table.where(wanted).with_columns(a_ref="a_key::VARCHAR", b_ref="b_key::VARCHAR")


def read_manifest(folder: Folder) -> Manifest:
    """An export's manifest. Fails unless every file is there at its full size."""
    with folder.explained("read"):
        if not (found := folder.manifest()):
            raise UsageError(f"{folder.place(manifest.NAME)} is missing. Name a folder that `graph-etl export` wrote.")
        faults = []
        for file in found.files:
            if not folder.files.exists(folder.path(file.path)):
                faults.append(f"{folder.place(file.path)} is missing.")
            elif (size := folder.files.size(folder.path(file.path))) < file.size:
                faults.append(f"{folder.place(file.path)} is truncated: it has {size:,} of {file.size:,} bytes.")
    if faults:
        raise GraphEtlError("\n".join([*faults, "Nothing was restored. Copy the export again, or make a new one."]))
    return found


def check_unchanged(folder: Folder, file: ManifestFile, path: str) -> None:
    """Fail unless the bytes at a path are those that were exported."""
    with folder.open(path) as stream:
        checksum = hashlib.file_digest(cast("BufferedReader", stream), "sha256")
    if checksum.hexdigest() != file.sha256:
        raise GraphEtlError(
            f"{folder.place(path)} was changed after the export. Nothing was restored. Put the original back, "
            "or load edited files with a model and `graph-etl load`."
        )


class Inconsistency(NamedTuple):
    """How some files contradict each other, and the labels and types that would have to be exported together."""

    message: str
    subjects: list[Subject]


class Archive:
    """An export's staged files: those of labels, in order of precedence, and those of relationship types."""

    def __init__(self, workspace: Workspace, files: list[StagedFile]) -> None:
        nodes = {stored.file.name: stored for stored in files if stored.file.kind == "node"}
        keys = {name: stored.file.key for name, stored in nodes.items()}
        self._workspace, self.labels = workspace, {name: nodes[name] for name in cells.by_precedence(keys)}
        self.types = [stored for stored in files if stored.file.kind == "relationship"]

    def inconsistencies(self) -> list[Inconsistency]:
        """Everything that keeps the files from making one graph."""
        return [*self._differing_copies(), *(fault for stored in self.types for fault in self._missing_ends(stored))]

    def files_with(self, label: str) -> list[str]:
        """The labels whose files hold a node that also has this label."""
        has_it = f"list_contains(labels, {sql.constant(label)})"
        shared = (stored for stored in self.labels.values() if stored.file.has("labels"))
        return [stored.file.name for stored in shared if self._workspace.count(stored.table.where(has_it))]

    def primary_nodes(self, label: str) -> Relation:
        """The nodes whose primary label this is, with their `ref` and a `tag` that is unique in the export."""
        stored, number = self.labels[label], list(self.labels).index(label)
        wanted = cells.lacks_all("labels", list(self.labels)[:number]) if stored.file.has("labels") else "true"
        return stored.table.with_columns(ref=stored.reference, tag=f"({number}::BIGINT << 40) + rowid").where(wanted)

    def _differing_copies(self) -> Iterator[Inconsistency]:
        """Find nodes with several labels whose copies differ between files, as partial exports can leave them."""
        shared = {name: stored for name, stored in self.labels.items() if stored.file.has("labels")}
        if not shared:
            return
        homes = union(_hashes(stored, self.primary_nodes(name)) for name, stored in shared.items())
        expected = self._totals_by_label(homes.select("digest", label="unnest(labels)"))
        found = self._totals_by_label(
            union(
                _hashes(stored, stored.table).select("digest", label=sql.constant(name))
                for name, stored in shared.items()
            )
        )
        for name, stored in self.labels.items():
            if found.get(name, [0] if name in shared else None) != expected.get(name):
                others = {*self.files_with(name), *(other for other in self.labels if name in self.files_with(other))}
                yield Inconsistency(
                    f"{stored.file.path} and the files of its nodes' other labels were exported from different states.",
                    [("node", label) for label in (name, *others)],
                )

    def _totals_by_label(self, hashes: Relation) -> dict[str, list[int]]:
        totals = hashes.group_by("label", nodes="count(*)", total="sum(digest)")
        return {label: numbers for label, *numbers in self._workspace.rows(totals)}

    def _missing_ends(self, stored: StagedFile) -> Iterator[Inconsistency]:
        path, faults = stored.file.path, []

        def fault(label: str, message: str) -> Inconsistency:
            return Inconsistency(f"{path} {message}.", [stored.file.subject, ("node", label)])

        for label, end in stored.file.ends.items():
            if not (nodes := self.labels.get(label)):
                faults.append(fault(label, f"leads to {label or 'unlabelled'} nodes, which were not exported"))
            elif end.key != nodes.file.key or end.sha256 not in (None, nodes.file.sha256):
                faults.append(fault(label, f"and {nodes.file.path} were exported from different states"))
        yield from faults
        for pattern in () if faults else stored.file.patterns:
            for side, label in (("a", pattern.start), ("b", pattern.end)):
                refs = stored.rows_of(pattern).select(ref=f"{side}_ref")
                for (ref,) in self._workspace.rows(refs.anti_join(self.primary_nodes(label), ["ref"]).limit(1)):
                    yield fault(label, f"leads to the node {ref!r}, which {self.labels[label].file.path} lacks")


def read_archive(
    folder: Folder, files: list[tuple[ManifestFile, str]], workspace: Workspace, progress: Progress
) -> Archive:
    """Verify and stage some files of an export. Each file comes with its path in the folder."""
    progress.start("reading", sum(file.rows for file, _ in files))
    with folder.explained("read"):
        return Archive(workspace, [_stage_file(folder, file, path, workspace, progress) for file, path in files])


def _stage_file(folder: Folder, file: ManifestFile, path: str, workspace: Workspace, progress: Progress) -> StagedFile:
    def batches() -> Iterator[pa.Table]:
        with folder.open(path) as stream:
            try:
                for arrays in formats.read_file(stream, file):
                    progress.advance(len(arrays[0]))
                    yield _batch(file, fields, arrays)
            except ValueError, TypeError, OverflowError, NotImplementedError:  # Arrow's errors derive from these.
                raise _misdescribed(folder, file, "columns") from None

    check_unchanged(folder, file, path)
    fields = {
        n: Field(
            f"v{n}", column.name, column.kinds[0] if len(column.kinds) == 1 else Mixed("", kinds=tuple(column.kinds))
        )
        for n, column in enumerate(file.columns)
        if column.role == "property"
    }
    stored = StagedFile(file, workspace.store("stored", batches()), list(fields.values()))
    if workspace.count(stored.table) != file.rows or any(
        workspace.count(stored.rows_of(pattern)) != pattern.rows for pattern in file.patterns
    ):
        raise _misdescribed(folder, file, "rows")
    return stored


def _misdescribed(folder: Folder, file: ManifestFile, what: str) -> GraphEtlError:
    return GraphEtlError(
        f"{folder.place(manifest.NAME)} is damaged: {file.path} has other {what} than it says. "
        "Nothing was restored. Copy the export again, or make a new one."
    )


def _batch(file: ManifestFile, fields: dict[int, Field], arrays: list[pa.Array]) -> pa.Table:
    columns = {_OWN[column.role]: arrays[n] for n, column in enumerate(file.columns) if column.role in _OWN}
    types = {column.of: arrays[n] for n, column in enumerate(file.columns) if column.role == "type"}
    for n, field in fields.items():
        columns[field.column] = (
            _split(arrays[n], types[field.name], field.kind)
            if isinstance(field.kind, Mixed)
            else _checked(arrays[n], field.kind)
        )
    return pa.table(columns)


def _split(texts: pa.Array, types: pa.Array, mixed: Mixed) -> pa.Array:
    parts = [_checked(cells.parsed(pc.if_else(pc.equal(types, str(of)), texts, None), of), of) for of in mixed.kinds]
    if sum(len(part) - part.null_count for part in parts) != len(texts) - texts.null_count:
        raise ValueError("a value has none of the types")
    return pa.StructArray.from_arrays(parts, [f"k{n}" for n in range(len(parts))])


def _checked(values: pa.Array, kind: ValueType) -> pa.Array:
    """Check that values have a type. Temporals are staged as text, and one value shows the type of its column."""
    if values.type != kind.arrow:
        raise ValueError(f"no {kind}")
    if shape := _TEMPORALS.get(kind.scalar):
        for text in (values.flatten() if kind.is_list else values).drop_null()[:1].to_pylist():
            if not re.fullmatch(shape, text):
                raise ValueError(f"no {kind}")
    return values


def _hashes(stored: StagedFile, rows: Relation) -> Relation:
    """The `labels` of the nodes that have several, with a `digest` of their labels and properties."""
    texts = ["''"]
    for field in sorted(stored.fields, key=lambda field: field.name):
        parts: list[tuple[str, ValueType]] = [(field.column, field.kind)]
        if isinstance(field.kind, Mixed):
            parts = [(f"{field.column}.k{n}", kind) for n, kind in enumerate(field.kind.kinds)]
        # Parquet's timestamps come back in another spelling.
        fit = (part for part in parts if str(part[1]) not in ("local_datetime", "zoned_datetime"))
        texts += [f"{sql.constant(field.name)} || {cells.text(*part)}" for part in fit]
    return rows.where("len(labels) > 1").select("labels", digest=f"hash(labels, concat({sql.listed(texts)}))")
