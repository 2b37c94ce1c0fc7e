"""Takes one asset after another from its sources to its target: read, stage, compare, write and account."""

import datetime as dt
import os
import time
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

from graph_etl.errors import GraphEtlError
from graph_etl.graph.connection import Graph
from graph_etl.load.current_graph import IdCache
from graph_etl.load.planned import PlannedChanges
from graph_etl.load.target import GraphSession, open_load, open_plan
from graph_etl.model.model import Entry, Model
from graph_etl.outputs.target import open_output
from graph_etl.safe_names import safe_name
from graph_etl.settings import Neo4jSettings, home
from graph_etl.staging.account import account
from graph_etl.staging.conditions import count_untaken
from graph_etl.staging.context import AssetContext, MoreRowsNeeded, Target
from graph_etl.staging.ledger import Ledger
from graph_etl.staging.outcome import Outcome, Refused, Written
from graph_etl.staging.progress import Listener, Progress
from graph_etl.staging.reading import read_inputs
from graph_etl.staging.rejects import save_rejects
from graph_etl.staging.source_cache import SourceCache
from graph_etl.staging.window import Window
from graph_etl.staging.workspace import Workspace, open_workspace

OpenTarget = Callable[[AssetContext], AbstractContextManager[Target[Any, Any]]]


class Runner:
    """One run over a model. The runner connects when it first has to; with no settings, it plans for an empty graph."""

    def __init__(self, model: Model, settings: Callable[[], Neo4jSettings] | None, run_id: str | None = None) -> None:
        self.model = model.with_partitions_resolved()
        self._settings = settings
        self._run_name = f"{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%SZ}-{(run_id or uuid.uuid4().hex)[:8]}"
        self._resources = ExitStack()
        self._connection: Graph | GraphEtlError | None = None
        self._sources_checked: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def load(self, entry: Entry, window: Window | None = None, listener: Listener | None = None) -> Outcome:
        """Make the graph, or an output, match an entry's rows. `Refused` is raised before anything is written."""
        open_target = partial(open_output, writes=True) if entry.kind == "output" else partial(open_load, self.session)
        return self.run(open_target, entry, window, listener)

    def plan(self, entry: Entry, window: Window | None = None, listener: Listener | None = None) -> Outcome:
        """What `load` would do. This runner's later plans take it as done."""
        open_target = partial(open_output, writes=False) if entry.kind == "output" else partial(open_plan, self.session)
        return self.run(open_target, entry, window, listener)

    def run(self, open_target: OpenTarget, entry: Entry, window: Window | None, listener: Listener | None) -> Outcome:
        """Take one asset through the five steps. Its staged tables are dropped at the end."""
        started, progress = time.perf_counter(), Progress(listener)
        with self.workspace.scope() as workspace:
            window, ledger = window or Window(), Ledger(workspace)
            context = AssetContext(self.model, entry, window, self.sources, workspace, progress, ledger, [])
            with open_target(context) as target:
                progress.start("reading")
                inputs = read_inputs(context, target.state, target.other_states)
                while True:
                    context = replace(context, inputs=inputs, ledger=Ledger(workspace))
                    try:
                        progress.start("comparing")
                        staged = target.stage(context)
                        changes = target.compare(context, staged)
                        rejects_file = self._save_rejects_or_refuse(context)
                        written = target.write(context, changes)
                        break
                    except MoreRowsNeeded as needed:
                        inputs = needed.inputs
            if context.ledger.problems:  # An output to SQL may find problems while it writes. It has rolled back.
                self._save_rejects_or_refuse(context)
            untaken = self._count_untaken(context)
            outcome = account(context, written)
        return replace(outcome, rejects_file=rejects_file, untaken=untaken, seconds=time.perf_counter() - started)

    def graph(self) -> Graph:
        """The open graph. A server that was down is not waited for a second time."""
        if self._connection is None:
            try:
                if not self._settings:
                    raise GraphEtlError("This needs a graph to read from, and there is none here.")
                self._connection = self._resources.enter_context(Graph(self._settings()))
            except GraphEtlError as error:
                self._connection = error
        if isinstance(self._connection, GraphEtlError):
            raise self._connection
        return self._connection

    @cached_property
    def workspace(self) -> Workspace:
        """The owner of the tables that outlive one asset."""
        return self._resources.enter_context(open_workspace())

    @cached_property
    def sources(self) -> SourceCache:
        """The sources that this run has read."""
        return SourceCache(self.model, self.workspace, self.graph)

    @cached_property
    def session(self) -> GraphSession:
        """What this run's assets share of the graph."""
        graph = self.graph() if self._settings else None
        return GraphSession(graph, PlannedChanges(self.workspace), IdCache(self.workspace))

    def _save_rejects_or_refuse(self, context: AssetContext) -> str | None:
        """Give the rejects file, if there are rejects. If the ledger has problems too, raise `Refused`."""
        ledger, file = context.ledger, None
        if ledger.rejects:
            folder = os.environ.get("GRAPH_ETL_REJECTS") or home() / "rejects"
            name = "-".join(map(safe_name, filter(None, (self.model.file.name, *context.entry.path))))
            file = save_rejects(context.workspace, ledger.rejects, f"{folder}/{self._run_name}/{name}.csv")
        if ledger.problems:
            raise Refused(ledger.problems, replace(account(context, Written()), rejects_file=file))
        return file

    def _count_untaken(self, context: AssetContext) -> dict[str, int]:
        """The first asset of a run to read a source reports the rows of it that no mapping takes."""
        unchecked = {
            input.source.name: input for input in context.own_inputs if input.source.name not in self._sources_checked
        }
        self._sources_checked.update(unchecked)
        return {name: rows for name, input in unchecked.items() if (rows := count_untaken(context.ledger, input))}
