"""The compare and write steps for a relationship type."""

from dataclasses import dataclass

from graph_etl.errors import GraphEtlError
from graph_etl.graph import statements
from graph_etl.graph.entities import TYPE_COLUMN
from graph_etl.load import to_one
from graph_etl.load.compare import compare, without_forbidden_creations
from graph_etl.load.context import LoadContext
from graph_etl.load.deletes import examples, in_scope_sql, needs_whole_graph, plan_deletes, with_deleted
from graph_etl.load.difference import Difference
from graph_etl.load.ends import ENDS, FoundSide
from graph_etl.load.key_changes import relationship_key_changes
from graph_etl.load.pairs import Pair
from graph_etl.load.relationship_staging import StagedGroup
from graph_etl.load.sender import Sender, write_updates
from graph_etl.load.topics import with_unlisted
from graph_etl.model.sharing import same_entities, sharing_entries, sharing_mappings
from graph_etl.staging import sql
from graph_etl.staging.fields import column_names
from graph_etl.staging.messages import SHOWN_ROWS
from graph_etl.staging.relation import Relation, union
from graph_etl.staging.type_column import is_among_sql


@dataclass(frozen=True)
class RelationshipChanges:
    """What to write for a type between two labels."""

    difference: Difference
    pair: Pair
    sides: dict[str, FoundSide]
    replaced: Relation | None  # The `to_one.successors` of the pair's group.
    pair_no: int  # The pair's position in its group.

    def write(self, context: LoadContext, sender: Sender) -> None:
        """Replace and create, update, and last delete."""
        difference, created, deleted = self.difference, self.difference.created, self.difference.deleted
        link = [*ENDS, *context.type_columns]
        if self.replaced:
            stale_ids = self.replaced.where(f"pair_no = {self.pair_no}").group_by(*link, stale="list(id)")
            swaps = sender.workspace.table("swaps", created.join(stale_ids, link).first_of_each(link, "a, b"))
            # One writer, since the old neighbours lie outside any tile.
            sender.in_order(self._create("stale"), self._sendable(swaps, "stale"), "a, b", parallel=False)
            created = created.anti_join(swaps, difference.wanted.identity)
            deleted = deleted.anti_join(self.replaced, ["id"])
        if difference.sizes["created"]:
            sender.by_ends(self._create(), self._sendable(created), created)
        write_updates(sender, difference)
        if difference.sizes["deleted"]:
            sender.by_ends(statements.delete(self.pair.relationships, []), deleted.select("id", *link))

    def plan(self, context: LoadContext) -> None:
        """Let the rest of a plan see these changes as made. Only a type's other assets read its relationships."""
        is_read_later = len(sharing_entries(context.model, context.entry)) > 1
        context.current.planned.add(self.difference, is_read_later=is_read_later)

    def _create(self, replacing: str | None = None) -> statements.Statement:
        keys, fields = (self.sides["a"].key, self.sides["b"].key), self.pair.fields
        return statements.create_relationships(self.pair.relationships, keys, fields.key + fields.values, replacing)

    def _sendable(self, rows: Relation, *more: str) -> Relation:
        """Rows to create, with their ends' keys, by which the statement checks that an id is still the same node."""
        rows = rows.select(*self.difference.wanted.identity, *column_names(self.pair.fields.values), *more)
        return rows.join(self.sides["a"].ids, ["a"]).join(self.sides["b"].ids, ["b"])


def compare_relationships(context: LoadContext, group: StagedGroup) -> list[RelationshipChanges]:
    """Find what has to change for the graph to hold a group's wanted relationships."""
    differences: dict[Pair, Difference] = {}
    all_stale: list[Relation] = []
    for pair in group.wanted:
        difference = _compare_pair(context, group, pair)
        # A node may have the labels of two pairs. What is stale for both is deleted by the first.
        candidates = difference.current.anti_join(union(all_stale), ["id"]) if all_stale else difference.current
        may_be_stale = pair.single and difference.has_more
        found = to_one.stale_relationships(context, pair, group.neighbours, candidates) if may_be_stale else None
        difference = plan_deletes(context, difference, candidates.anti_join(found, ["id"]) if found else candidates)
        if found:
            to_one.check_emptied(context, difference, found)
            if pair.is_implied:
                to_one.check_implied_ownership(context, pair, difference, found)
            difference = with_deleted(context, difference, found)
            all_stale.append(found.select("id", *ENDS, *context.type_columns))
        differences[pair] = with_unlisted(context, difference)
    if any(pair.single and difference.has_more for pair, difference in differences.items()):
        context.ledger.cardinality_breaches.extend(to_one.cardinality_breaches(context, differences, group.sides))
    replaced = to_one.successors(context, differences, union(all_stale)) if all_stale else None
    return [
        RelationshipChanges(difference, pair, group.sides[pair], replaced, pair_no)
        for pair_no, (pair, difference) in enumerate(differences.items())
    ]


