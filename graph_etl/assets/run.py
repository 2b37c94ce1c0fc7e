"""What the assets of one model share within a run: the runner, and those who watch it."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import dagster as dg

from graph_etl.assets.specs import prefixed
from graph_etl.errors import GraphEtlError
from graph_etl.model.model import Model
from graph_etl.settings import Neo4jSettings

if TYPE_CHECKING:  # Loading definitions must not pay for Arrow, DuckDB and the driver.
    from graph_etl.pipeline.report import Watcher
    from graph_etl.pipeline.runner import Runner
    from graph_etl.staging.outcome import Outcome
    from graph_etl.staging.progress import Listener, Step

LOG_SECONDS = 5
RUN_TAG = {"graph_etl/run": "true"}  # How the history tells our runs from others in the same instance.


def resource_key(model: Model) -> str:
    """The name under which a model's assets find their `Run`."""
    return prefixed(model, "graph_etl")


@dataclass(frozen=True)
class Run:
    """One for each run in each process, so that a source is read once however many assets use it."""

    runner: "Runner"
    watchers: Sequence["Watcher"]
    has_ended: bool = False

    @contextmanager
    def watched(self, asset: str, log: Any) -> Iterator["Listener"]:
        """Give a listener for an asset's progress, and turn our errors into failures without a traceback."""
        from graph_etl.assets.metadata import rejects_metadata
        from graph_etl.staging.outcome import Refused

        if self.has_ended:
            raise dg.Failure("This run has ended, so its step does nothing.", allow_retries=False)
        logged = time.monotonic()

        def listener(step: "Step") -> None:
            nonlocal logged
            for watcher in self.watchers:
                watcher.advanced(asset, step)
            if time.monotonic() - logged > LOG_SECONDS:
                logged = time.monotonic()
                log.info(f"{step.phase.capitalize()}: {step.done:,}{f' of {step.total:,}' if step.total else ''} rows")

        try:
            yield listener
        except BaseException as error:
            self.failed(asset, error)
            if isinstance(error, KeyboardInterrupt | dg.DagsterExecutionInterruptedError):
                log.warning("Interrupted. What was written so far is sound; run it again to finish.")
            if not isinstance(error, GraphEtlError):
                raise
            metadata = rejects_metadata(error.outcome) if isinstance(error, Refused) else {}
            raise dg.Failure(str(error), metadata, allow_retries=not isinstance(error, Refused)) from None

    def finished(self, asset: str, outcome: "Outcome", log: Any) -> None:
        """Tell of an asset that ran to its end."""
        for warning in outcome.warnings:
            log.warning(warning)
        for watcher in self.watchers:
            watcher.finished(asset, outcome)
        if outcome.failures:
            self.failed(asset, GraphEtlError("\n".join(outcome.failures)))

    def failed(self, asset: str, error: BaseException) -> None:
        """Tell of an asset that did not, or that nothing may build on."""
        for watcher in self.watchers:
            watcher.failed(asset, error)


def run_resource(
    model: Model, settings: Callable[[], Neo4jSettings], watchers: Sequence["Watcher"]
) -> dg.ResourceDefinition:
    """A resource without config, so that Dagster stores nothing of the connection."""

    @dg.resource(description="Loads the model. It connects when an asset first needs Neo4j.")
    def run(context: dg.InitResourceContext) -> Iterator[Run]:
        from graph_etl.pipeline.runner import Runner
        from graph_etl.runs.reporter import reporters

        run_id = context.run.run_id if context.run else None
        # Dagster makes resources again to read a run's results, and a step can outlast its run in Celery's queue.
        if context.run and context.run.is_finished:
            yield Run(Runner(model, None), (), has_ended=True)
            return
        is_tagged = context.run and RUN_TAG.items() <= context.run.tags.items()  # Our own jobs are.
        if run_id and not is_tagged and context.instance and context.instance.has_run(run_id):
            context.instance.add_run_tags(run_id, RUN_TAG)
        with reporters(model, settings, context) as mirrors, Runner(model, settings, run_id) as runner:
            yield Run(runner, [*watchers, *mirrors])

    return run
