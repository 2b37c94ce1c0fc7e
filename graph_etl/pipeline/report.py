"""What became of each asset of a run."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from graph_etl.errors import GraphEtlError
from graph_etl.model.lineage import upstream
from graph_etl.model.model import Entry, Model
from graph_etl.pipeline.runner import Runner
from graph_etl.staging.outcome import COUNTS, Outcome
from graph_etl.staging.progress import Listener, Step
from graph_etl.staging.window import Window


class Watcher:
    """Hears what happens to each asset, which it knows by a name such as `node/Order`."""

    def advanced(self, asset: str, step: Step) -> None:
        """An asset has begun, or has come further. Any thread may call this."""

    def finished(self, asset: str, outcome: Outcome) -> None:
        """An asset ran to its end."""

    def failed(self, asset: str, error: BaseException) -> None:
        """An asset did not, or nothing may build on it."""


@dataclass
class Report(Watcher):
    """Keeps the outcomes and the errors. `bars` gives the listener that shows an asset's progress."""

    bars: Callable[[str], Listener] | None = None
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    errors: dict[str, BaseException] = field(default_factory=dict)

    def advanced(self, asset: str, step: Step) -> None:
        if self.bars:
            self.bars(asset)(step)

    def finished(self, asset: str, outcome: Outcome) -> None:
        self.outcomes[asset] = outcome

    def failed(self, asset: str, error: BaseException) -> None:
        self.errors[asset] = error

    @property
    def total(self) -> dict[str, int]:
        """The counts summed over labels and types."""
        summed = [outcome for asset, outcome in self.outcomes.items() if not asset.startswith("output/")]
        return {name: sum(outcome.counts[name] for outcome in summed) for name in COUNTS}

    def skipped(self, model: Model, entries: Iterable[Entry]) -> dict[str, list[str]]:
        """For each asset that did not run, the failures that kept it from running."""
        causes: dict[str, list[str]] = {}
        for entry in entries:
            if str(entry) not in self.outcomes and str(entry) not in self.errors:
                before = map(str, upstream(model, entry))
                found = (why for name in before for why in ([name] if name in self.errors else causes.get(name, ())))
                causes[str(entry)] = list(dict.fromkeys(found))
        return causes


def warnings_of(outcome: Outcome) -> list[str]:
    """All that a user should hear of an asset that ran to its end, on the terminal or in the UI."""
    warnings = list(outcome.warnings)
    if outcome.new_columns:
        warnings.append(f"its source has new columns: {', '.join(outcome.new_columns)}.")
    if outcome.rejects_file:
        warnings.append(f"the skipped rows are in {outcome.rejects_file}")
    return warnings


def plan_all(runner: Runner, entries: Iterable[Entry], window: Window, report: Report) -> None:
    """Plan entries in their order, as a run would load them: a failure stops only its downstream."""
    stopped: set[Entry] = set()
    for entry in entries:
        name = str(entry)
        if stopped.intersection(upstream(runner.model, entry)):
            stopped.add(entry)
            continue
        try:
            outcome = runner.plan(entry, window, report.bars(name) if report.bars else None)
            report.finished(name, outcome)
            if outcome.failures:
                raise GraphEtlError("\n".join(outcome.failures))
        except GraphEtlError as error:
            report.failed(name, error)
            stopped.add(entry)
