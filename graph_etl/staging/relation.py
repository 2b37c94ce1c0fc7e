"""Rows in the workspace, as SQL that knows its columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from graph_etl.staging import sql


@dataclass(frozen=True)
class Relation:
    """A table's name or a subquery, either of which can follow FROM. The methods build SQL, and run none.

    >>> rows = Relation("orders", ("id", "total")).where("total > 0").select("id", double="total * 2")
    >>> print(rows, rows.columns)
    (SELECT id, total * 2 AS double FROM (FROM orders WHERE total > 0)) ('id', 'double')
    """

    sql: str
    columns: tuple[str, ...]

    def __str__(self) -> str:
        return self.sql

    def where(self, condition: str) -> Relation:
        """The rows that meet a condition."""
        return self._with(f"WHERE {condition}")

    def limit(self, rows: int, order: str | None = None) -> Relation:
        """At most so many rows: any, or the first in an `order`."""
        return self._with(f"ORDER BY {order} LIMIT {rows}" if order else f"LIMIT {rows}")

    def semi_join(self, other: Relation, on: Iterable[str]) -> Relation:
        """The rows that have a match in another relation."""
        return self._with(f"SEMI JOIN {other} USING ({sql.listed(on)})")

    def anti_join(self, other: Relation, on: Iterable[str]) -> Relation:
        """The rows that have no match in another relation."""
        return self._with(f"ANTI JOIN {other} USING ({sql.listed(on)})")

    def join(self, other: Relation, on: Sequence[str], how: str = "INNER") -> Relation:
        """The matching rows side by side. The two relations share no columns but those of `on`."""
        added = (column for column in other.columns if column not in on)
        return Relation(f"(FROM {self} {how} JOIN {other} USING ({sql.listed(on)}))", (*self.columns, *added))

    def select(self, *names: str, **computed: str) -> Relation:
        """Some of the columns, followed by new ones that SQL expressions give."""
        if unknown := set(names).difference(self.columns):
            raise KeyError(f"{sorted(unknown)} are not among {self.columns}")
        return Relation(f"(SELECT {sql.listed([*names, *_aliased(computed)])} FROM {self})", (*names, *computed))

    def with_columns(self, **computed: str) -> Relation:
        """All columns, of which SQL expressions replace those of the same name and add the others."""
        replaced = {name: computed.pop(name) for name in self.columns if name in computed}
        star = f"* REPLACE ({sql.listed(_aliased(replaced))})" if replaced else "*"
        return Relation(f"(SELECT {sql.listed([star, *_aliased(computed)])} FROM {self})", (*self.columns, *computed))

    def group_by(self, *names: str, **aggregates: str) -> Relation:
        """One row for each combination of some columns' values."""
        selected = sql.listed([*names, *_aliased(aggregates)])
        return Relation(f"(SELECT {selected} FROM {self} GROUP BY {sql.listed(names)})", (*names, *aggregates))

    def first_of_each(self, names: Iterable[str], order: str = "ALL") -> Relation:
        """For each combination of some columns' values, the row that sorts first."""
        return Relation(f"(SELECT DISTINCT ON ({sql.listed(names)}) * FROM {self} ORDER BY {order})", self.columns)

    def _with(self, clause: str) -> Relation:
        return Relation(f"(FROM {self} {clause})", self.columns)


def union(relations: Iterable[Relation]) -> Relation:
    """The rows of one or more relations. A column that a relation lacks is NULL in its rows."""
    first, *others = relations
    if not others:
        return first
    columns = dict.fromkeys(column for relation in (first, *others) for column in relation.columns)
    return Relation(f"({' UNION ALL BY NAME '.join(f'FROM {rows}' for rows in (first, *others))})", tuple(columns))


def _aliased(expressions: dict[str, str]) -> list[str]:
    return [f"{expression} AS {name}" for name, expression in expressions.items()]
