"""How rows arrive."""

import codecs
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, field_validator, model_validator

from graph_etl.model.columns import Column
from graph_etl.model.http import Http
from graph_etl.model.parts import Amount, Name, Names, Part, Values, shorthand
from graph_etl.model.slices import PLACEHOLDER, Cursor, Partition

# Each kind of source, with the keys that only some kinds take.
KEYS_BY_KIND = {
    "csv": ("separator", "encoding", "quote", "skip", "footer", "header"),
    "parquet": (),
    "json": ("encoding", "records"),
    "excel": ("sheet", "skip", "footer", "header"),
    "table": (),
    "query": ("database",),
    "http": (),
    "cypher": ("depends_on",),
    "python": (),
    "asset": (),
}
FILE_KINDS = ("csv", "parquet", "json", "excel")


def _function(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*(?<!\.py):\w+", text):
        raise ValueError("give module:function, such as clean:orders for the function orders in clean.py.")
    return text


Function = Annotated[str, AfterValidator(_function)]


class Transform(Part):
    """A function from one pandas DataFrame to another, which runs before the columns are typed."""

    call: Function
    """module:function. The module is looked for beside the model first."""
    batches: bool = False
    """Call it for each batch of rows, so that the source need not fit in memory."""

    @classmethod
    def main_key(cls) -> str:
        return "call"


class Database(Part):
    """A SQL database."""

    url: str | None = Field(None, repr=False)
    """A SQLAlchemy URL."""
    url_env: Name | None = None
    """The environment variable that holds the URL."""
    password_env: Name | None = None
    """The environment variable that holds the password."""

    @classmethod
    def main_key(cls) -> str:
        return "url"

    @model_validator(mode="after")
    def _one_url(self) -> Self:
        if len(self.given("url", "url_env")) != 1:
            raise ValueError("give either `url` or `url_env`.")
        if self.url_env and "://" in self.url_env:
            raise ValueError("`url_env` names an environment variable. For the URL itself, use `url`.")
        return self


class Source(Part):
    """Where rows come from, and how they are typed and cleaned."""

    description: str | None = None
    """Shown in Dagster."""
    csv: Name | None = None
    """A path, glob or URL of CSV files, compressed or not."""
    parquet: Name | None = None
    """A path, glob or URL of Parquet files."""
    # A pydantic model already has an attribute `json`.
    json_: Name | None = Field(default=None, alias="json")
    """A path, glob or URL of JSON arrays or JSON Lines, compressed or not."""
    records: Name | None = None
    """The path to the rows in a JSON file that wraps them in an object, such as data.items."""
    excel: Name | None = None
    """A path, glob or URL of workbooks."""
    sheet: Name | None = None
    """The sheet to read, where several hold the model's columns."""
    table: Name | None = None
    """`database.table` or `database.schema.table`."""
    database: Name | None = None
    """The database that `query` runs on."""
    query: Name | None = None
    """A SQL query."""
    http: Annotated[Http, shorthand(lambda given: given, str | Http)] | None = None
    """A JSON API."""
    cypher: Name | None = None
    """A query that reads rows from the graph."""
    depends_on: Names = ()
    """What `cypher` reads: labels, types, or Label/name for a named mapping."""
    python: Function | None = None
    """module:function that returns a DataFrame or an Arrow table, or yields them."""
    asset: Name | None = None
    """The key of a Dagster asset whose value is such a table, with / between its parts."""
    transform: Annotated[Transform, shorthand(lambda given: given, str | Transform)] | None = None
    """module:function that cleans the rows as a pandas DataFrame."""
    separator: str | None = None
    """The character between fields, where the header does not show it."""
    encoding: str | None = None
    """The encoding of a file that is not UTF-8 and has no byte order mark."""
    quote: str = Field(default='"', max_length=1)
    """The character around fields; '' for none."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the values do not show it."""
    skip: NonNegativeInt = 0
    """Lines to pass over at the top of each file."""
    footer: NonNegativeInt | None = None
    """Rows to leave out at the end of each file, such as a total. Blank ones do not count."""
    header: Values | None = None
    """Column names for a file that has none."""
    nulls: Values = ()
    """Words that mean missing, as an empty field does."""
    empty_strings: Literal["null", "keep"] = "null"
    """`keep` makes a quoted empty field a value."""
    columns: dict[Name, Annotated[Column, shorthand(lambda given: given or {}, Column)]] = {}
    """Per column a type, or a type with rules."""
    on_invalid: Literal["fail", "skip"] = "fail"
    """What an invalid row does to the assets that read it."""
    max_invalid: Amount | None = None
    """The count or share of rows that may be skipped."""
    partition: Partition | None = None
    """Load in periods or by listed values."""
    cursor: Annotated[Cursor, shorthand(lambda given: given, str | Cursor)] | None = None
    """Read only the rows that are new since the last load."""

    def given(self, *keys: str) -> list[str]:
        return [key for key in keys if {key, f"{key}_"} & self.model_fields_set]

    @property
    def kind(self) -> str:
        """The key that says where the rows come from."""
        return self.given(*KEYS_BY_KIND)[0]

    @property
    def location(self) -> str:
        """The value of that key; for an API, its URL."""
        return self.http.url if self.http else self.json_ or getattr(self, self.kind)

    @property
    def functions(self) -> list[str]:
        """The user's code that it runs, as module:function."""
        return [name for name in (self.python, self.transform and self.transform.call) if name]

    @property
    def is_sliced(self) -> bool:
        """Whether a run may read only a part of it."""
        return bool(self.partition or self.cursor)

    @property
    def is_split(self) -> bool:
        """Whether each partition has a path or URL of its own."""
        return self.kind in (*FILE_KINDS, "http") and PLACEHOLDER in self.location

    @property
    def database_name(self) -> str | None:
        """The entry of `databases` that this source reads."""
        return self.table.partition(".")[0] if self.table else self.database

    @field_validator("separator")
    @classmethod
    def _one_character(cls, text: str) -> str:
        text = "\t" if text in ("tab", "\\t") else text
        if len(text) != 1 or not text.isascii() or text in "\r\n":
            raise ValueError("give one ASCII character, or `tab`.")
        return text

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f"{name!r} is no encoding. Name one such as cp1252 or latin-1.") from None
        return codecs.lookup(name).name

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        if len(self.given(*KEYS_BY_KIND)) != 1:
            raise ValueError(f"give exactly one of: {', '.join(KEYS_BY_KIND)}.")
        others = {key for keys in KEYS_BY_KIND.values() for key in keys} - set(KEYS_BY_KIND[self.kind])
        if misplaced := self.given(*sorted(others)):
            raise ValueError(f"a `{self.kind}` source takes no `{misplaced[0]}`.")
        if self.query and not self.database:
            raise ValueError("`query` needs `database`.")
        if self.table and "." not in self.table:
            raise ValueError("`table` is database.table, or database.schema.table.")
        if self.is_split and not self.partition:
            raise ValueError(f"{PLACEHOLDER} in a path or URL needs `partition`.")
        if self.partition and not (self.partition.column or self.is_split):
            raise ValueError(f"`partition` needs a `column`, or {PLACEHOLDER} in the path or URL.")
        if self.max_invalid and self.on_invalid != "skip":
            raise ValueError("`max_invalid` needs `on_invalid: skip`.")
        return self
