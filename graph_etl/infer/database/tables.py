"""Decides what each table of a database becomes."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from graph_etl.errors import GraphEtlError
from graph_etl.infer.arranging import arrange
from graph_etl.infer.database.address import Address
from graph_etl.infer.database.catalog import Columns, Declared, ForeignKey, read_catalog
from graph_etl.infer.database.checks import Checks
from graph_etl.infer.database.queries import Reading
from graph_etl.infer.database.sources import Sources
from graph_etl.infer.draft import SECRET, Draft, Item, Reference, Table
from graph_etl.infer.names import KEY_WORDS, Namer, is_id, looks_secret, stem, thing, words
from graph_etl.infer.probing import probe
from graph_etl.sources.sql.connection import connect, database_url
from graph_etl.staging.messages import plural


def draft_database(address: Address, schemas: Sequence[str] = ()) -> Draft:
    """The model for a database, or for some of its schemas."""
    heading = f"Written by graph-etl init from the database {address.name}. It is yours to edit and rename."
    draft = Draft(heading, databases={address.name: Item(dict(address.entry))}, first_step=address.first_step)
    model = probe("any", {"table": f"{address.name}.any"}, (), {address.name: {"url": address.url}}).model
    timeout = model.file.databases[address.name].timeout
    with connect(database_url(model, address.name), address.name, timeout=timeout) as connection:
        tables = _Tables(Checks(connection), Sources(address, connection.dialect, draft), draft)
        arrange(draft, tables.decide(read_catalog(connection, schemas, draft)))
    if not draft.nodes:
        raise GraphEtlError(" ".join([f"The database {address.name} has no table to load.", *draft.left_out[:5]]))
    return draft


class _Tables:
    def __init__(self, checks: Checks, sources: Sources, draft: Draft) -> None:
        self._checks, self._sources, self._draft = checks, sources, draft
        self._readings: dict[Declared, Reading] = {}
        self._tables: dict[Declared, Table] = {}

    def decide(self, catalog: list[Declared]) -> list[Table]:
        for declared in catalog:
            if why := self._checks.unreadable(declared) if declared.types else "it has no columns":
                self._draft.leave_out(str(declared), why)
            else:
                columns = list(self._usable(declared))
                self._readings[declared] = self._sources.reading(
                    declared, columns, self._checks.doubtful(declared, columns)
                )
        for declared in self._readings:
            for key in [key for key in declared.foreign_keys if key.target not in self._readings]:
                declared.foreign_keys.remove(key)
                self._draft.leave_out(f"The foreign key {_shown(declared, key.columns)}", f"{key.target} is left out")
        referred = {key.target for declared in self._readings for key in declared.foreign_keys}
        for declared, reading in self._readings.items():
            table = self._tables[declared] = Table(declared.name, "", schema=declared.schema)
            if declared in referred or not self._as_join(reading, table):
                self._as_nodes(reading, table)
        for declared, table in self._tables.items():
            self._link(self._readings[declared], table)
        return list(self._tables.values())

    def _usable(self, table: Declared) -> Iterator[str]:
        copies = {
            ours
            for key in table.foreign_keys
            for ours, theirs in zip(key.columns, key.referred, strict=True)
            if _is_secret(theirs, key.target.types[theirs])
        }
        for name, declared in table.types.items():
            if name in copies or _is_secret(name, declared):
                self._draft.leave_out(f"{table}.{name}", SECRET)
            elif not name.strip() or (name != name.strip() and [*map(str.strip, table.types)].count(name.strip()) > 1):
                self._draft.leave_out(f"{table}.{name!r}", "only spaces set its name apart. Rename it in a `query`")
            else:
                yield name

    def _as_join(self, reading: Reading, table: Table) -> bool:
        """Whether two foreign keys identify a row, with at most the rest of its primary key."""
        declared = reading.table
        if len(declared.foreign_keys) != 2:
            return False
        first, second = (set(key.columns) for key in declared.foreign_keys)
        ends = first | second
        keys = [key for key in declared.keys if set(key) == ends or (key == declared.primary_key and set(key) > ends)]
        if not declared.keys:
            keys = [tuple(name for name in declared.types if name in ends)]
        key = next(
            (key for key in keys if set(key) <= set(reading.columns) and not self._checks.unfit(declared, key)), None
        )
        if first <= second or second <= first or not key:
            return False
        table.is_join, table.key = True, tuple(name for name in key if name not in ends)
        table.notes.append(f"{declared} is a join table: ({', '.join(key)}) identifies a row.")
        return True

    def _as_nodes(self, reading: Reading, table: Table) -> None:
        declared = reading.table
        named_like_one = [(name,) for name in reading.columns if is_id(name) and stem(name) in ((), thing(table.name))]
        if not declared.primary_key:
            table.notes.append(f"{declared} has no primary key.")
        for key in dict.fromkeys([*declared.keys, *named_like_one]):
            why = self._checks.unfit(declared, key) if set(key) <= set(reading.columns) else "is left out"
            if not why:
                table.key = reading.key = key
                if key != declared.primary_key:
                    table.notes.append(f"Its key here is ({', '.join(key)}), which is filled and unique in every row.")
                return
            if key == declared.primary_key:
                table.notes.append(f"The primary key {_shown(declared, key)} {why}.")
        reading.number = Namer(declared.types).name("row_number")
        table.key = reading.key = (reading.number,)
        table.notes.append(
            "Its rows are numbered in sorted order, so that each becomes a node. "
            "The numbers shift when rows change: give it a real key before you load it regularly."
        )

    def _link(self, reading: Reading, table: Table) -> None:
        declared, joins, used = reading.table, dict[ForeignKey, Reading](), set(table.key)
        for key in declared.foreign_keys:
            reference, needs_join = self._reference(reading, key)
            table.references.append(reference)
            if needs_join:
                joins[key] = self._readings[key.target]
            if not reference.is_dangling or (table.is_join and not needs_join):  # Else the value would be lost.
                used.update(key.columns)
        table.properties = [name for name in reading.columns if name not in used]
        references = dict(zip(declared.foreign_keys, table.references, strict=True))
        table.source, columns = self._sources.for_table(reading, joins if table.is_join else {})
        for key, target in {} if table.is_join else joins.items():
            references[key].source, found = self._sources.for_reference(reading, key, target)
            columns |= found
        for key, names in columns.items():
            references[key].columns, references[key].is_dangling = names, False

    def _reference(self, reading: Reading, key: ForeignKey) -> tuple[Reference, bool]:
        """A foreign key as a reference, and whether only a join can find the key of its target."""
        declared, target = reading.table, self._readings[key.target]
        by_referred = dict(zip(key.referred, key.columns, strict=True))
        note = f"{_shown(declared, key.columns)} refers to {_shown(key.target, key.referred)}."
        dangling = self._checks.dangling(declared, key)
        is_unlike = any(
            ours in reading.as_text or _type_family(declared.types[ours]) != _type_family(key.target.types[theirs])
            for theirs, ours in by_referred.items()
        )
        needs_join = (
            set(key.referred) != set(target.key)
            or not set(key.columns) <= set(reading.columns)
            or bool(dangling and is_unlike)
            or self._checks.is_respelled(declared, key)
        )
        if dangling:
            fate = "get no relationship" if needs_join else "are skipped, and listed in the rejects file"
            note += f" References to a row that is not there ({plural(dangling, 'row')}) {fate}."
        columns = key.columns if needs_join else tuple(by_referred[name] for name in target.key)
        return Reference(columns, self._tables[key.target], _role(key), note, bool(dangling)), needs_join


def _role(key: ForeignKey) -> tuple[str, ...]:
    """What the column's name says beyond that of the column that it refers to."""
    for ours, theirs in zip(key.columns, key.referred, strict=True):
        if (found := words(ours)) != (referred := words(theirs)):
            is_attribute = not {*KEY_WORDS, *thing(key.target.name)} & set(referred)  # As `email` in `guest_email`.
            return found[: -len(referred)] if is_attribute and found[-len(referred) :] == referred else stem(ours)
    return ()


def _is_secret(name: str, declared: Any) -> bool:
    is_number = isinstance(declared, sa.Integer | sa.Numeric | sa.Float)
    return looks_secret(name, is_number=is_number) and not isinstance(declared, sa.Boolean | sa.Date | sa.DateTime)


def _shown(table: Declared, columns: Columns) -> str:
    return f"{table}({', '.join(columns)})"


def _type_family(sql_type: object) -> type | None:
    """The most general of a SQL type's classes, such as Integer for BIGINT, or String for TEXT."""
    general = (base for base in reversed(type(sql_type).__mro__) if sa.types.TypeEngine in base.__bases__)
    return sa.Enum if isinstance(sql_type, sa.Enum) else next(general, None)
