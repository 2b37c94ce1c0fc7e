"""The changes that a migration has to make: in words, as edits, and with the number of entities that they touch."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from graph_etl.changes.claims import Claims
from graph_etl.changes.comparison import Comparison, Succession
from graph_etl.changes.groups import Stored
from graph_etl.graph.conditions import (
    NEVER,
    Condition,
    any_of,
    count_where,
    has_label,
    has_property,
    has_value,
    have_same_value,
)
from graph_etl.graph.connection import Graph
from graph_etl.graph.edits import Edit
from graph_etl.graph.entities import Nodes

IDENTITY_KINDS = ("renamed", "reversed", "key_renamed", "key_retyped", "key_replaced", "unclear")
# How `plan` tells of a change and how `migrate` does, by the last word of its kind.
_WORDING = {
    "renamed": ("{} is renamed to {}", "rename {} to {}"),
    "reversed": ("{} is reversed", "reverse {}"),
    "retyped": ("{} changes its type: {}", "convert {}: {}"),
    "replaced": ("{} changes {}", "change {} {}"),
    "changed": ("{} changes its {}", ""),
    "dropped": ("{} is dropped", "remove {}"),
    "unclear": ("{} may have become {}", ""),
    "added": ("{} is new", ""),
}


@dataclass(frozen=True, eq=False)
class Change:
    """One edit of the model. `asset` names the label or type that it belongs to, as `node/Order`.

    `touched` is true for those entities of `group` that have to change. Each gets the `edits` whose condition it meets.
    """

    kind: str
    asset: str
    words: tuple[str, ...]  # What has changed, and perhaps into what.
    entities: int | None = None
    group: Stored | None = None
    touched: Condition = NEVER
    edits: list[tuple[Condition, Edit]] = field(default_factory=list)
    is_left_over: bool = False  # Whether a load leaves something in the graph that the model no longer gives.
    at_risk: Condition = NEVER  # True where a load would overwrite a value that a migration moves or protects.
    entities_at_risk: int = 0

    @property
    def text(self) -> str:
        """The change as a statement."""
        return _WORDING[self.kind.rpartition("_")[2]][0].format(*self.words)

    @property
    def step(self) -> str:
        """The change as a step of a migration."""
        return _WORDING[self.kind.rpartition("_")[2]][1].format(*self.words)

    @property
    def stops_load(self) -> bool:
        """Whether a load would make entities a second time, take them for others, or mix up their values.

        So does an index that has to be made anew, since a load must end with the model's indexes online.
        """
        if self.kind == "index_changed":
            return True
        return bool(self.entities if self.kind in IDENTITY_KINDS else self.entities_at_risk)

    @property
    def command(self) -> str:
        """The command that carries the change out."""
        if self.kind.endswith("_added"):
            return "load"
        return f"migrate --drop {self.group.name}" if self.kind == "entry_dropped" and self.group else "migrate"

    def as_json(self) -> dict[str, Any]:
        """The change as `plan --json` lists it."""
        shown = {"change": self.kind, "asset": self.asset, "description": self.text}
        return shown | {"entities": self.entities, "command": self.command}

    def __str__(self) -> str:
        noun = self.asset.partition("/")[0] + "s" * (self.entities != 1)
        return self.text if self.entities is None else f"{self.text} ({self.entities:,} {noun})"


def entity_changes(graph: Graph, comparison: Comparison, dropped: Collection[str] = ()) -> list[Change]:
    """The changes to nodes and relationships. What is dropped and was never in the graph is left out."""
    claims = Claims(comparison, dropped)
    found = [list(_of_succession(succession, claims)) for succession in comparison.successions]
    found += [[_of_gone(old, comparison, claims)] for old in comparison.gone]
    counted = []
    for changes in filter(None, found):
        assert changes[0].group
        conditions = list(dict.fromkeys(one for change in changes for one in (change.touched, change.at_risk)))
        counts = dict(zip(conditions, count_where(graph, changes[0].group.entities, conditions), strict=True))
        counted += [replace(one, entities=counts[one.touched], entities_at_risk=counts[one.at_risk]) for one in changes]
    return [change for change in counted if change.entities or not change.kind.endswith(("dropped", "unclear"))]


def has_edits(comparison: Comparison) -> bool:
    """Whether any group that is still in the model has changed. This reads nothing."""
    claims = Claims(comparison, ())
    return any(any(_of_succession(succession, claims)) for succession in comparison.successions)


def _of_succession(succession: Succession, claims: Claims) -> Iterator[Change]:
    old, new = succession.old, succession.new

    def change(
        kind: str, words: tuple[str, ...], touched: Condition, *edits: tuple[Condition, Edit], left: bool = False
    ) -> Change:
        return Change(kind, new.state_name, words, None, old, touched, list(edits), left)

    if succession.is_renamed:
        edits = _relabelling(old, old.name, new.name, old.extent, claims)
        yield change("renamed", (old.title, new.name), old.extent, *edits)
    if succession.is_reversed:
        edit = Edit(new_type=new.name, reverses=True)
        yield change("reversed", (old.title,), old.extent, (old.extent, edit))
    if succession.key.has_new_values:
        kind = "key_replaced" if succession.key.names is None else "key_retyped"
        yield change(kind, (f"the key of {new.name}", _key_text(succession)), old.extent)
    for name, before in succession.key.moves.items():
        edits = [(old.extent, Edit(copies={name: before}))]
        edits += _unless_kept(succession, before, old.extent, claims)
        yield change("key_renamed", (f"the key {new.name}.{before}", name), old.extent, *edits)
    for name, before in succession.moves.items():
        # A load may have given the new name its values already. Then only entities that it had no row for take one.
        edit = Edit(fills={name: before}) if succession.is_filled(name) else Edit(copies={name: before})
        edits = [(written(old, before), edit), *_unless_kept(succession, before, written(old, before), claims)]
        words, touched = (f"{new.name}.{before}", name), written(old, before) & has_property(before)
        renamed = change("property_renamed", words, touched, *edits, left=before not in new.givers)
        yield replace(renamed, at_risk=_overwritten(succession, name, before, claims))
    for name in succession.dropped_properties:
        touched, removal = _property_removal(old, name, claims)
        yield change("property_dropped", (f"{new.name}.{name}",), touched, removal, left=name not in new.givers)
    for before, name in succession.renamed_labels.items():
        touched = old.reach & has_label(before)
        words = f"{new.name}'s extra label {before}", name
        yield change("label_renamed", words, touched, *_relabelling(old, before, name, touched, claims))
    for name in succession.dropped_labels:
        touched, removal = _label_removal(old, name, claims)
        yield change("label_dropped", (f"{new.name}'s extra label {name}",), touched, removal, left=True)


def _overwritten(succession: Succession, name: str, before: str, claims: Claims) -> Condition:
    """Where a load cannot follow a property's rename: the old name gets other values, or the new one has some.

    A load writes only entities that have rows, and no later migration could tell those from the others.
    """
    if succession.is_filled(name):
        return NEVER
    is_reused = has_property(before) if before in succession.new.givers else NEVER
    is_taken = has_property(name) & ~have_same_value(name, before) & ~claims.on_property(succession.old, name)
    return written(succession.old, before) & (is_reused | is_taken)


def _of_gone(old: Stored, comparison: Comparison, claims: Claims) -> Change:
    """An entity that another group describes too stays, and loses only what this group alone gave it."""
    if rivals := comparison.rivals.get(old):
        words = old.title, " or ".join(new.name for new in rivals)
        return Change("unclear", old.state_name, words, group=old, touched=old.extent)
    if old.may_be_others:
        return Change("entry_dropped", old.state_name, (old.title,), group=old)
    doomed = old.reach & ~claims.on_entities(old)
    removals = [(doomed, (doomed, Edit(deletes=True)))]
    if claims.on_entities(old) != NEVER:
        labels = [old.name, *old.extra_labels] if isinstance(old.entities, Nodes) else []
        removals += [_property_removal(old, name, claims) for name in old.givers]
        removals += [_label_removal(old, name, claims) for name in labels]
    touched, edits = any_of(touched for touched, _ in removals), [edit for _, edit in removals]
    return Change("entry_dropped", old.state_name, (old.title,), None, old, touched, edits, True)


def written(group: Stored, name: str) -> Condition:
    """True where a group can have written a property. One that only `scope` gave must have that very value."""
    texts = [giver.constant for giver in group.givers[name]]
    if None in texts:
        return group.reach
    return group.reach & any_of(has_value(name, str(text)) for text in sorted(map(str, texts)))


def _property_removal(group: Stored, name: str, claims: Claims) -> tuple[Condition, tuple[Condition, Edit]]:
    """The entities that lose a value, and the edit. The edit applies more widely, so that fewer statements do."""
    applies = written(group, name) & ~claims.on_property(group, name)
    return applies & has_property(name), (applies, Edit(removed=[name]))


def _label_removal(group: Stored, name: str, claims: Claims) -> tuple[Condition, tuple[Condition, Edit]]:
    applies = group.reach & ~claims.on_label(group, name)
    return applies & has_label(name), (applies, Edit(removed_labels=[name]))


def _unless_kept(succession: Succession, name: str, moved: Condition, claims: Claims) -> list[tuple[Condition, Edit]]:
    """The removal of a property's old name, where no one gives that any longer."""
    applies = moved & ~claims.on_property(succession.old, name)
    return [] if name in succession.kept_properties else [(applies, Edit(removed=[name]))]


def _relabelling(group: Stored, old: str, new: str, which: Condition, claims: Claims) -> list[tuple[Condition, Edit]]:
    if not isinstance(group.entities, Nodes):
        return [(which, Edit(new_type=new))]
    return [(which, Edit(added_labels=[new])), (which & ~claims.on_label(group, old), Edit(removed_labels=[old]))]


def _key_text(succession: Succession) -> str:
    if succession.key.names is not None:
        types = (f"{name} from {old} to {new}" for name, (old, new) in succession.key.types.items())
        return ", ".join(types)
    stored, wanted = next(
        (pair for pair in succession.pairs if pair[0].mapping.key != pair[1].mapping.key),
        (succession.old.members[0], succession.new.members[0]),
    )
    return f"from {_as_written(stored.mapping.key)} to {_as_written(wanted.mapping.key)}"


def _as_written(key: dict[str, str]) -> str:
    fields = [name if name == column else f"{{{name}: {column}}}" for name, column in key.items()]
    return fields[0] if len(fields) == 1 else f"[{', '.join(fields)}]" if fields else "none"
