"""Fills in the large values that Debezium leaves out where they have not changed, from the row's earlier messages."""

from dataclasses import replace

from graph_etl.sources.topics import is_part_of
from graph_etl.staging import sql
from graph_etl.staging.relation import Relation
from graph_etl.staging.staged_source import StagedSource
from graph_etl.staging.workspace import Workspace


def with_large_values(workspace: Workspace, source: StagedSource) -> StagedSource:
    """A staged topic in which `unchanged` names only the values that no earlier row of the read has."""
    rows = source.rows
    for field in sorted(source.topic.unchanged_columns if source.topic else ()):
        columns = [source.column(name) for name in source.kinds if is_part_of(name, field)]
        is_left_out = f"coalesce(list_contains(unchanged, {sql.constant(field)}), false)"
        donors = _donors(workspace, source.rows.with_columns(is_left_out=is_left_out))
        earlier = source.rows.select(donor="row", **{f"earlier_{column}": column for column in columns})
        found = workspace.table("large_values", donors.join(earlier, ["donor"]))
        filled = rows.join(found, ["row"], "LEFT").with_columns(
            unchanged=f"list_filter(unchanged, lambda name: donor IS NULL OR name <> {sql.constant(field)})",
            **{column: f"CASE WHEN donor IS NULL THEN {column} ELSE earlier_{column} END" for column in columns},
        )
        rows = workspace.view("filled", filled.select(*rows.columns))
    return replace(source, rows=rows)


def _donors(workspace: Workspace, rows: Relation) -> Relation:
    """For each row that `is_left_out`, the `donor` row with its value. A delete passes that on to a changed key."""
    # An insert starts a new life, which must not take the value of an earlier row with the same key.
    life = "count_if(key_change IS NOT NULL AND NOT is_deletion) OVER (PARTITION BY message_key ORDER BY message_order)"
    concerned = rows.where("is_left_out OR key_change IS NOT NULL").select("message_key")
    chain = workspace.table(
        "chain",
        rows.where("fault_code IS DISTINCT FROM 'malformed_row'")
        .semi_join(concerned, ["message_key"])
        .select(
            *("row", "message_key", "message_order", "is_deletion", "key_change", "is_left_out"),
            life=life,
            donor="CASE WHEN NOT (is_left_out OR is_deletion) THEN row END",
        ),
    )
    last = "last_value(donor IGNORE NULLS) OVER (PARTITION BY message_key, life ORDER BY message_order)"
    while True:
        filled = workspace.table("chain", chain.with_columns(donor=last))
        workspace.drop(chain)
        chain = filled
        passed = chain.where("is_deletion AND donor IS NOT NULL").group_by("key_change", passed="max(donor)")
        if not workspace.value(
            f"UPDATE {chain} SET donor = passed FROM {passed} p "
            f"WHERE donor IS NULL AND is_left_out AND {chain}.key_change = p.key_change"
        ):
            return chain.where("is_left_out AND donor IS NOT NULL").select("row", "donor")
