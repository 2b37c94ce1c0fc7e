"""The load state as a migration leaves it: under the new names, with its partitions and watermarks."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple
from uuid import uuid4

from graph_etl.changes.applied import indexed
from graph_etl.changes.comparison import Comparison, Succession
from graph_etl.changes.groups import Stored, StoredMapping, WantedMapping
from graph_etl.changes.indexes import Index, asked_for
from graph_etl.changes.listing import Change
from graph_etl.graph import read
from graph_etl.graph.catalog import Definition
from graph_etl.graph.conditions import count_where, has_property
from graph_etl.graph.entities import Nodes, Relationships
from graph_etl.graph.state import read_state
from graph_etl.graph.state_format import AppliedIndex, AppliedMapping, AssetState, Footprint, LoadState
from graph_etl.load.state import OWN_DELETIONS, losses_digest, watched_ends
from graph_etl.migrate.context import MigrationContext
from graph_etl.migrate.marks import carried_keys
from graph_etl.migrate.schema_steps import follows_model
from graph_etl.model.model import Entry


class _Carried(NamedTuple):
    """One mapping of the old state, and where it goes."""

    state_name: str
    group: Stored
    member: StoredMapping
    mapping: AppliedMapping
    keys: dict[str, str]  # The new fingerprint for each old one.
    holds_marks: bool = True


def next_states(
    context: MigrationContext,
    changes: Sequence[Change],
    staying: Collection[Stored],
    untouched: list[Definition],
    *,
    forgets: bool,
) -> dict[str, LoadState]:
    """Each state that changes. An empty one is to be deleted.

    `staying` are the dropped groups that are still to be remembered, and `untouched` the indexes that stay as they are.
    If the migration only `forgets`, no entity moves, and a group that would have to is forgotten whole.
    """
    comparison = context.comparison
    successions = [one for one in comparison.successions if not (forgets and one.changes_identity)]
    carried = [one for succession in successions for one in _of_succession(context, succession, forgets=forgets)]
    external = [group for group in comparison.others if group.model == comparison.model.state_name]
    labels = {} if forgets else comparison.labels
    carried += [_unmoved(group, member, labels) for group in (*staying, *external) for member in group.members]
    own = [*(succession.old for succession in comparison.successions), *comparison.gone]
    names = dict.fromkeys([*(group.state_name for group in own), *(one.state_name for one in carried)])
    before = {name: comparison.states.get(name) or read_state(context.graph, name) for name in names}
    sizes = {change.group: change.entities or 0 for change in changes if change.kind == "renamed"}
    after = {name: _state(context, name, before[name], carried, sizes, untouched) for name in names}
    after = {name: _with_losses(context, name, after, carried, labels) for name in names}
    return {name: state for name, state in after.items() if state.assets != before[name].assets}


def _of_succession(context: MigrationContext, succession: Succession, *, forgets: bool) -> Iterator[_Carried]:
    pairs, parts = dict(succession.pairs), {member.entry.part for member in succession.new.members}
    holds_marks = forgets or not _may_hold_other_values(context, succession)
    for before in succession.old.current:
        now = pairs.get(before)
        if now or (before.asset.part in parts and not succession.changes_identity) or not pairs:
            mapping = _migrated(succession, before.mapping, now or succession.new.members[0], forgets=forgets)
            mapping = mapping.updated(types=mapping.types | context.key_types.get(succession.old, {}))
            keys = carried_keys(succession, before, now, mapping) if now and not forgets else {}
            yield _Carried(succession.new.state_name, succession.old, before, mapping, keys, holds_marks)


def _migrated(succession: Succession, old: AppliedMapping, now: WantedMapping, *, forgets: bool) -> AppliedMapping:
    """A mapping with the new names, less what is dropped. What is new in it is left for a load to claim."""
    moves, new = {} if forgets else succession.moves | succession.key.moves, now.mapping
    kept = succession.new.givers.keys() if forgets else succession.kept_properties

    def renamed(fields: dict[str, str]) -> dict[str, str]:
        staying = {name: value for name, value in fields.items() if name in kept}
        return staying | {name: fields[before] for name, before in moves.items() if before in fields}

    has_new_key = succession.changes_identity or not old.key
    key = new.key if has_new_key and new.source == old.source else renamed(old.key) or old.key
    is_following = follows_model(succession) and not forgets
    wanted = [list(index.properties) for index in asked_for([succession.new]) if index.type == "range"]
    labels = [name if forgets else succession.renamed_labels.get(name, name) for name in old.labels]
    return old.updated(
        key=key,
        properties={name: column for name, column in renamed(old.key | old.properties).items() if name not in key},
        types=renamed(old.types),
        scope=renamed(old.scope),
        labels=[name for name in labels if name in succession.new.extra_labels],
        label_columns=old.label_columns if any(one.mapping.label_columns for one in succession.new.members) else [],
        ends=_ends(succession, old, new),
        cardinality=new.cardinality if succession.is_reversed else old.cardinality,
        indexes=new.indexes if is_following else [names for names in old.indexes if names in wanted],
        constraints=new.constraints if is_following else old.constraints,
        definitions=new.definitions if is_following else _kept_definitions(succession, old),
        renamed_from=succession.new.renamed_from if succession.is_renamed else old.renamed_from,
    )


def _kept_definitions(succession: Succession, old: AppliedMapping) -> list[AppliedIndex]:
    """The model's definitions that were there before, by name or by footprint, perhaps with other settings."""
    names, places = {one.name for one in old.definitions if one.name}, indexed([old])
    wanted = (one for member in succession.new.members for one in member.mapping.definitions)
    return [one for one in wanted if one.name in names or one.footprint in places]


