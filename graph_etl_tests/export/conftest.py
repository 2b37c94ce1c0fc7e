import uuid

import pytest

from graph_etl_tests.export.warehouse import Warehouse

SHOP = """
CREATE (ann:Customer {id: 10, name: 'Ann'}), (bob:Customer:Vip {id: 9, name: 'Bob'}),
       (pan:Product {sku: 'pan', price: 4.5}), (note:Note {text: 'hi'}),
       (ann)-[:BOUGHT {quantity: 2}]->(pan), (bob)-[:BOUGHT]->(pan), (note)-[:ABOUT]->(ann)
"""


@pytest.fixture
def small_graph(latest_graph):
    """Two labels with a key, one without, and a node with two labels."""
    latest_graph.rows("CREATE CONSTRAINT FOR (n:Customer) REQUIRE n.id IS UNIQUE")
    latest_graph.rows("CREATE CONSTRAINT FOR (n:Product) REQUIRE n.sku IS UNIQUE")
    latest_graph.rows(SHOP)
    return latest_graph


@pytest.fixture(params=["sqlite", "postgres", "mysql"])
def warehouse(request, tmp_path, monkeypatch):
    if request.param == "sqlite":
        url = f"sqlite:///{tmp_path}/warehouse.db"
    else:
        url = request.getfixturevalue(request.param)(f"outputs_{uuid.uuid4().hex}")
    monkeypatch.setenv("WAREHOUSE_URL", url)
    return Warehouse(request.param, url, tmp_path)
