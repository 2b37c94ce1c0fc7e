"""Public data sets with known counts."""

import csv

import pytest

from graph_etl.export.run import export_graph
from graph_etl.staging.outcome import Refused
from graph_etl_tests.project import ROOT

DVDRENTAL = {"Actor": 200, "Film": 1000, "Category": 16, "Language": 6, "ACTS_IN": 5462, "BELONGS_TO": 1000, "IN": 1000}
NORTHWIND = """
    sources:
      orders: {csv: FOLDER/orders.csv, columns: {Quantity: integer, UnitPrice: float, OrderDate: date}}
      products: {csv: FOLDER/products.csv}
      suppliers: {csv: FOLDER/suppliers.csv}
      employees: {csv: FOLDER/employees.csv}
      categories: {csv: FOLDER/categories.csv}
    nodes:
      Order: {source: orders, key: OrderID, properties: [ShipName, OrderDate]}
      Product: {source: products, key: ProductID, properties: ProductName}
      Supplier: {source: suppliers, key: SupplierID, properties: all}
      Employee: {source: employees, key: EmployeeID, properties: all}
      Category: {source: categories, key: CategoryID, properties: all}
    relationships:
      CONTAINS: {source: orders, from: Order, to: Product, properties: [Quantity, UnitPrice]}
      SOLD: {source: orders, from: Employee, to: Order, cardinality: one-to-many}
      SUPPLIES: {source: products, from: Supplier, to: Product}
      PART_OF: {source: products, from: Product, to: Category}
      REPORTS_TO: {source: employees, from: Employee, to: {Employee: ReportsTo}}
"""


def created(outcomes):
    return {name: outcome.counts["created"] for name, outcome in outcomes.items()}


def test_dvdrental_loads_settles_and_exports(latest_project, dvdrental_url, monkeypatch, tmp_path):
    monkeypatch.setenv("DVDRENTAL_URL", dvdrental_url)
    latest_project.write((ROOT / "data/dvdrental/graph.yaml").read_text())
    assert created(latest_project.load()) == DVDRENTAL
    assert [outcome.counters for outcome in latest_project.load().values()] == [{}] * 7
    assert latest_project.nodes("Language", "language_id")[0]["name"] == "English"
    export_graph(latest_project.graph, str(tmp_path / "out"))
    exported = {
        path.stem: len(list(csv.DictReader(path.read_text().splitlines()))) for path in tmp_path.glob("out/**/*.csv")
    }
    assert exported == DVDRENTAL


def test_northwind_with_its_repeated_header(latest_project, datasets):
    latest_project.write(NORTHWIND.replace("FOLDER", str(datasets / "northwind/sql-export")))
    nodes = {"Order": 830, "Product": 77, "Supplier": 29, "Employee": 9, "Category": 8}
    links = {"CONTAINS": 2155, "SOLD": 830, "SUPPLIES": 77, "PART_OF": 77, "REPORTS_TO": 8}
    assert created(latest_project.load()) == nodes | links


def test_northwinds_shifted_rows_are_named_and_never_loaded(latest_project, datasets):
    orders = datasets / "northwind/guide/orders.csv"
    latest_project.write(
        f"{{sources: {{t: {{csv: {orders}}}}}, nodes: {{Order: {{source: t, key: orderID, properties: all}}}}}}"
    )
    with pytest.raises(Refused, match=r"176 invalid rows:\n.*orders.csv:4: 15 fields under 14 headers") as refusal:
        latest_project.load()
    assert latest_project.rejects(refusal.value.outcome)[0]["orderID"] == "10250"
    assert latest_project.snapshot() == []
