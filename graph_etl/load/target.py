"""Neo4j as the target of an asset: for a load, which holds a lock and writes, and for a plan, which does neither."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from graph_etl.changes.applied import indexed
from graph_etl.changes.indexes import indexes_of
from graph_etl.graph import indexes, schema
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Entities, Nodes
from graph_etl.graph.lock import Lock, locked
from graph_etl.graph.rights import Rights
from graph_etl.graph.state import read_state, save_states
from graph_etl.graph.state_format import AssetState, LoadState
from graph_etl.graph.write import Writer
from graph_etl.load.compare import samples
from graph_etl.load.context import LoadContext
from graph_etl.load.current_graph import CurrentGraph, IdCache
from graph_etl.load.model_check import ModelCheck
from graph_etl.load.nodes import NodeChanges, StagedNodes, compare_nodes, stage_nodes
from graph_etl.load.open_set import recall_set
from graph_etl.load.planned import PlannedChanges
from graph_etl.load.relationship_staging import StagedGroup, stage_relationships
from graph_etl.load.relationships import RelationshipChanges, compare_relationships
from graph_etl.load.rereading import require_other_rows
from graph_etl.load.rights import check_rights
from graph_etl.load.sender import Sender
from graph_etl.load.state import NextState, RecalledState, entities_of_entry, next_state, recall
from graph_etl.load.topics import check_unchanged_values
from graph_etl.model.model import Entry
from graph_etl.model.sharing import host_labels
from graph_etl.staging.account import account
from graph_etl.staging.context import AssetContext
from graph_etl.staging.outcome import Property, Written

Changes = list[NodeChanges] | list[RelationshipChanges]


@dataclass(frozen=True)
class GraphSession:
    """What the assets of one run share of the graph. With no `graph`, they are planned for an empty one."""

    graph: Graph | None
    planned: PlannedChanges
    id_cache: IdCache
    model_check: ModelCheck = field(default_factory=ModelCheck)

    @cached_property
    def rights(self) -> Rights:
        """What the run's user may do."""
        assert self.graph
        return Rights(self.graph)


@dataclass(frozen=True)
class PlanTarget:
    """Stages and compares one label or type, and only notes the changes for the plan's later assets."""

    current: CurrentGraph
    recalled: RecalledState
    left_over: list[str] = field(default_factory=list, kw_only=True)

    @property
    def state(self) -> AssetState:
        return self.recalled.own

    @property
    def other_states(self) -> dict[Entry, AssetState]:
        return self.recalled.others

    def stage(self, context: AssetContext) -> StagedNodes | list[StagedGroup]:
        stage = stage_nodes if context.entry.kind == "node" else stage_relationships
        return stage(self.load_context(context))

    def compare(self, asset: AssetContext, staged: StagedNodes | list[StagedGroup]) -> Changes:
        context = self.load_context(asset)
        changes: Changes = (
            [compare_nodes(context, staged)]
            if isinstance(staged, StagedNodes)
            else [pair for group in staged for pair in compare_relationships(context, group)]
        )
        require_other_rows(context, [change.difference for change in changes])
        for change in changes:
            check_unchanged_values(context, change.difference)
        return changes

    def write(self, asset: AssetContext, changes: Changes) -> Written:
        context = self.load_context(asset)
        state, written = _prepare(context, changes, self.left_over)
        for change in changes:
            change.plan(context)
        claimed, count = self.recalled.claimed(asset, state), _count(self.current, self.recalled.entities)
        self.current.planned.states.update(self.recalled.finished(asset, state, claimed, count))
        return written

    def load_context(self, context: AssetContext) -> LoadContext:
        """An asset's context, with what the steps for the graph need beside it."""
        return LoadContext(**vars(context), current=self.current, recalled=self.recalled)


