"""An export brought into the workspace, and checked before anything is written."""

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
from graph_etl.archive.manifest import File, Manifest, Pattern, Subject
from graph_etl.archive.tables import by_precedence, lacks_all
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
class Stored:
    """A file's rows: a column for each of `fields`, and those of `_OWN` that it has."""

    file: File
    table: Relation
    fields: list[Field]

    @property
    def key(self) -> list[Field]:
        """The fields of a label's key."""
        return [each for name in self.file.key for each in self.fields if each.name == name]

    @property
    def reference(self) -> str:
        """SQL for the text by which relationships name a node."""
        return cells.reference([(each.column, each.kind) for each in self.key] or [("id", INTEGER)])

    def rows_of(self, pattern: Pattern) -> Relation:
        """A relation of the relationships between two labels, with `a_ref` and `b_ref` to find their ends."""
        sides = (("from_label", pattern.start), ("to_label", pattern.end))
        wanted = sql.every(f"{_OWN[role]} = {sql.constant(label)}" for role, label in sides if self.file.has(role))
        return self.table.where(wanted).with_columns(a_ref="a_key::VARCHAR", b_ref="b_key::VARCHAR")


def read_manifest(folder: Folder) -> Manifest:
    """An export's description, once every file is known to be there at its full size."""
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


def check_unchanged(folder: Folder, file: File, path: str) -> None:
    """Fail unless the bytes at a path are those that were exported."""
    with folder.open(path) as stream:
        checksum = hashlib.file_digest(cast("BufferedReader", stream), "sha256")
    if checksum.hexdigest() != file.sha256:
        raise GraphEtlError(
            f"{folder.place(path)} was changed after the export. Nothing was restored. Put the original back, "
            "or load edited files with a model and `graph-etl load`."
        )


class Fault(NamedTuple):
    """How some files contradict each other, and the labels and types that would have to be exported together."""

    message: str
    subjects: list[Subject]


class Archive:
    """An export's staged files: those of labels, in order of precedence, and those of relationship types."""

    def __init__(self, workspace: Workspace, files: list[Stored]) -> None:
        nodes = {stored.file.name: stored for stored in files if stored.file.kind == "node"}
        keys = {name: stored.file.key for name, stored in nodes.items()}
        self._workspace, self.labels = workspace, {name: nodes[name] for name in by_precedence(keys)}
        self.types = [stored for stored in files if stored.file.kind == "relationship"]

    def inconsistencies(self) -> list[Fault]:
        """All that keeps the files from making one graph."""
        return [*self._differing_copies(), *(fault for each in self.types for fault in self._lost_ends(each))]

    def files_with(self, label: str) -> list[str]:
        """The labels in whose files some node's list of labels has this one."""
        has_it = f"list_contains(labels, {sql.constant(label)})"
        shared = (each for each in self.labels.values() if each.file.has("labels"))
        return [each.file.name for each in shared if self._workspace.count(each.table.where(has_it))]

    def at_home(self, label: str) -> Relation:
        """A relation of the nodes that are restored from a label's file, with `ref`, and a `tag` that no other has."""
        stored, number = self.labels[label], list(self.labels).index(label)
        wanted = lacks_all("labels", list(self.labels)[:number]) if stored.file.has("labels") else "true"
        return stored.table.with_columns(ref=stored.reference, tag=f"({number}::BIGINT << 40) + rowid").where(wanted)

    def _differing_copies(self) -> Iterator[Fault]:
        """A node with several labels is in several files, which partial exports may have left at odds."""
        shared = {name: each for name, each in self.labels.items() if each.file.has("labels")}
        if not shared:
            return
        homes = union(_hashes(stored, self.at_home(name)) for name, stored in shared.items())
        expected = self._totals_by_label(homes.select("digest", label="unnest(labels)"))
        found = self._totals_by_label(
            union(
                _hashes(stored, stored.table).select("digest", label=sql.constant(name))
                for name, stored in shared.items()
            )
        )
        for name, each in self.labels.items():
            if found.get(name, [0] if name in shared else None) != expected.get(name):
                others = {*self.files_with(name), *(other for other in self.labels if name in self.files_with(other))}
                yield Fault(
                    f"{each.file.path} and the files of its nodes' other labels were exported from different states.",
                    [("node", label) for label in (name, *others)],
                )

    def _totals_by_label(self, hashes: Relation) -> dict[str, list[int]]:
        totals = hashes.group_by("label", nodes="count(*)", total="sum(digest)")
        return {label: numbers for label, *numbers in self._workspace.rows(totals)}

    def _lost_ends(self, stored: Stored) -> Iterator[Fault]:
        path, faults = stored.file.path, []

        def fault(label: str, message: str) -> Fault:
            return Fault(f"{path} {message}.", [stored.file.subject, ("node", label)])

        for label, end in stored.file.ends.items():
            if not (nodes := self.labels.get(label)):
                faults.append(fault(label, f"leads to {label or 'unlabelled'} nodes, which were not exported"))
            elif end.key != nodes.file.key or end.sha256 not in (None, nodes.file.sha256):
                faults.append(fault(label, f"and {nodes.file.path} were exported from different states"))
        yield from faults
        for pattern in () if faults else stored.file.patterns:
            for side, label in (("a", pattern.start), ("b", pattern.end)):
                refs = stored.rows_of(pattern).select(ref=f"{side}_ref")
                for (ref,) in self._workspace.rows(refs.anti_join(self.at_home(label), ["ref"]).limit(1)):
                    yield fault(label, f"leads to the node {ref!r}, which {self.labels[label].file.path} lacks")


