"""Sources: where rows come from, and the settings of each kind."""

import codecs
import re
import sys
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, TypeAdapter, field_validator, model_validator

from graph_etl.model.columns import Column
from graph_etl.model.http import Http
from graph_etl.model.iceberg import Iceberg
from graph_etl.model.kafka import Kafka
from graph_etl.model.parts import MAX_SECONDS, Amount, Name, Part, Values, listed, shorthand
from graph_etl.model.queries import TableName, parse_query
from graph_etl.model.slices import PLACEHOLDER, Cursor, Partition

_TABLE_KEYS = ("skip", "footer", "header")
_CSV_KEYS = ("separator", "encoding", "quote", "escape", "short_rows", *_TABLE_KEYS)


@dataclass(frozen=True)
class Origin:
    """Marks a key of `Source` as a kind of source."""

    reader: str  # As module:class, among the sources' modules.
    keys: tuple[str, ...] = ()  # The keys that this kind takes and some other kinds do not.
    is_file: bool = False
    extra: str | None = None  # The extra of graph-etl that installs the reader's library.


def _function(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*(?<!\.py):\w+", text):
        raise ValueError("give module:function, such as clean:orders for the function orders in clean.py.")
    return text


def _query(text: str) -> str:
    parse_query(text)
    return text


Function = Annotated[str, AfterValidator(_function)]
Query = Annotated[Name, AfterValidator(_query)]


class Transform(Part):
    """A function from one pandas DataFrame to another, which runs before the columns are typed."""

    call: Function
    """module:function. The module is looked for beside the model first."""
    batches: bool = False
    """Call the function for each batch of rows, so that the source need not fit in memory."""

    main_key = "call"


class AssetDependency(Part):
    """A Dagster asset that must run before a source is read."""

    asset: Name
    """The asset's key, with / between its parts."""

    @field_validator("asset")
    @classmethod
    def _whole_parts(cls, key: str) -> str:
        if not all(key.split("/")):
            raise ValueError("give an asset's key with one / between its parts, such as marts/orders.")
        return key


def _dependency(given: Any) -> Any:
    """Choose the kind of a dependency by its shape, so that a mistake is reported once and not for each kind."""
    return TypeAdapter(AssetDependency if isinstance(given, dict) else Name).validate_python(given)


Dependency = Annotated[Name | AssetDependency, shorthand(_dependency, str | AssetDependency)]


class Database(Part):
    """A SQL database."""

    url: str | None = Field(None, repr=False)
    """A SQLAlchemy URL."""
    url_env: Name | None = None
    """The environment variable that holds the URL."""
    password_env: Name | None = None
    """The environment variable that holds the password."""
    timeout: Annotated[int, Field(gt=0, le=MAX_SECONDS)] = 3600
    """Seconds that a source or an output waits for the server's next answer."""

    main_key = "url"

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
    csv: Annotated[Name | None, Origin("files.csv:CsvReader", _CSV_KEYS, is_file=True)] = None
    """A path, glob or URL of CSV files, compressed or not."""
    parquet: Annotated[Name | None, Origin("files.parquet:ParquetReader", is_file=True)] = None
    """A path, glob or URL of Parquet files."""
    # A pydantic model already has an attribute `json`.
    json_: Annotated[Name | None, Origin("files.json:JsonReader", ("encoding", "records"), is_file=True)] = Field(
        default=None, alias="json"
    )
    """A path, glob or URL of JSON arrays or JSON Lines, compressed or not."""
    records: Name | None = None
    """The path to the rows in a JSON file that wraps them in an object, such as data.items."""
    excel: Annotated[Name | None, Origin("files.excel:ExcelReader", ("sheet", *_TABLE_KEYS), is_file=True)] = None
    """A path, glob or URL of workbooks."""
    sheet: Name | None = None
    """The sheet to read, where several hold the model's columns."""
    delta: Annotated[Name | None, Origin("lake.delta:DeltaReader", extra="delta")] = None
    """The path or URL of a Delta table."""
    iceberg: Annotated[Iceberg | None, Origin("lake.iceberg:IcebergReader", extra="iceberg")] = None
    """An Iceberg table."""
    table: Annotated[Name | None, Origin("sql.reader:SqlReader")] = None
    """`database.table` or `database.schema.table`."""
    database: Name | None = None
    """The database that `query` runs on."""
    query: Annotated[Name | None, Origin("sql.reader:SqlReader", ("database",))] = None
    """A SQL query."""
    sql: Annotated[Query | None, Origin("derived:DerivedReader")] = None
    """A query in DuckDB's SQL over other sources, which it names as tables."""
    http: Annotated[Http | None, Origin("http.reader:HttpReader")] = None
    """A JSON API."""
    kafka: Annotated[Kafka | None, Origin("kafka.reader:KafkaReader", extra="kafka")] = None
    """A Kafka topic."""
    cypher: Annotated[Name | None, Origin("cypher:CypherReader")] = None
    """A query that reads rows from the graph."""
    depends_on: Annotated[tuple[Dependency, ...], shorthand(listed, Any)] = ()
    """What must run first: {asset: key}, and for `cypher` also labels, types, or Label/name for a named mapping."""
    python: Annotated[Function | None, Origin("python.frames:FunctionReader")] = None
    """module:function that returns a DataFrame or an Arrow table, or yields them."""
    asset: Annotated[Name | None, Origin("python.frames:AssetReader")] = None
    """The key of a Dagster asset whose value is a DataFrame or an Arrow table, with / between its parts."""
    transform: Transform | None = None
    """module:function that cleans the rows as a pandas DataFrame."""
    separator: str | None = None
    """The character between fields, where the header does not show it."""
    encoding: str | None = None
    """The encoding of a file that is not UTF-8 and has no byte order mark."""
    quote: str = Field(default='"', max_length=1)
    """The character around fields; '' for none."""
    escape: Literal["none", "quotes", "all"] = "none"
    """What a backslash escapes: `quotes` and itself, or `all` as in PostgreSQL's and MySQL's text format."""
    short_rows: Literal["invalid", "pad"] = "invalid"
    """`pad` gives a row that ends early missing values for its other columns."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the values do not show it."""
    skip: NonNegativeInt = 0
    """Lines to skip at the top of each file."""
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
    row_number: Name | None = None
    """The name of a new column that numbers the rows from 1, for a source in which nothing else tells them apart."""
    on_invalid: Literal["fail", "skip"] = "fail"
    """Whether an invalid row fails the assets that read it, or is skipped."""
    max_invalid: Amount | None = None
    """The count or share of rows that may be skipped."""
    partition: Partition | None = None
    """Partition the source by time periods or by listed values."""
    cursor: Cursor | None = None
    """Load incrementally: read only the rows that are new or changed since the last load."""

    def given(self, *keys: str) -> list[str]:
        return [key for key in keys if {key, f"{key}_"} & self.model_fields_set]

    @property
    def kind(self) -> str:
        """The key that says where the rows come from."""
        return self.given(*KINDS)[0]

    @property
    def location(self) -> str:
        """The source's path, table, query, function or asset key; for an API, its URL."""
        if self.iceberg:
            return self.iceberg.table
        if self.kafka:
            return self.kafka.topic
        return self.http.url if self.http else self.json_ or getattr(self, self.kind)

    @property
    def functions(self) -> list[str]:
        """The user's functions that the source runs, as module:function."""
        return [name for name in (self.python, self.transform and self.transform.call) if name]

    @property
    def optional_columns(self) -> list[str]:
        """The columns with `required: false`, which every row may lack."""
        return [name for name, column in self.columns.items() if column.given("required") and not column.required]

    @property
    def tables(self) -> tuple[TableName, ...]:
        """The tables that the query of a `sql` source names."""
        return parse_query(self.sql).tables if self.sql else ()

    @property
    def upstream_entries(self) -> tuple[str, ...]:
        """The labels, types and named mappings in `depends_on`."""
        return tuple(name for name in self.depends_on if isinstance(name, str))

    @property
    def upstream_assets(self) -> tuple[str, ...]:
        """The keys of the Dagster assets in `depends_on`."""
        return tuple(item.asset for item in self.depends_on if isinstance(item, AssetDependency))

    @property
    def is_sliced(self) -> bool:
        """Whether a run may read only a part of the source, by partition, cursor or offset."""
        return bool(self.partition or self.is_ordered)

    @property
    def is_ordered(self) -> bool:
        """Whether a cursor or the order of messages tells which of two rows is newer."""
        return bool(self.cursor or self.kafka)

    @property
    def is_change_feed(self) -> bool:
        """Whether the rows are a table's change events, whose key is that table's primary key."""
        return bool(self.kafka and self.kafka.envelope)

    @property
    def is_split(self) -> bool:
        """Whether each partition has a path or URL of its own."""
        return self.kind in (*FILE_KINDS, "http") and PLACEHOLDER in self.location

    @property
    def is_lake_table(self) -> bool:
        """Whether the source is a Delta or an Iceberg table."""
        return bool(self.delta or self.iceberg)

    @property
    def has_path(self) -> bool:
        """Whether `location` is the path or URL of files, or of a table's folder."""
        return self.kind in (*FILE_KINDS, "delta") or bool(self.iceberg and not self.iceberg.catalog)

    @property
    def takes_bounds(self) -> bool:
        """Whether the reader may leave out the rows outside a slice. For Parquet, by folders such as day=2024-03-01."""
        may_have_folders = self.parquet and not self.is_split and re.search(r"[*?[].*/|\*\*", self.parquet)
        return bool(self.database_name or self.is_lake_table or may_have_folders)

    @property
    def database_name(self) -> str | None:
        """The entry of `databases` that this source reads."""
        return self.table.partition(".")[0] if self.table else self.database

    @field_validator("separator")
    @classmethod
    def _one_character(cls, text: str) -> str:
        text = "\t" if text in ("tab", "\\t") else text
        if len(text) != 1 or not text.isascii() or text in "\r\n\0":
            raise ValueError("give one ASCII character, or `tab`.")
        return text

    @field_validator("quote")
    @classmethod
    def _one_mark(cls, text: str) -> str:
        if not text.isascii() or text in ("\r", "\n", "\0"):
            raise ValueError("give one ASCII character, or '' for none.")
        return text

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError, ValueError:
            raise ValueError(f"{name!r} is no encoding. Name one such as cp1252 or latin-1.") from None
        return codecs.lookup(name).name

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        if len(self.given(*KINDS)) != 1:
            raise ValueError(f"give exactly one of: {', '.join(KINDS)}.")
        others = {key for origin in KINDS.values() for key in origin.keys} - set(KINDS[self.kind].keys)
        if misplaced := self.given(*sorted(others)):
            raise ValueError(f"a `{self.kind}` source takes no `{misplaced[0]}`.")
        if self.kafka and (misplaced := self.given("cursor", "partition", "row_number", "transform")):
            raise ValueError(f"a `kafka` source takes no `{misplaced[0]}`.")
        if self.upstream_entries and not self.cypher:
            wanted = f"{{asset: {self.upstream_entries[0]}}}"
            raise ValueError(f"only a `cypher` source depends on labels and types. For a Dagster asset, give {wanted}.")
        if self.sql and self.cursor:
            raise ValueError(
                "a `sql` source takes no `cursor`, since any of its rows may change with any upstream row."
            )
        if self.query and not self.database:
            raise ValueError("`query` needs `database`.")
        if self.table and "." not in self.table:
            raise ValueError("`table` is database.table, or database.schema.table.")
        if self.is_split and not self.partition:
            raise ValueError(f"{PLACEHOLDER} in a path or URL needs `partition`.")
        if self.partition and not (self.partition.column or self.is_split):
            raise ValueError(f"`partition` needs a `column`, or {PLACEHOLDER} in the path or URL.")
        if self.row_number and self.is_sliced:
            raise ValueError("`row_number` needs all rows on every run, so it takes no `partition` or `cursor`.")
        if self.row_number in self.columns:
            raise ValueError("the column of `row_number` is an integer already. Take it out of `columns`.")
        if self.max_invalid and self.on_invalid != "skip":
            raise ValueError("`max_invalid` needs `on_invalid: skip`.")
        if self.escape != "none" and "\\" in (self.quote, self.separator):
            raise ValueError("with `escape`, a backslash cannot be the `quote` or the `separator`.")
        if self.quote == self.separator:
            raise ValueError("`quote` and `separator` are the same character. Change one.")
        return self


KINDS = {
    field.alias or name: mark
    for name, field in Source.model_fields.items()
    for mark in field.metadata
    if isinstance(mark, Origin)
}
FILE_KINDS = tuple(kind for kind, origin in KINDS.items() if origin.is_file)


def module_file(function: str, folder: Path | None = None) -> Path | None:
    """The file behind `module:function`, in a folder or else among the installed modules."""
    parts = function.partition(":")[0].split(".")
    if folder:
        base = folder.joinpath(*parts)
        return next(filter(Path.is_file, (base / "__init__.py", base.with_suffix(".py"))), None)
    # Only the top name is asked of the finders, since asking for a dotted one imports its parents.
    specs = (finder.find_spec(parts[0], None) for finder in sys.meta_path if hasattr(finder, "find_spec"))
    spec = next(filter(None, specs), None)
    for part in parts[1:]:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return Path(spec.origin) if spec and spec.origin and Path(spec.origin).is_file() else None