@dataclass(frozen=True)
class LoadTarget(PlanTarget):
    """Stages and compares as a plan does, and writes the changes under a lock."""

    lock: Lock
    rights: Rights

    def write(self, asset: AssetContext, changes: Changes) -> Written:
        context, entry, writer, saved = self.load_context(asset), asset.entry, Writer(self.lock), self.recalled.saved
        state, written = _prepare(context, changes, self.left_over)
        claimed = self.recalled.claimed(asset, state)
        total = sum(sum(change.difference.sizes.values()) for change in changes)
        context.progress.start("writing", total, writer.counters)
        if total or indexed(state.finished.applied) != indexed(self.state.applied):
            check_rights(self.rights, self.recalled.entries(entry), [stored.name for stored in written.properties])
            save_states(writer, saved := claimed, keeps_entities=not total)
        if entry.kind == "node":  # Before the nodes, since the lock does not keep other writers out.
            made = schema.ensure_unique(writer.graph, Nodes(entry.name), list(entry.mappings[0].key))
            writer.counters += {"constraints_added": made}
        for change in changes:
            change.write(context, Sender(context.workspace, writer, context.progress.advance))
        # After the data, which may be what ends the duplicates of a `unique`.
        for index in (index for one in self.recalled.entries(entry) for index in indexes_of(one)):
            if set(index.properties) != set(entry.mappings[0].key) or not index.is_constraint:
                writer.counters += indexes.ensure(writer.graph, index.definition)
        written = replace(
            written,
            entities=_count(self.current, self.recalled.entities),
            created=writer.counters[f"{entry.kind}s_created"],
            counters=dict(writer.counters),
            statements=writer.statements,
            marks=state.finished.marks,
        )
        finished = self.recalled.finished(asset, state, claimed, written.entities)
        # A failed check leaves the watermarks where they were, so that the next load sees the same rows.
        if not account(context, written).failures and finished != saved:
            save_states(writer, finished, keeps_entities=True)
        return written


@contextmanager
def open_plan(session: GraphSession, context: AssetContext) -> Iterator[PlanTarget]:
    """The target for planning an asset, with the load state as the plan's earlier assets would leave it."""
    yield _checked(session, context, _recalled(session, context))


@contextmanager
def open_load(session: GraphSession, context: AssetContext) -> Iterator[LoadTarget]:
    """The target for loading an asset, which holds its locks. The load state is read once they are held."""
    entry, graph = context.entry, session.graph
    assert graph
    # A label that gives its nodes another entry's label holds that lock too.
    hosts = host_labels(context.model, entry.name) if entry.kind == "node" else []
    names = {entry.state_name, *(f"node/{label}" for label in hosts)}
    while True:
        with locked(graph, entry.state_name, also=names) as lock:
            plan = _recalled(session, context)
            if plan.recalled.saved.keys() <= names:
                yield LoadTarget(
                    plan.current,
                    plan.recalled,
                    lock,
                    session.rights,
                    left_over=_checked(session, context, plan).left_over,
                )
                return
        names.update(plan.recalled.saved)  # An open set's types. All are locked anew, so that the order holds.


def _recalled(session: GraphSession, context: AssetContext) -> PlanTarget:
    @cache
    def state_of(name: str) -> LoadState:
        return session.planned.states.get(name) or (read_state(session.graph, name) if session.graph else LoadState())

    current = CurrentGraph(
        context.workspace, session.graph, session.planned, session.id_cache, context.progress.advance
    )
    if (entry := context.entry).is_open_set:
        return PlanTarget(current, recall_set(context, current))
    return PlanTarget(current, recall(context.model, entry, state_of, _count(current, entities_of_entry(entry))))


def _checked(session: GraphSession, context: AssetContext, plan: PlanTarget) -> PlanTarget:
    """The target with what an earlier model has left over. Raises if the model needs a migration."""
    model, graph = context.model, session.graph
    if not graph or not model.is_file:
        return plan
    return replace(plan, left_over=session.model_check.left_over(graph, model, context.entry, plan.recalled.saved))


def _prepare(context: LoadContext, changes: Changes, left_over: list[str]) -> tuple[NextState, Written]:
    """The state to save, and what a load and a plan both report."""
    differences = [change.difference for change in changes]
    nodes = next((change for change in changes if isinstance(change, NodeChanges)), None)
    state = next_state(
        context,
        context.recalled,
        differences,
        nodes.column_labels if nodes else [],
        list(nodes.detached) if nodes else [],
        context.current.graph,
        moved_ends=nodes.moved_ends if nodes else [],
    )
    properties: dict[str, Property] = {}
    for stored in (stored for difference in differences for stored in difference.fields.properties()):
        properties.setdefault(stored.name, stored)
    examples = [sample for difference in differences for sample in samples(context.workspace, difference)]
    context.ledger.warnings.extend(left_over)
    return state, Written(
        properties=list(properties.values()), samples=examples, new_columns=state.new_columns, left_over=left_over
    )


def _count(current: CurrentGraph, entities: Entities) -> int:
    return current.count(entities) + current.planned.growth[entities]
