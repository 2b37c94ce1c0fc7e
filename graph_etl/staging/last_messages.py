"""A mapping's rules for a topic's rows: which deletions it takes, and which message of an entity is the last."""

from collections.abc import Iterable, Sequence

from graph_etl.model.mappings import Delete
from graph_etl.model.topic_rules import list_owner
from graph_etl.sources.headers import fold_name
from graph_etl.sources.topics import TopicRead, is_part_of
from graph_etl.staging import sql
from graph_etl.staging.deduplicate import may_repeat
from graph_etl.staging.fields import EntityFields
from graph_etl.staging.ledger import Ledger
from graph_etl.staging.mapped import ACCEPTED, FILTERED, INVALID, NO_REFERENCE, Mapped, RowMapper
from graph_etl.staging.relation import Relation, union
from graph_etl.staging.window import NOT_PARTITIONED


def select_messages(
    mapper: RowMapper, fields: EntityFields, identity: list[str], no_reference: str, enough: Sequence[list[str]] = ()
) -> str:
    """Add to a topic's mapped rows what the later steps need. Gives `no_reference`, with the deletions that have none.

    A deletion needs the `identity` columns, or any of those that are `enough`. A value gets `keeps_COLUMN` if it may
    be left out as unchanged. An exploded row gets `entity`, a digest, and `lists_all` if it is one of a whole list.
    """
    input, mapping = mapper.input, mapper.input.mapping
    if not (read := input.source.topic):
        return no_reference
    lacks = [sql.some(f"{mapper.selected[column]} IS NULL" for column in columns) for columns in (identity, *enough)]
    mapper.selected |= {"message_key": "s.message_key", "is_deletion": "s.is_deletion"}
    rules = [mapping.delete] if mapping.delete else []
    mapper.keep(f"(NOT s.is_deletion OR {deletes_sql(mapper, rules, mapping.identity_columns)})")
    fix = "Name the column that a plain key fills as `key` under `kafka`, or send keys that are JSON objects"
    fix = "Give the table REPLICA IDENTITY FULL" if input.source.settings.is_change_feed else fix
    needed = sql.listed(dict.fromkeys(mapping.identity_columns))
    mapper.refuse(f"s.has_only_key AND {sql.every(lacks)}", f"this delete has only its key, and needs {needed}. {fix}.")
    if mapping.explode:
        entity = mapper.selected["entity"] = digest_sql(mapper.selected[column] for column in identity)
        mapper.keep(f"NOT coalesce(list_contains(s.settled, {entity}), false)")
        is_left_out = _is_left_out_sql(read, mapping.explode[0]) or "false"
        mapper.selected["lists_all"] = f"s.message_order >= 0 AND NOT {is_left_out}"
    for value in (value for value in fields.values if value.name in input.fields and not value.is_label):
        if left_out := _is_left_out_sql(read, input.fields[value.name]):
            mapper.selected[f"keeps_{value.column}"] = left_out
    return sql.some([no_reference, f"s.is_deletion AND {lacks[0]}"])


def _is_left_out_sql(read: TopicRead, column: str) -> str | None:
    fields = sorted(field for field in read.unchanged_columns if is_part_of(column, field))
    return f"coalesce(list_has_any(s.unchanged, {sql.constant(fields)}), false)" if fields else None


def deletes_sql(mapper: RowMapper, rules: list[Delete], columns: Iterable[str]) -> str:
    """SQL for whether a row deletes what some columns identify. A topic's update does only if it changed those."""
    is_moved = f"coalesce(list_has_any(s.moved, {sql.constant(list(map(fold_name, columns)))}), true)"
    is_deleted = sql.some(map(mapper.is_deleted_sql, rules))
    return sql.every([is_deleted, is_moved]) if mapper.input.source.topic else is_deleted


def digest_sql(values: Iterable[str]) -> str:
    """SQL for a short digest of some values, which is the same in every run."""
    return f"left(md5([{sql.listed(f'({value})::VARCHAR' for value in values)}]::VARCHAR), 16)"


