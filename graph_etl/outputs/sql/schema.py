"""The table that an output writes: made with fitting types, or checked and given new columns."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import pyarrow as pa
import sqlalchemy as sa

from graph_etl.errors import GraphEtlError
from graph_etl.graph.entities import Field
from graph_etl.outputs.rows import OutputRows
from graph_etl.outputs.sql.dialects import Columns, Dialect, Type
from graph_etl.sources.headers import match_columns
from graph_etl.staging import sql
from graph_etl.staging.ledger import Ledger
from graph_etl.staging.messages import plural
from graph_etl.values.types import STRING

BATCH_ROWS = 20_000
# MySQL would round these without a word.
_NARROWER: dict[str, type[Any]] = {"float": sa.Integer, "local_datetime": sa.Date, "zoned_datetime": sa.Date}


class Destination(NamedTuple):
    """An output's table. `table` has a column under each field's staged name, and `types` their database types.

    `held` are the columns that the database has now, and `missing` the fields that it has no column for.
    """

    table: sa.Table
    types: dict[Field, Type]
    held: Columns
    missing: dict[Field, Type]

    @property
    def is_new(self) -> bool:
        """Whether the table has yet to be created."""
        return not self.held


def untyped(name: str, schema: str | None, columns: dict[Field, str]) -> sa.Table:
    """A table whose values SQLAlchemy passes on as they are, for the database to convert."""
    named = (sa.Column[Any](column, key=field.column, quote=True) for field, column in columns.items())
    return sa.Table(name, sa.MetaData(), *named, schema=schema, quote=True)


def plain(value: object) -> sa.BindParameter[Any]:
    """A parameter that takes the type of the column that it is compared with."""
    return sa.bindparam(None, value, sa.types.NullType())


def count(connection: sa.Connection, table: sa.Table, *conditions: sa.ColumnElement[bool]) -> int:
    """The number of rows that meet all conditions."""
    return connection.execute(sa.select(sa.func.count()).select_from(table).where(*conditions)).scalar_one()


def batches(dialect: Dialect, rows: OutputRows, advance: Callable[[int], None]) -> Iterator[pa.RecordBatch]:
    """The rows in the form that the database is given."""
    values = sql.listed(f"{dialect.sent(field.column, field.kind)} AS {field.column}" for field in rows.fields)
    for batch in rows.workspace.batches(f"SELECT {values} FROM {rows.relation}", BATCH_ROWS, is_scan=True):
        if len(batch):
            yield batch
        advance(len(batch))


def destination(
    connection: sa.Connection, dialect: Dialect, schema: str | None, name: str, rows: OutputRows
) -> Destination:
    """Inspect an output's table, and fail if its columns cannot hold the rows."""
    types = {field: dialect.column_type(field.kind, len(rows.key) if field in rows.key else 0) for field in rows.fields}
    for text in (name, *(field.name for field in rows.fields)):
        if dialect.longest_name and len(text.encode()) > dialect.longest_name:
            raise GraphEtlError(f"The name {text!r} is over the database's {dialect.longest_name} bytes. Shorten it.")
    if sa.inspect(connection).has_table(name, schema):
        return _existing(connection, schema, name, dialect.columns(connection, schema, name), types, rows)
    return Destination(untyped(name, schema, {field: field.name for field in types}), types, {}, {})


def add_columns(connection: sa.Connection, table: sa.Table, types: dict[Field, Type]) -> None:
    """Add a column to a table for each of these fields."""
    for field, of in types.items():
        column = connection.dialect.identifier_preparer.format_column(table.c[field.column])
        declared = of.compile(connection.dialect)
        connection.exec_driver_sql(f"ALTER TABLE {_quoted(connection, table)} ADD COLUMN {column} {declared}")


