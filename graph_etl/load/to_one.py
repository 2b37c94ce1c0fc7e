"""To-one relationships: the one neighbour that the rows give each node, and the stale ones that it replaces.

In an open set, a node has one neighbour for each type.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby

import pyarrow as pa

from graph_etl.graph import read
from graph_etl.graph.entities import Relationships
from graph_etl.load.context import LoadContext
from graph_etl.load.deletes import count_in_scope, examples, refuse_above, scope_sql
from graph_etl.load.difference import Difference
from graph_etl.load.ends import ENDS, OTHER_SIDE, FoundSide, node_name_sql
from graph_etl.load.pairs import Pair
from graph_etl.model.parts import allowed
from graph_etl.model.sharing import sharing_mappings
from graph_etl.staging import sql
from graph_etl.staging.deduplicate import PROVENANCE, ConflictMessage, deduplicate, may_repeat
from graph_etl.staging.mapped import ACCEPTED, NO_REFERENCE
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.messages import SHOWN_ROWS, plural
from graph_etl.staging.relation import Relation, union
from graph_etl.staging.window import NOT_PARTITIONED

DEFAULT_LIMITS = ("100", "10%")  # Without `max_delete`, the larger of these many references may become empty.


@dataclass(frozen=True)
class Neighbours:
    """What the rows of a group of pairs say of the nodes that have at most one neighbour.

    `live` has each pair's wanted relationships. `by_side` has, for each single side, a relation of `a` and `b` with
    the nodes there that the rows decide. The other side is NULL where a node's reference is empty.
    """

    live: dict[Pair, Relation]
    by_side: dict[str, Relation]


def choose_neighbours(
    context: LoadContext,
    live: dict[Pair, Relation],
    sides: dict[Pair, dict[str, FoundSide]],
    resolved: dict[MappingInput, Relation],
) -> Neighbours:
    """Keep those of a group's wanted relationships that lead to a node's one neighbour. The others are duplicates."""
    first, *others = live
    live, by_side, link = dict(live), {}, [*ENDS, *context.type_columns]
    for name in first.single:
        node = [name, *context.type_columns]
        is_empty = f"status = {NO_REFERENCE} AND {name} IS NOT NULL AND {OTHER_SIDE[name]} IS NULL"
        empty = {input: rows.where(f"{is_empty} AND NOT (lacks_end OR is_deleted)") for input, rows in resolved.items()}
        chosen = union(rows.select("counted_in", *link) for rows in (*live.values(), *empty.values()))
        # An implied to-one holds for each pair by itself, so the pairs of such a group do not compete.
        if not (first.is_implied and others) and may_repeat(context.workspace, chosen, node):
            candidates = {
                input: union([resolved[input].where(f"status = {ACCEPTED}").semi_join(rows, link), empty[input]])
                for pair, rows in live.items()
                for input in pair.fields.own_inputs
            }
            chosen = _winners(context, candidates, name, _conflict_message(list(sides.values()), name))
            for pair, rows in live.items():
                context.ledger.tally(rows.anti_join(chosen, link), "duplicates")
                live[pair] = context.workspace.table("single", rows.semi_join(chosen, link))
        by_side[name] = _decided(chosen.select("counted_in", *link), resolved, name, node)
    return Neighbours(live, by_side)


def _decided(chosen: Relation, resolved: dict[MappingInput, Relation], name: str, node: list[str]) -> Relation:
    """The chosen rows without the empty references of nodes with a skipped row. Such a node keeps what it has."""
    is_skipped = f"status <> {NO_REFERENCE} AND (lacks_end OR status <> {ACCEPTED})"
    skipped = union(rows.where(is_skipped).select(*node) for rows in resolved.values())
    return union(
        [
            chosen.where(f"{OTHER_SIDE[name]} IS NOT NULL"),
            chosen.where(f"{OTHER_SIDE[name]} IS NULL").anti_join(skipped, node),
        ]
    )


def _winners(
    context: LoadContext, candidates: dict[MappingInput, Relation], name: str, message: ConflictMessage
) -> Relation:
    """Each mapping chooses by its own rule. Then the mappings of each source compete, and last the sources."""
    has_neighbour, node = f"{OTHER_SIDE[name]} IS NOT NULL", [name, *context.type_columns]

    def demoted(rows: Relation, column: str) -> Relation:
        """The rows, in which an empty reference ranks last by one column."""
        return rows.with_columns(**{column: f"CASE WHEN {has_neighbour} THEN {column} END"})

    def compete(inputs: Sequence[MappingInput], entrants: list[Relation]) -> Relation:
        """The winners among some winners. An empty reference belongs to no mapping, and so loses a tie."""
        if len(entrants) == 1:
            return entrants[0]
        columns = {"mapping": f"CASE WHEN {has_neighbour} THEN mapping ELSE -1 END"}
        if not all(input.mapping.on_conflict.latest for input in inputs):  # Their types may differ.
            columns["latest"] = "NULL::BOOLEAN"
        return deduplicate(
            context.ledger, inputs, union(rows.with_columns(**columns) for rows in entrants), node, message
        )

    inputs, of_sources = sorted(candidates, key=lambda input: input.number), []
    for same_source in (list(run) for _, run in groupby(inputs, lambda input: input.tier)):
        # A newer row with an empty reference does not make a mapping's neighbour newer.
        own_rows = (
            (input, demoted(candidates[input].select(*PROVENANCE, *node, OTHER_SIDE[name]), "cursor_value"))
            for input in same_source
        )
        of_mappings = [deduplicate(context.ledger, [input], rows, node, message) for input, rows in own_rows]
        of_sources.append(demoted(compete(same_source, of_mappings), "latest"))
    return compete(inputs, of_sources)


def _conflict_message(sides: list[dict[str, FoundSide]], name: str) -> ConflictMessage:
    own, others = ([of_pair[side] for of_pair in sides] for side in (name, OTHER_SIDE[name]))
    labels = " or ".join(dict.fromkeys(side.label for side in others))
    return ConflictMessage(
        f"a {own[0].label} has several {labels} nodes, against its `cardinality`",
        "Correct the rows, change `cardinality`, or set `on_conflict`: first, last or {latest: column}.",
        node_name_sql(own),
        {OTHER_SIDE[name]: node_name_sql(others)},
    )


def stale_relationships(context: LoadContext, pair: Pair, neighbours: Neighbours, current: Relation) -> Relation | None:
    """A table of a pair's relationships in scope that no longer lead to their node's neighbour, if there are any.

    Its column `has_neighbour` says whether the node gets another neighbour.
    """
    typed = context.type_columns
    wanted = union(rows.select(*ENDS, *typed) for rows in neighbours.live.values())
    unwanted = _in_scope(pair, current).anti_join(wanted, wanted.columns)
    found = []
    for name, rows in neighbours.by_side.items():
        counted_in = f"coalesce(counted_in, {NOT_PARTITIONED})"
        decided = rows.select(name, *typed, counted_in=counted_in, has_neighbour=f"{OTHER_SIDE[name]} IS NOT NULL")
        found.append(unwanted.join(decided, [name, *typed]))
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
    nodes = ([name, *context.type_columns] for name in pair.single)
    crowded = (stale.semi_join(in_scope.group_by(*node, n="count(*)").where("n > 1"), node) for node in nodes)
    doubted = union(rows.select("id") for rows in (extended, *crowded))
    foreign = context.workspace.table("foreign", stale.semi_join(doubted, ["id"]))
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
    first, typed = next(iter(differences)), context.type_columns
    for pairs in [[pair] for pair in differences] if first.is_implied else [list(differences)]:
        kept = (
            _in_scope(pair, differences[pair].current).anti_join(differences[pair].deleted, ["id"]) for pair in pairs
        )
        after = union(rows.select(*ENDS, *typed) for rows in (*kept, *(differences[pair].created for pair in pairs)))
        for name in first.single:
            side, other = sides[pairs[0]][name], OTHER_SIDE[name]
            crowded = after.group_by(name, *typed, n=f"count(DISTINCT {other})").where("n > 1")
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
    typed = context.type_columns
    candidates = (
        stale.select("id", name, *typed).join(
            difference.created.select(*ENDS, *typed, pair_no=str(pair_no)), [name, *typed]
        )
        for pair_no, (pair, difference) in enumerate(differences.items())
        for name in pair.single
    )
    return context.workspace.table("replaced", union(candidates).first_of_each(["id"]))


def _in_scope(pair: Pair, relationships: Relation) -> Relation:
    return relationships.where(sql.some(scope_sql(pair.fields, input) for input in pair.fields.own_inputs))


def _with_unknown_properties(context: LoadContext, pair: Pair, stale: Relation) -> Relation:
    """The ids of those stale relationships that have a property which no mapping of the type gives or gave."""
    graph, relationships = context.current.graph, Relationships("" if context.open_set else pair.relationships.type)
    known = {field.name for field in pair.fields.key + pair.fields.values}
    known.update(name for mapping in sharing_mappings(context.model, context.entry) for name in mapping.fields(()))
    earlier = context.recalled.own.applied + context.recalled.own.retired
    known.update(name for old in earlier for name in (*old.key, *old.properties, *old.scope))
    batches = context.workspace.batches(stale.where("id >= 0").select("id"))
    found = (read.with_other_properties(graph, relationships, ids[0].to_pylist(), known) for ids in batches if graph)
    return context.workspace.store("extended", [pa.table({"id": pa.array([*chain(*found)], pa.int64())})])
