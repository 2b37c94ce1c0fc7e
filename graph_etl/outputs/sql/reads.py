"""The tables behind a source or an output's target, as the database itself resolves them."""

import re
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from graph_etl.errors import GraphEtlError
from graph_etl.model.model import Model
from graph_etl.sources.sql.connection import database_url
from graph_etl.sources.sql.reader import one_statement, read_only_session
from graph_etl.sources.sql.session import Session

# Planning a query locks every table that it reads. The rows of a partition are also those of its parents.
_POSTGRES_LOCKED = """
    WITH RECURSIVE locked(oid) AS (
        SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation'
        UNION SELECT inhparent FROM pg_inherits JOIN locked ON inhrelid = locked.oid
    )
    SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), current_database(), relnamespace) AS home,
        relname
    FROM locked JOIN pg_class USING (oid)
    WHERE relkind IN ('r', 'p', 'f') AND relnamespace <> 'pg_catalog'::regnamespace
"""
_MYSQL_NAME = r"`(?:[^`]|``)++`"
_MYSQL_TOKEN = re.compile(rf"'(?:[^'\\]|\\.)*+'|{_MYSQL_NAME}(?:\.{_MYSQL_NAME})*+")


class StoredTable(NamedTuple):
    """A table that holds rows. `home` identifies its server, database and schema, whatever URL leads there."""

    home: str
    name: str


def read_by(model: Model, source_name: str, backend: str) -> set[StoredTable]:
    """The tables that a source reads in one kind of database, through views too."""
    source = model.sources[source_name]
    return _tables(model, source.database_name, backend, source.location, is_query=bool(source.query))


def written_by(model: Model, output_name: str, backend: str) -> set[StoredTable]:
    """The table that an output writes, or those behind it if it is a view. Empty while it is missing."""
    output = model.file.outputs[output_name]
    found = _tables(model, output.database_name, backend, output.location, is_query=False)
    return {table for table in found if table.name.casefold() == output.table_name.casefold()} or found


def _tables(model: Model, database: str | None, backend: str, text: str, *, is_query: bool) -> set[StoredTable]:
    """The tables behind a table name or query. Empty on an error, which the later read or write reports."""
    with suppress(GraphEtlError):
        if database and database_url(model, database).get_backend_name().replace("mariadb", "mysql") == backend:
            with read_only_session(model, database) as session:
                schema, _, name = text.partition(".")[2].rpartition(".")
                table = ".".join(map(session.quoted, filter(None, (schema, name))))
                rows = f"({one_statement(text)}\n) AS q" if is_query else table
                return _RESOLVERS[backend](session, rows)
    return set()


def _in_postgres(session: Session, rows: str) -> set[StoredTable]:
    session.execute(f"EXPLAIN SELECT * FROM {rows}")
    return {StoredTable(row.home, row.relname) for row in session.execute(_POSTGRES_LOCKED)}


def _in_sqlite(session: Session, rows: str) -> set[StoredTable]:
    names = set()

    def note(action: int, table: str, *_: object) -> int:
        if action == sqlite3.SQLITE_READ:
            names.add(table.lower())
        return sqlite3.SQLITE_OK

    views = {name.lower() for name in sa.inspect(session.connection).get_view_names()}
    session.driver.set_authorizer(note)
    session.execute(f"EXPLAIN SELECT * FROM {rows}").all()
    file = Path(str(session.connection.engine.url.database)).stat()
    return {StoredTable(f"{file.st_dev} {file.st_ino}", name) for name in names - views}


def _in_mysql(session: Session, rows: str) -> set[StoredTable]:
    """Parse the note in which EXPLAIN leaves the resolved query. Only `schema`.`table` has two parts there."""
    server = session.execute("SHOW VARIABLES WHERE Variable_name IN ('server_uuid', 'hostname', 'port')").all()
    is_mariadb = getattr(session.connection.dialect, "is_mariadb", False)
    form = "EXTENDED" if is_mariadb else "FORMAT=TRADITIONAL"
    # A subquery that is never needed is not optimized, which would put values in the place of one-row tables.
    session.execute(f"EXPLAIN {form} SELECT (SELECT 1 FROM {rows}) AS a FROM (SELECT 1) AS b LIMIT 0").all()
    notes = [row.Message for row in session.execute("SHOW WARNINGS") if row.Code == 1003]
    if is_mariadb:  # Its note lacks the tables that an index answered for, so any word of the query may name one.
        home = session.connection.engine.url.database
        notes += [f"`{schema or home}`.`{name}`" for schema, name in re.findall(r"(?:(\w+)`?\.`?)?(\w+)", rows)]
    views = sa.text(
        "SELECT view_definition FROM information_schema.views WHERE table_schema = :schema AND table_name = :name"
    )
    found, seen = set(), set[str]()
    while notes:
        for token in set(_MYSQL_TOKEN.findall(notes.pop())) - seen:
            seen.add(token)
            parts = [quoted[1:-1].replace("``", "`") for quoted in re.findall(_MYSQL_NAME, token)]
            if token.startswith("`") and len(parts) == 2:
                if view := session.connection.scalar(views, {"schema": parts[0], "name": parts[1]}):
                    notes.append(view)  # A view that is not merged into the query shows only its name.
                else:
                    found.add(StoredTable(f"{server} {parts[0]}", parts[1]))
    return found


# Each resolver takes the SQL that follows FROM.
_RESOLVERS: dict[str, Callable[[Session, str], set[StoredTable]]] = {
    "postgresql": _in_postgres,
    "mysql": _in_mysql,
    "sqlite": _in_sqlite,
}
