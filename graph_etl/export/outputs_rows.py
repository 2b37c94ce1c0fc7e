"""An output's rows: staged, judged and counted before anything is written."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from graph_etl.graph.entities import Field
from graph_etl.graph.values import STRING, Kind
from graph_etl.load import sql
from graph_etl.load.feed import Feed
from graph_etl.load.layout import Layout
from graph_etl.load.ledger import Ledger, described, plural
from graph_etl.load.mapped import ACCEPTED, MappedRows
from graph_etl.load.outcome import SAMPLES, Property, Sample
from graph_etl.load.picking import Picks, deciding_rows, pick
from graph_etl.load.repeats import may_repeat
from graph_etl.load.window import NO_PARTITION, Window, numbers
from graph_etl.load.workspace import Workspace
from graph_etl.model.outputs import PARTITION_COLUMN, Output
from graph_etl.sources.convert import literal
from graph_etl.sources.reader import Spellings

# For SQL that gives a value of some kind: conditions under which the target cannot hold it, and why.
Limits = Callable[[str, Kind], Iterable[tuple[str, str]]]


class RivalsUnread(Exception):
    """These partitions may have newer values for rows that were about to change. Nothing was written."""

    def __init__(self, rivals: tuple[str, ...]) -> None:
        self.rivals = rivals


@dataclass(frozen=True)
class OutputRows:
    """`relation` has `row`, `part` and the column of each field.

    `scope` has staged values, and `partitions` the key of each partition that was read, by its number.
    """

    workspace: Workspace
    feed: Feed
    window: Window
    relation: str
    fields: list[Field]
    key: list[Field]
    scope: dict[Field, object]
    partitions: dict[int, str]
    partition_field: Field | None
    picks: Picks
    spellings: dict[str, Spellings] = field(default_factory=dict)


def stage_rows(ledger: Ledger, feed: Feed, output: Output, window: Window, limits: Limits) -> OutputRows:
    """Each row that is to be sent counts as `created`. What forbids sending any is among the ledger's problems."""
    layout, builder = Layout.of([feed]), MappedRows(ledger.workspace, feed)
    for each, is_empty in zip(layout.key, builder.select_key(layout.key, output.key), strict=True):
        builder.refuse(is_empty, f"the key {output.key[each.name]} is empty.")
    builder.select_values(layout)
    scheme = feed.source.request.source.partition
    partition_field = _partition_field(layout, builder, output)
    fields, scope = layout.key + layout.values, _scope(layout, builder)
    for each in fields:
        for condition, reason in limits(builder.selected[each.column], each.kind):
            builder.refuse(condition, f"{each.name} {reason}")
    mapped = builder.finish(ledger, "false")
    picks = pick(ledger.workspace, [mapped], layout.key, [list(output.key.values())])
    rows = (
        deciding_rows(ledger.workspace, mapped, picks)
        if output.upserts
        else f"(FROM {mapped.rows} WHERE part IS NOT NULL)"
    )
    relation = f"(FROM {rows} WHERE status = {ACCEPTED})"
    if layout.key:
        relation = _one_for_each_key(ledger, feed, relation, layout.key, output)
    if output.upserts and feed.is_slice:  # A row outside the slice counts once it is sent.
        ledger.add(NO_PARTITION, "read", ledger.workspace.count(f"{relation} WHERE part IS NULL"))
        relation = f"(SELECT * REPLACE (coalesce(part, {NO_PARTITION}) AS part) FROM {relation})"
    ledger.tally(relation, "created")
    partitions = dict(zip(numbers(scheme, feed.partitions), feed.partitions, strict=True)) if scheme else {}
    key = list(dict.fromkeys([*scope, *layout.key])) if layout.key else []
    ledger.outcome.properties = [
        Property(p.name, p.kind, layout.named(p.name) in key, p.columns) for p in layout.properties()
    ]
    ledger.outcome.samples = _samples(ledger.workspace, feed, relation, fields)
    return OutputRows(ledger.workspace, feed, window, relation, fields, key, scope, partitions, partition_field, picks)


