"""Which reader serves which kind of source."""

from pkgutil import resolve_name

from graph_etl.sources.reader import Reader, Request

# By name, so that a model pays only for the libraries that it uses.
READERS = {
    "csv": "graph_etl.sources.csv_files:CsvReader",
    "parquet": "graph_etl.sources.parquet_files:ParquetReader",
    "json": "graph_etl.sources.json_files:JsonReader",
    "excel": "graph_etl.sources.excel_files:ExcelReader",
    "table": "graph_etl.sources.sql:SqlReader",
    "query": "graph_etl.sources.sql:SqlReader",
    "http": "graph_etl.sources.http_api:HttpReader",
    "cypher": "graph_etl.sources.cypher:CypherReader",
    "python": "graph_etl.sources.frames:FunctionReader",
    "asset": "graph_etl.sources.frames:AssetReader",
}


def open_reader(request: Request) -> Reader:
    """The reader for a request. It has opened nothing yet."""
    reader: type[Reader] = resolve_name(READERS[request.source.kind])
    return reader(request)
