"""Seeded changes to two tables, sent as messages and loaded in chance slices, against the tables in plain Python."""

import random
from itertools import count

import pytest

from graph_etl_tests.kafka.events import UNAVAILABLE, decimal, event

MODEL = """
sources:
  orders: {kafka: {servers: "SERVERS", topic: ORDERS, SETTINGS, ENCODINGS}, columns: {price: float}}
  shops: {kafka: {servers: "SERVERS", topic: SHOPS, SETTINGS}}
nodes:
  Order: {source: orders, key: id, properties: [price, note], delete: {when: _deleted}, max_delete: 99}
  Shop: {source: shops, key: id, delete: {when: _deleted}, max_delete: 99}
relationships:
  AT: {source: orders, from: Order, to: {Shop: shop}, properties: note, cardinality: many-to-one}
  SEEN_AT: {source: orders, explode: seen, from: Order, to: {Shop: seen}, properties: price, delete: {when: _deleted},
            max_delete: 99}
"""
IDS = range(1, 5)


class Table:
    """Rows by id. Each change is sent to a topic, as a plain message or as Debezium's events."""

    def __init__(self, kafka, is_debezium):
        self.rows, self.topic = {}, kafka.topic(2)
        self._kafka, self._is_debezium, self._positions = kafka, is_debezium, count()

    def put(self, row, old_id=None):
        """With an `old_id`, that row's key changes."""
        old, position = self.rows.get(old_id or row["id"]), next(self._positions)
        if old_id:
            self.delete(old_id, position)
        self.rows[row["id"]] = value = row
        if self._is_debezium:
            after = row | ({"price": decimal(round(row["price"] * 100))} if "price" in row else {})
            after |= {"note": UNAVAILABLE} if old and row.get("note") and old["note"] == row["note"] else {}
            value = event("u" if old and not old_id else "c", None, after, position)
        self._send(row["id"], value)

    def delete(self, id, position=None):
        row = self.rows.pop(id)
        if self._is_debezium:
            before = dict.fromkeys(row) | {"id": id} | ({"shop": 0} if "shop" in row else {})
            self._send(id, event("d", before, None, next(self._positions) if position is None else position))
        self._send(id, None)

    def _send(self, id, value):
        self._kafka.send(self.topic, ({"id": id}, value), partition=id % 2)


def change(dice, orders, shops):
    table, id = dice.choice([orders, orders, shops]), dice.choice(IDS)
    free = [other for other in IDS if other not in table.rows]
    if id in table.rows and dice.random() < 0.3:
        table.delete(id)
    elif id in table.rows and free and dice.random() < 0.3:
        table.put(table.rows[id] | {"id": dice.choice(free)}, id)
    elif table is shops:
        table.put({"id": id})
    else:
        values = {"price": dice.choice([-1.25, 3, 19.99]), "note": dice.choice(["long", "long", "text", None])}
        table.put({"id": id, "shop": dice.choice([*IDS, None]), "seen": dice.sample(IDS, dice.randrange(3)), **values})


@pytest.mark.parametrize(("is_debezium", "seed"), [(False, 1), (True, 2)])
def test_any_slices_give_the_graph_of_the_tables(kafka, latest_project, is_debezium, seed):
    dice, orders, shops = random.Random(seed), Table(kafka, is_debezium), Table(kafka, is_debezium)
    settings = "envelope: debezium" if is_debezium else "timeout: 60"
    model = MODEL.replace("SERVERS", kafka.servers).replace("SETTINGS", settings)
    model = model.replace("ENCODINGS", "encodings: {price: Decimal(2)}" * is_debezium)
    project = latest_project.write(model.replace("ORDERS", orders.topic).replace("SHOPS", shops.topic))
    for _ in range(8):
        for _ in range(dice.randrange(1, 10)):
            change(dice, orders, shops)
            if dice.random() < 0.2:  # One asset gets ahead of the others.
                project.load(dice.choice(["Order", "Shop", "AT", "SEEN_AT"]))
        project.load(full=dice.random() < 0.1)
        rows = [orders.rows[id] for id in sorted(orders.rows)]
        stored = [{name: row[name] for name in ("id", "price", "note") if row[name] is not None} for row in rows]
        assert (project.nodes("Order"), project.nodes("Shop")) == (stored, [{"id": id} for id in sorted(shops.rows)])
        at = [(row["id"], row["shop"], row["note"]) for row in rows if row["shop"] in shops.rows]
        seen = sorted((row["id"], shop, row["price"]) for row in rows for shop in row["seen"] if shop in shops.rows)
        assert (project.edges("AT", "note"), project.edges("SEEN_AT", "price")) == (at, seen)
    assert not any(outcome.counters for outcome in project.load(full=True).values())
