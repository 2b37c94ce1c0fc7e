"""From rows to entities: one row for each identity."""

from collections.abc import Sequence
from dataclasses import dataclass

from graph_etl.load import sql
from graph_etl.load.layout import Feed, Layout
from graph_etl.load.ledger import Ledger, described, plural
from graph_etl.load.repeats import may_repeat
from graph_etl.load.window import NO_PARTITION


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


def collapse(ledger: Ledger, feeds: Sequence[Feed], rows: str, identity: list[str], told: Disagreement) -> str:
    """One row for each identity. Rows that still disagree after `on_conflict` become a problem in the ledger."""
    if may_repeat(ledger.workspace, rows, sql.listed(identity)):
        return collapse_repeats(ledger, feeds, rows, identity, told)
    return ledger.workspace.view("distinct", f"SELECT {_columns(identity, told)} FROM {rows}")


def collapse_repeats(ledger: Ledger, feeds: Sequence[Feed], rows: str, identity: list[str], told: Disagreement) -> str:
    """As `collapse`, for rows that are known to need it."""
    workspace, by, values, columns = ledger.workspace, sql.listed(identity), list(told.values), _columns(identity, told)
    rows = workspace.view("candidates", f"SELECT {columns} FROM {rows}")
    if precedence := _precedence(feeds):
        rows = workspace.table(
            "leading",
            f"SELECT * REPLACE (max(part) OVER (PARTITION BY {by}) AS part) FROM {rows} "
            f"QUALIFY rank() OVER (PARTITION BY {by} ORDER BY {precedence}) = 1",
        )
    # Grouping by every column spills to disk, which aggregates of text do not. Few rows are left for those.
    kept = _bookkeeping(feeds)
    distinct = workspace.table("variants", f"SELECT {sql.listed([kept, by, *values])} FROM {rows} GROUP BY ALL")
    if not may_repeat(workspace, distinct, by):
        return distinct
    contested = workspace.table("contested", f"SELECT {by} FROM {distinct} GROUP BY ALL HAVING count(*) > 1")
    merged = workspace.table(
        "merged",
        f"SELECT {kept}, {by}, {sql.listed(f'max({each}) AS {each}' for each in values)}, "
        f"{sql.listed(f'min({each}) <> max({each}) AS differs_{each}' for each in values)} "
        f"FROM {distinct} SEMI JOIN {contested} USING ({by}) GROUP BY {by}",
    )
    _report(ledger, feeds, rows, merged, identity, told)
    return workspace.view(
        "collapsed",
        f"FROM {distinct} ANTI JOIN {contested} USING ({by}) UNION ALL BY NAME SELECT {columns} FROM {merged}",
    )


def merge(ledger: Ledger, layout: Layout, collapsed: list[str], identity: list[str]) -> str:
    """The entities of several mappings as one relation, with `touches_COLUMN` for each partial field."""
    if len(collapsed) == 1:
        return collapsed[0]
    by_latest = all(feed.mapping.on_conflict.latest for feed in layout.feeds)
    turn = "(latest IS NOT NULL, latest, mapping)" if by_latest else "mapping"
    values = [f"arg_max({each.column}, {turn}) AS {each.column}" for each in layout.values]
    values += [f"bool_or({layout.touches(each)}) AS touches_{each.column}" for each in layout.values]
    gone = f"coalesce(arg_max(gone, {turn}) FILTER ({sql.among('mapping', _tombstone_feeds(layout))}), false)"
    latest = "*" if by_latest else "* REPLACE (NULL AS latest)"
    everything = " UNION ALL BY NAME ".join(f"SELECT {latest} FROM {each}" for each in collapsed)
    bookkeeping = _bookkeeping(layout.feeds, row="arg_max(row, mapping)")
    return ledger.workspace.table(
        "merged",
        f"SELECT {sql.listed([bookkeeping, *identity, f'{gone} AS gone', *values])} "
        f"FROM ({everything}) GROUP BY {sql.listed(identity)}",
    )


def _columns(identity: list[str], told: Disagreement) -> str:
    return sql.listed(["mapping", "row", "part", "turn", "latest", *identity, *told.values])


def _bookkeeping(feeds: Sequence[Feed], row: str = "min(row)") -> str:
    """What a group keeps of its rows. What they all share is spelled out, since each aggregate takes time."""
    is_partitioned = any(feed.source.request.source.partition for feed in feeds)
    columns = {
        "mapping": "max(mapping)" if len(feeds) > 1 else f"{feeds[0].number}::SMALLINT",
        "row": row,
        "part": "max(part)" if is_partitioned else NO_PARTITION,
        "turn": "max(turn)" if is_partitioned else NO_PARTITION,
        "latest": "max(latest)" if any(feed.mapping.on_conflict.latest for feed in feeds) else "NULL::BOOLEAN",
    }
    return sql.listed(f"{value} AS {name}" for name, value in columns.items())


def _tombstone_feeds(layout: Layout) -> list[int]:
    return [feed.number for feed in layout.feeds if feed.mapping.deleted_when]


def _precedence(feeds: Sequence[Feed]) -> str:
    """The order in which rows win. Those that tie for first place have to agree."""
    rule = feeds[-1].mapping.on_conflict
    order = {
        "mapping DESC": len(feeds) > 1,
        "latest DESC NULLS LAST": bool(rule.latest),
        "turn DESC": any(feed.source.request.source.partition for feed in feeds),
        "row": rule.rule == "first",
        "row DESC": rule.rule == "last" and not rule.latest,
    }
    return sql.listed(term for term, applies in order.items() if applies)


def _report(
    ledger: Ledger, feeds: Sequence[Feed], rows: str, merged: str, identity: list[str], told: Disagreement
) -> None:
    workspace, values = ledger.workspace, list(told.values)
    conflicts = f"(FROM {merged} WHERE part IS NOT NULL AND {sql.some(f'differs_{each}' for each in values)})"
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
