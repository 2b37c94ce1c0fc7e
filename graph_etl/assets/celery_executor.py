"""Dagster's Celery executor, with failures that end a run in time and name their cause."""

import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import dagster as dg
from dagster._core.execution.plan.objects import StepFailureData, UserFailureData
from dagster._core.execution.retries import RetryMode
from dagster_celery.core_execution_loop import core_celery_execution_loop
from dagster_celery.executor import CeleryExecutor, _submit_task
from kombu.exceptions import OperationalError
from redis import RedisError

from graph_etl.assets.run import RUN_TAG
from graph_etl.settings import positive_number
from graph_etl.sources.urls import scrubbed

WORKER_SECONDS = 600
PING_SECONDS = 5
ANSWER_SECONDS = 5
_TRANSPORT = {"socket_connect_timeout": ANSWER_SECONDS, "socket_timeout": ANSWER_SECONDS, "max_retries": 1}
_BROKER_FAILURES = (OperationalError, RedisError)


def celery_executor(url: str) -> dg.ExecutorDefinition:
    """The executor for the Redis at a URL. That is no part of its config, so Dagster never holds the password."""

    @dg.executor(requirements=dg.multiple_process_executor_requirements())
    def celery(_: dg.InitExecutorContext) -> dg.Executor:
        return _Executor(RetryMode.ENABLED, url, url, config_source={"broker_transport_options": _TRANSPORT})

    return celery


class _Executor(CeleryExecutor):  # type: ignore[misc]
    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
        plan_context.instance.add_run_tags(plan_context.run_id, RUN_TAG)  # No step may start to do it.
        # Dagster registers its task anew for each step.
        warnings.filterwarnings("ignore", "Task name 'execute_plan' is already registered")
        queue = _Queue(self.broker, plan_context.log)
        yield from core_celery_execution_loop(plan_context, execution_plan, queue.submit)


class _Queue:
    """The broker and its workers. `trouble` is why no step can go on, once that is known."""

    def __init__(self, url: str, log: Any) -> None:
        self.trouble: str | None = None
        self._url, self._log = url, log
        self._seconds = positive_number("GRAPH_ETL_WORKER_SECONDS") or WORKER_SECONDS
        self._heard = self._asked = time.monotonic()
        self._has_warned = False

    def submit(self, app: Any, context: Any, step: Any, *more: Any) -> "_Result":
        result = _Result(self, context.for_step(step))
        try:
            if not self.trouble:
                with app.connection_for_write() as connection:  # A submission retries even a wrong password.
                    connection.ensure_connection(max_retries=1)
                result.task = _submit_task(app, context, step, *more)
        except _BROKER_FAILURES as error:
            self._lose_broker(error)
        return result

    def is_done(self, task: Any) -> bool:
        try:
            if not self.trouble:
                if task.ready():
                    return True
                self._ask_for_workers(task.app)
        except _BROKER_FAILURES as error:
            self._lose_broker(error)
        return False

    def _lose_broker(self, error: Exception) -> None:
        self.trouble = (
            f"The Redis in GRAPH_ETL_BROKER cannot be used: {scrubbed(str(error), self._url).rstrip('.')}. "
            "Check its address and password, and that it runs. Then launch the run again."
        )

    def _ask_for_workers(self, app: Any) -> None:
        if time.monotonic() - self._asked < PING_SECONDS:
            return
        if app.control.ping(timeout=1, limit=1):
            self._heard, self._has_warned = time.monotonic(), False
        elif time.monotonic() - self._heard > self._seconds:
            self.trouble = (
                f"No Celery worker has answered for {self._seconds} s. Start one with the same GRAPH_ETL_BROKER: "
                "celery -A graph_etl.worker worker. To wait longer, raise GRAPH_ETL_WORKER_SECONDS."
            )
        elif not self._has_warned:
            self._has_warned = True
            self._log.warning(f"No Celery worker answers. The run waits up to {self._seconds} s for one.")
        self._asked = time.monotonic()


@dataclass
class _Result:
    """What Dagster's loop takes for a step's task. Where that cannot end, this gives the step's failure."""

    queue: _Queue
    step_context: Any
    task: Any = None
    is_done: bool = False

    def ready(self) -> bool:
        self.is_done = self.queue.is_done(self.task)
        return self.is_done or bool(self.queue.trouble)

    def get(self) -> list[str]:
        if self.is_done:
            return list(self.task.get())
        if self.task:
            self.task.backend = None  # Else, once it is collected, it would try for 20 seconds to reach Redis.
        failure = StepFailureData(None, UserFailureData("celery", self.queue.trouble))  # type: ignore[no-untyped-call]
        return [dg.serialize_value(dg.DagsterEvent.step_failure_event(self.step_context, failure, self.queue.trouble))]

    def revoke(self) -> None:
        with suppress(*_BROKER_FAILURES):
            if self.task:
                self.task.revoke()
