"""Paths into nested data give the same typed rows from every kind of source."""

import csv
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graph_etl.sources.validate import validate_model
from graph_etl_tests.sources.reading import execute, failure, read, read_file, save_model

ORDERS = [
    {"id": 1, "customer": {"id": 7, "at": {"city": "Oslo"}}, "lines": [{"sku": "a", "qty": "2"}, {"sku": "b"}]},
    {"id": 2, "customer": None, "lines": []},
    {"id": 3, "customer": {"id": 2**53 + 1, "at": None}, "lines": None},
]
KINDS = ["json", "parquet", "sqlite", "csv", "pandas", "arrow", "transform"]


def saved(kind, rows):
    """The arguments of `read` and `save_model` for the same rows in a kind of source."""
    Path("t.json").write_text("\n".join(map(json.dumps, rows)))
    flat = [[row["id"], *(json.dumps(row[name]) for name in ("customer", "lines"))] for row in rows if kind != "json"]
    Path(f"{kind}_rows.py").write_text(
        f"import pandas as pd, pyarrow as pa\nROWS = {rows!r}\n"
        "pandas, arrow, same = lambda: pd.DataFrame(ROWS), lambda: pa.Table.from_pylist(ROWS), lambda frame: frame"
    )
    match kind:
        case "parquet":
            pq.write_table(pa.Table.from_pylist(rows), "t.parquet")
            return {"source": {"parquet": "t.parquet"}}
        case "sqlite":
            values = ", ".join(map(str, map(tuple, flat)))
            script = f"CREATE TABLE t (id INT, customer JSON, lines JSON); INSERT INTO t VALUES {values}"
            execute("sqlite:///t.db", script)
            return {"source": {"table": "db.t"}, "url": "sqlite:///t.db"}
        case "csv":
            with Path("t.csv").open("w", newline="") as file:
                csv.writer(file).writerows([["id", "customer", "lines"], *flat])
            return {"source": {"csv": "t.csv"}}
        case "pandas" | "arrow":
            return {"source": {"python": f"{kind}_rows:{kind}"}}
    return {"source": {"json": "t.json"} | ({"transform": "transform_rows:same"} if kind == "transform" else {})}


def read_json(rows, properties, columns=None, **mapping):
    source = saved("json", rows)["source"] | {"columns": columns or {}}
    return read(source, properties=properties, **mapping)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_source_gives_the_same_values(kind):
    arguments = saved(kind, ORDERS)
    arguments["source"]["columns"] = {"lines.qty": "integer"}
    paths = ["customer.id", "Customer.AT.city", "lines.sku", "lines.qty"]
    validate_model(save_model(**arguments, properties=paths, explode="lines"))
    result = read(**arguments, properties=paths, explode="lines")
    assert [result.column(path) for path in paths[:2]] == [[7, None, 2**53 + 1], ["Oslo", None, None]]
    assert [result.column(path) for path in paths[2:]] == [[["a", "b"], [], []], [[2, None], [], []]]
    assert not result.invalid


@pytest.mark.parametrize("kind", ["json", "parquet"])
def test_a_position_picks_one_item(kind):
    result = read(**saved(kind, ORDERS), properties=["lines.0.sku", "lines.-1.sku", "lines.2.sku"])
    assert [result.column(f"lines.{n}.sku") for n in (0, -1, 2)] == [["a", None, None], ["b", None, None], [None] * 3]


@pytest.mark.parametrize(
    ("mapping", "message"),
    [
        ({"properties": ["customer.idd"]}, "has no column 'customer.idd'. Did you mean 'customer.id'?"),
        ({"properties": ["lines.sku"]}, "lines is a list: add it to `explode`, or pick one item, as in lines.0.sku."),
        ({"properties": ["lines.skuu"], "explode": "lines"}, "Did you mean 'lines.sku'?"),
        ({"properties": ["customer.id"], "explode": "customer"}, "customer is not a list."),
        ({"properties": ["id.x"]}, "id holds no object."),
        ({"properties": ["client.id"]}, "has no column 'client.id'."),
    ],
)
def test_validate_and_load_refuse_the_same_paths(mapping, message):
    parquet = saved("parquet", ORDERS)
    assert message in failure(validate_model, save_model(**parquet, **mapping))
    assert message in failure(read, **parquet, **mapping)
    assert message in failure(read, **saved("json", ORDERS), **mapping)


def test_a_path_that_no_row_has_may_be_optional_and_nulls_alone_refuse_none():
    assert (
        read_json(ORDERS, ["customer.fax"], {"customer.fax": {"required": False}}).column("customer.fax") == [None] * 3
    )
    assert read_json(ORDERS[1:2], ["customer.fax", "lines.x"], explode="lines").column("lines.x") == [[]]


