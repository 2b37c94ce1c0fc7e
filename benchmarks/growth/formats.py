"""The people of a social dataset in every form that a source can have. Files are written once and kept."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import duckdb
import openpyxl
import pyarrow as pa
from pyarrow import csv, parquet
from sqlalchemy import NullPool, create_engine

from benchmarks.dataset import Dataset
from benchmarks.postgres import column_definitions
from benchmarks.shapes import SHAPES

PERSON = SHAPES["social"].nodes[0]
TABLE = PERSON.table
_PAGE = 10_000


def _tuples(rows: pa.Table) -> Iterator[tuple]:
    return zip(*rows.to_pydict().values(), strict=True)


def _json(rows: pa.Table, path: Path, array: bool) -> None:
    duckdb.from_arrow(rows).query("people", f"COPY people TO '{path}' (FORMAT json, ARRAY {array})")


def _sqlite(rows: pa.Table, path: Path) -> None:
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"CREATE TABLE {TABLE.name} ({column_definitions(TABLE)})")
        connection.executemany(f"INSERT INTO {TABLE.name} VALUES ({','.join('?' * rows.num_columns)})", _tuples(rows))


def _excel(rows: pa.Table, path: Path) -> None:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in (rows.column_names, *_tuples(rows)):
        sheet.append(row)
    book.save(path)


_WRITERS: dict[str, Callable[[pa.Table, Path], None]] = {
    "parquet": parquet.write_table,
    "jsonl": partial(_json, array=False),
    "json": partial(_json, array=True),
    "db": _sqlite,
    "xlsx": _excel,
}


def file(dataset: Dataset, extension: str) -> Path:
    """The people in the format that the extension stands for."""
    dataset.prepare()
    path = dataset.directory / f"{TABLE.name}.{extension}"
    if not path.exists():
        unfinished = path.with_stem("unfinished")
        unfinished.unlink(missing_ok=True)
        _WRITERS[extension](csv.read_csv(path.with_suffix(".csv")), unfinished)
        unfinished.replace(path)
    return path


def into_mysql(dataset: Dataset, url: str) -> str:
    """Put the people into the empty database, and give its URL."""
    fields = ", ".join("@active" if column == "active" else column for column in TABLE.columns)
    with create_engine(url, poolclass=NullPool, connect_args={"local_infile": True}).begin() as connection:
        connection.exec_driver_sql("SET GLOBAL local_infile = 1")
        connection.exec_driver_sql(f"CREATE TABLE {TABLE.name} ({column_definitions(TABLE)})")
        connection.exec_driver_sql(
            f"LOAD DATA LOCAL INFILE %s INTO TABLE {TABLE.name} FIELDS TERMINATED BY ',' IGNORE 1 LINES "
            f"({fields}) SET active = @active = 'true'",
            (str(file(dataset, "csv")),),
        )
    return url


@contextmanager
def api(dataset: Dataset) -> Iterator[str]:
    """The URL of an API on loopback. Its `page` counts from 1, and its pages are ready, so it costs next to nothing."""
    lines = file(dataset, "jsonl").read_bytes().splitlines()
    pages = {i // _PAGE + 1: b"[%b]" % b",".join(lines[i : i + _PAGE]) for i in range(0, len(lines), _PAGE)}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            page = pages.get(int(self.path.partition("page=")[2] or 1), b"[]")
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(page)))
            self.end_headers()
            self.wfile.write(page)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{TABLE.name}"
        finally:
            server.shutdown()
