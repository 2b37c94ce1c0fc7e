"""Start graph-etl or a peer as a whole process."""

import json
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from benchmarks import WORK
from benchmarks.dataset import Dataset
from benchmarks.process import GRAPH_ETL, Failure, Timing, timed
from benchmarks.settings import COMMON_PACKAGES, PEERS
from benchmarks.shapes import Entity

PRODUCT, LOAD_CSV, ADMIN, APOC = "graph-etl", "load-csv", "neo4j-admin", "apoc"
PYTHON_PEERS = ("neo4j-etl-lib", "pyneoinstance", "graphio")
LOADERS = (PRODUCT, *PYTHON_PEERS, LOAD_CSV)
EXPORTERS = (PRODUCT, APOC, "to_df")
SCRATCH = WORK / "scratch"


@cache
def _python(name: str) -> Path:
    """The interpreter of the peer's own environment, made on first use."""
    if name == ADMIN:
        return Path(sys.executable)
    home = WORK / "peers" / name
    python, installed = home / "bin" / "python", home / "installed.json"
    packages = [*PEERS[name].packages, *COMMON_PACKAGES]
    if not installed.exists() or json.loads(installed.read_text()) != packages:
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, home], check=True)
        subprocess.run([*uv, "pip", "install", "--compile-bytecode", "--python", python, *packages], check=True)
        installed.write_text(json.dumps(packages))
    return python


def _clear_scratch() -> None:
    shutil.rmtree(SCRATCH, ignore_errors=True)
    SCRATCH.mkdir(parents=True)


def run_peer(
    name: str,
    dataset: Dataset,
    entities: Sequence[Entity],
    env: Mapping[str, str],
    server: Mapping[str, str],
    reload: bool = False,
) -> Timing:
    """Have a peer load or export the entities."""
    _clear_scratch()
    job = {
        "shape": dataset.name,
        "data": str(dataset.directory),
        "scratch": str(SCRATCH),
        "settings": {entity.name: PEERS[name].settings(entity, reload) for entity in entities},
        **server,
    }
    return timed([_python(name), "-m", f"benchmarks.peers.{PEERS[name].program}", json.dumps(job)], env)


def load(model: Path, env: Mapping[str, str], select: Sequence[str] = ()) -> Timing:
    """Run `graph-etl load`."""
    return timed([GRAPH_ETL, "load", model, "--json", *(f"--select={name}" for name in select)], env)


def export(env: Mapping[str, str], *options: str) -> Timing:
    """Run `graph-etl export`."""
    _clear_scratch()
    return timed([GRAPH_ETL, "export", "--out", SCRATCH, *options], env)


def check_export(dataset: Dataset) -> None:
    """Formats differ between exporters, but each writes a header per file and a line per entity."""
    written = 0
    for path in SCRATCH.rglob("*.csv"):
        with path.open("rb") as file:
            written += sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 24), b"")) - 1
    expected = sum(count for count, _ in dataset.prepare().values())
    if written != expected:
        raise Failure(f"exported {written:,} rows of {expected:,}")
