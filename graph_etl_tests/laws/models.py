"""A model as plain data, the entities that its rows name, and its YAML."""

from dataclasses import dataclass, field
from typing import NamedTuple

import yaml

from graph_etl_tests.laws import layouts, search, type_columns

PARTITIONS = ["p1", "p2", "p3"]
COLUMN_LABELS = {"role": ["Admin", "Guest"], "tier": ["Gold", "Iron"]}
# An entry of the first label has the second under `labels`, so both describe the same nodes.
SUBLABELS = {"Employee": "Person"}
SINGLE_SIDES = {
    "many-to-many": (),
    "many-to-one": ("start",),
    "one-to-many": ("end",),
    "one-to-one": ("start", "end"),
}


class Node(NamedTuple):
    label: str
    id: int

    def __repr__(self):
        return f"({self.label} {self.id})"


class Relationship(NamedTuple):
    type: str
    start: Node | None
    end: Node | None
    slot: int | None = None

    def __repr__(self):
        return f"{self.start}-[{self.type}{f' {self.slot}' if self.slot else ''}]->{self.end}"


class TableRow(NamedTuple):
    """`key` is an upserted row's id. For a replaced row, it is the row's values and the number of the copy."""

    table: str
    key: object


class End(NamedTuple):
    label: str
    column: str

    def node(self, row):
        key = row[self.column]
        return None if key is None else Node(SUBLABELS.get(self.label, self.label), key)


@dataclass(frozen=True)
class Source:
    name: str
    is_table: bool = False
    primary_key: tuple = ()
    is_log: bool = False
    has_cursor: bool = False
    partitioned_by: str | None = None  # "column", "file" or "file and column"
    layout: str = "flat"  # Or "objects", "lists" or "sql": see `layouts.py`.

    @property
    def is_delta(self):
        """One of the tables is a Delta table, unless it has a primary key."""
        return self.is_table and not self.primary_key and self.name == "t"

    @property
    def is_sliced(self):
        return self.has_cursor or bool(self.partitioned_by)

    @property
    def has_partition_files(self):
        return "file" in (self.partitioned_by or "")

    @property
    def has_partition_column(self):
        return "column" in (self.partitioned_by or "")

    def as_yaml(self):
        file = self.name + "-{partition}" * self.has_partition_files
        types = dict.fromkeys(["id", "ref", "slot", "rank", "v"], "integer") | {"gone": "boolean"}
        partition = {"values": list(PARTITIONS)} | ({"column": "part"} if self.has_partition_column else {})
        origin = {"table": f"db.{self.name}"} if self.is_table else {"csv": f"{file}.csv", "columns": types}
        origin = {"delta": self.name} if self.is_delta else origin
        return origin | filled(cursor=self.has_cursor and "v", partition=self.partitioned_by and partition)


@dataclass(eq=False, kw_only=True)
class Mapping:
    entry: str
    source: Source
    name: str | None = None
    properties: dict = field(default_factory=dict)
    where: dict = field(default_factory=dict)  # For each column, a value or {"not": value}.
    on_conflict: str | None = None  # "first", "last" or "latest", which goes by the column `rank`
    delete: str | None = None  # "missing" or "when", which goes by the column `gone`
    scope: dict = field(default_factory=dict)

    @property
    def asset(self):
        return "/".join(filter(None, [self.kind, self.entry, self.name]))

    @property
    def columns(self):
        """The columns in which two rows of one entity can disagree."""
        return [*self.properties.values(), *["gone"] * (self.delete == "when")]

    def takes(self, row):
        return all(
            row[column] != test["not"] if isinstance(test, dict) else row[column] == test
            for column, test in self.where.items()
        )

    def marks_deleted(self, row):
        return self.delete == "when" and bool(row["gone"])

    def has_in_scope(self, fields):
        return all(fields.get(name) == value for name, value in self.scope.items())

    def deletes_if_missing(self, fields):
        """An entity that stores no partition is in none, so no partition can overwrite it."""
        is_placed = "part" in fields or not self.source.partitioned_by
        return self.delete == "missing" and self.has_in_scope(fields) and is_placed

    def as_yaml(self):
        return filled(
            name=self.name,
            source=self.source.name,
            **self.own_keys(),
            properties=self.properties,
            where=self.where,
            on_conflict={"latest": "rank"} if self.on_conflict == "latest" else self.on_conflict,
            delete={"when": "gone"} if self.delete == "when" else self.delete,
            max_delete=self.delete and 1000,
            scope=self.scope,
        )


@dataclass(eq=False, kw_only=True)
class NodeMapping(Mapping):
    kind = "node"
    key: str = "id"
    labels: list = field(default_factory=list)
    label_columns: list = field(default_factory=list)
    detach: bool = False

    @property
    def columns(self):
        return [*super().columns, *self.label_columns]

    def entity(self, row):
        return End(self.entry, self.key).node(row)

    def describes(self, entity):
        return isinstance(entity, Node) and entity.label == SUBLABELS.get(self.entry, self.entry)

    def own_keys(self):
        labels = [*self.labels, *({"column": column} for column in self.label_columns)]
        return {"key": {"id": self.key}, "labels": labels, "detach": self.detach}


