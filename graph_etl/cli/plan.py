"""`graph-etl plan`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from graph_etl.cli import shared
from graph_etl.safe_names import printable

if TYPE_CHECKING:
    from graph_etl.changes.preview import Preview
    from graph_etl.model.model import Model
    from graph_etl.pipeline.report import Report

WOULD_CHANGE = 3
_SIGNS = {"created": "+", "updated": "~", "deleted": "-"}


@click.command()
@shared.run_options
@click.option("--exit-code", is_flag=True, help="Exit with status 3 if a load or a migration would change anything.")
def plan(
    model: Path,
    select: tuple[str, ...],
    partition: str | None,
    full: bool,
    data: str | None,
    as_json: bool,
    exit_code: bool,
) -> None:
    """Show how the model has changed and what `load` would change, and write nothing."""
    from graph_etl.changes.preview import preview
    from graph_etl.cli.summary import print_summary
    from graph_etl.pipeline.report import Report, plan_all
    from graph_etl.pipeline.runner import Runner
    from graph_etl.settings import neo4j_settings

    checked, entries, window = shared.checked_selection(model, data, select, partition, full=full)
    settings = neo4j_settings()
    with shared.progress_bars() as bars, Runner(checked, lambda: settings) as runner:
        plan_all(runner, entries, window, report := Report(bars))
        ahead = preview(runner.graph, checked, entries, report.outcomes)
    if not as_json:
        _print_preview(ahead)
    samples = {name: outcome.samples for name, outcome in report.outcomes.items() if outcome.samples}
    for name, asset_samples in () if as_json else samples.items():
        click.secho(printable(name), bold=True)
        lines = (
            f"  {_SIGNS[sample.change]} {sample.entity}{': ' if sample.summary else ''}{sample.summary}\n"
            for sample in asset_samples
        )
        click.echo(printable("".join(lines)))
    listed = {name: [sample._asdict() for sample in asset_samples] for name, asset_samples in samples.items()}
    status = WOULD_CHANGE if exit_code and _would_change(checked, report, ahead) else None
    print_summary(checked, entries, report, as_json=as_json, status=status, samples=listed, **ahead.as_json())


def _would_change(model: Model, report: Report, ahead: Preview) -> bool:
    """Whether the plan shows a change, and no failure other than the need for a migration."""
    from graph_etl.load.model_check import MigrationNeeded
    from graph_etl.runs import CHANGES

    if not all(isinstance(error, MigrationNeeded) for error in report.errors.values()):
        return False
    # An output that is replaced whole is not compared, so all of its rows always count as created.
    replaced = {str(entry) for entry in model.outputs if not model.file.outputs[entry.name].upserts}
    compared = (outcome for asset, outcome in report.outcomes.items() if asset not in replaced)
    changes_rows = any(outcome.counts[name] for outcome in compared for name in CHANGES)
    return changes_rows or bool(ahead.changes or ahead.new_indexes)


def _print_preview(ahead: Preview) -> None:
    # The second list has the new indexes.
    if changes := [change for change in ahead.changes if change.kind != "index_added"]:
        rows = ([change.text, change.entities, change.command] for change in changes)
        shared.print_table(["model change", "entities", "done by"], rows)
        click.echo()
    if ahead.new_indexes:
        click.secho("A load makes", bold=True)
        click.echo(printable("".join(f"  {index}\n" for index in ahead.new_indexes)))
