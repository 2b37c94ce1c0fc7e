"""The summary that `load`, `plan` and `bulk` print at their end."""

from collections.abc import Collection, Mapping, Sequence
from textwrap import indent
from traceback import format_exception
from typing import Any

import click

from graph_etl.cli.shared import print_json, print_table
from graph_etl.errors import GraphEtlError
from graph_etl.model.model import Entry, Model
from graph_etl.pipeline.report import Report, warnings_of
from graph_etl.settings import log
from graph_etl.staging.outcome import COUNTS, Outcome

_ALWAYS_SHOWN = ("read", "created", "updated", "unchanged")


def print_summary(
    model: Model, entries: Sequence[Entry], report: Report, *, as_json: bool, status: int | None = None, **more: Any
) -> None:
    """Print the counts, warnings and errors. Exit with `status`, or the worst error's. `more` goes into the JSON."""
    skipped = report.skipped(model, entries)
    outcomes = {str(entry): report.outcomes[str(entry)] for entry in entries if str(entry) in report.outcomes}
    for name, outcome in outcomes.items():
        log.debug(f"{name}: {outcome.counts} in {outcome.seconds:.2f} s")
    if as_json:
        assets = {name: _as_json(outcome) for name, outcome in outcomes.items()}
        failed = {name: str(error) for name, error in report.errors.items()}
        print_json({"assets": assets, "total": report.total, "failed": failed, "skipped": skipped, **more})
    else:
        written = {name: outcome for name, outcome in outcomes.items() if name.startswith("output/")}
        loaded = {name: outcome for name, outcome in outcomes.items() if name not in written}
        _print_counts("asset", loaded, report.total)
        if loaded and written:
            click.echo()
        _print_counts("output", written, None)
    _print_problems(report, skipped)
    if status := status or max((getattr(error, "exit_status", 1) for error in report.errors.values()), default=0):
        click.get_current_context().exit(status)


def shown_counts(counts: Collection[Mapping[str, int]]) -> list[str]:
    """The names of the counts that get a column: the main ones, and any other that is not zero."""
    return [name for name in COUNTS if name in _ALWAYS_SHOWN or any(row.get(name) for row in counts)]


def _print_counts(title: str, outcomes: dict[str, Outcome], total: dict[str, int] | None) -> None:
    names = shown_counts([outcome.counts for outcome in outcomes.values()])
    rows = [[asset, *(outcome.counts[name] for name in names), outcome.seconds] for asset, outcome in outcomes.items()]
    seconds = sum(outcome.seconds for outcome in outcomes.values())
    if rows:
        print_table([title, *names, "seconds"], rows, ["total", *map(total.get, names), seconds] if total else None)


def _as_json(outcome: Outcome) -> dict[str, Any]:
    optional = {
        "partitions": outcome.counts_by_partition,
        "rejects_file": outcome.rejects_file,
        "warnings": outcome.warnings,
        "untaken": outcome.untaken,
    }
    known = {**outcome.counts, "seconds": round(outcome.seconds, 3), "counters": outcome.counters}
    return known | {name: value for name, value in optional.items() if value}


def _print_problems(report: Report, skipped: dict[str, list[str]]) -> None:
    for name, outcome in report.outcomes.items():
        for warning in warnings_of(outcome):
            log.warning(f"{name}: {warning}")
    by_message: dict[str, list[str]] = {}
    for name, error in report.errors.items():
        message = str(error) if isinstance(error, GraphEtlError) else "".join(format_exception(error))
        by_message.setdefault(message, []).append(name)
    for message, names in by_message.items():
        log.error(f"\n{', '.join(names)} failed:\n{indent(message, '  ')}")
    for name, causes in skipped.items():
        log.error(f"{name} was skipped, because {' and '.join(causes) or 'the run'} failed.")
