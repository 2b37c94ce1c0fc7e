"""Who still gives which entities, properties and labels. What anyone gives is not removed."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from graph_etl.changes.comparison import Comparison
from graph_etl.changes.groups import Group, Stored, givers_of
from graph_etl.graph.conditions import Condition, any_of
from graph_etl.graph.entities import Nodes


class Claim(NamedTuple):
    """The entities of a group as the graph has them now, and the properties and labels that they keep."""

    group: Group[Any]
    extent: Condition
    properties: Collection[str]
    labels: Collection[str]


class Claims:
    """The claims of this model and of all others, once the entries named in `dropped` are gone."""

    def __init__(self, comparison: Comparison, dropped: Collection[str]) -> None:
        self._all = list(_claims(comparison, dropped))

    def on_entities(self, group: Stored) -> Condition:
        """True for those of a group's entities that another group describes too."""
        return self._where(group, lambda _: True)

    def on_property(self, group: Stored, name: str) -> Condition:
        """True for those of a group's entities on which another group gives a property."""
        return self._where(group, lambda claim: name in claim.properties)

    def on_label(self, group: Stored, name: str) -> Condition:
        """True for those of a group's nodes to which another group gives a label."""
        return self._where(group, lambda claim: name in claim.labels)

    def _where(self, group: Stored, matters: Callable[[Claim], bool]) -> Condition:
        is_node = isinstance(group.entities, Nodes)
        others = (claim for claim in self._all if claim.group is not group and matters(claim))
        alike = (claim for claim in others if isinstance(claim.group.entities, Nodes) == is_node)
        return any_of(claim.extent for claim in alike if is_node or claim.group.name == group.name)


def _claims(comparison: Comparison, dropped: Collection[str]) -> Iterator[Claim]:
    for succession in comparison.successions:
        yield Claim(succession.old, succession.old.reach, succession.kept_properties, succession.kept_labels)
    # What the graph has under a name that is given up does not belong to the new entry which takes that name.
    vacated = {succession.old.state_name for succession in comparison.successions if succession.is_renamed}
    staying: list[Group[Any]] = [
        *(new for new in comparison.added if new.state_name not in vacated),
        *(old for old in comparison.gone if old.name not in dropped),
        *(other for other in comparison.others if other.current),
    ]
    for group in staying:
        properties = {name for member in group.current for name in givers_of(member.mapping)}
        yield Claim(group, group.extent, properties, {group.name, *group.extra_labels})
