"""Reads a JSON API page by page. The read fails where it is unclear whether all pages were seen."""

import re
from collections.abc import Generator, Iterator
from itertools import count
from typing import Any

import httpx

from graph_etl.errors import GraphEtlError
from graph_etl.model.http import Http, Pages
from graph_etl.sources.http.client import Api, Reply, secret_headers
from graph_etl.sources.json_values import ABSENT, lookup, rows_at
from graph_etl.sources.limits import BATCH_ROWS
from graph_etl.sources.reader import Reader, Rows, SourceNotFound, numbered
from graph_etl.sources.records import from_objects
from graph_etl.sources.urls import escape_segment, redact_url
from graph_etl.values.source_types import text_of

MOST_EMPTY_PAGES = 1000
_NEXT_KEY = re.compile(r"(@odata\.)?next[_-]?(page|link|cursor)?[_-]?(token|ur[il])?", re.IGNORECASE)
Page = list[dict[str, Any]]


class HttpReader(Reader):
    """The `http` source."""

    has_header = False

    def header(self) -> None:
        assert self.source.http
        secret_headers(self.source.http)

    def read(self) -> Generator[Rows]:
        settings = self.source.http
        assert settings
        text = self.request.with_partition(settings.url, escape_segment)
        try:
            url = httpx.URL(text)
        except httpx.InvalidURL:
            cause = "this is no valid URL. Percent-encode special characters in a password."
            raise self.request.error((*self.request.place, "http"), cause) from None
        held: Page = []
        first = 1
        with httpx.Client() as client:
            for page in _Pager(Api(client, settings, url), settings, url).pages():
                held += page
                if len(held) >= BATCH_ROWS // 2:
                    yield from_objects(self.source, redact_url(text), held, numbered(first, len(held)))
                    first, held = first + len(held), []
        yield from_objects(self.source, redact_url(text), held, numbered(first, len(held)))


class _Pager:
    def __init__(self, api: Api, settings: Http, url: httpx.URL) -> None:
        self._api, self._settings, self._url = api, settings, url
        self._origin = redact_url(str(url))

    def pages(self) -> Iterator[Page]:
        pages = self._settings.pages
        return self._counted(pages) if pages and not pages.next else self._linked(pages or Pages.model_construct())

    def _rows(self, reply: Reply) -> Page:
        return [] if reply.document is None else rows_at(reply.document, self._settings.records, self._origin)

    def _counted(self, pages: Pages) -> Iterator[Page]:
        """Page by number or offset. Past their end, APIs give an empty page, status 404, or the last page again."""
        parameter = str(pages.number or pages.offset)
        position = int(bool(pages.number)) if pages.start is None else pages.start
        seen: dict[int, int] = {}
        for number in count(1):
            try:
                rows = self._rows(self._api.get(self._url.copy_set_param(parameter, position)))
            except SourceNotFound:
                if number == 1:
                    raise
                return
            earlier = seen.setdefault(hash(repr(rows)), number)
            if not rows or 1 < earlier == number - 1:
                return
            if earlier < number:
                raise GraphEtlError(
                    f"{self._origin} gave page {earlier} again as page {number}, so it may ignore {parameter!r}. "
                    "Check `pages` and its `start`."
                )
            yield rows
            position += 1 if pages.number else len(rows)

    def _linked(self, pages: Pages) -> Iterator[Page]:
        url, seen, empty = self._url, {hash(self._url)}, 0
        reply = self._api.get(url)
        for number in count(2):
            yield (rows := self._rows(reply))
            if not (token := self._token(reply, pages)):
                return
            try:
                url = self._url.copy_set_param(pages.cursor, token) if pages.cursor else reply.url.join(token)
                if hash(url) in seen and not rows:  # A feed that has nothing new hands back the same cursor.
                    return
                empty = 0 if rows else empty + 1
                if hash(url) in seen or empty > MOST_EMPTY_PAGES:
                    raise GraphEtlError(f"The pages of {self._origin} never end, as of page {number}. Check `pages`.")
                seen.add(hash(url))
                reply = self._api.get(url)
            except (SourceNotFound, httpx.InvalidURL) as error:
                message = error if isinstance(error, SourceNotFound) else "its link is no URL."
                raise GraphEtlError(f"Page {number} of {self._origin} is missing: {message} Check `pages`.") from None

    def _token(self, reply: Reply, pages: Pages) -> str | None:
        """The next page's link or cursor."""
        token = lookup(reply.document, pages.next) if pages.next else reply.link or ABSENT
        if token is ABSENT and (path := _next_path(reply.document)):
            raise GraphEtlError(f"{self._origin} names a further page at {path}. Set `pages` with `next: {path}`.")
        if isinstance(token, dict | list) or token is True:
            raise GraphEtlError(f"{self._origin} has no link or cursor at {pages.next}. Check `pages`.")
        return None if token is ABSENT or token is None or token is False else text_of(token)


def _next_path(document: Any, levels: int = 3) -> str | None:
    """The path of a key that seems to name a reply's next page."""
    for key, value in document.items() if isinstance(document, dict) and levels else ():
        if _NEXT_KEY.fullmatch(key) and value:
            return str(key)
        if rest := _next_path(value, levels - 1):
            return f"{key}.{rest}"
    return None
