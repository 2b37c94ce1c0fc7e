"""The fast path for JSON files: Arrow parses the blocks that look like earlier ones, and makes no Python object."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from graph_etl.model.nesting import POSITION
from graph_etl.sources.headers import fold_name, split_path
from graph_etl.sources.json_values import parse_fast
from graph_etl.sources.reader import Request
from graph_etl.values.source_types import EXACT_IN_FLOAT

MOST_FIELDS = 500  # Arrow keeps a column for each, in all rows, and some objects are keyed by data.
MOST_MISSES = 8  # Blocks in a row that Arrow refuses, after which it is not asked again.
LEAST_ROWS = 100  # For fewer, finding their types costs more than it saves.


class BlockParser:
    """Parses the blocks of one read. Arrow guesses no type here: it is given those that the exact parser found.

    A block with a new key, another type or a number that Arrow might round goes to the exact parser.
    """

    def __init__(self, request: Request) -> None:
        self._request = request
        self._schema: pa.Schema | None = None
        self._misses = 0

    def parse(self, texts: list[str]) -> pa.Table | list[Any]:
        """One row or value for each text, or [] if the texts have to be parsed one by one."""
        if self._misses > MOST_MISSES or len(texts) < LEAST_ROWS:
            return parse_fast(texts)
        if self._schema is not None and (table := _table(texts, self._schema)) is not None:
            self._misses = 0
            return table
        self._misses += 1
        values = parse_fast(texts)
        with suppress(pa.ArrowException, ValueError, TypeError):
            if pa.types.is_struct(found := pa.infer_type(values)):
                schemas = [pa.schema(found), *([] if self._schema is None else [self._schema])]
                schema = pa.unify_schemas(schemas, promote_options="permissive")
                self._schema = schema if self._fits(pa.struct(schema)) else None
        return values

    def _fits(self, row: pa.StructType) -> bool:
        """An object that is needed whole becomes JSON text, with just its own keys in their own order."""
        request = self._request
        names = set(request.columns) - request.nesting.only_exploded
        whole = [found for name in names for found in _types_at(row, name)]
        whole += [field.type for field in row] if request.needs_all or not request.keeps_nested else []
        items = (kind.value_type if pa.types.is_list(kind) else kind for kind in whole)
        return _count_fields(row) <= MOST_FIELDS and not any(map(pa.types.is_nested, items)) and _is_spelled_once(row)


def _table(texts: list[str], schema: pa.Schema) -> pa.Table | None:
    data = "\n".join(texts).encode()
    if not data.startswith(b"{") or data.count(b"}\n{") != len(texts) - 1:  # Then each text holds whole objects.
        return None
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    parsing = pyarrow.json.ParseOptions(schema, newlines_in_values=True, unexpected_field_behavior="error")
    with suppress(pa.ArrowException):
        table = pyarrow.json.read_json(pa.BufferReader(data), reading, parsing)
        table.validate(full=True)
        if len(table) == len(texts) and all(_is_exact(column.combine_chunks()) for column in table.columns):
            return table
    return None


def _is_exact(array: pa.Array) -> bool:
    """Whether no float is NaN, infinite, or so large that it may have been an integer."""
    if pa.types.is_struct(array.type):
        return all(map(_is_exact, array.flatten()))
    if pa.types.is_list(array.type):
        return _is_exact(array.flatten())
    if array.type != pa.float64():
        return True
    return bool(pc.all(pc.less(pc.abs(array), float(EXACT_IN_FLOAT)), min_count=0).as_py())


def _types_at(kind: pa.DataType, path: str | None) -> Iterator[pa.DataType]:
    """The types that a path may lead to, whichever of the lists on its way are exploded."""
    if path is None:
        yield kind
    elif pa.types.is_list(kind):
        first, dot, rest = path.partition(".")
        yield from _types_at(kind.value_type, path)
        yield from _types_at(kind.value_type, rest if dot else None) if POSITION.fullmatch(first) else ()
    elif pa.types.is_struct(kind) and (start := split_path(kind.names, path)):
        yield from _types_at(kind.field(start[0]).type, start[1])


def _count_fields(kind: pa.DataType) -> int:
    return sum(1 + _count_fields(kind.field(number).type) for number in range(kind.num_fields))


def _is_spelled_once(kind: pa.DataType) -> bool:
    """Whether no object has a key in two spellings, which only the exact parser reads as one key."""
    fields = [kind.field(number) for number in range(kind.num_fields)]
    is_distinct = len({fold_name(field.name) for field in fields}) == len(fields)
    return is_distinct and all(_is_spelled_once(field.type) for field in fields)
