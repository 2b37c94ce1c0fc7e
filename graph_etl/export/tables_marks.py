"""Outputs' cursor marks, loaded partitions and claims. They lie beside their table and change in its transaction."""

import json

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from graph_etl.export.tables_claims import Claim
from graph_etl.export.tables_dialects import Dialect
from graph_etl.graph.state_format import LoadState
from graph_etl.safe_names import digest
from graph_etl.sources.databases import MARKS_TABLE


class Marks:
    """A row for the claim of each output in each scope, and one for the marks of each upsert that has any."""

    def __init__(self, dialect: Dialect, schema: str | None, table: str, output: str) -> None:
        self._dialect = dialect
        self._target, self._id = table, digest(repr((table, output)), 32)
        self._table = sa.Table(
            MARKS_TABLE,
            sa.MetaData(),
            sa.Column("id", sa.String(32), primary_key=True),
            sa.Column("target", sa.Text()),
            sa.Column("state", sa.Text().with_variant(mysql.LONGTEXT(), "mysql")),
            schema=schema,
            mysql_charset="utf8mb4",
        )

    def read(self, connection: sa.Connection) -> LoadState:
        """What the output's last run saved."""
        return next(iter(self._states(connection, self._table.c.id == self._id)), LoadState())

    def claims(self, connection: sa.Connection) -> list[Claim]:
        """What any output has recorded of the table."""
        return Claim.among(self._states(connection, self._table.c.target == self._target))

    def exist(self, connection: sa.Connection) -> bool:
        """Whether the marks table is there, and the user may read it."""

        def has_table() -> bool:
            return sa.inspect(connection).has_table(MARKS_TABLE, self._table.schema)

        nothing = self._table.select().where(sa.false())
        return (
            self._dialect.permits(connection, lambda: has_table() and connection.execute(nothing).all()) and has_table()
        )

    def make_room(self, connection: sa.Connection) -> bool:
        """Make the marks table, in a transaction of its own, and say whether the user may write it."""
        if not self.exist(connection):
            self._dialect.lock(connection, MARKS_TABLE)
            try:
                self._table.create(connection, checkfirst=True)
            except sa.exc.DBAPIError:
                connection.rollback()
                return False
            connection.commit()
        nothing = sa.select(*(sa.null() for _ in self._table.c)).where(sa.false())
        writes = (
            self._table.delete().where(sa.false()),
            self._table.insert().from_select(list(self._table.c), nothing),
        )
        return self.exist(connection) and self._dialect.permits(
            connection, lambda: list(map(connection.execute, writes))
        )

    def forget_all(self, connection: sa.Connection) -> None:
        """For a table that is made anew: no output's rows are in it."""
        self._delete(connection, self._table.c.target == self._target)

    def save(self, connection: sa.Connection, state: LoadState) -> None:
        """Replace the output's marks."""
        self._put(connection, self._id, state)

    def save_claim(self, connection: sa.Connection, claim: Claim) -> None:
        """Replace the output's claim in one scope. The rows of its earlier scopes stay its own."""
        name = repr((self._target, claim.owner, sorted(claim.applied.scope.items())))
        self._put(connection, digest(name, 32), claim.state())

    def _states(self, connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[LoadState]:
        saved = connection.scalars(sa.select(self._table.c.state).where(condition)) if self.exist(connection) else ()
        return [LoadState.parse(json.loads(each), f"the table {self._target}") for each in saved]

    def _put(self, connection: sa.Connection, row_id: str, state: LoadState) -> None:
        self._delete(connection, self._table.c.id == row_id)
        connection.execute(
            self._table.insert(), {"id": row_id, "target": self._target, "state": json.dumps(state.stored())}
        )

    def _delete(self, connection: sa.Connection, condition: sa.ColumnElement[bool]) -> None:
        """One by one, since MySQL would lock the gaps too, and outputs to other tables would deadlock."""
        for each in connection.scalars(sa.select(self._table.c.id).where(condition)).all():
            connection.execute(self._table.delete().where(self._table.c.id == each))
