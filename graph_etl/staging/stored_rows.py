"""Puts the rows that `waiting_rows.py` stored back among a topic's staged rows."""

from base64 import b64decode
from dataclasses import replace

import pyarrow as pa

from graph_etl.graph.state_format import StoredColumn, TopicMark
from graph_etl.sources.nested.items import Items
from graph_etl.staging import sql
from graph_etl.staging.relation import Relation, union
from graph_etl.staging.staged_source import StagedSource
from graph_etl.staging.window import NOT_PARTITIONED
from graph_etl.staging.workspace import Workspace
from graph_etl.values.convert import Converter, model_type

PLACE = ["message_partition", "line"]


def with_stored_rows(workspace: Workspace, source: StagedSource) -> StagedSource:
    """A staged topic with the rows that its mark holds. Those come before all others, unless they were read again."""
    read, settings = source.topic, source.settings.kafka
    if not read or not settings or not read.mark or not read.mark.waiting:
        return source
    table = pa.ipc.open_stream(b64decode(read.mark.waiting)).read_all()
    merged, values = _with_stored_columns(source, read.mark), {}
    for number, column in enumerate(read.mark.columns):
        values[merged.column(column.name)] = _converted(workspace, merged, column, table[f"c{number}"])
    notes = {name: table[name] for name in (*PLACE, "message_key", "unchanged", "settled")}
    stored = workspace.store("stored", [pa.table(notes | values)])
    starts = " ".join(f"WHEN {partition} THEN {offsets.start}" for partition, offsets in read.offsets.items())
    earlier = stored.with_columns(row="-1 - rowid").where(f"line < CASE message_partition {starts} END")
    earlier = earlier.with_columns(
        origin=f"{len(source.origins)} + message_partition",
        partition_no=str(NOT_PARTITIONED),
        message_order="-1::BIGINT",
        is_new="true",
        is_deletion="false",
        has_only_key="false",
    )
    # The columns that only stored rows fill have no type yet.
    untyped = {merged.column(name) for name in merged.filled - source.filled}
    fresh = source.rows.select(*(name for name in source.rows.columns if name not in untyped))
    fresh = fresh.with_columns(is_new=f"is_new OR ({sql.listed(PLACE)}) IN (FROM {stored.select(*PLACE)})")
    origins = [f"{settings.topic} partition {partition}" for partition in range(max(read.offsets) + 1)]
    unchanged = workspace.rows(f"SELECT DISTINCT unnest(unchanged) FROM {stored}")
    return replace(
        merged,
        rows=workspace.view("with_stored", _same_columns(union([fresh, earlier]), merged)),
        origins=[*source.origins, *origins],
        topic=replace(read, unchanged_columns=read.unchanged_columns.union(name for (name,) in unchanged)),
    )


def _same_columns(rows: Relation, source: StagedSource) -> Relation:
    return rows.select(*dict.fromkeys([*source.rows.columns, *map(source.column, source.kinds)]))


def _with_stored_columns(source: StagedSource, mark: TopicMark) -> StagedSource:
    """The source with the types of the columns that only stored rows fill. A declared type stays."""
    kinds, lists = dict(source.kinds), dict(source.lists)
    for column in (column for column in mark.columns if column.name not in source.filled):
        declared = source.settings.columns.get(column.name)
        if not (declared and declared.type) or kinds[column.name].scalar.endswith("time"):
            kinds[column.name] = column.kind
        lists |= {} if column.lists is None else {column.name: column.lists}
    filled = source.filled.union(column.name for column in mark.columns)
    return replace(source, kinds=kinds, lists=lists, filled=filled)


def _converted(workspace: Workspace, source: StagedSource, column: StoredColumn, values: pa.ChunkedArray) -> pa.Array:
    """Stored values in the type that their column has now, which differs only after an edit or a wider value."""
    kind, array = source.kinds[column.name], values.combine_chunks()
    items = Items(array, len(column.lists or ()))
    if kind == column.kind:
        return array
    if kind.dimensions:
        return items.mapped(workspace.database.vectors.put)
    converted, faults = items.in_rows(Converter(model_type(kind)).convert(items.values, model_type(column.kind)))
    for cause in faults.values():
        place = (*source.model_place, "columns", column.name)
        raise source.request.error(place, f"a row that waits for an end does not fit this type: {cause}")
    return converted
