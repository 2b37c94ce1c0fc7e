"""Where downloads are kept, and how processes take turns at a folder."""

import os
from collections.abc import Iterator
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
