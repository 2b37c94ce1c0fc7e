"""Rows of MySQL's text protocol as Arrow columns, without a step per value.

A row is its values one after the other. Each starts with a byte that is its length, or says that it is null, or says
how many of the next bytes hold its length.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

_NULL = 251
_LENGTH_BYTES = np.array([0] * 252 + [2, 3, 8, 0])
_LENGTH_MASKS = np.array([0] * 252 + [2**16 - 1, 2**24 - 1, 2**63 - 1, 0])


def split_rows(rows: Sequence[bytes], width: int) -> Iterator[pa.Array]:
    """Each column's bytes, for one row or more.

    >>> [column.to_pylist() for column in split_rows([b"\\x011\\xfb", b"\\x00\\xfc\\x02\\x00ab"], 2)]
    [[b'1', b''], [None, b'ab']]
    """
    data = b"".join([*rows, bytes(8)])
    octets = np.frombuffer(data, np.uint8)
    number_after = np.ndarray(len(data) - 8, "<i8", data, offset=1, strides=(1,))
    end = np.cumsum([0, *map(len, rows[:-1])], dtype=np.int64)
    for _ in range(width):
        mark = octets[end]
        start = end + 1 + _LENGTH_BYTES[mark]
        end = start + np.where(mark < _NULL, mark, number_after[end] & _LENGTH_MASKS[mark])
        # An array over the data in which every second item is a value, and the others are what lies between.
        buffers = [None, pa.py_buffer(np.column_stack([start, end]).ravel()), pa.py_buffer(data)]
        pieces = pa.Array.from_buffers(pa.large_binary(), 2 * len(rows) - 1, buffers)
        pieces.validate(full=True)
        yield pieces.take(pa.array(np.arange(0, len(pieces), 2), mask=mark == _NULL))
