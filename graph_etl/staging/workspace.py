"""A private DuckDB for set work on typed rows. It spills to disk, and never parses users' text."""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, Self, TypeVar

import duckdb
import pyarrow as pa

from graph_etl.errors import GraphEtlError
from graph_etl.scratch import scratch_folder
from graph_etl.settings import positive_number
from graph_etl.threads import map_ahead

MEMORY_MIB = 320
MOST_MEMORY_MIB = 16 * 1024
INSERT_BYTES = 16 * 2**20
_STREAM_FAILURES = ("Out of Memory Error", "IO Error")  # Arrow passes them on as OSError.
T = TypeVar("T")


class Workspace:
    """Tables with names of our own making, and columns named by position."""

    def __init__(self) -> None:
        self._closing = ExitStack()
        self._numbers = itertools.count()
        self._tables: list[tuple[str, str]] = []
        self._cursors: set[duckdb.DuckDBPyConnection] = set()
        given = positive_number("GRAPH_ETL_MEMORY_MIB")
        self._mib, self._most_mib = given or MEMORY_MIB, given or MOST_MEMORY_MIB
        self._database = duckdb.connect(
            config={
                "memory_limit": f"{self._mib}MiB",
                "threads": min(4, pa.cpu_count()),  # Each needs memory of its own.
                "checkpoint_threshold": "1TB",  # A checkpoint spends seconds on compressing tables that soon go.
                "temp_directory": str(self._closing.enter_context(scratch_folder())),
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
            }
        )
        self._database.execute("SET enable_progress_bar = false")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Drop everything, on disk too."""
        self._database.close()
        self._closing.close()

    def table(self, hint: str, query: str, *parameters: Any) -> str:
        """Store a query's rows, in its order, and give the table's name."""
        return self._create("TABLE", hint, query, *parameters)

    def view(self, hint: str, query: str) -> str:
        """Give a query a name."""
        return self._create("VIEW", hint, query)

    def store(self, hint: str, batches: Iterable[pa.RecordBatch | pa.Table]) -> str:
        """Store at least one batch of Arrow data as a table, and give its name."""
        gathered = _gathered(batches)
        first, name = next(gathered), self._register("TABLE", hint)
        self._take_in(f"CREATE TABLE {name} AS", first)
        for _ in map_ahead(partial(self.append, name), gathered, 1):  # The next rows are made meanwhile.
            pass
        return name

    def append(self, table: str, rows: pa.Table) -> None:
        """Add Arrow data to a table. Any thread may call this."""
        self._take_in(f"INSERT INTO {table}", rows)

    def rows(self, query: str, *parameters: Any) -> list[tuple[Any, ...]]:
        """All rows of a small result."""
        return self._with_room(lambda: self._database.execute(query, parameters).fetchall())

    def value(self, query: str, *parameters: Any) -> Any:
        """The first value of the first row."""
        return self.rows(query, *parameters)[0][0]

    def count(self, rows: str) -> int:
        """The number of rows of a table, or of `table WHERE ...`."""
        return int(self.value(f"SELECT count(*) FROM {rows}"))

    def arrow(self, query: str) -> pa.Table:
        """A result as Arrow. Any thread may call this."""
        with self._cursor() as cursor:
            return self._with_room(lambda: cursor.sql(query).to_arrow_table())

    def apart(self, statement: str) -> list[tuple[Any, ...]]:
        """Run any statement with a small result. Any thread may call this."""
        with self._cursor() as cursor:
            return self._with_room(lambda: cursor.execute(statement).fetchall())

    def batches(
        self, query: str, rows: int = 100_000, *, is_scan: bool = False
    ) -> Generator[pa.RecordBatch, None, None]:
        """A result as a stream. Other queries may run meanwhile.

        A stream cannot start over with more memory, so the result is stored first, unless the query only scans.
        """
        with _explained(), self._cursor() as cursor:
            if not is_scan:
                self._with_room(lambda: cursor.execute(f"CREATE TEMP TABLE result AS {query}"))

            def start() -> Iterator[pa.RecordBatch]:
                reader = iter(cursor.sql(query if is_scan else "FROM result").to_arrow_reader(rows))
                return itertools.chain(list(itertools.islice(reader, 1)), reader)

            yield from self._with_room(start)

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """Drop at the end what was made inside, unless `keep` was called for it."""
        before = set(self._tables)
        try:
            yield
        finally:
            for made in reversed([each for each in self._tables if each not in before]):
                self._tables.remove(made)
                self._database.execute(f"DROP {made[0]} IF EXISTS {made[1]}")

    def keep(self, table: str) -> str:
        """Let a table outlive the `scratch` that it was made in."""
        self._tables.remove(("TABLE", table))
        return table

    def drop(self, table: str) -> None:
        """Free a table now."""
        self._database.execute(f"DROP TABLE IF EXISTS {table}")

    def interrupt(self) -> None:
        """End the queries that other threads are running. Ctrl-C reaches only the main one."""
        for cursor in list(self._cursors):
            with suppress(duckdb.ConnectionException):  # It has ended by itself.
                cursor.interrupt()

    @contextmanager
    def _cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with self._database.cursor() as cursor:
            self._cursors.add(cursor)
            try:
                yield cursor
            finally:
                self._cursors.discard(cursor)

    def _take_in(self, statement: str, rows: pa.Table) -> None:
        with self._database.cursor() as cursor:
            self._with_room(lambda: cursor.register("incoming", rows).execute(f"{statement} FROM incoming"))

    def _with_room(self, statement: Callable[[], T]) -> T:
        """Hash tables and wide rows do not spill whole. A statement that fails for that gets a quarter more."""
        with _explained():
            while True:
                try:
                    return statement()
                except duckdb.OutOfMemoryException as error:
                    if self._mib >= self._most_mib or "offload" in str(error):  # That is the disk's limit.
                        raise
                self._mib = self._mib * 5 // 4
                with self._database.cursor() as cursor:
                    cursor.execute(f"SET memory_limit = '{self._mib}MiB'")

    def _create(self, kind: str, hint: str, query: str, *parameters: Any) -> str:
        name = self._register(kind, hint)
        self.rows(f"CREATE {kind} {name} AS {query}", *parameters)
        return name

    def _register(self, kind: str, hint: str) -> str:
        self._tables.append((kind, f"{hint}_{next(self._numbers)}"))
        return self._tables[-1][1]


def _gathered(batches: Iterable[pa.RecordBatch | pa.Table]) -> Iterator[pa.Table]:
    """Fewer and larger tables, since each insert has a fixed cost."""
    held: list[pa.Table] = []
    size = 0
    for batch in batches:
        held.append(pa.table(batch))
        size += batch.nbytes
        if size >= INSERT_BYTES:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (duckdb.OutOfMemoryException, OSError) as error:
        if isinstance(error, OSError) and not str(error).startswith(_STREAM_FAILURES):
            raise
        raise GraphEtlError(
            f"Staging ran out of memory or disk: {str(error).splitlines()[0]} "
            "Raise GRAPH_ETL_MEMORY_MIB, or point TMPDIR at a disk with more room."
        ) from None
    except duckdb.IOException as error:
        raise GraphEtlError(f"Staging failed: {error} Point TMPDIR at a disk with more room.") from None
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # DuckDB raises this in place of what a signal's handler raised.
            raise KeyboardInterrupt from None
        raise
