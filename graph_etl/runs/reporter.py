"""Mirrors a run to REPORTER_DATABASE from a background thread, so that the load never waits for the mirror."""

import datetime as dt
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from graphlib import TopologicalSorter
from typing import Any

import dagster as dg

from graph_etl.errors import GraphEtlError
from graph_etl.graph import mirror
from graph_etl.graph.connection import Graph
from graph_etl.pipeline.report import Watcher
from graph_etl.runs import CHANGES
from graph_etl.settings import Neo4jSettings, log
from graph_etl.staging.outcome import Outcome
from graph_etl.staging.progress import Step

UPDATE_SECONDS = 2
CLOSING_SECONDS = 5


class Reporter(Watcher):
    """Keeps each task's latest state for a background thread to send. `needs` maps a task to all its upstream."""

    def __init__(
        self, settings: Callable[[], Neo4jSettings], run: dg.DagsterRun, needs: Mapping[str, set[str]]
    ) -> None:
        self._settings, self._run, self._needs = settings, run, needs
        self._tasks: dict[str, dict[str, Any]] = {}
        self._unsent: set[str] = set()
        self._problem: str | None = None
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._send_until_closed, name="graph-etl-reporter", daemon=True)
        self._thread.start()

    def advanced(self, asset: str, step: Step) -> None:
        self._update(asset, step.counters, status="running", phase=step.phase, rows=step.done, expectedRows=step.total)

    def finished(self, asset: str, outcome: Outcome) -> None:
        changes = sum(outcome.counts[name] for name in CHANGES)
        self._update(asset, {**outcome.counts, **outcome.counters, "changes": changes}, status="success")

    def failed(self, asset: str, error: BaseException) -> None:
        is_interrupt = isinstance(error, KeyboardInterrupt | dg.DagsterExecutionInterruptedError)
        # Only our own messages are known to hold no secret.
        message = str(error) if isinstance(error, GraphEtlError) else type(error).__name__
        self._update(asset, status="aborted" if is_interrupt else "failure", error=message)
        for later in (task for task, needs in self._needs.items() if asset in needs):
            self._update(later, status="skipped")

    def end_others(self, status: str) -> None:
        """Give a status to the tasks that have not ended and now never will."""
        for task in self._needs:
            if not self._tasks.get(task, {}).get("fields", {}).get("endTime"):
                self._update(task, status=status)

    def close(self) -> str | None:
        """Send the final state, with a short timeout. Returns the reason if the mirror is incomplete."""
        self._closing.set()
        self._thread.join(CLOSING_SECONDS)
        return self._problem or (f"It did not answer in {CLOSING_SECONDS} s." if self._thread.is_alive() else None)

    def _update(self, asset: str, stats: Mapping[str, int] | None = None, *, status: str, **fields: Any) -> None:
        now = dt.datetime.now(dt.UTC)
        with self._lock:
            before = self._tasks.get(asset, {"fields": {}, "stats": {}})
            times = {"endTime": None if status == "running" else now}
            if status in ("running", "success", "failure") or before["fields"].get("startTime"):
                times["startTime"] = before["fields"].get("startTime") or now
            fields = before["fields"] | {"status": status, "error": None} | times | fields
            self._tasks[asset] = {"name": asset, "fields": fields, "stats": before["stats"] | dict(stats or {})}
            self._unsent.add(asset)

    def _send_until_closed(self) -> None:
        graph, is_last = None, False
        with ExitStack() as connections:
            while not is_last:
                is_last = self._closing.is_set()
                try:
                    graph = graph or self._open(connections)
                    self._send(graph)
                    self._problem = None
                except Exception as error:  # No error may stop the load. The next update retries.
                    self._problem = str(error) if isinstance(error, GraphEtlError) else f"{type(error).__name__}."
                self._closing.wait(UPDATE_SECONDS)

    def _open(self, connections: ExitStack) -> Graph:
        with ExitStack() as attempt:
            graph = attempt.enter_context(mirror.open_mirror(self._settings()))
            mirror.add_run(graph, self._run.run_id, self._run.job_name, list(self._needs))
            connections.enter_context(attempt.pop_all())
        return graph

    def _send(self, graph: Graph) -> None:
        with self._lock:
            updates = [self._tasks[asset] for asset in self._unsent]
        mirror.update_run(graph, self._run.run_id, updates)
        with self._lock:
            self._unsent -= {task["name"] for task in updates if self._tasks[task["name"]] is task}


@contextmanager
def mirrored(
    task_names: Mapping[str, str], settings: Callable[[], Neo4jSettings], context: dg.InitResourceContext
) -> Iterator[list[Watcher]]:
    """Yield the watcher that mirrors this process's part of a run, or none if REPORTER_DATABASE is not set."""
    run, instance = context.run, context.instance
    if not (mirror.mirror_database() and run and instance and run.execution_plan_snapshot_id):
        yield []
        return
    plan = instance.get_execution_plan_snapshot(run.execution_plan_snapshot_id)
    if not (needs := _upstream_tasks(task_names, plan.step_deps, set(plan.step_keys_to_execute))):
        yield []
        return
    reporter = Reporter(settings, run, needs)
    try:
        yield [reporter]
    finally:
        if plan.executor_name == "in_process":  # Else other processes have the other tasks.
            reporter.end_others("skipped" if instance.get_run_stats(run.run_id).steps_failed else "aborted")
        if problem := reporter.close():
            for logger in filter(None, (log, context.log)):
                logger.warning(f"This run's mirror in REPORTER_DATABASE is missing or incomplete. {problem}")


def _upstream_tasks(names: Mapping[str, str], step_deps: Mapping[str, Any], chosen: set[str]) -> dict[str, set[str]]:
    """The task of each chosen step that has a name, in dependency order, with all of its upstream tasks."""
    above: dict[str, set[str]] = {}
    for step in TopologicalSorter(step_deps).static_order():
        above[step] = {ancestor for before in step_deps.get(step, ()) for ancestor in (before, *above[before])}
    return {
        names[step]: {names[ancestor] for ancestor in before if ancestor in names}
        for step, before in above.items()
        if step in names and step in chosen
    }
