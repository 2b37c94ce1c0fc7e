"""`graph-etl runs`: the history that Dagster keeps, for runs from the command and from the UI."""

import datetime as dt
import re
from dataclasses import asdict
from textwrap import indent
from typing import TYPE_CHECKING, Any

import click

from graph_etl.cli.shared import json_option, print_json, print_table
from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.safe_names import printable
from graph_etl.settings import neo4j_settings

if TYPE_CHECKING:
    from graph_etl.runs.history import PastAsset, PastRun

SHORT_ID = 8
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@click.group()
def runs() -> None:
    """List, inspect and delete past runs."""


@runs.command("list")
@click.option("--limit", "-n", type=click.IntRange(1), default=10, show_default=True, help="How many runs.")
@json_option
def list_runs(limit: int, as_json: bool) -> None:
    """The latest runs, newest first."""
    from graph_etl.runs import CHANGES
    from graph_etl.runs.history import past_assets, past_runs, total
    from graph_etl.runs.instance import open_instance

    with open_instance() as instance:
        found = [(run, total(past_assets(instance, run))) for run in past_runs(instance, limit)]
    if as_json:
        print_json({"runs": [_as_json(run) | {"total": counts} for run, counts in found]})
    elif not found:
        click.echo("There are no runs yet.")
    else:
        rows = (
            [run.id[:SHORT_ID], run.job, run.status, _start_time(run), run.seconds, *map(counts.get, CHANGES)]
            for run, counts in found
        )
        print_table(["run", "job", "status", "started (UTC)", "seconds", *CHANGES], rows)


@runs.command()
@click.argument("run_id", metavar="[ID]", required=False)
@click.option("--details", is_flag=True, help="Also show what Neo4j counted.")
@json_option
def show(run_id: str | None, details: bool, as_json: bool) -> None:
    """Each asset's status, time and counts in one run.

    The start of an id is enough. The default is the latest run.
    """
    from graph_etl.runs.history import named_run, past_assets, past_runs, total
    from graph_etl.runs.instance import open_instance

    with open_instance() as instance:
        if not (known := past_runs(instance, 1 if run_id is None else None)):
            raise UsageError("There are no runs yet. Start one: graph-etl load")
        run = known[0] if run_id is None else named_run(known, run_id)
        assets = past_assets(instance, run)
    if as_json:
        print_json(
            _as_json(run)
            | {"assets": {name: _asset_json(asset) for name, asset in assets.items()}, "total": total(assets)}
        )
    else:
        click.echo(f"Run {run.id} of {run.job}, started {_start_time(run)} UTC: {run.status}\n")
        _print_assets(run, assets, total(assets), details=details)


@runs.command()
@click.argument("run_ids", metavar="[ID]...", nargs=-1)
@click.option("--before", metavar="DATE", help="Runs that started before this, such as 2024-03-01. In UTC.")
@click.option("--older", "--older-than", metavar="AGE", help="Runs older than this, such as 12h, 30d or 4w.")
@click.option("--force", is_flag=True, help="Also runs that have not ended, such as one that was killed.")
@json_option
def delete(run_ids: tuple[str, ...], before: str | None, older: str | None, force: bool, as_json: bool) -> None:
    """Delete runs by id, date or age, in REPORTER_DATABASE too.

    Their materializations leave the Dagster UI with them. What they loaded stays.
    """
    if bool(run_ids) + (before is not None) + (older is not None) != 1:
        raise UsageError("Say which runs, in one way: by their ids, with --before, or with --older.")
    cutoff = None if run_ids else _cutoff(before, older)

    from graph_etl.runs.history import named_run, past_runs
    from graph_etl.runs.instance import open_instance

    with open_instance() as instance:
        known = past_runs(instance)
        chosen = [run for run in known if run.started < cutoff] if cutoff else [named_run(known, i) for i in run_ids]
        kept = [run.id for run in chosen if not (run.is_finished or force)]
        if kept and run_ids:
            raise UsageError(f"The run {kept[0]} has not ended. Stop it first, or if it was killed, add --force.")
        deleted = list(dict.fromkeys(run.id for run in chosen if run.id not in kept))
        _clear_mirror(deleted)  # First, since a run that has left the history cannot be named again.
        for run_id in deleted:
            instance.delete_run(run_id)
    if as_json:
        print_json({"deleted": deleted, "kept": kept})
    else:
        kept_note = f" Kept, as they have not ended: {len(kept):,}." if kept else ""
        click.echo(f"Deleted runs: {len(deleted):,}.{kept_note}")


def _cutoff(before: str | None, older: str | None) -> dt.datetime:
    if before is None:
        if not (age := re.fullmatch(r"(\d{1,5})([mhdw])", str(older))):
            raise UsageError(f"--older: give an age such as 90m, 12h, 30d or 4w, not {older!r}.")
        return dt.datetime.now(dt.UTC) - dt.timedelta(**{_UNITS[age[2]]: int(age[1])})
    try:
        moment = dt.datetime.fromisoformat(before)
    except ValueError:
        raise UsageError(f"--before: give a date such as 2024-03-01 or 2024-03-01T12:00, not {before!r}.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=dt.UTC)


def _clear_mirror(run_ids: list[str]) -> None:
    from graph_etl.graph import mirror

    if run_ids and mirror.mirror_database():
        try:
            with mirror.open_mirror(neo4j_settings()) as graph:
                mirror.delete_runs(graph, run_ids)
        except GraphEtlError as error:
            raise GraphEtlError(
                f"{error}\nThe history is as it was. To leave the mirror alone, unset REPORTER_DATABASE."
            ) from None


def _print_assets(run: PastRun, assets: dict[str, PastAsset], total: dict[str, int], *, details: bool) -> None:
    from graph_etl.cli.summary import shown_counts

    names = shown_counts([asset.counts for asset in assets.values()])
    counters = sorted({name for asset in assets.values() for name in asset.counters if details})
    rows = [
        [
            name,
            asset.status,
            asset.seconds,
            asset.rows,
            *map(asset.counts.get, names),
            *map(asset.counters.get, counters),
        ]
        for name, asset in assets.items()
    ]
    sums = [sum(asset.counters.get(name, 0) for asset in assets.values()) for name in counters]
    last = ["total", run.status, run.seconds, None, *map(total.get, names), *sums]
    print_table(["asset", "status", "seconds", "rows", *names, *counters], rows, last)
    for name, asset in assets.items():
        if asset.error:
            click.echo(
                printable(f"\n{name}{' failed' if asset.status == 'failure' else ''}:\n{indent(asset.error, '  ')}")
            )


def _start_time(run: PastRun) -> str:
    return f"{run.started:%Y-%m-%d %H:%M:%S}"


def _as_json(run: PastRun) -> dict[str, Any]:
    return {
        "id": run.id,
        "job": run.job,
        "status": run.status,
        "started": run.started.isoformat(),
        "seconds": run.seconds,
    }


def _asset_json(asset: PastAsset) -> dict[str, Any]:
    """An asset's result with the counts at the top level, as in `load --json`."""
    fields = asdict(asset)
    return {**fields.pop("counts"), **fields}
