"""Batches of rows that wait in a temporary file for another pass."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager

from graph_etl.errors import GraphEtlError
from graph_etl.sources.reader import Rows

SPOOL_BYTES = 16 * 2**20


class Spool(AbstractContextManager["Spool", None]):
    """Is filled first, and can then be read any number of times, one pass at a time."""

    def __init__(self) -> None:
        self._file, self._count = tempfile.SpooledTemporaryFile(SPOOL_BYTES), 0  # noqa: SIM115

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def extend(self, batches: Iterable[Rows]) -> None:
        """Add batches at the end."""
        for rows in batches:
            try:
                pickle.dump(rows, self._file, pickle.HIGHEST_PROTOCOL)
            except OSError as error:
                raise GraphEtlError(
                    f"Staging failed: {error.strerror}. Point TMPDIR at a disk with more room."
                ) from None
            self._count += 1

    def __iter__(self) -> Iterator[Rows]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))
