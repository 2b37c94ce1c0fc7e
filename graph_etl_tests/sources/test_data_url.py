"""`--data URL`, and tables in an object store."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import write_deltalake

from graph_etl import build_definitions
from graph_etl.model.parse import load_model
from graph_etl.sources.versions import source_version
from graph_etl_tests import lake
from graph_etl_tests.migrate.commands import run

MODEL = """
sources:
  people: {csv: in/people.csv, columns: {id: integer}, cursor: id}
  sales: {parquet: sales/**/*.parquet}
  orders: {delta: orders, cursor: id}
  items: {iceberg: {catalog: lake, table: shop.items}, cursor: id}
nodes:
  Person: {source: people, key: id}
  Sale: {source: sales, key: id, properties: all}
  Order: {source: orders, key: id}
  Item: {source: items, key: id}
outputs:
  copy: {source: orders, to_csv: out/copy.csv}
"""


def test_one_model_serves_two_environments(latest_project, s3, monkeypatch):
    def load(environment, id):
        root, rows = f"{s3.url}/env={environment}", pa.table({"id": [id]})
        s3.files.pipe(f"{root}/in/people.csv", f"id\n{id}\n".encode())
        with s3.files.open(f"{root}/sales/country=d%2Fe/a.parquet", "wb") as file:
            pq.write_table(rows, file)
        write_deltalake(f"{root}/orders", rows, storage_options={"AWS_S3_ALLOW_UNSAFE_RENAME": "true"})
        Path(environment).mkdir()
        store = {"s3.endpoint": s3.endpoint, "s3.region": "us-east-1"}
        store |= {"s3.access-key-id": "test", "s3.secret-access-key": "test-secret"}
        lake.catalog(environment, **store).create_table("shop.items", rows.schema, f"{root}/items").append(rows)
        for name, value in lake.catalog_variables(environment, **store).items():
            monkeypatch.setenv(name, value)
        assert json.loads(run("load", "--json", "--data", root).stdout)["total"]["created"] == 4
        assert s3.files.cat(f"{root}/out/copy.csv").split() == [b"id", str(id).encode()]
        return source_version(load_model("graph.yaml", root), "orders")

    latest_project.write(MODEL)
    # A watermark belongs to what was read, so the lower ids of the second environment are loaded too.
    assert "unreadable" != load("prod", 2) != load("test", 1)
    assert latest_project.nodes("Sale") == [{"id": 1, "country": "d/e"}, {"id": 2, "country": "d/e"}]
    run("init", f"{s3.url}/env=test/orders", "--out", "found.yaml")
    assert load_model("found.yaml").sources["orders"].delta == f"{s3.url}/env=test/orders"


def test_a_web_folder_keeps_its_query_to_itself(serve):
    web = serve(lambda request: b"id\n1\n" if request.query == {"sig": "Zq7"} else (403, b"", {}))
    Path("graph.yaml").write_text("sources: {s: {csv: 'a #1.csv'}}\nnodes: {A: {source: s, key: id}}")
    run("validate", "--data", f"{web.url}/in/?sig=Zq7")
    assert web.seen[-1].route == "/in/a%20%231.csv"
    assert "Zq8" not in run("validate", "--data", f"{web.url}/in?sig=Zq8", status=1).output
    specs = build_definitions("graph.yaml", data=f"{web.url}/in?sig=Zq7").resolve_all_asset_specs()
    assert "Zq7" not in repr(specs)


def test_a_folder_must_exist_and_a_database_file_be_local():
    Path("graph.yaml").write_text("databases: {db: 'sqlite:///a.db'}\nnodes: {A: {source: db.t, key: id}}")
    assert "does not exist" in run("validate", "--data", "nowhere", status=2).output
    assert "absolute path" in run("validate", "--data", "memory://in", status=2).output
    assert load_model("graph.yaml", Path("in").absolute().as_uri()).folder == Path("in").resolve()
