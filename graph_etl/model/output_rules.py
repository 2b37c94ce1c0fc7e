"""Rules that keep an output from replacing other outputs' rows, or any table or file that the model needs."""

import glob
import os
import re
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path
from urllib.parse import unquote

from graph_etl.model.faults import Fault
from graph_etl.model.model import Model
from graph_etl.model.outputs import Output
from graph_etl.model.slices import PLACEHOLDER
from graph_etl.model.sources import Source, module_file
from graph_etl.safe_names import escape_path_segment

_LOCAL = re.compile("^(file|local)://")


class NeededFiles:
    """The files of a model's sources, databases, code and settings. `list_folders` follows links that globs match."""

    def __init__(self, model: Model, *, list_folders: bool = False) -> None:
        self._files = {real_location(str(path)): use for path, use in _own_files(model)}
        self._globs = {_real_glob(f"{model.code_folder}/", "**/*.py"): "the model's code"}  # A module may import any.
        for name, source in model.sources.items():
            use = f"rows that the source {name} reads"
            for start, pattern in dict.fromkeys(_globs(model, source) if source.has_path else ()):
                if not glob.has_magic(pattern):
                    self._files.setdefault(real_location(start + pattern), use)
                    continue
                self._globs.setdefault(_real_glob(start, pattern), use)
                if list_folders and "://" not in pattern:
                    found = glob.iglob(glob.escape(start) + pattern, recursive=True)  # noqa: PTH207
                    self._files.update(dict.fromkeys(map(real_location, found), use))

    def use_of(self, location: str) -> str | None:
        """What the model needs a file for, if anything."""
        real = real_location(location)
        return self._files.get(real) or next(
            (use for pattern, use in self._globs.items() if _matches(real, pattern)), None
        )


def output_faults(model: Model) -> Iterator[Fault]:
    """The faults that would let an output overwrite the rows of another output, partition or source."""
    outputs = model.file.outputs
    for name, output in outputs.items():
        for cause in (_partition_fault(model, output), _source_fault(model, output)):
            if cause:
                yield Fault(("outputs", name, output.target), cause)
    for (other, first), (name, second) in combinations(outputs.items(), 2):
        if _written(model, first) & _written(model, second) and (cause := clash(other, first, second)):
            yield Fault(("outputs", name, second.target), cause)


def clash(name: str, named: Output, output: Output) -> str | None:
    """Why an output cannot share its table or file with the named output, or None if it can."""
    fix = _way_to_share(named, output)
    return fix and f"this and {name} would replace the same rows. {fix}"


def read_fault(source: str) -> str:
    """The cause to give where an output would replace a table that a source reads."""
    return _replacing(f"rows that the source {source} reads")


def file_fault(needed: NeededFiles, location: str) -> str | None:
    """Why an output may not write a file, or None if it may."""
    use = needed.use_of(location)
    return use and _replacing(use)


def _replacing(what: str) -> str:
    return f"this would replace {what}. Write somewhere else."


def _way_to_share(first: Output, second: Output) -> str | None:
    if not first.to_table:
        return "Give each a file of its own."
    if first.key and second.key:
        is_same = {*first.key, *first.scope} == {*second.key, *second.scope}
        return None if is_same else "Give both the same columns under `key` and `scope`."
    if any(second.scope.get(column, value).casefold() != value.casefold() for column, value in first.scope.items()):
        return None
    return "Give both a `key`, or a `scope` with different values, such as `scope: {origin: erp}`."


def _partition_fault(model: Model, output: Output) -> str | None:
    if output.source not in model.sources:
        return None
    partition = model.sources[output.source].partition
    if not output.to_table:
        if partition and PLACEHOLDER not in output.location:
            return f"{output.source} has partitions, and each needs a file of its own. Put {PLACEHOLDER} in the path."
        if PLACEHOLDER in output.location and not partition:
            return f"{PLACEHOLDER} in a path needs `partition` on the source {output.source}."
    elif partition and partition.column and not output.key and not output.mapping.stores(partition.column):
        return f"a partition is overwritten, so each row must show its own. Add {partition.column} to `columns`."
    return None


