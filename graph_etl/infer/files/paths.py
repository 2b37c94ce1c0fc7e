"""Lists the files at the paths that users give, and finds the globs for those that are parts of one table."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from graph_etl.errors import UsageError
from graph_etl.infer.draft import ModelDraft, some_of
from graph_etl.infer.files.kinds import kind_by_name, without_packing
from graph_etl.infer.files.lake import table_kind
from graph_etl.sources.files.paths import local_matches, path_hint
from graph_etl.sources.urls import is_url, redact_url

# Spark, Hive, pyarrow and DuckDB split a table into folders such as country=de, and files such as part-0-5f3e.parquet.
_VALUE_FOLDER = re.compile(r"([^/=]+)=[^/]*(?=/)")
_PART = re.compile(r"(part-\d+-[^/.]*|[0-9a-f]{8}-?[0-9a-f-]{24,})[^/]*")
_NOT_DATA = (".schema.json", ".yaml", ".yml")


def list_files(given: str, draft: ModelDraft) -> list[str]:
    """The files, and the folders of Delta and Iceberg tables, at a path, folder, glob or URL."""
    if is_url(given):
        if redact_url(given) != given:
            raise UsageError(
                f"{redact_url(given)}: the model would hold this URL's login or query. Download the file first."
            )
        return [given]
    path = Path(given)
    is_there = path.exists() or any(parent.suffix.lower() == ".zip" and parent.is_file() for parent in path.parents)
    matches = [given] if is_there else local_matches(given)
    found = [file for match in matches for file in (_inside(Path(match), draft) if Path(match).is_dir() else [match])]
    if not found:
        nothing = " ".join(["It holds no CSV, Parquet, JSON or Excel file.", *draft.left_out])
        raise UsageError(f"There is nothing to read at {given}. {nothing if path.is_dir() else path_hint(path)}")
    return [os.path.normpath(file) for file in found]


def _inside(folder: Path, draft: ModelDraft) -> list[str]:
    """A folder's files of known kinds, with those in the folders of split tables."""
    if table_kind(str(folder)):
        return [str(folder)]
    found, others = list[str](), list[str]()
    for entry in _entries(folder):
        if entry.is_dir() and table_kind(str(entry)):
            found.append(str(entry))
            continue
        parts = list(_parts(entry)) if entry.is_dir() else []
        if parts and all(is_part(str(part.relative_to(folder))) for part in parts):
            found += map(str, parts)
        elif entry.is_file() and kind_by_name(entry.name):
            found.append(str(entry))
        elif not entry.name.startswith("_"):
            others.append(entry.name + "/" * entry.is_dir())
    if others:
        why = "of a folder, only CSV, Parquet, JSON and Excel files are read. Name others to have them tried"
        draft.leave_out(f"{some_of(others)} in {folder}", why)
    return found


def _entries(folder: Path) -> list[Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise UsageError(f"{folder} cannot be read: {error.strerror}.") from None
    return [entry for entry in entries if entry.name[0] not in ".~" and not entry.name.endswith(_NOT_DATA)]


def _parts(folder: Path) -> Iterator[Path]:
    for entry in _entries(folder) if os.access(folder, os.R_OK) else ():
        if entry.is_dir() and "=" in entry.name:
            yield from _parts(entry)
        elif entry.is_file() and kind_by_name(entry.name):
            yield entry


def is_part(path: str) -> bool:
    """Whether a file is one part of a split table."""
    return not is_url(path) and bool(folder_columns(path) or _PART.fullmatch(Path(path).name))


def folder_columns(path: str) -> list[str]:
    """The columns whose values stand in the names of the folders just above a file.

    >>> folder_columns("a=1/sales/year=2024/country=de/a.parquet")
    ['year', 'country']
    """
    folders = re.search(rf"(?:^|(?<=/))(?:{_VALUE_FOLDER.pattern}/)*[^/]*$", path)
    return _VALUE_FOLDER.findall(folders[0]) if folders else []


def series_key(path: str) -> str:
    """What the paths of one table's files have in common."""
    return _part_patterns(path)[0] if is_part(path) else re.sub(r"\d+", "0", path)


def series_pattern(paths: Sequence[str]) -> str | None:
    """A glob that matches exactly these files, so that the next file of the series is loaded too."""
    patterns = _part_patterns(paths[0]) if is_part(paths[0]) else []
    pieces = [re.split(r"(\d+(?:[-_.]\d+)*)", path) for path in paths]
    if len(paths) > 1 and not is_url(paths[0]) and len(set(map(len, pieces))) == 1:
        parts = zip(*pieces, strict=True)
        patterns.append("".join(glob.escape(part[0]) if len(set(part)) == 1 else "*" for part in parts))
    return next((pattern for pattern in patterns if set(local_matches(pattern)) == set(paths)), None)


def _part_patterns(path: str) -> list[str]:
    """Globs for the table that a part belongs to: for files of any name, and for those of this name."""
    file, columns = Path(path), folder_columns(path)
    folder = Path(glob.escape(str(file.parents[len(columns)])), *(f"{glob.escape(name)}=*" for name in columns))
    suffix = path[len(without_packing(path)) - len(Path(without_packing(path)).suffix) :]
    return [str(folder / f"*{suffix}"), str(folder / glob.escape(file.name))]


def table_name(path: str, *, is_pattern: bool) -> str:
    """The file's name, or the last part of a series' path that has letters."""
    whole = Path(without_packing(path)).absolute().with_suffix("")
    if not is_pattern:
        return whole.name
    parts = (part.removesuffix(Path(part).suffix) if kind_by_name(part) else part for part in reversed(whole.parts))
    names = (re.sub(r"[\W\d_]*\*[\W\d_]*", "_", part).strip("_") for part in parts if not part.endswith("=*"))
    return next((name for name in names if name not in ("", "part")), "rows")
