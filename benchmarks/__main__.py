"""The benchmark's command line."""

import signal
import sys
from pathlib import Path

import click
from filelock import FileLock, Timeout

from benchmarks import WORK
from benchmarks.arena import LATEST, LTS, Arena
from benchmarks.contestants import PRODUCT
from benchmarks.dataset import Dataset
from benchmarks.growth import CASES, run_cases
from benchmarks.race import ENTRANTS, LOADS, race
from benchmarks.report import write_report
from benchmarks.results import Recorder
from benchmarks.settings import PEERS
from benchmarks.shapes import RACED, target_size

_SIZES = {"demo": 2_000, "1m": 1_000_000, "5m": 5_000_000}
_CONTESTANTS = (PRODUCT, *PEERS)

_seed = click.option("--seed", default=1, show_default=True)
_heap = click.option("--heap", default="4g", show_default=True, help="The server's heap.")
_results = click.option(
    "--results",
    type=click.Path(dir_okay=False, path_type=Path),
    default=WORK / "results.jsonl",
    help="The file to append to; the table (.md) and the chart (.svg) go beside it.",
)


def _entities(size: str, shape: str) -> int:
    if size in _SIZES:
        return min(_SIZES[size], target_size(shape))
    if not size.isdecimal() or int(size) < _SIZES["demo"]:
        raise click.BadParameter(f"give demo, 1m, 5m or a number from {_SIZES['demo']}", param_hint="--size")
    return int(size)


def _run_alone(context: click.Context) -> None:
    try:
        context.with_resource(FileLock(WORK / "lock", blocking=False))
    except Timeout:
        raise click.ClickException("Another run is using the benchmark's server. Wait until it ends.") from None


@click.group(invoke_without_command=True)
@click.option("--shape", "shapes", type=click.Choice(RACED), multiple=True, default=list(RACED))
@click.option("--size", default="5m", show_default=True, help="demo (2,000), 1m, 5m or a number of entities.")
@click.option("--work", "works", type=click.Choice(ENTRANTS), multiple=True, default=list(ENTRANTS))
@click.option("--contestant", "names", type=click.Choice(_CONTESTANTS), multiple=True, default=_CONTESTANTS)
@click.option("--repeats", type=click.IntRange(1), default=3, show_default=True)
@click.option("--neo4j", type=click.Choice([LATEST, LTS]), help=f"Default: {LATEST}, but {LTS} for exports.")
@_seed
@_heap
@_results
@click.pass_context
def main(context: click.Context, /, **options) -> None:
    """Race graph-etl against its peers. Shapes, works and contestants can be repeated; the default is all."""
    # Leave through the `with` blocks, which stop the servers.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    if context.invoked_subcommand != "report":
        _run_alone(context)
    if context.invoked_subcommand:
        return
    datasets = [Dataset(name, _entities(options["size"], name), options["seed"]) for name in options["shapes"]]
    works_on: dict[str, list[str]] = {}
    for work in options["works"]:
        works_on.setdefault(options["neo4j"] or (LATEST if work in LOADS else LTS), []).append(work)
    record = Recorder(options["results"])
    try:
        for version, works in works_on.items():
            with Arena(version, options["heap"]) as arena:
                for dataset in datasets:
                    race(arena, dataset, options["names"], works, options["repeats"], record)
    finally:
        click.echo(write_report(record.path))
    context.exit(int(record.failed))


@main.command()
@_results
def report(results: Path) -> None:
    """Write the table and the chart again from the results so far."""
    click.echo(write_report(results))


@main.command()
@click.option("--case", "cases", type=click.Choice(CASES), multiple=True, default=list(CASES))
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies all sizes.")
@click.option("--neo4j", type=click.Choice([LATEST, LTS]), default=LATEST, show_default=True)
@click.option("--prepare", is_flag=True, help="Only generate the cases' data, which is kept.")
@_seed
@_heap
def growth(cases: tuple[str, ...], scale: float, neo4j: str, prepare: bool, seed: int, heap: str) -> None:
    """Measure how graph-etl's time and memory grow."""
    if prepare:
        for case in cases:
            CASES[case].prepare(scale, seed)
        return
    with Arena(neo4j, heap) as arena:
        sys.exit(0 if run_cases(arena, cases, scale, seed) else 1)


if __name__ == "__main__":
    main()
