"""Finds the duplicates of `unique` properties before any write, and lets such values pass from node to node."""

from dataclasses import dataclass

from graph_etl.graph import schema, statements
from graph_etl.graph.entities import Field, Nodes
from graph_etl.load.context import LoadContext
from graph_etl.load.difference import Difference
from graph_etl.load.sender import Sender
from graph_etl.model.mappings import RelationshipMapping
from graph_etl.staging import sql
from graph_etl.staging.fields import column_names
from graph_etl.staging.messages import SHOWN_ROWS, describe_key_sql, plural
from graph_etl.staging.relation import Relation, union


@dataclass(frozen=True)
class Handover:
    """Nodes whose `unique` value goes to another node. Neo4j checks each write, so they lose the value first.

    `rows` has `id`, the key, and `set_COLUMN` for each of the `values` that is to go.
    """

    values: list[Field]
    rows: Relation

    def write(self, sender: Sender, difference: Difference) -> None:
        """Take the values off. After a crash, the next load finds them missing and writes them."""
        statement = statements.update(difference.wanted.entities, difference.fields.key, [], self.values)
        emptied = self.rows.with_columns(**{value.column: sql.null(value.kind) for value in self.values})
        sender.in_order(statement, emptied, "id")


def check_unique(context: LoadContext, difference: Difference) -> list[Handover]:
    """Note a problem for the `unique` values that several nodes would have, and give those that change hands."""
    rules = _rules(context, difference, [context.entry.name, *_labels_on_all(context)])
    found = (_check(context, difference, label, fields) for label, fields in rules)
    return [handover for handover in found if handover]


def types_with_moved_ends(context: LoadContext, difference: Difference) -> list[str]:
    """The types that find an end by a value which a node gives up here, so that their old rows mean another node."""
    if not difference.sizes["updated"]:
        return []
    ends = [
        (entry.name, difference.fields.named(name))
        for entry in context.model.entries
        for mapping in entry.mappings
        if isinstance(mapping, RelationshipMapping)
        for end in (mapping.start, mapping.end)
        for name in end.key
        if end.label in context.entry.labels
    ]

    def is_given_up(value: Field) -> bool:
        holders = difference.current.where(f"{value.column} IS NOT NULL")
        return bool(context.workspace.count(difference.updated.where(f"set_{value.column}").semi_join(holders, ["id"])))

    return [name for name, value in ends if value and value in difference.fields.values and is_given_up(value)]


def _labels_on_all(context: LoadContext) -> list[str]:
    first, *others = (mapping.fixed_labels for mapping in context.entry.mappings)
    return [label for label in first if all(label in labels for labels in others)]


def _rules(context: LoadContext, difference: Difference, labels: list[str]) -> list[tuple[str, tuple[Field, ...]]]:
    """Each `unique` of some labels whose properties this asset gives."""
    rules = (
        (label, tuple(filter(None, map(difference.fields.named, unique.properties))), len(unique.properties))
        for label in labels
        for mapping in context.model.file.nodes.get(label, ())
        for unique in mapping.unique
    )
    return list(dict.fromkeys((label, fields) for label, fields, size in rules if len(fields) == size))


def _check(context: LoadContext, difference: Difference, label: str, fields: tuple[Field, ...]) -> Handover | None:
    workspace, graph, key = context.workspace, context.current.graph, difference.fields.key
    if not (values := [field for field in fields if field not in key]):
        return None
    identity, columns = column_names(key), column_names(list(fields))
    flags, is_filled = [f"set_{value.column}" for value in values], sql.every(f"{one} IS NOT NULL" for one in columns)
    changed = difference.updated.where(sql.some(flags))
    old = difference.current.select("id", **{f"old_{value.column}": value.column for value in values})
    kept = {name: f"CASE WHEN set_{name} THEN {name} ELSE old_{name} END" for name in column_names(values)}
    after = union([difference.created, changed.join(old, ["id"]).with_columns(**kept)])
    claims = workspace.table("claims", after.where(is_filled).select(*identity, *column_names(values)))
    # Without the constraint, the graph may have duplicates that no row touches.
    is_guarded = bool(graph and schema.is_unique(graph, Nodes(label), [field.name for field in fields]))
    if is_guarded and not workspace.count(claims):
        return None
    if difference.is_whole and label == context.entry.name:
        holders = difference.current
    else:
        others = [part for part in key if part not in fields]
        total = context.current.count(Nodes(label))
        holders, _ = context.current.read_nodes(label, list(fields), others, claims if is_guarded else None, total)
    deleted = difference.deleted.select("id", *identity, **dict.fromkeys(flags, "true"))
    leaving = union([changed.select("id", *identity, *flags), deleted])
    staying = holders.where(is_filled).anti_join(leaving, ["id"]).select(*claims.columns)
    _report_duplicates(context, difference, fields, union([claims, staying]))
    # Between the first and the last of its new values, a node could pass through another node's combination.
    has_several = f"{' + '.join(f'{flag}::INTEGER' for flag in flags)} > 1"
    passing = leaving.where(f"id IN (FROM {holders.semi_join(claims, columns).select('id')}) OR {has_several}")
    return Handover(values, workspace.table("handover", passing)) if workspace.count(passing) else None


def _report_duplicates(
    context: LoadContext, difference: Difference, fields: tuple[Field, ...], nodes: Relation
) -> None:
    workspace, wanted, columns = context.workspace, difference.wanted, column_names(list(fields))
    shared = workspace.table("shared", nodes.group_by(*columns, n="count(*)").where("n > 1"))
    if not (number := workspace.count(shared)):
        return
    named = nodes.semi_join(shared, columns).with_columns(node=wanted.name_sql)
    groups = named.group_by(*columns, first_node="min(node)", last_node="max(node)")
    value = describe_key_sql({field.name: field.column for field in fields})
    other = "CASE WHEN node = first_node THEN last_node ELSE first_node END"
    reasons = named.join(groups, columns).select(
        *wanted.identity, shown=value, why=f"node || ' has ' || {value} || ', and so has ' || {other} || '.'"
    )
    names = sql.listed(field.name for field in fields)
    problem = f"{names} is `unique`, but {context.entry.name} nodes would share {plural(number, 'value')}:"
    fix = "Correct the rows or the graph's nodes, or take the property out of `unique`."
    rows = workspace.table(
        "duplicates", wanted.live.join(reasons, wanted.identity).select("mapping", "row", "why", "shown")
    )
    for input in difference.fields.own_inputs:
        if workspace.count(own := rows.where(f"mapping = {input.number}").select("row", "why", "shown")):
            context.ledger.reject(input.source, own, problem, fix, order="shown")
    if not workspace.count(rows):  # Only the graph has those nodes.
        examples = (f"  {why}" for (why,) in workspace.rows(reasons.limit(SHOWN_ROWS, "shown, why").select("why")))
        context.ledger.problems.append("\n".join([problem, *examples, fix]))
