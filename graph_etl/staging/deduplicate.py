"""From rows to entities: one row for each identity, by the rules that docs/model.md gives for duplicate rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from graph_etl.model.sharing import same_entities
from graph_etl.staging import sql
from graph_etl.staging.fields import EntityFields, column_names
from graph_etl.staging.ledger import Ledger
from graph_etl.staging.mapped import Mapped
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.messages import describe_key_sql, plural
from graph_etl.staging.relation import Relation, union
from graph_etl.staging.window import NOT_PARTITIONED
from graph_etl.staging.workspace import Workspace
from graph_etl.values.types import FLOAT

# The columns of `Mapped.rows` that say where an entity came from, and how it ranks.
PROVENANCE = ("mapping", "row", "item", "counted_in", "partition_no", "latest", "cursor_value")
MOST_SORTED_ROWS = 5_000_000  # Their hashes take 80 MB while they are joined.


@dataclass(frozen=True)
class ConflictMessage:
    """How to tell users of rows that share an identity and disagree.

    `entity_sql` names the entity. `values_sql` has the columns that must agree, each with SQL that shows it.
    """

    problem: str
    fix: str
    entity_sql: str
    values_sql: dict[str, str]


def entities_of(
    ledger: Ledger, fields: EntityFields, accepted: dict[Mapped, Relation], identity: list[str], entity_sql: str
) -> Relation:
    """The entities that some mappings' accepted rows describe together. The other rows count as duplicates."""
    repeated = [mapped for mapped, rows in accepted.items() if may_repeat(ledger.workspace, rows, identity)]
    if repeated or len(accepted) > 1:
        ledger.tally_duplicates(union(rows.select("counted_in", *identity) for rows in accepted.values()), identity)
    properties, distinct = {value.column: value.name for value in fields.values if not value.is_label}, {}
    for mapped, rows in accepted.items():
        names = properties | mapped.merged_columns | {"is_deleted": "deleted"}
        message = ConflictMessage(
            "rows share a key and disagree",
            "If they are different things, add to `key`. If not, set `on_conflict`: first, last or {latest: column}.",
            entity_sql,
            {column: describe_key_sql({name: column}) for column, name in names.items()},
        )
        merged = deduplicate(ledger, [mapped.input], rows, identity, message) if mapped in repeated else rows
        entities = merged.select(*PROVENANCE, *identity, *properties, "is_deleted", **mapped.derived)
        distinct[mapped] = ledger.workspace.view("distinct", entities)
    if len(distinct) > 1:
        return _merge_mappings(ledger.workspace, fields, distinct, identity)
    return next(iter(distinct.values()))


def deduplicate(
    ledger: Ledger, inputs: Sequence[MappingInput], rows: Relation, identity: list[str], message: ConflictMessage
) -> Relation:
    """One row for each identity. Rows that neither a rule nor the cursor decides between become a problem."""
    workspace, values, provenance = ledger.workspace, list(message.values_sql), _provenance(inputs)
    has_cursor = any(input.source.settings.is_ordered for input in inputs)
    rows = workspace.view("candidates", rows.select(*PROVENANCE, *identity, *values))
    if order := _precedence(inputs):
        rows = keep_rows(workspace, rows, identity, f"rank() OVER (entity ORDER BY {order}) = 1")
    if has_cursor and "is_deleted" in values and inputs[0].mapping.deleted_when:
        # An entity that comes back after its deletion keeps nothing of its earlier rows.
        deleted_at, newest = "max(cursor_value) FILTER (is_deleted) OVER entity", "max(cursor_value) OVER entity"
        is_current = f"{deleted_at} IS NULL OR cursor_value > {deleted_at} OR cursor_value = {newest}"
        rows = keep_rows(workspace, rows, identity, is_current)
    # Grouping by every column spills to disk, which aggregates of text do not. Few rows are left for those.
    variants = workspace.table("variants", rows.group_by(*identity, *values, **provenance))
    if not may_repeat(workspace, variants, identity):
        return variants
    contested = workspace.table(
        "contested", variants.group_by(*identity, n="count(*)").where("n > 1").select(*identity)
    )
    winners = {name: value for column in values for name, value in _winner(column, has_cursor=has_cursor).items()}
    merged = workspace.table(
        "merged", variants.semi_join(contested, identity).group_by(*identity, **provenance, **winners)
    )
    _report_conflicts(ledger, inputs, rows, merged, identity, message)
    return union([variants.anti_join(contested, identity), merged.select(*variants.columns)])


