"""The difference between the wanted entities and those in the graph."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from graph_etl.graph import statements
from graph_etl.graph.entities import Entities, Field
from graph_etl.graph.values import FLOAT
from graph_etl.load import sql
from graph_etl.load.feed import Feed
from graph_etl.load.layout import Layout
from graph_etl.load.ledger import Ledger
from graph_etl.load.outcome import SAMPLES, Sample
from graph_etl.load.tiles import Sender
from graph_etl.load.wanted import Wanted
from graph_etl.load.window import NO_PARTITION
from graph_etl.model.sources import FILE_KINDS


@dataclass
class Difference:
    """Staged relations of what to change. `updated` has `id`, and `set_COLUMN` for each value that differs.

    `matched` is the number of wanted entities that `current` has, and `has_more` whether it holds any others.
    """

    entities: Entities
    layout: Layout
    identity: list[str]
    current: str
    created: str
    updated: str
    deleted: str
    is_whole: bool
    matched: int
    has_more: bool
    sizes: dict[str, int]


def compare(ledger: Ledger, wanted: Wanted, current: str, is_whole: bool) -> Difference:
    """Find what to create and to update, and count that. `current` may be the `whole` label or type."""
    workspace, layout = ledger.workspace, wanted.layout
    live = wanted.live
    total = ledger.tally(live, "unchanged")
    if held := workspace.count(current):
        flags = [f"{_differs(layout, each)} AS set_{each.column}" for each in layout.values]
        is_changed = sql.some(["id IS NULL", *(f"set_{each.column}" for each in layout.values)])
        joined = f"{live} w LEFT JOIN {current} c USING ({sql.listed(wanted.identity)})"
        flagged = f"(SELECT {sql.listed(['w.*', 'c.id', *flags])} FROM {joined})"
        changes = workspace.table("changes", f"FROM {flagged} WHERE {is_changed}")
        created, updated = f"(FROM {changes} WHERE id IS NULL)", f"(FROM {changes} WHERE id IS NOT NULL)"
    else:
        created, updated = live, f"(SELECT *, 0 AS id FROM {live} WHERE false)"
    is_slice = any(feed.is_slice for feed in layout.own)
    sizes = {"created": 0, "updated": 0}
    for change, rows in zip(sizes, (created, updated), strict=True):
        # A row outside the slice is counted only where it stands for a change.
        outside = workspace.count(f"{rows} WHERE part IS NULL") if is_slice else 0
        for name in ("read", change):
            ledger.add(NO_PARTITION, name, outside)
        sizes[change] = outside + ledger.tally(rows, change, out_of="unchanged")
    matched = (workspace.count(live) if is_slice else total) - sizes["created"]
    deleted = f"(FROM {current} WHERE false)"
    return Difference(
        wanted.entities,
        layout,
        wanted.identity,
        current,
        created,
        updated,
        deleted,
        is_whole,
        matched,
        held > matched,
        sizes,
    )


def write_updates(sender: Sender, difference: Difference) -> None:
    """Set only the values that differ."""
    layout, rows = difference.layout, difference.updated
    if not difference.sizes["updated"]:
        return
    (changed,) = sender.workspace.rows(
        f"SELECT {sql.listed(f'count_if(set_{each.column})' for each in layout.values)} FROM {rows}"
    )
    times = dict(zip(layout.values, changed, strict=True))
    always = [each for each in layout.values if times[each] == difference.sizes["updated"]]
    some = [each for each in layout.values if 0 < times[each] < difference.sizes["updated"]]
    columns = ["id", *difference.identity, *(each.column for each in always)]
    for each in some:
        columns += [f"set_{each.column}", f"CASE WHEN set_{each.column} THEN {each.column} END AS {each.column}"]
    with_old = f"{rows} w JOIN {difference.current} c USING (id)"
    zeros = [
        each
        for each in always + some
        if each.kind == FLOAT
        and sender.workspace.count(f"{with_old} WHERE set_{each.column} AND w.{each.column} = c.{each.column}")
    ]
    statement = statements.update(difference.entities, layout.key, always, some, zeros)
    sender.in_order(statement, f"(SELECT {sql.listed(columns)} FROM {rows})", "id")


def samples(ledger: Ledger, difference: Difference, named: Callable[[str], str]) -> list[Sample]:
    """A few of each change. `named` adds to a relation the column `entity`, which tells users which it is."""
    found, arrow = [], ledger.workspace.arrow
    for change in (change for change, size in difference.sizes.items() if size):
        rows = named(f"(FROM {getattr(difference, change)} LIMIT {SAMPLES})")
        for row in arrow(f"FROM {rows} ORDER BY entity").to_pylist():
            if change == "updated":
                shown = [each for each in difference.layout.values if row[f"set_{each.column}"]]
                old = _shown(shown, arrow(f"FROM {difference.current} WHERE id = {row['id']}").to_pylist()[0])
                found.append(Sample(change, row["entity"], old, _shown(shown, row)))
            else:
                values = _shown([each for each in difference.layout.values if row[each.column] is not None], row)
                found.append(Sample(change, row["entity"], *(({}, values) if change == "created" else (values, {}))))
    return found


def _shown(values: list[Field], row: dict[str, Any]) -> dict[str, Any]:
    return {
        ":" * each.is_label + each.name: "(another type)" if row.get(f"other_{each.column}") else row[each.column]
        for each in values
    }


def _differs(layout: Layout, value: Field) -> str:
    new, old = f"w.{value.column}", f"c.{value.column}"
    tests = [f"{new} IS DISTINCT FROM {old}", f"c.other_{value.column}"]
    if value.is_label:
        tests = [f"coalesce({new}, false) <> coalesce({old}, false)"]
    elif value.kind.scalar == "float" and not value.kind.is_list:  # DuckDB calls 0.0 and -0.0 equal.
        tests.append(f"coalesce({new} = 0 AND signbit({new}) <> signbit({old}), false)")
    touched = [f"w.touches_{value.column}"] if layout.is_partial(value) else []
    return sql.every([sql.some(tests), *touched, *_not_outdated(layout, value)])


def _not_outdated(layout: Layout, value: Field) -> list[str]:
    """A source that drops its old rows may bring an older row than the graph has. A stored `latest` shows that."""
    owners = layout.owners[value.column]
    stored = {feed.stored_as(feed.mapping.on_conflict.latest) for feed in owners}
    stamp = layout.named(stored.pop()) if len(stored) == 1 else None
    if not stamp or not any(map(_may_drop_old_rows, owners)):
        return []
    new, old = (sql.ordered(f"{side}.{stamp.column}", stamp.kind) for side in "wc")
    return [f"({old} IS NULL OR coalesce({new} >= {old}, false))"]


def _may_drop_old_rows(feed: Feed) -> bool:
    """In a database or a file, a lower `latest` is a correction, unless it is the cursor, which only grows."""
    source = feed.settings
    if feed.since is None or not source.cursor or source.database_name:
        return False
    return source.kind not in FILE_KINDS or feed.mapping.on_conflict.latest == source.cursor.column
