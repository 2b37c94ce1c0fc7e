"""Detects a file that is replaced or rewritten while it is read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from graph_etl.errors import GraphEtlError


def changed_error(origin: str) -> GraphEtlError:
    """The error for a file that changed while it was read."""
    return GraphEtlError(f"{origin} changed while it was read. Run again once it is complete.")


@contextmanager
def fail_if_changed(path: Path, origin: str) -> Iterator[None]:
    """Fail if the file changes within the block. That replaces any other error, which a half-written file explains."""
    before = _version(path)
    try:
        yield
    except Exception:
        if _version(path) == before:
            raise
        raise changed_error(origin) from None
    if _version(path) != before:
        raise changed_error(origin)


def _version(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except FileNotFoundError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns
