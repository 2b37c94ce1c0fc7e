"""Refuses a load that would make entities a second time, because their key has changed."""

from collections.abc import Iterator

from graph_etl.graph import schema
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Nodes, Relationships
from graph_etl.graph.names import quote
from graph_etl.load import sql
from graph_etl.load.compare import Difference
from graph_etl.load.job import Job
from graph_etl.load.ledger import plural

SAMPLED_NODES = 1000


def node_key_changes(job: Job, difference: Difference) -> Iterator[str]:
    """The reasons to take the label's nodes for the same things under another key."""
    graph, nodes = job.holdings.graph, Nodes(job.entry.name)
    if not graph or not job.holdings.count(nodes):
        return
    key = [field.name for field in difference.layout.key]
    applied = [list(each.key) for each in job.state.applied[:1] if set(each.key) != set(key)]
    if not applied and schema.is_unique(graph, nodes, key):
        yield from _other_columns(job, difference)
        return
    constrained = [names for names in schema.unique_keys(graph, nodes) if set(names) != set(key)]
    for old in applied + constrained or _keys_by_value(job, graph, difference):
        if doubled := schema.count_lacking(graph, nodes, having=old, lacking=key):
            copy = f"MATCH {nodes.pattern} SET e.{quote(key[0])} = e.{quote(old[0])}"
            yield (
                f"The key of {nodes} is {key} now, but the graph has {plural(doubled, f'{nodes} node')} with {old} "
                "and without that key, which this load would double. Put the old key back, or give those nodes the "
                f"new one first{f', as in {copy}' if len(key) == len(old) == 1 else ''}."
                + ("" if applied else " If they are other things, make a uniqueness constraint on the new key.")
            )
            return
    for old in (names for names in constrained if set(names) < set(key)):
        yield (
            f"The key of {nodes} is {key} now, but the graph still keeps {old} unique by itself. Put the old key "
            "back, or drop that constraint: SHOW CONSTRAINTS gives its name."
        )


def relationship_key_changes(job: Job, difference: Difference) -> Iterator[str]:
    """The reasons to take a type's relationships for the same things under another key."""
    entities, key = difference.entities, difference.layout.key
    assert isinstance(entities, Relationships)
    applied = [each for each in job.state.applied if [end for end, _ in each.ends] == [entities.start, entities.end]]
    if not key or not difference.has_more:
        return
    if applied and set(applied[0].key) == {field.name for field in key}:
        yield from _other_columns(job, difference)
        return
    keyless = f"(FROM {difference.current} WHERE {sql.some(f'{field.column} IS NULL' for field in key)})"
    doubled = job.workspace.count(f"{keyless} SEMI JOIN {difference.created} USING (a, b)")
    if doubled and (applied or not difference.matched):
        yield (
            f"The key of {entities} is {[field.name for field in key]} now, but the graph has "
            f"{plural(doubled, 'relationship')} without it between the same nodes, which this load would double. "
            "Put the old key back, give them the new one first, or delete them."
        )


def _other_columns(job: Job, difference: Difference) -> Iterator[str]:
    """A key that keeps its properties and reads other columns is the same key only if a column was renamed."""
    sizes, layout = difference.sizes, difference.layout
    for source in {feed.source for feed in layout.own}:
        keys = [feed.mapping.key for feed in job.own_feeds if feed.source.request.name == source.request.name]
        applied = [each.key for each in job.state.applied if each.source == source.request.name]
        dropped, added = [key for key in applied if key not in keys], [key for key in keys if key not in applied]
        if not dropped or not added:
            continue
        is_renamed = not set(dropped[0].values()) <= set(source.header)
        if (sizes["created"] and not difference.matched) if is_renamed else (sizes["created"] or sizes["updated"]):
            yield (
                f"The key of {difference.entities} comes from {list(added[0].values())} now, but was loaded from "
                f"{list(dropped[0].values())}, so this load would double or mix up what the graph has. Put the old "
                "columns back, or first give the graph's keys their new values, or delete those entities."
            )


def _keys_by_value(job: Job, graph: Graph, difference: Difference) -> list[list[str]]:
    """With no record of the old key: the properties in which most nodes without the key hold a new node's key."""
    key = difference.layout.key
    sample = schema.sample_lacking(graph, Nodes(job.entry.name), [field.name for field in key], SAMPLED_NODES)
    new = sql.union(f"SELECT {field.column}::VARCHAR FROM {difference.created}" for field in key)
    shared = f"SELECT count(DISTINCT value) FROM (SELECT unnest(?::VARCHAR[]) AS value) WHERE value IN {new}"
    return [
        [name]
        for name, values, size in sample
        if 2 * job.workspace.value(shared, values) >= min(size, max(difference.sizes["created"], 1))
    ]
