"""A damaged model is read or refused with its place, and never crashes the parser."""

import copy
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graph_etl.errors import UsageError
from graph_etl.model.document import read_document
from graph_etl.model.lineage import in_order
from graph_etl.model.parse import load_model, model_from
from graph_etl.model.versions import entry_version
from graph_etl_tests.sources.test_fuzz import EXAMPLES, damaged

MODEL = """\
databases: {db: {url: "sqlite:///a.db", timeout: 5}}
sources:
  t: &t
    csv: t.csv
    quote: "'"
    encoding: cp1252
    columns: {at: {type: datetime, timezone: UTC}, b: {pattern: "a+", one_of: [a]}}
    partition: {every: week, start: 2024-01-01, end: 2024-03-01, column: at}
  u: {<<: *t, cursor: {column: at, lag: 1d}, on_invalid: skip, max_invalid: 5%}
  api: {http: {url: "http://localhost", timeout: 5, pages: {number: page}}, transform: {call: "a:b"}}
  g: {cypher: RETURN 1, depends_on: [A]}
nodes:
  A: {source: t, key: {id: a}, labels: [X, {column: k}], where: {b: {not: x}}, indexes: [id], delete: {when: d}}
  B:
    - {source: db.b, key: b, properties: all, on_conflict: {latest: at}}
    - {name: more, source: g, key: b}
relationships:
  R: {source: api, from: {A: {id: a}}, to: B, cardinality: many-to-one, scope: {s: x}}
outputs:
  o: {source: g, to_table: db.o, key: b, columns: [c]}
export: {to: out}
"""
WORDS = [
    *("", " ", "\0", "x", "A", "X", "t", "db.", ".", "all", "missing", "-1", "nan", "inf", "1e400", "é", "9" * 5000),
    *("999999999w", "0001-01-01T00:00+01:00", "9999-12-31T23:00-05:00", "a{99999999999999999999}", "(" * 999),
    *("{partition}", "../..", "idna", "undefined", "%"),
]
KEYS = ["source", "key", "from", "name", "labels", "type", "columns", "values", "table", "latest", "x", "", "json_"]
LEAVES = st.sampled_from([None, *WORDS])
PARTS = LEAVES | st.lists(LEAVES, max_size=2) | st.dictionaries(st.sampled_from(KEYS), LEAVES, max_size=2)
NOISE = [
    *"\n\t :-[]{},&*!|>'\"#%?\0\x85\ufeff",
    "<<: ",
    "---\n",
    '"\\ud800"',
    '"\\U99999999"',
    "%YAML 1.9\n---\n",
    "&t ",
]


def slots(content):
    for key in range(len(content)) if isinstance(content, list) else content if isinstance(content, dict) else ():
        yield content, key
        yield from slots(content[key])


def check(parse, *arguments):
    try:
        model = parse(*arguments)
    except UsageError as error:
        assert str(error).startswith("graph.yaml")
        str(error).encode()
    else:
        assert len({entry_version(model, entry) for entry in in_order(model)}) > 0
        assert not model.partitions or model.partitions.keys()


def test_any_value_in_any_place():
    Path("graph.yaml").write_text(MODEL)
    whole = read_document(Path("graph.yaml"))[0]
    assert len(model_from(whole, "graph.yaml").loaded_entries) == 5

    @settings(max_examples=3 * EXAMPLES)
    @given(st.lists(st.tuples(st.integers(0, 999), st.none() | st.sampled_from(KEYS), PARTS), min_size=1, max_size=2))
    def damage(edits):
        content = copy.deepcopy(whole)
        for number, other, value in copy.deepcopy(edits):
            parent, key = (places := list(slots(content)))[number % len(places)]
            parent[key if other is None or isinstance(parent, list) else other] = value
        check(model_from, content, "graph.yaml")

    damage()


def test_any_text():
    @settings(max_examples=EXAMPLES // 2)
    @given(damaged(st.just(MODEL), NOISE))
    def damage(text):
        Path("graph.yaml").write_bytes(text.encode())
        check(load_model, "graph.yaml")

    damage()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1d", "999999999w", "lag: this is longer than any calendar"),
        ("2024-01-01", "0001-01-01T00:00+01:00", "start: give a date from the year 1000"),
        ("2024-03-01", "9999-12-31T23:00-05:00", "end: give a date before the year 10000"),
        ("2024-01-01", "2024-01-01T00:00:00.5", "beginning of a whole day"),
        ("a+", "a{99999999999999999999}", "no regular expression"),
        ("5%", "9" * 5000, "give a count"),
        ("timeout: 5, pages", "timeout: inf, pages", "http.timeout"),
        ('"\'"', "«", "quote: give one ASCII character"),
        ('"\'"', '";"\n    separator: ";"', "are the same character"),
        ("not: x", "not: !x ", r":13 nodes.A.where.b.not: YAML reads !x as a tag"),
        ("t.csv", json.dumps("\ud800"), ":4 sources.t.csv: .* half of a Unicode"),
        ("t.csv", '"\\U99999999"', "not valid YAML"),
        ("databases", "%YAML 1.9\n---\ndatabases", "not valid YAML"),
    ],
    ids=lambda text: text[:20],
)
def test_odd_values_are_refused_by_name(old, new, message):
    Path("graph.yaml").write_text(MODEL.replace(old, new), "utf-8")
    with pytest.raises(UsageError, match=message):
        load_model("graph.yaml")