def _ends(succession: Succession, old: AppliedMapping, new: AppliedMapping) -> list[tuple[str, dict[str, str]]]:
    if new.source == old.source:
        return new.ends
    columns = [key for _, key in old.ends][:: -1 if succession.is_reversed else 1]
    return [(label, key) for (label, _), key in zip(new.ends, columns, strict=True)]


def _unmoved(group: Stored, member: StoredMapping, labels: dict[str, str]) -> _Carried:
    ends = [(labels.get(label, label), key) for label, key in member.mapping.ends]
    return _Carried(group.state_name, group, member, member.mapping.updated(ends=ends), {})


def _may_hold_other_values(context: MigrationContext, succession: Succession) -> bool:
    """Whether a renamed property may take a value that its rows do not give: another group's, or an outdated one."""
    old = succession.old
    doubts = [
        has_property(before) & (~has_property(name) if is_filled else context.claims.on_property(old, before))
        for name, before in succession.moves.items()
        for is_filled in [succession.is_filled(name)]
    ]
    has_marks = any(member.asset.marks for member in old.members)
    return bool(doubts) and has_marks and any(count_where(context.graph, old.entities, doubts))


def _state(
    context: MigrationContext,
    name: str,
    saved: LoadState,
    carried: list[_Carried],
    sizes: dict[Stored | None, int],
    untouched: list[Definition],
) -> LoadState:
    """One label's or type's state. `sizes` has the number of entities that each renamed group brings."""
    comparison = context.comparison
    arriving = [one for one in carried if one.state_name == name]
    parts = dict.fromkeys(one.member.asset.part for one in arriving)
    own = {
        part: _asset(context, [one for one in arriving if one.member.asset.part == part], untouched) for part in parts
    }
    assets = []
    for asset in saved.assets:  # In their order, so that an unchanged state compares as equal.
        if asset.model == comparison.model.state_name and asset.part in own:
            assets.append(own.pop(asset.part))
        elif asset.model != comparison.model.state_name or not (asset.applied or asset.retired):
            assets.append(asset)
    moved_in = sum(sizes.get(group, 0) for group in {one.group for one in arriving})
    moved_out = sum(size for group, size in sizes.items() if group and group.state_name == name)
    count = max(saved.count - moved_out, 0) + moved_in
    state = saved.updated(assets=assets + list(own.values()))
    if _has_lost_entities(context, name, saved) and (moved_in or moved_out):  # The new count would hide that.
        state = state.updated(losses=state.losses | {OWN_DELETIONS: uuid4().hex})
    return state.updated(count=count if any(asset.marks for asset in state.assets) else 0)


