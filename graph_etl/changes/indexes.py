"""The indexes and constraints that a model asks for, and those that it made and no longer asks for."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from graph_etl.changes.applied import as_applied
from graph_etl.changes.comparison import Comparison
from graph_etl.changes.groups import Group, Stored
from graph_etl.changes.listing import Change
from graph_etl.errors import GraphEtlError
from graph_etl.graph import catalog
from graph_etl.graph.catalog import Definition
from graph_etl.graph.connection import Graph
from graph_etl.graph.indexes import differences
from graph_etl.graph.state_format import AppliedMapping, Footprint, LoadState, footprint
from graph_etl.model.model import Entry

_NAME_FROM_SERVER = re.compile(r"(index|constraint)_[0-9a-f]{1,8}")  # Of an index that the model gives no name.


@dataclass(frozen=True)
class Index:
    """An index, or a constraint with its index. `name` is the label's or type's, and `called` the index's own."""

    type: str
    entity: Literal["node", "relationship"]
    name: str
    properties: tuple[str, ...]
    called: str = field(default="", compare=False)
    config: dict[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, definition: Definition) -> Index:
        """What one of the graph's definitions means, whatever it is called."""
        return cls(definition.type, definition.entity, "|".join(definition.on), tuple(definition.properties))

    @property
    def state_name(self) -> str:
        """The name of the load state of the label or type."""
        return f"{self.entity}/{self.name}"

    @property
    def definition(self) -> Definition:
        """The definition that makes the index."""
        return Definition(self.called, self.type, self.entity, [self.name], list(self.properties), None, self.config)

    @property
    def footprint(self) -> Footprint:
        """What tells the index from the others of its label or type."""
        return footprint(self.type, list(self.properties))

    @property
    def target(self) -> str:
        """The label or type with the properties, in words."""
        return f"{self.name}({', '.join(self.properties)})"

    def has_place_of(self, other: Index) -> bool:
        """Whether both have one footprint on one label or type."""
        return (self.state_name, self.footprint) == (other.state_name, other.footprint)

    @property
    def is_constraint(self) -> bool:
        """Whether this can fail a write."""
        return self.type not in ("range", "text", "point", "fulltext", "vector")

    def __str__(self) -> str:
        noun = "constraint" if self.is_constraint else f"{self.type} index".removeprefix("range ")
        return f"the {noun} on {self.target}"


def definitions(graph: Graph) -> list[Definition]:
    """All of the graph's constraints and indexes."""
    found = catalog.schema(graph)
    return found.constraints + found.indexes


def asked_for(groups: Iterable[Group[Any]], *, with_retired: bool = False) -> list[Index]:
    """The constraints and indexes of some groups."""
    members = ((group, one) for group in groups for one in (group.members if with_retired else group.current))
    return list(dict.fromkeys(index for group, one in members for index in _of_mapping(group.state_name, one.mapping)))


def indexes_of(entry: Entry) -> list[Index]:
    """The constraints and indexes that one asset asks for, its key's too. Constraints come first."""
    found = (index for mapping in entry.mappings for index in _of_mapping(entry.state_name, as_applied(mapping, ())))
    return sorted(dict.fromkeys(found), key=lambda index: not index.is_constraint)


def missing(wanted: Iterable[Index], present: Iterable[Definition]) -> list[Index]:
    """Those of the wanted that a load would make. A constraint serves as an index on its properties."""
    have, absent = list(present), []
    for index in sorted(wanted, key=lambda index: index.type != "unique"):
        alike = [definition for definition in have if Index.of(definition).has_place_of(index)]
        if not any(definition.is_unique or definition.type == index.type for definition in alike):
            absent.append(index)
            have.append(index.definition)
    return absent


