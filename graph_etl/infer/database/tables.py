"""Drafts the model for a database, by deciding which tables become nodes and which become relationships."""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from graph_etl.errors import GraphEtlError
from graph_etl.infer.arranging import arrange
from graph_etl.infer.database.address import Address
from graph_etl.infer.database.catalog import CatalogTable, Columns, ForeignKey, read_catalog
from graph_etl.infer.database.checks import RowChecks
from graph_etl.infer.database.sources import ReadPlan, SourceDrafter
from graph_etl.infer.draft import SECRET, DraftItem, ModelDraft, Reference, Table
from graph_etl.infer.names import KEY_WORDS, Namer, is_id, looks_secret, singular, stem, words
from graph_etl.sources.reader import probe
from graph_etl.sources.sql.connection import connect, database_url
from graph_etl.staging.messages import plural


def draft_database(address: Address, schemas: Sequence[str] = ()) -> ModelDraft:
    """The model for a database, or for some of its schemas."""
    heading = f"Written by graph-etl init from the database {address.name}. It is yours to edit and rename."
    draft = ModelDraft(heading, databases={address.name: DraftItem(dict(address.entry))}, first_step=address.first_step)
    request = probe("any", {"table": f"{address.name}.any"}, (), address.databases)
    timeout = address.databases[address.name].timeout
    with connect(database_url(request, address.name), address.name, timeout=timeout) as connection:
        tables = _TableClassifier(RowChecks(connection), SourceDrafter(address, connection.dialect, draft), draft)
        arrange(draft, tables.decide(read_catalog(connection, schemas, draft)))
    if not draft.nodes:
        raise GraphEtlError(" ".join([f"The database {address.name} has no table to load.", *draft.left_out[:5]]))
    return draft


