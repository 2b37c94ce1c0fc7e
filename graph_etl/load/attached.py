"""The relationships that have to go before some nodes can."""

from itertools import chain

import pyarrow as pa

from graph_etl.graph import read
from graph_etl.graph.entities import Relationships
from graph_etl.load import sql
from graph_etl.load.job import Job
from graph_etl.load.ledger import plural
from graph_etl.model.mappings import NodeMapping, RelationshipMapping

_SCHEMA = pa.schema([("id", pa.int64()), ("a", pa.int64()), ("b", pa.int64()), ("stranger", pa.string())])


def stage_attached(job: Job, doomed: str) -> str:
    """A table of `id`, `a` and `b`. Those that the model does not describe are a problem, unless `detach` is set."""
    graph, workspace = job.holdings.graph, job.workspace
    assert graph
    described = {
        Relationships(entry.name, *each.labels).test
        for entry in job.model.entries
        for each in entry.mappings
        if isinstance(each, RelationshipMapping)
    }
    stranger = f"CASE WHEN {sql.some(sorted(described))} THEN null ELSE type(e) END"
    chunks = (
        pa.record_batch(chunk, schema=_SCHEMA)
        for ids in workspace.batches(f"SELECT id FROM {doomed} WHERE id >= 0")
        for chunk in read.read_columns(graph, read.attached(graph, ids[0].to_pylist()), [stranger], [])
    )
    found = workspace.store("attached", chain([_SCHEMA.empty_table()], chunks))
    attached = workspace.table("attached", f"SELECT DISTINCT * FROM {found}")
    strangers = workspace.rows(
        f"SELECT stranger, count(*) FROM {attached} WHERE stranger NOTNULL GROUP BY 1 ORDER BY 1"
    )
    if strangers and not any(isinstance(each, NodeMapping) and each.detach for each in job.entry.mappings):
        job.ledger.problems.append(
            f"Deleting {plural(workspace.count(doomed), f'{job.entry.name} node')} would take relationships from "
            f"outside the model with them: {sql.listed(f'{number:,} {name}' for name, number in strangers)}.\n"
            "Delete those yourself, or allow it with `detach: true` on the mapping."
        )
    return f"(SELECT id, a, b FROM {attached})"
