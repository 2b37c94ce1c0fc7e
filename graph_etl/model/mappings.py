"""Mappings: how a source's rows become nodes and relationships."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_serializer, field_validator, model_validator

from graph_etl.model.fields import Fields, FieldsInput
from graph_etl.model.indexes import Index, Indexes, Unique, Uniques
from graph_etl.model.parts import (
    Amount,
    GraphName,
    Name,
    Names,
    Part,
    Values,
    listed,
    shorthand,
)
from graph_etl.model.type_column import TypeColumn


class Condition(Part):
    """A filter on the values of one column."""

    values: Annotated[tuple[str | None, ...], shorthand(listed, Any)] | None = Field(None, alias="in")
    """Keep rows that have one of these values."""
    excluded: Annotated[tuple[str | None, ...], shorthand(listed, Any)] | None = Field(None, alias="not")
    """Keep rows that have none of these values."""
    min: str | None = None
    """Keep rows with this value or a higher one."""
    max: str | None = None
    """Keep rows with this value or a lower one."""


def _condition(given: Any) -> Any:
    if not isinstance(given, dict):
        return {"in": listed(given)}
    return {key: [None] if value is None and key in ("in", "not") else value for key, value in given.items()}


Conditions = dict[Name, Annotated[Condition, shorthand(_condition, Any)]]


class OnConflict(Part):
    """Which row wins where rows share a key and disagree."""

    rule: Literal["fail", "first", "last"] = "last"
    latest: Name | None = None
    """The row with the highest value in this column wins."""


def _on_conflict(given: Any) -> Any:
    if given in ("fail", "first", "last"):
        return {"rule": given}
    if isinstance(given, dict) and list(given) == ["latest"] and given["latest"]:
        return given
    raise ValueError("give fail, first, last or {latest: column}.")


class Delete(Part):
    """The rule by which a mapping deletes nodes or relationships."""

    when: Name | None = None
    """A column that marks a row as deleted: a true boolean, or a filled date or datetime."""
    conditions: Conditions = {}
    """The conditions that a deleted row meets, where `when` has those in place of a column."""


def _delete(given: Any) -> Any:
    if given == "missing":
        return {}
    if isinstance(given, dict) and list(given) == ["when"] and given["when"]:
        return {"conditions": given["when"]} if isinstance(given["when"], dict) else given
    raise ValueError("give missing, {when: column} or {when: {column: value}}.")


DeleteInput = Literal["missing"] | dict[Literal["when"], str | Conditions]


class ExtraLabel(Part):
    """A further label for the nodes."""

    name: GraphName | None = None
    column: Name | None = None
    """The column whose values are labels."""

    main_key = "name"

    @model_validator(mode="after")
    def _fixed_or_from_a_column(self) -> Self:
        if len(self.given("name", "column")) != 1:
            raise ValueError("give a label, or {column: name}.")
        return self


class End(Part):
    """The nodes at one end of a relationship. A loaded model has `key` filled in."""

    label: GraphName
    columns: Values = ()
    key: Fields = {}


def _end(given: Any) -> Any:
    if isinstance(given, str):
        return {"label": given}
    if not isinstance(given, dict) or len(given) != 1:
        raise ValueError("give Label, {Label: column} or {Label: {key property: column}}.")
    ((label, columns),) = given.items()
    return {"label": label, "key" if isinstance(columns, dict) else "columns": columns}


EndInput = Annotated[End, shorthand(_end, str | dict[str, FieldsInput])]
FieldsOrAll = Annotated[Fields | None, shorthand(lambda given: None if given == "all" else given, FieldsInput)]


class Mapping(Part):
    """The keys that node and relationship mappings have in common."""

    source: Name | None = None
    """A name under `sources`, or `database.table`."""
    name: Name | None = None
    """Makes this mapping an asset of its own, downstream of its label or type."""
    description: str | None = None
    """Shown on the asset's page."""
    renamed_from: GraphName | None = None
    """The name under which the graph has this label or type, for `graph-etl migrate` to change."""
    key: Fields = {}
    """The fields that identify a node, or tell apart relationships between the same two nodes."""
    properties: FieldsOrAll = {}
    """Fields, or `all` for every column that the key and the ends do not use."""
    where: Conditions = {}
    """Keep only the rows that meet all of these conditions."""
    explode: Names = Field(default=(), exclude_if=lambda paths: not paths)
    """A list column or a path to a list: one row for each of its items. Several explode lists within lists."""
    indexes: Indexes = Field(default=(), exclude_if=lambda indexes: not any(index.range for index in indexes))
    """Properties to index; an inner list makes one composite index. Or {vector: p}, {fulltext: [p]} and the like."""
    on_conflict: Annotated[
        OnConflict, shorthand(_on_conflict, Literal["fail", "first", "last"] | dict[Literal["latest"], str])
    ] = Field(default_factory=lambda: OnConflict(rule="fail"))
    """Which row wins where rows share a key and disagree."""
    delete: Annotated[Delete, shorthand(_delete, DeleteInput)] | None = None
    """`missing` deletes what the source no longer has; `{when: ...}` the rows that a column or conditions mark."""
    max_delete: Amount = "10%"
    """The count, or share of what is in scope, that one load may delete, or remove for an empty to-one reference."""
    scope: dict[GraphName, str] = {}
    """Property values that limit what this mapping may delete. A property that no field maps is set to its value."""

    @property
    def deletes_missing(self) -> bool:
        """Whether the mapping has `delete: missing`."""
        return self.delete is not None and not self.deleted_when

    @property
    def deleted_when(self) -> list[str]:
        """The columns that `delete: {when}` reads."""
        return list(filter(None, [self.delete.when, *self.delete.conditions])) if self.delete else []

    @property
    def is_to_one(self) -> bool:
        """Whether `cardinality` limits a node to one neighbour."""
        return False

    @property
    def type_column(self) -> TypeColumn | None:
        """The column that gives the relationships' type, if the entry's name does not."""
        return None

    def of_type(self, name: str) -> Self:
        """The mapping cut down to the rows of one of the types that its column gives."""
        return self.model_copy(update={"type": self.type_column.only(name)}) if self.type_column else self

    @property
    def fixed_labels(self) -> list[str]:
        """The extra labels that all the mapping's nodes get."""
        return [label.name for label in getattr(self, "labels", ()) if isinstance(label, ExtraLabel) and label.name]

    @property
    def label_columns(self) -> list[str]:
        """The columns whose values are extra labels."""
        return self.named_columns().get("labels", [])

    @property
    def all_indexes(self) -> list[Index | Unique]:
        """The constraints of `unique`, and the indexes."""
        return [*getattr(self, "unique", ()), *self.indexes]

    @property
    def unique_properties(self) -> list[str]:
        """The properties under `unique`, whose values are read as a key's are."""
        return [name for index in self.all_indexes if isinstance(index, Unique) for name in index.properties]

    def has_same_rows(self, other: Mapping) -> bool:
        """Whether another mapping takes the same entities from the same source, but for its `where`."""
        return (self.source, self.key) == (other.source, other.key)

    def stores(self, column: str | None) -> bool:
        """Whether a column's value ends up in a property."""
        if self.properties is None and column and column not in self.identity_columns:
            return True
        return column in (*self.key.values(), *(self.properties or {}).values())

    @property
    def identity_columns(self) -> list[str]:
        """The columns that identify a row's node or relationship."""
        return list(self.key.values())

    def named_columns(self) -> dict[str, list[str]]:
        """The columns that the mapping names, under the key that names them."""
        return {
            "key": list(self.key.values()),
            "properties": list((self.properties or {}).values()),
            "where": list(self.where),
            "explode": list(self.explode),
            "on_conflict": [self.on_conflict.latest] if self.on_conflict.latest else [],
            "delete": self.deleted_when,
        }

    def fields(self, columns: Iterable[str]) -> dict[str, str]:
        """The column of each property that is not in the key, given the source's columns."""
        if self.properties is not None:
            return {name: column for name, column in self.properties.items() if name not in self.key}
        return {column: column for column in columns if column not in (*self.identity_columns, *self.key)}

    @field_validator("explode")
    @classmethod
    def _nested_lists(cls, paths: tuple[str, ...]) -> tuple[str, ...]:
        if not all(inner.startswith(f"{outer}.") for outer, inner in pairwise(paths)):
            raise ValueError("each list must lie within the one before, as in [orders, orders.lines].")
        return paths

    @field_serializer("indexes")
    def _ranges_alone(self, indexes: tuple[Index, ...]) -> list[tuple[str, ...]]:
        """Fingerprints leave out the other types, so that adding a search index reads and embeds nothing again."""
        return [index.range for index in indexes if index.range]

    @field_serializer("explode")
    def _one_stands_alone(self, paths: tuple[str, ...]) -> str | list[str]:
        """Fingerprints and load state hold a single list's name as text."""
        return paths[0] if len(paths) == 1 else list(paths)

    @model_validator(mode="after")
    def _properties_fit_the_key(self) -> Self:
        for name, column in (self.properties or {}).items():
            if self.key.get(name, column) != column:
                raise ValueError(f"{name!r} is a key and a property, from different columns. Rename one.")
        return self


