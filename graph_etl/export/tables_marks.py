"""Outputs' cursor marks and loaded partitions. They lie beside their table and change in its transaction."""

import json

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from graph_etl.export.tables_dialects import Dialect
from graph_etl.graph.state_format import LoadState
from graph_etl.safe_names import digest

NAME = "_graph_etl_marks"


class Marks:
    """A row for each output that upserts a table from a source with a cursor or partitions."""

    def __init__(self, schema: str | None, table: str, output: str) -> None:
        self._target, self._id = table, digest(repr((table, output)), 32)
        self._table = sa.Table(
            NAME,
            sa.MetaData(),
            sa.Column("id", sa.String(32), primary_key=True),
            sa.Column("target", sa.Text()),
            sa.Column("state", sa.Text().with_variant(mysql.LONGTEXT(), "mysql")),
            schema=schema,
            mysql_charset="utf8mb4",
        )

    def read(self, connection: sa.Connection) -> LoadState:
        """What the output's last run saved."""
        query = sa.select(self._table.c.state).where(self._table.c.id == self._id)
        saved = connection.scalar(query) if self._exist(connection) else None
        return LoadState.parse(json.loads(saved), f"the table {self._target}") if saved else LoadState()

    def make_room(self, connection: sa.Connection, dialect: Dialect) -> bool:
        """Make their table, in a transaction of its own, and say whether it is there."""
        if self._exist(connection):
            return True
        dialect.lock(connection, NAME)
        try:
            self._table.create(connection, checkfirst=True)
        except sa.exc.DBAPIError:
            connection.rollback()
            return False
        connection.commit()
        return True

    def forget_all(self, connection: sa.Connection) -> None:
        """For a table that is made anew: no output's rows are in it."""
        if self._exist(connection):
            self._delete(connection, self._table.c.target == self._target)

    def save(self, connection: sa.Connection, state: LoadState) -> None:
        """Replace the output's state."""
        self._delete(connection, self._table.c.id == self._id)
        connection.execute(
            self._table.insert(), {"id": self._id, "target": self._target, "state": json.dumps(state.stored())}
        )

    def _delete(self, connection: sa.Connection, condition: sa.ColumnElement[bool]) -> None:
        """One by one, since MySQL would lock the gaps too, and outputs to other tables would deadlock."""
        for each in connection.scalars(sa.select(self._table.c.id).where(condition)).all():
            connection.execute(self._table.delete().where(self._table.c.id == each))

    def _exist(self, connection: sa.Connection) -> bool:
        return sa.inspect(connection).has_table(NAME, self._table.schema)
