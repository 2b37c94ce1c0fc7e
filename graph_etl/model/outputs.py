"""Outputs: a source's rows written to a SQL table or a file."""

from typing import Literal, Self

from pydantic import model_validator

from graph_etl.model.fields import Fields
from graph_etl.model.mappings import Conditions, FieldsOrAll, Mapping
from graph_etl.model.parts import Name, Part

TARGETS = ("to_table", "to_csv", "to_parquet")
PARTITION_COLUMN = "partition_key"  # Added to a table where no column of the source tells the partition.


class Output(Part):
    """One source's rows as a table or a file."""

    source: Name
    """A name under `sources`, or `database.table`."""
    description: str | None = None
    """Shown on the asset's page."""
    to_table: Name | None = None
    """`database.table` or `database.schema.table`. A missing table is created."""
    to_csv: Name | None = None
    """The file's path or URL, which must hold {partition} if the source is partitioned."""
    to_parquet: Name | None = None
    """The file's path or URL, which must hold {partition} if the source is partitioned."""
    key: Fields = {}
    """The fields that identify a row. With a key, a table is upserted; without, its rows are replaced."""
    columns: FieldsOrAll = None
    """The fields to write beside the key. The default is all."""
    where: Conditions = {}
    """Keep only the rows that meet all of these conditions."""
    scope: dict[Name, str] = {}
    """Column values that mark this output's rows in a shared table. An unmapped column is set to its value."""
    replace: bool = False
    """Let the output delete or change rows of a table that it did not write."""
    escape_formulas: bool = True
    """In CSV, put ' before text that a spreadsheet would run."""
    on_empty: Literal["fail", "replace"] = "fail"
    """Whether an empty source fails the output, or replaces the earlier rows with none."""
    cut_nanoseconds: bool = False
    """Truncate times to the microseconds that a table holds."""

    @property
    def target(self) -> str:
        """The key that says where the rows go."""
        return self.given(*TARGETS)[0]

    @property
    def location(self) -> str:
        """The table, path or URL that the output writes."""
        return str(getattr(self, self.target))

    @property
    def database_name(self) -> str | None:
        """The entry of `databases` that the output writes to."""
        return self.to_table.partition(".")[0] if self.to_table else None

    @property
    def table_name(self) -> str:
        """The table's name without database and schema; empty for a file."""
        return (self.to_table or "").rpartition(".")[2]

    @property
    def upserts(self) -> bool:
        """Whether the output upserts by key, and so keeps the rows that the source lacks."""
        return bool(self.to_table and self.key)

    @property
    def mapping(self) -> OutputMapping:
        """The output as a mapping, so that its rows are staged like those of a label."""
        return OutputMapping.model_construct(
            source=self.source,
            description=self.description,
            key=self.key,
            properties=self.columns,
            where=self.where,
            scope=self.scope,
            output=self.model_copy(update={"description": None, "replace": False}),  # Neither changes the rows.
        )

    @model_validator(mode="after")
    def _keys_fit_the_target(self) -> Self:
        if len(self.given(*TARGETS)) != 1:
            raise ValueError(f"give exactly one of: {', '.join(TARGETS)}.")
        if self.to_table and (len(parts := self.to_table.split(".")) < 2 or not all(parts)):
            raise ValueError("`to_table` is database.table, or database.schema.table.")
        if self.scope and not self.to_table:
            raise ValueError("`scope` needs `to_table`: a file is replaced whole.")
        if self.given("replace") and not self.to_table:
            raise ValueError("`replace` needs `to_table`: a file is always replaced.")
        if self.given("escape_formulas") and not self.to_csv:
            raise ValueError("`escape_formulas` needs `to_csv`.")
        if self.given("on_empty") and self.upserts:
            raise ValueError("`on_empty` is for outputs that replace rows. With a `key`, a table loses none.")
        if self.given("cut_nanoseconds") and not self.to_table:
            raise ValueError("`cut_nanoseconds` needs `to_table`: a file keeps them.")
        if self.columns == {} and not self.key:
            raise ValueError("`columns` is empty. Name some, or leave it out for all.")
        for name, column in (self.columns or {}).items():
            if self.key.get(name, column) != column:
                raise ValueError(f"`key` and `columns` take {name!r} from different columns. Rename one.")
        return self


class OutputMapping(Mapping):
    """An output, whose columns are staged as a label's properties are."""

    output: Output

    def named_columns(self) -> dict[str, list[str]]:
        named = super().named_columns()
        return {"key": named["key"], "columns": named["properties"], "where": named["where"]}
