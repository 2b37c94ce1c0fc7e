"""Cases about keeping a graph in step: cursors, partitions and deletes."""

from collections.abc import Iterator
from statistics import median

import duckdb
import pyarrow.compute as pc
from pyarrow import csv

from benchmarks import checksum
from benchmarks.dataset import Dataset
from benchmarks.growth.copies import Copy, expect_counts
from benchmarks.growth.study import Finding, Study, case, ratio
from benchmarks.postgres import DATABASE_URL, connect

# Per table, the rows that the increment edits and those that it adds: together, one in a thousand.
_INCREMENT = {"accounts": ("id % 1000 = 1", "false"), "payments": ("id % 2000 = 1", "id % 2000 = 2")}
_FIRST_DAY, _END, _DAYS = "2023-01-01", "2024-01-01", 365


@case(5_000_000, shape="postgres")
def increment(study: Study, dataset: Dataset) -> Iterator[Finding]:
    """Tables with a primary key and an indexed cursor, which start 0.1% away from the dataset and catch up."""
    copy, url, schema = Copy(study.arena, dataset), study.arena.postgres.url(dataset), dataset.directory.name
    copy.read_tables({name: name for name in copy.sources}, cursor={"column": "revision"})
    env, created, updated = {DATABASE_URL: url}, 0, 0
    with connect(url) as connection:
        for table in dataset.shape.tables:
            name, (edited, added) = table.name, _INCREMENT[table.name]
            connection.execute(
                f"CREATE TABLE {name} AS SELECT *, id AS revision FROM {schema}.{name} WHERE NOT ({added});"
                f"UPDATE {name} SET {table.changing} = -1 WHERE {edited}; CREATE INDEX ON {name} (revision);"
                f"ALTER TABLE {name} ADD PRIMARY KEY (id)"
            )
        connection.execute("VACUUM ANALYZE")
        first = copy.load(env)
        for table in dataset.shape.tables:
            name, (edited, added) = table.name, _INCREMENT[table.name]
            insert = f"INSERT INTO {name} SELECT *, id + {dataset.size} FROM {schema}.{name} WHERE "
            connection.execute(f"DELETE FROM {name} WHERE {edited}")
            updated += connection.execute(insert + edited).rowcount
            entities_in_a_row = sum(entity.table == table for entity in dataset.shape.entities)
            created += connection.execute(insert + added).rowcount * entities_in_a_row
    second = copy.load(env)
    expect_counts(first, created=dataset.size - created)
    expect_counts(second, created=created, updated=updated)
    copy.check()
    yield ratio(f"a 0.1% increment over the first load of {dataset.size:,}", second.seconds, first.seconds, 0.1)


@case(1_000_000, shape="shop")
def backfill(study: Study, dataset: Dataset) -> Iterator[Finding]:
    """A shop's orders spread over a year, so that a customer is in many partitions, against the same file whole."""
    daily, whole = Copy(study.arena, dataset), Copy(study.arena, dataset)
    path, day = str(daily.directory / "orders.csv"), f"DATE '{_FIRST_DAY}' + substr(order_id, 2)::INT % {_DAYS}"
    duckdb.read_csv(whole.sources["orders"]["csv"], all_varchar=True).select(f"*, {day} AS day").write_csv(path)
    daily.sources["orders"]["csv"] = whole.sources["orders"]["csv"] = path
    daily.sources["orders"]["columns"]["day"] = "date"
    daily.sources["orders"]["partition"] = {"every": "day", "start": _FIRST_DAY, "end": _END, "column": "day"}
    measure = f"{_DAYS} daily partitions over none at {dataset.size:,}"
    yield ratio(measure, daily.checked_seconds(), whole.checked_seconds(), 2)


def _deleting_and_creating(study: Study, dataset: Dataset) -> tuple[float, float]:
    """`delete: missing` takes all but one relationship and its ends, since an empty source deletes nothing."""
    copy = Copy(study.arena, dataset)
    for mapping in (*copy.model["nodes"].values(), *copy.model["relationships"].values()):
        mapping |= {"delete": "missing", "max_delete": dataset.size}
    creating = copy.checked_seconds()
    people, follows = (csv.read_csv(copy.sources[name]["csv"]) for name in ("people", "follows"))
    ends = [follows[end][0].as_py() for end in ("src", "dst")]
    left = {"people": people.filter(pc.field("id").isin(ends)), "follows": follows[:1]}
    for name, rows in left.items():
        copy.sources[name]["csv"] = path = str(copy.directory / f"{name}.csv")
        csv.write_csv(rows, path)
    copy.sums = [checksum.of_rows(entity, left[entity.table.name]) for entity in copy.shape.entities]
    return copy.checked_seconds(), creating


@case(1_000_000)
def delete(study: Study, dataset: Dataset) -> Iterator[Finding]:
    """The medians of three rounds, since the two times are close."""
    deleting, creating = map(median, zip(*(_deleting_and_creating(study, dataset) for _ in range(3)), strict=True))
    yield ratio(f"deleting over creating {dataset.size:,}", deleting, creating, 1)
