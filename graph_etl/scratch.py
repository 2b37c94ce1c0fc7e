"""Temporary folders. Those of a killed process are removed by the next one that needs a folder."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from graph_etl.errors import GraphEtlError

PREFIX = ".graph-etl-scratch-"
LOCK = ".lock"


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A private folder, in TMPDIR unless `parent` is given. It holds a lock, which dies with the process."""
    parent = parent or Path(tempfile.gettempdir())
    for other in parent.glob(f"{PREFIX}*"):
        with suppress(OSError):
            _remove_if_abandoned(other)
    with ExitStack() as stack:
        try:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=PREFIX, dir=parent)))
            # The file gets its name once it is held. A folder without one is left alone.
            if _take(stack.enter_context((draft := folder / f"{LOCK}.new").open("wb")).fileno()):
                draft.rename(folder / LOCK)
        except OSError as error:
            raise GraphEtlError(
                f"No temporary folder can be made in {parent}: {error.strerror}. Check your rights and the free space."
            ) from None
        yield folder


def _remove_if_abandoned(folder: Path) -> None:
    if sys.platform != "win32" and not folder.is_symlink() and folder.stat().st_uid == os.geteuid():
        with (folder / LOCK).open("r+b") as lock:
            if _take(lock.fileno()):
                shutil.rmtree(folder)


def _take(descriptor: int) -> bool:
    """False if another process has the lock, or this system has no locks."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
