"""A file that is replaced or rewritten while it is read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from graph_etl.errors import GraphEtlError


def changed(origin: str) -> GraphEtlError:
    """The error for such a file."""
    return GraphEtlError(f"{origin} changed while it was read. Run again once it is complete.")


@contextmanager
def unchanged(path: Path, origin: str) -> Iterator[None]:
    """Fails if the file is not the same at the end. A half-written file explains any other fault too."""
    before = _version(path)
    try:
        yield
    except Exception:
        if _version(path) == before:
            raise
        raise changed(origin) from None
    if _version(path) != before:
        raise changed(origin)


def _version(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except FileNotFoundError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns
