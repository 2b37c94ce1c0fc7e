"""The options, selection and output that several commands share."""

import gc
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from graph_etl.errors import GraphEtlError
from graph_etl.safe_names import printable
from graph_etl.settings import default_model, read_dotenv

if TYPE_CHECKING:
    from graph_etl.model.model import Entry, Model
    from graph_etl.staging.progress import Listener, Step
    from graph_etl.staging.window import Window


def _complete_asset_name(context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    """Shell completion for labels, types and outputs. A model with faults offers its valid entries."""
    from graph_etl.model.parse import parse_model

    read_dotenv()
    try:
        # While an option lacks its value, click leaves the arguments unparsed.
        model, _ = parse_model(next(iter(context.args), context.params.get("model") or default_model()))
    except GraphEtlError:
        return []
    prefix = "+" if typed.startswith("+") else ""
    names = (prefix + "/".join(entry.path[1:]) for entry in model.loaded_entries)
    return [name for name in names if name.startswith(typed)]


def _folder_or_url(context: click.Context, option: click.Parameter, given: str | None) -> str | None:
    if given is not None and "://" not in given:
        click.Path(exists=True, file_okay=False).convert(given, option, context)
    return given


model_argument = click.argument("model", type=click.Path(dir_okay=False, path_type=Path), default=default_model)
data_option = click.option(
    "--data",
    metavar="DIR|URL",
    callback=_folder_or_url,
    shell_complete=click.Path(file_okay=False).shell_complete,
    help="Read the model's relative paths from this folder or URL.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of a table.")
_RUN_OPTIONS = (
    model_argument,
    click.option(
        "--select",
        multiple=True,
        metavar="NAME",
        shell_complete=_complete_asset_name,
        help="Only this label, type or output. +NAME adds its upstream, NAME+ its downstream. May be repeated.",
    ),
    click.option("--partition", metavar="KEY|A...B", help="One partition or a range. Default: all."),
    click.option("--full", is_flag=True, help="Read everything, wherever the cursors stand."),
    data_option,
    json_option,
)


def run_options(command: Callable[..., None]) -> Callable[..., None]:
    """The argument and options of `load` and `plan`."""
    for decorate in reversed(_RUN_OPTIONS):
        command = decorate(command)
    return command


def checked_selection(
    path: Path, data: str | None, names: Sequence[str], partition: str | None, *, full: bool
) -> tuple[Model, list[Entry], Window]:
    """The validated model, the entries that `names` select, and the partitions to read."""
    from graph_etl.model.lineage import select
    from graph_etl.sources.validate import validate_model
    from graph_etl.staging.window import Window

    model = validate_model(path, data, names)
    return model, select(model, names), Window.chosen(model, partition, full=full)


def print_json(content: object) -> None:
    """Print one JSON object on standard output."""
    click.echo(json.dumps(content, indent=2, default=str))


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], total: Sequence[object] | None = None
) -> None:
    """Print a table on standard output, with numbers aligned right. Lines are never cut to fit the terminal."""
    body = [list(row) for row in rows]
    is_number = [any(isinstance(row[n], int | float) for row in body) for n in range(len(headers))]
    lines = [[_cell(value) for value in row] for row in [headers, *body, *([total] if total else [])]]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        cells = (
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(line, widths, is_number, strict=True)
        )
        click.secho("  ".join(cells).rstrip(), bold=number == 0 or number > len(body) or None)


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,.2f}" if isinstance(value, float) else f"{value:,}"
    return "".join(character if character.isprintable() else " " for character in ("" if value is None else str(value)))


@contextmanager
def progress_bars() -> Iterator[Callable[[str], Listener]]:
    """Yield a function from an asset's name to a listener that draws its progress bar, if there is a terminal."""
    gc.freeze()  # The imports are done. From here on, garbage holds batches, and must go soon.
    gc.set_threshold(700)
    if not sys.stderr.isatty():
        yield lambda _: lambda _: None
        return
    from rich import console, progress

    text = progress.TextColumn("{task.description}", markup=False)
    rows = progress.TextColumn("{task.completed:,} rows")
    columns = (progress.SpinnerColumn(), text, progress.BarColumn(), rows, progress.TimeElapsedColumn())
    with progress.Progress(
        *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False
    ) as bars:

        def show(name: str, step: Step) -> None:
            description = printable(f"{name}: {step.phase}")
            if [task.description for task in bars.tasks] != [description]:
                for task_id in bars.task_ids:
                    bars.remove_task(task_id)
                bars.add_task(description, total=step.total)
            bars.update(bars.task_ids[0], completed=step.done)

        yield lambda name: lambda step: show(name, step)


@contextmanager
def report_folder_unchanged() -> Iterator[None]:
    """On Ctrl-C, say that the folder is unchanged. For work that changes a folder only at its end."""
    try:
        yield
    except KeyboardInterrupt:
        raise KeyboardInterrupt("The folder is as it was.") from None
