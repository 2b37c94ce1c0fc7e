"""Reads what a database declares: tables, columns, keys and foreign keys."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from sqlalchemy.engine.interfaces import ReflectedForeignKeyConstraint

from graph_etl.errors import UsageError, nearest
from graph_etl.infer.draft import ModelDraft
from graph_etl.sources.sql.connection import MARKS_TABLE

Columns = tuple[str, ...]
_Place = tuple[str | None, str]  # A table's schema and name.
# Each table that inherits, its parent, and whether it only holds a part of that parent's rows. Before PostgreSQL had
# partitions, they were made of tables that add a CHECK and no column.
_HEIRS = """
    SELECT cn.nspname, c.relname, pn.nspname, p.relname, c.relispartition OR (
        NOT c.relhassubclass
        AND NOT EXISTS (SELECT FROM pg_inherits other WHERE other.inhrelid = c.oid AND other.inhparent <> p.oid)
        AND NOT EXISTS (
            SELECT FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attinhcount = 0
        )
        AND EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c' AND coninhcount = 0)
    )
    FROM pg_inherits
    JOIN pg_class c ON c.oid = inhrelid JOIN pg_namespace cn ON cn.oid = c.relnamespace
    JOIN pg_class p ON p.oid = inhparent JOIN pg_namespace pn ON pn.oid = p.relnamespace
    WHERE c.relkind IN ('r', 'p', 'f') ORDER BY 1, 2
"""


@dataclass(eq=False)
class ForeignKey:
    """A foreign key, whose `columns` refer to the `referred` columns of `target`."""

    columns: Columns
    target: CatalogTable
    referred: Columns


@dataclass(eq=False)
class CatalogTable:
    """A table as the catalog declares it. `schema` is None for the connection's default schema.

    A table that `has_heirs` is read without the rows of the tables that inherit from it.
    """

    schema: str | None
    name: str
    types: dict[str, Any]
    primary_key: Columns
    unique: list[Columns]
    foreign_keys: list[ForeignKey] = field(default_factory=list)
    has_heirs: bool = False

    def __str__(self) -> str:
        return qualified(self.schema, self.name)

    @property
    def keys(self) -> list[Columns]:
        """The primary key, and then the unique columns."""
        return list(dict.fromkeys(filter(None, [self.primary_key, *self.unique])))

    @property
    def rows(self) -> sa.FromClause:
        """The table as a SQLAlchemy clause."""
        table = sa.table(self.name, *map(sa.column, self.types), schema=self.schema)
        return sa.select(table).with_hint(table, "ONLY", "postgresql").subquery("own") if self.has_heirs else table


def qualified(schema: str | None, name: str) -> str:
    """A table's name as users write it."""
    return f"{schema}.{name}" if schema else name


def read_catalog(connection: sa.Connection, chosen: Sequence[str], draft: ModelDraft) -> list[CatalogTable]:
    """The tables of the chosen schemas, or else of all that belong to the database."""
    inspector, is_postgres = sa.inspect(connection), connection.dialect.name == "postgresql"
    tables: dict[_Place, CatalogTable] = {}
    declared_keys: dict[_Place, list[ReflectedForeignKeyConstraint]] = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sa.exc.SAWarning)  # Unknown types and indexes on expressions.
        for schema in _schemas(inspector, chosen):
            tables |= {(schema, found.name): found for found in _tables(inspector, schema) if found.name != MARKS_TABLE}
            declared_keys |= inspector.get_multi_foreign_keys(schema)
            stored = inspector.get_materialized_view_names(schema) if is_postgres else []
            for view in inspector.get_view_names(schema) + stored:
                draft.leave_out(qualified(schema, view), "it is a view. To load it, name it as a source, with a key")
    if is_postgres:
        _separate_heirs(connection, inspector, tables, draft)
    for place, table in tables.items():
        for key in declared_keys.get(place, ()):
            _link(
                table,
                key,
                [
                    candidate
                    for candidate in tables.values()
                    if candidate.schema == _own(inspector, key["referred_schema"])
                ],
                draft,
            )
    return list(tables.values())


