"""An output as a SQL table, changed in one transaction."""

import datetime as dt
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from graph_etl.errors import GraphEtlError
from graph_etl.graph.entities import Field
from graph_etl.graph.state_format import AssetState, LoadState
from graph_etl.model.model import Model
from graph_etl.model.slices import Partition
from graph_etl.outputs.rows import CompetitorsUnread, OutputRows
from graph_etl.outputs.sql.claims import Claim, Ownership, StateTable
from graph_etl.outputs.sql.dialects import DIALECTS, has_code
from graph_etl.outputs.sql.guard import Guard, RowsOf
from graph_etl.outputs.sql.reads import written_by
from graph_etl.outputs.sql.schema import (
    Destination,
    add_columns,
    batches,
    count,
    created,
    destination,
    plain,
    refuse_nulls,
    untyped,
)
from graph_etl.outputs.sql.upsert import Upsert, temporary_table
from graph_etl.sources.sql.connection import MARKS_TABLE, connect, database_url
from graph_etl.staging import sql
from graph_etl.staging.ledger import Ledger
from graph_etl.staging.outcome import Written
from graph_etl.staging.window import NOT_PARTITIONED
from graph_etl.values.convert import literal
from graph_etl.values.types import ValueType

_TYPED_WHEN_EMPTY = ("csv", "excel", "parquet", "table", "sql")
Condition = sa.ColumnElement[bool]
Advance = Callable[[int], None]