def _compare_pair(context: LoadContext, group: StagedGroup, pair: Pair) -> Difference:
    fields, seen = pair.fields, union(wanted.picked_identities.select(*ENDS) for wanted in group.wanted.values())
    # A to-one needs all relationships of the nodes at each single side, and others only those between both ends.
    owners = group.wanted[pair].owners
    near = (
        {}
        if needs_whole_graph(fields)
        else dict.fromkeys(list(pair.single) or (owners.columns if owners else ["ab"]), seen)
    )
    current, is_whole = context.current.relationships(pair.relationships, fields.key, fields.values, near)
    if all(input.mapping.scope for input in fields.own_inputs):
        _drop_foreign(context, pair, current, group.wanted[pair].identity)
    difference = compare(context.ledger, group.wanted[pair], current, is_whole=is_whole)
    difference = without_forbidden_creations(context, difference, "from")
    context.ledger.problems.extend(relationship_key_changes(context, difference))
    if difference.has_more:
        _check_distinguishable(context, difference)
        _warn_of_shared_types(context, pair, difference)
    return difference


def _warn_of_shared_types(context: LoadContext, pair: Pair, difference: Difference) -> None:
    """Say so if an open set would remove relationships, but for their type not being its own."""
    fields, wanted = pair.fields, difference.wanted
    removes = any((input.mapping.delete or pair.single) and not input.mapping.scope for input in fields.own_inputs)
    if fields.owned_types is None or not removes:
        return
    shared = difference.current.where(f"NOT {is_among_sql(TYPE_COLUMN, fields.owned_types)}")
    types = shared.anti_join(wanted.live, wanted.identity).group_by(TYPE_COLUMN).limit(SHOWN_ROWS + 1, TYPE_COLUMN)
    if names := [name for (name,) in context.workspace.rows(types)]:
        shown = sql.listed(names[:SHOWN_ROWS] + ["..."] * (len(names) > SHOWN_ROWS))
        context.ledger.warnings.append(
            f"Nothing is deleted or replaced in {shown}, which had relationships before {wanted.entities} claimed the "
            "type. Give the mapping a `scope`, or list the `values` of `type`."
        )


def _drop_foreign(context: LoadContext, pair: Pair, current: Relation, identity: list[str]) -> None:
    """Take out of `current` what is in another writer's scope, or is in none and stands beside one of ours."""
    fields = pair.fields
    is_ours = in_scope_sql(fields, fields.own_inputs)
    beside = current.where(f"NOT {is_ours}").semi_join(current.where(is_ours), identity).select("id")
    scopes = [
        mapping.scope
        for mapping in sharing_mappings(context.model, context.entry)
        if same_entities(mapping, fields.own_inputs[0].mapping)
    ]
    tests = [f"id IN (FROM {beside})"]
    # Only a constant tells who wrote a relationship. A value from a column may just have changed.
    if all(scopes) and all(input.mapping.scope.keys() <= input.constants.keys() for input in fields.own_inputs):
        # A scope that an earlier load wrote is still ours, so that changing it does not double the relationships.
        scopes += [applied.scope for applied in context.recalled.own.applied if applied.scope]
        tests.append(sql.every(_contradicts_sql(pair, scope) for scope in scopes))
    context.workspace.rows(f"DELETE FROM {current} WHERE {sql.some(tests)}")


def _contradicts_sql(pair: Pair, scope: dict[str, str]) -> str:
    stored = ((pair.fields.named(name), text) for name, text in scope.items())
    return sql.some(f"{field.column}::VARCHAR <> {sql.constant(text)}" for field, text in stored if field)


def _check_distinguishable(context: LoadContext, difference: Difference) -> None:
    wanted, current = difference.wanted, difference.current
    parallel = (
        current.semi_join(wanted.picked_identities, wanted.identity)
        .group_by(*wanted.identity, n="count(*)")
        .where("n > 1")
    )
    if found := context.workspace.rows(parallel.limit(SHOWN_ROWS).select("n", entity=wanted.name_sql)):
        raise GraphEtlError(
            f"The graph has parallel {wanted.entities} relationships that the mapping cannot tell apart: "
            f"{'; '.join(f'{n} from {entity}' for n, entity in found)}. "
            "Give the mapping a `key`, or delete the extra ones."
        )
    unlike = current.where(sql.some(f"other_{part.column}" for part in wanted.fields.key)).semi_join(
        wanted.picked_identities, ENDS
    )
    if wanted.fields.key and (names := examples(context, wanted, unlike)):
        raise GraphEtlError(
            f"The graph has {wanted.entities} relationships whose key has another type than the mapping's: {names}. "
            "Give the column that type under `columns`. To convert the keys that this model loaded, give it the new "
            "type there and run `graph-etl migrate`."
        )
