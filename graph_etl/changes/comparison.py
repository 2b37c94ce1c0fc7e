"""What differs between a stored group and the group that it has become. No graph and no row is read for this."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

from graph_etl.changes.groups import (
    Giver,
    Stored,
    StoredMapping,
    Wanted,
    WantedMapping,
    givers_of,
    stored_groups,
    wanted_groups,
    with_known_columns,
)
from graph_etl.changes.matching import Counterparts, Matcher, counterparts, end_columns
from graph_etl.changes.open_sets import with_claimed_types
from graph_etl.errors import GraphEtlError
from graph_etl.graph.entities import Nodes, Relationships
from graph_etl.graph.state_format import LoadState
from graph_etl.model.fields import constant_of
from graph_etl.model.model import Model
from graph_etl.sources.headers import columns_holding
from graph_etl.sources.reader import Request
from graph_etl.sources.validate import source_header
from graph_etl.values.convert import model_type
from graph_etl.values.types import ValueType


@dataclass(frozen=True)
class KeyChange:
    """How a key has changed. `names` has the old name of each of its properties, if the columns are the same."""

    names: dict[str, str] | None
    types: dict[str, tuple[str, str]] = field(default_factory=dict)  # The old and the new type, where they differ.

    @property
    def has_new_values(self) -> bool:
        """Whether the entities need other values, and not only other names for them."""
        return self.names is None or bool(self.types)

    @property
    def moves(self) -> dict[str, str]:
        """For each property that only has a new name, the old one."""
        return {} if self.has_new_values else {new: old for new, old in (self.names or {}).items() if new != old}


@dataclass(frozen=True, eq=False)
class Succession:
    """A stored group, and the group of the model that it has become. `labels` has the new names of old labels."""

    model: Model
    old: Stored
    new: Wanted
    labels: dict[str, str]

    @cached_property
    def pairs(self) -> Counterparts:
        """Each stored mapping that is still in the model, with what it has become."""
        return counterparts(self.old, self.new)

    @property
    def is_renamed(self) -> bool:
        """Whether the label or type has another name."""
        return self.old.name != self.new.name

    @cached_property
    def reversals(self) -> set[bool]:
        """Whether the mappings point the other way. Both answers are there if only some do."""
        old, new = self.old.entities, self.new.entities
        if not (isinstance(old, Relationships) and isinstance(new, Relationships)):
            return set()
        if new.start != new.end:
            return {self.labels.get(str(old.start), old.start) != new.start}
        ends = ((end_columns(before.mapping), end_columns(now.mapping)) for before, now in self.pairs)
        return {_matches(before[::-1], now) > _matches(before, now) for before, now in ends}

    @property
    def is_reversed(self) -> bool:
        """Whether any mapping points the other way."""
        return True in self.reversals

    @cached_property
    def key(self) -> KeyChange:
        """How the key has changed."""
        same = {name: name for name in self.new.key} if set(self.old.key) == set(self.new.key) else None
        found = [self._key_names(*pair) for pair in self.pairs]
        if not found and self.old.current and not same:  # The source has changed too, so only the columns can tell.
            found = [self._key_names(self.old.current[0], self.new.members[0])]
        names = (found[0] if found.count(found[0]) == len(found) else None) if found else same
        return KeyChange(names if self.old.current else {}, self._other_types(names or {}))

    @property
    def changes_identity(self) -> bool:
        """Whether a load would no longer find the entities that are there."""
        return self.is_renamed or self.is_reversed or self.key.has_new_values or bool(self.key.moves)

    @cached_property
    def moves(self) -> dict[str, str]:
        """For each property beside the key that has a new name, the old one."""
        changed = {name for old, new in self._givers for name in old if old[name] != new.get(name)}
        vacated = [name for name in self.old.givers if name in changed or not self._is_unchanged(name)]
        # Of two that fit, the one that more mappings give comes last, and wins.
        vacated.sort(key=lambda name: sum(name in old for old, _ in self._givers))
        names = [name for name in self.new.givers if name not in self.new.key]
        moves = {name: old for name in names for old in vacated if old != name and self._takes_the_place(name, old)}
        # In a swap, one way shows no change if the mappings that give the name take both from one column.
        back = {old: name for name, old in moves.items() if old in names and self._is_unchanged(name)}
        return {old: name for old, name in back.items() if self._fits_all(old, name)} | moves

    def is_filled(self, name: str) -> bool:
        """Whether a renamed property has values under its new name already, as after a load. Those stay."""
        return self._is_unchanged(name) and name not in self.moves.values()

    def _is_unchanged(self, name: str) -> bool:
        """Whether any mapping gives a property from the same column as when it was last loaded."""
        return any(name in old and old[name] == new.get(name) for old, new in self._givers)

    @cached_property
    def old_key_properties(self) -> list[str]:
        """The properties that a key with new values takes the place of. They go only where it is found."""
        if not self.key.has_new_values:
            return []
        in_key = {giver for name in self.new.key for giver in self.new.givers[name]}
        replaced = (name for name, givers in self.old.givers.items() if name in self.old.key or givers <= in_key)
        return [name for name in replaced if name not in self.kept_properties]

    @cached_property
    def dropped_properties(self) -> list[str]:
        """The properties whose values the model gives no longer, under any name."""
        accounted = {*self.moves.values(), *self.key.moves.values(), *self.old_key_properties}
        return [name for name in self.old.givers if name not in accounted and name not in self.kept_properties]

    @cached_property
    def kept_properties(self) -> set[str]:
        """The properties that the model gives, and whose values a migration leaves where they are."""
        moves = self.moves | self.key.moves
        replaced = {name for name in moves if not self.is_filled(name)}
        replaced |= {name for name in moves.values() if not self._is_unchanged(name)}
        return self.new.givers.keys() - replaced - set(self.new.key if self.key.has_new_values else ())

    @cached_property
    def renamed_labels(self) -> dict[str, str]:
        """The extra labels that are entries too, and follow their entry's new name."""
        given = (self.new.name, *self.new.extra_labels)
        return {name: self.labels[name] for name in self.old.extra_labels if self.labels.get(name) in given}

    @cached_property
    def dropped_labels(self) -> list[str]:
        """The extra labels that the model gives no longer. While any label column is left, loads see to its labels."""
        has_columns = any(member.mapping.label_columns for member in self.new.members)
        from_columns = [name for member in self.old.members for name in member.asset.labels if has_columns]
        kept = {self.new.name, *self.new.extra_labels, *self.renamed_labels, *from_columns}
        return [name for name in self.old.extra_labels if name not in kept]

    @cached_property
    def kept_labels(self) -> set[str]:
        """The labels that the model gives, and that a migration leaves where they are."""
        moved = {*self.renamed_labels, *[self.old.name] * self.is_renamed}
        kept = {self.old.name, *self.old.extra_labels} - moved - {*self.dropped_labels}
        return kept | {*self.new.extra_labels} - {*self.renamed_labels.values()}

    @cached_property
    def _givers(self) -> list[tuple[dict[str, Giver], dict[str, Giver]]]:
        return [(givers_of(before.mapping), givers_of(now.mapping)) for before, now in self.pairs]

    def _fits_all(self, name: str, before: str) -> bool:
        """Whether every mapping that gave the old name gives the new one, from the same column."""
        return all(old[before] == new.get(name) for old, new in self._givers if before in old)

    def _takes_the_place(self, name: str, before: str) -> bool:
        if not self._fits_all(name, before):
            return False
        if any(before in old and old[before] != old.get(name) for old, _ in self._givers):
            return True
        # A load has come between, and has retired the old name.
        return any(
            (retired.asset.part, retired.mapping.where) == (loaded.asset.part, loaded.mapping.where)
            and name in new
            and givers_of(retired.mapping).get(before) == new[name]
            for retired in self.old.members
            for (loaded, _), (_, new) in zip(self.pairs, self._givers, strict=True)
            if retired.is_retired
        )

    def _key_names(self, before: StoredMapping, now: WantedMapping) -> dict[str, str] | None:
        old, new = before.mapping.key, now.mapping.key
        if old == new or (old.keys() == new.keys() and self._has_renamed_columns(before, now)):
            return {name: name for name in new}
        if sorted(old.values()) != sorted(new.values()):
            return None
        return dict(zip(sorted(new, key=new.__getitem__), sorted(old, key=old.__getitem__), strict=True))

    def _has_renamed_columns(self, before: StoredMapping, now: WantedMapping) -> bool:
        """Whether the source has lost the key's old columns, and the new ones are none that it had before."""
        lost, new = set(before.mapping.key.values()), set(now.mapping.key.values())
        if any(map(constant_of, lost ^ new)):
            return False
        if lost == new or (new - lost) & set(before.asset.columns.get(before.mapping.source, ())):
            return False
        request = Request.of(self.model, now.mapping.source)
        try:
            header = None if request.source.transform else source_header(request)
        except GraphEtlError:
            return False
        return header is not None and not columns_holding(header, lost - new)

    def _other_types(self, names: dict[str, str]) -> dict[str, tuple[str, str]]:
        """A key has the type that its first mapping gives it. A source with types of its own must declare a new one."""
        found, unnamed = {}, [pair for pair in self.pairs if not pair[0].asset.part]
        for name, old_name in names.items():
            for before, now in [pair for pair in unnamed if old_name in pair[0].mapping.types][:1]:
                stored, wanted = ValueType.named(before.mapping.types[old_name]), self._declared_type(now, name, before)
                if wanted and wanted not in (model_type(stored), str(stored)):
                    found[name] = str(stored), wanted
        return found

    def _declared_type(self, now: WantedMapping, name: str, before: StoredMapping) -> str | None:
        source, column = self.model.source_of(now.declared), now.mapping.key[name]
        declared = source.columns.get(column)
        if constant := constant_of(column):
            return constant.type
        if declared and declared.type == "list":
            return declared.of if column in now.declared.explode else None
        if declared and declared.type:
            return "zoned_datetime" if declared.timezone else declared.type
        numbers = [source.row_number, *chain(*((one.latitude, one.longitude) for one in source.columns.values()))]
        is_path = "." in column and column not in before.asset.columns.get(before.mapping.source, ())
        has_own_type = source.transform or column in numbers or is_path
        return "string" if source.kind == "csv" and not has_own_type else None


