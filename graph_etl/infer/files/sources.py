"""Turns the paths that users give into sources: their kind, their name and their layout."""

import glob
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.infer.draft import DraftItem, ModelDraft
from graph_etl.infer.files.documents import find_rows
from graph_etl.infer.names import Namer
from graph_etl.infer.probing import first_sentence, probe
from graph_etl.sources.files.footers import TotalRow
from graph_etl.sources.files.json import JsonReader
from graph_etl.sources.files.paths import find_files, path_hint
from graph_etl.sources.reader import DuplicateColumn, WrongEncoding, open_reader
from graph_etl.sources.urls import is_url, redact_url

_KINDS = {
    "csv": (".csv", ".tsv"),
    "parquet": (".parquet", ".pq"),
    "json": (".json", ".jsonl", ".ndjson"),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
}
MOST_NAMED = 10
_PACKED = re.compile(r"\.(gz|bz2|xz|zstd?|zip)$", re.IGNORECASE)


@dataclass
class FoundSource:
    """A source that was found. `name` is that of its file or sheet, and `origin` its location in messages."""

    name: str
    origin: str
    item: DraftItem

    def seen_from(self, folder: Path) -> DraftItem:
        """The source's entry for a model in `folder`, with its path relative to that folder and its columns last."""
        (kind, path), *settings = self.item.content.items()
        if not is_url(path):
            whole = Path(path).parent.resolve() / Path(path).name
            is_far = Path(path).is_absolute() and not whole.is_relative_to(folder)
            path = Path(path if is_far else os.path.relpath(whole, folder)).as_posix()
        return replace(
            self.item, content=dict([(kind, path), *sorted(settings, key=lambda setting: setting[0] == "columns")])
        )


def find_sources(inputs: Sequence[str], draft: ModelDraft) -> Iterator[FoundSource]:
    """A source for each file, sheet, list of rows in a JSON object, or series of files."""
    groups: dict[tuple[str, ...], list[str]] = {}
    for path in dict.fromkeys(path for given in inputs for path in _paths(given)):
        groups.setdefault((re.sub(r"\d+", "0", path), *_header(path)), []).append(path)
    for paths in groups.values():
        pattern = _series(paths)
        for path in [pattern] if pattern else paths:
            kind, name = _kind(path), _name(path, is_pattern=bool(pattern))
            notes = [f"{len(paths)} files with the same columns, whose names differ only in numbers."] * bool(pattern)
            sheets = _sheets(path, draft) if kind == "excel" else []
            for sheet in sheets if len(sheets) > 1 else ():
                yield FoundSource(sheet, f"{path}[{sheet}]", DraftItem({kind: path, "sheet": sheet}, list(notes)))
            if kind == "json":
                has_peers = bool(pattern) or _PACKED.sub("", path).lower().endswith((".jsonl", ".ndjson"))
                yield from _lists(FoundSource(name, path, DraftItem({kind: path}, notes)), draft, has_peers=has_peers)
            elif len(sheets) <= 1:
                yield FoundSource(name, path, DraftItem({kind: path}, notes))


def fix_layout(found: FoundSource, error: GraphEtlError) -> bool:
    """Add the setting that fixes a reader's error, if the file shows what it must be. Tells whether one was added."""
    content = found.item.content
    if isinstance(error, TotalRow):
        try:
            _check_same_footer(found)
        except GraphEtlError as other:  # A later file may need another setting first.
            if fix_layout(found, other):
                return True
            raise other from None
        content["footer"] = error.footer
        found.item.notes.append(f"{error.cause} If it is data, set footer to 0.")
        return True
    if isinstance(error, WrongEncoding) and content.get("encoding") != "latin-1":
        content["encoding"] = "latin-1" if "encoding" in content else "cp1252"
        found.item.notes.append(f"The encoding is a guess: {first_sentence(str(error))}.")
        return True
    if isinstance(error, DuplicateColumn) and "header" not in content:
        reader, namer = open_reader(probe(found.name, content)), Namer()
        content["skip"] = next(rows.lines[0].as_py() for rows in reader.read() if len(rows.lines)) - 1
        content["header"] = [namer.name(name.strip() or "column") for name in reader.header() or ()]
        found.item.notes.append("Two columns have one name and different values, so the header is replaced.")
        return True
    return False


