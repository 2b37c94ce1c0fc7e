"""The type and the rules of a source's column."""

import re
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from graph_etl.model.parts import Name, Part, Values

MOST_DIMENSIONS = 4096  # The limit of Neo4j's vectors and of their indexes.
_COUNTS = ("epoch_seconds", "epoch_millis", "excel_days")
_GRAPH_FORMATS = ("neo4j", "gremlin", "export")
_NUMBER_FORMATS = {"money": ("integer", "float"), "percent": ("float",)}
ItemType = Literal["string", "integer", "float", "boolean", "date", "time", "datetime", "duration"]


class Column(Part):
    """How a column's values are typed, cleaned and checked."""

    type: Literal[ItemType, "point", "bytes", "list", "vector"] | None = None
    """CSV columns are strings unless typed; other sources keep their own types."""
    format: str | None = None
    """A strptime pattern, `epoch_seconds`, `epoch_millis` or `excel_days`; for numbers, `money` or `percent`.

    For any type, `neo4j`, `gremlin` or `export` reads values as the files of those tools spell them.
    """
    defaults: dict[Literal["crs", "srid", "timezone"], str] = {}
    """With `format: neo4j`, the `crs` or `srid` of points, or the `timezone` of times, that do not give theirs."""
    first_year: Annotated[int, Field(ge=1, le=9900)] | None = None
    """The first of the hundred years that a `format` with %y means; the year itself for a `format` with none."""
    timezone: str | None = None
    """The zone of the values that have no offset, such as Europe/Berlin."""
    separator: str | None = None
    """The text between a list's items. By default a list is a JSON array."""
    of: ItemType | None = None
    """The type of a list's items."""
    dimensions: Annotated[int, Field(ge=1, le=MOST_DIMENSIONS)] | None = None
    """How many numbers a `vector` has."""
    latitude: Name | None = None
    """With `longitude`, the columns that a point is made from."""
    longitude: Name | None = None
    trim: bool = False
    """Drop the spaces around text."""
    case: Literal["lower", "upper", "title"] | None = None
    """Change the letter case of text."""
    required: bool = False
    """A row without a value is invalid."""
    min: str | None = None
    """The lowest valid value."""
    max: str | None = None
    """The highest valid value."""
    pattern: str | None = None
    """A regular expression that the whole text must match."""
    one_of: Values | None = None
    """The valid values."""

    main_key = "type"

    @property
    def item_type(self) -> str | None:
        """The type of one value, or of one item of a list."""
        return self.of if self.type == "list" else self.type

    @property
    def graph_format(self) -> str | None:
        """The `format`, if it is that of a graph tool's files."""
        return self.format if self.format in _GRAPH_FORMATS else None

    @property
    def directives(self) -> set[str]:
        """The letters of the strptime directives in `format`."""
        return set(re.findall("%(.)", self.format or ""))

    @property
    def needs_first_year(self) -> bool:
        """Whether `format` reads dates, but not their century."""
        return self.item_type in ("date", "datetime") and bool(self.directives) and not self.directives & set("YGcF")

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        try:
            ZoneInfo(zone)
        except KeyError, ValueError, OSError:
            raise ValueError(f"{zone!r} is no time zone. Name one such as UTC or Europe/Berlin.") from None
        return zone

    @field_validator("pattern")
    @classmethod
    def _regular_expression(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"this is no regular expression: {error}.") from None
        return pattern

    @model_validator(mode="after")
    def _keys_fit_the_type(self) -> Self:
        if (self.type == "vector") != bool(self.dimensions):
            raise ValueError("`type: vector` and `dimensions` go together, as in {type: vector, dimensions: 768}.")
        if self.dimensions and (unfit := self.given("of", "trim", "case", "min", "max", "pattern", "one_of")):
            raise ValueError(f"a vector takes no `{unfit[0]}`.")
        takes_separator = self.type == "vector" or (self.type == "bytes" and self.format == "neo4j")
        if self.given("separator", "of") and self.type != "list" and not takes_separator:
            raise ValueError("`separator` and `of` need `type: list`.")
        if self.separator == "":
            raise ValueError("`separator` may not be empty.")
        if self.defaults and self.format != "neo4j":
            raise ValueError("`defaults` needs `format: neo4j`.")
        if self.graph_format:
            if not self.type or self.timezone:
                raise ValueError(f"`format: {self.format}` needs a `type`, and takes no `timezone`.")
        elif types := _NUMBER_FORMATS.get(self.format or ""):
            if self.item_type not in types:
                raise ValueError(f"`format: {self.format}` needs the type {' or '.join(types)}.")
        elif self.format and self.item_type not in ("date", "time", "datetime"):
            raise ValueError("`format` needs the type date, time or datetime. A number's is `money` or `percent`.")
        elif self.format and "%" not in self.format and self.format not in _COUNTS:
            raise ValueError(f"`format` is a strptime pattern such as %d/%m/%Y, or one of {', '.join(_COUNTS)}.")
        if self.first_year and not self.needs_first_year:
            raise ValueError("`first_year` needs a date's `format` that has %y, or no year.")
        if "%Z" in (self.format or ""):
            raise ValueError("%Z reads a zone's name and then ignores it. Use %z, or the name as it is and `timezone`.")
        if self.timezone and self.item_type != "datetime":
            raise ValueError("`timezone` needs `type: datetime`.")
        if len(self.given("latitude", "longitude")) not in ((0, 2) if self.type == "point" else (0,)):
            raise ValueError("`latitude` and `longitude` go together, with `type: point`.")
        return self
