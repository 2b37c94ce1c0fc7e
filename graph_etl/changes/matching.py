"""Which group of the model each stored group has become, and which mapping each stored mapping."""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from graph_etl.changes.groups import Stored, StoredMapping, Wanted, WantedMapping, with_known_columns
from graph_etl.graph.entities import Entities, Nodes, Relationships
from graph_etl.graph.state_format import AppliedMapping

type Counterparts = list[tuple[StoredMapping, WantedMapping]]


class Matcher:
    """Matches the groups of labels, or those of types once `labels` says what each old label is called now.

    `successors` has each stored group that is still in the model. `rivals` has those that may have become others.
    A group whose name is in `dropped` is never taken for a renamed one.
    """

    def __init__(
        self, stored: list[Stored], wanted: list[Wanted], labels: dict[str, str], dropped: Collection[str]
    ) -> None:
        self.successors: dict[Stored, Wanted] = {}
        self.rivals: dict[Stored, list[Wanted]] = {}
        self._labels, self._stored, self._wanted = labels, stored, wanted
        by_entities = {new.entities: new for new in wanted}
        self._namesakes = {old: new for old in stored if (new := by_entities.get(self.renamed_ends(old)))}
        self._unchanged = {old: new for old, new in self._namesakes.items() if self._only_names_differ(old, new)}
        self._movable = [old for old in stored if old.name not in dropped]
        self._follow_annotations()
        self._follow_evident_renames()
        for old in sorted(self._namesakes, key=self._has_a_displaced_end):
            if self._are_free(old, self._namesakes[old]):
                self.successors[old] = self._namesakes[old]
        self._follow_reversals()
        self._doubt_look_alikes()

    def renamed_ends(self, old: Stored) -> Entities:
        """A stored group's entities, with the labels at their ends as they are called now."""
        if not isinstance(of := old.entities, Relationships):
            return of
        return Relationships(of.type, *(self._labels.get(str(end), end) for end in (of.start, of.end)))

    def _has_a_displaced_end(self, old: Stored) -> bool:
        """Whether a type was loaded to a label that is dropped, and whose name goes to another."""
        displaced = set(self._labels.values()) - self._labels.keys()
        return isinstance(of := old.entities, Relationships) and not displaced.isdisjoint([of.start, of.end])

    def _are_free(self, old: Stored, new: Wanted) -> bool:
        return old not in self.successors and new not in self.successors.values()

    def _follow_annotations(self) -> None:
        """`renamed_from` may stay in the model. Load state records it, so that two names do not swap a second time."""
        annotated = {new.name: new.renamed_from for new in self._wanted if new.renamed_from}
        applied = {(old.name, old.renamed_from) for old in self._stored}
        for new in self._wanted:
            name = new.renamed_from or annotated.get(new.name)
            if name in (None, new.name) or (new.name, name) in applied:
                continue
            named = [old for old in self._movable if old.name == name and self._has_the_same_ends(old, new)]
            for old in sorted(named, key=lambda old: self.renamed_ends(old) != _as_type(new.entities, old.name)):
                is_staying = old in self._unchanged and old.renamed_from == self._unchanged[old].renamed_from
                if not is_staying and self._are_free(old, new):
                    self.successors[old] = new

    def _follow_evident_renames(self) -> None:
        """Only names differ, the old name has left the model or goes to another group, and the new one is free."""
        settled = {*self._unchanged.values(), *self.successors.values()}
        olds = [old for old in self._movable if old.current and old not in self._unchanged | self.successors]
        news = [new for new in self._wanted if new not in settled] if olds else []
        pairs = [(old, new) for old, new in self._with_the_same_rows(olds, news) if self._only_names_differ(old, new)]
        holders = {new: old for old, new in self._namesakes.items() if old.current}
        while True:
            leaving = {*self.successors, *(old for old, _ in pairs)}
            arriving = {*self.successors.values(), *(new for _, new in pairs)}
            names = {new.name for new in self._wanted if new not in arriving}
            fitting = [
                (old, new)
                for old, new in pairs
                if (old.name not in names or (old.name == new.name and self._namesakes.get(old, new) in arriving))
                and holders.get(new, old) in leaving
            ]
            if fitting == pairs:
                break
            pairs = fitting
        uses = Counter(group for pair in pairs for group in pair)
        for old, new in pairs:
            if uses[old] == uses[new] == 1:
                self.successors[old] = new
            else:
                self.rivals.setdefault(old, []).append(new)

    def _follow_reversals(self) -> None:
        for old in (old for old in self._movable if old not in self.successors and old.current):
            for new in (new for new in self._wanted if new.name == old.name and self._has_the_same_ends(old, new)):
                if self._are_free(old, new) and counterparts(old, new):
                    self.successors[old] = new

    def _doubt_look_alikes(self) -> None:
        """A new group with a dropped one's rows and keys, and other properties, would make its entities again."""
        known = {*self.successors.values(), *self._namesakes.values()}
        olds = [old for old in self._movable if old.current and old not in self.successors | self.rivals]
        for old, new in self._with_the_same_rows(olds, [new for new in self._wanted if new not in known]):
            self.rivals.setdefault(old, []).append(new)

    def _with_the_same_rows(self, olds: list[Stored], news: list[Wanted]) -> Iterator[tuple[Stored, Wanted]]:
        """The pairs in which some two mappings make the same entities. An open set has too many types to try all."""
        positions: dict[str, set[int]] = {}
        for position, new in enumerate(news):
            for member in new.members:
                positions.setdefault(_identity(member.mapping, {}), set()).add(position)
        for old in olds:
            found = (positions.get(_identity(member.mapping, self._labels), ()) for member in old.current)
            yield from ((old, news[position]) for position in sorted(set[int]().union(*found)))

    def _has_the_same_ends(self, old: Stored, new: Wanted) -> bool:
        before, now = self.renamed_ends(old), new.entities
        if isinstance(before, Nodes) or isinstance(now, Nodes):
            return True
        return {before.start, before.end} == {now.start, now.end}

    def _only_names_differ(self, old: Stored, new: Wanted) -> bool:
        before = [_without_names(member.mapping, self._labels) for member in old.current]
        now = [_without_names(member.mapping, {}) for member in with_known_columns(new, old).members]
        return len(before) == len(now) and all(before.count(one) == now.count(one) for one in before)