class NodeMapping(Mapping):
    """Rows as nodes of one label."""

    labels: Annotated[tuple[ExtraLabel, ...], shorthand(listed, Any)] = ()
    """Further labels: a name, or `{column: name}`."""
    unique: Uniques = Field(default=(), exclude_if=lambda unique: not unique)
    """Properties beside the key whose values no two nodes share. An inner list makes a combination unique."""
    detach: bool = False
    """Let a deleted node take relationships from outside the model with it."""

    def named_columns(self) -> dict[str, list[str]]:
        return super().named_columns() | {"labels": [label.column for label in self.labels if label.column]}

    @field_serializer("unique")
    def _without_names(self, unique: tuple[Unique, ...]) -> list[tuple[str, ...]]:
        """A constraint's name is no part of a fingerprint."""
        return [one.properties for one in unique]

    @model_validator(mode="after")
    def _has_a_key(self) -> Self:
        if not self.key:
            raise ValueError("give `key`: the column or columns that identify a node.")
        if (needless := self.given("max_delete", "detach")) and not self.delete:
            raise ValueError(f"`{needless[0]}` needs `delete`.")
        if not self.source and self.model_fields_set - {"key", "unique", "description"}:
            raise ValueError(
                "give `source`. Only a label that someone else loads has just a `key`, and perhaps `unique`."
            )
        return self


