"""Checks whether a database's rows satisfy the keys and types that its catalog declares."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from graph_etl.infer.database.catalog import CatalogTable, Columns, ForeignKey
from graph_etl.staging.mapped import MOST_INDEXED_BYTES

FLOAT_DIGITS = 15
_ALWAYS_LOAD = (sa.Boolean, sa.Float, sa.Uuid, sa.JSON)


class RowChecks:
    """Checks of a table's rows, which run as counting queries on the server."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._dialect = connection.dialect.name

    def unreadable(self, table: CatalogTable) -> str | None:
        """Why a table cannot be read, such as a missing privilege, or None if it can."""
        try:
            self._connection.execute(sa.select(table.rows).where(sa.false())).close()
        except sa.exc.DBAPIError as error:
            if error.connection_invalidated:
                raise
            self._connection.rollback()
            return str(error.orig).splitlines()[0]
        return None

    def doubtful(self, table: CatalogTable, columns: Sequence[str]) -> list[str]:
        """The columns that may hold a value which is invalid in a load. The others need not be fetched."""
        rows = table.rows
        tests = {name: test for name in columns if (test := self._doubt(rows.c[name], table.types[name])) is not None}
        if not tests:
            return []
        counts = sa.select(*(sa.func.count(sa.case((test, 1))) for test in tests.values())).select_from(rows)
        return [name for name, count in zip(tests, self._connection.execute(counts).one(), strict=True) if count]

    def _doubt(self, value: sa.ColumnElement[Any], declared: Any) -> sa.ColumnElement[bool] | None:
        if isinstance(declared, sa.String | sa.LargeBinary):
            return None
        if self._dialect == "sqlite":  # Any column takes any value.
            usual = "integer" if isinstance(declared, sa.Integer) else "null"
            return sa.func.typeof(value).not_in([usual, "null"])
        if isinstance(declared, _ALWAYS_LOAD):
            return None
        if isinstance(declared, sa.Integer | sa.Numeric):
            is_long = sa.func.char_length(sa.cast(value, sa.String)) > FLOAT_DIGITS
            return is_long | (value > sa.literal_column(str(10**FLOAT_DIGITS)))  # So is NaN.
        if isinstance(declared, sa.Date | sa.DateTime):  # PostgreSQL has infinity, and MySQL a day and a month 0.
            if self._dialect not in ("postgresql", "mysql", "mariadb"):  # Others may not read these literals.
                return None
            is_near = value.between(sa.literal_column("'1000-01-01'"), sa.literal_column("'9999-01-01'"))
            return ~is_near | (sa.extract("month", value) * sa.extract("day", value) == 0)
        return value.is_not(None)

    def unfit(self, table: CatalogTable, key: Columns) -> str | None:
        """Why these columns cannot be a table's key in a graph, or None if they can."""
        rows = table.rows
        tests: list[Any] = [rows.c[name].is_(None) for name in key]
        for name in key:
            if self._dialect == "sqlite" or isinstance(table.types[name], sa.String):
                text = sa.cast(rows.c[name], sa.String)
                tests += [text == "", sa.func.char_length(text) > MOST_INDEXED_BYTES // 4]
        if self._count(rows, sa.or_(*tests)):
            return "is empty or overlong in some rows"
        by = [rows.c[name] for name in key]
        repeated = sa.select(sa.literal(1).label("one")).group_by(*by).having(sa.func.count() > 1)
        return "repeats" if self._count(repeated.select_from(rows).subquery()) else None

    def dangling(self, table: CatalogTable, key: ForeignKey) -> int:
        """How many rows refer to a row that is not there."""
        child, parent = table.rows.alias("child"), key.target.rows.alias("parent")
        is_given = [child.c[name].is_not(None) for name in key.columns]
        return self._count(child, *is_given, ~sa.exists().where(matching(key, child, parent)))

    def is_respelled(self, table: CatalogTable, key: ForeignKey) -> bool:
        """Whether a reference matches only by the server's collation, as 'de' does 'DE'."""
        child, parent = table.rows.alias("child"), key.target.rows.alias("parent")
        exact: Any = sa.Text if self._dialect == "postgresql" else sa.LargeBinary
        differs = [
            sa.cast(child.c[ours], exact) != sa.cast(parent.c[theirs], exact)
            for ours, theirs in zip(key.columns, key.referred, strict=True)
            if isinstance(key.target.types[theirs], sa.String | sa.types.NullType)
        ]
        return bool(differs and self._count(child.join(parent, matching(key, child, parent)), sa.or_(*differs)))

    def _count(self, rows: sa.FromClause, *conditions: Any) -> int:
        return self._connection.execute(sa.select(sa.func.count()).select_from(rows).where(*conditions)).scalar_one()


def matching(key: ForeignKey, child: sa.FromClause, parent: sa.FromClause) -> sa.ColumnElement[bool]:
    """The condition of a foreign key. The parent stands first, since SQLite takes the collation from there."""
    return sa.and_(*(parent.c[theirs] == child.c[ours] for ours, theirs in zip(key.columns, key.referred, strict=True)))
