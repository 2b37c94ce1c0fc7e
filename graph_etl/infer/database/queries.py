"""The source for a table: its name where that is enough, else a query."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from graph_etl.infer.database.catalog import Columns, Declared, ForeignKey
from graph_etl.infer.database.checks import matching
from graph_etl.infer.names import Namer

_ORDERED = (sa.String, sa.Integer, sa.Numeric, sa.Float, sa.Boolean, sa.Date, sa.DateTime, sa.Time, sa.Uuid)


@dataclass(eq=False)
class Reading:
    """How a table is read.

    `as_text` has the columns that load only as text, with the reason, and `cast` those of them that the server
    has to convert. `number` names the made-up key of a table that has none.
    """

    table: Declared
    columns: list[str]
    key: Columns = ()
    number: str | None = None
    as_text: dict[str, str] = field(default_factory=dict)
    cast: set[str] = field(default_factory=set)

    @property
    def has_plain_name(self) -> bool:
        """Whether `database.schema.table` can say which table it is."""
        return "." not in f"{self.table.schema}{self.table.name}"

    def rows(self, alias: str) -> sa.FromClause:
        """The table, with its made-up key."""
        rows = self.table.rows
        if not self.number:
            return rows.alias(alias)
        # Each query must give a row the same number, so only rows that are alike in every way may tie.
        names = dict.fromkeys([*self.table.primary_key, *self.table.types])
        order = [
            rows.c[n] if isinstance(self.table.types[n], _ORDERED) else sa.cast(rows.c[n], sa.String) for n in names
        ]
        return sa.select(rows, sa.func.row_number().over(order_by=order).label(self.number)).subquery(alias)

    def value(self, rows: sa.FromClause, column: str) -> sa.ColumnElement[Any]:
        """A column as reading the table would give it."""
        if column in self.cast:
            return sa.cast(rows.c[column], sa.String)
        is_padded = isinstance(self.table.types.get(column), sa.CHAR | sa.NCHAR)
        return sa.func.rtrim(rows.c[column]) if is_padded else rows.c[column]


def query(
    dialect: sa.Dialect, reading: Reading, columns: Sequence[str], joins: Mapping[ForeignKey, Reading]
) -> tuple[str, dict[ForeignKey, Columns]]:
    """SQL for some columns and for the keys of the rows that `joins` refer to, and the names that it gives those."""
    rows = joined = reading.rows("t")
    selected = {name: reading.value(rows, name) for name in columns}
    namer, names = Namer(columns), {}
    for number, (key, target) in enumerate(joins.items(), 1):
        parent = target.rows(f"t{number}")
        joined = joined.outerjoin(parent, matching(key, rows, parent))
        names[key] = tuple(namer.name(f"{target.table.name}_{name}"[:50].strip()) for name in target.key)
        selected |= {alias: target.value(parent, name) for alias, name in zip(names[key], target.key, strict=True)}
    labelled = [value if value is rows.c.get(name) else value.label(name) for name, value in selected.items()]
    text = str(sa.select(*labelled).select_from(joined).compile(dialect=dialect))
    # A load sends the query with no parameters, so the driver will not undo the doubling.
    text = text.replace("%%", "%") if dialect.paramstyle in ("format", "pyformat") else text
    return text.replace(" \nFROM ", "\nFROM "), names
