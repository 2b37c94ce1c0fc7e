"""Values as neo4j-admin, Gremlin and our exports spell them."""

import json

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from graph_etl.safe_names import escape_formula
from graph_etl.values.graph_formats import GraphConverter

BERLIN = {"timezone": "Europe/Berlin"}


def read(type_name, text, format="neo4j", defaults=()):
    values, faults = GraphConverter(type_name, format=format, defaults=dict(defaults)).convert(pa.array([text]))
    return faults.get(0, values[0].as_py())


@pytest.mark.parametrize(
    ("type_name", "text", "defaults", "wanted"),
    [
        ("boolean", "True", {}, True),
        ("boolean", "yes", {}, False),
        ("list:string", "[a]; b;;", {}, ["[a]", " b", "", ""]),
        ("list:integer", "", {}, None),
        ("bytes", "1;-2", {}, b"\x01\xfe"),
        ("time", "21", {"timezone": "+02:00"}, "21:00:00+02:00"),
        ("time", "2140Z", {"timezone": "+02:00"}, "21:40:00Z"),
        ("datetime", "2015-W30-2T21", {}, "2015-07-21T21:00:00"),
        ("datetime", "2024-10-27T02:30:00.5", BERLIN, "2024-10-27T02:30:00.5+02:00[Europe/Berlin]"),
        ("datetime", "2024-03-31T02:30", BERLIN, "2024-03-31T03:30:00+02:00[Europe/Berlin]"),
        ("datetime", "2024-01-01T00:00[Asia/Tokyo]", BERLIN, "2024-01-01T00:00:00+09:00[Asia/Tokyo]"),
        ("datetime", "2024-01-01T00:00-03:00", BERLIN, "2024-01-01T00:00:00-03:00"),
        ("point", "{y: 51.5, x: -0.1}", {"crs": "WGS-84"}, [4326, -0.1, 51.5]),
        ("point", "{latitude: 1, longitude: 2, height: 3, crs: 'WGS-84-3D'}", {"crs": "WGS-84"}, [4979, 2, 1, 3]),
        ("point", "{x: 1, y: 2, z: 3}", {}, [9157, 1, 2, 3]),
    ],
)
def test_neo4j_admins_values(type_name, text, defaults, wanted):
    assert read(type_name, text, defaults=defaults) == wanted


def test_what_would_be_stored_wrongly_is_a_fault():
    assert "would lose" in read("point", "{x: 1, y: 2, z: 3}", defaults={"crs": "cartesian"})
    assert "off the earth" in read("point", "{latitude: 91, longitude: 2}")
    assert "not a point" in read("point", "{x: 1}")
    assert "no time zone" in read("datetime", "2024-01-01T00:00[Mars/Olympus]")
    assert "-128 to 127" in read("bytes", "200")
    assert "without nulls" in read("list:string", "[null]", "export")


@given(st.lists(st.text("'=+ ;(a\\\"", max_size=6), min_size=1))
def test_text_comes_back_as_it_was_written(texts):
    assert read("string", escape_formula(texts[0]), "export") == texts[0]
    assert read("list:string", json.dumps(texts), "export") == texts
    items = [text.replace("\\", "") + "a" for text in texts]
    assert read("list:string", ";".join(item.replace(";", "\\;") for item in items), "gremlin") == items
