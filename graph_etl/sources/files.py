"""Paths, globs and URLs as open binary streams."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import fsspec

from graph_etl.errors import GraphEtlError, nearest
from graph_etl.sources.reader import NothingThere


@dataclass(frozen=True)
class File:
    """One file of a source. `origin` is its name in messages."""

    origin: str
    opener: fsspec.core.OpenFile

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """The file's bytes, decompressed if its name says so."""
        try:
            with self.opener as stream:
                yield stream
        except (OSError, EOFError) as error:
            raise GraphEtlError(f"{self.origin} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def find_files(location: str, folder: Path) -> list[File]:
    """The files that a path or glob names, in name order. Relative paths start at `folder`."""
    path = folder / Path(location).expanduser()
    anchor, pattern = (
        (Path(path.anchor), path.relative_to(path.anchor)) if Path(location).is_absolute() else (folder, Path(location))
    )
    paths = [path] if path.is_file() else sorted(each for each in anchor.glob(str(pattern)) if each.is_file())
    if not paths:
        siblings = [each.name for each in path.parent.iterdir()] if path.parent.is_dir() else []
        raise NothingThere(f"No file matches {location!r} in {folder}. {nearest(path.name, siblings)}")
    local = fsspec.filesystem("file")
    return [
        File(os.path.relpath(each, folder), fsspec.core.OpenFile(local, str(each), compression="infer"))
        for each in paths
    ]
