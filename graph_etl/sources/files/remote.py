"""Files behind a URL. Each is fetched in one request, so that what is read is one version of it."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import fsspec

from graph_etl.errors import GraphEtlError
from graph_etl.sources.changes import changed
from graph_etl.sources.reader import NothingThere
from graph_etl.sources.urls import is_web, public, scrubbed

SILENT_SECONDS = 60


class Remote(NamedTuple):
    """A file at a URL, or the one at `path` among those that the URL matches. `name` holds no secret."""

    name: str
    url: str
    path: str | None = None


def expand(url: str) -> list[Remote]:
    """The files that a URL names, in name order. The web has no listings, and so no globs."""
    if is_web(url) or not glob.has_magic(public(url)):
        return [Remote(public(url), url)]
    with _explained(url):
        system, pattern = fsspec.core.url_to_fs(url, skip_instance_cache=True)
        paths = sorted(path for path, about in system.glob(pattern, detail=True).items() if about["type"] == "file")
    if not paths:
        raise NothingThere(f"No file matches {public(url)}.")
    return [Remote(public(system.unstrip_protocol(path.lstrip("/"))), url, path) for path in paths]


def download(file: Remote, target: str) -> None:
    """Copy a file to a local path."""
    with _explained(file.url):
        if is_web(file.url):
            _web().get_file(quote(file.url, safe="%/:?#[]@!$&'()*+,;="), target)
            return
        system, path = fsspec.core.url_to_fs(file.url, skip_instance_cache=True, use_listings_cache=False)
        size = system.size(path := file.path or path)
        system.get_file(path, target)
        if not size == system.size(path) == Path(target).stat().st_size:
            raise changed(file.name)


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
        raise NothingThere(f"There is no file at {public(url)}.") from None
    except Exception as error:  # Each file system has its own.
        said = scrubbed(str(error), url) or type(error).__name__
        raise GraphEtlError(f"{public(url)} cannot be read: {said}") from None
