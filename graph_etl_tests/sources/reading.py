"""A source's typed rows, with no graph behind them."""

import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.model.parse import load_model
from graph_etl.sources.reader import Request
from graph_etl.sources.typed import TypedSource
from graph_etl_tests.servers import run_script


@dataclass
class Read:
    rows: list
    places: list
    invalid: dict
    kinds: dict
    typed: TypedSource

    def column(self, name):
        return [row[name] for row in self.rows]


def save_model(source, key="id", properties="all", url=None, folder=Path(), **mapping):
    """A model with one source, `s`, in the working folder."""
    nodes = {"N": {"source": "s", "key": key, "properties": properties, **mapping}}
    content = {"sources": {"s": source}, "nodes": nodes} | ({"databases": {"db": url}} if url else {})
    (folder / "graph.yaml").write_text(json.dumps(content))
    return folder / "graph.yaml"


def read(source, partitions=(), request=None, **model):
    """The valid rows and their places, and the reason for each invalid row by its line."""
    typed = TypedSource(
        replace(Request.of(load_model(save_model(source, **model)), "s"), **(request or {})), partitions
    )
    rows, places, invalid = [], [], {}
    for batch in typed.batches():
        for position, (row, line) in enumerate(zip(batch.table.to_pylist(), batch.lines.to_pylist(), strict=True)):
            if position in batch.invalid:
                invalid[line] = batch.invalid[position].reason
            else:
                rows.append(row)
                places.append((batch.origin, line))
    return Read(rows, places, invalid, {name: str(kind) for name, kind in typed.kinds.items()}, typed)


def read_file(content, name="t.csv", key="id", properties="all", **settings):
    """The same for one file, whose suffix gives the kind of source."""
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read({name.split(".")[1]: name, **settings}, key=key, properties=properties)


def failure(call, *arguments, **options):
    """The message with which a call fails."""
    with pytest.raises(GraphEtlError) as caught:
        call(*arguments, **options)
    return str(caught.value)


def execute(url, script):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database:
            database.executescript(script)
    else:
        run_script(url, script.encode())