def test_a_column_with_exactly_the_name_wins_even_if_only_a_later_batch_has_it():
    rows = [{"id": n, "user": "ann"} for n in range(10_001)] + [{"id": 0, "user": {"id": 1}, "user.id": 5}]
    result = read_json(rows, ["user.id"])
    assert not result.invalid and set(result.column("user.id")) == {None, 5}
    assert read_json([{"id": 1, "tags": {"addr": 0, "addr.street": "x"}}], ["tags.addr.street"]).rows[0] == {
        "id": 1,
        "tags.addr.street": "x",
    }


def test_a_value_of_another_shape_or_type_makes_only_its_row_invalid():
    rows = [
        ORDERS[0],
        {"customer": "cus_1"},
        {"lines": {"qty": 1}},
        {"lines": [{"qty": 1}, {"qty": "x"}]},
        {"lines": [3]},
    ]
    result = read_json(rows, ["customer.id", "lines.qty"], {"lines.qty": "integer"}, explode="lines")
    assert result.invalid == {
        2: "customer.id cannot be read, since customer is 'cus_1' and not an object.",
        3: "lines.qty cannot be read, since lines is {'qty': 1} and not a list.",
        4: "lines.qty 'x' is not an integer. Correct it, or list it under `nulls` if it means missing.",
        5: "lines.qty cannot be read, since lines is 3 and not an object.",
    }


def test_a_word_for_a_missing_value_may_stand_for_an_object():
    result = read_file('id,doc\n1,NULL\n2,"{""a"": ""NULL""}"\n3,"{""a"": 5}"\n', properties=["doc.a"], nulls="NULL")
    assert (result.column("doc.a"), result.invalid) == ([None, None, "5"], {})


def test_a_parquet_map_and_points_within_a_list():
    stops = [[{"at": [10.5, 59.0]}, {"at": None}]]
    tags = pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int64()))
    pq.write_table(pa.table({"id": [1], "tags": tags, "stops": stops}), "t.parquet")
    columns = {"place": {"type": "point", "latitude": "stops.at.1", "longitude": "stops.at.0"}}
    result = read({"parquet": "t.parquet", "columns": columns}, properties=["tags.k", "place"], explode="stops")
    assert (result.column("tags.k"), result.column("place")) == ([1], [[[4326, 10.5, 59.0], None]])
    message = failure(read, {"parquet": "t.parquet", "columns": columns, "cursor": "stops.at.0"}, explode="stops")
    assert "only a mapping with `explode: stops` can use it." in message


def optional(values):
    return st.none() | values


LEAVES = st.fixed_dictionaries({"n": optional(st.integers(-(2**63), 2**63 - 1))})
MIDDLES = st.fixed_dictionaries({"parts": optional(st.lists(optional(LEAVES), max_size=3))})


@settings(max_examples=30)
@given(st.lists(optional(st.lists(optional(MIDDLES), max_size=3)), min_size=1, max_size=4))
def test_nested_lists_keep_their_shape(lines):
    rows = [{"id": n, "customer": None, "lines": value} for n, value in enumerate(lines)]
    expected = [
        [[(leaf or {}).get("n") for leaf in (line or {}).get("parts") or []] for line in row or []] for row in lines
    ]
    for kind in ("json", "parquet", "csv"):
        result = read(**saved(kind, rows), properties=["lines.parts.n"], explode=["lines", "lines.parts"])
        assert result.column("lines.parts.n") == expected


@pytest.mark.parametrize("kind", ["json", "parquet"])
def test_a_key_that_objects_spell_differently_is_one_field_unless_an_object_has_both(kind):
    objects = [{"email": "a", "m": "b", "M": "c"}, {"Email": "d", "M": "e"}]
    maps = pa.array([list(fields.items()) for fields in objects], pa.map_(pa.string(), pa.string()))
    pq.write_table(pa.table({"id": [1, 2], "c": maps}), "t.parquet")
    Path("t.json").write_text(json.dumps([{"id": number, "c": fields} for number, fields in enumerate(objects, 1)]))
    found = read({kind: f"t.{kind}"}, properties=["c.email", "c.m"])
    assert (found.column("c.email"), found.column("c.m")) == (["a", "d"], ["b", None])


def test_the_spellings_of_a_key_are_one_in_every_block_of_a_file(monkeypatch):
    monkeypatch.setattr("graph_etl.sources.files.json.BLOCK_CHARACTERS", 2**13)
    rows = [{"id": 1, "name": "a", "c": {"email": "b"}}, {"id": 2, "Name": "a", "C": {"Email": "b"}}] * 500
    found = read_json(rows, ["name", "c.email"])
    assert (found.column("name"), found.column("c.email")) == (["a"] * 1000, ["b"] * 1000)
