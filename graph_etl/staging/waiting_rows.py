"""Stores a topic's rows that wait for a node, since their offsets move on."""

from base64 import b64encode

import pyarrow as pa

from graph_etl.errors import GraphEtlError
from graph_etl.graph.state_format import StoredColumn, TopicMark
from graph_etl.sources.nested.items import Items
from graph_etl.staging import sql
from graph_etl.staging.context import AssetContext
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.messages import plural
from graph_etl.staging.relation import union
from graph_etl.staging.staged_source import StagedSource
from graph_etl.staging.stored_rows import PLACE
from graph_etl.staging.workspace import Workspace
from graph_etl.values import vectors
from graph_etl.values.types import ValueType

MOST_WAITING_ROWS = 100_000
MOST_WAITING_BYTES = 16 * 2**20  # As they are stored, compressed.


def with_waiting_rows(context: AssetContext, input: MappingInput, mark: TopicMark) -> TopicMark:
    """A mark that holds the rows which the ledger has as waiting. Raises if those are too many to store."""
    if not (found := context.ledger.waiting.get(input.number)):
        return mark
    source, workspace, waiting = input.source, context.workspace, union(found)
    settled = "any_value(settled)" if "settled" in waiting.columns else "NULL::VARCHAR[]"
    rows = source.rows.join(waiting.group_by("row", items=settled), ["row"])
    if not (total := workspace.count(rows)):
        return mark
    names, kept = _used_columns(input), min(total, MOST_WAITING_ROWS)
    values = {f"c{number}": source.column(name) for number, name in enumerate(names)}
    while True:
        newest = rows.limit(kept, "message_order DESC, line DESC, message_partition")
        stored = newest.select(*PLACE, "message_key", "unchanged", settled="items", **values)
        table = workspace.arrow(f"FROM {stored} ORDER BY {sql.listed(PLACE)}")
        packed = _packed(_with_whole_vectors(workspace, source, table, names))
        if len(packed) <= MOST_WAITING_BYTES:
            break
        kept //= 2
    if kept < total:
        _drop_oldest(context, input, total, kept)
    context.ledger.warnings.append(f"{source.name} has {plural(kept, 'row')} that will be loaded once the ends arrive.")
    columns = [
        StoredColumn(name=name, type=str(_stored_kind(source.kinds[name])), lists=source.lists.get(name))
        for name in names
    ]
    return mark.updated(waiting=packed, columns=columns)


def _used_columns(input: MappingInput) -> list[str]:
    """With the hidden columns of the exploded lists. No other value is copied into the graph."""
    source, mapping = input.source, input.mapping
    named = {*input.fields.values(), *(name for names in mapping.named_columns().values() for name in names)}
    hidden = tuple(f"{path}[" for path in mapping.explode)
    return [name for name in source.kinds if name in source.filled and (name in named or name.startswith(hidden))]


def _stored_kind(kind: ValueType) -> ValueType:
    return ValueType("float", is_list=True) if kind.dimensions else kind


def _with_whole_vectors(workspace: Workspace, source: StagedSource, table: pa.Table, names: list[str]) -> pa.Table:
    """A vector is staged as a digest, which means nothing to a later run."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for number, name in enumerate(names):
        if source.kinds[name].dimensions:
            digests = Items(columns[f"c{number}"].combine_chunks(), len(source.lists.get(name, ())))
            columns[f"c{number}"] = digests.mapped(
                lambda found: vectors.unpack(workspace.database.vectors.packed(found))
            )
    return pa.table(columns)


def _packed(table: pa.Table) -> str:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table.combine_chunks())
    return b64encode(sink.getvalue().to_pybytes()).decode()


def _drop_oldest(context: AssetContext, input: MappingInput, total: int, kept: int) -> None:
    found = f"{input.source.name} has {plural(total, 'row')} with an end that is not in the graph"
    limit = f"{MOST_WAITING_ROWS:,} rows or {MOST_WAITING_BYTES // 2**20} MiB"
    if getattr(input.mapping, "on_missing_node", "fail") == "fail":
        raise GraphEtlError(
            f"{found}, and at most {limit} can wait. This asset wrote nothing. Load those nodes first, leave the rows "
            "out with `where`, or set `on_missing_node: skip` to give up the oldest."
        )
    context.ledger.warnings.append(f"{found}. At most {limit} can wait, so the oldest {total - kept:,} were given up.")