@contextmanager
def created(connection: sa.Connection, dialect: Dialect, target: Destination, rows: OutputRows) -> Iterator[sa.Table]:
    """A new table to fill. It shows to others only once it has all its rows."""
    name, schema, types = target.table.name, target.table.schema, target.types
    first_name = name if dialect.has_transactional_ddl else f"_graph_etl_{uuid.uuid4().hex}"
    columns = [sa.Column(field.name, types[field], autoincrement=False, quote=True) for field in rows.fields]
    key = [sa.PrimaryKeyConstraint(*(field.name for field in rows.key))] if rows.key else []
    made = sa.Table(first_name, sa.MetaData(), *columns, *key, schema=schema, quote=True, **dialect.table_options)
    made.create(connection)
    try:
        yield untyped(first_name, schema, {field: field.name for field in rows.fields})
        if first_name != name:
            old, new = (_quoted(connection, table) for table in (made, target.table))
            connection.exec_driver_sql(f"RENAME TABLE {old} TO {new}")
    except BaseException:
        if first_name != name:
            with suppress(sa.exc.SQLAlchemyError):
                connection.rollback()
                made.drop(connection)
        raise


def _existing(
    connection: sa.Connection,
    schema: str | None,
    name: str,
    held: Columns,
    wanted: dict[Field, Type],
    rows: OutputRows,
) -> Destination:
    found = match_columns(list(held), [field.name for field in wanted])
    table = untyped(name, schema, {field: found.get(field.name, field.name) for field in wanted})
    types = {field: held[found[field.name]]["type"] if field.name in found else wanted[field] for field in wanted}
    for field, of in types.items():
        if field.name not in found and field in (*rows.key, *rows.scope, rows.partition_field):
            raise GraphEtlError(
                f"The table {name} has no column {field.name!r} to tell which rows to overwrite. "
                "Add and fill it, or drop the table to have it made anew."
            )
        if isinstance(of, _NARROWER.get(str(field.kind), ())):
            raise GraphEtlError(
                f"{field.name} is a {field.kind}, and would lose a part in the {of} column of {name}. "
                "Change that column's type, or give the source's column another under `columns`."
            )
        if field.kind == STRING:
            _check_text_stays(connection, rows, field, of, name)
    return Destination(table, types, held, {field: of for field, of in wanted.items() if field.name not in found})


def _check_text_stays(connection: sa.Connection, rows: OutputRows, field: Field, of: Type, table: str) -> None:
    """Fail if a numeric column would drop text's leading zeros or, in SQLite, its digits past the fifteenth."""
    is_kept = rf"regexp_full_match({field.column}, '-?(0|[1-9]\d{{0,17}})')"
    if connection.dialect.name == "sqlite" and isinstance(of, sa.Numeric | sa.Float):
        is_kept = rf"regexp_full_match({field.column}, '-?(0|[1-9]\d*)(\.\d+)?') AND length({field.column}) <= 15"
    elif not isinstance(of, sa.Integer):
        return
    for (value,) in rows.workspace.rows(f"SELECT {field.column} FROM {rows.relation} WHERE NOT ({is_kept}) LIMIT 1"):
        raise GraphEtlError(
            f"{field.name} is text such as {value[:60]!r}, which the {of} column of {table} would not keep as it is. "
            "Change that column's type, or type the source's column under `columns`."
        )


def _quoted(connection: sa.Connection, table: sa.Table) -> str:
    return connection.dialect.identifier_preparer.format_table(table)


def refuse_nulls(ledger: Ledger, target: Destination, rows: OutputRows, *, inserts: bool) -> None:
    """Add to the ledger's problems each column that would stay empty, and to its rejects the rows."""
    table, given = target.table.name, {target.table.c[field.column].name: field for field in rows.fields}
    for name, column in target.held.items():
        if column["nullable"] or column.get("autoincrement") or column.get("identity") or column.get("computed"):
            continue
        if name in given:
            empty = rows.relation.where(f"{given[name].column} IS NULL")
            if number := rows.workspace.count(empty):
                ledger.reject(
                    rows.input.source,
                    empty.select("row", why=sql.constant(f"{given[name].name} is empty.")),
                    f"The column {name} of the table {table} is NOT NULL, and is empty in {plural(number, 'row')}:",
                    "Fill it in the source, leave such rows out with `where`, or let the column hold NULL.",
                )
        elif inserts and column["default"] is None:
            ledger.problems.append(
                f"The column {name} of the table {table} is NOT NULL and has no default, and this output does not "
                "give it. Add it to `columns`, or give the table's column a default."
            )
