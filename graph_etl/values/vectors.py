"""Vectors: lists of 32-bit floats while a source is typed, and packed bytes from then on. No number becomes text.

The packed form is Bolt's, which is big-endian. Staged tables hold only the digest of those bytes, since DuckDB needs
memory for every byte that a join or a sort carries along.
"""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.values.source_types import with_items

FLOATS = pa.list_(pa.float32())
PACKED = np.dtype(">f4")
_DIGEST_BYTES = 16


def from_numbers(array: pa.Array) -> pa.Array | None:
    """An array of any lists of numbers as `FLOATS`, or None if the array holds something else."""
    of, types = array.type, pa.types
    if not (types.is_list(of) or types.is_large_list(of) or types.is_fixed_size_list(of)):
        return None
    if not (types.is_floating(of.value_type) or types.is_integer(of.value_type)):
        return None
    return with_items(array, array.flatten().cast(pa.float32(), safe=False))


def from_sequences(values: Sequence[Any]) -> pa.Array | None:
    """Python's lists or NumPy's arrays of numbers as `FLOATS`, or None if any value is something else."""
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        return from_numbers(pa.array(values))
    return None


def from_text(texts: pa.Array) -> pa.Array | None:
    """Texts that are all like `[0.5, -1]` as `FLOATS`, or else None. This is the quick way for a whole column."""
    if not pc.all(pc.and_(pc.starts_with(texts, "["), pc.ends_with(texts, "]"))).as_py():
        return None
    lists = pc.split_pattern(pc.binary_slice(texts.view(pa.binary()), 1, -1).view(pa.string()), ",")
    with suppress(pa.ArrowInvalid):
        return from_numbers(with_items(lists, pc.ascii_trim_whitespace(lists.flatten()).cast(pa.float64())))
    return None


def faults(vectors: pa.Array, dimensions: int) -> dict[int, str]:
    """The cause for each row of `FLOATS` that is no vector of this length."""
    found = {}
    if not (is_finite := np.isfinite(vectors.flatten().to_numpy(zero_copy_only=False))).all():
        rows = np.unique(vectors.value_parent_indices().to_numpy()[~is_finite]).tolist()
        found = dict.fromkeys(rows, "has an item that is no finite number, or is too large for 32 bits.")
    lengths = pc.list_value_length(vectors)
    for row in pc.indices_nonzero(pc.not_equal(lengths, dimensions)).to_pylist():
        found[row] = f"has the length {lengths[row]}, but `dimensions` is {dimensions}."
    return found


def pack(vectors: pa.Array) -> list[memoryview | None]:
    """The packed form of each of some `FLOATS`."""
    data = memoryview(vectors.flatten().to_numpy(zero_copy_only=False).astype(PACKED).view(np.uint8))
    ends = np.cumsum(pc.list_value_length(vectors).fill_null(0).to_numpy()) * PACKED.itemsize
    return [data[start:end] or None for start, end in pairwise([0, *ends.tolist()])]


def unpack(packed: Iterable[bytes | None]) -> pa.Array:
    """Packed vectors as `FLOATS`."""
    return pa.array([one and np.frombuffer(one, PACKED).astype(np.float32) for one in packed], FLOATS)


def digest(packed: bytes | memoryview) -> bytes:
    """What stands for a vector in staged tables. Equal digests mean equal vectors."""
    return hashlib.sha256(packed).digest()[:_DIGEST_BYTES]
