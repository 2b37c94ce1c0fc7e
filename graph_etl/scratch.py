"""Temporary folders. A killed process's folders are removed by the next process that needs one."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from graph_etl.errors import GraphEtlError

PREFIX = ".graph-etl-scratch-"
LOCK = ".lock"


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yield a private folder in `parent` or TMPDIR. A file lock marks the folder as in use while the process lives."""
    parent = parent or Path(tempfile.gettempdir())
    for other in parent.glob(f"{PREFIX}*"):
        with suppress(OSError):  # Also filelock's Timeout, if the folder is in use.
            _remove_if_abandoned(other)
    with ExitStack() as stack:
        try:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=PREFIX, dir=parent)))
        except OSError as error:
            raise GraphEtlError(
                f"No temporary folder can be made in {parent}: {error.strerror}. Check your rights and the free space."
            ) from None
        with suppress(OSError):  # A file system may have no locks. A folder without the file is left alone.
            stack.enter_context(FileLock(draft := folder / f"{LOCK}.new", thread_local=False))
            draft.rename(folder / LOCK)  # Only now that it is held, so that no other process takes it first.
        yield folder


def _remove_if_abandoned(folder: Path) -> None:
    is_ours = sys.platform != "win32" and not folder.is_symlink() and folder.stat().st_uid == os.geteuid()
    if is_ours and (folder / LOCK).exists():
        with FileLock(folder / LOCK, blocking=False):
            shutil.rmtree(folder)
