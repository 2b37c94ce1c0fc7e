"""The relationships that have to go before some nodes can."""

from collections.abc import Iterable
from itertools import chain

import pyarrow as pa

from graph_etl.graph import read
from graph_etl.graph.entities import Nodes, Relationships
from graph_etl.graph.names import quote
from graph_etl.load import sql
from graph_etl.load.holdings import SEEK_COST
from graph_etl.load.job import Job
from graph_etl.load.ledger import plural
from graph_etl.model.mappings import NodeMapping, RelationshipMapping

_SCHEMA = pa.schema([*((name, pa.int64()) for name in ("a", "b", "id")), ("type", pa.string()), ("known", pa.bool_())])


def stage_attached(job: Job, doomed: str) -> str:
    """A table of `id`, `a`, `b` and `type`. Those that the model does not describe are a problem without `detach`."""
    graph, workspace = job.holdings.graph, job.workspace
    assert graph
    mappings = [
        (read.simplest(graph, Relationships(entry.name, *each.labels)).test, each.scope)
        for entry in job.model.entries
        for each in entry.mappings
        if isinstance(each, RelationshipMapping)
    ]
    expressions = ["id(e)", "type(e)", sql.some(sorted({test for test, scope in mappings if not scope}))]
    # For each mapping with a scope, the values that have to match. They are compared here, to stay out of Cypher.
    scoped = [(test, scope) for test, scope in mappings if scope]
    expressions += (
        f"CASE WHEN {test} THEN [{sql.listed(f'toStringOrNull(e.{quote(name)})' for name in scope)}] END"
        for test, scope in scoped
    )
    schema = pa.schema([*_SCHEMA, *((f"scope{n}", pa.list_(pa.string())) for n in range(len(scoped)))])
    known = sql.some(
        [
            "known",
            *(
                f"scope{n} IS NOT DISTINCT FROM {sql.constant(list(scope.values()))}"
                for n, (_, scope) in enumerate(scoped)
            ),
        ]
    )
    if is_one_pass := _is_much_of_the_graph(job, doomed):
        selections: Iterable[read.Selection] = [read.everything(graph, Relationships(""))]
    else:
        batches = workspace.batches(f"SELECT id FROM {doomed} WHERE id >= 0")
        selections = (read.attached(graph, ids[0].to_pylist()) for ids in batches)
    chunks = (chunk for each in selections for chunk in read.read_columns(graph, each, expressions))
    found = workspace.store(
        "attached", chain([schema.empty_table()], (pa.record_batch(chunk, schema=schema) for chunk in chunks))
    )
    is_attached = sql.some(f"{end} IN (SELECT id FROM {doomed})" for end in "ab")
    attached = workspace.table(
        "attached", f"SELECT {'*' if is_one_pass else 'DISTINCT *'} FROM {found} WHERE {is_attached}"
    )
    job.holdings.drop_doomed(attached, "a", "b")
    nodes = plural(workspace.count(doomed), f"{job.entry.name} node")
    if taken := _by_type(job, attached):
        job.ledger.outcome.warnings.append(f"Deleting {nodes} also deletes relationships: {taken}.")
    strangers = _by_type(job, f"{attached} WHERE NOT {known}")
    if strangers and not any(isinstance(each, NodeMapping) and each.detach for each in job.entry.mappings):
        job.ledger.problems.append(
            f"Deleting {nodes} would take relationships from outside the model with them: {strangers}.\n"
            "Delete those yourself, or allow it with `detach: true` on the mapping."
        )
    return attached


def _by_type(job: Job, rows: str) -> str:
    counted = job.workspace.rows(f"SELECT type, count(*) FROM {rows} GROUP BY 1 ORDER BY 1")
    return sql.listed(f"{number:,} {name}" for name, number in counted)


def _is_much_of_the_graph(job: Job, doomed: str) -> bool:
    """Whether one pass over all relationships is likely to cost less than a walk from each node."""
    count, label = job.holdings.count, job.entry.name
    ends = count(Relationships("", start=label)) + count(Relationships("", end=label))
    return ends * job.workspace.count(doomed) * SEEK_COST > count(Relationships("")) * count(Nodes(label))
