"""The settings of an HTTP source: its request, and how its pages follow each other."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, field_validator, model_validator

from graph_etl.model.parts import MAX_SECONDS, Name, Part


class Pages(Part):
    """An API's pagination: by a link to the next page, a page number, an offset, or a cursor."""

    next: Name | None = None
    """The path to the next page's link in a reply; with `cursor`, to the next cursor."""
    number: Name | None = None
    """The query parameter that takes the page's number."""
    offset: Name | None = None
    """The query parameter that takes the count of rows read so far."""
    cursor: Name | None = None
    """The query parameter that takes the value at `next`."""
    start: NonNegativeInt | None = None
    """The first page's number (default 1) or offset (default 0)."""

    @model_validator(mode="after")
    def _one_style(self) -> Self:
        if self.given("number", "offset", "cursor", "next") not in (
            ["next"],
            ["number"],
            ["offset"],
            ["cursor", "next"],
        ):
            raise ValueError("give one of `next`, `number` and `offset`, or `cursor` with `next`.")
        if self.next and self.given("start"):
            raise ValueError("`start` goes with `number` or `offset`.")
        return self


class Http(Part):
    """A JSON API."""

    url: Name = Field(repr=False)
    """The URL of the first page."""
    records: Name | None = None
    """The path to the rows in a reply, such as data.items. Without it, the reply is the list of rows."""
    headers: dict[Name, str] = {}
    """Request headers that hold no secret."""
    headers_env: dict[Name, Name] = {}
    """For each secret header, the environment variable that holds its value."""
    pages: Pages | None = None
    """How to get the next page. Without it, a Link header is followed."""
    check_complete: bool = True
    """Fail if a reply's link, flag or total says that there are more rows than were read."""
    timeout: Annotated[float, Field(gt=0, le=MAX_SECONDS)] = 60
    """Seconds to wait for the server."""
    retries: NonNegativeInt = 4
    """How many times to retry after a timeout, a lost connection, a spent rate limit or status 5xx."""

    main_key = "url"

    @field_validator("url")
    @classmethod
    def _web_address(cls, url: str) -> str:
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError("give a URL that starts with http:// or https://.")
        return url
