"""The table that an output writes: made with fitting types, or checked and widened."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import sqlalchemy as sa

from graph_etl.errors import GraphEtlError
from graph_etl.export.outputs_rows import OutputRows
from graph_etl.export.tables_dialects import Dialect, Type
from graph_etl.graph.entities import Field
from graph_etl.graph.values import STRING
from graph_etl.sources.headers import matches

# MySQL would round these without a word.
_NARROWER: dict[str, type[Any]] = {"float": sa.Integer, "local_datetime": sa.Date, "zoned_datetime": sa.Date}


class Destination(NamedTuple):
    """`table` has a column under each field's staged name, and `types` their types in the database."""

    table: sa.Table
    types: dict[Field, Type]
    is_new: bool
    added: Sequence[str] = ()


def untyped(name: str, schema: str | None, columns: dict[Field, str]) -> sa.Table:
    """A table whose values SQLAlchemy passes on as they are, for the database to convert."""
    named = (sa.Column[Any](column, key=field.column, quote=True) for field, column in columns.items())
    return sa.Table(name, sa.MetaData(), *named, schema=schema, quote=True)


@contextmanager
def destination(
    connection: sa.Connection, dialect: Dialect, schema: str | None, name: str, rows: OutputRows
) -> Iterator[Destination]:
    """The table, ready for the rows. A new one shows to others only once it has them all."""
    types = {each: dialect.column_type(each.kind, len(rows.key) * (each in rows.key)) for each in rows.fields}
    for each in (name, *(field.name for field in rows.fields)):
        if dialect.longest_name and len(each.encode()) > dialect.longest_name:
            raise GraphEtlError(f"The name {each!r} is over the database's {dialect.longest_name} bytes. Shorten it.")
    if sa.inspect(connection).has_table(name, schema):
        yield _existing(connection, schema, name, dialect.columns(connection, schema, name), types, rows)
        return
    first_name = name if dialect.has_transactional_ddl else f"_graph_etl_{uuid.uuid4().hex}"
    columns = [sa.Column(each.name, types[each], autoincrement=False, quote=True) for each in rows.fields]
    key = [sa.PrimaryKeyConstraint(*(each.name for each in rows.key))] if rows.key else []
    made = sa.Table(first_name, sa.MetaData(), *columns, *key, schema=schema, quote=True, **dialect.table_options)
    made.create(connection)
    try:
        yield Destination(untyped(first_name, schema, {each: each.name for each in rows.fields}), types, is_new=True)
        if first_name != name:
            old, new = (_quoted(connection, each) for each in (made, untyped(name, schema, {})))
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
    held: dict[str, Type],
    wanted: dict[Field, Type],
    rows: OutputRows,
) -> Destination:
    found = matches(list(held), [each.name for each in wanted])
    table = untyped(name, schema, {each: found.get(each.name, each.name) for each in wanted})
    types = {each: held[found[each.name]] if each.name in found else wanted[each] for each in wanted}
    for each, of in types.items():
        if each.name not in found and each in (*rows.key, *rows.scope, rows.partition_field):
            raise GraphEtlError(
                f"The table {name} has no column {each.name!r} to tell which rows to overwrite. "
                "Add and fill it, or drop the table to have it made anew."
            )
        if isinstance(of, _NARROWER.get(str(each.kind), ())):
            raise GraphEtlError(
                f"{each.name} is a {each.kind}, and would lose a part in the {of} column of {name}. "
                "Change that column's type, or give the source's column another under `columns`."
            )
        if each.kind == STRING:
            _check_text_stays(connection, rows, each, of, name)
    added = [each for each in wanted if each.name not in found]
    for each in added:
        column = connection.dialect.identifier_preparer.quote_identifier(each.name)
        declared = types[each].compile(connection.dialect)
        connection.exec_driver_sql(f"ALTER TABLE {_quoted(connection, table)} ADD COLUMN {column} {declared}")
    return Destination(table, types, is_new=False, added=[each.name for each in added])


def _check_text_stays(connection: sa.Connection, rows: OutputRows, field: Field, of: Type, table: str) -> None:
    """A numeric column takes text too, and drops its leading zeros or, in SQLite, its digits past the fifteenth."""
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
