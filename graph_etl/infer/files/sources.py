"""Turns the paths that users give into sources: their kind, their name and their layout."""

from collections.abc import Iterator, Sequence

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from graph_etl.errors import GraphEtlError
from graph_etl.infer.draft import DraftItem, ModelDraft, some_of
from graph_etl.infer.files.documents import find_rows
from graph_etl.infer.files.found import FoundSource
from graph_etl.infer.files.kinds import UnknownKind, kind_by_name, kind_of, without_packing
from graph_etl.infer.files.lake import CATALOG_SCHEME, catalog_tables, table_at, table_kind
from graph_etl.infer.files.layout import fix_layout
from graph_etl.infer.files.paths import folder_columns, is_part, list_files, series_key, series_pattern, table_name
from graph_etl.sources.files.json import JsonReader
from graph_etl.sources.files.paths import find_files
from graph_etl.sources.reader import open_reader, probe
from graph_etl.sources.urls import is_url
from graph_etl.staging.messages import plural

_KIND_NAMES = {"csv": "delimited text", "parquet": "Parquet", "json": "JSON", "excel": "a workbook"}


def find_sources(inputs: Sequence[str], draft: ModelDraft) -> Iterator[FoundSource]:
    """A source for each file, sheet, lake table, list of rows in a JSON object, or series of files."""
    groups: dict[tuple[str, ...], list[str]] = {}
    in_catalogs = [given for given in inputs if given.startswith(CATALOG_SCHEME)]
    yield from (found for given in in_catalogs for found in catalog_tables(given))
    for path in dict.fromkeys(
        path for given in inputs if given not in in_catalogs for path in list_files(given, draft)
    ):
        if table_format := table_kind(path):
            yield from table_at(path, table_format, draft)
            continue
        try:
            kind = kind_of(path)
        except UnknownKind as error:
            draft.leave_out(path, str(error))
        else:
            groups.setdefault((kind, series_key(path), *_header(path, kind)), []).append(path)
    for (kind, *_), paths in groups.items():
        if pattern := series_pattern(paths):
            how = "that are parts of one table" if is_part(paths[0]) else "whose names differ only in numbers"
            item = DraftItem({kind: pattern}, [f"{plural(len(paths), 'file')} with the same columns, {how}."])
            yield from _within(FoundSource(table_name(pattern, is_pattern=True), pattern, item), draft, is_series=True)
        for path in () if pattern else paths:
            found = FoundSource(table_name(path, is_pattern=False), path, DraftItem({kind: path}))
            yield from _within(found, draft, is_series=False)


def _within(found: FoundSource, draft: ModelDraft, *, is_series: bool) -> list[FoundSource]:
    """The sources in a file or a series: its sheets, its lists of rows, or else itself."""
    ((kind, path),), notes = found.item.content.items(), found.item.notes
    if kind != kind_by_name(path):
        notes.append(f"The file's name does not show its kind. By its first bytes, it is {_KIND_NAMES[kind]}.")
    if kind != "parquet" and (columns := folder_columns(path)):
        why = "its values stand in the names of folders, which are read only for Parquet. Save them in the files too"
        draft.leave_out(f"{some_of(columns)} of {path}", why)
    if kind == "json":
        has_peers = is_series or without_packing(path).lower().endswith((".jsonl", ".ndjson", ".geojsonl"))
        return _lists(found, draft, has_peers=has_peers)
    if kind == "excel" and len(sheets := _sheets(path, draft)) > 1:
        return [
            FoundSource(sheet, f"{path}[{sheet}]", DraftItem({kind: path, "sheet": sheet}, list(notes)))
            for sheet in sheets
        ]
    return [found]


def _lists(found: FoundSource, draft: ModelDraft, *, has_peers: bool) -> list[FoundSource]:
    """A source for each list of rows, if a JSON file is one object around such lists."""
    item = found.item
    try:
        document = JsonReader(probe(found.name, item.content)).only_object()
    except GraphEtlError as error:  # If no setting fixes the error, reading the file later reports it.
        return _lists(found, draft, has_peers=has_peers) if fix_layout(found, error) else [found]
    names, others = find_rows(document or {}, found.name, found.origin, has_peers=has_peers)
    if others:
        draft.leave_out(f"{some_of(others)} of {found.origin}", f"only the rows under {' and '.join(names)} are read")
    return [
        FoundSource(
            name,
            f"{found.origin}[{path}]",
            DraftItem(
                item.content | {"records": path}, [*item.notes, f"The file is one object, with rows under {path}."]
            ),
        )
        for path, name in names.items()
    ] or [found]


def _header(path: str, kind: str) -> list[str]:
    try:
        return [] if is_url(path) else open_reader(probe("file", {kind: path})).header() or []
    except GraphEtlError:
        return [path]  # The file joins no series, and reading it later reports the error.


def _sheets(path: str, draft: ModelDraft) -> list[str]:
    with find_files(probe("file", {"excel": path}))[0].open(seekable=True) as stream:
        try:
            with CalamineWorkbook.from_filelike(stream) as workbook:
                sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        except CalamineError:
            return []  # The reader says what is wrong.
    for sheet in (candidate for candidate in sheets if candidate.visible != SheetVisibleEnum.Visible):
        draft.leave_out(f"{path}[{sheet.name}]", "the sheet is hidden")
    return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
