"""Finds a source's files from its path, glob or URL, and opens them."""

import glob
import io
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any, NamedTuple, TextIO
from urllib.parse import quote

import fsspec

from graph_etl.errors import GraphEtlError, nearest
from graph_etl.model.model import Model
from graph_etl.safe_names import digest, escape_path_segment, relative_path
from graph_etl.scratch import scratch_folder
from graph_etl.sources.changes import changed_error, fail_if_changed
from graph_etl.sources.files.unpack import READ_ERRORS, unpacked
from graph_etl.sources.reader import Request, SourceNotFound, WrongEncoding
from graph_etl.sources.urls import escape_segment, is_url, is_web, redact_message, redact_url

SILENT_SECONDS = 60


class RemoteFile(NamedTuple):
    """A file at a URL, or the one at `path` among those that the URL matches. `name` holds no secret."""

    name: str
    url: str
    path: str | None = None


@dataclass(frozen=True)
class SourceFile:
    """One file of a source. `origin` is its name in messages, and `member` its name in a zip archive."""

    origin: str
    location: Path | RemoteFile
    member: str | None = None

    @contextmanager
    def open(self, *, seekable: bool = False) -> Iterator[IO[bytes]]:
        """The file's bytes, decompressed if its name says so."""
        suffix = Path(self.location.name).suffix.lower()
        try:
            with ExitStack() as stack:
                path = stack.enter_context(self._local())
                stream = unpacked(stack.enter_context(path.open("rb")), suffix, self.member, self.origin)
                if seekable and not stream.seekable():
                    shutil.copyfileobj(stream, copy := stack.enter_context(tempfile.TemporaryFile()))
                    (stream := copy).seek(0)
                yield stream
        except READ_ERRORS as error:
            raise GraphEtlError(f"{self.origin} cannot be read: {getattr(error, 'strerror', None) or error}.") from None

    @contextmanager
    def text(self, encoding: str | None) -> Iterator[TextIO]:
        """The file's text. Bytes that do not decode become surrogates, so that `utf8` can name their line."""
        with self.open() as stream:
            assert isinstance(stream, io.BufferedReader)
            encoding = encoding or json.detect_encoding(stream.peek(4)[:4])
            text = io.TextIOWrapper(stream, encoding, "surrogateescape", newline="")
            try:
                yield text
            except UnicodeError:
                raise WrongEncoding(f"{self.origin} is not {encoding} text. Set `encoding`.") from None

    @contextmanager
    def _local(self) -> Iterator[Path]:
        if isinstance(self.location, RemoteFile):
            with scratch_folder() as folder:
                download(self.location, f"{folder}/file")
                yield Path(folder, "file")
        elif self.location.is_fifo() or self.location.is_char_device():  # Opening one may wait for ever.
            raise GraphEtlError(f"{self.origin} is a pipe or a device, which can be read only once. Save it to a file.")
        else:
            with fail_if_changed(self.location, self.origin):
                yield self.location


def find_files(request: Request) -> list[SourceFile]:
    """The files that a source names, in name order."""
    location = request.source.location
    if is_url(location):
        remotes = find_remote_files(
            request.with_partition(location, escape_segment if is_web(location) else _one_pattern)
        )
        return [SourceFile(remote.name, remote) for remote in remotes]
    folder, location = request.folder, os.path.expanduser(location)  # noqa: PTH111 (It leaves ~$a.xlsx alone.)
    member = None
    if (inside := re.fullmatch(r"(?i)(.+\.zip)/(.+)", location)) and not (folder / inside[1]).is_dir():
        location, member = inside[1], request.with_partition(inside[2], escape_path_segment)
    name = request.with_partition(location, escape_path_segment)
    paths = [folder / name] if os.path.isfile(folder / name) else _matching(request, location)  # noqa: PTH113
    if not paths:
        raise _nothing(name, folder)
    return [SourceFile(relative_path(path, folder) + f"/{member}" * bool(member), path, member) for path in paths]


def folder_holding(files: Sequence[SourceFile], marks: Iterable[str]) -> tuple[SourceFile, str] | None:
    """A file whose table's folder holds a match of one of the globs `marks`, with that glob."""
    location = files[0].location
    url = "file://" if isinstance(location, Path) else location.url
    if is_web(url):  # HTTP has no listings.
        return None
    with _explained(url):
        system, path = fsspec.core.url_to_fs(url, skip_instance_cache=True)
        folders: dict[PurePosixPath, SourceFile] = {}
        for file in reversed(files):
            place = file.location.resolve() if isinstance(file.location, Path) else file.location.path or path
            folders |= dict.fromkeys(_table_folders(PurePosixPath(place)), file)
        for (folder, file), mark in product(folders.items(), marks):
            with suppress(OSError):  # The right to read a file need not include the folders above it.
                if folder.name and system.glob(f"{glob.escape(str(folder))}/{mark}"):
                    return file, mark
    return None


def _table_folders(file: PurePosixPath) -> Iterator[PurePosixPath]:
    """A file's folder, and those above it for as long as their names are those of a table's inner folders."""
    for folder in file.parents:
        yield folder
        if not re.fullmatch(r".+=.*|\w\w|\d+|data|_delta_log|_change_data", folder.name):
            return


