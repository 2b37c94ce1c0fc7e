"""Tells whether the files given to `init` are a graph already, and in which format."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from graph_etl.archive import manifest
from graph_etl.archive.folder import Folder
from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.infer.draft import ModelDraft, some_of
from graph_etl.infer.files.found import FoundSource
from graph_etl.infer.files.kinds import kind_by_name
from graph_etl.infer.files.lake import CATALOG_SCHEME, table_kind
from graph_etl.infer.files.paths import list_files
from graph_etl.infer.files.sources import find_sources
from graph_etl.infer.graphs import headers, kgx
from graph_etl.infer.graphs.bulk_files import BulkReader, ImportOptions
from graph_etl.infer.graphs.export import Adoption
from graph_etl.infer.graphs.importer import ImporterDraft, zip_members
from graph_etl.infer.graphs.importer_model import ImporterModel, parse_model
from graph_etl.infer.graphs.network import add_network
from graph_etl.infer.graphs.parts import found_groups, named_group, read_header
from graph_etl.model.slices import PLACEHOLDER
from graph_etl.sources.files.paths import find_files
from graph_etl.sources.reader import probe
from graph_etl.sources.urls import is_url, is_web, redact_url
from graph_etl.staging.workspace import Workspace, open_workspace

START_BYTES = 2**16
MOST_MODEL_BYTES = 64 * 2**20
_IMPORTER_KEYS = ('"dataModel"', '"graphSchemaRepresentation"', '"visualisation"', '"mappingModel"', '"fromId"')


def draft_graph(inputs: Sequence[str], folder: Path, options: ImportOptions) -> ModelDraft | None:
    """The model for input that is a graph, to be saved in `folder`. None if the files are only tables."""
    if any(given.startswith(CATALOG_SCHEME) for given in inputs):
        return None
    with open_workspace() as workspace:
        draft = _from_export(workspace, inputs) or _from_files(workspace, inputs, options)
    if not draft:
        return None
    files = {name: item for name, item in draft.sources.items() if "sql" not in item.content}
    draft.sources |= {name: FoundSource(name, name, item).seen_from(folder) for name, item in files.items()}
    skipping = [name for name, item in files.items() if "on_invalid" in item.content]
    if skipping:
        draft.advice.append(f"A load will skip rows of {some_of(skipping)}. The model says which.")
    return draft


def _from_export(workspace: Workspace, inputs: Sequence[str]) -> ModelDraft | None:
    for given in inputs:
        location = given.removesuffix(manifest.NAME).rstrip("/") or "."
        if is_url(given) and (is_web(given) or redact_url(given) != given or kind_by_name(location)):
            continue
        if f'"{manifest.FORMAT}"' not in _start(f"{location}/{manifest.NAME}"):
            continue
        if len(inputs) > 1:
            raise UsageError(f"{location} is an export. Run init on it alone.")
        with (folder := Folder.at(location)).explained("read"):
            found = folder.manifest()
        return Adoption(workspace, folder, found, location).draft() if found else None
    return None


def _from_files(workspace: Workspace, inputs: Sequence[str], options: ImportOptions) -> ModelDraft | None:
    draft = ModelDraft("Written by graph-etl init from every row of its node and relationship files.")
    paths = list(dict.fromkeys(path for given in inputs for path in list_files(given, draft)))
    starts = {
        path: _start(path) for path in paths if kind_by_name(path) not in ("parquet", "excel") and not table_kind(path)
    }
    for path in paths:
        packed = [member for member in zip_members(path) if member.endswith(".json")]
        for origin in packed or [path] * any(key in starts.get(path, "") for key in _IMPORTER_KEYS):
            if model := _importer_model(origin):
                return ImporterDraft(workspace, model, origin, paths).draft()
    named = [named_group(argument, options.settings, draft) for argument in (*options.nodes, *options.relationships)]
    starts |= {path: ",".join(read_header(path, {})) for path in paths if kind_by_name(path) == "parquet"}
    tables = [path for path, start in starts.items() if start and kind_by_name(path) != "json"]
    is_marked = any(headers.MARK.search(starts[path]) for path in tables)
    if groups := named + (found_groups(tables, options.settings, draft) if is_marked else []):
        for path in (path for path in paths if path not in tables or not is_marked):
            draft.leave_out(path, "it is no CSV or Parquet file of nodes or relationships")
        add_network(workspace, draft, list(BulkReader(workspace, draft, options).read(groups)))
        return draft
    if options != ImportOptions():
        raise UsageError("These options are for neo4j-admin's files, and no header here has :ID or :START_ID.")
    if not any(map(kgx.is_kgx, starts.values())):
        return None
    draft = ModelDraft("Written by graph-etl init from every row of its KGX files.")
    if files := list(kgx.read_kgx(workspace, list(find_sources(inputs, draft)), draft)):
        add_network(workspace, draft, files)
    return draft if files else None


def _importer_model(path: str) -> ImporterModel | None:
    return parse_model(_start(path, MOST_MODEL_BYTES), os.path.normpath(path) if not is_url(path) else path)


def _start(path: str, size: int = START_BYTES) -> str:
    """A file's first text. What cannot be read has none, and is reported when it is read as a table."""
    if PLACEHOLDER in path:
        return ""
    with suppress(GraphEtlError), find_files(probe("file", {"csv": path}))[0].open() as stream:
        start = stream.read(size)
        return start.decode(json.detect_encoding(start), "replace")
    return ""