class RelationshipMapping(Mapping):
    """Rows as relationships of one type between two labels."""

    source: Name
    """A name under `sources`, or `database.table`."""
    type: TypeColumn | None = None
    """`{column: name}` takes each relationship's type from a column, and `values` lists the types."""
    start: EndInput = Field(alias="from")
    """The start nodes: Label, {Label: column} or {Label: {key property: column}}."""
    end: EndInput = Field(alias="to")
    """The end nodes, written like `from`."""
    cardinality: Literal["many-to-many", "many-to-one", "one-to-many", "one-to-one"] | None = None
    """A to-one relationship is replaced when its reference changes."""
    on_missing_node: Literal["fail", "skip"] = "fail"
    """Whether a row that refers to a missing node fails the load or is skipped."""

    @property
    def type_column(self) -> TypeColumn | None:
        return self.type

    @property
    def labels(self) -> tuple[str, str]:
        """The labels at the start and at the end."""
        return self.start.label, self.end.label

    @property
    def is_to_one(self) -> bool:
        return bool(self.single_ends)

    @property
    def single_ends(self) -> tuple[int, ...]:
        """The ends whose nodes `cardinality` limits to one neighbour: 0 for the start, and 1 for the end."""
        return {"many-to-one": (0,), "one-to-many": (1,), "one-to-one": (0, 1)}.get(self.cardinality or "", ())

    @property
    def identity_columns(self) -> list[str]:
        typed = [self.type.column] if self.type else []
        return [*self.start.key.values(), *self.end.key.values(), *self.key.values(), *typed]

    def named_columns(self) -> dict[str, list[str]]:
        ends = {"from": list(self.start.key.values()), "to": list(self.end.key.values())}
        return super().named_columns() | ends | ({"type": [self.type.column]} if self.type else {})

    @model_validator(mode="after")
    def _names_fit_the_type(self) -> Self:
        if self.type and self.name and not self.type.values:
            raise ValueError("an open set of types is one asset. Take `name` off, or list the `values` of `type`.")
        if self.type and len(self.type.values) != 1 and any(index.name for index in self.indexes):
            raise ValueError("each type gets an index of its own, so those take no `name`.")
        if self.type and self.renamed_from and len(self.type.values) != 1:
            raise ValueError(
                "`renamed_from` is for one type. Take it off: a type whose rows stay the same is seen to be renamed."
            )
        return self
