"""Drafts the source for one file of an export, and checks that it gives each value exactly as the graph has it."""

from typing import Any

from graph_etl.archive.folder import Folder
from graph_etl.archive.manifest import FileColumn, ManifestFile
from graph_etl.archive.reader import StagedFile, read_archive
from graph_etl.errors import GraphEtlError
from graph_etl.infer.draft import DraftItem, ModelDraft, first_sentence
from graph_etl.infer.graphs.files import GraphFile
from graph_etl.safe_names import FORMULA, escape_formula
from graph_etl.sources.headers import column_names
from graph_etl.sources.reader import probe
from graph_etl.staging import sql
from graph_etl.staging.progress import Progress
from graph_etl.staging.staged_source import StagedSource, stage_source
from graph_etl.staging.workspace import Workspace
from graph_etl.values.convert import model_type
from graph_etl.values.types import KINDS, STRING

_ENDS = {"from": "a_key", "to": "b_key", "from_label": "a_label", "to_label": "b_label"}


class Unloadable(Exception):
    """No source gives a file's rows as they are. The message says why."""


def known_names(file: ManifestFile) -> dict[str, str]:
    """The name under which a source knows each of a file's columns."""
    is_escaped = file.escaped_formulas and file.path.endswith(".csv")
    names = [column.name for column in file.columns]
    return dict(zip(names, column_names(list(map(escape_formula, names)) if is_escaped else names), strict=True))


def read_exported(
    workspace: Workspace, folder: Folder, file: ManifestFile, item: DraftItem, draft: ModelDraft
) -> GraphFile:
    """Complete a file's source, and stage it. The result has only the properties that a load would not change."""
    with workspace.scope() as scope:
        archive = read_archive(folder, [(file, file.path)], scope, Progress())
        (exact,) = [*archive.labels.values(), *archive.types]
        names = known_names(file)
        values = {field.name: field.column for field in exact.fields}
        values |= {column.name: _ENDS[column.role] for column in file.columns if column.role in _ENDS}
        plain = [column for column in file.columns if column.name in values and not _obstacle(column)]
        declared = {names[column.name]: _declared(scope, exact, column, values[column.name]) for column in plain}
        declared |= {names[column.name]: "string" for column in file.columns if column.role == "labels"}
        if file.path.endswith(".csv"):
            item.content |= {"empty_strings": "keep"} | ({"decimal": "."} if "float" in declared.values() else {})
        item.content["columns"] = {name: entry for name, entry in declared.items() if entry}
        staged = _stage(workspace, file, item)
        changed = {column.name for column in plain if _differs(scope, exact, values[column.name], staged, column)}
    properties = {}
    for column in file.columns:
        why = "a load would change some of its values" if column.name in changed else _obstacle(column)
        if why and (column.role != "property" or column.name in file.key):
            raise Unloadable(f"a load would not read its {column.name} as the graph has it")
        if why:
            draft.leave_out(f"{column.name} of {file.name}", why)
            item.content["columns"].pop(names[column.name], None)
        elif column.role == "property":
            properties[column.name] = names[column.name]
    if not item.content["columns"]:
        del item.content["columns"]
    return GraphFile(source="", item=item, staged=staged, key={}, properties=properties)


def _obstacle(column: FileColumn) -> str | None:
    """Why no source can have a column's type."""
    if len(column.types) > 1:
        return "it has several types"
    is_typed = column.kinds[0] in KINDS and column.types != ["list<point>"]
    return None if is_typed else f"no column of an export loads as {column.types[0]}"


def _declared(workspace: Workspace, exact: StagedFile, column: FileColumn, value: str) -> Any:
    """A column's entry under `columns`, or None where it needs none."""
    kind, is_csv = column.kinds[0], exact.file.path.endswith(".csv")
    if kind == STRING:
        formulas = exact.table.where(f"regexp_matches({value}, {sql.constant(FORMULA)})").limit(1)
        is_escaped = is_csv and exact.file.escaped_formulas and workspace.rows(formulas)
        return {"type": "string", "format": "export"} if is_escaped else None
    if kind.is_list:
        return {"type": "list", "of": model_type(kind.item), "format": "export"}
    is_encoded = kind.scalar == "point" or (kind.scalar == "bytes" and is_csv)
    return {"type": kind.scalar, "format": "export"} if is_encoded else model_type(kind)


def _stage(workspace: Workspace, file: ManifestFile, item: DraftItem) -> StagedSource:
    """Stage a file. If its rows look like a title, a total or the like, the source spells out its layout."""
    lines = 1 + sum(len(f"{column.name}.".splitlines()) - 1 for column in file.columns)
    spelled_out = {
        "separator": ",",
        "quote": '"',
        "skip": lines,
        "header": list(known_names(file).values()),
        "footer": 0,
    }
    why = "a load would not read all of its rows"
    for layout in ({}, spelled_out) if file.path.endswith(".csv") else ({},):
        item.content |= layout
        try:
            staged = stage_source(workspace, probe(file.name, item.content), (), lambda _: None)
        except GraphEtlError as error:
            why = first_sentence(str(error))
            continue
        if workspace.count(staged.rows.where("fault_code IS NULL OR fault_code = 'bad_value'")) == file.rows:
            return staged
    raise Unloadable(why)


def _differs(workspace: Workspace, exact: StagedFile, value: str, staged: StagedSource, column: FileColumn) -> bool:
    name, kind = known_names(exact.file)[column.name], column.kinds[0]
    if staged.kinds.get(name) != kind:
        # A list's type does not show in empty lists, and a load compares those as they are.
        return name not in staged.kinds or staged.kinds[name].arrow != kind.arrow or not kind.is_list
    stored, read = value, staged.column(name)
    if exact.file.path.endswith(".parquet") and str(kind).endswith("_datetime"):  # Its timestamps have six decimals.
        stored, read = (rf"regexp_replace({each}, '(\.\d*[1-9])0*|\.0+', '\1')" for each in (stored, read))
    both = exact.table.select(row="rowid", stored=stored).join(staged.rows.select("row", seen=read), ["row"])
    return bool(workspace.rows(both.where("stored IS DISTINCT FROM seen").limit(1)))
