"""Writes the source for a database table: the table's name where that is enough, else a query."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from graph_etl.errors import GraphEtlError
from graph_etl.infer.database.address import Address
from graph_etl.infer.database.catalog import Columns, Declared, ForeignKey
from graph_etl.infer.database.checks import matching
from graph_etl.infer.draft import Draft, Item
from graph_etl.infer.names import Namer, source_name
from graph_etl.infer.probing import first_sentence, probe
from graph_etl.sources.typed import TypedSource

_ORDERED = (sa.String, sa.Integer, sa.Numeric, sa.Float, sa.Boolean, sa.Date, sa.DateTime, sa.Time, sa.Uuid)
Found = tuple[str, dict[ForeignKey, Columns]]
# A query's result may not show these types, though its table declares them.
_DECLARED: list[tuple[Any, str]] = [(sa.Boolean, "boolean"), (sa.DateTime, "datetime"), (sa.Date, "date")]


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


class Sources:
    """A table that loads as it is needs no entry under `sources`."""

    def __init__(self, address: Address, dialect: sa.Dialect, draft: Draft) -> None:
        self._address, self._dialect, self._draft = address, dialect, draft
        self._namer = Namer()

    def reading(self, table: Declared, columns: list[str], doubtful: Sequence[str]) -> Reading:
        """How these columns of a table can be read with no row refused. Only the `doubtful` ones are tried."""
        reading = Reading(table, columns)
        reading.as_text = self._invalid_columns(reading, doubtful)
        reading.cast = set(self._invalid_columns(reading, list(reading.as_text)))
        for name, why in self._invalid_columns(reading, sorted(reading.cast)).items():
            self._draft.leave_out(f"{table}.{name}", f"it cannot be read, even as text. {why}")
            reading.columns.remove(name)
            reading.cast.remove(name)
        return reading

    def for_table(self, reading: Reading, joins: Mapping[ForeignKey, Reading]) -> Found:
        """The name of the source for a table's rows, and its columns for the keys that `joins` find."""
        columns = [*filter(None, [reading.number]), *reading.columns]
        content, names = self._content(reading, columns, joins)
        if list(content) == ["table"]:
            return content["table"], names
        return self._add(reading, str(reading.table), content, bool(joins)), names

    def for_reference(self, reading: Reading, key: ForeignKey, target: Reading) -> Found:
        """The same for a source that pairs the key of each row with that of the row that it refers to."""
        content, names = self._content(reading, reading.key, {key: target})
        return self._add(reading, f"{reading.table} {key.columns[0]}", content, has_joins=True), names

    def _add(self, reading: Reading, name: str, content: dict[str, Any], has_joins: bool) -> str:
        name = self._namer.name(source_name(name))
        remarks = {column: f"as text, since {why}" for column, why in reading.as_text.items()}
        notes = ["The reference does not hold the label's key as it is, so a join looks that up."] * has_joins
        self._draft.sources[name] = Item(content, notes, remarks)
        return name

    def _invalid_columns(self, reading: Reading, columns: Sequence[str]) -> dict[str, str]:
        """Read these columns as a load would. For each column that has an invalid value, give the cause."""
        if not columns:
            return {}
        request = probe("rows", self._content(reading, columns, {})[0], columns, self._address.databases)
        causes: dict[str, str] = {}
        try:
            for fault in (row.faults[0] for rows in TypedSource(request).batches() for row in rows.invalid.values()):
                causes.setdefault(str(fault.column), first_sentence(fault.cause))
        except GraphEtlError as error:
            if len(columns) == 1:
                return {columns[0]: first_sentence(str(error))}
            return {name: why for column in columns for name, why in self._invalid_columns(reading, [column]).items()}
        # Only each row's first fault was taken.
        return causes and causes | self._invalid_columns(reading, [name for name in columns if name not in causes])

    def _content(
        self, reading: Reading, columns: Sequence[str], joins: Mapping[ForeignKey, Reading]
    ) -> tuple[dict[str, Any], dict[ForeignKey, Columns]]:
        types = {name: "string" for name in columns if name in reading.as_text}
        content: dict[str, Any] = {"table": f"{self._address.name}.{reading.table}"}
        names: dict[ForeignKey, Columns] = {}
        if joins or reading.number or reading.cast or not reading.has_plain_name:
            text, names = query(self._dialect, reading, columns, joins)
            content = {"database": self._address.name, "query": text}
            types = {name: own for name in columns if (own := _own_type(reading.table.types.get(name)))} | types
            for key, target in joins.items():
                pairs = zip(names[key], target.key, strict=True)
                types |= {alias: "string" for alias, name in pairs if name in target.as_text}
        return content | ({"columns": types} if types else {}), names


def _own_type(declared: Any) -> str | None:
    if isinstance(declared, sa.Numeric) and declared.scale == 0:
        return "integer"
    return next((ours for theirs, ours in _DECLARED if isinstance(declared, theirs)), None)
