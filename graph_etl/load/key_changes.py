"""Refuses a load that would make entities a second time, because their key has changed.

These checks go by the graph and the rows. They are for what `model_check.py` cannot see: a graph with no applied model,
and a source whose key column has another name now.
"""

from collections.abc import Iterator

from graph_etl.graph import schema
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Nodes, Relationships
from graph_etl.graph.names import quote
from graph_etl.load.context import LoadContext
from graph_etl.load.difference import Difference
from graph_etl.staging import sql
from graph_etl.staging.messages import plural
from graph_etl.staging.relation import union

SAMPLED_NODES = 1000


def node_key_changes(context: LoadContext, difference: Difference) -> Iterator[str]:
    """The reasons to take the label's nodes for the same things under another key."""
    graph, nodes = context.current.graph, Nodes(context.entry.name)
    if not graph or not context.current.count(nodes):
        return
    key = [field.name for field in difference.fields.key]
    applied = [list(old.key) for old in context.recalled.own.applied[:1] if set(old.key) != set(key)]
    if not applied:
        yield from _other_columns(context, difference)
    if not applied and schema.is_unique(graph, nodes, key):
        return
    constrained = [names for names in schema.unique_keys(graph, nodes) if set(names) != set(key)]
    for old in (applied + constrained) or _keys_by_value(context, graph, difference):
        if doubled := schema.count_lacking(graph, nodes, having=old, lacking=key):
            way_out = "Put the old key back, or first give those nodes the new one"
            if len(key) == 1 and old in _keys_by_value(context, graph, difference):  # Only its name has changed.
                way_out += f", as in MATCH {nodes.pattern} SET e.{quote(key[0])} = e.{quote(old[0])}"
            other_things = "" if applied else " If they are other things, make a uniqueness constraint on the new key."
            yield (
                f"The key of {nodes} is {key} now, but the graph has {plural(doubled, f'{nodes} node')} with {old} "
                f"and without that key, which this load would double. {way_out}.{other_things}"
            )
            return
    for old in (names for names in constrained if set(names) < set(key)):
        yield (
            f"The key of {nodes} is {key} now, but the graph still keeps {old} unique by itself. Put the old key "
            "back, or drop that constraint: SHOW CONSTRAINTS gives its name."
        )


def relationship_key_changes(context: LoadContext, difference: Difference) -> Iterator[str]:
    """The reasons to take a type's relationships for the same things under another key."""
    entities, key = difference.wanted.entities, difference.fields.key
    assert isinstance(entities, Relationships)
    applied = [
        old
        for old in context.recalled.own.applied
        if [label for label, _ in old.ends] == [entities.start, entities.end]
    ]
    if not key or not difference.has_more:
        return
    if applied and set(applied[0].key) == {field.name for field in key}:
        yield from _other_columns(context, difference)
        return
    keyless = difference.current.where(sql.some(f"{field.column} IS NULL" for field in key))
    doubled = context.workspace.count(keyless.semi_join(difference.created, ["a", "b", *context.type_columns]))
    if doubled and (applied or not difference.matched):
        yield (
            f"The key of {entities} is {[field.name for field in key]} now, but the graph has "
            f"{plural(doubled, 'relationship')} without it between the same nodes, which this load would double. "
            "Put the old key back, give them the new one first, or delete them."
        )


def _other_columns(context: LoadContext, difference: Difference) -> Iterator[str]:
    """A key whose columns have new names is the same key only if it finds some of the entities."""
    sizes, fields = difference.sizes, difference.fields
    for source in {input.source for input in fields.own_inputs}:
        keys = [input.mapping.key for input in context.own_inputs if input.source.name == source.name]
        applied = [old.key for old in context.recalled.own.applied if old.source == source.name]
        dropped, added = [key for key in applied if key not in keys], [key for key in keys if key not in applied]
        if not dropped or not added:
            continue
        if sizes["created"] and not difference.matched:
            yield (
                f"The key of {difference.wanted.entities} comes from {list(added[0].values())} now, but was loaded "
                f"from {list(dropped[0].values())}, so this load would double or mix up what the graph has. Put the "
                "old columns back, or first give the graph's keys their new values, or delete those entities."
            )


def _keys_by_value(context: LoadContext, graph: Graph, difference: Difference) -> list[list[str]]:
    """With no record of the old key: the properties in which most nodes without the key hold a new node's key."""
    key = difference.fields.key
    sample = schema.sample_lacking(graph, Nodes(context.entry.name), [field.name for field in key], SAMPLED_NODES)
    new = union(difference.created.select(value=f"{field.column}::VARCHAR") for field in key)
    shared = f"SELECT count(DISTINCT value) FROM (SELECT unnest(?::VARCHAR[]) AS value) WHERE value IN (FROM {new})"
    return [
        [name]
        for name, values, size in sample
        if 2 * context.workspace.value(shared, values) >= min(size, max(difference.sizes["created"], 1))
    ]
