"""Paths, lists of objects and constants, loaded into the graph."""

import json

import pytest

from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.sources.validate import validate_model
from graph_etl_tests.project import moved

SHOP = """
    sources:
      orders: {json: orders.json, columns: {lines.qty: integer}, on_invalid: skip}
    nodes:
      Customer: {source: orders, key: {id: customer.id}, properties: {email: customer.email, origin: {constant: shop}}}
      Order: {source: orders, key: id, properties: all}
      Product: {source: orders, explode: lines, key: {id: lines.sku}, labels: {column: lines.kind}}
      Tag: {source: orders, explode: [lines, lines.tags], key: {id: lines.tags}}
    relationships:
      CONTAINS:
        source: orders
        explode: lines
        from: Order
        to: {Product: lines.sku}
        properties: {qty: lines.qty, line: lines}
        where: {lines.qty: {min: 1}}
        on_conflict: last
        delete: missing
        max_delete: 100%
      TAGGED: {source: orders, explode: [lines, lines.tags], from: {Product: lines.sku}, to: {Tag: lines.tags}}
"""


def save_orders(project, *orders):
    (project.folder / "orders.json").write_text("\n".join(map(json.dumps, orders)))


def test_orders_with_their_lines(latest_project):
    project = latest_project.write(SHOP)
    lines = [{"sku": "a", "qty": 9}, {"sku": "b", "qty": 0, "kind": "Gift", "tags": ["x", "y"]}, {"sku": "a", "qty": 3}]
    first = {"id": 1, "customer": {"id": 7, "email": "a@example.org"}, "lines": lines}
    save_orders(project, first, {"id": 2, "lines": []}, {"id": 3, "lines": [{"sku": "c", "qty": "many"}]})
    planned, outcomes = project.plan(), project.load()
    assert {name: outcome.counts for name, outcome in planned.items()} == {n: o.counts for n, o in outcomes.items()}
    assert project.nodes("Customer") == [{"id": 7, "email": "a@example.org", "origin": "shop"}]
    assert moved(outcomes["Customer"]) == {"read": 3, "created": 1, "no_reference": 1, "invalid": 1}
    assert project.nodes("Order")[1] == {"id": 2, "lines": "[]"}
    assert sorted(project.nodes("Order")[0]) == ["customer", "id", "lines"]
    assert project.nodes("Gift") == [{"id": "b"}]
    assert project.edges("CONTAINS", "qty", "line") == [(1, "a", 3, '{"sku":"a","qty":3}')]
    assert project.edges("TAGGED") == [("b", "x"), ("b", "y")]
    [reject] = project.rejects(outcomes["CONTAINS"])
    assert reject["line"] == "3" and reject["reason"].startswith("lines.qty 'many' is not an integer.")
    origins = {stored.name: stored.columns for stored in outcomes["Customer"].properties}
    assert (origins["email"], origins["origin"]) == ((("orders", "customer.email"),), ())
    assert not any(outcome.counts["created"] + outcome.counts["updated"] for outcome in project.load().values())

    save_orders(project, first | {"lines": [{"sku": "b", "qty": 1, "kind": None, "tags": []}]})
    project.load()
    assert project.edges("CONTAINS", "qty") == [(1, "b", 1)]


def test_rejects_show_the_vectors_of_a_rows_items(latest_project):
    model = """
        sources: {orders: {json: orders.json, on_invalid: skip, columns: {lines.v: {type: vector, dimensions: 2}}}}
        nodes: {Line: {source: orders, explode: lines, key: {id: lines.id}, properties: {v: lines.v}}}
    """
    save_orders(latest_project, {"lines": [{"id": 1, "v": [1, 2]}, {"v": [3, 4]}]})
    [reject] = latest_project.rejects(latest_project.write(model).plan()["Line"])
    assert json.loads(reject["lines.v"]) == [[1, 2], [3, 4]]


