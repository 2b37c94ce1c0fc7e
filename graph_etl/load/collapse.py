"""From rows to entities: one row for each identity."""

from collections.abc import Sequence
from dataclasses import dataclass

from graph_etl.load import sql
from graph_etl.load.feed import Feed
from graph_etl.load.layout import Layout
from graph_etl.load.ledger import Ledger, described, plural
from graph_etl.load.repeats import may_repeat
from graph_etl.load.window import NO_PARTITION
from graph_etl.model.sharing import same_entities

BOOKKEEPING = "mapping, row, part, turn, latest, version"


@dataclass(frozen=True)
class Disagreement:
    """How to tell users of rows that share an identity and disagree.

    `identity` is SQL that names the entity, and `values` has SQL that shows each column.
    """

    problem: str
    fix: str
    identity: str
    values: dict[str, str]

    @classmethod
    def over(cls, layout: Layout, identity: str) -> "Disagreement":
        """Rows of one entity that give it different values."""
        shown = {each.column: described({":" * each.is_label + each.name: each.column}) for each in layout.values}
        fix = "If they are different things, add to `key`. If not, set `on_conflict`: first, last or {latest: column}."
        return cls("rows share a key and disagree", fix, identity, shown | {"gone": described({"deleted": "gone"})})


def one_row_each(ledger: Ledger, layout: Layout, rows: list[str], identity: list[str], told: Disagreement) -> str:
    """The entities that the accepted rows of a layout's mappings describe. The other rows count as duplicates."""
    repeated = [may_repeat(ledger.workspace, each, sql.listed(identity)) for each in rows]
    if len(rows) > 1 or repeated[0]:
        counted = sql.union(f"SELECT part, {sql.listed(identity)} FROM {each}" for each in rows)
        ledger.tally_duplicates(counted, identity)
    collapsed = [
        collapse(ledger, [feed], each, identity, told)
        if has_repeats
        else ledger.workspace.view("distinct", f"SELECT {_columns(identity, told)} FROM {each}")
        for feed, each, has_repeats in zip(layout.feeds, rows, repeated, strict=True)
    ]
    return _merge(ledger, layout, collapsed, identity) if len(collapsed) > 1 else collapsed[0]


def collapse(ledger: Ledger, feeds: Sequence[Feed], rows: str, identity: list[str], told: Disagreement) -> str:
    """One row for each identity. Rows that neither a rule nor the cursor decides between are a problem."""
    workspace, by, values, columns = ledger.workspace, sql.listed(identity), list(told.values), _columns(identity, told)
    rows = workspace.view("candidates", f"SELECT {columns} FROM {rows}")
    has_cursor = any(feed.settings.cursor for feed in feeds)
    filters = [f"rank() OVER (PARTITION BY {by} ORDER BY {order}) = 1" for order in [_precedence(feeds)] if order]
    if has_cursor and "gone" in values and feeds[0].mapping.deleted_when:
        # An entity that comes back after its deletion keeps nothing of its earlier rows.
        deleted, newest = (f"max(version) {only} OVER (PARTITION BY {by})" for only in ("FILTER (gone)", ""))
        filters.append(f"{deleted} IS NULL OR version > {deleted} OR version = {newest}")
    for condition in filters:
        rows = workspace.table(
            "leading", f"SELECT * REPLACE (max(part) OVER (PARTITION BY {by}) AS part) FROM {rows} QUALIFY {condition}"
        )
    # Grouping by every column spills to disk, which aggregates of text do not. Few rows are left for those.
    kept = _bookkeeping(feeds)
    distinct = workspace.table("variants", f"SELECT {sql.listed([kept, by, *values])} FROM {rows} GROUP BY ALL")
    if not may_repeat(workspace, distinct, by):
        return distinct
    contested = workspace.table("contested", f"SELECT {by} FROM {distinct} GROUP BY ALL HAVING count(*) > 1")
    merged = workspace.table(
        "merged",
        f"SELECT {kept}, {by}, {sql.listed(_winning_value(each, has_cursor=has_cursor) for each in values)} "
        f"FROM {distinct} SEMI JOIN {contested} USING ({by}) GROUP BY {by}",
    )
    _report(ledger, feeds, rows, merged, identity, told)
    return workspace.view(
        "collapsed",
        f"FROM {distinct} ANTI JOIN {contested} USING ({by}) UNION ALL BY NAME SELECT {columns} FROM {merged}",
    )


def _winning_value(column: str, *, has_cursor: bool) -> str:
    """SQL for the value of the highest cursor that has one, and for whether the rows with that cursor disagree."""
    highest, lowest = f"max({column})", f"min({column})"
    if has_cursor:
        highest = f"arg_max({column}, (version IS NOT NULL, version, {column}))"
        lowest = f"arg_min({column}, (version IS NULL, -version, {column}))"
    return f"{highest} AS {column}, {lowest} <> {highest} AS differs_{column}"


