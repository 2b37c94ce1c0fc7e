"""Values as the text of a CSV cell, and back. DuckDB writes the text; Arrow and `json` read it."""

import base64
import json
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.safe_names import FORMULA
from graph_etl.staging import sql
from graph_etl.values.types import ValueType

_FORMULA_STARTS = sql.listed(map(ord, "' \t\r\n=+@-"))
_POINT = ("srid", "x", "y", "z")


def text(value: str, kind: ValueType) -> str:
    """SQL for the text of a staged value."""
    if kind.scalar == "point" and kind.is_list:
        return f"'[' || array_to_string(list_transform({value}, lambda item: {text('item', kind.item)}), ',') || ']'"
    if kind.is_list:
        return f"to_json({value})::VARCHAR"
    if kind.scalar == "point":
        flat = f"srid := {value}[1]::INTEGER, x := {value}[2], y := {value}[3]"
        return (
            f"CASE len({value}) WHEN 3 THEN to_json(struct_pack({flat})) "
            f"WHEN 4 THEN to_json(struct_pack({flat}, z := {value}[4])) END::VARCHAR"
        )
    if kind.scalar == "float":
        special = f"WHEN isnan({value}) THEN 'NaN' WHEN {value} > 0 THEN 'Infinity' WHEN {value} < 0 THEN '-Infinity'"
        return f"CASE WHEN isfinite({value}) THEN {value}::VARCHAR {special} END"
    return f"base64({value})" if kind.scalar == "bytes" else f"{value}::VARCHAR"


def reference(key: Sequence[tuple[str, ValueType]]) -> str:
    """SQL for how relationships name a node: the text of its key, or a JSON array of the key's parts."""
    if len(key) == 1:
        return text(*key[0])
    parts = (value if kind == ValueType("integer") else text(value, kind) for value, kind in key)
    return f"json_array({sql.listed(parts)})::VARCHAR"


def by_precedence(keys: dict[str, list[str]]) -> list[str]:
    """Labels in order of precedence: those with a key first.

    A node's first label is its primary one. Relationships name the node by it, and restore reads its file.
    """
    return sorted(keys, key=lambda label: (not keys[label], label))


def lacks_all(labels: str, names: Iterable[str]) -> str:
    """SQL for whether a list of labels, which may be null, has none of these."""
    return f"NOT coalesce(list_has_any({labels}, {sql.constant(list(names))}::VARCHAR[]), false)"


def escaped(value: str) -> str:
    """SQL for text that a spreadsheet will not run."""
    is_formula = (
        f"CASE WHEN ascii({value}) IN ({_FORMULA_STARTS}) THEN regexp_matches({value}, {sql.constant(FORMULA)}) END"
    )
    return f"CASE WHEN {is_formula} THEN '''' || {value} ELSE {value} END"


def unescaped(texts: pa.Array) -> pa.Array:
    """Undo `escaped`."""
    if not pc.any(is_marked := pc.starts_with(texts, "'")).as_py():
        return texts
    is_escaped = pc.and_(is_marked, pc.match_substring_regex(texts, FORMULA))
    return pc.if_else(is_escaped, pc.utf8_slice_codeunits(texts, 1), texts)


def parsed(texts: pa.Array, kind: ValueType) -> pa.Array:
    """Parse cell texts into staged values, which undoes `text`."""
    if kind.scalar == "bytes":
        return pa.array(
            [None if encoded is None else base64.b64decode(encoded) for encoded in texts.to_pylist()], kind.arrow
        )
    if kind.is_list or kind.scalar == "point":
        document = f"[{','.join(texts.fill_null('null').to_pylist())}]"
        return pa.array(json.loads(document, object_hook=_coordinates), kind.arrow)
    return texts.cast(kind.arrow)


def _coordinates(point: dict[str, Any]) -> list[float]:
    return [float(point[name]) for name in _POINT if name in point]