def utf8(text: str, origin: str, first_line: int, encoding: str | None) -> bytes:
    """Encode text from `SourceFile.text` as UTF-8, or raise with the line of the first byte that did not decode."""
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise WrongEncoding(
            f"{origin}:{first_line + count_lines(text[: error.start])}: the byte "
            f"0x{ord(text[error.start]) & 0xFF:02X} is not {encoding or 'UTF-8'}. Save the file as UTF-8, or set the "
            "source's `encoding`: Excel on Windows mostly writes cp1252."
        ) from None


def count_lines(text: str) -> int:
    """The number of line breaks, of whichever kind."""
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def path_hint(path: Path) -> str:
    """Advice for a path or a glob that matches nothing."""
    if siblings := glob.glob("*", root_dir=path.parent):  # noqa: PTH207
        return nearest(path.name, siblings)
    if glob.has_magic(str(path.parent)):
        return "Check the pattern."
    state = "is empty" if os.path.isdir(path.parent) else "does not exist"  # noqa: PTH112
    return f"Check the path: the folder {path.parent.absolute()} {state}."


def local_matches(pattern: str, folder: Path | None = None) -> list[str]:
    """The paths that a glob matches on this machine, in name order, less those that it passes over."""
    names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
    return sorted(_without_leftovers(names, pattern))


def _without_leftovers(paths: Iterable[str], pattern: str) -> Iterator[str]:
    """Pass over what is hidden, workbooks' lock files and Spark's uncommitted output, unless the glob spells them."""

    def leftovers(path: str) -> list[str]:
        return [name for name in PurePath(path).parts if name.startswith((".", "~$")) or name == "_temporary"]

    spelled = leftovers(pattern)
    for path in paths:
        if all(any(fnmatchcase(name, one) for one in spelled) for name in leftovers(path)):
            yield path


def _matching(request: Request, location: str) -> list[Path]:
    names = local_matches(request.with_partition(location, _one_pattern), request.folder)
    return [path for path in sorted({request.folder / name for name in names}) if not path.is_dir()]


def _nothing(name: str, folder: Path) -> GraphEtlError:
    path = folder / name
    if os.path.isdir(path):  # noqa: PTH112 (Path's own raises for a name that is too long.)
        return GraphEtlError(f"{name} is a folder. Name its files, such as {name.rstrip('/')}/*.")
    return SourceNotFound(f"No file matches {name!r} in {folder}. {path_hint(path)}")


def _one_pattern(key: str) -> str:
    return glob.escape(escape_path_segment(key))


def file_fingerprints(model: Model, name: str) -> dict[str | None, str]:
    """A hash of the names, sizes and times of a source's local files, by partition if each partition has a path."""
    request, source = Request.of(model, name), model.sources[name]
    fingerprints: dict[str | None, str] = {}
    for key in source.partition.keys() if source.partition and source.is_split else [None]:
        with suppress(SourceNotFound, FileNotFoundError):
            files = find_files(replace(request, partition=key))
            states = ((file.origin, file.location.stat()) for file in files if isinstance(file.location, Path))
            fingerprints[key] = digest(
                repr([(origin, state.st_size, state.st_mtime_ns) for origin, state in states]), 16
            )
    return fingerprints


def find_remote_files(url: str) -> list[RemoteFile]:
    """The files that a URL names, in name order. HTTP has no listings, so its URLs are never globs."""
    if is_web(url) or not glob.has_magic(redact_url(url)):
        return [RemoteFile(redact_url(url), url)]
    with _explained(url):
        system, pattern = fsspec.core.url_to_fs(url, skip_instance_cache=True)
        files = [path for path, about in system.glob(pattern, detail=True).items() if about["type"] == "file"]
    paths = sorted(_without_leftovers(files, pattern))
    if not paths:
        raise SourceNotFound(f"No file matches {redact_url(url)}.")
    return [RemoteFile(redact_url(system.unstrip_protocol(path.lstrip("/"))), url, path) for path in paths]


def download(file: RemoteFile, target: str) -> None:
    """Copy a remote file to a local path in one request, so that the copy is one version of the file."""
    with _explained(file.url):
        if is_web(file.url):
            _web().get_file(quote(file.url, safe="%/:?#[]@!$&'()*+,;="), target)
            return
        system, path = fsspec.core.url_to_fs(file.url, skip_instance_cache=True, use_listings_cache=False)
        size = system.size(path := file.path or path)
        system.get_file(path, target)
        if not size == system.size(path) == Path(target).stat().st_size:
            raise changed_error(file.name)


def _web() -> Any:
    import aiohttp  # It is slow to import, and other file systems do without it.

    timeout = aiohttp.ClientTimeout(total=None, sock_connect=SILENT_SECONDS, sock_read=SILENT_SECONDS)
    # `encoded` leaves the URL as it is, which a signed one needs.
    return fsspec.filesystem("http", encoded=True, client_kwargs={"timeout": timeout, "trust_env": True})


@contextmanager
def _explained(url: str) -> Iterator[None]:
    try:
        yield
    except GraphEtlError:
        raise
    except FileNotFoundError:
        raise SourceNotFound(f"There is no file at {redact_url(url)}.") from None
    except Exception as error:  # Each file system has its own exceptions.
        message = redact_message(str(error), url) or type(error).__name__
        raise GraphEtlError(f"{redact_url(url)} cannot be read: {message}") from None