def _merge(ledger: Ledger, layout: Layout, collapsed: list[str], identity: list[str]) -> str:
    """The entities of several mappings as one relation, with `touches_COLUMN` for each field."""
    feeds, by_latest = layout.feeds, _all_have_latest(layout.feeds)
    terms = ["latest IS NOT NULL, latest"] if by_latest else []
    if any(feed.settings.is_sliced for feed in feeds):
        terms.append(f"{_tier(feeds)}, turn, version IS NOT NULL, version")
    order = f"({sql.listed([*terms, 'mapping'])})"
    values = [
        f"bool_or({each.column}) AS {each.column}"
        if each.is_label
        else f"arg_max({each.column}, {order}) AS {each.column}"
        for each in layout.values
    ]
    values += [f"bool_or({layout.touches(each)}) AS touches_{each.column}" for each in layout.values]
    deleters = sql.among("mapping", (feed.number for feed in layout.own if feed.mapping.deleted_when))
    gone = f"coalesce(arg_max(gone, {order}) FILTER ({deleters}), false)"
    latest = "*" if by_latest else "* REPLACE (NULL AS latest)"
    everything = " UNION ALL BY NAME ".join(f"SELECT {latest} FROM {each}" for each in collapsed)
    is_own = sql.among("mapping", (feed.number for feed in layout.own))
    bookkeeping = _bookkeeping(feeds, f"max(mapping) FILTER ({is_own})", f"arg_max(row, mapping) FILTER ({is_own})")
    return ledger.workspace.table(
        "merged",
        f"SELECT {sql.listed([bookkeeping, *identity, f'{gone} AS gone', *values])} "
        f"FROM ({everything}) GROUP BY {sql.listed(identity)} HAVING bool_or({is_own})",
    )


def _columns(identity: list[str], told: Disagreement) -> str:
    return sql.listed([BOOKKEEPING, *identity, *told.values])


def _bookkeeping(feeds: Sequence[Feed], mapping: str = "max(mapping)", row: str = "min(row)") -> str:
    """What a group keeps of its rows. What they all share is spelled out, since each aggregate takes time."""
    is_partitioned = any(feed.settings.partition for feed in feeds)
    columns = {
        "mapping": mapping if len(feeds) > 1 else f"{feeds[0].number}::SMALLINT",
        "row": row,
        "part": "max(part)" if is_partitioned or any(feed.is_slice for feed in feeds) else NO_PARTITION,
        "turn": "max(turn)" if is_partitioned else NO_PARTITION,
        "latest": "max(latest)" if any(feed.mapping.on_conflict.latest for feed in feeds) else "NULL::BOOLEAN",
        "version": "max(version)" if any(feed.settings.cursor for feed in feeds) else "NULL::BIGINT",
    }
    return sql.listed(f"{value} AS {name}" for name, value in columns.items())


def _all_have_latest(feeds: Sequence[Feed]) -> bool:
    return all(feed.mapping.on_conflict.latest for feed in feeds)


def _tier(feeds: Sequence[Feed]) -> str:
    return f"CASE mapping {' '.join(f'WHEN {feed.number} THEN {feed.tier}' for feed in feeds)} ELSE -1 END"


def _precedence(feeds: Sequence[Feed]) -> str:
    """The order in which whole rows win. Those that tie for first place are merged."""
    rule = feeds[-1].mapping.on_conflict
    order = {
        "latest DESC NULLS LAST": _all_have_latest(feeds),
        f"{_tier(feeds)} DESC": len({feed.mapping.source for feed in feeds}) > 1,
        "turn DESC": any(feed.settings.partition for feed in feeds),
        "row": rule.rule == "first",
        "row DESC": rule.rule == "last" and not rule.latest,
        # Mappings that lead to different labels have no order, so one row cannot give a node both.
        "version DESC NULLS LAST, mapping DESC": len(feeds) > 1
        and all(same_entities(feed.mapping, feeds[0].mapping) for feed in feeds),
    }
    return sql.listed(term for term, applies in order.items() if applies)


def _report(
    ledger: Ledger, feeds: Sequence[Feed], rows: str, merged: str, identity: list[str], told: Disagreement
) -> None:
    workspace, values = ledger.workspace, list(told.values)
    conflicts = f"(FROM {merged} WHERE {sql.some(f'differs_{each}' for each in values)})"
    if not (number := workspace.count(conflicts)):
        return
    flags = sql.listed(f"c.differs_{each}" for each in values)
    rivals = f"(SELECT r.*, {flags} FROM {rows} r JOIN {conflicts} c USING ({sql.listed(identity)}))"
    differing = sql.listed(f"CASE WHEN differs_{column} THEN {shown} END" for column, shown in told.values.items())
    why = f"{told.identity} || ' has ' || concat_ws(', ', {differing})"
    # The first conflict's rows come first, so that the message shows both sides of it.
    order = f"min(row) OVER (PARTITION BY {sql.listed(identity)})"
    is_first = f"row = min(row) OVER (PARTITION BY {sql.listed([*identity, *values])})"
    for feed in feeds:
        position = f"(NOT {is_first}, {order}) AS position"
        own = f"SELECT row, {why} AS why, {position} FROM {rivals} WHERE mapping = {feed.number}"
        if workspace.count(f"({own})"):
            problem = f"{feed.source.request.name}: {told.problem} ({plural(number, 'case')}):"
            ledger.reject(feed.source, own, problem, told.fix, order="position")
