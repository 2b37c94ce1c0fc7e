"""The download cache: its folder, the file lock on a folder, and the progress bar of a download."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from graph_etl.errors import GraphEtlError

# The holder may be downloading 400 MB on a slow line.
LOCK_SECONDS = 3600
DOWNLOAD_AGAIN = (
    "Check the network, HTTPS_PROXY and free disk space, then run the command again. Finished downloads are kept."
)


def cache_folder() -> Path:
    """The user's download cache; GRAPH_ETL_CACHE names another."""
    chosen = os.environ.get("GRAPH_ETL_CACHE")
    return Path(chosen).expanduser().resolve() if chosen else user_cache_path("graph-etl")


@contextmanager
def locked(folder: Path, mode: int = 0o777) -> Iterator[None]:
    """Make the folder and keep other processes out of it. A killed holder leaves no lock behind."""
    lock = FileLock(folder / ".lock", timeout=LOCK_SECONDS)
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise GraphEtlError(
            f"{folder}: another graph-etl command has held this folder for an hour. End it and try again."
        ) from None
    except OSError as error:
        raise GraphEtlError(
            f"{folder}: cannot write here ({error.strerror}). "
            "Point GRAPH_ETL_CACHE (downloads) or GRAPH_ETL_HOME (the database) at a folder of your own."
        ) from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def download_bar(what: str, total_bytes: int) -> Iterator[Callable[[int], None]]:
    """Show a bar on standard error, and give the function that advances it by some bytes."""
    from rich import console, progress  # Slow to import, and seldom needed.

    stderr = console.Console(stderr=True)
    if not stderr.is_terminal:
        # A log gets no bar, so say why nothing seems to happen.
        stderr.print(f"Downloading {what} ({total_bytes / 1e6:.0f} MB, once)...", highlight=False)
    columns = ("{task.description}", progress.BarColumn(), progress.DownloadColumn(), progress.TimeElapsedColumn())
    with progress.Progress(*columns, console=stderr, redirect_stdout=False, disable=not stderr.is_terminal) as bar:
        task = bar.add_task(f"Downloading {what}", total=total_bytes)
        yield lambda size: bar.advance(task, size)
