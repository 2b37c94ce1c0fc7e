"""What the assets of one model share within a run: the runner, and those who watch it."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import dagster as dg

from graph_etl.assets.specs import export_paths, op_name, prefixed
from graph_etl.errors import GraphEtlError
from graph_etl.model.model import Model
from graph_etl.runs import RUN_TAG
from graph_etl.settings import Neo4jSettings

if TYPE_CHECKING:  # Loading definitions must not pay for Arrow, DuckDB and the driver.
    from graph_etl.pipeline.report import Watcher
    from graph_etl.pipeline.runner import Runner
    from graph_etl.staging.outcome import Outcome
    from graph_etl.staging.progress import Listener, Step

LOG_SECONDS = 5


def resource_key(model: Model) -> str:
    """The name under which a model's assets find their `Run`."""
    return prefixed(model, "graph_etl")


@dataclass(frozen=True)
class Run:
    """The state that assets share in one run and process, so that a source is read once however many use it."""

    runner: Runner
    watchers: Sequence[Watcher]
    has_ended: bool = False
    versions: dict[dg.AssetKey, str] = field(default_factory=dict)  # Of the observable sources that were read.

    @contextmanager
    def watched(self, asset: str, log: Any) -> Iterator[Listener]:
        """Yield a listener for an asset's progress, and turn `GraphEtlError` into a failure without a traceback."""
        from graph_etl.assets.metadata import rejects_metadata
        from graph_etl.staging.outcome import Refused

        if self.has_ended:
            raise dg.Failure("This run has ended, so its step does nothing.", allow_retries=False)
        logged = time.monotonic()

        def listener(step: Step) -> None:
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

    def finished(self, asset: str, outcome: Outcome, log: Any) -> None:
        """Report an asset that ran to its end, with its warnings and failed blocking checks."""
        for warning in outcome.warnings:
            log.warning(warning)
        for watcher in self.watchers:
            watcher.finished(asset, outcome)
        if outcome.failures:
            self.failed(asset, GraphEtlError("\n".join(outcome.failures)))

    def failed(self, asset: str, error: BaseException) -> None:
        """Report an asset that failed, or that failed a blocking check."""
        for watcher in self.watchers:
            watcher.failed(asset, error)


def run_resource(
    model: Model, settings: Callable[[], Neo4jSettings], watchers: Sequence[Watcher]
) -> dg.ResourceDefinition:
    """A resource without config, so that Dagster stores nothing of the connection."""

    @dg.resource(description="Loads the model. It connects when an asset first needs Neo4j.")
    def run(context: dg.InitResourceContext) -> Iterator[Run]:
        from graph_etl.pipeline.runner import Runner
        from graph_etl.runs.reporter import mirrored
        from graph_etl.runs.timings import timed

        run_id = context.run.run_id if context.run else None
        # Dagster makes resources again to read a run's results, and a step can outlast its run in Celery's queue.
        if context.run and context.run.is_finished:
            yield Run(Runner(model, None), (), has_ended=True)
            return
        is_tagged = context.run and RUN_TAG.items() <= context.run.tags.items()  # Our own jobs are.
        if run_id and not is_tagged and context.instance and context.instance.has_run(run_id):
            context.instance.add_run_tags(run_id, RUN_TAG)
        with (
            mirrored(_task_names(model), settings, context) as mirrors,
            timed(run_id or "") as timers,
            Runner(model, settings, run_id) as runner,
        ):
            yield Run(runner, [*watchers, *mirrors, *timers])

    return run


def _task_names(model: Model) -> dict[str, str]:
    """The name under which each of the model's ops reports, by the op's name."""
    paths = [*(entry.path for entry in model.loaded_entries), *export_paths(model)]
    return {op_name(model, path): "/".join(path) for path in paths}
