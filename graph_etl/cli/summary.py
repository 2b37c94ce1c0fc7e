"""The closing account of `load` and `plan`."""

from collections.abc import Collection, Mapping, Sequence
from textwrap import indent
from traceback import format_exception
from typing import Any

import click

from graph_etl.cli.shared import print_json, print_table
from graph_etl.errors import GraphEtlError
from graph_etl.load.outcome import COUNTS, Outcome
from graph_etl.load.report import Report
from graph_etl.model.lineage import upstream
from graph_etl.model.model import Entry, Model
from graph_etl.settings import log

_ALWAYS_SHOWN = ("read", "created", "updated", "unchanged")


def conclude(model: Model, entries: Sequence[Entry], report: Report, *, as_json: bool, **more: Any) -> None:
    """Print the counts and all that went wrong, and exit with the status that fits. `more` goes into the JSON."""
    skipped = _skipped(model, entries, report)
    outcomes = {str(entry): report.outcomes[str(entry)] for entry in entries if str(entry) in report.outcomes}
    for name, outcome in outcomes.items():
        log.debug(f"{name}: {outcome.counts} in {outcome.seconds:.2f} s")
    if as_json:
        assets = {name: _as_json(outcome) for name, outcome in outcomes.items()}
        failed = {name: str(error) for name, error in report.errors.items()}
        print_json({"assets": assets, "total": report.total, "failed": failed, "skipped": skipped, **more})
    else:
        written = {name: each for name, each in outcomes.items() if name.startswith("output/")}
        loaded = {name: each for name, each in outcomes.items() if name not in written}
        _print_counts("asset", loaded, report.total)
        if loaded and written:
            click.echo()
        _print_counts("output", written, None)
    _print_trouble(report, skipped)
    if report.errors:
        click.get_current_context().exit(max(getattr(error, "exit_status", 1) for error in report.errors.values()))


def shown_counts(counts: Collection[Mapping[str, int]]) -> list[str]:
    """The names of the counts that deserve a column."""
    return [name for name in COUNTS if name in _ALWAYS_SHOWN or any(each.get(name) for each in counts)]


def _print_counts(title: str, outcomes: dict[str, Outcome], total: dict[str, int] | None) -> None:
    names = shown_counts([each.counts for each in outcomes.values()])
    rows = [[asset, *(each.counts[name] for name in names), each.seconds] for asset, each in outcomes.items()]
    seconds = sum(each.seconds for each in outcomes.values())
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


def _skipped(model: Model, entries: Sequence[Entry], report: Report) -> dict[str, list[str]]:
    """For each asset that did not run, the failures that kept it from running."""
    causes: dict[str, list[str]] = {}
    for entry in entries:
        if str(entry) not in report.outcomes and str(entry) not in report.errors:
            before = map(str, upstream(model, entry))
            found = (cause for name in before for cause in ([name] if name in report.errors else causes.get(name, ())))
            causes[str(entry)] = list(dict.fromkeys(found))
    return causes


def _print_trouble(report: Report, skipped: dict[str, list[str]]) -> None:
    for name, outcome in report.outcomes.items():
        for warning in outcome.warnings:
            log.warning(f"{name}: {warning}")
        if outcome.new_columns:
            log.warning(f"{name}: its source has new columns: {', '.join(outcome.new_columns)}.")
        if outcome.rejects_file:
            log.warning(f"{name}: the skipped rows are in {outcome.rejects_file}")
    by_message: dict[str, list[str]] = {}
    for name, error in report.errors.items():
        message = str(error) if isinstance(error, GraphEtlError) else "".join(format_exception(error))
        by_message.setdefault(message, []).append(name)
    for message, names in by_message.items():
        log.error(f"\n{', '.join(names)} failed:\n{indent(message, '  ')}")
    for name, causes in skipped.items():
        log.error(f"{name} was skipped, because {' and '.join(causes) or 'the run'} failed.")
