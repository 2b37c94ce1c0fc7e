"""A mapping applied to its source's rows: sliced, exploded, filtered, converted and judged."""

from collections.abc import Sequence
from dataclasses import dataclass

from graph_etl.graph.entities import Field
from graph_etl.graph.values import BOOLEAN, FLOAT, STRING, Kind
from graph_etl.load import sql
from graph_etl.load.conditions import kept
from graph_etl.load.conversions import Target, conversions
from graph_etl.load.feed import Feed
from graph_etl.load.layout import Layout
from graph_etl.load.ledger import Ledger, plural
from graph_etl.load.window import NO_PARTITION
from graph_etl.load.workspace import Workspace
from graph_etl.model.parts import allowed
from graph_etl.sources.limits import MOST_LISTED_ROWS
from graph_etl.sources.reader import unplaced

ACCEPTED, FILTERED, INVALID, NO_REFERENCE, IN_NO_PARTITION = range(5)
MOST_INDEXED_BYTES = 8000  # Neo4j's indexes take a little over this.
_COUNTED_AS = {
    FILTERED: "filtered",
    INVALID: "invalid",
    NO_REFERENCE: "no_reference",
    IN_NO_PARTITION: "filtered",
}


@dataclass(frozen=True)
class Mapped:
    """`rows` has `mapping`, `row`, `part`, `turn`, `latest`, `version`, `gone`, `status`, `why` and the fields."""

    feed: Feed
    rows: str
    read: int
    invalid: int


