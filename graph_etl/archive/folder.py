"""A folder or fsspec URL that an export is written to or read from."""

import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

import fsspec
from fsspec.implementations.local import LocalFileSystem, make_path_posix

from graph_etl.archive import manifest
from graph_etl.archive.manifest import Manifest
from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.graph.lock import wait_while
from graph_etl.sources import urls
from graph_etl.sources.files.folders import make_folder

BLOCK_BYTES = 4 * 2**20


class Folder:
    """A folder's files, by relative path. Errors name the place, but no password or token in its URL."""

    def __init__(self, files: fsspec.AbstractFileSystem, root: str, location: str) -> None:
        self.files, self._root, self._location = files, root.rstrip("/"), location
        self.is_local = isinstance(files, LocalFileSystem)
        self.shown = self._root if self.is_local else urls.redact_url(location).rstrip("/")

    @classmethod
    def at(cls, location: str) -> Folder:
        """The folder at a path or URL. Some file systems connect at once."""
        if "://" not in location:  # In a mere path, fsspec would take :: for a chain of file systems.
            return cls(LocalFileSystem(), make_path_posix(location), location)
        shown = urls.redact_url(location)
        try:
            files, root = fsspec.core.url_to_fs(location)
        except (ValueError, TypeError, ImportError) as error:
            raise UsageError(f"{shown} cannot be used: {_cause(error, location)}. Give a folder or a URL.") from None
        except Exception as error:  # Each file system has exceptions of its own.
            raise GraphEtlError(
                f"{shown} cannot be opened: {_cause(error, location)}. Check the URL and its server."
            ) from None
        return cls(files, root, location)

    @classmethod
    def around(cls, location: str) -> tuple[Folder, str]:
        """The folder that holds a file, and the file's name."""
        if "://" not in location:
            return cls.at(str(Path(location).parent)), Path(location).name
        # The name is looked for in what is public, since a password may hold / and ?.
        name = urls.redact_url(location).partition("://")[2].partition("/")[2].rpartition("/")[2]
        return cls.at(re.sub(rf"/{re.escape(name)}(?=[?#]|$)", "/", location, count=1)), name

    def path(self, name: str) -> str:
        """A file's path for the file system."""
        return f"{self._root}/{name}"

    def place(self, name: str) -> str:
        """A file's path for users."""
        return f"{self.shown}/{name}"

    def listing(self, name: str = "") -> list[str]:
        """The relative paths of the entries of this folder, or of a subfolder."""
        self.files.invalidate_cache()
        if not self.files.isdir(self.path(name)):
            return []
        found = (entry.rstrip("/").rpartition("/")[2] for entry in self.files.ls(self.path(name), detail=False))
        return [f"{name}/{entry}".lstrip("/") for entry in found]

    def manifest(self, name: str = manifest.NAME) -> Manifest | None:
        """The manifest of the export in this folder, if there is one."""
        self.files.invalidate_cache()
        if not self.files.exists(self.path(name)):
            return None
        return Manifest.parse(self.files.cat_file(self.path(name)), self.place(name))

    def open(self, name: str, mode: str = "rb") -> BinaryIO:
        """A binary stream, for a `with` statement."""
        return cast("BinaryIO", self.files.open(self.path(name), mode))

    def write(self, name: str, blocks: Iterable[bytes]) -> tuple[int, str]:
        """Write a file, and give its size and checksum."""
        self._make_folder_of(name)
        size, checksum = 0, hashlib.sha256()
        with self.open(name, "wb") as stream:
            for block in blocks:
                stream.write(block)
                checksum.update(block)
                size += len(block)
        return size, checksum.hexdigest()

    def move(self, name: str, new_name: str) -> None:
        """Rename a file."""
        self._make_folder_of(new_name)
        self.files.mv(self.path(name), self.path(new_name))

    def remove(self, name: str) -> None:
        """Remove a file or a whole folder, if it is there."""
        if self.files.exists(self.path(name)):
            self.files.rm(self.path(name), recursive=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder and lock it against other exports, where the system can lock a folder."""
        self._make_folder_of("")
        if not self.is_local or sys.platform == "win32":
            yield
            return
        import fcntl

        def other_export() -> str | None:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return None
            return f"Another export is still writing to {self.shown}"

        descriptor = os.open(self.path(""), os.O_RDONLY)
        try:
            wait_while(other_export)
            yield
        finally:
            os.close(descriptor)

    @contextmanager
    def explained(self, verb: str) -> Iterator[None]:
        """Turn the file system's exceptions into a `GraphEtlError` that names the folder."""
        try:
            yield
        except GraphEtlError:
            raise
        except Exception as error:
            if self.is_local and not isinstance(error, OSError):
                raise
            raise GraphEtlError(
                f"{self.shown} cannot be {verb}: {_cause(error, self._location)}. "
                "Check the place, your rights and the free space."
            ) from None

    def _make_folder_of(self, name: str) -> None:
        folder = self.path(name).rpartition("/")[0]
        for ancestor in (Path(folder), *Path(folder).parents) if self.is_local else ():
            if ancestor.is_file():
                raise UsageError(
                    f"{ancestor} is a file, and a folder is needed there. Name a folder, or move the file."
                )
        make_folder(self.files, folder)


def _cause(error: Exception, location: str) -> str:
    text = (str(error) or type(error).__name__).rstrip(".")
    return urls.redact_message(text, location) if "://" in location else text


def blocks_of(stream: BinaryIO) -> Iterator[bytes]:
    """The rest of a stream, in blocks."""
    return iter(lambda: stream.read(BLOCK_BYTES), b"")
