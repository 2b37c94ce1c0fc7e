"""The reader of a `sql` source. The run that holds the other sources' rows runs the query."""

from collections.abc import Generator

from graph_etl.model.queries import parse_query
from graph_etl.sources.headers import column_names
from graph_etl.sources.reader import Reader, Rows


class DerivedReader(Reader):
    """The `sql` source."""

    def header(self) -> list[str] | None:
        columns = parse_query(self.source.location).columns
        return column_names(columns) if columns else None

    def read(self) -> Generator[Rows]:
        assert self.request.query_result
        yield from self.request.query_result()