class _TableClassifier:
    def __init__(self, checks: RowChecks, sources: SourceDrafter, draft: ModelDraft) -> None:
        self._checks, self._sources, self._draft = checks, sources, draft
        self._plans: dict[CatalogTable, ReadPlan] = {}
        self._tables: dict[CatalogTable, Table] = {}

    def decide(self, catalog: list[CatalogTable]) -> list[Table]:
        for declared in catalog:
            if why := self._checks.unreadable(declared) if declared.types else "it has no columns":
                self._draft.leave_out(str(declared), why)
            else:
                columns = list(self._usable(declared))
                self._plans[declared] = self._sources.plan(declared, columns, self._checks.doubtful(declared, columns))
        for declared in self._plans:
            for key in [key for key in declared.foreign_keys if key.target not in self._plans]:
                declared.foreign_keys.remove(key)
                self._draft.leave_out(
                    f"The foreign key {_describe_columns(declared, key.columns)}", f"{key.target} is left out"
                )
        referred = {key.target for declared in self._plans for key in declared.foreign_keys}
        for declared, plan in self._plans.items():
            table = self._tables[declared] = Table(declared.name, "", schema=declared.schema)
            if declared in referred or not self._as_join(plan, table):
                self._as_nodes(plan, table)
        for declared, table in self._tables.items():
            self._link(self._plans[declared], table)
        return list(self._tables.values())

    def _usable(self, table: CatalogTable) -> Iterator[str]:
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

    def _as_join(self, plan: ReadPlan, table: Table) -> bool:
        """Make a table a join table, if two foreign keys and at most the rest of its primary key identify a row."""
        declared = plan.table
        if len(declared.foreign_keys) != 2:
            return False
        first, second = (set(key.columns) for key in declared.foreign_keys)
        ends = first | second
        keys = [key for key in declared.keys if set(key) == ends or (key == declared.primary_key and set(key) > ends)]
        if not declared.keys:
            keys = [tuple(name for name in declared.types if name in ends)]
        key = next(
            (key for key in keys if set(key) <= set(plan.columns) and not self._checks.unfit(declared, key)), None
        )
        if first <= second or second <= first or not key:
            return False
        table.is_join, table.key = True, tuple(name for name in key if name not in ends)
        table.notes.append(f"{declared} is a join table: ({', '.join(key)}) identifies a row.")
        return True

    def _as_nodes(self, plan: ReadPlan, table: Table) -> None:
        declared = plan.table
        named_like_one = [(name,) for name in plan.columns if is_id(name) and stem(name) in ((), singular(table.name))]
        if not declared.primary_key:
            table.notes.append(f"{declared} has no primary key.")
        for key in dict.fromkeys([*declared.keys, *named_like_one]):
            why = self._checks.unfit(declared, key) if set(key) <= set(plan.columns) else "is left out"
            if not why:
                table.key = plan.key = key
                if key != declared.primary_key:
                    table.notes.append(f"Its key here is ({', '.join(key)}), which is filled and unique in every row.")
                return
            if key == declared.primary_key:
                table.notes.append(f"The primary key {_describe_columns(declared, key)} {why}.")
        plan.number = Namer(declared.types).name("row_number")
        table.key = plan.key = (plan.number,)
        table.notes.append(
            "Its rows are numbered in sorted order, so that each becomes a node. "
            "The numbers shift when rows change: give it a real key before you load it regularly."
        )

    def _link(self, plan: ReadPlan, table: Table) -> None:
        declared, joins, used = plan.table, dict[ForeignKey, ReadPlan](), set(table.key)
        for key in declared.foreign_keys:
            reference, needs_join = self._reference(plan, key)
            table.references.append(reference)
            if needs_join:
                joins[key] = self._plans[key.target]
            if not reference.is_dangling or (table.is_join and not needs_join):  # Else the value would be lost.
                used.update(key.columns)
        table.properties = [name for name in plan.columns if name not in used]
        references = dict(zip(declared.foreign_keys, table.references, strict=True))
        table.source, columns = self._sources.for_table(plan, joins if table.is_join else {})
        for key, target in {} if table.is_join else joins.items():
            references[key].source, found = self._sources.for_reference(plan, key, target)
            columns |= found
        for key, names in columns.items():
            references[key].columns, references[key].is_dangling = names, False

    def _reference(self, plan: ReadPlan, key: ForeignKey) -> tuple[Reference, bool]:
        """A foreign key as a reference, and whether only a join can find the key of its target."""
        declared, target = plan.table, self._plans[key.target]
        by_referred = dict(zip(key.referred, key.columns, strict=True))
        note = f"{_describe_columns(declared, key.columns)} refers to {_describe_columns(key.target, key.referred)}."
        dangling = self._checks.dangling(declared, key)
        is_unlike = any(
            ours in plan.as_text or _type_family(declared.types[ours]) != _type_family(key.target.types[theirs])
            for theirs, ours in by_referred.items()
        )
        needs_join = (
            set(key.referred) != set(target.key)
            or not set(key.columns) <= set(plan.columns)
            or bool(dangling and is_unlike)
            or self._checks.is_respelled(declared, key)
        )
        if dangling:
            note += f" That row is not there for {plural(dangling, 'row')}"
            note += ", which get no relationship." if needs_join else "."
        columns = key.columns if needs_join else tuple(by_referred[name] for name in target.key)
        return Reference(columns, self._tables[key.target], _role(key), note, bool(dangling)), needs_join


def _role(key: ForeignKey) -> tuple[str, ...]:
    """The words of a foreign key's name that the referred column's name lacks, such as `billing`."""
    for ours, theirs in zip(key.columns, key.referred, strict=True):
        if (found := words(ours)) != (referred := words(theirs)):
            is_attribute = not {*KEY_WORDS, *singular(key.target.name)} & set(referred)  # As `email` in `guest_email`.
            return found[: -len(referred)] if is_attribute and found[-len(referred) :] == referred else stem(ours)
    return ()


def _is_secret(name: str, declared: Any) -> bool:
    is_number = isinstance(declared, sa.Integer | sa.Numeric | sa.Float)
    return looks_secret(name, is_number=is_number) and not isinstance(declared, sa.Boolean | sa.Date | sa.DateTime)


def _describe_columns(table: CatalogTable, columns: Columns) -> str:
    return f"{table}({', '.join(columns)})"


def _type_family(sql_type: object) -> type | None:
    """The most general of a SQL type's classes, such as Integer for BIGINT, or String for TEXT."""
    general = (base for base in reversed(type(sql_type).__mro__) if sa.types.TypeEngine in base.__bases__)
    return sa.Enum if isinstance(sql_type, sa.Enum) else next(general, None)
