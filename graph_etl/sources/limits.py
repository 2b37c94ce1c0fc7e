"""Limits on the size of input, which docs/limits.md states, and the size of batches."""

from graph_etl.errors import GraphEtlError

MOST_COLUMNS = 5000
MOST_RECORD_CHARACTERS = 32 * 2**20
MOST_FIELD_BYTES = 4 * MOST_RECORD_CHARACTERS  # What the longest record may take in UTF-8.
MOST_LEVELS = 200
MOST_DOCUMENT_BYTES = 256 * 2**20
FREE_DECOMPRESSED_BYTES = 128 * 2**20
MOST_EXPANSION = 250
MOST_LISTED_ROWS = 1000  # The rejects file lists at most so many rows in no partition, as there may be years of them.

BATCH_BYTES = 8 * 2**20
BATCH_ROWS = 10_000
FIRST_BATCH_ROWS = 20  # Until the size of the rows is known.


def check_columns(count: int, origin: str) -> None:
    """Raise if a source has too many columns."""
    if count > MOST_COLUMNS:
        raise GraphEtlError(f"{origin} has over {MOST_COLUMNS:,} columns. Check that its header or keys are names.")


def check_expansion(packed: int, unpacked: int, origin: str) -> None:
    """Raise if a file decompresses to far more than real data does, as a zip bomb would."""
    if unpacked > FREE_DECOMPRESSED_BYTES + MOST_EXPANSION * packed:
        raise GraphEtlError(
            f"{origin} decompresses to over {MOST_EXPANSION} times its size. If you trust it, save it uncompressed."
        )


def batch_rows(rows: int, size: int) -> int:
    """How many rows make a batch, given that `rows` of them took `size` bytes."""
    return max(1, min(BATCH_ROWS, BATCH_BYTES * rows // max(size, 1)))
