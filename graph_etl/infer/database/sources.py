"""Writes the source for a database table: the table's name where that is enough, else a query."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from graph_etl.errors import GraphEtlError
from graph_etl.infer.database.address import Address
from graph_etl.infer.database.catalog import CatalogTable, Columns, ForeignKey
from graph_etl.infer.database.checks import matching
from graph_etl.infer.draft import DraftItem, ModelDraft, first_sentence
from graph_etl.infer.names import Namer, source_name
from graph_etl.sources.reader import probe
from graph_etl.sources.sql.session import source_type
from graph_etl.sources.typed import TypedSource

_ORDERED = (sa.String, sa.Integer, sa.Numeric, sa.Float, sa.Boolean, sa.Date, sa.DateTime, sa.Time, sa.Uuid)
SourceAndAliases = tuple[str, dict[ForeignKey, Columns]]


@dataclass(eq=False)
class ReadPlan:
    """How a table is to be read.

    `as_text` has the columns that load only as text, with the cause, and `cast` those of them that the server
    has to convert. `number` names the surrogate key of a table that has no key.
    """

    table: CatalogTable
    columns: list[str]
    key: Columns = ()
    number: str | None = None
    as_text: dict[str, str] = field(default_factory=dict)
    cast: set[str] = field(default_factory=set)

    def rows(self, alias: str) -> sa.FromClause:
        """The table under an alias, with its surrogate key if it needs one."""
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
        """A column's expression, which gives the same values as a `table` source would."""
        if column in self.cast:
            return sa.cast(rows.c[column], sa.String)
        is_padded = isinstance(self.table.types.get(column), sa.CHAR | sa.NCHAR)
        return sa.func.rtrim(rows.c[column]) if is_padded else rows.c[column]


def query(
    dialect: sa.Dialect, plan: ReadPlan, columns: Sequence[str], joins: Mapping[ForeignKey, ReadPlan]
) -> tuple[str, dict[ForeignKey, Columns]]:
    """SQL for some columns and for the keys of the rows that `joins` refer to. Also gives those keys' aliases."""
    rows = joined = plan.rows("t")
    selected = {name: plan.value(rows, name) for name in columns}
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


class SourceDrafter:
    """Adds the sources of a database's tables to a draft. A table that loads as it is needs no entry."""

    def __init__(self, address: Address, dialect: sa.Dialect, draft: ModelDraft) -> None:
        self._address, self._dialect, self._draft = address, dialect, draft
        self._namer = Namer()

    def plan(self, table: CatalogTable, columns: list[str], doubtful: Sequence[str]) -> ReadPlan:
        """Plan how to read these columns so that no row is invalid. Only the `doubtful` columns are tried."""
        plan = ReadPlan(table, columns)
        plan.as_text = self._invalid_columns(plan, doubtful)
        plan.cast = set(self._invalid_columns(plan, list(plan.as_text)))
        for name, why in self._invalid_columns(plan, sorted(plan.cast)).items():
            self._draft.leave_out(f"{table}.{name}", f"it cannot be read, even as text. {why}")
            plan.columns.remove(name)
            plan.cast.remove(name)
        return plan

    def for_table(self, plan: ReadPlan, joins: Mapping[ForeignKey, ReadPlan]) -> SourceAndAliases:
        """The name of the source for a table's rows, and its columns for the keys that `joins` find."""
        columns = [*filter(None, [plan.number]), *plan.columns]
        content, names = self._content(plan, columns, joins)
        if list(content) == ["table"]:
            return content["table"], names
        return self._add(plan, str(plan.table), content, bool(joins)), names

    def for_reference(self, plan: ReadPlan, key: ForeignKey, target: ReadPlan) -> SourceAndAliases:
        """The name of a source that pairs each row's key with its target's key, and its columns for the latter."""
        content, names = self._content(plan, plan.key, {key: target})
        return self._add(plan, f"{plan.table} {key.columns[0]}", content, has_joins=True), names

    def _add(self, plan: ReadPlan, name: str, content: dict[str, Any], has_joins: bool) -> str:
        name = self._namer.name(source_name(name))
        remarks = {column: f"as text, since {why}" for column, why in plan.as_text.items()}
        notes = ["The reference does not hold the label's key as it is, so a join looks that up."] * has_joins
        notes += ["ONLY leaves out the rows of the tables that inherit from this one."] * plan.table.has_heirs
        self._draft.sources[name] = DraftItem(content, notes, remarks)
        return name

    def _invalid_columns(self, plan: ReadPlan, columns: Sequence[str]) -> dict[str, str]:
        """Read these columns as a load would. For each column that has an invalid value, give the cause."""
        if not columns:
            return {}
        request = probe("rows", self._content(plan, columns, {})[0], columns, self._address.databases)
        causes: dict[str, str] = {}
        try:
            for fault in (row.faults[0] for rows in TypedSource(request).batches() for row in rows.invalid.values()):
                causes.setdefault(str(fault.column), first_sentence(fault.cause))
        except GraphEtlError as error:
            if len(columns) == 1:
                return {columns[0]: first_sentence(str(error))}
            return {name: why for column in columns for name, why in self._invalid_columns(plan, [column]).items()}
        # Only each row's first fault was taken.
        return causes and causes | self._invalid_columns(plan, [name for name in columns if name not in causes])

    def _content(
        self, plan: ReadPlan, columns: Sequence[str], joins: Mapping[ForeignKey, ReadPlan]
    ) -> tuple[dict[str, Any], dict[ForeignKey, Columns]]:
        types = {name: "string" for name in columns if name in plan.as_text}
        content: dict[str, Any] = {"table": f"{self._address.name}.{plan.table}"}
        names: dict[ForeignKey, Columns] = {}
        # With a dot in a name, `database.schema.table` cannot say which table it is.
        if joins or plan.number or plan.cast or plan.table.has_heirs or "." in f"{plan.table.schema}{plan.table.name}":
            text, names = query(self._dialect, plan, columns, joins)
            content = {"database": self._address.name, "query": text}
            types = {name: own for name in columns if (own := _own_type(plan.table.types.get(name)))} | types
            for key, target in joins.items():
                pairs = zip(names[key], target.key, strict=True)
                types |= {alias: "string" for alias, name in pairs if name in target.as_text}
        return content | ({"columns": types} if types else {}), names


def _own_type(declared: Any) -> str | None:
    """The type that a table declares, if a query's result may not show it."""
    ours = source_type(declared)
    is_whole_decimal = ours == "integer" and isinstance(declared, sa.Numeric)
    return ours if is_whole_decimal or ours in ("boolean", "date", "datetime") else None