def read_archive(folder: Folder, files: list[tuple[File, str]], workspace: Workspace, progress: Progress) -> Archive:
    """Verify and stage some files of an export. Each file comes with its path in the folder."""
    progress.start("reading", sum(file.rows for file, _ in files))
    with folder.explained("read"):
        return Archive(workspace, [_stage_file(folder, file, path, workspace, progress) for file, path in files])


def _stage_file(folder: Folder, file: File, path: str, workspace: Workspace, progress: Progress) -> Stored:
    def batches() -> Iterator[pa.Table]:
        with folder.open(path) as stream:
            try:
                for arrays in formats.read_file(stream, file):
                    progress.advance(len(arrays[0]))
                    yield _batch(file, fields, arrays)
            except (ValueError, TypeError, OverflowError, NotImplementedError):  # Arrow's errors derive from these.
                raise _misdescribed(folder, file, "columns") from None

    check_unchanged(folder, file, path)
    fields = {
        n: Field(f"v{n}", each.name, each.kinds[0] if len(each.kinds) == 1 else Mixed("", kinds=tuple(each.kinds)))
        for n, each in enumerate(file.columns)
        if each.role == "property"
    }
    stored = Stored(file, workspace.store("stored", batches()), list(fields.values()))
    if workspace.count(stored.table) != file.rows or any(
        workspace.count(stored.rows_of(each)) != each.rows for each in file.patterns
    ):
        raise _misdescribed(folder, file, "rows")
    return stored


def _misdescribed(folder: Folder, file: File, what: str) -> GraphEtlError:
    return GraphEtlError(
        f"{folder.place(manifest.NAME)} is damaged: {file.path} has other {what} than it says. "
        "Nothing was restored. Copy the export again, or make a new one."
    )


def _batch(file: File, fields: dict[int, Field], arrays: list[pa.Array]) -> pa.Table:
    columns = {_OWN[each.role]: arrays[n] for n, each in enumerate(file.columns) if each.role in _OWN}
    types = {each.of: arrays[n] for n, each in enumerate(file.columns) if each.role == "type"}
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
    """Temporals stay text until Neo4j reads them. A column has one type, so one value shows whether it is this."""
    if values.type != kind.arrow:
        raise ValueError(f"no {kind}")
    if shape := _TEMPORALS.get(kind.scalar):
        for text in (values.flatten() if kind.is_list else values).drop_null()[:1].to_pylist():
            if not re.fullmatch(shape, text):
                raise ValueError(f"no {kind}")
    return values


def _hashes(stored: Stored, rows: Relation) -> Relation:
    """SQL for the labels of nodes that have several, and a hash of what they hold."""
    texts = ["''"]
    for field in sorted(stored.fields, key=lambda each: each.name):
        parts: list[tuple[str, ValueType]] = [(field.column, field.kind)]
        if isinstance(field.kind, Mixed):
            parts = [(f"{field.column}.k{n}", kind) for n, kind in enumerate(field.kind.kinds)]
        # Parquet's timestamps come back in another spelling.
        fit = (part for part in parts if str(part[1]) not in ("local_datetime", "zoned_datetime"))
        texts += [f"{sql.constant(field.name)} || {cells.text(*part)}" for part in fit]
    return rows.where("len(labels) > 1").select("labels", digest=f"hash(labels, concat({sql.listed(texts)}))")
