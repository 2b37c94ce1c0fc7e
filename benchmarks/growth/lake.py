"""The same nodes from a DuckDB file, a Delta table, an Iceberg table and Hive folders."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from benchmarks.dataset import Dataset
from benchmarks.growth.copies import Copy
from benchmarks.growth.formats import PERSON, TABLE, file
from benchmarks.growth.study import Finding, Study, case, ratio
from graph_etl_tests import lake as tables

_LIMIT = 1.5
_FOLDERS = 16


def _folder(dataset: Dataset) -> Path:
    return dataset.directory / "lake"


def _write_tables(dataset: Dataset) -> None:
    """Iceberg's files name each other by absolute paths, so the folder is written in place and then marked."""
    folder = _folder(dataset)
    if (folder / "complete").exists():
        return
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    rows = csv.read_csv(file(dataset, "csv"))
    for kind in ("duckdb", "delta", "iceberg"):
        tables.save(kind, rows, TABLE.name, folder=folder)
    buckets = pc.bit_wise_and(pa.arange(0, len(rows)), _FOLDERS - 1)
    tables.save("hive", rows.append_column("bucket", buckets), "hive", "bucket", folder)
    (folder / "complete").touch()


@case(5_000_000, derive=_write_tables)
def lake(study: Study, dataset: Dataset) -> Iterator[Finding]:
    """A million rows from each kind against CSV, which goes last so that it meets a warm server."""
    folder, seconds = _folder(dataset), {}
    sources = {
        "DuckDB": {"table": f"lake.{TABLE.name}"},
        "Delta": {"delta": str(folder / TABLE.name)},
        "Iceberg": {"iceberg": {"catalog": "lake", "table": f"shop.{TABLE.name}"}},
        "Hive folders": {"parquet": f"{folder}/hive/*/*.parquet", "columns": {"bucket": "integer"}},
        "CSV": None,
    }
    for kind, source in sources.items():
        copy = Copy(study.arena, dataset, [PERSON])
        copy.model["databases"] = {"lake": {"url": f"duckdb:///{folder}/lake.duckdb"}}
        copy.sources[TABLE.name] = source or copy.sources[TABLE.name]
        seconds[kind] = copy.checked_seconds(tables.catalog_variables(folder))
    from_csv, rows = seconds.pop("CSV"), dataset.prepare()[PERSON.name][0]
    for kind, taken in seconds.items():
        yield ratio(f"{rows:,} rows from {kind} over CSV", taken, from_csv, _LIMIT)