def obsolete(graph: Graph, comparison: Comparison, staying: Collection[Stored]) -> list[Definition]:
    """What the model made and no model asks for now. `staying` are the dropped groups that keep their entities."""
    own = [*(succession.old for succession in comparison.successions), *comparison.gone]
    wanted = [*(succession.new for succession in comparison.successions), *comparison.added]
    unwanted = set(asked_for(own, with_retired=True)) - {*asked_for([*wanted, *comparison.others, *staying])}
    found = [definition for definition in definitions(graph) if Index.of(definition) in unwanted] if unwanted else []
    return [definition for definition in found if not is_hand_made(definition, comparison.states)]


def replaced(graph: Graph, comparison: Comparison, dropped: Collection[Definition]) -> list[tuple[Index, Definition]]:
    """Each index that the model asks for, with one of the graph that has its place or its name and other settings.

    Raises if that one is not the model's to replace. `dropped` are those that the model has made and given up.
    """
    groups = [*(succession.new for succession in comparison.successions), *comparison.added]
    declared = [group for group in groups if any(member.mapping.definitions for member in group.members)]
    keys = [Index("unique", "node", group.name, tuple(group.key)) for group in declared]
    wanted, theirs = [index for index in asked_for(declared) if index not in keys], asked_for(comparison.others)
    found = [(index, one) for one in (definitions(graph) if wanted else ()) for index in wanted if _change(index, one)]
    for index, one in found:
        old = Index.of(one)
        is_theirs = any(other == old and not _change(other, one) for other in theirs)
        if not old.has_place_of(index) and (is_theirs or (one not in dropped and old not in wanted)):
            raise GraphEtlError(f"The model cannot make {index}, since {old} is called {one.name!r}. Rename either.")
        if is_theirs:
            raise GraphEtlError(
                f"Another model asks for {old} as it is, so it cannot change its {_change(index, one)}."
            )
    return found


def index_changes(graph: Graph, comparison: Comparison, changes: Iterable[Change]) -> list[Change]:
    """The indexes and constraints that are dropped or made anew, given the changes to entities."""
    staying = [change.group for change in changes if change.group in comparison.gone and change.group]
    dropped = obsolete(graph, comparison, staying)
    remade = replaced(graph, comparison, dropped)
    left = [Index.of(one) for one in dropped if not any(one == old for _, old in remade)]
    return [
        *(Change("index_dropped", index.state_name, (str(index),), is_left_over=True) for index in left),
        *(Change("index_changed", index.state_name, (str(index), _change(index, one))) for index, one in remade),
    ]


def _change(wanted: Index, present: Definition) -> str:
    """In words, what one of the graph's definitions must change before a wanted index can exist. Else ''."""
    old = Index.of(present)
    if old == wanted:
        return differences(wanted.definition, present.name, present.config)
    if old.has_place_of(wanted) and (old.type, wanted.type) == ("range", "unique"):
        return "type from range to unique"
    if present.name != wanted.called or (present.is_unique and old.has_place_of(wanted)):
        return ""
    is_moved = old.target != wanted.target
    return f"target from {old.target} to {wanted.target}" if is_moved else f"type from {old.type} to {wanted.type}"


def _of_mapping(state_name: str, mapping: AppliedMapping) -> Iterator[Index]:
    entity: Any
    entity, _, name = state_name.partition("/")
    yield from (
        Index(one.type, entity, name, tuple(one.properties), one.name, one.config) for one in mapping.definitions
    )
    for kind, lists in (("unique", mapping.constraints), ("range", mapping.indexes)):
        yield from (Index(kind, entity, name, tuple(names)) for names in lists)


def is_hand_made(definition: Definition, states: dict[str, LoadState]) -> bool:
    """Whether an index or constraint that a model asks for was made by someone else."""
    assets = states.get(Index.of(definition).state_name, LoadState()).assets
    was_there = any(Index.of(definition).footprint in asset.found_indexes for asset in assets)
    given = {one.name for asset in assets for mapping in asset.applied + asset.retired for one in mapping.definitions}
    return was_there or not (definition.name in given or _NAME_FROM_SERVER.fullmatch(definition.name))
