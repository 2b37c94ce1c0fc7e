"""Blocks of JSON that Arrow parses give just what the exact parser gives."""

from pathlib import Path

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.sources.files import json as json_files
from graph_etl.sources.files import json_blocks
from graph_etl_tests.sources.reading import read

USUAL = '{"id": 1, "f": 0.5, "o": {"n": 1, "f": 0.5, "t": "a", "z": null}, "l": [{"n": 1}], "tags": ["a"], "e": []}'
ODD = [
    *(
        f'{{"id": 2, "o": {{"n": {value}}}}}'
        for value in ("1.5", '"7"', "true", "9223372036854775808", "-0", "[1]", "1e2")
    ),
    *(f'{{"f": {value}, "o": {{"f": {value}}}}}' for value in ("9007199254740993", "NaN", "1e999", "-Infinity", "3")),
    *(f'{{"o": {{"t": {value}}}}}' for value in ('"2024-01-01"', r'"\ud800"', r'"\udc00"', r'"\u0000é"', "1", '"\t"')),
    *('{"o": {"z": 1}}', '{"o": {"n": 1, "n": 2}}', '{"o": {"n": 1, "n": 1}}', '{"o": "x"}', '{"o": {"new": 1}}'),
    *('{"l": [null, {}]}', '{"l": {"n": 1}}', '{"tags": [null]}', '{"e": [null, null]}', '{"e": [1]}', '{"id": 01}'),
    *("null", "[]", "{}", "{} {}", '{"id": 1', '{"id": 1},', '{"id": 1,}', '{"o":\n{"n": 1}}'),
]
MAPPINGS = [
    {"properties": ["f", "tags", "e", "o.n", "o.f", "o.t", "o.z", "l.n"], "explode": "l"},
    {"properties": ["o", "l.0"]},
]


def outcome(mapping):
    try:
        result = read({"json": "t.jsonl"}, **mapping)
    except GraphEtlError as error:
        return str(error)
    named = ["id", *mapping["properties"]]
    return [repr(result.column(name)) + result.kinds[name] for name in named], result.places, result.invalid


@pytest.mark.parametrize("mapping", MAPPINGS)
def test_an_odd_line_among_usual_ones(monkeypatch, mapping):
    monkeypatch.setattr(json_files, "BLOCK_CHARACTERS", 3 * len(USUAL))
    parsed, real = [], json_blocks._table
    monkeypatch.setattr(json_blocks, "_table", lambda *given: parsed.append(real(*given)) or parsed[-1])
    for odd in ODD if "explode" in mapping else ['{"o": {"t": "b", "n": 2}, "l": [{}]}']:
        Path("t.jsonl").write_text("\n".join([*[USUAL] * 7, odd, *[USUAL] * 4]))
        monkeypatch.setattr(json_blocks, "LEAST_ROWS", 100)
        exact = outcome(mapping)
        monkeypatch.setattr(json_blocks, "LEAST_ROWS", 1)
        assert outcome(mapping) == exact, odd
    assert any(table is not None for table in parsed) == ("explode" in mapping)
