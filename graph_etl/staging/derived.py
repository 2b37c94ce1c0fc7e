"""Runs the query of a `sql` source in a DuckDB of its own, which holds only the rows of the sources that it names."""

from collections.abc import Iterator, Mapping

import duckdb
import pyarrow as pa

from graph_etl.errors import GraphEtlError
from graph_etl.model.queries import TableName
from graph_etl.safe_names import sql_identifier
from graph_etl.sources.limits import BATCH_ROWS
from graph_etl.sources.reader import Request, Rows, numbered
from graph_etl.staging import sql
from graph_etl.staging.relation import Relation
from graph_etl.staging.staged_source import StagedSource
from graph_etl.staging.workspace import Workspace, open_workspace

_TEMPORALS = {"date": "DATE", "local_time": "TIME", "local_datetime": "TIMESTAMP", "zoned_datetime": "TIMESTAMPTZ"}
_POINT = "STRUCT(srid INTEGER, x DOUBLE, y DOUBLE, z DOUBLE)"
# Arrow has no form for these that keeps the value. Each leaves as text, with a source type.
_AS_TEXT = {"TIME WITH TIME ZONE": "time", "BIGNUM": "integer", "BIT": "string", "VARIANT": "string"}


def query_rows(staging: Workspace, request: Request, tables: Mapping[TableName, StagedSource]) -> Iterator[Rows]:
    """The result of a source's query over the valid rows of these tables."""
    with open_workspace() as own:
        try:
            for name, source in tables.items():
                _copy(staging, source, own, name)
            own.rows("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL enable_external_access = false")
            result = own.table("graph_etl_result", request.source.location)
        except duckdb.Error as error:
            cause = " ".join(str(error).partition("\n\nLINE ")[0].split())
            if isinstance(error, duckdb.ProgrammingError):
                raise request.error((*request.place, "sql"), cause) from None
            raise GraphEtlError(f"The query of {request.name} failed: {cause}") from None
        yield from _batches(own, result, request.name)


def _copy(staging: Workspace, source: StagedSource, own: Workspace, name: TableName) -> None:
    """A mapping's paths and constants are left out, so that no edit of a mapping changes the query's result."""
    declared = (column for column in source.settings.columns if source.lists.get(column) == ())
    columns, valid = [*source.own_columns, *declared], source.rows.where("reason IS NULL")
    values = {source.column(column): _typed_sql(staging, source, column) for column in columns}
    rows = valid.select("row", **values)
    table = own.store("graph_etl_input", [staging.arrow(rows.limit(0))])
    # Only the join with the faults of invalid rows can disturb the order.
    for batch in staging.batches(f"FROM {rows} ORDER BY row" if source.invalid else rows, is_scan=not source.invalid):
        own.append(table, pa.table(batch))
    if len(name) > 1:
        own.rows(f"ATTACH IF NOT EXISTS ':memory:' AS {sql_identifier(name[0])}")
    if len(name) > 2:
        own.rows(f"CREATE SCHEMA IF NOT EXISTS {sql_identifier(*name[:2])}")
    named = sql.listed(f"{source.column(column)} AS {sql_identifier(column)}" for column in columns)
    own.rows(f"CREATE OR REPLACE VIEW {sql_identifier(*name)} AS SELECT {named or 'row'} FROM memory.main.{table}")


def _typed_sql(staging: Workspace, source: StagedSource, name: str) -> str:
    """SQL for a staged column in DuckDB's own type. That has none for a duration's ISO text."""
    column, kind = source.column(name), source.kinds[name]
    if kind.dimensions:
        return staging.database.vectors.numbers_sql(column)
    if kind.scalar == "point":
        each = f"CASE WHEN {{0}} IS NOT NULL THEN ({{0}}[1], {{0}}[2], {{0}}[3], {{0}}[4])::{_POINT} END"
    elif target := _TEMPORALS.get(kind.scalar):
        is_finer = rf"regexp_matches({column}::VARCHAR, '\.\d{{7}}')"
        has_nanoseconds = target != "DATE" and staging.count(source.rows.where(is_finer).limit(1))
        each = f"split_part({{0}}, '[', 1)::{target}{'_NS' * has_nanoseconds}"
    else:
        return column
    return f"list_transform({column}, lambda one: {each.format('one')})" if kind.is_list else each.format(column)


def _batches(own: Workspace, result: Relation, origin: str) -> Iterator[Rows]:
    values, types = [], {}
    for name, type_name, *_ in own.rows(f"DESCRIBE {result}"):
        value = sql_identifier(name)
        if type_name == _POINT:
            parts = f"list_filter([{value}.srid, {value}.x, {value}.y, {value}.z], lambda part: part IS NOT NULL)"
            value, types[name] = f"CASE WHEN {value} IS NOT NULL THEN {parts} END", "point"
        elif type_name in _AS_TEXT:
            value, types[name] = f"{value}::VARCHAR", _AS_TEXT[type_name]
        values.append(f"{value} AS {sql_identifier(name)}")
    query, first = f"SELECT {sql.listed(values)} FROM {result}", 1
    yield Rows(origin, own.arrow(f"{query} LIMIT 0"), numbered(first, 0), dict(types))
    for batch in own.batches(query, BATCH_ROWS, is_scan=True):
        yield Rows(origin, pa.table(batch), numbered(first, len(batch)), dict(types))
        first += len(batch)