def _source_fault(model: Model, output: Output) -> str | None:
    if not output.to_table:
        needed = NeededFiles(model)
        return next(filter(None, (file_fault(needed, file) for file in _files(model, output))), None)
    for name, source in () if output.upserts else model.sources.items():
        if source.table and _table(model, source.table) == _table(model, output.to_table):
            return read_fault(name)
    return None


def _written(model: Model, output: Output) -> set[str]:
    return {_table(model, output.to_table)} if output.to_table else set(map(real_location, _files(model, output)))


def _table(model: Model, location: str) -> str:
    """A normalized name for a table and its database's URL. A run asks the database about other spellings."""
    name, _, table = location.partition(".")
    database = model.file.databases.get(name)
    return f"{(database.url or database.url_env) if database else name} {table.casefold()}"


def _files(model: Model, output: Output) -> list[str]:
    """The files that an output writes. The first time partition stands for all; a run checks each file it writes."""
    source = model.sources.get(output.source)
    partition = source.partition if source else None
    keys = (partition.values or partition.keys()[:1]) if partition else [""]
    return [file_location(model, output, key) for key in keys]


def file_location(model: Model, output: Output, key: str) -> str:
    """The path or URL of an output's file for a partition."""
    if "://" in output.location:
        return output.location.replace(PLACEHOLDER, escape_path_segment(key, r"[?#]|::"))
    # Windows would put an hour's rows, whose key has a colon, into a hidden stream of the file.
    name = escape_path_segment(key, r'[<>:"|?*]') if sys.platform == "win32" else escape_path_segment(key)
    return str(model.folder / output.location.replace(PLACEHOLDER, name))


def real_location(location: str) -> str:
    """A file's normalized location, with links resolved and letter case folded, as some file systems do."""
    return _resolved(location).casefold()


def _own_files(model: Model) -> Iterator[tuple[Path, str]]:
    yield Path(model.locator.file), "the model"
    for folder in (Path.cwd(), model.code_folder):
        yield folder / ".env", "the settings in .env"
    for function in (function for source in model.sources.values() for function in source.functions):
        if path := module_file(function, model.code_folder) or module_file(function):
            yield path, "the model's code"
    for name, database in model.file.databases.items():
        url = database.url or os.environ.get(database.url_env or "", "")
        if found := re.match(r"(?:sqlite|duckdb)[+\w]*:///([^?]+)", url):
            for file in (found[1], unquote(found[1])):
                for suffix in ("", "-wal", "-shm", "-journal", ".wal"):
                    yield Path(_resolved(str(model.folder / file)) + suffix), f"the database {name}"


def _globs(model: Model, source: Source) -> Iterator[tuple[str, str]]:
    """Each file or glob of a source, as the text before it and the pattern. A name may only look like a glob."""
    location = _LOCAL.sub("", source.location)
    folder = "" if "://" in location else f"{model.folder}/"
    location = os.path.expanduser(location)  # noqa: PTH111 (It leaves ~$a.xlsx alone.)
    if source.is_lake_table:
        location = f"{glob.escape(location.rstrip('/'))}/**"
    values = source.partition.values if source.partition and source.is_split else [""]
    keys = [glob.escape(escape_path_segment(key)) for key in values] or ["[0-9][0-9][0-9][0-9]-*"]
    for path in dict.fromkeys((location, re.sub(r"(?i)(?<=\.zip)/.+", "", location))):
        start = "" if path.startswith("/") else folder
        for key in keys:
            yield start, path.replace(PLACEHOLDER, key)
            yield start, glob.escape(path).replace(PLACEHOLDER, key)


def _real_glob(start: str, pattern: str) -> str:
    """The glob with the links resolved in the folders before its first wildcard."""
    cut = re.split(r"[*?[]", pattern)[0].rfind("/") + 1
    return f"{glob.escape(real_location(start + pattern[:cut]).rstrip('/'))}/{pattern[cut:].casefold()}"


def _matches(path: str, pattern: str) -> bool:
    if "**" in pattern:
        return fnmatchcase(path, pattern) or fnmatchcase(path, pattern.replace("**/", ""))
    return path.count("/") == pattern.count("/") and fnmatchcase(path, pattern)


def _resolved(location: str) -> str:
    path = _LOCAL.sub("", location)
    return path if "://" in path or "\0" in path else os.path.realpath(path)
