"""A shape at a size on disk: CSV files, graph.yaml and checksums, generated once and kept."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv
from ruamel.yaml import YAML

from benchmarks import WORK, checksum
from benchmarks.generate import change, generate
from benchmarks.shapes import SHAPES, Entity, Shape, Table

# Kept files are stale once the code that made them changes.
_MAKERS = [Path(__file__).with_name(f"{name}.py") for name in ("shapes", "generate", "checksum", "dataset")]
_REVISION = hashlib.sha256(b"".join(path.read_bytes() for path in _MAKERS)).hexdigest()[:8]


@dataclass(frozen=True)
class Dataset:
    """The input of one load. The changed variant differs in 1% of each table's rows."""

    name: str
    size: int
    seed: int
    changed: bool = False

    @property
    def shape(self) -> Shape:
        return SHAPES[self.name]

    @property
    def directory(self) -> Path:
        suffix = "_changed" if self.changed else ""
        return WORK / "data" / _REVISION / f"{self.name}_{self.size}_{self.seed}{suffix}"

    @property
    def model(self) -> Path:
        return self.directory / "graph.yaml"

    @property
    def other(self) -> Dataset:
        return replace(self, changed=not self.changed)

    def prepare(self) -> dict[str, list[int]]:
        """Write the files unless they are there, and return each entity's count and checksum."""
        expected = self.directory / "expected.json"
        if not expected.exists():
            tables = generate(self.name, self.size, self.seed)
            for table in self.shape.tables if self.changed else ():
                rows = tables[table.name]
                tables[table.name], _ = change(rows, table.changing, len(rows) // 100, 1, self.seed)
            self._write(tables, self.directory)
            sums = {e.name: checksum.of_rows(e, tables[e.table.name]) for e in self.shape.entities}
            expected.write_text(json.dumps(sums))
        return json.loads(expected.read_text())

    def write_slices(self, rows: int, versions: int) -> list[Path]:
        """Models whose files hold only that many rows, which differ from the graph and from each other."""
        tables = generate(self.name, self.size, self.seed)
        total = sum(map(len, tables.values()))
        models = []
        for version in range(versions):
            parts = {}
            for table in self.shape.tables:
                whole = tables[table.name]
                share = round(rows * len(whole) / total)
                edited, chosen = change(whole, table.changing, share, 2 + version, self.seed)
                parts[table.name] = edited.filter(chosen)
            models.append(self._write(parts, self.directory / f"slice_{version}"))
        return models

    def _write(self, tables: dict[str, pa.Table], directory: Path) -> Path:
        directory.mkdir(parents=True, exist_ok=True)
        plain = csv.WriteOptions(quoting_style="none", quoting_header="none")
        for name, rows in tables.items():
            csv.write_csv(rows, directory / f"{name}.csv", plain)
        return write_model(self.shape, directory)


def write_model(shape: Shape, directory: Path) -> Path:
    """Write the shape's graph.yaml. Tables in PostgreSQL are in the schema named after the directory."""
    model: dict[str, Any] = {}
    if shape.in_postgres:
        model["databases"] = {"bench": {"url_env": "BENCH_DATABASE_URL"}}
    else:
        model["sources"] = {table.name: _source(table) for table in shape.tables}
    prefix = f"bench.{directory.name}." if shape.in_postgres else ""
    for entity in shape.entities:
        section = model.setdefault("nodes" if entity.is_node else "relationships", {})
        section[entity.name] = {"source": prefix + entity.table.name} | _mapping(entity)
    YAML().dump(model, directory / "graph.yaml")
    return directory / "graph.yaml"


def _source(table: Table) -> dict[str, Any]:
    typed = {column: kind for column, kind in table.columns.items() if kind not in ("id", "string")}
    return {"csv": f"{table.name}.csv", "columns": typed}


def _mapping(entity: Entity) -> dict[str, Any]:
    properties = {"properties": list(entity.properties)} if entity.properties else {}
    if entity.is_node:
        return {"key": {"id": entity.keys[0]}} | properties
    start, end = ({label: column} for label, column in entity.ends)
    return {"from": start, "to": end, "cardinality": entity.cardinality} | properties
