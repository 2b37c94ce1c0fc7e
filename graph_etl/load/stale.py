"""The compare step for a to-one: the graph's relationships whose reference has changed, and whether they may go."""

from collections.abc import Iterator
from itertools import chain

import pyarrow as pa

from graph_etl.graph import read
from graph_etl.graph.entities import Relationships
from graph_etl.load.context import LoadContext
from graph_etl.load.deletes import count_in_scope, examples, refuse_above, scope_sql
from graph_etl.load.difference import Difference
from graph_etl.load.ends import ENDS, OTHER_SIDE, FoundSide, node_name_sql
from graph_etl.load.neighbours import Neighbours
from graph_etl.load.pairs import Pair
from graph_etl.model.parts import allowed
from graph_etl.model.sharing import sharing_mappings
from graph_etl.staging import sql
from graph_etl.staging.messages import SHOWN_ROWS, plural
from graph_etl.staging.relation import Relation, union
from graph_etl.staging.window import NOT_PARTITIONED

DEFAULT_LIMITS = ("100", "10%")  # Without `max_delete`, the larger of these many references may become empty.


def stale_relationships(context: LoadContext, pair: Pair, neighbours: Neighbours, current: Relation) -> Relation | None:
    """A table of a pair's relationships in scope that no longer lead to their node's neighbour, if there are any.

    Its column `has_neighbour` says whether the node gets another neighbour.
    """
    wanted = union(rows.select(*ENDS) for rows in neighbours.live.values())
    unwanted = _in_scope(pair, current).anti_join(wanted, ENDS)
    found = []
    for name, rows in neighbours.by_side.items():
        counted_in = f"coalesce(counted_in, {NOT_PARTITIONED})"
        decided = rows.select(name, counted_in=counted_in, has_neighbour=f"{OTHER_SIDE[name]} IS NOT NULL")
        found.append(unwanted.join(decided, [name]))
    table = context.workspace.table("stale", union(found).first_of_each(["id"], "id, has_neighbour DESC"))
    return table if context.workspace.count(table) else None


def check_emptied(context: LoadContext, difference: Difference, stale: Relation) -> None:
    """Note a problem if too many references became empty. A `max_delete` counts those with the other deletes."""
    inputs, emptied = difference.fields.own_inputs, stale.where("NOT has_neighbour")
    if context.ledger.problems or not context.workspace.count(emptied):
        return
    total = count_in_scope(context, difference, inputs)
    given = [input.mapping.max_delete for input in inputs if input.mapping.given("max_delete")]
    limits = given or [max(DEFAULT_LIMITS, key=lambda limit: allowed(limit, total))]
    refuse_above(context, difference.wanted, union([emptied, difference.deleted]) if given else emptied, total, limits)


def check_implied_ownership(context: LoadContext, pair: Pair, difference: Difference, stale: Relation) -> None:
    """Note a problem if a stale relationship's node has several, or if it has properties that the model lacks."""
    in_scope, extended = _in_scope(pair, difference.current), _with_unknown_properties(context, pair, stale)
    crowded = (
        f"{name} IN (FROM {in_scope.group_by(name, n='count(*)').where('n > 1').select(name)})" for name in pair.single
    )
    foreign = context.workspace.table("foreign", stale.where(sql.some([f"id IN (FROM {extended})", *crowded])))
    if number := context.workspace.count(foreign):
        cardinality = {"a": "many-to-one", "b": "one-to-many"}.get(pair.single, "one-to-one")
        context.ledger.problems.append(
            f"The primary key of {pair.fields.own_inputs[0].source.name} implies that {pair.relationships} is "
            f"{cardinality}, so this load would delete {plural(number, 'relationship')} that someone else seems to "
            "have written: their node has several, or they have properties that the model does not name. Among them: "
            f"{examples(context, difference.wanted, foreign)}.\n"
            "To keep them, give the mapping a `scope`, which then marks only the relationships that the source still "
            f"has, or `cardinality: many-to-many`. To delete them, set `cardinality: {cardinality}`."
        )


def cardinality_breaches(
    context: LoadContext, differences: dict[Pair, Difference], sides: dict[Pair, dict[str, FoundSide]]
) -> Iterator[str]:
    """What to say if nodes would still have several neighbours once a group's differences are written."""
    first = next(iter(differences))
    for pairs in [[pair] for pair in differences] if first.is_implied else [list(differences)]:
        kept = (
            _in_scope(pair, differences[pair].current).anti_join(differences[pair].deleted, ["id"]) for pair in pairs
        )
        after = union(rows.select(*ENDS) for rows in (*kept, *(differences[pair].created for pair in pairs)))
        for name in first.single:
            side, other = sides[pairs[0]][name], OTHER_SIDE[name]
            crowded = after.group_by(name, n=f"count(DISTINCT {other})").where("n > 1")
            if number := context.workspace.count(crowded):
                nodes = context.workspace.rows(crowded.limit(SHOWN_ROWS).select(node=node_name_sql([side])))
                labels = " or ".join(dict.fromkeys(pair.sides[other].label for pair in pairs))
                yield (
                    f"Against its `cardinality`, the graph has {context.entry.name} to several {labels} nodes "
                    f"at {plural(number, f'{side.label} node')} that no row mentions: "
                    f"{sql.listed(node for (node,) in nodes)}. Delete the extra relationships, or change `cardinality`."
                )


def successors(context: LoadContext, differences: dict[Pair, Difference], stale: Relation) -> Relation:
    """A table of the `id` of each stale relationship that a new one replaces, with the new one's ends and `pair_no`."""
    candidates = (
        stale.select("id", name).join(difference.created.select(*ENDS, pair_no=str(pair_no)), [name])
        for pair_no, (pair, difference) in enumerate(differences.items())
        for name in pair.single
    )
    return context.workspace.table("replaced", union(candidates).first_of_each(["id"]))


def _in_scope(pair: Pair, relationships: Relation) -> Relation:
    return relationships.where(sql.some(scope_sql(pair.fields, input) for input in pair.fields.own_inputs))


def _with_unknown_properties(context: LoadContext, pair: Pair, stale: Relation) -> Relation:
    """The ids of those stale relationships that have a property which no mapping of the type gives or gave."""
    graph, relationships = context.current.graph, Relationships(pair.relationships.type)
    known = {field.name for field in pair.fields.key + pair.fields.values}
    known.update(name for mapping in sharing_mappings(context.model, context.entry) for name in mapping.fields(()))
    known.update(name for old in context.recalled.own.applied for name in (*old.key, *old.properties, *old.scope))
    batches = context.workspace.batches(stale.where("id >= 0").select("id"))
    found = (read.with_other_properties(graph, relationships, ids[0].to_pylist(), known) for ids in batches if graph)
    return context.workspace.store("extended", [pa.table({"id": pa.array([*chain(*found)], pa.int64())})])