def last_messages(
    ledger: Ledger,
    mapped: Mapped,
    rows: Relation,
    identity: list[str],
    ends: dict[str, list[str]] | None = None,
    single: str = "",
) -> Relation:
    """Some mapped rows, less those that later messages of a topic replace, which count as duplicates.

    `ends` has the columns of a relationship's sides, and `single` names those whose nodes have one neighbour.
    """
    if not mapped.input.source.topic:
        return rows
    workspace, ends, left = ledger.workspace, ends or {}, rows
    valid = mapped.rows.where(f"status <> {INVALID}")
    if mapped.input.source.settings.is_change_feed and may_repeat(workspace, valid, ["message_key"]):
        left = _not_before(left, valid, ["message_key"], "is_deletion")
    for side, columns in ends.items():
        if f"deletes_{side}" in rows.columns and workspace.count(deletions := valid.where(f"deletes_{side}")):
            left = _not_before(left, deletions, columns, "false")
    if owner := list_owner(mapped.input.model, mapped.input.mapping):
        left = _not_before(left, valid.where(f"lists_all AND status <> {FILTERED}"), ends[owner], "false")
    is_entrant = f"status = {ACCEPTED}" + f" OR status = {NO_REFERENCE}" * bool(single)
    groups = [ends[side] for side in single] or [identity]
    if any(may_repeat(workspace, left.where(is_entrant), group) for group in groups):
        winners = _winners(mapped, left.where(is_entrant), identity, groups, [*ends.values()])
        left = union([winners, left.where(f"NOT ({is_entrant})")])
    needed = [column for column in rows.columns if column != "message_key"]
    if left is rows:
        return rows.select(*needed)
    left = workspace.table("last_messages", left.select(*needed))
    before, after = (
        workspace.count(each.where(f"status = {ACCEPTED} AND counted_in IS NOT NULL")) for each in (rows, left)
    )
    ledger.add(NOT_PARTITIONED, "duplicates", before - after)
    return left


def _not_before(rows: Relation, others: Relation, on: list[str], is_spared: str) -> Relation:
    """The rows that no later one of `others` matches."""
    joined = rows.join(others.group_by(*on, last_order="max(cursor_value)"), on, "LEFT")
    return joined.where(f"{is_spared} OR coalesce(cursor_value >= last_order, true)").select(*rows.columns)


def _winners(
    mapped: Mapped, rows: Relation, identity: list[str], groups: list[list[str]], ends: Sequence[list[str]]
) -> Relation:
    """The winning rows of each group, which is an entity or a to-one's node. One message's items tie."""
    rule = mapped.input.mapping.on_conflict
    order = "cursor_value" if rule.rule == "first" else "latest DESC NULLS LAST, cursor_value DESC"
    if rule.latest or rule.rule == "first":  # A deletion has nothing to rank by. It ends what came before it.
        over = f"OVER (PARTITION BY {sql.listed(groups[0])})"
        deleted_at, last = f"max(cursor_value) FILTER (is_deletion) {over}", f"max(cursor_value) {over}"
        rows = _qualified(rows, f"coalesce(cursor_value > {deleted_at}, true) OR cursor_value = {last}")
    if groups != [identity]:
        pair, tests = f"row({sql.listed(column for end in ends for column in end)})", []
        for group in groups:
            over = f"OVER (PARTITION BY {sql.listed(group)} ORDER BY {order})"
            is_nobody = sql.some(f"{column} IS NULL" for column in group)
            tests.append(
                sql.some([is_nobody, f"rank() {over} = 1", f"first({pair}) {over} IS NOT DISTINCT FROM {pair}"])
            )
        rows = _qualified(rows, sql.every(tests))
    return _qualified(rows, f"rank() OVER (PARTITION BY {sql.listed(identity)} ORDER BY {order}) = 1")


def _qualified(rows: Relation, condition: str) -> Relation:
    return Relation(f"(FROM {rows} QUALIFY {condition})", rows.columns)


def with_kept_values(entities: Relation, accepted: list[Relation], identity: list[str]) -> Relation:
    """The entities, with `keeps_COLUMN` for each value that a last message left out and that nothing else gives."""
    if not (flags := keep_flags(*accepted)):
        return entities
    rows = union(rows.select(*identity, *keep_flags(rows)) for rows in accepted)
    kept = rows.where(sql.some(flags)).group_by(*identity, **{flag: f"bool_or({flag})" for flag in flags})
    is_kept = {flag: f"coalesce({flag}, false) AND {flag.removeprefix('keeps_')} IS NULL" for flag in flags}
    return entities.join(kept, identity, "LEFT").with_columns(**is_kept)


def keep_flags(*relations: Relation) -> list[str]:
    """The `keeps_COLUMN` columns that some relations have."""
    return sorted({column for rows in relations for column in rows.columns if column.startswith("keeps_")})
