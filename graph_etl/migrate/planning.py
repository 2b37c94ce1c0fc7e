"""Works out all that a migration does, and refuses it whole if any part would lose data. Nothing is written."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from graph_etl.changes.claims import Claims
from graph_etl.changes.comparison import Comparison, compare_model
from graph_etl.changes.groups import Stored
from graph_etl.changes.indexes import index_changes
from graph_etl.changes.listing import Change, entity_changes
from graph_etl.changes.open_sets import types_of_dropped_set
from graph_etl.changes.reading import applied_states
from graph_etl.errors import GraphEtlError, UsageError, nearest
from graph_etl.graph import catalog
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Nodes, Relationships
from graph_etl.graph.journal import Journal, Line
from graph_etl.graph.state_format import AssetState, LoadState
from graph_etl.migrate.context import MigrationContext
from graph_etl.migrate.keys import KeyFinder
from graph_etl.migrate.refusals import check_changes
from graph_etl.migrate.schema_steps import SchemaSteps, plan_schema
from graph_etl.migrate.states import next_states
from graph_etl.migrate.steps import StepList
from graph_etl.model.model import Model
from graph_etl.staging.progress import Progress
from graph_etl.staging.relation import Relation
from graph_etl.staging.workspace import Workspace


@dataclass(frozen=True)
class Options:
    """`drop` names the labels and types to delete. With `keep`, all else stays as it is and is forgotten.

    `forget` names other models that no longer load the graph.
    """

    drop: tuple[str, ...] = ()
    keep: bool = False
    forget: tuple[str, ...] = ()


@dataclass(frozen=True)
class Migration:
    """A planned migration, the rows of each of its steps, and what users should know beside those."""

    journal: Journal
    rows: list[Relation] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_resumed: bool = False


class MigrationRefused(GraphEtlError):
    """A step would lose data, and nothing was changed."""

    def __init__(self, problems: list[str]) -> None:
        super().__init__("\n".join([*dict.fromkeys(problems), "Nothing was changed."]))


def plan_migration(graph: Graph, model: Model, options: Options, workspace: Workspace, progress: Progress) -> Migration:
    """The migration from the applied model to this one. Its tables are in `workspace`."""
    progress.start("planning")
    saved = applied_states(graph, model)
    dropped = (one for name in options.drop for one in types_of_dropped_set(model, saved, name) or [name])
    options = replace(options, drop=tuple(dropped))
    without_forgotten = _without_models(saved, model, options.forget)
    comparison = compare_model(model, saved | without_forgotten, options.drop)
    context = MigrationContext(graph, workspace, progress, comparison, Claims(comparison, options.drop))
    _check_names(context, options.drop)
    found = entity_changes(graph, comparison, options.drop)
    unnamed = [one for one in found if one.kind == "entry_dropped" and one.group and one.group.name not in options.drop]
    changes = [one for one in found if one not in unnamed and (one.kind == "entry_dropped" or not options.keep)]
    left = [one for one in unnamed if not options.keep and not _goes_with_its_nodes(comparison, one, changes)]
    context.notes.extend(
        f"{one}, and stays: `--drop {one.asset.partition('/')[2]}` deletes it, and `--keep` forgets it." for one in left
    )
    staying = [one.group for one in left if one.group]
    if options.keep:
        forgotten = [one for one in found if one not in changes]
        forgotten += [one for one in index_changes(graph, comparison, found) if one.is_left_over]
        lines = [Line(text=f"forget that {one.text}", entities=one.entities) for one in forgotten]
        schema = SchemaSteps([], [], [])
    else:
        lines, schema = [], plan_schema(context, staying)
        check_changes(context, changes)
    steps = StepList(context)
    lines += [Line(text=one.step, entities=one.entities) for one in changes] + steps.add_changes(changes)
    rekeyed = {one.group for one in changes if one.kind in ("key_retyped", "key_replaced") and one.entities}
    for keys in KeyFinder(context).find([one for one in comparison.successions if one.old in rekeyed and one.pairs]):
        steps.add_keys(keys)
    if context.problems:
        raise MigrationRefused(context.problems)
    planned = list(steps.steps())
    states = next_states(context, changes, staying, schema.untouched, forgets=options.keep)
    journal = Journal(
        lines=[Line(text=f"forget the model {name}") for name in options.forget if without_forgotten]
        + lines
        + schema.lines,
        dropped=schema.dropped,
        steps=[step for step, _ in planned],
        made=schema.made,
        states={name: state.stored() for name, state in (without_forgotten | states).items()},
    )
    return Migration(journal, [rows for _, rows in planned], context.notes)


def _without_models(states: dict[str, LoadState], model: Model, names: Sequence[str]) -> dict[str, LoadState]:
    """The states that change if some models claim nothing. Which indexes were made by hand is still remembered."""
    others = {asset.model for state in states.values() for asset in state.assets if asset.model} - {model.state_name}
    for name in (name for name in names if name not in others):
        raise UsageError(f"No other model called {name!r} has loaded this graph. {nearest(name, sorted(others))}")

    def emptied(asset: AssetState) -> AssetState:
        kept = AssetState(model=asset.model, part=asset.part, found_indexes=asset.found_indexes)
        return kept if asset.model in names else asset

    after = {name: state.updated(assets=list(map(emptied, state.assets))) for name, state in states.items()}
    return {name: state for name, state in after.items() if state != states[name]}


def _check_names(context: MigrationContext, names: Sequence[str]) -> None:
    """A name that the graph does not have is no error, so that a command which has finished can be run again."""
    gone = [group.name for group in context.comparison.gone]
    context.notes.extend(
        f"{group.title} stays, since the type had relationships before this model claimed it."
        for group in context.comparison.gone
        if group.name in names and group.may_be_others
    )
    for name in (name for name in names if name not in gone):
        if any(name in (entry.name, entry.listed_in) for entry in context.comparison.model.entries):
            raise UsageError(f"{name} is still in the model. Take it out before you drop it.")
        if name in catalog.labels(context.graph) + catalog.relationship_types(context.graph):
            raise UsageError(f"This model has no record of loading {name}, so it does not drop it.")
        context.notes.append(f"There is no {name} to drop. {nearest(name, gone) if gone else ''}".strip())


def _goes_with_its_nodes(comparison: Comparison, change: Change, changes: list[Change]) -> bool:
    """Whether a dropped type has an end whose label is dropped too, and which no other model loads."""
    deleted: list[Stored] = [one.group for one in changes if one.kind == "entry_dropped" and one.group]
    labels = {group.name for group in deleted if isinstance(group.entities, Nodes)}
    labels -= {name for other in comparison.others for name in (other.name, *other.extra_labels)}
    entities = change.group.entities if change.group else None
    return isinstance(entities, Relationships) and not labels.isdisjoint([entities.start, entities.end])
