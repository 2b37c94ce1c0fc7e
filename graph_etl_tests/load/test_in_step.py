"""Whatever happens to a source and to the loads between, the graph ends as a clean load would leave it."""

import random
from contextlib import suppress

import pytest

from graph_etl.graph.write import Writer
from graph_etl_tests.project import wipe

DAYS = ["2024-01-01", "2024-01-02", "2024-01-03"]
MODEL = """
    databases: {db: 'sqlite:///db.db'}
    sources:
      customers: {table: db.customers, cursor: version}
      orders: {table: db.orders, partition: {every: day, start: 2024-01-01, end: 2024-01-04, column: day}}
    nodes:
      Customer: {source: customers, key: id, properties: name, delete: {when: gone}, max_delete: 100%}
      Order: {source: orders, key: id, properties: [day, total], delete: missing, max_delete: 100%}
    relationships:
      BY: {source: orders, from: Order, to: {Customer: customer}, properties: total}
      KNOWS:
        {source: db.knows, from: {Customer: a}, to: {Customer: b}, key: how, delete: missing, max_delete: 100%}
"""
TABLES = """
    CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, gone BOOLEAN, version INTEGER);
    CREATE TABLE orders (id INTEGER PRIMARY KEY, day DATE, total REAL, customer INTEGER);
    CREATE TABLE knows (a INTEGER, b INTEGER, how TEXT);
    INSERT INTO customers VALUES (0, 'stays', 0, 0);
    INSERT INTO knows VALUES (0, 0, 'stays');
"""


class Interrupted(BaseException):
    pass


def change(dice, version):
    """SQL for one random change that leaves no reference dangling."""
    key, other = dice.randint(1, 5), dice.randint(0, 5)
    live = f"(SELECT id FROM customers WHERE id = {other} AND NOT gone)"
    return dice.choice(
        [
            f"REPLACE INTO customers VALUES ({key}, {dice.choice(['NULL', version])}, 0, {version})",
            f"REPLACE INTO customers VALUES ({key}, 'new', 0, {version})",
            f"UPDATE customers SET gone = 1, version = {version} WHERE id = {key};"
            f"UPDATE orders SET customer = NULL WHERE customer = {key}; DELETE FROM knows WHERE {key} IN (a, b)",
            f"REPLACE INTO orders VALUES ({key}, '{dice.choice(DAYS)}', {dice.choice(['NULL', 1.5, 2])}, {live})",
            f"REPLACE INTO orders VALUES ({key + 5}, '{dice.choice(DAYS)}', 1, 0)",
            f"DELETE FROM orders WHERE id = {key}",
            f"INSERT INTO knows SELECT id, 0, '{dice.choice('xy')}' FROM {live}",
            f"DELETE FROM knows WHERE a = {key}",
        ]
    )


def interrupt(patch, batches):
    real, left = Writer._run, iter(range(batches))

    def run(self, *arguments):
        if next(left, None) is None:
            raise Interrupted
        return real(self, *arguments)

    patch.setattr(Writer, "_run", run)


@pytest.mark.parametrize("seed", range(3))
def test_random_changes_reruns_and_interruptions(latest_project, seed):
    project, dice, versions = latest_project.write(MODEL), random.Random(seed), iter(range(1, 1000))
    project.sqlite(TABLES)
    for _ in range(7):
        project.sqlite(";".join(change(dice, next(versions)) for _ in range(8)))
        partitions = dice.choice([None, [dice.choice(DAYS)], DAYS[1:]])
        if dice.random() < 0.4:
            with pytest.MonkeyPatch.context() as patch, suppress(Interrupted):
                interrupt(patch, dice.randint(0, 6))
                project.load(partitions=partitions)
        else:
            planned = {name: each.counts for name, each in project.plan(partitions=partitions).items()}
            assert {name: each.counts for name, each in project.load(partitions=partitions).items()} == planned
    project.load()
    kept_in_step = project.snapshot()
    wipe(project.graph, schema=False)
    project.load()
    assert kept_in_step == project.snapshot()
    assert project.edges("BY") and len(project.nodes("Customer")) > 1