def test_items_of_one_row_that_disagree_are_a_conflict(latest_project):
    model = """
        sources: {orders: {json: orders.json}}
        nodes: {Product: {source: orders, explode: lines, key: {id: lines.sku}, properties: {qty: lines.qty}}}
    """
    save_orders(latest_project, {"lines": [{"sku": "a", "qty": 2}, {"sku": "a", "qty": 1}]})
    with pytest.raises(GraphEtlError, match="rows share a key and disagree"):
        latest_project.write(model).load()
    latest_project.write(model.replace("explode:", "on_conflict: first, explode:")).load()
    assert latest_project.nodes("Product") == [{"id": "a", "qty": 2}]


def test_a_cursor_and_a_partition_within_a_json_column(latest_project):
    model = """
        databases: {db: {url: "sqlite:///db.db"}}
        sources:
          t: {table: db.t, cursor: doc.v, partition: {column: doc.shop, values: [a, b]}}
        nodes: {Doc: {source: t, key: id, properties: {name: doc.name}}}
    """
    project = latest_project.write(model)
    project.sqlite("""
        CREATE TABLE t (id INT PRIMARY KEY, doc JSON);
        INSERT INTO t VALUES (1, '{"v": 1, "shop": "a", "name": "x"}'), (2, '{"v": 2, "shop": "b"}')
    """)
    assert moved(project.load(partitions=["a"])["Doc"]) == {"read": 1, "created": 1}
    project.load()
    project.sqlite("""UPDATE t SET doc = '{"v": 3, "shop": "b", "name": "y"}' WHERE id = 2""")
    assert moved(project.load()["Doc"]) == {"read": 1, "updated": 1}
    assert project.nodes("Doc") == [{"id": 1, "name": "x"}, {"id": 2, "name": "y"}]


def test_constants_in_keys_properties_and_ends(latest_project):
    model = """
        sources: {t: {csv: t.csv}}
        nodes:
          Item:
            source: t
            key: {shop: {constant: "it's"}, id: sku}
            properties: {n: {constant: 007}, rank: {constant: 7, type: integer}, at: {constant: "1,2", type: point}}
          Shop: {source: t, key: {id: {constant: 2024-01-01T01:00+01:00, type: datetime}}}
        relationships:
          IN: {source: t, from: Item, to: Shop, properties: {since: {constant: 2024-02-29, type: date}}}
          LIKE: {source: t, from: Item, to: {Item: {shop: {constant: "it's"}, id: other}}}
    """
    project = latest_project.write(model, t="sku,other,note\na,b,\nb,,\n,,no item\n")
    outcomes = project.load()
    assert moved(outcomes["Item"]) == {"read": 3, "created": 2, "no_reference": 1}
    query = (
        "MATCH (i:Item {id: 'a'})-[r:IN]->(s) RETURN i.shop, i.n, i.rank, i.at.latitude, toString(s.id), r.since.day"
    )
    assert list(project.graph.rows(query)[0]) == ["it's", "007", 7, 1.0, "2024-01-01T00:00:00Z", 29]
    assert project.edges("LIKE") == [("a", "b")]
    project.write(model.replace("007", "008")).load()
    assert {node["n"] for node in project.nodes("Item")} == {"008"}


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("{constant: x, type: integer}", "nodes.N.properties: the constant 'x' is not an integer."),
        ("{constant: [a, b]}", "give {constant: value} with one value"),
        ("{constant: a, typ: date}", "at most a `type`"),
        ("{const: a}", "{property: {constant: value}}"),
    ],
)
def test_validate_refuses_a_faulty_constant(tmp_path, field, message):
    (tmp_path / "t.csv").write_text("id\n1\n")
    nodes = f"nodes: {{N: {{source: t, key: id, properties: {{p: {field}}}}}}}"
    (tmp_path / "graph.yaml").write_text(f"sources: {{t: {{csv: t.csv}}}}\n{nodes}")
    with pytest.raises(UsageError) as caught:
        validate_model(tmp_path / "graph.yaml")
    assert message in str(caught.value)
