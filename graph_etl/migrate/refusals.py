"""What would make a migration lose data, found before its first write. `keys.py` checks keys with new values."""

from collections.abc import Iterator, Sequence

from graph_etl.changes.comparison import Succession
from graph_etl.changes.listing import Change, written
from graph_etl.graph.conditions import (
    ALWAYS,
    NEVER,
    Condition,
    all_of,
    any_of,
    count_where,
    has_property,
    have_same_value,
    is_among,
    show_where,
)
from graph_etl.graph.entities import Entities, Nodes, Relationships
from graph_etl.migrate.context import MigrationContext
from graph_etl.staging.messages import SHOWN_ROWS, plural

_KEEP = "`graph-etl migrate --keep` leaves the graph as it is, and takes the model as it stands."


def check_changes(context: MigrationContext, changes: Sequence[Change]) -> None:
    """Add a problem for each change that cannot be made safely. `changes` are all that would be made."""
    for change in (change for change in changes if change.kind == "unclear"):
        name = change.asset.partition("/")[2]
        fix = f"If so, give the new entry `renamed_from: {name}`. If not, `--drop {name}` deletes the old one."
        context.problems.append(f"{change}. {fix} {_KEEP}")
    for succession in context.comparison.successions:
        if any(change.group is succession.old and change.entities for change in changes):
            context.problems.extend(_untraceable(succession))
            _check_not_shared(context, succession)
            _check_name_is_free(context, succession, changes)
            _check_properties_are_free(context, succession, changes)
            _note_strangers(context, succession)


def _note_strangers(context: MigrationContext, succession: Succession) -> None:
    old = succession.old
    can_have_others = old.extent != is_among(old.entities)
    if can_have_others and (succession.is_renamed or succession.is_reversed):
        cause = "another key or scope than this model gives, and will not be changed"
        context.notes.extend(_described(context, old.entities, ~old.extent, old.key, cause, ("has", "have")))


def _untraceable(succession: Succession) -> Iterator[str]:
    title = succession.old.title
    if len(succession.reversals) > 1:
        yield f"Only some mappings of {title} are reversed, and a relationship does not tell which one made it. {_KEEP}"
    if succession.key.has_new_values and not succession.pairs:
        yield f"{title} has another key and another source. Change one, migrate and load, and then change the other."


def _check_not_shared(context: MigrationContext, succession: Succession) -> None:
    old = succession.old
    for other in context.comparison.others if succession.changes_identity else ():
        if other.state_name == old.state_name and other.current and other.model != old.model:
            cause = f"a claim from the model {other.model} too, which would no longer find what it loaded"
            fix = (
                "To change both models, run `graph-etl migrate --keep` for one, and then migrate the other. "
                f"If that model is no longer in use, add `--forget {other.model}`."
            )
            _refuse(context, old.entities, old.extent & other.extent, old.key, cause, fix)


def _check_name_is_free(context: MigrationContext, succession: Succession, changes: Sequence[Change]) -> None:
    """What has the new name already must be among what gets it, or must lose it in the same migration."""
    old, new, target = succession.old, succession.new, succession.new.entities
    has_key = all_of(map(has_property, new.key))
    if isinstance(target, Relationships):
        if not succession.is_renamed and not succession.is_reversed:
            return
        labels = {now: before for before, now in context.comparison.labels.items()}
        target = Relationships(target.type, *(labels.get(str(end), end) for end in (target.start, target.end)))
        leaving, rivals = _meeting(changes, target, "new_type"), new.in_scope
    elif succession.is_renamed:
        # A label that the model gives up may keep nodes which were never its own, unless a load could find those.
        is_given_up = any(change.group and change.group.entities == target for change in changes)
        leaving, rivals = _meeting(changes, target, "removed_labels", new.name), has_key if is_given_up else ALWAYS
    else:
        leaving, rivals = NEVER, has_key if succession.key.moves else NEVER
    moving = old.extent if isinstance(target, Nodes) else NEVER
    fix = "Rename or delete those, or choose another name."
    if any(gone.name == new.name for gone in context.comparison.gone):
        fix = f"`--drop {new.name}` deletes what the model wrote under that name, and `--drop {old.name}` the other."
    cause = f"in the graph already, so the {'name' if succession.is_renamed else 'place'} of {new.title} is taken"
    _refuse(context, target, rivals & ~moving & ~leaving, new.key, cause, fix, verbs=("is", "are"))


def _check_properties_are_free(context: MigrationContext, succession: Succession, changes: Sequence[Change]) -> None:
    old = succession.old
    for name, before in (succession.moves | succession.key.moves).items():
        if name in succession.moves and succession.is_filled(name):
            continue
        is_own = written(old, name) & ~context.claims.on_property(old, name) if name in old.givers else NEVER
        leaving = is_own | _meeting(changes, old.entities, "removed", name)
        taken = written(old, before) & has_property(name) & ~have_same_value(name, before) & ~leaving
        cause = f"another writer's value under the name {name}, which {before} would replace"
        fix = "Remove that property, or choose another name."
        _refuse(context, old.entities, taken, [*old.key, name], cause, fix)


def _meeting(changes: Sequence[Change], like: Entities, action: str, name: str | None = None) -> Condition:
    """True for the entities that are deleted, or get an edit that has this action, perhaps for one name."""
    alike = (change for change in changes if change.group and type(change.group.entities) is type(like))
    return any_of(
        condition
        for change in alike
        for condition, edit in change.edits
        if edit.deletes or (name in getattr(edit, action) if name else getattr(edit, action))
    )


def _refuse(
    context: MigrationContext,
    entities: Entities,
    condition: Condition,
    shown: list[str],
    cause: str,
    fix: str,
    verbs: tuple[str, str] = ("has", "have"),
) -> None:
    context.problems.extend(f"{text} {fix}" for text in _described(context, entities, condition, shown, cause, verbs))


def _described(
    context: MigrationContext,
    entities: Entities,
    condition: Condition,
    shown: list[str],
    cause: str,
    verbs: tuple[str, str],
) -> Iterator[str]:
    """A sentence on the entities that meet a condition, if there are any. `verbs` are for one and for several."""
    if condition != NEVER and (number := count_where(context.graph, entities, [condition])[0]):
        counted = plural(number, f"{entities} {'node' if isinstance(entities, Nodes) else 'relationship'}")
        examples = "; ".join(show_where(context.graph, entities, condition, shown, SHOWN_ROWS))
        yield f"{counted} {verbs[number > 1]} {cause}: {examples}."
