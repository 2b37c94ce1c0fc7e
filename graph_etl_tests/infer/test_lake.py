"""`init` on DuckDB files, Delta tables and Iceberg tables."""

from pathlib import Path

import duckdb
import pyarrow as pa

from graph_etl_tests import lake
from graph_etl_tests.infer.models import MODEL, comments, created, kinds, run_init, settings

CUSTOMERS = pa.table({"customer_id": [1, 2], "name": ["Ann", "Bo"]})
ORDERS = pa.table({"order_id": [7, 8, 9], "customer_id": [1, 1, 2], "year": [2023, 2024, 2024]})


def test_a_duckdb_file_is_a_database():
    with duckdb.connect("shop.duckdb") as database:
        database.execute("""
            CREATE SCHEMA sales;
            CREATE TABLE sales.customer (id INT PRIMARY KEY, email TEXT UNIQUE, tags TEXT[], since DATE);
            CREATE TABLE sales."order" (
                id INT PRIMARY KEY, buyer TEXT REFERENCES sales.customer (email), total DECIMAL(30, 2), "at" TIMESTAMPTZ
            );
            CREATE TABLE log AS SELECT 'a' AS "window", {n: 1} AS detail FROM range(2);
            CREATE VIEW recent AS FROM log;
            INSERT INTO sales.customer VALUES (1, 'a@example.org', ['x'], '2024-01-01');
            INSERT INTO sales."order" VALUES (1, 'a@example.org', 1234567890123456789012.01, now()), (2, NULL, 1, NULL);
        """)
    run_init("shop.duckdb")
    assert "duckdb:///shop.duckdb" in MODEL.read_text() and "recent: it is a view" in comments()
    counts = created()
    assert [counts.pop(label) for label in ("Customer", "Order", "Log")] == [1, 2, 2] and list(counts.values()) == [1]
    assert kinds("Order") == {"id": "integer", "total": "string", "at": "zoned_datetime"}


def test_delta_tables_are_found_in_a_folder():
    for name, table in {"customers": CUSTOMERS, "orders": ORDERS}.items():
        for _ in range(2):  # The files of the first version stay.
            lake.save("delta", table, name, by="year" if name == "orders" else None, folder=Path("lake"))
    run_init("lake")
    assert settings("delta") == {"customers": "lake/customers", "orders": "lake/orders"}
    assert sorted(created().values()) == [2, 3, 3]
    MODEL.unlink()
    run_init("lake/customers/")
    assert created() == {"Customer": 2}


def test_iceberg_tables_are_found_in_a_catalog(monkeypatch):
    for name, value in lake.catalog_variables(".").items():
        monkeypatch.setenv(name, value)
    lake.save("iceberg", CUSTOMERS, "customers")
    lake.save("iceberg", ORDERS, "orders")
    run_init("iceberg://lake/shop")
    assert [source.table for source in settings("iceberg").values()] == ["shop.customers", "shop.orders"]
    assert sorted(created().values()) == [2, 3, 3]
    metadata = Path(lake.catalog(".").load_table("shop.customers").metadata_location.removeprefix("file://"))
    metadata.with_name("version-hint.text").write_text(metadata.name)
    for given in ("iceberg://lake/shop.customers", metadata, "warehouse/shop/customers"):
        MODEL.unlink()
        run_init(given)
        assert created() == {"Customer": 2}


def test_folder_names_are_typed():
    lake.save("hive", ORDERS, "orders", by="year")
    run_init("orders")
    assert kinds("Order")["year"] == "integer"