def _partition_field(layout: Layout, builder: MappedRows, output: Output) -> Field | None:
    """What shows each row's partition in a table whose partitions are overwritten."""
    feed, partition = builder.feed, builder.feed.source.request.source.partition
    if not partition or not output.to_table or output.key:
        return None
    if partition.column:
        return layout.named(feed.stored_as(partition.column))
    if layout.named(PARTITION_COLUMN):
        cause = f"the table gets a column {PARTITION_COLUMN}, and the source has one. Rename it under `columns`."
        raise feed.source.request.model.error(feed.place, cause)
    layout.add(PARTITION_COLUMN, STRING, [feed])
    builder.selected[layout.values[-1].column] = f"{sql.constant(partition.keys())}[turn + 1]"
    return layout.values[-1]


def _scope(layout: Layout, builder: MappedRows) -> dict[Field, object]:
    """A row outside the scope is invalid, since the next run would not replace it."""
    scope, feed = {}, builder.feed
    for name, text in feed.mapping.scope.items():
        stored = layout.named(name)
        assert stored
        try:
            scope[stored] = literal(text, stored.kind)
        except ValueError as error:
            raise feed.source.request.model.error((*feed.place, "scope", name), str(error)) from None
        found, wanted = (
            sql.ordered(v, stored.kind) for v in (builder.selected[stored.column], sql.constant(scope[stored]))
        )
        reason = f"{name} is not {text!r}, as `scope` says. To leave such rows out, use `where`."
        builder.refuse(f"{found} IS DISTINCT FROM {wanted}", reason)
    return scope


def _one_for_each_key(ledger: Ledger, feed: Feed, rows: str, key: list[Field], output: Output) -> str:
    """The row of the latest partition wins, and then that of the highest cursor. Each file has its own partition."""
    identity = [*([] if output.upserts else ["turn"]), *(each.column for each in key)]
    by = sql.listed(identity)
    if not may_repeat(ledger.workspace, rows, by):
        return rows
    ledger.tally_duplicates(rows, identity)
    if feed.settings.is_sliced:
        rows = ledger.workspace.table(
            "leading",
            f"SELECT * REPLACE (max(part) OVER (PARTITION BY {by}) AS part) FROM {rows} "
            f"QUALIFY rank() OVER (PARTITION BY {by} ORDER BY turn DESC, version DESC NULLS LAST) = 1",
        )
    _refuse_duplicates(ledger, feed, rows, key)
    return rows


def _refuse_duplicates(ledger: Ledger, feed: Feed, relation: str, key: list[Field]) -> None:
    by = sql.listed(["turn", *(each.column for each in key)])
    shared = ledger.workspace.table("shared", f"SELECT {by} FROM {relation} GROUP BY ALL HAVING count(*) > 1")
    if number := ledger.workspace.count(shared):
        why = f"{described({each.name: each.column for each in key})} || ' is the key of several rows.'"
        ledger.reject(
            feed.source,
            f"SELECT row, {why} AS why FROM {relation} SEMI JOIN {shared} USING ({by})",
            f"{feed.source.request.name}: rows share a key ({plural(number, 'case')}):",
            "Add to `key`, or make the source give one row for each.",
            order="why",
        )


def _samples(workspace: Workspace, feed: Feed, relation: str, fields: list[Field]) -> list[Sample]:
    first = f"SELECT row, {sql.listed(each.column for each in fields)} FROM {relation} LIMIT {SAMPLES}"
    samples = []
    for row, *values in workspace.rows(first):
        place = feed.source.place(*workspace.rows(f"SELECT origin, line FROM {feed.source.rows} WHERE row = {row}")[0])
        shown = {each.name: value for each, value in zip(fields, values, strict=True) if value is not None}
        samples.append(Sample("created", place, {}, shown))
    return samples
