"""Decompresses files, with a limit on how far they may expand."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import IO, Any

import pyarrow as pa

from graph_etl.errors import GraphEtlError, nearest
from graph_etl.sources.limits import check_expansion
from graph_etl.sources.reader import SourceNotFound

READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda packed: pa.CompressedInputStream(packed, "zstd"),
    ".zstd": lambda packed: pa.CompressedInputStream(packed, "zstd"),
}


def unpacked(packed: IO[bytes], suffix: str, member: str | None, origin: str) -> IO[bytes]:
    """Decompress a stream if its suffix names a compression. `member` picks a file of a zip archive."""
    if suffix == ".zip":
        return io.BufferedReader(_Limited(_member(zipfile.ZipFile(packed), member, origin), packed, origin))
    if suffix not in _OPENERS:
        return packed
    if not packed.read(1):  # gzip and zstd would take this for a file with no rows.
        raise EOFError("it has no bytes, so it was cut short")
    packed.seek(0)
    return io.BufferedReader(_Limited(_OPENERS[suffix](packed), packed, origin))


def _member(archive: zipfile.ZipFile, wanted: str | None, origin: str) -> IO[bytes]:
    # macOS adds a hidden twin of each file.
    names = [info.filename for info in archive.infolist() if not info.is_dir()]
    names = [name for name in names if not PurePosixPath(name).name.startswith(".")]
    if wanted and wanted not in names:
        raise SourceNotFound(f"There is no {origin}. {nearest(wanted, names)}")
    if not wanted and len(names) != 1:
        example = f"{origin}/{names[0] if names else 'name'}"
        raise GraphEtlError(f"{origin} holds {len(names)} files. Name one of a local archive like this: {example}")
    try:
        return archive.open(wanted or names[0])
    except RuntimeError:
        raise GraphEtlError(f"{origin} is encrypted, or packed by an unusual method. Unzip it first.") from None


class _Limited(io.RawIOBase):
    def __init__(self, stream: Any, packed: IO[bytes], origin: str) -> None:
        self._stream, self._packed, self._origin = stream, packed, origin
        self._start, self._given = packed.tell(), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self._stream.readinto(buffer)
        self._given += size
        check_expansion(self._packed.tell() - self._start, self._given, self._origin)
        return size
