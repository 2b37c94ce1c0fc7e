"""Rows that every mapping of their source filters out. No asset's own counts show that they land nowhere."""

from graph_etl.model.faults import ModelError
from graph_etl.staging import sql
from graph_etl.staging.conditions import where_sql
from graph_etl.staging.ledger import Ledger
from graph_etl.staging.mapped import exploded
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.messages import SHOWN_ROWS, describe_key_sql, plural
from graph_etl.staging.relation import Relation, union


def count_untaken(ledger: Ledger, input: MappingInput) -> int:
    """How many valid rows of a slice meet no mapping's `where`. Warns if the mappings were meant to split the rows."""
    source = input.source
    readers = [MappingInput(input.model, *placed, source) for placed in input.model.mappings_of(source.name)]
    if not all(reader.mapping.where for reader in readers):
        return 0
    rows = source.rows.where(f"{input.counted_in_sql} IS NOT NULL AND reason IS NULL AND partition_no IS NOT NULL")
    try:
        untaken = rows.anti_join(_taken(readers, rows), ["row"])
    except ModelError:  # A faulty `where` fails its own asset, and no other.
        return 0
    shown = describe_key_sql({name: source.column(name) for reader in readers for name in reader.mapping.where})
    groups = untaken.select(shown=shown).group_by("shown", n="count(*)", total="sum(count(*)) OVER ()")
    commonest = ledger.workspace.rows(groups.limit(SHOWN_ROWS, "n DESC, shown"))
    total = int(commonest[0][2]) if commonest else 0
    if total and any(reader.mapping.where != input.mapping.where for reader in readers):
        examples = "; ".join(f"{number:,} with {values}" for values, number, _ in commonest)
        ledger.warnings.append(
            f"{source.name} has {plural(total, 'row')} that no mapping's `where` takes: {examples}. "
            "If they belong in the graph, give them a mapping."
        )
    return total


def _taken(readers: list[MappingInput], rows: Relation) -> Relation:
    """The numbers of the rows that some mapping takes, in one scan for all mappings that explode the same list."""
    by_list: dict[str | None, list[MappingInput]] = {}
    for reader in readers:
        by_list.setdefault(reader.mapping.explode, []).append(reader)
    return union(
        exploded(same[0], rows).where(sql.some(map(where_sql, same))).select("row") for same in by_list.values()
    )
