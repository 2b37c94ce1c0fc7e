"""The rejects file: each refused or skipped row, with its place and the reason."""

import csv
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import fsspec
from fsspec.implementations.local import LocalFileSystem

from graph_etl.errors import GraphEtlError
from graph_etl.safe_names import escape_formula
from graph_etl.sources.files.folders import make_folder
from graph_etl.sources.headers import fold_name
from graph_etl.sources.urls import redact_location, redact_message
from graph_etl.staging.relation import Relation
from graph_etl.staging.staged_source import StagedSource
from graph_etl.staging.workspace import Workspace
from graph_etl.values.source_types import text_of


class RejectedRows(NamedTuple):
    """Some of a source's staged rows, with one more column, `why`."""

    source: StagedSource
    rows: Relation


def save_rejects(workspace: Workspace, rejects: Sequence[RejectedRows], url: str) -> str:
    """Write rejects as CSV to a path or URL, and give that as users may see it."""
    names = list({fold_name(name): name for source, _ in rejects for name in _shown(source)}.values())
    shown = redact_location(url)
    try:
        with _whole_file(url) as file:
            writer = csv.writer(file)
            writer.writerow(map(_cell, ["file", "line", "reason", *names]))
            for rejected in rejects:
                writer.writerows(map(_cell, line) for line in _lines(workspace, rejected, names))
    except GraphEtlError:
        raise
    except Exception as error:  # Each file system has exceptions of its own.
        cause = redact_message(getattr(error, "strerror", None) or str(error) or type(error).__name__, url).rstrip(".")
        raise GraphEtlError(
            f"The rejects cannot be saved in {shown}: {cause}. This asset wrote nothing. "
            "Mend that, or name another folder or URL in GRAPH_ETL_REJECTS."
        ) from None
    return shown


def _shown(source: StagedSource) -> list[str]:
    """The source's own columns and the model's paths, without constants and hidden columns."""
    named = {*source.request.columns, *source.settings.columns}
    return [name for name in source.kinds if name not in source.lists or name in named]


def _lines(workspace: Workspace, rejected: RejectedRows, names: list[str]) -> Iterator[list[Any]]:
    """Fields beyond the header, as a ragged row has, follow the others."""
    source, positions = rejected.source, list(map(fold_name, names))
    staged = {fold_name(name): source.column(name) for name in _shown(source)}
    vectors = [fold_name(name) for name in _shown(source) if source.kinds[name].dimensions]
    for batch in workspace.batches(f"FROM {rejected.rows} ORDER BY origin, line", 10_000):
        for row in batch.to_pylist():
            fields = {name: row[column] for name, column in staged.items()}
            fields |= {name: _numbers(workspace, fields[name]) for name in vectors}
            if row["fields"]:  # An invalid row keeps its fields as they came.
                fields = {fold_name(name): value for name, value in json.loads(row["fields"]).items()}
            known = [fields.pop(name, None) for name in positions]
            yield [source.origins[row["origin"]], row["line"], row["why"], *known, *fields.values()]


def _numbers(workspace: Workspace, staged: Any) -> Any:
    """A vector's numbers, or those of each vector in a row's list of objects."""
    if isinstance(staged, list):
        return [_numbers(workspace, item) for item in staged]
    return workspace.database.vectors.numbers(staged)


@contextmanager
def _whole_file(url: str) -> Iterator[TextIO]:
    """Half a file would pass for all the rejects, and keep a full disk full."""
    files, path = fsspec.url_to_fs(url)
    if isinstance(files, LocalFileSystem):
        _create_private(Path(path))
    make_folder(files, path.rpartition("/")[0])
    target = fsspec.open(url, "w", encoding="utf-8", newline="", expand=False, auto_mkdir=False)
    try:
        with target as file:
            yield file
    except BaseException:
        with suppress(Exception):
            target.fs.rm_file(target.path)
        raise


def _create_private(path: Path) -> None:
    """Rejects hold users' rows, so only their owner may open the file and the folders that are made for it."""
    for folder in reversed(path.parents):
        if not folder.is_dir():
            folder.mkdir(0o700, exist_ok=True)
    path.touch(0o600)


def _cell(value: Any) -> str:
    return escape_formula("" if value is None else text_of(value))
