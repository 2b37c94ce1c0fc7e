"""One level of nested data, for all rows of a batch at once: in Arrow, or as the objects that a parser gave."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from types import NoneType
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.sources.headers import other_spellings, values_of_key
from graph_etl.sources.json_values import DECODER, JSON_ERRORS, parse_fast

Shape = Literal["object", "list"]
_CLASSES: dict[Shape, tuple[type, ...]] = {"object": (dict,), "list": (list, tuple, np.ndarray)}


class Containers(ABC):
    """Values that are looked into as objects or as lists. One of another shape has no fields and no items."""

    is_declared = False  # Whether a schema fixes the shape and the keys, which then hold even without rows.

    @property
    @abstractmethod
    def keys(self) -> Sequence[str]:
        """The keys that any of the objects has."""

    @abstractmethod
    def has(self, shape: Shape) -> bool:
        """Whether any of the values has a shape."""

    @abstractmethod
    def misfits(self, *shapes: Shape) -> dict[int, Any]:
        """By position, the values that are neither null nor of one of these shapes."""

    @abstractmethod
    def field(self, key: str) -> Any:
        """Each object's value for one of `keys`, as an Arrow array or a list."""

    @abstractmethod
    def items(self) -> tuple[np.ndarray, Any]:
        """The length of each list, and the items of all of them as an Arrow array or a list."""

    @abstractmethod
    def item(self, position: int) -> Any:
        """Each list's item at a position, which counts from the end if it is negative."""


def containers(values: pa.Array | Sequence[Any]) -> Containers:
    """Open a column. Text in it is read as JSON."""
    if not isinstance(values, pa.Array):
        return _Objects(values)
    if pa.types.is_dictionary(values.type):
        return containers(values.dictionary_decode())
    if isinstance(values.type, pa.BaseExtensionType):
        return containers(values.storage)
    is_untyped = values.type in (pa.string(), pa.large_string(), pa.string_view(), pa.null())
    return _Objects(values.to_pylist()) if is_untyped else _Arrow(values)


class _Arrow(Containers):
    def __init__(self, array: pa.Array) -> None:
        self._array, self._is_map = array, pa.types.is_map(array.type)
        self.is_declared = not self._is_map

    @cached_property
    def keys(self) -> Sequence[str]:
        if self._is_map:
            return list(self._map_keys)
        return self._array.type.names if self.has("object") else []

    @cached_property
    def _map_keys(self) -> dict[str, pa.Scalar]:
        return {str(key): key for key in pc.unique(self._array.keys)}

    def has(self, shape: Shape) -> bool:
        is_object = self._is_map or pa.types.is_struct(self._array.type)
        return is_object if shape == "object" else not is_object and hasattr(self._array.type, "value_type")

    def misfits(self, *shapes: Shape) -> dict[int, Any]:
        values = () if any(map(self.has, shapes)) else self._array.to_pylist()
        return {row: value for row, value in enumerate(values) if value is not None}

    def field(self, key: str) -> pa.Array:
        if not self._is_map:
            return pc.struct_field(self._array, [self.keys.index(key)])
        values = pc.map_lookup(self._array, self._map_keys[key], "last")
        for other in other_spellings(key, self.keys):
            more = pc.map_lookup(self._array, self._map_keys[other], "last")
            if not pc.and_(values.is_valid(), more.is_valid()).true_count:
                values = pc.coalesce(values, more)
        return values

    def items(self) -> tuple[np.ndarray, pa.Array]:
        if not self.has("list"):
            return np.zeros(len(self._array), int), pa.nulls(0)
        return pc.list_value_length(self._array).fill_null(0).to_numpy(), self._array.flatten()

    def item(self, position: int) -> pa.Array:
        lengths, items = self.items()
        places = np.cumsum(lengths) + position - (lengths if position >= 0 else 0)
        return items.take(pa.array(places, mask=(position >= lengths) | (position < -lengths)))


class _Objects(Containers):
    """Arrow would have to guess one type for each field, and would round or refuse the values that differ from it."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._values, self._classes = values, set(map(type, values))
        if str in self._classes:
            self._values = _parsed(values)
            self._classes = set(map(type, self._values))

    @cached_property
    def keys(self) -> Sequence[str]:
        return list(self._keys)

    @cached_property
    def _keys(self) -> dict[str, Any]:
        return {str(key): key for key in dict.fromkeys(chain.from_iterable(self._objects))}

    @cached_property
    def _objects(self) -> Sequence[dict[Any, Any]]:
        return self._only("object", {})

    def has(self, shape: Shape) -> bool:
        return any(issubclass(cls, _CLASSES[shape]) for cls in self._classes)

    def misfits(self, *shapes: Shape) -> dict[int, Any]:
        fitting = (NoneType, *(cls for shape in shapes for cls in _CLASSES[shape]))
        values = () if all(issubclass(cls, fitting) for cls in self._classes) else self._values
        return {row: value for row, value in enumerate(values) if not isinstance(value, fitting)}

    def field(self, key: str) -> list[Any]:
        others = [self._keys[other] for other in other_spellings(key, self.keys)]
        return values_of_key(self._objects, self._keys[key], others)

    def items(self) -> tuple[np.ndarray, list[Any]]:
        lists = self._only("list", ())
        return np.fromiter(map(len, lists), int, len(lists)), list(chain.from_iterable(lists))

    def item(self, position: int) -> list[Any]:
        return [items[position] if -len(items) <= position < len(items) else None for items in self._only("list", ())]

    def _only(self, shape: Shape, empty: Any) -> Sequence[Any]:
        fitting = _CLASSES[shape]
        if self._classes <= set(fitting):
            return self._values
        return [value if isinstance(value, fitting) else empty for value in self._values]


def _parsed(values: Sequence[Any]) -> list[Any]:
    """The values with each text read as JSON. Blank text is null, and text that is no JSON stays as it is."""
    texts = [value for value in values if type(value) is str]
    documents = iter(parse_fast(texts) or map(_document, texts))
    return [next(documents) if type(value) is str else value for value in values]


def _document(text: str) -> Any:
    with suppress(*JSON_ERRORS):
        return DECODER.decode(text) if text.strip() else None
    return text