def keep_rows(workspace: Workspace, rows: Relation, identity: list[str], condition: str) -> Relation:
    """The rows that meet a condition over the window `entity`, which has all rows of one identity.

    They are counted in the entity's latest partition of the slice, even if its rows there lose.
    """
    return workspace.table(
        "leading",
        Relation(
            f"(SELECT * REPLACE (max(counted_in) OVER entity AS counted_in) FROM {rows} "
            f"WINDOW entity AS (PARTITION BY {sql.listed(identity)}) QUALIFY {condition})",
            rows.columns,
        ),
    )


def _precedence(inputs: Sequence[MappingInput]) -> str:
    """SQL for the order in which whole rows win: each of the terms below that applies, from the strongest down.

    Only the candidates of a to-one node come from several mappings.
    """
    rules = {(input.mapping.on_conflict.rule, bool(input.mapping.on_conflict.latest)) for input in inputs}
    # Mappings that lead to different labels have no order, so that one row cannot give a node both.
    are_ordered = len(inputs) > 1 and all(same_entities(input.mapping, inputs[0].mapping) for input in inputs)
    terms = {
        "latest DESC NULLS LAST": all(input.mapping.on_conflict.latest for input in inputs),
        f"{_tier_sql(inputs)} DESC": len({input.tier for input in inputs}) > 1,
        "partition_no DESC": any(input.source.settings.partition for input in inputs),
        "row, item": rules == {("first", False)},
        "row DESC, item DESC": rules == {("last", False)},
        "cursor_value DESC NULLS LAST, mapping DESC": are_ordered,
    }
    return sql.listed(term for term, applies in terms.items() if applies)


def _winner(column: str, *, has_cursor: bool) -> dict[str, str]:
    """Aggregates for the value of the highest cursor that has one, and for whether rows with that cursor disagree."""
    highest, lowest = f"max({column})", f"min({column})"
    if has_cursor:
        highest = f"arg_max({column}, (cursor_value IS NOT NULL, cursor_value, {column}))"
        lowest = f"arg_min({column}, (cursor_value IS NULL, -cursor_value, {column}))"
    return {column: highest, f"differs_{column}": f"{lowest} <> {highest}"}


def _merge_mappings(
    workspace: Workspace, fields: EntityFields, distinct: dict[Mapped, Relation], identity: list[str]
) -> Relation:
    """The entities of several mappings as one relation.

    `touches_COLUMN` says whether any mapping that gives a field has a row for the entity. If none has, the graph
    keeps its value. An entity that only borrowed mappings have is left out.
    """
    inputs = fields.inputs
    # `latest` counts within a run of neighbouring assets that all have it, and a later run wins over an earlier one.
    run = _by_mapping({input: len(list(groupby(input.latest_ranks))) for input in inputs})
    terms = [f"{run}, latest IS NOT NULL, latest"] if any(any(input.latest_ranks) for input in inputs) else []
    if any(input.source.settings.is_sliced for input in inputs):
        terms.append(f"{_tier_sql(inputs)}, partition_no, cursor_value IS NOT NULL, cursor_value")
    order, is_own = f"({sql.listed([*terms, 'mapping'])})", _is_from(fields.own_inputs)
    deletes = _is_from([input for input in fields.own_inputs if input.mapping.deleted_when])
    aggregates = _provenance(inputs) | {
        "mapping": f"max(mapping) FILTER ({is_own})",
        "row": f"arg_max(row, mapping) FILTER ({is_own})",
        "is_deleted": f"coalesce(arg_max(is_deleted, {order}) FILTER ({deletes}), false)",
    }
    for column, _, kind, is_label in fields.values:
        aggregates[column] = f"bool_or({column})" if is_label else f"arg_max({column}, {order})"
        if kind == FLOAT:  # `arg_max` makes 0.0 of -0.0.
            value = aggregates[column]
            aggregates[column] = f"CASE WHEN arg_max(signbit({column}), {order}) THEN -abs({value}) ELSE {value} END"
        aggregates[f"touches_{column}"] = f"bool_or({_is_from(fields.givers[column])})"
    # Where only some mappings have a `latest`, its types may differ.
    everything = union(
        rows if mapped.input.latest_ranks[-1] else rows.with_columns(latest="NULL") for mapped, rows in distinct.items()
    )
    everything = _without_superseded_labels(fields, everything, identity)
    if any(input.mapping.deleted_when for input in inputs):  # A tombstone that is overruled gives nothing.
        columns = column_names(fields.values)
        everything = everything.with_columns(**{name: f"CASE WHEN NOT is_deleted THEN {name} END" for name in columns})
    return workspace.table("merged", everything.group_by(*identity, **aggregates).where("mapping IS NOT NULL"))


