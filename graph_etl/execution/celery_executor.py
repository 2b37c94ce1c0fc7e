"""Dagster's Celery executor, in a run that fails when the broker is down or no worker answers."""

import time
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import dagster as dg
import dagster_celery
from celery import Celery, states
from celery.backends.redis import RedisBackend
from kombu import Connection
from kombu.exceptions import OperationalError
from redis import RedisError

from graph_etl.errors import GraphEtlError
from graph_etl.settings import positive_number
from graph_etl.sources.urls import redact_message

WORKER_SECONDS = 600
PING_SECONDS = 5
ANSWER_SECONDS = 5
_TRANSPORT = {
    "socket_connect_timeout": ANSWER_SECONDS,
    "socket_timeout": ANSWER_SECONDS,
    "max_retries": 1,
    # Any process that waits for a message, such as a ping's answer, requeues older steps. Only workers are to.
    "visibility_timeout": 10**9,
}
_monitor: ContextVar[_WorkerMonitor] = ContextVar("monitor")  # Celery builds the backend, and passes it nothing.


def celery_executor(url: str, run_tags: dict[str, str]) -> dg.ExecutorDefinition:
    """The executor for the Redis at a URL. The URL is no part of a run's config, so Dagster stores no password."""
    backend = f"{__name__}:{MonitoringBackend.__name__}+{url}"
    stock = dagster_celery.celery_executor.configured(
        {"broker": url, "backend": backend, "config_source": {"broker_transport_options": _TRANSPORT}}
    )
    return dg.ExecutorDefinition(
        "celery",
        stock.config_schema,
        dg.multiple_process_executor_requirements(),
        lambda context: _MonitoredExecutor(stock.executor_creation_fn(context), url, run_tags),
    )


class MonitoringBackend(RedisBackend):  # type: ignore[misc]
    """A Celery result backend that checks for workers while Dagster polls it for a step's result."""

    def on_task_call(self, producer: Any, task_id: str) -> None:
        """Subscribe to nothing. Dagster polls, and a subscription retries a lost Redis for 20 seconds."""

    def get_task_meta(self, task_id: str, cache: bool = True) -> Any:
        meta = super().get_task_meta(task_id, cache)
        if meta["status"] not in states.READY_STATES:
            _monitor.get().check(self.app)
        return meta


class _MonitoredExecutor(dg.Executor):
    """Hands the run to the stock executor, and names the cause if Redis fails."""

    def __init__(self, stock: dg.Executor, url: str, run_tags: dict[str, str]) -> None:
        self._stock, self._url, self._run_tags = stock, url, run_tags

    def __getattr__(self, name: str) -> Any:
        """The stock executor reads its settings from the run's executor, which is this wrapper."""
        return getattr(self._stock, name)

    @property
    def retries(self) -> Any:
        return self._stock.retries

    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
        plan_context.instance.add_run_tags(plan_context.run_id, self._run_tags)  # Steps tag it too, but none may start.
        _monitor.set(_WorkerMonitor(plan_context.log))
        # Dagster registers its task anew for each step.
        warnings.filterwarnings("ignore", "Task name 'execute_plan' is already registered")
        try:
            with Connection(self._url, transport_options=_TRANSPORT) as broker:
                broker.ensure_connection(max_retries=1)  # A submission would log a traceback for a wrong password.
            yield from self._stock.execute(plan_context, execution_plan)
            return
        except (OperationalError, RedisError) as error:
            cause = redact_message(str(error), self._url).rstrip(".")
        # Raised out here, since Dagster would also store the original error.
        raise GraphEtlError(
            f"The Redis in GRAPH_ETL_BROKER cannot be used: {cause}. "
            "Check its address and password, and that it runs. Then launch the run again."
        )


class _WorkerMonitor:
    """Pings the workers every few seconds. Warns when none answers, and raises when none has for too long."""

    def __init__(self, log: Any) -> None:
        self._log = log
        self._seconds = positive_number("GRAPH_ETL_WORKER_SECONDS") or WORKER_SECONDS
        self._answered_at = self._pinged_at = time.monotonic()
        self._has_warned = False

    def check(self, app: Celery) -> None:
        if time.monotonic() - self._pinged_at < PING_SECONDS:
            return
        if app.control.ping(timeout=1, limit=1):
            self._answered_at, self._has_warned = time.monotonic(), False
        elif time.monotonic() - self._answered_at > self._seconds:
            raise GraphEtlError(
                f"No Celery worker has answered for {self._seconds} s. Start one with the same GRAPH_ETL_BROKER: "
                "celery -A graph_etl.worker worker. To wait longer, raise GRAPH_ETL_WORKER_SECONDS."
            )
        elif not self._has_warned:
            self._has_warned = True
            self._log.warning(f"No Celery worker answers. The run waits up to {self._seconds} s for one.")
        self._pinged_at = time.monotonic()