def _asset(context: MigrationContext, carried: list[_Carried], untouched: list[Definition]) -> AssetState:
    """One asset's state from the mappings that go to it. They come from several only if types are merged."""
    comparison, name = context.comparison, carried[0].state_name
    origins = [*{id(one.member.asset): one.member.asset for one in carried}.values()]
    keys = {old: new for one in carried for old, new in one.keys.items()}
    is_moved = any(one.group.state_name != name for one in carried)
    # A watermark that is not carried would hold again, wrongly, if the model went back to its old names.
    is_stale = is_moved or any(one.mapping != one.member.mapping for one in carried)
    successions = [one for one in comparison.successions if one.new.state_name == name]
    dropped = {label for succession in successions for label in succession.dropped_labels}
    applied = [one.mapping for one in sorted(carried, key=_position) if not one.member.is_retired]
    retired = [one.mapping for one in carried if one.member.is_retired]
    marks = {
        keys.get(key, key): mark
        for asset in origins
        for key, mark in asset.marks.items()
        if key in keys or not is_stale
    }
    return origins[0].updated(
        applied=applied,
        retired=retired,
        found_indexes=_found_indexes(comparison, name, applied + retired, untouched),
        partitions=sorted({key for asset in origins for key in asset.partitions}),
        labels=[label for label in origins[0].labels if label not in dropped],
        columns={source: columns for asset in origins for source, columns in asset.columns.items()},
        marks=marks if all(one.holds_marks for one in carried) else {},
        spellings={keys.get(key, key): value for asset in origins for key, value in asset.spellings.items()},
    )


def _position(carried: _Carried) -> int:
    stored = carried.member.asset.applied + carried.member.asset.retired
    return next(number for number, mapping in enumerate(stored) if mapping is carried.member.mapping)


def _found_indexes(
    comparison: Comparison, name: str, mappings: list[AppliedMapping], untouched: list[Definition]
) -> list[Footprint]:
    assets = comparison.states.get(name, LoadState()).assets
    claimed = indexed(mapping for asset in assets for mapping in asset.applied + asset.retired)
    found = [names for asset in assets for names in asset.found_indexes]
    present = [Index.of(one).footprint for one in untouched if Index.of(one).state_name == name]
    kept = (one for one in indexed(mappings) if one in found or (one in present and one not in claimed))
    return list({repr(one): one for one in kept}.values())


def _with_losses(
    context: MigrationContext, name: str, after: dict[str, LoadState], carried: list[_Carried], labels: dict[str, str]
) -> LoadState:
    """Tie the watermarks that held before to the tokens that the new names have. The others are dropped."""
    comparison, state = context.comparison, after[name]
    old_labels = {new: old for old, new in labels.items()}

    def digest(states: dict[str, LoadState], of: str, ends: list[str]) -> str:
        tokens = [states.get(f"node/{end}", LoadState()).losses.get(of.partition("/")[2], "") for end in sorted(ends)]
        return losses_digest(states[of], tokens)

    for entry in (entry for entry in comparison.model.entries if entry.state_name == name):
        origins = {(one.group.state_name, one.member.asset.losses) for one in carried if _is_of(one, entry)}
        asset, ends = state.asset(comparison.model.state_name, entry.part), watched_ends(comparison.model, entry)
        if asset and asset.marks and origins:
            old_ends = [old_labels.get(end, end) for end in ends]
            held = all(
                losses == digest(comparison.states, origin, old_ends)
                and (origin == name or not _has_lost_entities(context, origin, comparison.states[origin]))
                for origin, losses in origins
            ) and (state.losses == comparison.states.get(name, state).losses)
            losses = digest(comparison.states | after, name, ends)
            state = state.with_asset(asset.updated(losses=losses) if held else asset.updated(marks={}))
    return state


def _is_of(carried: _Carried, entry: Entry) -> bool:
    return (carried.state_name, carried.member.asset.part) == (entry.state_name, entry.part)


def _has_lost_entities(context: MigrationContext, name: str, state: LoadState) -> bool:
    kind, _, label = name.partition("/")
    return (
        bool(state.count)
        and read.count(context.graph, (Nodes if kind == "node" else Relationships)(label)) < state.count
    )
