"""The relationships that have to go before some nodes can be deleted."""

from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa

from graph_etl.changes.open_sets import claimed_types, owns_type
from graph_etl.graph import read
from graph_etl.graph.entities import Nodes, Relationships, SeveralTypes
from graph_etl.graph.state import read_applied_states
from graph_etl.load.context import LoadContext
from graph_etl.load.current_graph import SEEK_COST
from graph_etl.model.mappings import NodeMapping, RelationshipMapping
from graph_etl.staging import sql
from graph_etl.staging.messages import plural
from graph_etl.staging.relation import Relation


def attached_relationships(context: LoadContext, doomed: Relation) -> tuple[Relation, dict[str, int]]:
    """A table of some nodes' relationships, with `id`, `a` and `b`, and their number by type.

    Those that the model does not describe are a problem without `detach`.
    """
    scopes: dict[tuple[Relationships, tuple[str, ...]], list[list[str]]] = {}
    for relationships, scope in _described(context):
        scopes.setdefault((relationships, tuple(scope)), []).append(list(scope.values()))
    scoped = [described for described in scopes if described[1]]
    attached = _read_attached(context, doomed, [found for found, names in scopes if not names], scoped)
    context.current.planned.detach(attached)
    in_scope = (
        f"scope{number} IS NOT DISTINCT FROM {sql.constant(values)}"
        for number, described in enumerate(scoped)
        for values in scopes[described]
    )
    nodes = plural(context.workspace.count(doomed), f"{context.entry.name} node")
    if taken := _by_type(context, attached):
        context.ledger.warnings.append(f"Deleting {nodes} also deletes relationships: {_listed(taken)}.")
    foreign = _by_type(context, attached.where(f"NOT {sql.some(['is_known', *in_scope])}"))
    if foreign and not any(isinstance(mapping, NodeMapping) and mapping.detach for mapping in context.entry.mappings):
        context.ledger.problems.append(
            f"Deleting {nodes} would take relationships from outside the model with them: {_listed(foreign)}.\n"
            "Delete those yourself, or allow it with `detach: true` on the mapping."
        )
    return attached, taken


def _described(context: LoadContext) -> Iterator[tuple[Relationships, dict[str, str]]]:
    """The relationships of each mapping, and its scope. With none, an open set has only the types that it owns."""
    model, graph = context.model, context.current.graph
    states = read_applied_states(graph) if graph and any(entry.is_open_set for entry in model.entries) else {}
    claimed = claimed_types(model, states)
    for entry in model.entries:
        for mapping in (mapping for mapping in entry.mappings if isinstance(mapping, RelationshipMapping)):
            types = tuple(name for name in claimed.get(entry, ()) if mapping.scope or owns_type(model, states, name))
            whole = SeveralTypes(entry.name, types=types) if entry.is_open_set else Relationships(entry.name)
            yield whole.between(*mapping.labels), mapping.scope


def _read_attached(
    context: LoadContext,
    doomed: Relation,
    known: list[Relationships],
    scoped: list[tuple[Relationships, tuple[str, ...]]],
) -> Relation:
    graph, workspace = context.current.graph, context.workspace
    assert graph
    if is_one_pass := _is_much_of_the_graph(context, doomed):
        selections: Iterable[read.Selection] = [read.everything(graph, Relationships(""))]
    else:
        batches = workspace.batches(doomed.where("id >= 0").select("id"))
        selections = (read.attached(graph, ids[0].to_pylist()) for ids in batches)
    schema = pa.schema(
        {"a": pa.int64(), "b": pa.int64(), "id": pa.int64(), "type": pa.string(), "is_known": pa.bool_()}
        | {f"scope{number}": pa.list_(pa.string()) for number in range(len(scoped))}
    )
    chunks = read.classify_relationships(graph, selections, known, scoped)
    found = workspace.store(
        "attached", chain([schema.empty_table()], (pa.record_batch(chunk, schema=schema) for chunk in chunks))
    )
    found = found.where(sql.some(f"{end} IN (FROM {doomed.select('id')})" for end in "ab"))
    # A walk from each node finds a relationship twice if both its ends are doomed.
    return workspace.table("attached", found if is_one_pass else found.group_by(*found.columns))


def _by_type(context: LoadContext, rows: Relation) -> dict[str, int]:
    return dict(sorted(context.workspace.rows(rows.group_by("type", n="count(*)"))))


def _listed(by_type: dict[str, int]) -> str:
    return sql.listed(f"{number:,} {name}" for name, number in by_type.items())


def _is_much_of_the_graph(context: LoadContext, doomed: Relation) -> bool:
    """Whether one pass over all relationships is likely to cost less than a walk from each node."""
    count, label = context.current.count, context.entry.name
    ends = count(Relationships("", start=label)) + count(Relationships("", end=label))
    return ends * context.workspace.count(doomed) * SEEK_COST > count(Relationships("")) * count(Nodes(label))
