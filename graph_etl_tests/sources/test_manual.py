"""The models in the manual, and the catalog example."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from graph_etl.model.parse import load_model
from graph_etl_tests.project import ROOT, moved

PAGES = [*sorted((ROOT / "docs").glob("*sources.md")), ROOT / "docs" / "column-types.md"]
MANUAL = "".join(page.read_text(encoding="utf-8") for page in PAGES)
MODELS = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)


def model_with(text):
    [model] = [each for each in MODELS if text in each]
    return model


@pytest.mark.parametrize("number", range(len(MODELS)))
def test_each_block_is_a_whole_model(number):
    Path("graph.yaml").write_text(MODELS[number])
    assert load_model("graph.yaml").loaded_entries


def test_the_transform_and_the_derived_property(latest_project):
    Path("clean.py").write_text(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1])
    latest_project.write(model_with("transform:"), orders="Order ID,Status,Amount\n1,test,$1\n2,open,$2.50\n").load()
    assert latest_project.nodes("Order") == [{"order_id": "2", "total": 2.5}]
    latest_project.write(model_with("cypher:"), orders="order_id,customer_id,total\n2,7,2.5\n3,7,1\n")
    for name in ("Order", "Customer", "PLACED", "Customer"):
        latest_project.load(name)
    assert latest_project.nodes("Customer") == [{"customer_id": "7", "spent": 3.5}]


def test_the_catalog_example(latest_project, monkeypatch):
    project = latest_project
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    shutil.copytree(ROOT / "data" / "catalog", project.folder, dirs_exist_ok=True)
    with subprocess.Popen([sys.executable, "api.py", "0"], stdout=subprocess.PIPE, text=True) as api:
        try:
            model = project.path.read_text().replace("http://127.0.0.1:8642/products", api.stdout.readline().strip())
            outcomes = project.write(model).load()
        finally:
            api.kill()
    created = {name: outcome.counts["created"] for name, outcome in outcomes.items()}
    assert created == {
        "Product": 7,
        "Supplier": 2,
        "Warehouse": 2,
        "Order": 3,
        "SUPPLIES": 5,
        "STOCKS": 6,
        "CONTAINS": 4,
    }
    assert moved(outcomes["SUPPLIES"]) == {"read": 6, "created": 5, "filtered": 1}
    rows = project.graph.rows(
        "MATCH (:Order {order_id: 103})-[:CONTAINS]->(p)<-[s:SUPPLIES]-(by), "
        "(p)<-[:STOCKS]-(:Warehouse {name: 'South'}) "
        "RETURN p.name, by.name, s.cost, toString(s.valid_from) ORDER BY s.cost"
    )
    assert [tuple(row) for row in rows] == [
        ("Chisel, 12 mm", "Example Forge", 4.5, "2024-01-01"),
        ("Chisel, 12 mm", "Example Timber Supply", 5.0, "2024-02-01"),
    ]
