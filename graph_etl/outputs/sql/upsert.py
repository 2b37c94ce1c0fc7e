"""An upsert that needs no constraint on the table, and leaves alone the rows that are as they should be."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa

from graph_etl.errors import GraphEtlError
from graph_etl.graph.entities import Field
from graph_etl.outputs.rows import OutputRows
from graph_etl.outputs.sql.dialects import Dialect
from graph_etl.outputs.sql.schema import Destination, add_columns, batches, count, destination, plain, untyped
from graph_etl.staging.outcome import SAMPLES, Sample
from graph_etl.values.convert import short_repr


class Upsert:
    """Compares and merges `stage`, a temporary table with the target's own types, into the target.

    `fields` are those outside the key.
    """

    def __init__(
        self, connection: sa.Connection, dialect: Dialect, target: Destination, rows: OutputRows, stage: sa.Table
    ) -> None:
        self._connection, self._dialect, self._table, self._key = connection, dialect, target.table, rows.key
        self.fields, self._missing = [field for field in rows.fields if field not in rows.key], target.missing
        self.stage = stage
        self._same = sa.and_(*(self._table.c[field.column] == self.stage.c[field.column] for field in rows.key))
        self._values = {field.column: self.stage.c[field.column] for field in self.fields}
        missing = {field.column for field in target.missing}
        changes = (
            new.is_not(None) if name in missing else dialect.differs(self._table.c[name], new)
            for name, new in self._values.items()
        )
        self._differs = sa.or_(sa.false(), *changes)

    def compare(self) -> dict[str, int]:
        """The numbers of staged rows that would be created, updated and left unchanged."""
        self._check_keys()
        total, matched = (
            count(self._connection, self.stage, *conditions) for conditions in ([], [sa.exists().where(self._same)])
        )
        updated = matched and count(self._connection, self.stage, sa.exists().where(self._same, self._differs))
        return {"created": total - matched, "updated": updated, "unchanged": matched - updated}

    def is_empty(self, field: Field) -> bool:
        """Whether the table holds no value of a field."""
        filled = sa.exists().where(self._table.c[field.column].is_not(None))
        return field in self._missing or not self._connection.scalar(sa.select(filled))

    def overwrites(self, field: Field) -> bool:
        """Whether a value that the table holds of a field would change."""
        old, new = self._table.c[field.column], self.stage.c[field.column]
        changed = sa.exists().where(self._same, old.is_not(None), self._dialect.differs(old, new))
        return bool(self._connection.scalar(sa.select(changed)))

    def disagreement(self, rows: OutputRows) -> str | None:
        """A column and a row to which another upsert's rows give a different value, if there is one."""
        target = destination(self._connection, self._dialect, self._table.schema, self._table.name, rows)
        stage = temporary_table(self._connection, self._dialect, target, rows, lambda _: None)
        theirs = {field.name.casefold(): stage.c[field.column] for field in rows.fields}
        key = [self.stage.c[field.column] for field in self._key]
        same = [self.stage.c[field.column] == theirs[field.name.casefold()] for field in self._key]
        shared = [field for field in self.fields if field.name.casefold() in theirs]
        for field in shared:
            differs = self._dialect.differs(self.stage.c[field.column], theirs[field.name.casefold()])
            if row := self._connection.execute(sa.select(*key).where(*same, differs).limit(1)).first():
                return f"{field.name} of the row with {self._described(row)}"
        return None

    def samples(self, counts: dict[str, int]) -> list[Sample]:
        """A few of the changes that `compare` found."""
        key, values = ([self.stage.c[field.column] for field in fields] for fields in (self._key, self.fields))
        old = [sa.null() if field in self._missing else self._table.c[field.column] for field in self.fields]
        queries = {
            "created": sa.select(*key, *values).where(~sa.exists().where(self._same)),
            "updated": sa.select(*key, *values, *old).where(self._same, self._differs),
        }
        found, names = [], [field.name for field in self.fields]
        for change in filter(counts.get, queries):
            for row in self._connection.execute(queries[change].limit(SAMPLES)):
                new, held = (dict(zip(names, row[at:], strict=False)) for at in (len(key), len(key) + len(names)))
                differing = {name: value for name, value in new.items() if value != held.get(name)}
                before = {name: held[name] for name in differing if held}
                found.append(Sample(change, self._described(row[: len(key)]), before, differing))
        return found

    def write(self, counts: dict[str, int]) -> None:
        """Make the changes that `compare` found, once the table has all columns."""
        if counts["updated"]:
            self._connection.execute(self._table.update().values(self._values).where(self._same, self._differs))
        if counts["created"]:
            new = self.stage.select().where(~sa.exists().where(self._same))
            self._connection.execute(self._table.insert().from_select(list(self._table.c), new))

    def _check_keys(self) -> None:
        key = [self.stage.c[field.column] for field in self._key]
        if duplicate := self._repeated(key, self.stage):
            alike = sa.select(*key).where(
                *(column == plain(value) for column, value in zip(key, duplicate, strict=True))
            )
            spellings = dict.fromkeys(map(self._described, self._connection.execute(alike.limit(2))))
            raise GraphEtlError(
                f"Rows with different keys would become one row of the table {self._table.name}, which reads them as "
                f"{' and '.join(spellings)}: it ignores case, accents or trailing spaces there, or keeps fewer digits. "
                "This asset wrote nothing. Give the table's key an exact type or collation, or drop the table to have "
                "it made anew."
            )
        key = [self._table.c[field.column] for field in self._key]
        if duplicate := self._repeated(key, self._table.join(self.stage, self._same)):
            raise GraphEtlError(
                f"The table {self._table.name} has several rows with {self._described(duplicate)}. "
                "This asset wrote nothing. Delete the extra rows, or choose a `key` that tells them apart."
            )

    def _repeated(self, key: list[sa.Column[Any]], rows: sa.FromClause) -> Sequence[object] | None:
        query = sa.select(*key).select_from(rows).group_by(*key).having(sa.func.count() > 1)
        return self._connection.execute(query.limit(1)).first()

    def _described(self, key: Sequence[object]) -> str:
        values = (short_repr(part) if isinstance(part, str) else part for part in key)
        return ", ".join(f"{field.name} {value}" for field, value in zip(self._key, values, strict=True))


def temporary_table(
    connection: sa.Connection, dialect: Dialect, target: Destination, rows: OutputRows, advance: Callable[[int], None]
) -> sa.Table:
    """Copy an output's rows into a temporary table that has the target's column types."""
    name = f"_graph_etl_incoming_{uuid.uuid4().hex}"
    held = (target.table.c[field.column].label(field.column) for field in rows.fields if field not in target.missing)
    nothing = sa.select(*held).where(sa.false()).compile(connection)
    connection.exec_driver_sql(f"CREATE TEMPORARY TABLE {name} {dialect.temporary_options} AS {nothing}")
    stage = untyped(name, None, {field: field.column for field in rows.fields})
    add_columns(connection, stage, target.missing)
    dialect.insert(connection, stage, batches(dialect, rows, advance))
    return stage