def _check_same_footer(found: FoundSource) -> None:
    """Raise unless all files of a series have the same footer, since `footer` would cut rows from the others."""
    (kind, pattern), *settings = found.item.content.items()
    paths = [] if is_url(pattern) or Path(pattern).exists() else sorted(glob.glob(pattern))  # noqa: PTH207
    by_footer: dict[int, str] = {}
    for path in paths:
        try:
            deque(open_reader(probe(found.name, {kind: path, **dict(settings)})).read(), 0)
            by_footer.setdefault(0, path)
        except TotalRow as total:
            by_footer.setdefault(total.footer, path)
    if len(by_footer) > 1:
        raise GraphEtlError(
            f"{by_footer[max(by_footer)]} ends with a total, and {by_footer[min(by_footer)]} does not end the same "
            "way. Files of a series are read alike: remove the totals, or give each file the same rows below its table."
        )


def _lists(found: FoundSource, draft: ModelDraft, *, has_peers: bool) -> list[FoundSource]:
    """A source for each list of rows, if a JSON file is one object around such lists."""
    item = found.item
    try:
        document = JsonReader(probe(found.name, item.content)).only_object()
    except GraphEtlError as error:  # If no setting fixes the error, reading the file later reports it.
        return _lists(found, draft, has_peers=has_peers) if fix_layout(found, error) else [found]
    names, others = find_rows(document or {}, found.name, found.origin, has_peers=has_peers)
    if others:
        what = ", ".join(others[:MOST_NAMED]) + ", ..." * (len(others) > MOST_NAMED)
        draft.leave_out(f"{what} of {found.origin}", f"only the rows under {' and '.join(names)} are read")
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


def _paths(given: str) -> list[str]:
    if is_url(given):
        if redact_url(given) != given:
            raise UsageError(
                f"{redact_url(given)}: the model would hold this URL's login or query. Download the file first."
            )
        return [given]
    path = Path(given)
    if path.is_dir():
        inside = [file for file in sorted(path.iterdir()) if file.is_file() and _kind(file.name, "")]
        found = [str(file) for file in inside if file.name[0] not in ".~" and not file.name.endswith(".schema.json")]
    else:
        is_there = path.exists() or any(parent.suffix.lower() == ".zip" and parent.is_file() for parent in path.parents)
        found = [given] if is_there else sorted(glob.glob(given, recursive=True))  # noqa: PTH207
    if not found:
        hint = "It holds no CSV, Parquet, JSON or Excel file." if path.is_dir() else path_hint(path)
        raise UsageError(f"There is nothing to read at {given}. {hint}")
    return [os.path.normpath(file) for file in found]


def _kind(path: str, otherwise: str = "csv") -> str:
    suffix = PurePosixPath(_PACKED.sub("", path)).suffix.lower()
    return next((kind for kind, suffixes in _KINDS.items() if suffix in suffixes), otherwise)


def _name(path: str, *, is_pattern: bool) -> str:
    """The file's name, or the last part of a series' path that has letters."""
    whole = Path(_PACKED.sub("", path)).absolute().with_suffix("")
    if not is_pattern:
        return whole.name
    names = (re.sub(r"[\W\d_]*\*[\W\d_]*", "_", part).strip("_") for part in reversed(whole.parts))
    return next((name for name in names if name not in ("", "part")), "rows")


def _header(path: str) -> list[str]:
    try:
        return [] if is_url(path) else open_reader(probe("file", {_kind(path): path})).header() or []
    except GraphEtlError:
        return [path]  # The file joins no series, and reading it later reports the error.


def _series(paths: list[str]) -> str | None:
    """A glob that matches exactly these files, so that the next file of the series is loaded too."""
    if len(paths) < 2 or is_url(paths[0]):
        return None
    numbers = r"(\d+(?:[-_.]\d+)*)"
    parts = zip(*(re.split(numbers, path) for path in paths), strict=True)
    pattern = "".join(glob.escape(part[0]) if len(set(part)) == 1 else "*" for part in parts)
    return pattern if set(glob.glob(pattern)) == set(paths) else None  # noqa: PTH207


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