def _separate_heirs(
    connection: sa.Connection, inspector: sa.Inspector, tables: dict[_Place, CatalogTable], draft: ModelDraft
) -> None:
    """Have each row read once, though PostgreSQL shows it in its own table and in all that this inherits from."""
    heirs: dict[_Place, dict[_Place, bool]] = {}
    for schema, name, parent_schema, parent, is_partition in connection.exec_driver_sql(_HEIRS):
        heirs.setdefault((_own(inspector, parent_schema), parent), {})[_own(inspector, schema), name] = is_partition
    read = dict(tables)
    for place, children in heirs.items():
        if place not in read:
            continue
        read[place].has_heirs = not all(children.values())
        for child in children:
            if read[place].has_heirs and child not in read:
                why = f"it inherits from {read[place]}, and is not among the tables read"
                draft.leave_out(qualified(*child), f"{why}. For another schema, add --schema")
            elif not read[place].has_heirs and child in tables:
                del tables[child]
                draft.leave_out(qualified(*child), "it is a partition, whose rows are read through its parent")


def _own(inspector: sa.Inspector, schema: str | None) -> str | None:
    return None if schema == inspector.default_schema_name else schema


def _schemas(inspector: sa.Inspector, chosen: Sequence[str]) -> list[str | None]:
    known = [name for name in inspector.get_schema_names() if name.lower() not in ("information_schema", "sys")]
    for name in chosen:
        if name not in known:
            raise UsageError(f"The database has no schema {name!r}. {nearest(name, known)}")
    if not chosen and inspector.dialect.name not in ("postgresql", "mssql", "duckdb"):  # Elsewhere: other databases.
        if not inspector.default_schema_name:
            raise UsageError(f"The URL names no database. End it with /NAME. {nearest('', known)}")
        return [None]
    return sorted({_own(inspector, name) for name in chosen or known}, key=lambda name: name or "")


def _tables(inspector: sa.Inspector, schema: str | None) -> Iterator[CatalogTable]:
    primary, indexes = inspector.get_multi_pk_constraint(schema), inspector.get_multi_indexes(schema)
    if inspector.dialect.name == "sqlite":  # Its own indexes are surer than SQLAlchemy's reading of the DDL.
        indexes = inspector.get_multi_indexes(schema, include_auto_indexes=True)
    for place, columns in sorted(inspector.get_multi_columns(schema).items()):
        unique = [
            tuple(map(str, index["column_names"]))
            for index in indexes.get(place, ())
            if index["unique"]
            and None not in index["column_names"]
            and not any(option.endswith("_where") for option in index.get("dialect_options", ()))
        ]
        types = {column["name"]: column["type"] for column in columns}
        yield CatalogTable(
            schema, place[1], types, tuple(primary[place]["constrained_columns"]), sorted(unique, key=len)
        )


def _link(
    table: CatalogTable, key: ReflectedForeignKeyConstraint, tables: list[CatalogTable], draft: ModelDraft
) -> None:
    what = f"The foreign key {table}({', '.join(key['constrained_columns'])})"
    by_name = {candidate.name: candidate for candidate in tables}
    if not (target := by_name.get(_spelled([key["referred_table"]], by_name)[0])):
        missing = qualified(key["referred_schema"], key["referred_table"])
        draft.leave_out(what, f"{missing} is not among the tables read. For another schema, add --schema")
        return
    columns = _spelled(key["constrained_columns"], table.types)
    referred = _spelled(key["referred_columns"], target.types) or target.primary_key
    if len(referred) != len(columns) or not any(
        set(unique) <= set(referred) <= set(target.types) for unique in target.keys
    ):
        draft.leave_out(what, f"it refers to no unique columns of {target}")
    elif not any(
        (known.columns, known.target, known.referred) == (columns, target, referred) for known in table.foreign_keys
    ):
        table.foreign_keys.append(ForeignKey(columns, target, referred))
        table.foreign_keys.sort(key=lambda foreign_key: [list(table.types).index(name) for name in foreign_key.columns])


def _spelled(names: Iterable[str], known: Iterable[str]) -> Columns:
    """Match names to the known ones, ignoring case. SQLite gives a foreign key's names as they were typed."""
    by_folded = {name.casefold(): name for name in known}
    return tuple(name if name in known else by_folded.get(name.casefold(), name) for name in names)
