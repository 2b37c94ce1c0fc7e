"""Finds the new key of each entity whose key has another type or other columns now, and checks that none is lost."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain

import pyarrow as pa

from graph_etl.changes.comparison import Succession
from graph_etl.changes.groups import StoredMapping
from graph_etl.graph import read, schema
from graph_etl.graph.conditions import any_of
from graph_etl.graph.edits import Edit, Sent
from graph_etl.graph.entities import Entities, Field, Nodes
from graph_etl.load.current_graph import read_entities
from graph_etl.load.ends import end_of
from graph_etl.migrate.context import MigrationContext, id_columns
from graph_etl.migrate.key_rows import converted, key_rows, read_input
from graph_etl.staging import sql
from graph_etl.staging.fields import EntityFields, column_names
from graph_etl.staging.mapping_input import MappingInput
from graph_etl.staging.messages import SHOWN_ROWS, describe_key_sql, plural
from graph_etl.staging.relation import Relation, union
from graph_etl.values.types import INTEGER, STRING, ValueType


@dataclass(frozen=True)
class NewKeys:
    """The entities of a group that get a new key, and all that the checks need beside them.

    `current` has every entity of the label or type: its ids, `is_ours`, `is_claimed` (another group gives one of the
    new key's properties), its `old` key, and as `present` what it has under the new key's names.
    """

    succession: Succession
    old: list[Field]
    new: list[Field]
    present: list[Field]
    current: Relation
    in_source: Relation  # The new key of every row, beside `a` and `b` for relationships.
    found: Relation  # `id` and the new key.

    @property
    def edit(self) -> Edit:
        """What the found entities get."""
        old, new = ([Sent(column=c, name=n, kind=str(k)) for c, n, k, _ in key] for key in (self.old, self.new))
        return Edit(old_key=old, new_key=new, removed=self.succession.old_key_properties)

    @property
    def rows(self) -> Relation:
        """The ids and both keys of the found entities."""
        ids = id_columns(self.succession.old.entities)
        return self.current.select(*ids, *column_names(self.old)).join(self.found, ["id"])

    @property
    def unfound(self) -> Relation:
        """The group's entities that have no new key."""
        return self.current.where("is_ours").anti_join(self.found, ["id"])

    @property
    def ends(self) -> list[str]:
        """The columns that identify a relationship beside its key."""
        return id_columns(self.succession.old.entities)[:-1]

    @property
    def name_sql(self) -> str:
        """SQL that names an entity of `current` by its old key."""
        key = describe_key_sql({part.name: part.column for part in self.old})
        return f"concat_ws(' ', nullif({key}, ''), 'between the nodes ' || a || ' and ' || b)" if self.ends else key


class KeyFinder:
    """Reads the sources and the graph for new keys. What stands in the way goes into the context's problems."""

    def __init__(self, context: MigrationContext) -> None:
        self._context, self._workspace = context, context.workspace
        self._matched = cache(self._match)

    def find(self, successions: list[Succession]) -> list[NewKeys]:
        """The new keys of some groups."""
        matched = [self._matched(succession) for succession in successions]
        found = [self._with_keys_from_hosts(keys, matched) for keys in matched]
        for keys in found:
            self._context.key_types[keys.succession.old] = {part.name: str(part.kind) for part in keys.new}
            self._check_unique(keys)
            self._check_free(keys)
            self._check_unfound(keys)
        return found

    def _match(self, succession: Succession) -> NewKeys:
        context, number = self._context, self._context.comparison.successions.index(succession)
        inputs = {before: read_input(context, before, now) for before, now in succession.pairs}
        leading = [input for before, input in inputs.items() if not before.asset.part] or list(inputs.values())
        new = _renumbered(EntityFields.of(leading).key, f"new{number}_")
        old = _renumbered(_stored(succession, succession.old.key), f"old{number}_")
        present, held = _renumbered(new, "present"), _holding(succession, new)
        claimed = any_of(context.claims.on_property(succession.old, name) for name in succession.new.key)
        flags = context.flagged(succession.old.entities, [succession.old.extent, claimed])
        values = self._read(succession.old.entities, [*old, *present, *held.values()])
        current = values.join(flags.select("id", is_ours="is0", is_claimed="is1"), ["id"])
        keys = NewKeys(succession, old, new, present, self._workspace.table("current", current), current, current)
        in_source, candidates = zip(*(self._candidates(keys, held, *pair) for pair in inputs.items()), strict=True)
        # Of several rows for one entity, the one counts whose values the entity has already.
        best = union(candidates).group_by("id", *column_names(new), agrees="bool_or(agrees)")
        best = best.join(best.group_by("id", any_agrees="bool_or(agrees)"), ["id"]).where("agrees OR NOT any_agrees")
        found = self._workspace.table("found", best.select("id", *column_names(new)))
        keys = replace(keys, in_source=union(in_source), found=found)
        several = keys.current.semi_join(found.group_by("id", n="count(*)").where("n > 1"), ["id"])
        cause = "rows with several new keys, so there is no telling which is meant"
        self._refuse(keys, several, cause, "Filter the further rows out with `where` until the graph is migrated.")
        return keys if succession.key.names is None else self._with_converted(keys, leading[0])

    def _candidates(
        self, keys: NewKeys, held: dict[Field, Field], before: StoredMapping, input: MappingInput
    ) -> tuple[Relation, Relation]:
        """The new keys of a mapping's rows, and those that may be an entity's, with its `id` and `agrees`."""
        old_columns, new_columns = before.mapping.key, input.mapping.key
        joined = {part.column: part.column for part in keys.old}
        if not set(old_columns.values()) <= input.source.kinds.keys():
            if len(held) == len(keys.new):  # The entities have the new key's values as properties.
                old_columns, joined = {}, {stored.column: part.column for part, stored in held.items()}
            elif len(old_columns) == len(new_columns):  # The source's columns may only have new names.
                old_columns = dict(zip(old_columns, new_columns.values(), strict=True))
            else:
                lost = sql.listed(column for column in old_columns.values() if column not in input.source.kinds)
                raise input.error(
                    f"{input.source.name} has no column {lost} to find the old keys by. Put it back.", "key"
                )
        ends = {side: self._end(input, side, keys.succession.is_reversed) for side in keys.ends}
        selected = [(keys.new, new_columns), (keys.old if old_columns else [], old_columns)]
        rows = key_rows(self._context, input, selected + [(key, columns) for key, columns, _ in ends.values()])
        for key, _, ids in ends.values():
            rows = rows.join(ids, column_names(key))
        rows = self._workspace.table("keys", rows)
        on = sql.every(f"c.{ours} = r.{theirs}" for ours, theirs in (joined | {end: end for end in ends}).items())
        agrees = sql.every(f"c.{stored.column} IS NOT DISTINCT FROM r.{part.column}" for part, stored in held.items())
        listed = sql.listed(["c.id", *(f"r.{name}" for name in column_names(keys.new)), f"{agrees} AS agrees"])
        query = f"(SELECT {listed} FROM {keys.current.where('is_ours')} c JOIN {rows} r ON {on})"
        return rows.select(*ends, *column_names(keys.new)), Relation(query, ("id", *column_names(keys.new), "agrees"))

    def _end(self, input: MappingInput, side: str, is_reversed: bool) -> tuple[list[Field], dict[str, str], Relation]:
        """For the side that relationships have in the graph: a reference's fields and columns, and the nodes' ids."""
        end = end_of(input, {"a": "b", "b": "a"}[side] if is_reversed else side)
        comparison, tables = self._context.comparison, []
        by_name = {one.new.name: one for one in comparison.successions if isinstance(one.new.entities, Nodes)}
        for label in dict.fromkeys(entry.name for entry in comparison.model.nodes_with(end.label)):
            if (succession := by_name.get(label)) and succession.key.has_new_values and succession.pairs:
                fields, table = self._matched(succession).new, self._matched(succession).found
                fields = [next(part for part in fields if part.name == name) for name in end.key]
            else:
                nodes = Nodes(succession.old.name if succession else label)
                names = [succession.key.moves.get(name, name) if succession else name for name in end.key]
                kinds = schema.stored_kinds(self._context.graph, nodes, names) or list(
                    map(input.kind, end.key.values())
                )
                fields = _renumbered(
                    [Field("", name, kind or STRING) for name, kind in zip(names, kinds, strict=True)], "k"
                )
                table = self._read(nodes, fields)
            key = [Field(f"{side}{n}", name, fields[n].kind) for n, name in enumerate(end.key)]
            tables.append(
                table.select(**{side: "id"}, **dict(zip(column_names(key), column_names(fields), strict=True)))
            )
        return key, end.key, union(tables)

    def _with_converted(self, keys: NewKeys, input: MappingInput) -> NewKeys:
        """A key that only has another type needs no row. But a row knows how its text is written, as in 007."""
        names = keys.succession.key.names or {}
        parts = {new: next(old for old in keys.old if old.name == names[new.name]) for new in keys.new}
        if any(new.kind == STRING and old.kind not in (STRING, INTEGER) for new, old in parts.items()):
            return keys  # A date or a float can be written in many ways.
        rows = keys.unfound.where(sql.every(f"{part.column} IS NOT NULL" for part in keys.old))
        layout = pa.schema({"id": pa.int64(), **{new.column: new.kind.arrow for new in parts}, "fault": pa.string()})

        def batches() -> Iterator[pa.Table]:
            for batch in self._workspace.batches(rows.select("id", *column_names(keys.old))):
                columns, faults = list[pa.Array](), dict[int, str]()
                for new, old in parts.items():
                    values = batch[old.column].cast(old.kind.arrow)
                    values, found = (values, {}) if old.kind == new.kind else converted(input, values, old, new)
                    faults |= dict.fromkeys(values.is_null().to_numpy(zero_copy_only=False).nonzero()[0], "is empty.")
                    columns, faults = [*columns, values], faults | found
                yield pa.table([batch["id"], *columns, [faults.get(row) for row in range(len(batch))]], schema=layout)

        table = self._workspace.store("converted", chain([layout.empty_table()], batches()))
        faulty = keys.current.join(table.where("fault IS NOT NULL").select("id", "fault"), ["id"])
        self._refuse(keys, faulty, "a key that does not convert", "Correct or delete those.")
        self._workspace.rows(f"INSERT INTO {keys.found} FROM {table.select('id', *column_names(keys.new))}")
        return keys

    def _with_keys_from_hosts(self, keys: NewKeys, others: list[NewKeys]) -> NewKeys:
        """A node that two labels describe may have a row for only one of them."""
        for other in others if not keys.ends else ():
            theirs = {(part.name, part.kind): part.column for part in other.new}
            if other.found != keys.found and not other.ends and theirs.keys() == {part[1:3] for part in keys.new}:
                renamed = other.found.select("id", **{part.column: theirs[part.name, part.kind] for part in keys.new})
                keys = replace(keys, found=union([keys.found, renamed.semi_join(keys.unfound, ["id"])]))
        return keys

    def _check_unique(self, keys: NewKeys) -> None:
        identity = [*keys.ends, *column_names(keys.new)]
        # A label's constraint also covers the nodes that stay as they are.
        others = keys.unfound if keys.ends or keys.succession.is_renamed else keys.current.anti_join(keys.found, ["id"])
        final = union([keys.rows.select("id", *identity), _with_present_key(keys, others).select("id", *identity)])
        final = final.where(sql.every(f"{name} IS NOT NULL" for name in identity))
        shared = final.group_by(*identity, n="count(DISTINCT id)").where("n > 1")
        merged = keys.current.semi_join(final.semi_join(shared, identity), ["id"])
        self._refuse(keys, merged, "the same new key as another", "Merge or delete those, or choose another key.")

    def _check_free(self, keys: NewKeys) -> None:
        taken = (
            f"(other_{held.column} OR {held.column} <> {new.column})"
            + " AND is_claimed" * (new.name in keys.succession.old.givers)
            for held, new in zip(keys.present, keys.new, strict=True)
        )
        cause = f"another writer's value under the name {sql.listed(keys.succession.new.key)}"
        rows = keys.current.join(keys.found, ["id"]).where(sql.some(taken))
        self._refuse(keys, rows, cause, "Remove that property, or choose another name.")

    def _check_unfound(self, keys: NewKeys) -> None:
        """An entity with no row keeps its old key, unless a load would then take that for a new one."""
        succession, old_kinds = keys.succession, {part.name: part.kind for part in keys.old}
        has_new_key = sql.every(f"{part.column} IS NOT NULL" for part in keys.present)
        is_done = sql.some(f"other_{part.column}" for part in keys.old) + f" AND {has_new_key}"
        unfound, fix = keys.unfound.where(f"NOT ({is_done})"), "Put their rows back, or delete them."
        if any(old_kinds.get(part.name, part.kind) != part.kind for part in keys.new):
            self._refuse(keys, unfound, "no row in the source, and a key of the old type", fix)
        elif not self._workspace.count(keys.found):
            self._refuse(keys, unfound, "no row in the source, and no other has one", "Check the key's columns.")
        else:
            old, new = succession.old.givers, succession.new.givers
            if any(name in old and not old[name] & new[name] for name in succession.new.key):
                mistaken = _with_present_key(keys, unfound).semi_join(keys.in_source, keys.in_source.columns)
                self._refuse(keys, mistaken, "no row in the source, and an old key that is a row's new one", fix)
            if text := self._described(keys, unfound, "no row in the source, so the old key stays"):
                self._context.notes.append(text)

    def _refuse(self, keys: NewKeys, rows: Relation, cause: str, fix: str) -> None:
        if text := self._described(keys, rows, cause):
            self._context.problems.append(f"{text} {fix}")

    def _described(self, keys: NewKeys, rows: Relation, cause: str) -> str | None:
        if not (number := self._workspace.count(rows)):
            return None
        shown = self._workspace.rows(rows.select(entity=keys.name_sql).limit(SHOWN_ROWS, "entity"))
        counted = plural(number, f"{keys.succession.old.name} {'relationship' if keys.ends else 'node'}")
        return f"{counted} {'has' if number == 1 else 'have'} {cause}: {'; '.join(name for (name,) in shown)}."

    def _read(self, entities: Entities, fields: list[Field]) -> Relation:
        graph, advance = self._context.graph, self._context.progress.advance
        return read_entities(self._workspace, graph, entities, [read.everything(graph, entities)], fields, advance)


def _renumbered(fields: list[Field], prefix: str) -> list[Field]:
    return [part._replace(column=f"{prefix}{number}") for number, part in enumerate(fields)]


def _stored(succession: Succession, names: list[str]) -> list[Field]:
    """Properties with the types that they were loaded with."""
    types = {name: kind for member in succession.old.current[::-1] for name, kind in member.mapping.types.items()}
    return [Field("", name, ValueType.named(types.get(name, "string"))) for name in names]


def _holding(succession: Succession, new: list[Field]) -> dict[Field, Field]:
    """For the parts of a new key whose column was loaded before, the property that has it."""
    old, found = succession.old.givers, {}
    for number, part in enumerate(new):
        names = [name for name in old if old[name] & succession.new.givers[part.name]]
        for stored in (stored for stored in _stored(succession, names) if stored.kind == part.kind):
            found[part] = stored._replace(column=f"held{number}")
    return found


def _with_present_key(keys: NewKeys, rows: Relation) -> Relation:
    if not keys.new:
        return rows
    return rows.with_columns(**dict(zip(column_names(keys.new), column_names(keys.present), strict=True)))
