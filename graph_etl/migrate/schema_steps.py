"""The indexes and constraints that a migration drops before its edits, and those that it makes after them."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from graph_etl.changes.comparison import Succession
from graph_etl.changes.groups import Stored
from graph_etl.changes.indexes import Index, asked_for, definitions, is_hand_made, missing, obsolete, replaced
from graph_etl.graph import schema
from graph_etl.graph.catalog import Definition
from graph_etl.graph.entities import Nodes
from graph_etl.graph.journal import Line
from graph_etl.graph.names import quote
from graph_etl.migrate.context import MigrationContext


class SchemaSteps(NamedTuple):
    """A constraint that is in both lists is set aside, since entities pass through each other's keys."""

    dropped: list[Definition]
    made: list[Definition]
    untouched: list[Definition]

    @property
    def lines(self) -> list[Line]:
        """The steps as users are shown them."""
        return [
            *(Line(text=f"drop {Index.of(one)}") for one in self.dropped if one not in self.made),
            *(Line(text=f"{'remake' if one in self.dropped else 'make'} {Index.of(one)}") for one in self.made),
        ]


def follows_model(succession: Succession) -> bool:
    """Whether a migration makes a group's indexes, since the old ones are on other names. Else a load does."""
    return succession.changes_identity or bool(succession.moves)


def plan_schema(context: MigrationContext, staying: Collection[Stored]) -> SchemaSteps:
    """Plan the steps, and note what others have made that is in the way. `staying` groups keep their indexes."""
    comparison, present = context.comparison, definitions(context.graph)
    dropped, set_aside = obsolete(context.graph, comparison, staying), []
    moving = [succession for succession in comparison.successions if follows_model(succession)]
    remade = replaced(context.graph, comparison, dropped)
    dropped = [one for one in present if one in dropped or any(one == old for _, old in remade)]
    wanted = list(dict.fromkeys([*asked_for(succession.new for succession in moving), *(new for new, _ in remade)]))
    own = asked_for((succession.old for succession in comparison.successions), with_retired=True)
    for succession in (succession for succession in moving if succession.changes_identity):
        key = Index("unique", "node", succession.new.name, tuple(succession.new.key))
        for one in (one for one in present if key in wanted and one not in dropped and Index.of(one).has_place_of(key)):
            if one.is_unique:
                set_aside.append(one)
            elif one.type == "range" and Index.of(one) in own and not is_hand_made(one, comparison.states):
                dropped.append(one)
            elif one.type == "range":
                context.problems.append(
                    f"The key of {key.name} needs a uniqueness constraint, but a plain index is in its place. "
                    f"Run DROP INDEX {quote(one.name)}: the constraint brings its own index."
                )
    untouched = [one for one in present if one not in dropped + set_aside]
    for succession in comparison.successions:
        context.problems.extend(_constraints_in_the_way(succession, untouched))
    claimed = asked_for([*comparison.others, *staying, *(succession.new for succession in comparison.successions)])
    foreign = [one for one in untouched if Index.of(one) not in claimed]
    context.notes.extend(dict.fromkeys(note for succession in moving for note in _left_behind(succession, foreign)))
    made = [index.definition for index in missing(wanted, untouched + set_aside)]
    context.problems.extend(_duplicates_in_the_way(context, made))
    return SchemaSteps(dropped + set_aside, set_aside + made, untouched + set_aside)


def _duplicates_in_the_way(context: MigrationContext, made: list[Definition]) -> Iterator[str]:
    """A `unique` that cannot be made would leave the migration unfinished. Keys are checked where they change."""
    successions = {succession.new.state_name: succession for succession in context.comparison.successions}
    for index in (Index.of(one) for one in made if one.is_unique):
        label, names = index.name, list(index.properties)
        if succession := successions.get(index.state_name):
            moves = succession.moves | succession.key.moves
            label, names = succession.old.name, [moves.get(name, name) for name in names]
        is_key = succession and set(index.properties) == set(succession.new.key)
        if not is_key and (examples := schema.duplicates(context.graph, Nodes(label), names)):
            yield f"The graph's nodes break {index}: {examples}. Mend those, or load once without that `unique`."


def _constraints_in_the_way(succession: Succession, untouched: list[Definition]) -> Iterator[str]:
    """Another's constraint could fail a batch halfway through the migration."""
    old, new, key = succession.old, succession.new, succession.key
    moves = succession.moves | key.moves
    copied = {name for name in moves if name in key.moves or not succession.is_filled(name)}
    written = copied | set(new.key if key.has_new_values else ())
    removed = {*moves.values(), *succession.dropped_properties, *succession.old_key_properties}
    for one in (one for one in untouched if Index.of(one).is_constraint):
        names, on = set(one.properties), Index.of(one).state_name
        is_hit = names & written or (one.type in ("key", "exists") and names & removed)
        if (on == new.state_name and succession.is_renamed) or (on == old.state_name and is_hit):
            yield (
                f"The change of {old.title} could break {Index.of(one)}, which this model did not make. "
                f"Run DROP CONSTRAINT {quote(one.name)}, and make it again after the migration if it still applies."
            )


def _left_behind(succession: Succession, foreign: list[Definition]) -> Iterator[str]:
    old_names = {*succession.moves.values(), *succession.key.moves.values()}
    for one in foreign:
        if Index.of(one).state_name == succession.old.state_name and (
            succession.is_renamed or old_names.intersection(one.properties)
        ):
            yield f"This model did not make {Index.of(one)}, called {one.name}, so it stays on the old name."
