"""Files behind a URL. Each is fetched in one request, so that what is read is one version of it."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import fsspec

from graph_etl.errors import GraphEtlError
from graph_etl.sources.reader import NothingThere
from graph_etl.sources.urls import is_web, public, scrubbed

SILENT_SECONDS = 60


def expand(url: str) -> list[str]:
    """The URLs that a glob matches, in name order. The web has no listings, so there `?` and `*` are literal."""
    if is_web(url) or not glob.has_magic(public(url)):
        return [url]
    with _explained(url):
        system, pattern = fsspec.core.url_to_fs(url, skip_instance_cache=True)
        paths = sorted(path for path, about in system.glob(pattern, detail=True).items() if about["type"] == "file")
    if not paths:
        raise NothingThere(f"No file matches {public(url)}.")
    # A file system's paths leave out the host and the user, which stand before the part that both share.
    fixed = pattern[: min(pattern.index(mark) for mark in "*?[" if mark in pattern)]
    start = url[: min(url.index(mark, url.index(fixed.lstrip("/"))) for mark in "*?[" if mark in pattern)]
    return [start + path.removeprefix(fixed) for path in paths]


def download(url: str, target: str) -> None:
    """Copy a file to a local path."""
    with _explained(url):
        if is_web(url):
            _web().get_file(quote(url, safe="%/:?#[]@!$&'()*+,;="), target)
            return
        system, path = fsspec.core.url_to_fs(url, skip_instance_cache=True, use_listings_cache=False)
        size = system.size(path)
        system.get_file(path, target)
        if not size == system.size(path) == fsspec.filesystem("file").size(target):
            raise GraphEtlError(f"{public(url)} changed while it was read. Run again once it is complete.")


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