class TableSink:
    """Upserts by key, or else replaces the rows of the scope and the partitions."""

    def __init__(self, model: Model, name: str, rows_of: RowsOf) -> None:
        self._model, self._output_name, self._rows_of = model, name, rows_of
        self._database, _, table = model.file.outputs[name].location.partition(".")
        schema, _, self._name = table.rpartition(".")
        url = database_url(model, self._database)
        # SQLAlchemy's MySQL dialect knows MariaDB when it meets one.
        self._schema, self._url = schema or None, url.set(drivername=url.drivername.replace("mariadb+", "mysql+"))
        if (backend := self._url.get_backend_name()) not in DIALECTS:
            cause = f"an output writes to PostgreSQL, MySQL or SQLite, and this is {backend}. Use `to_parquet`."
            raise model.error(("databases", self._database), cause)
        self._dialect = DIALECTS[backend]
        self._file = Path(self._url.database or "") if backend == "sqlite" else None
        self._states = StateTable(self._dialect, self._schema, self._name, f"{model.file.name or ''}/{name}")
        self._saved = LoadState()

    @cached_property
    def _guard(self) -> Guard:
        model, name, backend = self._model, self._output_name, self._url.get_backend_name()
        return Guard(model, name, backend, written_by(model, name, backend))

    def limits(self, value: str, kind: ValueType) -> Iterator[tuple[str, str]]:
        """Conditions under which the database cannot hold a value, and why."""
        yield from self._dialect.limits(value, kind)
        if not self._model.file.outputs[self._output_name].cut_nanoseconds:
            yield from self._dialect.precision_limits(value, kind)

    def state(self) -> AssetState:
        """The output's watermarks, unless the table has lost rows since they were saved."""
        if self._has_database():
            with self._connected() as connection:
                if sa.inspect(connection).has_table(self._name, self._schema):
                    self._saved = self._states.read(connection)
                    if not self._has_lost_rows(connection):
                        return _asset_state(self._saved)
        return AssetState()

    def has_rows(self, rows: OutputRows) -> bool:
        """Whether the table has any row that these would replace."""
        if not self._has_database():
            return False
        with self._connected() as connection:
            target = destination(connection, self._dialect, self._schema, self._name, rows)
            return not target.is_new and bool(self._count_replaced(connection, target, rows))

    def plan(self, rows: OutputRows, ledger: Ledger) -> Written:
        """Put in the ledger what would become of the rows. Only a temporary table is written."""
        report = rows.report
        if not self._has_database():
            return report
        with self._connected() as connection:
            target = destination(connection, self._dialect, self._schema, self._name, rows)
            if target.is_new:
                return report
            ownership, _ = self._claimed(connection, target, rows)
            with self._nulls_explained(target, rows, ledger):
                if rows.key:
                    upsert, counts = self._compared(connection, target, rows, ledger, lambda _: None)
                    self._guard.filled_columns(upsert, ownership)
                    inserted, report = counts["created"], replace(report, samples=upsert.samples(counts))
                else:
                    inserted = rows.workspace.count(rows.relation)
                    ledger.add(_counted_in(rows), "deleted", self._count_replaced(connection, target, rows))
                refuse_nulls(ledger, target, rows, inserts=bool(inserted))
        return report

    def write(self, rows: OutputRows, ledger: Ledger, advance: Advance) -> Written:
        """Change the table, and put in the ledger what became of the rows."""
        marks, entities, is_empty = rows.next_state.marks, 0, not rows.workspace.count(rows.relation.limit(1))
        with self._connected() as connection:
            if not self._states.exists(connection):  # Refuse before a state table is created beside others' rows.
                self._claimed(connection, destination(connection, self._dialect, self._schema, self._name, rows), rows)
            may_record = self._states.create_if_allowed(connection)
            saves_progress = may_record and bool(marks or (rows.key and rows.partitions))
            if marks and not saves_progress:
                marks = {}
                ledger.warnings.append(f"Every run reads all rows, until this user may create {MARKS_TABLE}.")
            self._dialect.lock(connection, self._name)
            target = destination(connection, self._dialect, self._schema, self._name, rows)
            if target.is_new and is_empty and rows.input.source.settings.kind not in _TYPED_WHEN_EMPTY:
                ledger.warnings.append(f"No row shows the columns' types, so {self._name} is not made yet.")
                return rows.report
            if rows.input.slice.since is not None and (target.is_new or self._has_lost_rows(connection)):
                raise GraphEtlError(
                    f"The table {self._name} lost rows during the run. This asset wrote nothing. Load again."
                )
            loaded = self._loaded(connection, target, rows) if saves_progress else []
            ownership, claim = self._claimed(connection, target, rows)
            if may_record and target.is_new:
                self._states.forget_all(connection)
            with self._nulls_explained(target, rows, ledger):
                filled = self._change(connection, target, rows, ledger, advance, ownership)
                entities = count(connection, target.table, *self._in_scope(target, rows))
                if may_record:
                    written = claim.count + entities - ownership.held
                    self._states.save_claim(connection, replace(claim, count=written, filled=sorted(filled)))
                elif not (rows.key or self._model.file.outputs[self._output_name].replace or claim.has_all_columns):
                    ledger.warnings.append(
                        "The next run cannot tell that these rows are this output's. Let this user create and write "
                        f"{MARKS_TABLE}, or set `replace: true` on the output."
                    )
                if saves_progress or (may_record and _asset_state(self._saved).marks):
                    total = self._count_all(connection) if marks else 0
                    partitions = sorted({*loaded, *rows.partitions.values()})
                    own = rows.next_state.updated(marks=marks, partitions=partitions)
                    self._states.save(connection, LoadState(count=total, assets=[own]))
                connection.commit()
        if target.missing:
            ledger.warnings.append(
                f"{self._name} has new columns now: {sql.listed(field.name for field in target.missing)}."
            )
        return replace(rows.report, entities=entities, marks=marks)

    def _has_database(self) -> bool:
        self._check_folder()
        return not self._file or self._file.is_file()

    def _check_folder(self) -> None:
        if self._file and not self._file.parent.is_dir():
            raise GraphEtlError(f"The database {self._database} cannot be made at {self._file}. Make its folder.")

    @contextmanager
    def _connected(self) -> Iterator[sa.Connection]:
        self._check_folder()
        with connect(
            self._url, self._database, may_create=True, timeout=self._model.file.databases[self._database].timeout
        ) as connection:
            self._dialect.prepare(connection)
            yield connection

    @contextmanager
    def _nulls_explained(self, target: Destination, rows: OutputRows, ledger: Ledger) -> Iterator[None]:
        """Explain the database's NOT NULL error. A write does not check first, since a trigger may fill the column."""
        try:
            yield
        except sa.exc.DBAPIError as error:
            if has_code(error, self._dialect.null_codes):
                refuse_nulls(ledger, target, rows, inserts=True)
            if not ledger.problems:
                raise

    def _claimed(self, connection: sa.Connection, target: Destination, rows: OutputRows) -> tuple[Ownership, Claim]:
        """The output's claim on the table. Fails if the run would delete rows that are not the output's."""

        def count_unclaimed() -> int:
            others = {number: key for number, key in rows.partitions.items() if key not in ownership.partitions}
            return self._count_replaced(connection, target, replace(rows, partitions=others))

        self._guard.refuse_clashes()
        claim = Claim.of(self._model, self._output_name, rows)
        held = 0 if target.is_new else count(connection, target.table, *self._in_scope(target, rows))
        ownership = Ownership(claim, [] if target.is_new else self._states.claims(connection), target, held)
        claim = replace(claim, columns=list({*target.held, *(column.name for column in target.table.c)}))
        if rows.key:
            return ownership, replace(claim, count=ownership.count)
        if self._guard.claim_scope(ownership, count_unclaimed):
            return ownership, replace(claim, count=held)
        partitions = list({*ownership.partitions, *rows.partitions.values()})
        return ownership, replace(claim, count=ownership.count, partitions=partitions)

    def _change(
        self,
        connection: sa.Connection,
        target: Destination,
        rows: OutputRows,
        ledger: Ledger,
        advance: Advance,
        ownership: Ownership,
    ) -> set[str]:
        """Create, upsert or replace. Gives the columns that an upsert of its own source has filled."""
        filled = set()
        if target.is_new:
            with created(connection, self._dialect, target, rows) as table:
                self._dialect.insert(connection, table, batches(self._dialect, rows, advance))
        elif rows.key:
            upsert, counts = self._compared(connection, target, rows, ledger, advance)
            filled = self._guard.filled_columns(upsert, ownership)
            add_columns(connection, target.table, target.missing)
            upsert.write(counts)
        else:
            add_columns(connection, target.table, target.missing)
            for conditions in self._replaced(
                target, rows
            ):  # TRUNCATE would show an empty table to some readers, or commit.
                ledger.add(
                    _counted_in(rows), "deleted", connection.execute(target.table.delete().where(*conditions)).rowcount
                )
            self._dialect.insert(connection, target.table, batches(self._dialect, rows, advance))
        return filled

    def _compared(
        self, connection: sa.Connection, target: Destination, rows: OutputRows, ledger: Ledger, advance: Advance
    ) -> tuple[Upsert, dict[str, int]]:
        upsert = Upsert(
            connection, self._dialect, target, rows, temporary_table(connection, self._dialect, target, rows, advance)
        )
        counts, scheme = upsert.compare(), rows.input.source.settings.partition
        if counts["updated"] and scheme:  # Asked under the lock, so that a run which has just ended counts too.
            competing = rows.window.competing_partitions(scheme, self._loaded(connection, target, rows))
            # What the output's own state lists was read only if the source gives all rows anyway.
            is_unread = rows.input.source.is_partial and not rows.input.first_read
            if competing and (is_unread or set(competing) - set(rows.input.loaded_partitions)):
                raise CompetitorsUnread(competing)
        if counts["updated"]:
            ledger.warnings += self._guard.refuse_disagreement(upsert, self._rows_of)
        for change in ("updated", "unchanged"):
            ledger.add(_counted_in(rows), change, counts[change])
            ledger.add(_counted_in(rows), "created", -counts[change])
        return upsert, counts

    def _loaded(self, connection: sa.Connection, target: Destination, rows: OutputRows) -> list[str]:
        """The partitions that the table's rows came from. Where nothing records that, it may have been any."""
        scheme = rows.input.source.settings.partition
        if not scheme or target.is_new:
            return []
        return _asset_state(self._states.read(connection)).partitions or (
            scheme.keys() if self._count_all(connection) else []
        )

    def _count_replaced(self, connection: sa.Connection, target: Destination, rows: OutputRows) -> int:
        return sum(count(connection, target.table, *conditions) for conditions in self._replaced(target, rows))

    def _has_lost_rows(self, connection: sa.Connection) -> bool:
        return self._count_all(connection) < self._saved.count

    def _count_all(self, connection: sa.Connection) -> int:
        return count(connection, untyped(self._name, self._schema, {}))

    def _replaced(self, target: Destination, rows: OutputRows) -> list[list[Condition]]:
        return [[*self._in_scope(target, rows), *conditions] for conditions in self._in_partitions(target, rows)]

    def _sent(self, rows: OutputRows, field: Field, value: object) -> sa.BindParameter[Any]:
        return plain(rows.workspace.value(f"SELECT {self._dialect.sent(sql.constant(value), field.kind)}"))

    def _in_scope(self, target: Destination, rows: OutputRows) -> list[Condition]:
        return [target.table.c[field.column] == self._sent(rows, field, value) for field, value in rows.scope.items()]

    def _in_partitions(self, target: Destination, rows: OutputRows) -> Iterator[list[Condition]]:
        """Conditions for each run of neighbouring partitions that were read; with no partitions, one for all rows."""
        field, scheme = rows.partition_field, rows.input.source.settings.partition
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
                yield [column.between(plain(first), plain(last))]
            else:
                is_date = field.kind.scalar == "date" or isinstance(target.types[field], sa.Date)
                low, high = (_start(scheme, number, is_date=is_date) for number in (numbers[0], numbers[-1] + 1))
                yield [column >= low, column < high]


def _asset_state(state: LoadState) -> AssetState:
    """The only asset in an output's state."""
    return state.asset(None, None) or AssetState()


def _start(scheme: Partition, number: int, *, is_date: bool) -> sa.BindParameter[Any]:
    """A partition's start as text, which SQLite can compare. A date lies in the partition that holds its midnight."""
    moment = scheme.start_of(number)
    return plain(str((moment + dt.timedelta(hours=23)).date() if is_date else moment))


def _counted_in(rows: OutputRows) -> int:
    """The partition to count changes in. The database counts a whole run, so that is none unless the run has one."""
    return next(iter(rows.partitions)) if len(rows.partitions) == 1 else NOT_PARTITIONED
