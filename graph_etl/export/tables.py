"""An output as a SQL table, changed in one transaction."""

import datetime as dt
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from graph_etl.errors import GraphEtlError
from graph_etl.export.outputs_rows import OutputRows
from graph_etl.export.tables_dialects import DIALECTS
from graph_etl.export.tables_schema import Destination, destination, untyped
from graph_etl.graph.entities import Field
from graph_etl.graph.values import Kind
from graph_etl.load import sql
from graph_etl.load.ledger import Ledger
from graph_etl.load.window import NO_PARTITION
from graph_etl.model.model import Model
from graph_etl.model.slices import Partition
from graph_etl.sources.convert import literal
from graph_etl.sources.databases import connect, database_url

BATCH_ROWS = 20_000
STAGE = "_graph_etl_incoming"
_TYPED_WHEN_EMPTY = ("csv", "excel", "parquet", "table")
Condition = sa.ColumnElement[bool]


class TableTarget:
    """Upserts by key, or else replaces the rows of the scope and the partitions."""

    def __init__(self, model: Model, location: str) -> None:
        self._database, _, self._table = location.partition(".")
        self._url = database_url(model, self._database)
        if (backend := self._url.get_backend_name()) not in DIALECTS:
            cause = f"an output writes to PostgreSQL, MySQL or SQLite, and this is {backend}. Use `to_parquet`."
            raise model.error(("databases", self._database), cause)
        self._dialect = DIALECTS[backend]

    def limits(self, value: str, kind: Kind) -> Iterator[tuple[str, str]]:
        """Conditions under which the database cannot hold a value, and why."""
        return self._dialect.limits(value, kind)

    def write(self, rows: OutputRows, ledger: Ledger, advance: Callable[[int], None]) -> None:
        """Change the table, and put in the ledger what became of the rows."""
        schema, _, name = self._table.rpartition(".")
        if self._url.get_backend_name() == "sqlite" and not Path(self._url.database or "").parent.is_dir():
            raise GraphEtlError(
                f"The database {self._database} cannot be made at {self._url.database}. Make its folder."
            )
        is_empty = not rows.workspace.rows(f"SELECT 1 FROM {rows.relation} LIMIT 1")
        with connect(self._url, self._database, may_create=True) as connection:
            self._dialect.begin(connection, name)
            is_untyped = is_empty and rows.feed.source.request.source.kind not in _TYPED_WHEN_EMPTY
            if is_untyped and not sa.inspect(connection).has_table(name, schema or None):
                ledger.outcome.warnings.append(f"No row shows the columns' types, so {name} is not made yet.")
                return
            with destination(connection, self._dialect, schema or None, name, rows) as target:
                self._change(connection, target, rows, ledger, advance)
                ledger.outcome.entities = _count(connection, target.table, *self._in_scope(target, rows))
            connection.commit()
        if target.added:
            ledger.outcome.warnings.append(f"{name} has new columns now: {', '.join(target.added)}.")
        if is_empty and not target.is_new and not rows.key and not rows.partitions:
            ledger.outcome.warnings.append(f"The source gave no rows, so none of this output's are left in {name}.")

    def _change(
        self,
        connection: sa.Connection,
        target: Destination,
        rows: OutputRows,
        ledger: Ledger,
        advance: Callable[[int], None],
    ) -> None:
        if rows.key and not target.is_new:
            stage = self._stage(connection, target.table, rows)
            self._dialect.insert(connection, stage, self._batches(rows, advance))
            self._merge(connection, target.table, stage, rows, ledger)
            return
        if not target.is_new:  # TRUNCATE would show an empty table to some readers, or commit.
            for partitions in self._in_partitions(target, rows):
                stale = target.table.delete().where(*self._in_scope(target, rows), *partitions)
                ledger.add(_only_part(rows), "deleted", connection.execute(stale).rowcount)
        self._dialect.insert(connection, target.table, self._batches(rows, advance))

    def _batches(self, rows: OutputRows, advance: Callable[[int], None]) -> Iterator[pa.RecordBatch]:
        values = sql.listed(f"{self._dialect.sent(each.column, each.kind)} AS {each.column}" for each in rows.fields)
        for batch in rows.workspace.batches(f"SELECT {values} FROM {rows.relation}", BATCH_ROWS):
            if len(batch):
                yield batch
            advance(len(batch))

    def _stage(self, connection: sa.Connection, table: sa.Table, rows: OutputRows) -> sa.Table:
        """An empty table with the target's own types, so that values compare as the target would hold them."""
        nothing = sa.select(*(each.label(each.key) for each in table.c)).where(sa.false()).compile(connection)
        connection.exec_driver_sql(f"CREATE TEMPORARY TABLE {STAGE} AS {nothing}")
        return untyped(STAGE, None, {each: each.column for each in rows.fields})

    def _merge(
        self, connection: sa.Connection, table: sa.Table, stage: sa.Table, rows: OutputRows, ledger: Ledger
    ) -> None:
        """This needs no constraint on the table, and leaves alone the rows that are as they should be."""
        key = [stage.c[each.column] for each in rows.key]
        if twin := connection.execute(sa.select(*key).group_by(*key).having(sa.func.count() > 1).limit(1)).first():
            raise GraphEtlError(
                f"The table {table.name} takes several keys for {sql.listed(twin)}, as its columns ignore case or "
                "are less exact. Nothing was written. Change their type or collation."
            )
        same = [table.c[each.key] == each for each in key]
        held = [table.c[each.key] for each in key]
        repeated = sa.select(*held).select_from(table.join(stage, sa.and_(*same))).group_by(*held)
        if twin := connection.execute(repeated.having(sa.func.count() > 1).limit(1)).first():
            raise GraphEtlError(
                f"The table {table.name} has several rows with the key {sql.listed(twin)}. Nothing was written. "
                "Delete the extra rows, or choose a `key` that tells them apart."
            )
        values = {each.column: stage.c[each.column] for each in rows.fields if each not in rows.key}
        differs = sa.or_(sa.false(), *(self._dialect.differs(table.c[name], new) for name, new in values.items()))
        matched = _count(connection, stage, sa.exists().where(*same))
        if updated := matched and _count(connection, stage, sa.exists().where(*same, differs)):
            connection.execute(table.update().values(values).where(*same, differs))
        if matched < _count(connection, stage):
            connection.execute(
                table.insert().from_select(list(table.c), stage.select().where(~sa.exists().where(*same)))
            )
        for fate, number in (("created", -matched), ("updated", updated), ("unchanged", matched - updated)):
            ledger.add(_only_part(rows), fate, number)

    def _sent(self, rows: OutputRows, field: Field, value: object) -> sa.BindParameter[Any]:
        sent = rows.workspace.value(f"SELECT {self._dialect.sent(sql.constant(value), field.kind)}")
        return _plain(sent)

    def _in_scope(self, target: Destination, rows: OutputRows) -> list[Condition]:
        return [target.table.c[each.column] == self._sent(rows, each, value) for each, value in rows.scope.items()]

    def _in_partitions(self, target: Destination, rows: OutputRows) -> Iterator[list[Condition]]:
        """Conditions for each run of neighbouring partitions that were read; with no partitions, one for all rows."""
        field, scheme = rows.partition_field, rows.feed.source.request.source.partition
        if not field or not scheme:
            yield []
            return
        column = target.table.c[field.column]
        for _, run in groupby(enumerate(rows.partitions), lambda pair: pair[1] - pair[0]):
            numbers = [number for _, number in run]
            first, last = rows.partitions[numbers[0]], rows.partitions[numbers[-1]]
            if not scheme.every:
                keys = (rows.partitions[number] for number in numbers)
                yield [column.in_([self._sent(rows, field, literal(key, field.kind)) for key in keys])]
            elif not scheme.column:
                yield [column.between(_plain(first), _plain(last))]
            else:
                is_date = field.kind.scalar == "date" or isinstance(target.types[field], sa.Date)
                low, high = (_start(scheme, number, is_date=is_date) for number in (numbers[0], numbers[-1] + 1))
                yield [column >= low, column < high]


def _start(scheme: Partition, number: int, *, is_date: bool) -> sa.BindParameter[Any]:
    """As text, which SQLite compares. A date lies in the partition that holds its midnight."""
    moment = scheme.start_of(number)
    return _plain(str((moment + dt.timedelta(hours=23)).date() if is_date else moment))


def _plain(value: object) -> sa.BindParameter[Any]:
    """A parameter that takes the type of the column that it is compared with."""
    return sa.bindparam(None, value, sa.types.NullType())


def _only_part(rows: OutputRows) -> int:
    """The database counts for the whole run, which says something of a partition only if there is one."""
    return next(iter(rows.partitions)) if len(rows.partitions) == 1 else NO_PARTITION


def _count(connection: sa.Connection, table: sa.Table, *conditions: Condition) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(table).where(*conditions)).scalar_one()
