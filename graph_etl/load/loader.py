"""Loads a model's entries one after another: read, stage, compare, write and account."""

import datetime as dt
import os
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from itertools import filterfalse
from typing import Self

from graph_etl.errors import GraphEtlError
from graph_etl.graph import schema
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Nodes, Relationships
from graph_etl.graph.lock import locked
from graph_etl.graph.state import read_state, save_state
from graph_etl.graph.state_format import AssetState, LoadState
from graph_etl.graph.write import Writer
from graph_etl.load.compare import samples
from graph_etl.load.cursors import next_marks
from graph_etl.load.feeds import Sources
from graph_etl.load.holdings import Holdings
from graph_etl.load.job import Changes, Job
from graph_etl.load.layout import Feed
from graph_etl.load.ledger import Ledger
from graph_etl.load.nodes import NodeChanges
from graph_etl.load.outcome import Outcome, Refused
from graph_etl.load.progress import Listener, Progress
from graph_etl.load.relationships import RelationshipChanges
from graph_etl.load.tiles import Sender
from graph_etl.load.window import Window, numbers
from graph_etl.load.workspace import Workspace
from graph_etl.model.mappings import RelationshipMapping
from graph_etl.model.model import Entry, Model
from graph_etl.safe_names import safe_name
from graph_etl.settings import Neo4jSettings, home


class Loader:
    """One run over a model. It connects when it first has to; with no settings, it plans for an empty graph."""

    def __init__(self, model: Model, settings: Callable[[], Neo4jSettings] | None, run_id: str | None = None) -> None:
        self.model = model
        self.progress = Progress()
        self._settings = settings
        self._run = f"{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%SZ}-{(run_id or uuid.uuid4().hex)[:8]}"
        self._closing = ExitStack()
        self._connection: Graph | GraphEtlError | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def graph(self) -> Graph:
        """The open graph. A server that was down is not waited for a second time."""
        if self._connection is None:
            try:
                if not self._settings:
                    raise GraphEtlError("This needs a graph to read from, and there is none here.")
                self._connection = self._closing.enter_context(Graph(self._settings()))
            except GraphEtlError as error:
                self._connection = error
        if isinstance(self._connection, GraphEtlError):
            raise self._connection
        return self._connection

    @cached_property
    def workspace(self) -> Workspace:
        """Where this run stages."""
        return self._closing.enter_context(Workspace())

    @cached_property
    def sources(self) -> Sources:
        """The sources that this run has read."""
        return Sources(self.model, self.workspace, self.graph, self.progress.advance)

    @cached_property
    def holdings(self) -> Holdings:
        """What the graph holds."""
        return Holdings(self.workspace, self.graph() if self._settings else None, self.progress.advance)

    def load(self, entry: Entry, window: Window | None = None, listener: Listener | None = None) -> Outcome:
        """Make the graph match an entry's rows. `Refused` is raised before anything is written."""
        started = time.perf_counter()
        self.progress.listener = listener
        with locked(self.graph(), f"{entry.kind}/{entry.name}") as lock, self.workspace.scratch():
            saved = read_state(self.graph(), lock.name)
            job, changes = self.compare(entry, window or Window(), self._own(entry, saved))
            state, outcome = self._next_state(job), job.ledger.outcome
            writer = Writer(lock)
            self._write(job, changes, writer)
            outcome.counters, outcome.statements = dict(writer.counters), writer.statements
            outcome.entities = self._count(entry)
            outcome.marks = state.marks
            after = saved.with_asset(state).updated(count=outcome.entities if state.marks else saved.count)
            if not outcome.failures and after != saved:
                save_state(writer, lock.name, after)
        outcome.seconds = time.perf_counter() - started
        return outcome

    def plan(self, entry: Entry, window: Window | None = None, listener: Listener | None = None) -> Outcome:
        """What `load` would do. Later plans of this loader take it as done."""
        started = time.perf_counter()
        self.progress.listener = listener
        saved = read_state(self.graph(), f"{entry.kind}/{entry.name}") if self._settings else LoadState()
        with self.workspace.scratch():
            job, changes = self.compare(entry, window or Window(), self._own(entry, saved))
            self._next_state(job)
            self.pretend(changes)
        job.ledger.outcome.seconds = time.perf_counter() - started
        return job.ledger.outcome

    def pretend(self, changes: list[Changes]) -> None:
        """Let later comparisons see these changes as made."""
        for each in changes:
            entities, sizes = each.difference.entities, each.difference.sizes
            whole = entities if isinstance(entities, Nodes) else Relationships(entities.type)
            self.holdings.growth[whole] += sizes["created"] - sizes.get("deleted", 0)
            if isinstance(each, NodeChanges):
                each.pretend()
                self.holdings.forget_ids()

    def compare(self, entry: Entry, window: Window, state: AssetState) -> tuple[Job, list[Changes]]:
        """Read, stage and compare. The results are in the workspace until its `scratch` ends."""
        job, changes = self._compare(entry, window, state)
        if rivals := _rivals(job, changes):
            job, changes = self._compare(entry, replace(window, rivals=rivals), state)
        scheme = self.model.partitions if self.model.is_partitioned(entry) else None
        keys = window.keys(scheme) if scheme else []
        outcome = job.ledger.close(dict(zip(numbers(scheme, keys), keys, strict=True)) if scheme else {})
        self._settle(entry, job.ledger)
        for each in changes:
            outcome.samples += samples(job.ledger, each.difference, each.named)
            outcome.properties += [
                new
                for new in each.difference.layout.properties()
                if new.name not in {old.name for old in outcome.properties}
            ]
        return job, changes

    def _settle(self, entry: Entry, ledger: Ledger) -> None:
        """Save the rejects, and stop here if the input has faults."""
        folder = os.environ.get("GRAPH_ETL_REJECTS") or home() / "rejects"
        name = "-".join(map(safe_name, filter(None, (self.model.file.name, *entry.path))))
        ledger.save_rejects(f"{folder}/{self._run}/{name}.csv")
        if ledger.problems:
            raise Refused(ledger.problems, ledger.outcome)

    def _compare(self, entry: Entry, window: Window, state: AssetState) -> tuple[Job, list[Changes]]:
        self.progress.start("reading")
        feeds = self.sources.feeds(entry, window, state)
        self.progress.start("comparing")
        job = Job(self.model, entry, window, feeds, state, self.holdings, Ledger(self.workspace))
        if entry.kind == "node":
            if self.holdings.graph:
                schema.check_can_be_unique(self.graph(), Nodes(entry.name), list(entry.mappings[0].key))
            return job, [NodeChanges(job)]
        pairs: dict[tuple[str, str], list[Feed]] = {}
        for feed in feeds:
            assert isinstance(feed.mapping, RelationshipMapping)
            pairs.setdefault(feed.mapping.labels, []).append(feed)
        return job, [RelationshipChanges(job, each) for each in pairs.values()]

    def _write(self, job: Job, changes: list[Changes], writer: Writer) -> None:
        entry, graph = job.entry, writer.graph
        total = sum(sum(each.difference.sizes.values()) for each in changes)
        self.progress.start("writing", total, writer.counters)
        key = list(entry.mappings[0].key)
        # Filling an empty label and indexing it afterwards is faster, and the lock keeps other loads out.
        if entry.kind == "node" and total and self._count(entry):
            writer.counters += {"constraints_added": schema.ensure_unique(graph, Nodes(entry.name), key)}
        for each in changes:
            each.write(Sender(self.workspace, writer, self.progress.advance))
        if entry.kind == "node":
            writer.counters += {"constraints_added": schema.ensure_unique(graph, Nodes(entry.name), key)}
        # What counts as created is what the server says that it created.
        job.ledger.outcome.counts["created"] = writer.counters[f"{entry.kind}s_created"]
        for index in dict.fromkeys(index for mapping in entry.mappings for index in mapping.indexes):
            writer.counters += {"indexes_added": schema.ensure_index(graph, _entities(entry), index)}

    def _next_state(self, job: Job) -> AssetState:
        state, outcome = job.state, job.ledger.outcome
        columns = {feed.source.request.name: feed.source.header for feed in job.feeds if feed.source.filled}
        for name, header in columns.items():
            outcome.new_columns += [f"{name}.{each}" for each in header if each not in state.columns.get(name, header)]
        columns = {name: sorted({*state.columns.get(name, ()), *header}) for name, header in columns.items()}
        loaded = {key for feed in job.feeds for key in feed.source.partitions} & set(outcome.counts_by_partition)
        partitions = sorted({*state.partitions, *loaded})
        return state.updated(
            marks=next_marks(job), partitions=partitions, labels=job.column_labels, columns=state.columns | columns
        )

    def _count(self, entry: Entry) -> int:
        return self.holdings.count(_entities(entry)) + self.holdings.growth[_entities(entry)]

    def _own(self, entry: Entry, saved: LoadState) -> AssetState:
        state = saved.asset(self.model.file.name, entry.part) or AssetState(model=self.model.file.name, part=entry.part)
        # Someone may have deleted what the marks call loaded.
        return state.updated(marks={}) if state.marks and self._count(entry) < saved.count else state


