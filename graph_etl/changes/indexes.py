"""The indexes and constraints that a model asks for, and those that it made and no longer asks for."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Literal, NamedTuple

from graph_etl.changes.comparison import Comparison
from graph_etl.changes.groups import Group, Stored
from graph_etl.changes.listing import Change
from graph_etl.graph import catalog
from graph_etl.graph.catalog import Definition
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Nodes
from graph_etl.graph.state_format import LoadState

_NAME_FROM_SERVER = re.compile(r"(index|constraint)_[0-9a-f]{1,8}")  # A load gives its indexes no names.


class Index(NamedTuple):
    """A range index, or a uniqueness constraint with its index."""

    type: str
    entity: Literal["node", "relationship"]
    name: str
    properties: tuple[str, ...]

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
        """The definition that makes the index, under a name of the server's choice."""
        return Definition("", self.type, self.entity, [self.name], list(self.properties))

    @property
    def is_constraint(self) -> bool:
        """Whether this can fail a write."""
        return self.type not in ("range", "text", "point", "fulltext", "vector")

    def __str__(self) -> str:
        noun = "constraint" if self.is_constraint else "index"
        return f"the {noun} on {self.name}({', '.join(self.properties)})"


def definitions(graph: Graph) -> list[Definition]:
    """All of the graph's constraints and indexes."""
    found = catalog.schema(graph)
    return found.constraints + found.indexes


def asked_for(groups: Iterable[Group[Any]], *, with_retired: bool = False) -> list[Index]:
    """The constraints and indexes of some groups."""
    found = (_of_member(group, one) for group in groups for one in (group.members if with_retired else group.current))
    return list(dict.fromkeys(index for indexes in found for index in indexes))


def missing(wanted: Iterable[Index], present: Iterable[Definition]) -> list[Index]:
    """Those of the wanted that a load would make. A constraint serves as an index on its properties."""
    have, absent = list(present), []
    for index in sorted(wanted, key=lambda index: index.type != "unique"):
        alike = [definition for definition in have if Index.of(definition)[1:] == index[1:]]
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


def index_changes(graph: Graph, comparison: Comparison, changes: Iterable[Change]) -> list[Change]:
    """The indexes and constraints that are dropped, given the changes to entities."""
    staying = [change.group for change in changes if change.group in comparison.gone and change.group]
    dropped = map(Index.of, obsolete(graph, comparison, staying))
    return [Change("index_dropped", index.state_name, (str(index),), is_left_over=True) for index in dropped]


def _of_member(group: Group[Any], member: Any) -> Iterator[Index]:
    entity: Any = "node" if isinstance(group.entities, Nodes) else "relationship"
    for kind, lists in (("unique", member.mapping.constraints), ("range", member.mapping.indexes)):
        yield from (Index(kind, entity, group.name, tuple(names)) for names in lists)


def is_hand_made(definition: Definition, states: dict[str, LoadState]) -> bool:
    """Whether an index or constraint that a model asks for was made by someone else."""
    assets = states.get(Index.of(definition).state_name, LoadState()).assets
    was_there = any(definition.properties in asset.found_indexes for asset in assets)
    return was_there or not _NAME_FROM_SERVER.fullmatch(definition.name)