class MappedRows:
    """Builds the view of one mapping's rows."""

    def __init__(self, workspace: Workspace, feed: Feed) -> None:
        self.workspace, self.feed = workspace, feed
        self.selected: dict[str, str] = {}
        self._joins: dict[Target, str] = {}
        self._faults: list[str] = []
        self._conditions = [kept(feed)]
        self.base = exploded(feed, f"(SELECT *, {feed.part_sql} AS part FROM {feed.source.rows})")

    def select_key(self, fields: Sequence[Field], columns: dict[str, str]) -> list[str]:
        """Select a key or an end, and give a test for each of its columns being empty."""
        for each in fields:
            value = self.selected[each.column] = self.converted(columns[each.name], each.kind, is_key=True)
            if each.kind == FLOAT:
                self.refuse(f"isnan({value})", f"the key {columns[each.name]} is NaN.")
        return [f"{self.selected[each.column]} IS NULL" for each in fields]

    def select_values(self, layout: Layout) -> None:
        """Select each property: this mapping's own value, or NULL."""
        fields, stamps = self.feed.fields, self.feed.stamps
        for each in layout.values:
            if each.is_label or (each.name not in fields and stamps.get(each.name) is None):
                self.selected[each.column] = sql.null(each.kind)
            elif each.name in fields:
                self.selected[each.column] = self.converted(fields[each.name], each.kind)
            else:
                self.selected[each.column] = sql.constant(stamps[each.name])
        for index in self.feed.mapping.indexes:
            self.limit_size([each for each in map(layout.named, index) if each])

    def limit_size(self, fields: Sequence[Field]) -> None:
        """Refuse rows that are too long for an index on these fields."""
        texts = [self.selected[each.column] for each in fields if each.kind.scalar == "string"]
        if texts:
            size = " + ".join(f"coalesce(strlen({text}::VARCHAR), 0)" for text in texts)
            names = sql.listed(each.name for each in fields)
            self.refuse(
                f"{size} > {MOST_INDEXED_BYTES}", f"{names} has over {MOST_INDEXED_BYTES:,} bytes, too many to index."
            )

    def refuse(self, condition: str, reason: str) -> None:
        """Make the rows that meet a condition invalid."""
        self._faults.append(f"CASE WHEN {condition} THEN {sql.constant(reason)} END")

    def converted(self, column: str, kind: Kind, *, is_key: bool = False) -> str:
        """SQL for a column as a kind. A key is also trimmed, is never '', and has its zone set to UTC."""
        source = self.feed.source
        value = f"s.{source.column(column)}"
        needs_tidying = is_key and (column in source.padded or kind.scalar == "zoned_datetime")
        if column not in source.filled:
            return sql.null(kind)
        if self.feed.kind(column) != kind or needs_tidying:
            if (target := Target(column, kind, is_key)) not in self._joins:
                self._joins[target] = conversions(self.workspace, self.feed, self.base, target)
                self._faults.append(f"{self._joins[target]}.fault")
            value = f"{self._joins[target]}.value"
        return f"nullif({value}, '')" if is_key and kind == STRING else value

    def finish(self, ledger: Ledger, no_reference: str) -> Mapped:
        """Count the rows by status, and reject the invalid ones."""
        rows = self._view(no_reference)
        if self.feed.lent is not None:
            return Mapped(self.feed, rows, 0, 0)
        source, totals = self.feed.source, dict.fromkeys(_COUNTED_AS, 0)
        read = ledger.tally(self.base, "read")
        for part, status, number in self.workspace.rows(
            f"SELECT part, status, count(*) FROM {rows} WHERE part IS NOT NULL AND status <> {ACCEPTED} GROUP BY ALL"
        ):
            ledger.add(part, _COUNTED_AS[status], number)
            totals[status] += number
        if totals[INVALID]:
            invalid = f"SELECT row, why FROM {rows} WHERE status = {INVALID} AND part IS NOT NULL"
            ledger.reject(source, invalid, *self._verdict(totals[INVALID], read))
        self._skip_unpartitioned(ledger, rows, totals[IN_NO_PARTITION])
        for name in ("read", "filtered"):
            ledger.add(NO_PARTITION, name, source.dropped)
        return Mapped(self.feed, rows, read, totals[INVALID])

    def _view(self, no_reference: str) -> str:
        feed, latest = self.feed, self.feed.mapping.on_conflict.latest
        columns = {
            "mapping": f"{feed.number}::SMALLINT",
            "latest": feed.source.ordered(latest) if latest else "NULL::BOOLEAN",
            "version": feed.version_sql,
            "gone": self._marked(feed.mapping.deleted_when) if feed.mapping.deleted_when else "false",
            **self.selected,
        }
        if latest in feed.source.filled and feed.kind(str(latest)) == STRING:
            cause = f"{latest} is text, in which 9 comes after 10. Under `columns`, give it its type."
            raise feed.source.request.model.error((*feed.place, "on_conflict"), cause)
        why = f"coalesce({sql.listed(['s.reason', *self._faults])})"
        exploded = feed.mapping.explode
        is_unlisted = f"s.{feed.source.column(exploded)} IS NULL" if exploded else "false"
        partition = feed.source.request.source.partition
        is_unplaced = f"s.reason = {sql.constant(unplaced(partition.column))}" if partition else "false"
        status = (
            f"CASE WHEN {is_unplaced} THEN {IN_NO_PARTITION} WHEN s.reason IS NOT NULL THEN {INVALID} "
            f"WHEN NOT {sql.every(self._conditions)} THEN {FILTERED} "
            f"WHEN turn IS NULL THEN {IN_NO_PARTITION} "
            f"WHEN {why} IS NOT NULL AND NOT {is_unlisted} THEN {INVALID} "
            f"WHEN {is_unlisted} OR {no_reference} THEN {NO_REFERENCE} ELSE {ACCEPTED} END"
        )
        joins = " ".join(
            f"LEFT JOIN {lookup} ON {lookup}.given = s.{feed.source.column(column)}"
            for (column, _, _), lookup in self._joins.items()
        )
        selected = sql.listed(f"{value} AS {name}" for name, value in columns.items())
        return self.workspace.view(
            "mapped",
            f"SELECT row, part, turn, ({status})::TINYINT AS status, {why} AS why, {selected} "
            f"FROM {self.base} s {joins}",
        )

    def leave_out_marked(self, name: str, columns: list[str]) -> None:
        """Filter out the rows that any of these columns marks as deleted, and select under a name which those are."""
        self.selected[name] = sql.some(map(self._marked, columns))
        self._conditions.append(f"NOT {self.selected[name]}")

    def _marked(self, column: str) -> str:
        if self.feed.kind(column).scalar in sql.MOMENTS:
            return f"s.{self.feed.source.column(column)} IS NOT NULL"
        return f"coalesce({self.converted(column, BOOLEAN)}, false)"

    def _verdict(self, invalid: int, read: int) -> tuple[str | None, str]:
        request = self.feed.source.request
        settings, found = request.source, f"{request.name} has {plural(invalid, 'invalid row')}"
        if settings.on_invalid == "fail":
            return f"{found}:", "Correct them, or set `on_invalid: skip` on the source to load the others."
        if settings.max_invalid and invalid > allowed(settings.max_invalid, read):
            return f"{found}, more than `max_invalid` {settings.max_invalid}:", ""
        return None, ""

    def _skip_unpartitioned(self, ledger: Ledger, rows: str, staged: int) -> None:
        source, partition = self.feed.source, self.feed.source.request.source.partition
        if not partition or not partition.column or not (outside := staged + source.unpartitioned):
            return
        for name in ("read", "filtered"):
            ledger.add(NO_PARTITION, name, source.unpartitioned)
        ledger.outcome.unpartitioned += outside
        # Those without a value come first, since no other `start` or `values` would take them in.
        ledger.reject(
            source,
            f"SELECT row, {sql.constant(unplaced(partition.column))} AS why FROM {source.rows} "
            f"SEMI JOIN (SELECT row FROM {rows} WHERE status = {IN_NO_PARTITION}) USING (row) "
            f"ORDER BY reason IS NOT NULL OR {source.column(partition.column)} IS NOT NULL, row "
            f"LIMIT {MOST_LISTED_ROWS}",
        )
        listed = f" The rejects file lists {MOST_LISTED_ROWS:,} of them." * (outside > MOST_LISTED_ROWS)
        ledger.outcome.warnings.append(
            f"{source.request.name} has {plural(outside, 'row')} in no partition, counted as filtered.{listed}"
        )


def exploded(feed: Feed, rows: str) -> str:
    """Rows of a feed's source, with one for each item of the list that its mapping explodes."""
    source, name = feed.source, feed.mapping.explode
    if not name or name not in source.filled:
        return rows
    if not source.kinds[name].is_list:
        cause = f"{name} is a {source.kinds[name]}. Under `columns`, give it `type: list`."
        raise source.request.model.error((*feed.place, "explode"), cause)
    column = source.column(name)
    items = f"CASE WHEN reason IS NULL AND len({column}) > 0 THEN {column} ELSE [NULL] END"
    return f"(SELECT * REPLACE (unnest({items}) AS {column}) FROM {rows})"