@dataclass(eq=False, kw_only=True)
class RelationshipMapping(Mapping):
    kind = "relationship"
    start: End
    end: End
    has_key: bool = False
    cardinality: str | None = None
    type_from: str | None = None  # "open" or "listed", if a column gives the type
    # What `Model` works out from the other mappings.
    single_sides: tuple = ()
    omits_tombstones: bool = False

    @property
    def asset(self):
        return f"relationship/{type_columns.ENTRY}" if self.type_from == "open" else super().asset

    @property
    def is_implied_to_one(self):
        return bool(self.single_sides) and not self.cardinality

    def takes(self, row):
        return super().takes(row) and not (self.omits_tombstones and row["gone"])

    def entity(self, row):
        return Relationship(self.entry, self.start.node(row), self.end.node(row), row["slot"] if self.has_key else None)

    def describes(self, entity):
        ends = [SUBLABELS.get(each.label, each.label) for each in (self.start, self.end)]
        is_of_type = isinstance(entity, Relationship) and entity.type == self.entry
        return is_of_type and [entity.start.label, entity.end.label] == ends

    def own_keys(self):
        return {
            "from": {self.start.label: self.start.column},
            "to": {self.end.label: self.end.column},
            "key": self.has_key and {"slot": "slot"},
            "cardinality": self.cardinality,
            "on_missing_node": "skip",
        }


@dataclass(eq=False, kw_only=True)
class Output(Mapping):
    kind = "output"
    upserts: bool

    def entity(self, row):
        return TableRow(self.entry, row["id"])

    def describes(self, entity):
        return isinstance(entity, TableRow) and entity.table == self.entry

    def as_yaml(self):
        how = {"key": "id"} if self.upserts else {"on_empty": "replace"}
        target = {"source": self.source.name, "to_table": f"out.{self.entry}"}
        return target | how | filled(columns=self.properties, where=self.where)


@dataclass
class Model:
    sources: list
    nodes: list
    relationships: list
    outputs: list

    def __post_init__(self):
        for mapping in self.relationships:
            mapping.single_sides = self._single_sides(mapping)
            mapping.omits_tombstones = mapping.delete != "when" and any(
                node.delete == "when" and node.source == mapping.source and End(node.entry, node.key) == end
                for node in self.nodes
                for end in (mapping.start, mapping.end)
            )

    @property
    def mappings(self):
        return [*self.nodes, *self.relationships, *self.outputs]

    @property
    def is_partitioned(self):
        return any(each.source.partitioned_by for each in self.mappings)

    def mappings_of(self, entity):
        """The mappings that describe entities like this one. A later one outranks an earlier one."""
        found = [each for each in self.mappings if each.describes(entity)]
        return sorted(found, key=lambda each: (each.entry in SUBLABELS, bool(each.name)))

    def as_yaml(self, naming):
        content = {
            "databases": {name: {"url": f"sqlite:///{name}.db"} for name in ("db", "out")},
            "sources": {
                each.name: naming.source(search.source_keys(each, each.as_yaml()))
                for each in self.sources
                if any(m.source == each for m in self.mappings)
            },
            "nodes": {},
            "relationships": {},
            "outputs": {each.entry: each.as_yaml() for each in self.outputs},
        }
        for each in (*self.nodes, *self.relationships):
            keys = naming.mapping(each.entry, search.mapping_keys(self, each, each.as_yaml()))
            if written := type_columns.as_written(each, keys):
                content[f"{each.kind}s"].setdefault(naming.now(written[0]), []).append(written[1])
        lines = []
        for section, entries in filled(**layouts.laid_out(content, self.sources)).items():
            lines.append(f"{section}:")
            for name, entry in entries.items():
                is_list = isinstance(entry, list)
                lines.append(f"  {name}:" if is_list else f"  {name}: {one_line(entry)}")
                lines += [f"    - {one_line(each)}" for each in entry if is_list]
        return "\n".join(lines) + "\n"

    def _single_sides(self, mapping):
        if mapping.cardinality:
            return SINGLE_SIDES[mapping.cardinality]
        place = (mapping.entry, mapping.start.label, mapping.end.label)
        is_alone = sum((each.entry, each.start.label, each.end.label) == place for each in self.relationships) == 1
        sides = {"start": mapping.start, "end": mapping.end}
        return tuple(side for side, end in sides.items() if is_alone and mapping.source.primary_key == (end.column,))


def filled(**keys):
    return {name: value for name, value in keys.items() if value}


def one_line(content):
    return yaml.safe_dump(content, default_flow_style=True, sort_keys=False, width=1000).strip()
