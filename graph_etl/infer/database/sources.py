"""Adds to a draft the sources that a database's tables need."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from graph_etl.infer.database.address import Address
from graph_etl.infer.database.catalog import Columns, Declared, ForeignKey
from graph_etl.infer.database.queries import Reading, query
from graph_etl.infer.database.values import refused
from graph_etl.infer.draft import Draft, Item
from graph_etl.infer.names import Namer, source_name

Found = tuple[str, dict[ForeignKey, Columns]]
# A query's result may not show these types, though its table declares them.
_DECLARED: list[tuple[Any, str]] = [(sa.Boolean, "boolean"), (sa.DateTime, "datetime"), (sa.Date, "date")]


class Sources:
    """A table that loads as it is needs no entry under `sources`."""

    def __init__(self, address: Address, dialect: sa.Dialect, draft: Draft) -> None:
        self._address, self._dialect, self._draft = address, dialect, draft
        self._namer = Namer()

    def reading(self, table: Declared, columns: list[str], doubtful: Sequence[str]) -> Reading:
        """How these columns of a table can be read with no row refused. Only the `doubtful` ones are tried."""
        reading = Reading(table, columns)
        reading.as_text = self._refused(reading, doubtful)
        reading.cast = set(self._refused(reading, list(reading.as_text)))
        for name, why in self._refused(reading, sorted(reading.cast)).items():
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

    def _refused(self, reading: Reading, columns: Sequence[str]) -> dict[str, str]:
        return refused(self._address, lambda some: self._content(reading, some, {})[0], columns)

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
