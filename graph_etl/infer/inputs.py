"""Decides whether the arguments of `init` are a database, a graph's files, or tables."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import fsspec

from graph_etl.errors import UsageError
from graph_etl.infer.database.address import find_address
from graph_etl.infer.database.tables import draft_database
from graph_etl.infer.draft import ModelDraft
from graph_etl.infer.files.lake import CATALOG_SCHEME
from graph_etl.infer.files.tables import draft_files
from graph_etl.infer.graphs.bulk_files import ImportOptions
from graph_etl.infer.graphs.inputs import draft_graph
from graph_etl.infer.topics import draft_topics

_DATABASE_STARTS = {"sqlite": rb"SQLite format 3\0", "duckdb": rb"(?s).{8}DUCK..\0\0"}


def draft_for(
    inputs: Sequence[str], folder: Path, schemas: Sequence[str] = (), options: ImportOptions | None = None
) -> ModelDraft:
    """The model for one database or for some files, to be saved in `folder`."""
    if any(given.startswith("kafka://") for given in inputs):
        return draft_topics(inputs)
    urls = [url for given in inputs if (url := _database_url(given))]
    options = options or ImportOptions()
    if any(re.match(r"(?i)(bolt|neo4j)(\+s(sc)?)?://", url) for url in urls):
        raise UsageError(
            "init reads a graph from its export. Set NEO4J_URI and the login, and run: "
            "graph-etl export --out export && graph-etl init export"
        )
    if urls and (len(inputs) > 1 or options != ImportOptions()):
        raise UsageError("Give one database, or only files. For both, write two models and join their sections.")
    if urls:
        variable = inputs[0] if os.environ.get(inputs[0]) == urls[0] else None
        return draft_database(find_address(urls[0], folder, variable), schemas)
    if schemas:
        raise UsageError("--schema is for a database, and these are files.")
    return draft_graph(inputs, folder, options) or draft_files(inputs, folder)


def _database_url(given: str) -> str | None:
    if "://" in given:
        is_file = given.partition("://")[0].lower() in fsspec.available_protocols()
        return None if is_file or given.startswith(CATALOG_SCHEME) else given
    if os.path.isfile(given) and os.access(given, os.R_OK):  # noqa: PTH113 (Path raises for an overlong name.)
        with Path(given).open("rb") as file:
            start = file.read(16)
        return next((f"{kind}:///{given}" for kind, mark in _DATABASE_STARTS.items() if re.match(mark, start)), None)
    if os.path.lexists(given):
        return None
    if not given.isidentifier():  # A mistyped URL must not be shown as a missing file.
        return given if re.search(r"(?i)(password|pwd)=|:.*@", given) else None
    if not os.environ.get(given):
        raise UsageError(f"{given} is neither a file nor an environment variable that is set.")
    return os.environ[given]
