"""Cases about data that leaves the graph or passes it by."""

import sys
from collections.abc import Iterator
from io import BytesIO

from pyarrow import csv

from benchmarks import checksum, contestants
from benchmarks.contestants import PRODUCT, SCRATCH
from benchmarks.dataset import Dataset
from benchmarks.growth.copies import Copy, expect
from benchmarks.growth.formats import PERSON, TABLE, file
from benchmarks.growth.study import Finding, Study, case, ratio
from benchmarks.postgres import DATABASE_URL, DATABASES, connect
from benchmarks.process import GRAPH_ETL, timed
from benchmarks.race import perform, start_empty

# Swept over `method` and `chunksize`, with SQLAlchemy and the driver that graph-etl uses.
_TO_SQL = f"""import os, sys, pandas
frame = pandas.read_csv(sys.argv[1], engine="pyarrow")
frame.to_sql("by_pandas", os.environ["{DATABASE_URL}"], index=False, chunksize=1_000)"""


@case(1_000_000)
def restore(study: Study, dataset: Dataset) -> Iterator[Finding]:
    """Restoring an export against the first load. It needs an empty database."""
    arena, first = study.arena, study.timing("first", dataset)
    perform(arena, PRODUCT, "export", dataset)
    start_empty(arena, PRODUCT, dataset)
    seconds = timed([GRAPH_ETL, "restore", SCRATCH], arena.environment()).seconds
    arena.check(dataset)
    yield ratio(f"a restore over a first load of {dataset.size:,}", seconds, first.seconds, 1.3)


def _table_sums(url: str, table: str) -> list[int]:
    with connect(url) as connection, connection.cursor().copy(f"COPY {table} TO STDOUT (FORMAT csv, HEADER)") as copy:
        text = BytesIO(b"".join(copy))
    booleans = csv.ConvertOptions(true_values=["t"], false_values=["f"])
    return checksum.of_rows(PERSON, csv.read_csv(text, convert_options=booleans))


@case(5_000_000)
def warehouse(study: Study, dataset: Dataset) -> Iterator[Finding]:
    """A million people from CSV into a new PostgreSQL table, at three times the speed of pandas."""
    copy, url = Copy(study.arena, dataset, [PERSON]), study.arena.postgres.url(dataset, [])
    outputs = {TABLE.name: {"source": TABLE.name, "to_table": "bench.by_output"}}
    copy.model = {"databases": DATABASES, "sources": copy.sources, "outputs": outputs}
    env = study.arena.environment() | {DATABASE_URL: url}
    ours = contestants.load(copy.write(), env).seconds
    theirs = timed([sys.executable, "-c", _TO_SQL, file(dataset, "csv")], env).seconds
    (sums,) = copy.sums
    for table in ("by_output", "by_pandas"):
        expect(f"the count and checksum of {table}", _table_sums(url, table), sums)
    yield ratio(f"{sums[0]:,} rows into PostgreSQL over pandas' to_sql", ours, theirs, 0.333)
