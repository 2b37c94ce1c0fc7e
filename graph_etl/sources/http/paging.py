"""Reads what an API's reply says about the rows beyond it: links, cursors, flags and totals.

These signs never choose the next request, which is the model's to say. They show that a read ended too early.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from graph_etl.sources.http.client import Reply

SEARCHED_LEVELS = 3  # Below the objects that lead to the rows.
# Each pattern is for a whole name, as `_folded` gives it.
_NEXT = re.compile(r"next(page|records|results)?(link|cursor|token|ur[il]|offset|number|marker)?|continuation(token)?")
_CURSOR = re.compile(r"offset|(end)?cursor|after|marker|continue|scrollid")
_MORE = re.compile(r"(has)?more(results|records|items|pages|available)?|hasnext(page)?|(is)?truncated|exceeded\w*limit")
_LAST = re.compile(r"done|(is)?last(page)?|endofstream")
_TOTAL_ROWS = re.compile(r"total(count|size|results|items|records|rows|entries|elements|hits)?|count|numfound|nbhits")
_TOTAL_PAGES = re.compile(r"(total|num|nb)?pages|pagecount|lastpage")
_PAGE_SIZE = re.compile(r"limit|perpage|pagesize|maxresults")
_ABOUT_PAGES = re.compile(r"(response|result|search)?(meta(data)?|info)|pag(e|es|ing|ination|einfo)|summary")
_SET_PAGES = "Set `pages` to the parameter that the API takes: `number`, `offset`, or `cursor` with `next`."


class Progress(NamedTuple):
    """How much of an API was read."""

    pages: int
    rows: int


class Sign(NamedTuple):
    """What a reply says, as the end of a sentence about the API, and the setting that would read on."""

    cause: str
    fix: str = _SET_PAGES


class _Field(NamedTuple):
    path: str
    name: str
    value: Any
    is_about_rows: bool  # Elsewhere, a `total` may as well be an order's price.


class Envelope:
    """All of a reply but its rows: the headers, and the keys around the list at `records`."""

    def __init__(self, reply: Reply, records: str | None, rows: int) -> None:
        self._link, self._rows = reply.link, rows
        self._fields = [*_keys(reply.document, f"{records}."), *_headers(reply)]

    def next_page(self) -> Sign | None:
        """The link or cursor that the reply gives for a further page."""
        for path, name, value, _ in self._fields:
            if _NEXT.fullmatch(name) and value:
                return _further_page(path, value)
            if isinstance(value, list) and name in ("link", "links") and any(map(_is_next_link, value)):
                return Sign(f"names a further page in {path}")
        return Sign("names a further page in its Link header", "Take out `pages` to follow it.") if self._link else None

    def more_rows(self) -> Sign | None:
        """The flag by which the reply says that it is not the last."""
        for field in self._fields:
            if _says_more(field):
                last_id = "`{cursor: starting_after, next: data.-1.id}`"
                fix = f"{_SET_PAGES} To go on from the last row's id: {last_id}."
                return Sign(f"says that there are more rows ({field.path}: {str(field.value).lower()})", fix)
        return None

    def is_incomplete(self) -> bool:
        """Whether the reply is that of a search which gave up, so that no further page has the rest."""
        return any(field.name == "incompleteresults" and field.value is True for field in self._fields)

    def failure(self) -> Sign | None:
        """The error that a reply has in place of rows, though its status says that all is well."""
        for path, name, value, is_about_rows in () if self._rows else self._fields:
            said = value.get("message") if isinstance(value, dict) else value
            if is_about_rows and name in ("error", "errors") and said and _number(said) != 0:
                return Sign(f"gave no rows, and an error at {path}", "Run again, or check the request.")
        return None

    def shortfall(self, read: Progress) -> Sign | None:
        """The total of rows or pages that the reply states, if less was read."""
        for pattern, number, unit in ((_TOTAL_ROWS, read.rows, "rows"), (_TOTAL_PAGES, read.pages, "pages")):
            for field, total in self._numbers(pattern):
                if total > number:
                    return Sign(f"has {total:,} {unit} by {field.path}, and gave {number:,}")
        return None

    def is_end(self, read: Progress) -> bool:
        """Whether a flag or a total proves that nothing follows. A `count` may be that of one page."""
        rows = [total for field, total in self._numbers(_TOTAL_ROWS) if field.name != "count" or total > self._rows]
        pages = [total for _, total in self._numbers(_TOTAL_PAGES)]
        return read.rows in rows or read.pages in pages or any(_says_more(field) is False for field in self._fields)

    def is_paged(self) -> Sign | None:
        """A weaker sign, which a last page may have too: a cursor under another name, or a page that is full."""
        for path, name, value, _ in self._fields:
            if _CURSOR.fullmatch(name) and value and _number(value) is None:
                return _further_page(path, value)
        full = (field for field, size in self._numbers(_PAGE_SIZE) if 0 < size == self._rows)
        return next((Sign(f"gave a full page ({field.path}: {self._rows})") for field in full), None)

    def _numbers(self, pattern: re.Pattern[str]) -> Iterator[tuple[_Field, int]]:
        for field in self._fields:
            if field.is_about_rows and pattern.fullmatch(field.name) and (number := _number(field.value)) is not None:
                yield field, number


def _keys(value: Any, records: str, above: str = "", levels: int = 0, is_about_rows: bool = True) -> Iterator[_Field]:
    """Yield the keys of a document, without those of the rows and of other collections, which have their own pages."""
    for key, child in value.items() if isinstance(value, dict) and levels < SEARCHED_LEVELS else ():
        path, name = above + key, _folded(key)
        if records.startswith(f"{path}."):
            yield from _keys(child, records, f"{path}.")
            continue
        yield _Field(path, name, child, is_about_rows)
        if (is_about_pages := bool(_ABOUT_PAGES.fullmatch(name))) or not _is_collection(child):
            yield from _keys(child, records, f"{path}.", levels + 1, is_about_rows and is_about_pages)


def _headers(reply: Reply) -> Iterator[_Field]:
    for header, value in reply.headers.items():
        if header == "content-range":  # Such as 0-999/5000.
            yield _Field("the header Content-Range", "total", value.rpartition("/")[2], True)
        elif header.startswith(("x-", "total")):
            name = _folded(re.sub(r"^x-(wp-|ms-|pagination-)?", "", header))
            yield _Field(f"the header {header}", name, value, True)


def _folded(key: str) -> str:
    """A key without its namespace, case and punctuation.

    >>> _folded("@odata.nextLink"), _folded("__next"), _folded("has-more")
    ('nextlink', 'next', 'hasmore')
    """
    return re.sub(r"[\W_]", "", re.split(r"[.:@]", key)[-1]).lower()


def _number(value: Any) -> int | None:
    """A count, which headers and OData 2 give as text."""
    return int(value) if type(value) in (int, str) and re.fullmatch(r"[0-9]{1,18}", str(value)) else None


def _says_more(field: _Field) -> bool | None:
    if not isinstance(field.value, bool) or not field.is_about_rows:
        return None
    return field.value if _MORE.fullmatch(field.name) else not field.value if _LAST.fullmatch(field.name) else None


def _is_collection(value: Any) -> bool:
    lists = [child for child in value.values() if isinstance(child, list)] if isinstance(value, dict) else []
    return any(isinstance(item, dict) for items in lists for item in items[:1])


def _is_next_link(link: Any) -> bool:
    return isinstance(link, dict) and "next" in (link.get("rel"), link.get("relation"))


def _further_page(path: str, value: Any) -> Sign:
    if isinstance(value, dict):  # Such as {"href": ...}.
        key, value = next(iter(value.items()))
        path = f"{path}.{key}"
    cause, written = f"names a further page at {path}", f'"{path}"' if path.startswith("@") else path
    if path.startswith("the header ") or not isinstance(value, str | int) or value is True:
        return Sign(cause)
    if re.match(r"https?://|/|.*\?", str(value)):
        return Sign(cause, f"Set `pages` with `next: {written}`.")
    return Sign(cause, f"Set `pages` with `next: {written}`, and with `cursor` as the parameter that takes its value.")
