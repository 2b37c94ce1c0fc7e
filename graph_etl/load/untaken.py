"""Rows that every mapping of their source filters out. No asset's own account shows that they land nowhere."""

from typing import NamedTuple

from graph_etl.load import sql
from graph_etl.load.conditions import kept
from graph_etl.load.feed import Feed
from graph_etl.load.ledger import SHOWN_ROWS, described, plural
from graph_etl.load.mapped import exploded
from graph_etl.load.workspace import Workspace


class Untaken(NamedTuple):
    """How many rows of a slice no mapping takes, and a warning if the mappings were meant to split the source."""

    rows: int
    warning: str | None


def untaken_rows(workspace: Workspace, feed: Feed) -> Untaken:
    """The valid rows of a feed's slice that meet no mapping's `where`."""
    source, name = feed.source, feed.source.request.name
    everyone = [Feed(0, place, mapping, source) for place, mapping in source.request.model.mappings_of(name)]
    if not all(each.mapping.where for each in everyone):
        return Untaken(0, None)
    rows = f"(FROM {source.rows} WHERE {feed.part_sql} IS NOT NULL AND reason IS NULL AND turn IS NOT NULL)"
    by_list: dict[str | None, list[Feed]] = {}
    for each in everyone:
        by_list.setdefault(each.mapping.explode, []).append(each)
    taken = sql.union(
        f"SELECT row FROM {exploded(same[0], rows)} WHERE {sql.some(map(kept, same))}" for same in by_list.values()
    )
    columns = dict.fromkeys(column for each in everyone for column in each.mapping.where)
    shown = described({column: source.column(column) for column in columns})
    counted = workspace.rows(
        f"SELECT {shown}, count(*) AS n, sum(count(*)) OVER () FROM {rows} ANTI JOIN {taken} USING (row) "
        f"GROUP BY 1 ORDER BY n DESC, 1 LIMIT {SHOWN_ROWS}"
    )
    total = int(counted[0][2]) if counted else 0
    if not total or all(each.mapping.where == everyone[0].mapping.where for each in everyone):
        return Untaken(total, None)
    examples = "; ".join(f"{number:,} with {values}" for values, number, _ in counted)
    return Untaken(
        total,
        f"{name} has {plural(total, 'row')} that no mapping's `where` takes: {examples}. "
        "If they belong in the graph, give them a mapping.",
    )
