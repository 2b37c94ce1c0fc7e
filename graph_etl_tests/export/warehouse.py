"""A database that one output writes to."""

import sqlalchemy as sa

from graph_etl_tests.export.outputs import write_outputs
from graph_etl_tests.project import Project


class Warehouse:
    def __init__(self, kind, url, folder):
        self.kind, self.project = kind, Project(folder, None)
        self.engine = sa.create_engine(url, poolclass=sa.NullPool)

    def model(self, outputs, source="", **tables):
        self.project.write(
            "databases: {wh: {url_env: WAREHOUSE_URL}}\n"
            f"sources: {{rows: {{csv: rows.csv, {source}}}}}\n"
            f"outputs: {{t: {{source: rows, to_table: wh.t, {outputs}}}}}",
            **tables,
        )

    def load(self, partitions=None, listener=None, full=False, **tables):
        """Every load is planned first: that changes nothing, and gives the load's counts."""
        before = self.contents()
        planned = self.plan(partitions, full, **tables)
        assert self.contents() == before
        outcome = self.write(partitions, listener, full)
        assert (planned.counts, planned.counts_by_partition) == (outcome.counts, outcome.counts_by_partition)
        return outcome

    def plan(self, partitions=None, full=False, **tables):
        return write_outputs(self.project.write(**tables), partitions, step="plan", full=full)["t"]

    def write(self, partitions=None, listener=None, full=False, **tables):
        return write_outputs(self.project.write(**tables), partitions, listener, full=full)["t"]

    def contents(self):
        with self.engine.connect() as connection:
            names = sa.inspect(connection).get_table_names()
            return {name: connection.execute(sa.select("*").select_from(sa.table(name))).all() for name in names}

    def run(self, *statements):
        with self.engine.begin() as connection:
            for statement in statements:
                connection.exec_driver_sql(statement)

    def rows(self, columns="*", table="t"):
        with self.engine.connect() as connection:
            return [tuple(row) for row in connection.exec_driver_sql(f"SELECT {columns} FROM {table} ORDER BY 1")]

    def tables(self):
        return sa.inspect(self.engine).get_table_names()
