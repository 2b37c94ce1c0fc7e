"""The rows of a model's sources, their files, and random edits.

All sources have the same columns, and few values in each, so that rows often meet in one entity.
"""

import csv
import sqlite3
from contextlib import closing
from typing import NamedTuple

import pyarrow as pa
from deltalake import write_deltalake

from graph_etl_tests.laws import layouts, search, type_columns
from graph_etl_tests.laws.drawing import chance
from graph_etl_tests.laws.models import COLUMN_LABELS, PARTITIONS, Source

IDS = [1, 2, 3, 4]
VALUES = {
    "id": IDS,
    "ref": [*IDS, None],
    "slot": [1, 2],
    "kind": ["a", "b"],
    type_columns.COLUMN: type_columns.TYPES,
    "x": ["x1", "x2", "x3", None],
    "y": ["y1", "y2", None, None],
    **{column: [*labels, None] for column, labels in COLUMN_LABELS.items()},
    "rank": [1, 2, 3, 4, None],
    "gone": [True, False, False, False, None],
    "part": PARTITIONS,
    layouts.CONSTANT: [layouts.CONSTANT],
}
COLUMNS = [*VALUES, "v", *search.COLUMNS]  # `v` is the cursor.
SQL_TYPES = dict.fromkeys(["id", "ref", "slot", "rank", "v"], "INTEGER") | {"gone": "BOOLEAN"}


class Edit(NamedTuple):
    """One row that is added (no `old`), changed, or removed (no `new`)."""

    source: Source
    old: dict | None
    new: dict | None

    def __str__(self):
        if self.old and self.new:
            changes = {column: value for column, value in self.new.items() if value != self.old[column]}
            return f"{self.source.name}: change {shown(self.old)} to {changes}"
        return f"{self.source.name}: {'add' if self.new else 'remove'} {shown(self.new or self.old)}"

    def applied_to(self, rows):
        """A table with a primary key is in the key's order. Elsewhere, a changed row keeps its place."""
        edited = [self.new if row is self.old else row for row in rows] if self.old else [*rows, self.new]
        return sorted(filter(None, edited), key=lambda row: [row[column] for column in self.source.primary_key])


def draw_edit(dice, source, rows, clock):
    """`clock` is at or above every cursor so far."""
    new = {column: dice.choice(values) for column, values in VALUES.items()} | {"v": clock}
    if rows and not source.is_log and chance(dice, min(0.7, len(rows) / 8)):
        old = dice.choice(rows)
        if chance(dice, 0.3):
            return Edit(source, old, None)
        columns = [column for column in VALUES if column != "id" and column not in source.primary_key]
        return Edit(source, old, old | {column: new[column] for column in [*dice.sample(columns, 4), "v"]})
    for row in rows if source.primary_key else ():
        if all(row[column] == new[column] for column in source.primary_key):
            return Edit(source, row, new)
    return Edit(source, None, new | {"v": None} if chance(dice, 0.08) else new)


def save(folder, source, rows):
    rows = list(map(search.with_columns, rows))
    if source.is_delta:
        types = {"INTEGER": pa.int64(), "BOOLEAN": pa.bool_(), "TEXT": pa.string()}
        schema = pa.schema({column: types[SQL_TYPES.get(column, "TEXT")] for column in COLUMNS})
        write_deltalake(folder / source.name, pa.Table.from_pylist(rows, schema), mode="overwrite")
    elif source.is_table:
        save_table(folder / "db.db", source, rows)
    elif source.has_partition_files:
        for partition in PARTITIONS:
            save_file(folder / f"{source.name}-{partition}", source, [row for row in rows if row["part"] == partition])
    else:
        save_file(folder / source.name, source, rows)


def save_file(stem, source, rows):
    if source.layout in ("objects", "lists"):
        layouts.save_nested(stem.with_suffix(".jsonl"), rows, source.layout)
    else:
        save_csv(stem.with_suffix(".csv"), rows)


def save_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS)
        writer.writeheader()
        writer.writerows(row | {"gone": {True: "true", False: "false"}.get(row["gone"])} for row in rows)


def save_table(path, source, rows):
    columns = ", ".join(f"{column} {SQL_TYPES.get(column, 'TEXT')}" for column in COLUMNS)
    # Without a rowid, a scan and a search by key give rows in the same order.
    ending = f", PRIMARY KEY ({', '.join(source.primary_key)})) WITHOUT ROWID" if source.primary_key else ")"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"CREATE TABLE IF NOT EXISTS {source.name} ({columns}{ending}")
        database.execute(f"DELETE FROM {source.name}")
        database.executemany(f"INSERT INTO {source.name} VALUES ({', '.join(f':{each}' for each in COLUMNS)})", rows)


def shown(row):
    return "[" + " ".join(f"{column}={value}" for column, value in row.items() if value is not None) + "]"
