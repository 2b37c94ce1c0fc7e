"""A private DuckDB for set work on typed rows. It spills to disk, and never parses users' text."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field

import duckdb
import pyarrow as pa

from graph_etl.errors import GraphEtlError
from graph_etl.scratch import scratch_folder
from graph_etl.settings import positive_number
from graph_etl.staging.vector_store import VectorStore

MEMORY_MIB = 320
MOST_MEMORY_MIB = 16 * 1024
_STREAM_FAILURES = ("Out of Memory Error", "IO Error")  # Arrow passes them on as OSError.


@dataclass
class StagingDatabase:
    """An open DuckDB. Each statement gets a cursor of its own, so any thread may run one."""

    connection: duckdb.DuckDBPyConnection
    memory_mib: int
    most_memory_mib: int
    vectors: VectorStore
    _cursors: set[duckdb.DuckDBPyConnection] = field(default_factory=set)

    @contextmanager
    def cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """A cursor that `interrupt` reaches, and whose failures name their cause and fix."""
        with _explained(), self.connection.cursor() as cursor:
            self._cursors.add(cursor)
            try:
                yield cursor
            finally:
                self._cursors.discard(cursor)

    def retry_on_oom[T](self, statement: Callable[[], T]) -> T:
        """Hash tables and wide rows do not spill whole. A statement that fails for that gets a quarter more memory."""
        while True:
            try:
                return statement()
            except duckdb.OutOfMemoryException as error:
                if self.memory_mib >= self.most_memory_mib or "offload" in str(error):  # That is the disk's limit.
                    raise
            self.memory_mib = self.memory_mib * 5 // 4
            with self.cursor() as cursor:
                cursor.execute(f"SET memory_limit = '{self.memory_mib}MiB'")

    def interrupt(self) -> None:
        """End the queries that other threads are running. Ctrl-C reaches only the main thread."""
        for cursor in list(self._cursors):
            with suppress(duckdb.ConnectionException):  # The query has ended by itself.
                cursor.interrupt()


@contextmanager
def open_database() -> Iterator[StagingDatabase]:
    """An empty database, which is removed afterwards, from the disk too."""
    limit = positive_number("GRAPH_ETL_MEMORY_MIB")
    with scratch_folder() as folder:
        config: dict[str, str | bool | int | float | list[str]] = {
            "memory_limit": f"{limit or MEMORY_MIB}MiB",
            "threads": min(4, pa.cpu_count()),  # Each needs memory of its own.
            "checkpoint_threshold": "1TB",  # A checkpoint spends seconds on compressing tables that soon go.
            "temp_directory": str(folder),
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
        }
        with duckdb.connect(config=config) as connection, closing(VectorStore(folder, connection)) as vectors:
            yield StagingDatabase(connection, limit or MEMORY_MIB, limit or MOST_MEMORY_MIB, vectors)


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
