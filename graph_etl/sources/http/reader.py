"""Reads a JSON API page by page. The read fails where it is unclear whether all pages were seen."""

from collections.abc import Container, Generator, Iterator
from functools import partial
from itertools import count
from typing import Any

import httpx

from graph_etl.errors import GraphEtlError
from graph_etl.model.http import Http, Pages
from graph_etl.sources.http.client import Api, BadRequest, Reply, secret_headers
from graph_etl.sources.http.paging import Envelope, Progress, Sign
from graph_etl.sources.json_values import ABSENT, lookup, rows_at
from graph_etl.sources.limits import BATCH_ROWS
from graph_etl.sources.reader import Reader, Rows, SourceNotFound, numbered
from graph_etl.sources.records import from_objects
from graph_etl.sources.urls import escape_segment, redact_url
from graph_etl.values.source_types import text_of

MOST_EMPTY_PAGES = 1000
_READ_LESS = "If the API caps its results, ask for fewer at a time, with {partition} in the URL."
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
        as_rows = partial(
            from_objects,
            self.source,
            redact_url(text),
            keeps_nested=self.request.keeps_nested,
            wanted=self.request.columns,
        )
        with httpx.Client() as client:
            for page in _Pager(Api(client, settings, url), settings, url).pages():
                held += page
                if len(held) >= BATCH_ROWS // 2:
                    yield as_rows(held, numbered(first, len(held)))
                    first, held = first + len(held), []
        yield as_rows(held, numbered(first, len(held)))


class _Pager:
    def __init__(self, api: Api, settings: Http, url: httpx.URL) -> None:
        self._api, self._settings, self._url = api, settings, url
        self._origin = redact_url(str(url))
        self._read = Progress(0, 0)
        self._first: Envelope | None = None

    def pages(self) -> Iterator[Page]:
        pages = self._settings.pages
        return self._counted(pages) if pages and not pages.next else self._linked(pages or Pages.model_construct())

    def _rows(self, reply: Reply) -> Page:
        return [] if reply.document is None else rows_at(reply.document, self._settings.records, self._origin)

    def _take(self, reply: Reply, rows: Page) -> Envelope:
        """Count a page as read, and give what it says about the others."""
        envelope = Envelope(reply, self._settings.records, len(rows))
        self._first = self._first or envelope
        self._read = Progress(self._read.pages + 1, self._read.rows + len(rows))
        if envelope.is_incomplete():
            self._refuse(Sign("says that its results are incomplete", "Run again, or narrow the query."))
        self._refuse(envelope.failure())
        return envelope

    def _counted(self, pages: Pages) -> Iterator[Page]:
        """Page by number or offset. Past their end, APIs give an empty page, an error, or the last page again."""
        parameter = str(pages.number or pages.offset)
        position = int(bool(pages.number)) if pages.start is None else pages.start
        seen: dict[int, int] = {}
        first: Page = []
        last: Envelope | None = None
        for number in count(1):
            if not (reply := self._page_after(last, self._url.copy_set_param(parameter, position))):
                break
            rows = self._rows(reply)
            earlier = seen.setdefault(hash(repr(rows)), number)
            if 1 < earlier == number - 1:
                break
            if earlier < number:
                raise GraphEtlError(
                    f"{self._origin} gave page {earlier} again as page {number}, so it may ignore {parameter!r}. "
                    "Check `pages` and its `start`."
                )
            last = self._take(reply, rows)
            if not rows:
                break
            first = first or rows
            yield rows
            position += 1 if pages.number else len(rows)
        assert last
        if pages.number and pages.start is None and self._settings.check_complete:
            self._check_page_zero(parameter, first, seen)
        self._check_end(last, last.next_page())

    def _check_page_zero(self, parameter: str, first: Page, seen: Container[int]) -> None:
        """Raise if the API counts from 0. One that counts from 1 gives an error, no rows, or its first or last page."""
        try:
            rows = self._rows(self._api.get(self._url.copy_set_param(parameter, 0)))
        except GraphEtlError:
            return
        if rows and hash(repr(rows)) not in seen and not any(row in first for row in rows):
            raise GraphEtlError(
                f"{self._origin} has other rows on page 0, which was not read. In `pages`, set `start: 0`, or "
                "`start: 1` if the pages count from 1."
            )

    def _page_after(self, last: Envelope | None, url: httpx.URL) -> Reply | None:
        """The page that follows `last`, or None if an error shows that there is none."""
        try:
            return self._api.get(url)
        except SourceNotFound:
            if not last:
                raise
        except BadRequest as error:
            if not last:
                raise
            if self._settings.check_complete and not (error.is_past_end or last.is_end(self._read)):
                raise GraphEtlError(
                    f"{error} That was page {self._read.pages + 1}, and no total shows that {self._read.rows:,} rows "
                    f"are all: APIs also refuse pages beyond a cap. {_READ_LESS}"
                ) from None
        return None

    def _linked(self, pages: Pages) -> Iterator[Page]:
        url, seen, empty = self._url, {hash(self._url)}, 0
        reply = self._api.get(url)
        for number in count(2):
            last = self._take(reply, rows := self._rows(reply))
            yield rows
            token = lookup(reply.document, pages.next) if pages.next else reply.link or ABSENT
            if isinstance(token, dict | list) or token is True:
                raise GraphEtlError(f"{self._origin} has no link or cursor at {pages.next}. Check `pages`.")
            if token is ABSENT or token is None or token is False or token == "":
                self._check_end(last, last.next_page() if token is ABSENT else None)
                return
            try:
                token = text_of(token)
                url = self._url.copy_set_param(pages.cursor, token) if pages.cursor else reply.url.join(token)
                if hash(url) in seen and not rows:  # A feed that has nothing new hands back the same cursor.
                    self._check_end(last, None)
                    return
                empty = 0 if rows else empty + 1
                if hash(url) in seen or empty > MOST_EMPTY_PAGES:
                    raise GraphEtlError(f"The pages of {self._origin} never end, as of page {number}. Check `pages`.")
                seen.add(hash(url))
                reply = self._api.get(url)
            except (SourceNotFound, httpx.InvalidURL) as error:
                message = error if isinstance(error, SourceNotFound) else "its link is no URL."
                raise GraphEtlError(f"Page {number} of {self._origin} is missing: {message} Check `pages`.") from None

    def _check_end(self, last: Envelope, unfollowed: Sign | None) -> None:
        """Raise if the replies say that there is more. `unfollowed` is a link in the last that `pages` passed over."""
        assert self._first
        # The first total counts, since a row that is deleted meanwhile lowers the last and shifts another out of sight.
        sign = unfollowed or last.more_rows() or self._first.shortfall(self._read)
        if self._read.pages > 1 and sign:
            self._refuse(Sign(sign.cause, f"Check `pages`, or run again if the rows changed meanwhile. {_READ_LESS}"))
        elif sign or (not self._settings.pages and self._read.pages == 1 and not last.is_end(self._read)):
            self._refuse(sign or last.is_paged())

    def _refuse(self, sign: Sign | None) -> None:
        if sign and self._settings.check_complete:
            otherwise = "If the rows that were read are all that you want, set `check_complete: false`."
            raise GraphEtlError(f"{self._origin} {sign.cause}. {sign.fix} {otherwise}")
