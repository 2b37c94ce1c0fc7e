"""Saves Arrow tables as DuckDB files, Delta tables, Iceberg tables and Hive folders."""

import shutil
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
from deltalake import write_deltalake
from pyiceberg.catalog import load_catalog

KINDS = ["duckdb", "delta", "iceberg", "hive"]


def catalog_variables(folder, **settings):
    """The environment that makes a folder the Iceberg catalog `lake`."""
    settings["uri"] = f"sqlite:///{Path(folder).absolute()}/catalog.db"
    names = {name: name.upper().replace(".", "__").replace("-", "_") for name in settings}
    return {f"PYICEBERG_CATALOG__LAKE__{names[name]}": value for name, value in settings.items()}


def catalog(folder, **settings):
    [uri] = catalog_variables(folder).values()
    found = load_catalog("lake", uri=uri, warehouse=f"file://{Path(folder).absolute()}/warehouse", **settings)
    found.create_namespace_if_not_exists("shop")
    return found


def save(kind, table, name="t", by=None, folder=Path()):
    """Replace a table, in folders `by` a column if the format has them. Gives the keys of its source."""
    if kind == "duckdb":
        with duckdb.connect(folder / "lake.duckdb") as database:
            database.register("given", table).execute(f"CREATE OR REPLACE TABLE {name} AS FROM given")
        return {"table": f"db.{name}"}
    if kind == "delta":
        write_deltalake(folder / name, table, mode="overwrite", partition_by=by)
        return {"delta": name}
    if kind == "hive":
        shutil.rmtree(folder / name, ignore_errors=True)
        pq.write_to_dataset(table, folder / name, partition_cols=[by], preserve_order=True)
        return {"parquet": f"{name}/**/*.parquet"}
    stored = catalog(folder).create_table_if_not_exists(f"shop.{name}", table.schema)
    if by and stored.spec().is_unpartitioned():
        stored.update_spec().add_identity(by).commit()
    (stored.overwrite if stored.current_snapshot() else stored.append)(table)
    return {"iceberg": {"catalog": "lake", "table": f"shop.{name}"}}
