"""The files that a model needs, which no output may replace."""

import glob
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote

from graph_etl.model.code import module_file
from graph_etl.model.model import Model
from graph_etl.model.outputs import Output
from graph_etl.model.slices import PLACEHOLDER, Partition
from graph_etl.model.sources import FILE_KINDS, Source
from graph_etl.safe_names import one_name

_LOCAL = re.compile("^(file|local)://")


def file_location(model: Model, output: Output, key: str) -> str:
    """The path or URL of an output's file for a partition."""
    if "://" in output.location:
        return output.location.replace(PLACEHOLDER, one_name(key, r"[?#]|::"))
    return str(model.folder / output.location.replace(PLACEHOLDER, one_name(key)))


def real_location(location: str) -> str:
    """The same text for one file, whichever links lead to it. Letter case is dropped, as some file systems do."""
    return _resolved(location).casefold()


class NeededFiles:
    """The files of a model's sources, databases, code and settings. `list_folders` follows links that globs match."""

    def __init__(self, model: Model, *, list_folders: bool = False) -> None:
        self._files = {real_location(str(path)): use for path, use in _own_files(model)}
        self._globs = {_real_glob(f"{model.code_folder}/", "**/*.py"): "the model's code"}  # A module may import any.
        for name, source in model.sources.items():
            use = f"rows that the source {name} reads"
            for start, pattern in dict.fromkeys(_globs(model, source) if source.kind in FILE_KINDS else ()):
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
        return self._files.get(real) or next((use for each, use in self._globs.items() if _matches(real, each)), None)


def _own_files(model: Model) -> Iterator[tuple[Path, str]]:
    yield Path(model.locator.file), "the model"
    for folder in (Path.cwd(), model.code_folder):
        yield folder / ".env", "the settings in .env"
    for function in (each for source in model.sources.values() for each in source.functions):
        if path := module_file(function, model.code_folder) or module_file(function):
            yield path, "the model's code"
    for name, database in model.file.databases.items():
        url = database.url or os.environ.get(database.url_env or "", "")
        if found := re.match(r"(?:sqlite|duckdb)[+\w]*:///([^?]+)", url):
            for file in (found[1], unquote(found[1])):
                for suffix in ("", "-wal", "-shm", "-journal"):
                    yield Path(_resolved(str(model.folder / file)) + suffix), f"the database {name}"


def _globs(model: Model, source: Source) -> Iterator[tuple[str, str]]:
    """Each file or glob of a source, as the text before it and the pattern. A name may only look like a glob."""
    location = _LOCAL.sub("", source.location)
    folder = "" if "://" in location else f"{model.folder}/"
    location = os.path.expanduser(location)  # noqa: PTH111 (It leaves ~$a.xlsx alone.)
    for each in dict.fromkeys((location, re.sub(r"(?i)(?<=\.zip)/.+", "", location))):
        start = "" if each.startswith("/") else folder
        for key in _key_patterns(source.partition if source.is_split else None):
            yield start, each.replace(PLACEHOLDER, key)
            yield start, glob.escape(each).replace(PLACEHOLDER, key)


def _key_patterns(partition: Partition | None) -> list[str]:
    if not partition:
        return [""]
    return [glob.escape(one_name(key)) for key in partition.values] or ["[0-9][0-9][0-9][0-9]-*"]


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
