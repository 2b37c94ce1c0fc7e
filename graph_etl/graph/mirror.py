"""Runs as `(:ETLRun)-[:HAS_SUB_TASK]->(:ETLTask)-[:HAS_STATS]->(:ETLStats)`, for dashboards to read."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from graph_etl.graph.connection import Graph, ServerError
from graph_etl.graph.entities import Nodes
from graph_etl.graph.schema import ensure_unique
from graph_etl.settings import Neo4jSettings

LABELS = ("ETLRun", "ETLTask", "ETLStats")
# Each process of a run sends this statement, and the first one creates the nodes.
_OPEN = """
MERGE (run:ETLRun {uuid: $run})
ON CREATE SET run.name = $name, run.startTime = datetime(), run.status = 'running'
WITH run UNWIND range(0, size($tasks) - 1) AS number
MERGE (task:ETLTask {uuid: $run + '/' + $tasks[number]})
ON CREATE SET task.name = $tasks[number], task.order = number, task.status = 'open'
MERGE (run)-[:HAS_SUB_TASK]->(task)
MERGE (task)-[:HAS_STATS]->(:ETLStats)
"""
# The first SET locks the run, so that the last of its processes sees what the others wrote.
_UPDATE = """
MATCH (run:ETLRun {uuid: $run}) SET run.updateTime = datetime()
WITH run
CALL (run) {
  UNWIND $tasks AS news
  MATCH (task:ETLTask {uuid: $run + '/' + news.name})-[:HAS_STATS]->(stats)
  SET task += news.fields, stats += news.stats
}
MATCH (run)-[:HAS_SUB_TASK]->(task)-[:HAS_STATS]->(stats)
WITH run, collect(task.status) AS states, sum(stats.changes) AS changes
WITH run, changes, CASE
  WHEN 'aborted' IN states THEN 'aborted'
  WHEN 'open' IN states OR 'running' IN states THEN 'running'
  WHEN 'failure' IN states OR 'skipped' IN states THEN 'failure'
  ELSE 'success' END AS status
SET run.status = status, run.changes = changes, run.endTime = CASE WHEN status <> 'running' THEN datetime() END
"""
_DELETE = """
MATCH (run:ETLRun) WHERE run.uuid IN $runs
OPTIONAL MATCH (run)-[:HAS_SUB_TASK]->(task:ETLTask)-[:HAS_STATS]->(stats:ETLStats)
DETACH DELETE run, task, stats
"""
_DELETED_AT_ONCE = 100


def mirror_database() -> str | None:
    """The database that runs are mirrored to, if any."""
    return os.environ.get("REPORTER_DATABASE") or None


def open_mirror(settings: Neo4jSettings) -> Graph:
    """Connect to the mirror's database, on the server that is being loaded."""
    try:
        return Graph(replace(settings, database=mirror_database()))
    except ServerError as error:
        raise ServerError(str(error).replace("NEO4J_DATABASE", "REPORTER_DATABASE"), error.code) from None


def add_run(graph: Graph, run: str, name: str, tasks: Sequence[str]) -> None:
    """Create a run and its tasks, with the status `open`, unless they exist."""
    for label in ("ETLRun", "ETLTask"):
        ensure_unique(graph, Nodes(label), ["uuid"])
    graph.rows(_OPEN, run=run, name=name, tasks=list(tasks))


def update_run(graph: Graph, run: str, tasks: Sequence[Mapping[str, Any]]) -> None:
    """Set the `fields` and `stats` of each task, found by its `name`, and derive the run's status from all tasks."""
    graph.rows(_UPDATE, run=run, tasks=list(tasks))


def delete_runs(graph: Graph, runs: Sequence[str]) -> None:
    """Remove runs with their tasks."""
    for start in range(0, len(runs), _DELETED_AT_ONCE):
        graph.rows(_DELETE, runs=runs[start : start + _DELETED_AT_ONCE])
