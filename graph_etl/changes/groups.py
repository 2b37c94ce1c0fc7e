"""Groups: one model's mappings of a label, or of a type between two labels. A change is always to a whole group."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from graph_etl.changes.applied import as_applied, constants, end_labels
from graph_etl.graph.conditions import Condition, all_of, any_of, has_property, has_value, is_among
from graph_etl.graph.entities import Entities, Nodes, Relationships
from graph_etl.graph.state_format import AppliedMapping, AssetState, LoadState
from graph_etl.model.faults import Place
from graph_etl.model.mappings import Mapping
from graph_etl.model.model import Entry, Model


class Giver(NamedTuple):
    """Where a property's values come from: a source's column, or a constant of `scope`."""

    source: str
    column: str | None
    constant: str | None = None


@dataclass(frozen=True, eq=False)
class StoredMapping:
    """A mapping that load state holds, and the state of its asset."""

    mapping: AppliedMapping
    asset: AssetState
    is_retired: bool = False


@dataclass(frozen=True, eq=False)
class WantedMapping:
    """A mapping of the model, in the form of an applied one and as it is declared."""

    mapping: AppliedMapping
    declared: Mapping
    entry: Entry
    place: Place


@dataclass(frozen=True, eq=False)
class Group[Member: (StoredMapping, WantedMapping)]:
    """The mappings that describe the same entities. `model` is the name that load state knows their model by."""

    model: str | None
    entities: Entities
    members: list[Member]
    rival_scopes: tuple[dict[str, str], ...] = ()  # Those that the model's other entries write on the same nodes.

    @property
    def name(self) -> str:
        """The label or type."""
        return str(self.entities)

    @property
    def state_name(self) -> str:
        """The name of the load state and of the lock."""
        return f"{'node' if isinstance(self.entities, Nodes) else 'relationship'}/{self.name}"

    @property
    def title(self) -> str:
        """The group as messages name it."""
        of = self.entities
        return self.name if isinstance(of, Nodes) else f"{of.type} from {of.start} to {of.end}"

    @cached_property
    def current(self) -> list[Member]:
        """The members that are not retired."""
        return [member for member in self.members if not (isinstance(member, StoredMapping) and member.is_retired)]

    @cached_property
    def key(self) -> list[str]:
        """The names of the key's properties."""
        return list((self.current or self.members)[0].mapping.key)

    @cached_property
    def givers(self) -> dict[str, set[Giver]]:
        """For each property, the key's too, where any member takes it from."""
        found: dict[str, set[Giver]] = {}
        for member in self.members:
            for name, giver in givers_of(member.mapping).items():
                if member in self.current or name not in member.mapping.key:
                    found.setdefault(name, set()).add(giver)
        return found

    @cached_property
    def extra_labels(self) -> list[str]:
        """The further labels that the members give, also those that came from a column."""
        names: set[str] = set()
        for member in self.members:
            names.update(member.mapping.labels, member.asset.labels if isinstance(member, StoredMapping) else ())
        return sorted(names - {self.name})

    @property
    def may_be_others(self) -> bool:
        """Whether an open set found relationships in this type, and has no `scope` that tells its own from those."""
        claims = [member.asset.open_set for member in self.members if isinstance(member, StoredMapping)]
        was_in_use = any(claim and not claim.was_empty for claim in claims)
        return was_in_use and not all(constants(member.mapping) for member in self.members)

    @property
    def renamed_from(self) -> str | None:
        """The first `renamed_from` of any member."""
        return next(filter(None, (member.mapping.renamed_from for member in self.current)), None)

    @cached_property
    def extent(self) -> Condition:
        """True for what the members can have written: it has their label or type, their key and their scope."""
        return self._extent(self.current or self.members)

    @cached_property
    def reach(self) -> Condition:
        """As `extent`, with what retired members can have written."""
        return self._extent(self.members)

    @property
    def in_scope(self) -> Condition:
        """True for what has the `scope` of any member, whatever its label or type."""
        return self._in_scope(self.members)

    def _extent(self, members: list[Member]) -> Condition:
        return all_of([is_among(self.entities), *map(has_property, self.key), self._in_scope(members)])

    def _in_scope(self, members: list[Member]) -> Condition:
        scopes = [*(constants(member.mapping) for member in members), *self.rival_scopes]
        return any_of(all_of(has_value(*pair) for pair in scope.items()) for scope in scopes)


type Stored = Group[StoredMapping]
type Wanted = Group[WantedMapping]


def givers_of(mapping: AppliedMapping) -> dict[str, Giver]:
    """Where a mapping takes each of its properties from."""
    columns = {name: Giver(mapping.source, column) for name, column in (mapping.key | mapping.properties).items()}
    return columns | {name: Giver(mapping.source, None, text) for name, text in constants(mapping).items()}


def stored_groups(states: dict[str, LoadState]) -> list[Stored]:
    """The groups of every model that has loaded the graph."""
    found: dict[tuple[str | None, Entities], list[StoredMapping]] = {}
    for state_name, state in states.items():
        for asset in sorted(state.assets, key=lambda asset: asset.part is not None):
            for is_retired, mappings in enumerate((asset.applied, asset.retired)):
                for mapping in mappings:
                    entities = _entities(state_name.partition("/")[2], mapping)
                    found.setdefault((asset.model, entities), []).append(
                        StoredMapping(mapping, asset, bool(is_retired))
                    )
    groups = [Group(model, entities, members) for (model, entities), members in found.items()]
    guests = [group for group in groups if group.extra_labels]
    return [replace(group, rival_scopes=tuple(_rival_scopes(group, groups, guests))) for group in groups]


def wanted_groups(model: Model) -> list[Wanted]:
    """The groups of a model. `properties: all` gives nothing until `with_known_columns` has filled it in."""
    found: dict[Entities, list[WantedMapping]] = {}
    for entry in (entry for entry in model.entries if not entry.is_external):
        for place, declared in zip(entry.places, entry.mappings, strict=True):
            member = WantedMapping(as_applied(declared, ()), declared, entry, place)
            found.setdefault(_entities(entry.name, member.mapping), []).append(member)
    return [Group(model.state_name, entities, members) for entities, members in found.items()]


def with_known_columns(wanted: Wanted, stored: Stored) -> Wanted:
    """A group in which `properties: all` stands for the columns that a stored group saw, so that no source is read."""

    def filled(member: WantedMapping) -> WantedMapping:
        source, assets = member.mapping.source, [old.asset for old in stored.members]
        assets = [asset for asset in assets if asset.part == member.entry.part] or assets
        columns = [column for asset in assets for column in asset.columns.get(source, ())]
        # A source that was never read may have any of the old columns.
        alike = [old for old in stored.current if old.mapping.source == source or not columns]
        columns += [column for old in alike for column in old.mapping.properties.values()]
        return replace(member, mapping=as_applied(member.declared, columns))

    members = [member if member.declared.properties is not None else filled(member) for member in wanted.members]
    return replace(wanted, members=members)


def _entities(name: str, mapping: AppliedMapping) -> Entities:
    return Relationships(name, *end_labels(mapping)) if mapping.ends else Nodes(name)


def _rival_scopes(group: Stored, groups: list[Stored], guests: Iterable[Stored]) -> Iterator[dict[str, str]]:
    hosts = [other for other in groups if other.name in group.extra_labels] if group.extra_labels else []
    for other in (*hosts, *(guest for guest in guests if group.name in guest.extra_labels)):
        if other.model == group.model and isinstance(other.entities, Nodes) and isinstance(group.entities, Nodes):
            yield from filter(None, (constants(member.mapping) for member in other.members))