@dataclass(frozen=True)
class Comparison:
    """A model beside the load state of the whole graph.

    `gone` has the stored groups that are no longer in the model, `added` the groups that were never loaded, and
    `others` those of other models. `rivals` has the groups that one which is gone could have become.
    """

    model: Model
    states: dict[str, LoadState]
    successions: list[Succession]
    gone: list[Stored]
    added: list[Wanted]
    others: list[Stored]
    labels: dict[str, str]
    rivals: dict[Stored, list[Wanted]]


def compare_model(model: Model, states: dict[str, LoadState], dropped: Collection[str] = ()) -> Comparison:
    """Match a model's groups with its stored ones. Those with a name in `dropped` are not taken for renamed."""
    model = with_claimed_types(model, states)
    groups, wanted = stored_groups(states), wanted_groups(model)
    own = [group for group in groups if group.model == model.state_name]
    external = {Nodes(entry.name) for entry in model.entries if entry.is_external}  # Someone else has taken over.
    labels: dict[str, str] = {}
    successors: dict[Stored, Wanted] = {}
    rivals: dict[Stored, list[Wanted]] = {}
    for kind in (Nodes, Relationships):
        olds = [old for old in own if isinstance(old.entities, kind) and old.entities not in external]
        matcher = Matcher(olds, [new for new in wanted if isinstance(new.entities, kind)], labels, dropped)
        successors, rivals = successors | matcher.successors, rivals | matcher.rivals
        labels = {
            old.name: new.name
            for old, new in successors.items()
            if isinstance(old.entities, Nodes) and old.name != new.name
        }
    predecessors = {new: old for old, new in successors.items()}
    return Comparison(
        model,
        states,
        [
            Succession(model, predecessors[new], with_known_columns(new, predecessors[new]), labels)
            for new in wanted
            if new in predecessors
        ],
        [old for old in own if old not in successors and old.entities not in external],
        [new for new in wanted if new not in predecessors],
        [group for group in groups if group.model != model.state_name or group.entities in external],
        labels,
        rivals,
    )


def _matches(first: list[list[str]], second: list[list[str]]) -> int:
    return sum(one == other for one, other in zip(first, second, strict=True))
