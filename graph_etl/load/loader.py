"""Loads a model's entries one after another: read, stage, compare, write and account."""

import datetime as dt
import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Self

from graph_etl.errors import GraphEtlError
from graph_etl.graph import schema
from graph_etl.graph.connection import Graph
from graph_etl.graph.entities import Nodes, Relationships
from graph_etl.graph.lock import Lock, locked
from graph_etl.graph.state import read_state, save_state
from graph_etl.graph.state_format import AssetState, LoadState
from graph_etl.graph.write import Writer
from graph_etl.load.compare import samples
from graph_etl.load.cursors import next_marks
from graph_etl.load.feed import Feed
from graph_etl.load.holdings import Holdings
from graph_etl.load.job import Changes, Job
from graph_etl.load.ledger import Ledger
from graph_etl.load.memory import Memory, applied_mapping, recall, with_earlier_types
from graph_etl.load.nodes import node_changes
from graph_etl.load.outcome import Outcome, Refused
from graph_etl.load.progress import Listener, Progress
from graph_etl.load.reading import next_spellings, read_feeds
from graph_etl.load.relationships import relationship_changes
from graph_etl.load.rereading import completed_feeds
from graph_etl.load.source_cache import SourceCache
from graph_etl.load.tiles import Sender
from graph_etl.load.untaken import untaken_rows
from graph_etl.load.window import Window, numbers
from graph_etl.load.workspace import Workspace
from graph_etl.model.model import Entry, Model
from graph_etl.model.sharing import host_labels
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
        self._planned_states: dict[str, LoadState] = {}
        self._checked_sources: set[str] = set()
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
    def sources(self) -> SourceCache:
        """The sources that this run has read."""
        return SourceCache(self.model, self.workspace, self.graph, self.progress.advance)

    @cached_property
    def holdings(self) -> Holdings:
        """What the graph holds."""
        return Holdings(self.workspace, self.graph() if self._settings else None, self.progress.advance)

    def load(self, entry: Entry, window: Window | None = None, listener: Listener | None = None) -> Outcome:
        """Make the graph match an entry's rows. `Refused` is raised before anything is written."""
        started = time.perf_counter()
        self.progress.listener = listener
        with self._locked(entry) as lock, self.workspace.scratch():
            saved = read_state(self.graph(), entry.state_name)
            job, changes = self.compare(entry, window or Window(), saved)
            (claimed, own), outcome = self._next_state(job, changes), job.ledger.outcome
            writer = Writer(lock)
            if claimed != saved and any(any(each.difference.sizes.values()) for each in changes):
                save_state(writer, entry.state_name, saved := claimed)
            self._write(job, changes, writer)
            outcome.counters, outcome.statements = dict(writer.counters), writer.statements
            outcome.entities, outcome.marks = self._count(entry), own.marks
            if not outcome.failures and (finished := job.memory.finished(claimed, own, outcome.entities)) != saved:
                save_state(writer, entry.state_name, finished)
        outcome.seconds = time.perf_counter() - started
        return outcome

    def plan(self, entry: Entry, window: Window | None = None, listener: Listener | None = None) -> Outcome:
        """What `load` would do. Later plans of this loader take it as done."""
        started = time.perf_counter()
        self.progress.listener = listener
        with self.workspace.scratch():
            job, changes = self.compare(entry, window or Window(), self.read_state(entry.state_name))
            self.pretend(job, changes)
        job.ledger.outcome.seconds = time.perf_counter() - started
        return job.ledger.outcome

    def pretend(self, job: Job, changes: list[Changes]) -> None:
        """Let later comparisons see these changes as made."""
        claimed, own = self._next_state(job, changes)
        for each in changes:
            each.pretend()
        self._planned_states[job.entry.state_name] = job.memory.finished(claimed, own, self._count(job.entry))

    def compare(self, entry: Entry, window: Window, saved: LoadState) -> tuple[Job, list[Changes]]:
        """Read, stage and compare. The results are in the workspace until its `scratch` ends."""
        memory = recall(
            self.model,
            entry,
            lambda name: saved if name == entry.state_name else self.read_state(name),
            self._count(entry),
        )
        self.progress.start("reading")
        feeds = read_feeds(self.sources, entry, window, memory.own, memory.others)
        job, changes = self._compare(entry, window, feeds, memory)
        if (feeds := completed_feeds(self.sources, job, changes)) != job.feeds:
            job, changes = self._compare(entry, window, feeds, memory)
        scheme = self.model.partitions if self.model.is_partitioned(entry) else None
        keys = window.keys(scheme) if scheme else []
        outcome = job.ledger.close(dict(zip(numbers(scheme, keys), keys, strict=True)) if scheme else {})
        self._settle(entry, job.ledger)
        self._count_untaken(job.own_feeds, outcome)
        for each in changes:
            outcome.samples += samples(job.ledger, each.difference, each.named)
            outcome.properties += [
                new
                for new in each.difference.layout.properties()
                if new.name not in {old.name for old in outcome.properties}
            ]
        return job, changes

    @contextmanager
    def _locked(self, entry: Entry) -> Iterator[Lock]:
        """A label that gives its nodes another entry's label holds that lock too. All take them in one order."""
        hosts = host_labels(self.model, entry.name) if entry.kind == "node" else []
        with ExitStack() as held:
            names = sorted([entry.state_name, *(f"node/{label}" for label in hosts)])
            yield {name: held.enter_context(locked(self.graph(), name)) for name in names}[entry.state_name]

    def read_state(self, name: str) -> LoadState:
        """The load state of a label or type, as earlier plans of this loader would leave it."""
        if name in self._planned_states:
            return self._planned_states[name]
        return read_state(self.graph(), name) if self._settings else LoadState()

    def _count_untaken(self, feeds: list[Feed], outcome: Outcome) -> None:
        """The first asset of a run to read a source tells of its rows that land nowhere."""
        for feed in feeds:
            if (name := feed.source.request.name) not in self._checked_sources:
                self._checked_sources.add(name)
                rows, warning = untaken_rows(self.workspace, feed)
                outcome.untaken |= {name: rows} if rows else {}
                outcome.warnings += [warning] if warning else []

    def _settle(self, entry: Entry, ledger: Ledger) -> None:
        """Save the rejects, and stop here if the input has faults."""
        folder = os.environ.get("GRAPH_ETL_REJECTS") or home() / "rejects"
        name = "-".join(map(safe_name, filter(None, (self.model.file.name, *entry.path))))
        ledger.save_rejects(f"{folder}/{self._run}/{name}.csv")
        if ledger.problems:
            raise Refused(ledger.problems, ledger.outcome)

    def _compare(self, entry: Entry, window: Window, feeds: list[Feed], memory: Memory) -> tuple[Job, list[Changes]]:
        self.progress.start("comparing")
        job = Job(self.model, entry, window, feeds, memory, self.holdings, Ledger(self.workspace))
        if entry.kind != "node":
            return job, list(relationship_changes(job))
        if self.holdings.graph:
            schema.check_can_be_unique(self.graph(), Nodes(entry.name), list(entry.mappings[0].key))
        return job, [node_changes(job)]

    def _write(self, job: Job, changes: list[Changes], writer: Writer) -> None:
        entry, graph = job.entry, writer.graph
        total = sum(sum(each.difference.sizes.values()) for each in changes)
        self.progress.start("writing", total, writer.counters)
        if entry.kind == "node":  # The constraint comes first, since the lock does not keep other writers out.
            key = list(entry.mappings[0].key)
            writer.counters += {"constraints_added": schema.ensure_unique(graph, Nodes(entry.name), key)}
        for each in changes:
            each.write(Sender(self.workspace, writer, self.progress.advance))
        # What counts as created is what the server says that it created.
        job.ledger.outcome.counts["created"] = writer.counters[f"{entry.kind}s_created"]
        for index in dict.fromkeys(index for mapping in entry.mappings for index in mapping.indexes):
            writer.counters += {"indexes_added": schema.ensure_index(graph, _entities(entry), index)}

    def _next_state(self, job: Job, changes: list[Changes]) -> tuple[LoadState, AssetState]:
        """The state to save before the data, and the asset's own state after it."""
        state, outcome, feeds = job.state, job.ledger.outcome, job.own_feeds
        columns = {feed.source.request.name: feed.source.header for feed in feeds if feed.source.filled}
        for name, header in columns.items():
            outcome.new_columns += [f"{name}.{each}" for each in header if each not in state.columns.get(name, header)]
        layouts = {feed: each.difference.layout for each in changes for feed in each.difference.layout.own}
        applied = [applied_mapping(feed, layouts[feed]) for feed in feeds if self.model.is_file]
        claims = state.updated(
            applied=with_earlier_types(applied, state.applied),
            partitions=sorted({*state.partitions, *(key for feed in feeds for key in feed.partitions)}),
            labels=job.column_labels,
            columns=state.columns
            | {name: sorted({*state.columns.get(name, ()), *header}) for name, header in columns.items()},
        )
        is_backfill = job.window.partitions is not None
        own = claims.updated(
            marks=state.marks if is_backfill else next_marks(self.workspace, feeds, state, job.waiting),
            spellings=next_spellings(self.model, feeds, state),
        )
        return job.memory.claimed(claims, (name for each in changes for name in each.losses)), own

    def _count(self, entry: Entry) -> int:
        return self.holdings.count(_entities(entry)) + self.holdings.growth[_entities(entry)]


def _entities(entry: Entry) -> Nodes | Relationships:
    return Nodes(entry.name) if entry.kind == "node" else Relationships(entry.name)
