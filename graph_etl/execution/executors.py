"""Where a run's steps execute, as GRAPH_ETL_EXECUTOR says."""

import os
from importlib.util import find_spec

import dagster as dg

from graph_etl.errors import UsageError, nearest

EXECUTORS = ("in_process", "multiprocess", "celery")
BROKER = "GRAPH_ETL_BROKER"


def executor_name() -> str:
    """The executor that GRAPH_ETL_EXECUTOR names. The default, in_process, reads each source only once."""
    name = os.environ.get("GRAPH_ETL_EXECUTOR") or "in_process"
    if name not in EXECUTORS:
        raise UsageError(f"GRAPH_ETL_EXECUTOR cannot be {name!r}. {nearest(name, EXECUTORS)}")
    return name


def executor(run_tags: dict[str, str]) -> dg.ExecutorDefinition:
    """The executor of graph-etl's jobs. A Celery run gets `run_tags` even if it fails before its first step."""
    name = executor_name()
    if name != "celery":
        return dg.in_process_executor if name == "in_process" else dg.multiprocess_executor
    url = broker_url()
    from graph_etl.execution.celery_executor import celery_executor  # Needs the [celery] extra.

    return celery_executor(url, run_tags)


def broker_url() -> str:
    """The URL of the Redis that carries steps to Celery workers and their results back."""
    if not find_spec("dagster_celery"):
        raise UsageError("GRAPH_ETL_EXECUTOR is celery. Install graph-etl with its [celery] extra.")
    url = os.environ.get(BROKER, "")
    if not url.startswith(("redis://", "rediss://")):
        raise UsageError(f"GRAPH_ETL_EXECUTOR is celery. Set {BROKER} to a URL such as redis://:password@host:6379/0.")
    return url
