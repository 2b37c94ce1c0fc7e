"""Which wanted entities the graph lacks, and which it has with other values."""

from dataclasses import replace
from typing import Any

from graph_etl.graph.entities import Field
from graph_etl.load.difference import Difference, Wanted
from graph_etl.model.sharing import only_adds_values
from graph_etl.model.sources import FILE_KINDS
from graph_etl.staging import sql
from graph_etl.staging.context import AssetContext
from graph_etl.staging.fields import EntityFields
from graph_etl.staging.last_messages import keep_flags
from graph_etl.staging.ledger import Ledger
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.outcome import SAMPLES, Sample
from graph_etl.staging.relation import Relation
from graph_etl.staging.window import NOT_PARTITIONED
from graph_etl.staging.workspace import Workspace


def compare(ledger: Ledger, wanted: Wanted, current: Relation, *, is_whole: bool) -> Difference:
    """Find what to create and to update, and count that. Nothing is to be deleted yet."""
    workspace, live = ledger.workspace, wanted.live
    flags = {f"set_{value.column}": _differs(wanted.fields, value) for value in wanted.fields.values}
    total = ledger.tally(live, "unchanged")  # Those that turn out to be new or changed are moved below.
    for keeps in keep_flags(live):  # Debezium left the value out, since it has not changed.
        flags[keeps.replace("keeps_", "set_")] += f" AND NOT w.{keeps}"
    if held := workspace.count(current):
        selected = sql.listed(["w.*", "c.id", *(f"{test} AS {name}" for name, test in flags.items())])
        joined = f"(SELECT {selected} FROM {live} w LEFT JOIN {current} c USING ({sql.listed(wanted.identity)}))"
        flagged = Relation(joined, (*live.columns, "id", *flags))
        changes = workspace.table("changes", flagged.where(sql.some(["id IS NULL", *flags])))
        created, updated = changes.where("id IS NULL"), changes.where("id IS NOT NULL")
    else:
        created, updated = live, live.where("false").with_columns(id="0", **dict.fromkeys(flags, "false"))
    is_slice, sizes = any(input.is_slice for input in wanted.fields.own_inputs), {}
    for change, rows in (("created", created), ("updated", updated)):
        # A row outside the slice is counted only where it stands for a change.
        outside = workspace.count(rows.where("counted_in IS NULL")) if is_slice else 0
        for count in ("read", change):
            ledger.add(NOT_PARTITIONED, count, outside)
        sizes[change] = outside + ledger.tally(rows, change, out_of="unchanged")
    matched = (workspace.count(live) if is_slice else total) - sizes["created"]
    nothing = current.where("false")
    return Difference(
        wanted, current, is_whole, matched, held > matched, created, updated, nothing, sizes | {"deleted": 0}
    )


def without_forbidden_creations(context: AssetContext, difference: Difference, preposition: str) -> Difference:
    """The difference, less the entities that a named mapping may not make, since others would delete them again.

    Their rows count as `missing_node`. `preposition` stands before an entity's name in the reason.
    """
    ledger, created, inputs = context.ledger, difference.created, difference.fields.own_inputs
    if not difference.sizes["created"] or not only_adds_values(context.model, context.entry, inputs[0].mapping):
        return difference
    outside_slice = difference.sizes["created"] - ledger.tally(created, "missing_node", out_of="created")
    for count in ("read", "created"):  # They were counted only because they stood for a change.
        ledger.add(NOT_PARTITIONED, count, -outside_slice)
    why = f"{sql.constant(f'there is no {context.entry.name} {preposition} ')} || {difference.wanted.name_sql} || '.'"
    for input in inputs:
        rows = created.where(f"mapping = {input.number}")
        ledger.waiting[input.number].append(rows.select("row"))
        if context.workspace.count(skipped := rows.where("counted_in IS NOT NULL")):
            ledger.reject(input.source, skipped.select("row", why=why))
    return replace(difference, created=created.where("false"), sizes=difference.sizes | {"created": 0})


def with_old_values(difference: Difference) -> Relation:
    """The updated entities as `w`, beside the graph's as `c`. Conditions on it name their side."""
    return Relation(f"{difference.updated} w JOIN {difference.current} c USING (id)", ("id",))


def samples(workspace: Workspace, difference: Difference) -> list[Sample]:
    """A few entities of each kind of change, with their old and new values."""
    found, values = [], difference.fields.values
    for change in (change for change, size in difference.sizes.items() if size):
        rows = getattr(difference, change).limit(SAMPLES).with_columns(entity=difference.wanted.name_sql)
        for row in workspace.arrow(f"FROM {rows} ORDER BY entity").to_pylist():
            if change == "updated":
                changed = [value for value in values if row[f"set_{value.column}"]]
                (old,) = workspace.arrow(difference.current.where(f"id = {row['id']}").limit(1)).to_pylist()
                found.append(Sample(change, row["entity"], _by_name(changed, old), _by_name(changed, row)))
            else:
                filled = _by_name([value for value in values if row[value.column] is not None], row)
                found.append(Sample(change, row["entity"], *(({}, filled) if change == "created" else (filled, {}))))
    return found


def _by_name(values: list[Field], row: dict[str, Any]) -> dict[str, Any]:
    return {f":{value.name}" if value.is_label else value.name: _shown(value, row) for value in values}


def _shown(value: Field, row: dict[str, Any]) -> Any:
    if row.get(f"other_{value.column}"):
        return "(another type)"
    staged = row[value.column]
    return f"(vector {staged[:4].hex()})" if staged and value.kind.dimensions else staged


def _differs(fields: EntityFields, value: Field) -> str:
    """SQL for whether the wanted entity `w` changes a value of the current entity `c`."""
    new, old = f"w.{value.column}", f"c.{value.column}"
    tests = [f"{new} IS DISTINCT FROM {old}", f"c.other_{value.column}"]
    if value.is_label:
        tests = [f"coalesce({new}, false) <> coalesce({old}, false)"]
    elif value.kind.scalar == "float" and not value.kind.is_list:  # DuckDB calls 0.0 and -0.0 equal.
        tests.append(f"coalesce({new} = 0 AND signbit({new}) <> signbit({old}), false)")
    is_touched = [f"w.touches_{value.column}"] if fields.only_some_give(value) else []
    return sql.every([sql.some(tests), *is_touched, *_is_not_outdated(fields, value)])


def _is_not_outdated(fields: EntityFields, value: Field) -> list[str]:
    """A source that drops its old rows may bring an older row than the graph has. A stored `latest` shows that."""
    givers = fields.givers[value.column]
    if not any(map(_may_drop_old_rows, givers)):
        return []
    stored = {input.stored_as(input.mapping.on_conflict.latest) for input in givers}
    if len(stored) > 1 or not (latest := fields.named(stored.pop())):
        return []
    new, old = (sql.ordered(f"{side}.{latest.column}", latest.kind) for side in "wc")
    return [f"({old} IS NULL OR coalesce({new} >= {old}, false))"]


def _may_drop_old_rows(input: MappingInput) -> bool:
    """In a database or a file, a lower `latest` is a correction, unless it is the cursor, which only grows."""
    if input.source.topic:
        return input.slice.since is not None and (not input.first_read or input.source.topic.is_truncated)
    source = input.source.settings
    if input.slice.since is None or not source.cursor or source.database_name or source.is_lake_table:
        return False
    return source.kind not in FILE_KINDS or input.mapping.on_conflict.latest == source.cursor.column
