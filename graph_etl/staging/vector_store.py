"""The vectors whose digests the staged tables hold."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa
from duckdb.func import PythonUDFType

from graph_etl.errors import GraphEtlError
from graph_etl.values import vectors

_SETUP = """
PRAGMA page_size = 32768; PRAGMA cache_size = -32768; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
CREATE TABLE vectors (digest BLOB UNIQUE, packed BLOB)
"""


class VectorStore:
    """Packed vectors by digest, in a file that is made at the first use. Any thread may use the store."""

    def __init__(self, folder: Path, staging: duckdb.DuckDBPyConnection) -> None:
        self._path, self._staging, self._lock = folder / "vectors.db", staging, threading.Lock()
        self._has_function = False
        self._connection: sqlite3.Connection | None = None

    def put(self, floats: pa.Array) -> pa.Array:
        """Keep some `vectors.FLOATS`, and give their digests."""
        packed = vectors.pack(floats)
        digests = [None if one is None else vectors.digest(one) for one in packed]
        with self._transaction() as connection:
            pairs = (pair for pair in zip(digests, packed, strict=True) if pair[0])
            connection.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", pairs)
        return pa.array(digests, pa.binary())

    def packed(self, digests: pa.Array) -> list[bytes | None]:
        """The packed vector for each of some digests that `put` gave."""
        with self._transaction() as connection:
            query = "SELECT packed FROM vectors WHERE digest = ?"
            return [digest and connection.execute(query, [digest]).fetchone()[0] for digest in digests.to_pylist()]

    def numbers(self, digest: bytes | None) -> list[float] | None:
        """The numbers of one vector."""
        numbers: list[float] | None = self._floats(pa.array([digest], pa.binary()))[0].as_py()
        return numbers

    def numbers_sql(self, digest: str) -> str:
        """SQL for the list of 32-bit floats that a staged digest stands for."""
        if not self._has_function:  # Only now, since DuckDB imports pandas for this.
            self._staging.create_function("vector_numbers", self._floats, ["BLOB"], "FLOAT[]", type=PythonUDFType.ARROW)
            self._has_function = True
        return f"vector_numbers({digest})"

    def _floats(self, digests: pa.Array | pa.ChunkedArray) -> pa.Array:
        return vectors.unpack(self.packed(digests))

    def close(self) -> None:
        """Close the file."""
        if self._connection:
            self._connection.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                if not self._connection:
                    self._connection = sqlite3.connect(self._path, check_same_thread=False)
                    self._connection.executescript(_SETUP)
                with self._connection:
                    yield self._connection
        except sqlite3.OperationalError as error:
            raise GraphEtlError(f"Staging failed: {error}. Point TMPDIR at a disk with more room.") from None
