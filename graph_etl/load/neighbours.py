"""The stage step for a to-one: the one neighbour that the rows give each node."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from graph_etl.load.context import LoadContext
from graph_etl.load.ends import ENDS, OTHER_SIDE, FoundSide, node_name_sql
from graph_etl.load.pairs import Pair
from graph_etl.staging.deduplicate import PROVENANCE, ConflictMessage, deduplicate
from graph_etl.staging.mapped import ACCEPTED, NO_REFERENCE
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.relation import Relation, union
from graph_etl.staging.repeats import may_repeat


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
    live, by_side = dict(live), {}
    for name in first.single:
        empty = _empty_references(resolved, name)
        chosen = union(rows.select("counted_in", *ENDS) for rows in (*live.values(), *empty.values()))
        # An implied to-one holds for each pair by itself, so the pairs of such a group do not compete.
        if not (first.is_implied and others) and may_repeat(context.workspace, chosen, [name]):
            candidates = {
                input: union([resolved[input].where(f"status = {ACCEPTED}").semi_join(rows, ENDS), empty[input]])
                for pair, rows in live.items()
                for input in pair.fields.own_inputs
            }
            chosen = _winners(context, candidates, name, _conflict_message(list(sides.values()), name))
            for pair, rows in live.items():
                context.ledger.tally(rows.anti_join(chosen, ENDS), "duplicates")
                live[pair] = context.workspace.table("single", rows.semi_join(chosen, ENDS))
        by_side[name] = chosen.select("counted_in", *ENDS)
    return Neighbours(live, by_side)


def _empty_references(resolved: dict[MappingInput, Relation], name: str) -> dict[MappingInput, Relation]:
    """Each mapping's rows which say that a node has no neighbour. A node with a skipped row keeps what it has."""
    is_empty = f"status = {NO_REFERENCE} AND {name} IS NOT NULL AND {OTHER_SIDE[name]} IS NULL"
    is_skipped = f"status <> {NO_REFERENCE} AND (lacks_end OR status <> {ACCEPTED})"
    skipped = union(rows.where(is_skipped).select(name) for rows in resolved.values())
    return {
        input: rows.where(f"{is_empty} AND NOT (lacks_end OR is_deleted)").anti_join(skipped, [name])
        for input, rows in resolved.items()
    }


def _winners(
    context: LoadContext, candidates: dict[MappingInput, Relation], name: str, message: ConflictMessage
) -> Relation:
    """Each mapping chooses by its own rule. Then the mappings of each source compete, and last the sources."""
    has_neighbour = f"{OTHER_SIDE[name]} IS NOT NULL"

    def compete(inputs: Sequence[MappingInput], entrants: list[Relation], *, empty_loses_on: str) -> Relation:
        """The winners among some winners. An empty reference ranks last by `mapping`, and by one more column."""
        if len(entrants) == 1:
            return entrants[0]
        demoted = {empty_loses_on: f"CASE WHEN {has_neighbour} THEN {empty_loses_on} END"}
        if not all(input.mapping.on_conflict.latest for input in inputs):  # Their types may differ.
            demoted["latest"] = "NULL::BOOLEAN"
        demoted["mapping"] = f"CASE WHEN {has_neighbour} THEN mapping ELSE -1 END"
        rows = union(rows.with_columns(**demoted) for rows in entrants)
        return deduplicate(context.ledger, inputs, rows, [name], message)

    inputs, of_sources = sorted(candidates, key=lambda input: input.number), []
    for same_source in (list(run) for _, run in groupby(inputs, lambda input: input.tier)):
        own_rows = ((input, candidates[input].select(*PROVENANCE, *ENDS)) for input in same_source)
        of_mappings = [deduplicate(context.ledger, [input], rows, [name], message) for input, rows in own_rows]
        of_sources.append(compete(same_source, of_mappings, empty_loses_on="cursor_value"))
    return compete(inputs, of_sources, empty_loses_on="latest")


def _conflict_message(sides: list[dict[str, FoundSide]], name: str) -> ConflictMessage:
    own, others = ([of_pair[side] for of_pair in sides] for side in (name, OTHER_SIDE[name]))
    labels = " or ".join(dict.fromkeys(side.label for side in others))
    return ConflictMessage(
        f"a {own[0].label} has several {labels} nodes, against its `cardinality`",
        "Correct the rows, change `cardinality`, or set `on_conflict`: first, last or {latest: column}.",
        node_name_sql(own),
        {OTHER_SIDE[name]: node_name_sql(others)},
    )
