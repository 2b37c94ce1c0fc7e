import pytest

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