def counterparts(old: Stored, new: Wanted) -> Counterparts:
    """Pairs of mappings of one asset and one source, the most alike first, in the order of the model."""

    def differences(pair: tuple[StoredMapping, WantedMapping]) -> list[bool]:
        before, now = (
            (sorted(one.key.values()), one.where, sorted(one.properties.values()), end_columns(one))
            for one in (pair[0].mapping, pair[1].mapping)
        )
        return [first != second for first, second in zip(before, now, strict=True)]

    candidates = [
        (before, now)
        for before, now in product(old.current, new.members)
        if (before.asset.part, before.mapping.source) == (now.entry.part, now.mapping.source)
    ]
    pairs: Counterparts = []
    for before, now in sorted(candidates, key=differences):
        if not any(before is first or now is second for first, second in pairs):
            pairs.append((before, now))
    return sorted(pairs, key=lambda pair: new.members.index(pair[1]))


def end_columns(mapping: AppliedMapping) -> list[list[str]]:
    """The columns of a relationship's start, and those of its end."""
    return [sorted(key.values()) for _, key in mapping.ends]


def _as_type(entities: Entities, name: str) -> Entities:
    return replace(entities, type=name) if isinstance(entities, Relationships) else Nodes(name)


def _without_names(mapping: AppliedMapping, labels: dict[str, str]) -> tuple[Any, ...]:
    """What a mapping reads, whatever it calls its properties and whichever way it points."""
    return _identity(mapping, labels), sorted(mapping.properties.values())


def _identity(mapping: AppliedMapping, labels: dict[str, str]) -> str:
    """What decides which entities a mapping makes."""
    ends = sorted((labels.get(label, label), sorted(key.values())) for label, key in mapping.ends)
    parts = [mapping.source, sorted(mapping.key.values()), ends, mapping.where, mapping.explode, mapping.scope]
    return json.dumps(parts, sort_keys=True)