def _without_superseded_labels(fields: EntityFields, rows: Relation, identity: list[str]) -> Relation:
    """A label that a mapping's `where` gives is off once a newer row of the node falls to another mapping."""
    for input in (input for input in fields.own_inputs if input.mapping.where and input.source.settings.is_sliced):
        same_rows = [other for other in fields.own_inputs if other.mapping.has_same_rows(input.mapping)]
        order = "latest DESC NULLS LAST, partition_no DESC, cursor_value DESC NULLS LAST"
        rank = f"rank() OVER (PARTITION BY {sql.listed(identity)}, {_is_from(same_rows)} ORDER BY {order})"
        is_current = f"mapping <> {input.number} OR {rank} = 1"
        labels = (
            value.column for value in fields.values if value.is_label and value.name in input.mapping.fixed_labels
        )
        rows = rows.with_columns(**{column: f"CASE WHEN {is_current} THEN {column} END" for column in labels})
    return rows


def _provenance(inputs: Sequence[MappingInput]) -> dict[str, str]:
    """Aggregates for `PROVENANCE`. What all rows share is a constant, since each aggregate takes time."""
    is_partitioned = any(input.source.settings.partition for input in inputs)
    is_sliced = is_partitioned or any(input.is_slice for input in inputs)
    has_cursor = any(input.source.settings.is_ordered for input in inputs)
    return {
        "mapping": "max(mapping)" if len(inputs) > 1 else f"{inputs[0].number}::SMALLINT",
        "row": "min(row)",
        "item": "min(item)" if any(input.item_order for input in inputs) else "0",
        "counted_in": "max(counted_in)" if is_sliced else str(NOT_PARTITIONED),
        "partition_no": "max(partition_no)" if is_partitioned else str(NOT_PARTITIONED),
        "latest": "max(latest)" if any(input.mapping.on_conflict.latest for input in inputs) else "NULL::BOOLEAN",
        "cursor_value": "max(cursor_value)" if has_cursor else "NULL::BIGINT",
    }


def _is_from(inputs: Sequence[MappingInput]) -> str:
    return sql.among("mapping", (input.number for input in inputs))


def _tier_sql(inputs: Sequence[MappingInput]) -> str:
    return _by_mapping({input: input.tier for input in inputs})


def _by_mapping(numbers: dict[MappingInput, int]) -> str:
    return f"CASE mapping {' '.join(f'WHEN {input.number} THEN {n}' for input, n in numbers.items())} ELSE -1 END"


def _report_conflicts(
    ledger: Ledger,
    inputs: Sequence[MappingInput],
    rows: Relation,
    merged: Relation,
    identity: list[str],
    message: ConflictMessage,
) -> None:
    flags = [f"differs_{column}" for column in message.values_sql]
    conflicts = merged.where(sql.some(flags)).select(*identity, *flags)
    if not (number := ledger.workspace.count(conflicts)):
        return
    differing = sql.listed(
        f"CASE WHEN differs_{column} THEN {shown} END" for column, shown in message.values_sql.items()
    )
    # The first row of each variant of the first conflict comes first, so that the message shows both sides.
    is_repeat = f"row > min(row) OVER (PARTITION BY {sql.listed([*identity, *message.values_sql])})"
    position = f"({is_repeat}, min(row) OVER (PARTITION BY {sql.listed(identity)}))"
    why = f"{message.entity_sql} || ' has ' || concat_ws(', ', {differing})"
    for input in inputs:
        own = (
            rows.join(conflicts, identity).where(f"mapping = {input.number}").select("row", why=why, position=position)
        )
        if ledger.workspace.count(own):
            problem = f"{input.source.name}: {message.problem} ({plural(number, 'case')}):"
            ledger.reject(input.source, own, problem, message.fix, order="position")


def may_repeat(workspace: Workspace, rows: Relation, identity: list[str]) -> bool:
    """False only if no two rows share an identity. Sorting hashes is several times faster than grouping."""
    held, count, columns = [], 0, sql.listed(identity)
    for batch in workspace.batches(f"SELECT hash({columns}) FROM {rows}", is_scan=True):
        held.append(batch[0].to_numpy())
        if not count and _has_duplicates(held):  # Rows that repeat by design mostly show it at once.
            return True
        if (count := count + len(batch)) > MOST_SORTED_ROWS:
            held.clear()
            return bool(workspace.rows(f"SELECT 1 FROM {rows} GROUP BY {columns} HAVING count(*) > 1 LIMIT 1"))
    return len(held) > 1 and _has_duplicates(held)


def _has_duplicates(parts: list[np.ndarray]) -> bool:
    hashes = np.concatenate(parts)
    hashes.sort()
    return bool((hashes[1:] == hashes[:-1]).any())
