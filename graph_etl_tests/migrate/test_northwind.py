"""Northwind through every kind of edit, one by one and all at once."""

from functools import reduce

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl_tests.migrate.commands import migrate, model_changes, schema
from graph_etl_tests.project import wipe

MODEL = """
sources:
  orders: {csv: FOLDER/orders.csv, columns: {Quantity: integer}}
  products: {csv: FOLDER/products.csv}
  suppliers: {csv: FOLDER/suppliers.csv}
  employees: {csv: FOLDER/employees.csv}
  categories: {csv: FOLDER/categories.csv}
nodes:
  Order: {source: orders, key: OrderID, properties: [ShipName, ShipCity], indexes: [ShipName]}
  Product: {source: products, key: ProductID, properties: [ProductName], labels: [Item]}
  Supplier: {source: suppliers, key: SupplierID, properties: all}
  Employee: {source: employees, key: EmployeeID, properties: all}
  Category: {source: categories, key: CategoryID, properties: [Description]}
relationships:
  CONTAINS: {source: orders, from: Order, to: Product, properties: [Quantity]}
  SOLD: {source: orders, from: Employee, to: Order, cardinality: one-to-many}
  SUPPLIES: {source: products, from: Supplier, to: Product}
  PART_OF: {source: products, from: Product, to: Category}
  REPORTS_TO: {source: employees, from: Employee, to: {Employee: ReportsTo}}
"""
# Each edit's replacements, and the steps of its migration. Those up to the first property stop a load.
EDITS = {
    "label renamed": (
        {"Employee:": "Staff:", "from: Employee": "from: Staff"},
        {
            "rename Employee to Staff": 9,
            "drop the constraint on Employee(EmployeeID)": None,
            "make the constraint on Staff(EmployeeID)": None,
        },
    ),
    "type renamed": ({"CONTAINS": "INCLUDES"}, {"rename CONTAINS from Order to Product to INCLUDES": 2155}),
    "type reversed": (
        {"from: Staff, to: Order, cardinality: one-to-many": "from: Order, to: Staff, cardinality: many-to-one"},
        {"reverse SOLD from Staff to Order": 830},
    ),
    "type within one label reversed": (
        {"from: Staff, to: {Staff: ReportsTo}": "from: {Staff: ReportsTo}, to: Staff"},
        {"reverse REPORTS_TO from Staff to Staff": 8},
    ),
    "key renamed": (
        {"key: ProductID": "key: {sku: ProductID}"},
        {
            "rename the key Product.ProductID to sku": 77,
            "drop the constraint on Product(ProductID)": None,
            "make the constraint on Product(sku)": None,
        },
    ),
    "key retyped": (
        {"Quantity: integer": "Quantity: integer, OrderID: integer"},
        {
            "convert the key of Order: OrderID from string to integer": 830,
            "remake the constraint on Order(OrderID)": None,
        },
    ),
    "key given other columns": (
        {"key: CategoryID": "key: CategoryName", "source: products, from: Product, to: Category": "IN_CATEGORY"},
        {
            "change the key of Category from CategoryID to CategoryName": 8,
            "drop the constraint on Category(CategoryID)": None,
            "make the constraint on Category(CategoryName)": None,
        },
    ),
    "property renamed": (
        {"properties: [ProductName]": "properties: [{name: ProductName}]"},
        {"rename Product.ProductName to name": 77},
    ),
    "property dropped": ({", ShipCity]": "]"}, {"remove Order.ShipCity": 830}),
    "extra label dropped": ({", labels: [Item]": ""}, {"remove Product's extra label Item": 77}),
    "index dropped": ({", indexes: [ShipName]": ""}, {"drop the index on Order(ShipName)": None}),
    "entry dropped": (
        {
            "  Supplier: {source: suppliers, key: SupplierID, properties: all}\n": "",
            "  SUPPLIES: {source: products, from: Supplier, to: Product}\n": "",
        },
        {
            "remove Supplier": 29,
            "remove SUPPLIES with the Supplier nodes": 77,
            "drop the constraint on Supplier(SupplierID)": None,
        },
    ),
}
STOPPING = list(EDITS)[:7]
ADDITIONS = {
    "properties: [Description]}": "properties: [Description, CategoryID], indexes: [Description]}\n"
    "  City: {source: orders, key: {name: ShipCity}}"
}
APPLICATION = """
    MATCH (e {LastName: 'Fuller'}), (o {ShipName: 'Vins et alcools Chevalier'})-[r]->(p:Product)
    WHERE coalesce(p.ProductName, p.name) = 'Queso Cabrales'
    SET e:Flagged, e.note = 'ours', r.note = 'ours' CREATE (e)-[:LIKES]->(o)
"""


def edited(model, *edits):
    replacements = [pair for edit in edits for pair in edit.items()]
    return reduce(lambda text, pair: text.replace(*pair), replacements, model)


def element_ids(project):
    found = "MATCH (n) WHERE NOT n:Supplier AND NOT n:City AND NOT n:_GraphEtl RETURN elementId(n) AS id ORDER BY id"
    return project.graph.rows(found)


def written(outcomes):
    return {name: outcome.counters for name, outcome in outcomes.items() if outcome.counters}


def test_every_edit_one_by_one_and_all_at_once(latest_project, datasets):
    project, folder = latest_project, datasets / "northwind/sql-export"
    model = first = MODEL.replace("FOLDER", str(folder))
    names = dict(line.split(",")[:2] for line in (folder / "categories.csv").read_text().splitlines())
    products = [line.rsplit(",", 8) for line in (folder / "products.csv").read_text().splitlines()]
    project.write(links="".join(f"{row[0].split(',')[0]},{names[row[2]]}\n" for row in products))
    first = model = model.replace("nodes:", "  links: {csv: links.csv}\nnodes:")
    by_name = {"IN_CATEGORY": "source: links, from: Product, to: Category"}

    project.write(model).load()
    assert project.graph.run(APPLICATION).summary.counters.relationships_created == 1
    ids = element_ids(project)
    for name, (edit, steps) in EDITS.items():
        project.write(model := edited(model, edit, by_name))
        if name in STOPPING:
            with pytest.raises(GraphEtlError, match="graph-etl migrate"):
                project.load()
        assert migrate(*["--drop", "Supplier"] * (name == "entry dropped")) == steps, name
    assert (written(project.load()), element_ids(project)) == ({}, ids)

    project.write(last := edited(model, ADDITIONS))
    assert model_changes() == {
        "Category.CategoryID is new": 8,
        "the index on Category(Description) is new": 8,
        "City is new": 70,
    }
    assert (migrate(), list(written(project.load()))) == ({}, ["Category", "City"])
    one_by_one = project.snapshot(), schema(project)
    assert len(one_by_one[0]) == 830 + 77 + 9 + 8 + 70 + 2155 + 830 + 77 + 8 + 1

    wipe(project.graph)
    project.write(first).load()
    project.graph.run(APPLICATION)
    steps = migrate_all_at_once(project, last)
    assert sorted(filter(None, steps.values())) == sorted(n for _, one in EDITS.values() for n in one.values() if n)
    assert list(written(project.load())) == ["City"]  # The old key of Category has stayed, as a property.
    assert (project.snapshot(), schema(project), model_changes()) == (*one_by_one, {})

    wipe(project.graph)
    project.load()
    project.graph.run(APPLICATION)
    assert (project.snapshot(), schema(project)) == one_by_one


def migrate_all_at_once(project, model):
    ids = element_ids(project)
    project.write(model)
    steps = migrate("--drop", "Supplier")
    assert element_ids(project) == ids
    return steps