def _entities(entry: Entry) -> Nodes | Relationships:
    return Nodes(entry.name) if entry.kind == "node" else Relationships(entry.name)


def _rivals(job: Job, changes: list[Changes]) -> tuple[str, ...]:
    """The partitions that may hold what this run would delete, or a newer row for what it would change."""
    scheme = job.model.partitions
    if not scheme or job.window.partitions is None or not job.model.is_partitioned(job.entry):
        return ()
    is_deleting = any(each.difference.sizes.get("deleted") for each in changes)
    if is_deleting and any(mapping.deletes_missing for mapping in job.entry.mappings):
        return tuple(filterfalse(set(job.window.partitions).__contains__, scheme.keys()))
    is_to_one = any(isinstance(each, RelationshipChanges) and each.cardinality.single for each in changes)
    can_undo = is_to_one or any(mapping.delete for mapping in job.entry.mappings)
    sizes = [size for each in changes for name, size in each.difference.sizes.items() if can_undo or name == "updated"]
    by_latest = [mapping for mapping in job.entry.mappings if mapping.on_conflict.latest]
    is_settled = (
        not can_undo
        and len(by_latest) == len(job.entry.mappings)
        and all(m.stores(m.on_conflict.latest) for m in by_latest)
    )
    if job.ledger.problems or not any(sizes) or is_settled:
        return ()
    return job.window.outranking(scheme, job.state.partitions, any_age=bool(by_latest))
