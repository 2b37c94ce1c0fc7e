"""What a peer is asked to do, and its input made ready inside its own clock.

Denormalised rows are cut down to each entity's columns and deduplicated first, and PostgreSQL is read
with COPY: the quickest treatment a user could give them.
"""

import json
import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import pyarrow as pa
from neo4j import Driver, GraphDatabase
from pyarrow import csv

from benchmarks import cypher
from benchmarks.shapes import SHAPES, Entity, Table

_ARROW = {"integer": pa.int64(), "float": pa.float64(), "boolean": pa.bool_()}


class Job:
    """The job that the harness describes in this process's first argument."""

    def __init__(self) -> None:
        self.spec = json.loads(sys.argv[1])
        self.shape = SHAPES[self.spec["shape"]]
        self.entities = [entity for entity in self.shape.entities if entity.name in self.spec["settings"]]
        self.data, self.scratch = Path(self.spec["data"]), Path(self.spec["scratch"])
        self._read = cache(self._read_table)

    def settings(self, entity: Entity) -> dict[str, int]:
        return self.spec["settings"][entity.name]

    def connect(self) -> Driver:
        auth = os.environ["NEO4J_USERNAME"], os.environ["NEO4J_PASSWORD"]
        return GraphDatabase.driver(os.environ["NEO4J_URI"], auth=auth, telemetry_disabled=True)

    def create_constraints(self, driver: Driver) -> None:
        for node in self.shape.nodes:
            driver.execute_query(cypher.constraint(node), database_="neo4j")

    def rows(self, entity: Entity) -> pa.Table:
        """One row per entity, with numbers typed and temporals as text."""
        rows = self._read(entity.table.name).select(entity.columns)
        return rows.group_by(entity.columns, use_threads=False).aggregate([]) if entity.repeats else rows

    def pieces(self, entity: Entity) -> Iterator[pa.Table]:
        """The same, a piece at a time where they would not all fit in memory as Python objects."""
        rows = self.rows(entity)
        size = self.settings(entity).get("piece", len(rows))
        return (rows.slice(start, size) for start in range(0, len(rows), size))

    def file(self, entity: Entity) -> Path:
        """The same as a CSV file, which is the source itself where that will do."""
        if entity.columns == list(entity.table.columns) and not entity.repeats:
            return self._source(entity.table)
        path = self.scratch / f"entity_{entity.name}.csv"
        csv.write_csv(self.rows(entity), path)
        return path

    def _read_table(self, name: str) -> pa.Table:
        table = next(table for table in self.shape.tables if table.name == name)
        types = {column: _ARROW.get(kind, pa.string()) for column, kind in table.columns.items()}
        return csv.read_csv(self._source(table), convert_options=csv.ConvertOptions(column_types=types))

    def _source(self, table: Table) -> Path:
        if not self.shape.in_postgres:
            return self.data / f"{table.name}.csv"
        import psycopg  # here, so that no other shape pays for the import

        path = self.scratch / f"{table.name}.csv"
        with (
            psycopg.connect(os.environ["BENCH_DATABASE_URL"].replace("+psycopg", "")) as connection,
            connection.cursor().copy(f"COPY {self.data.name}.{table.name} TO STDOUT CSV HEADER") as copy,
            path.open("wb") as file,
        ):
            file.writelines(copy)
        return path
