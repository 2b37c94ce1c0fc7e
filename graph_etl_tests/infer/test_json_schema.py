import json
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from graph_etl.model.faults import ModelError
from graph_etl.model.json_schema import json_schema
from graph_etl.model.parse import load_model
from graph_etl_tests.infer.models import MODEL, run_init
from graph_etl_tests.project import ROOT

VALIDATOR = Draft7Validator(json.loads(json_schema()))
SHORT_FORMS = """
name: 2024
export: no
databases: {db: "sqlite:///a.db"}
sources:
  s:
    csv: s.csv
    nulls: [NULL, -999, '\\N']
    skip: 1
    on_invalid: skip
    max_invalid: 10
    transform: clean:rows
    partition: {every: day, start: 2023-10-01, column: day}
    columns:
      day: date
      2020: {type: float, min: 0, max: 1.5, required: yes}
      ok: {type: boolean, one_of: true}
      any:
  t: {table: db.t, cursor: updated_at}
  u: {http: "https://example.org/rows", description: }
nodes:
  A: {source: s, key: id, properties: all, labels: B, where: {ok: true, n: [1, 2], x: {not: null}, y: null}}
  C:
    - {source: t, key: {id: 1}, properties: [a, {b: c}], labels: [D, {column: kind}], indexes: [a, [a, b]]}
    - {source: u, key: id, on_conflict: {latest: at}, delete: {when: gone}, max_delete: 0.5, scope: {n: 1}}
relationships:
  R: {source: u, from: {A: a}, to: {C: {id: c}}, on_conflict: first, delete: missing}
"""


def complaints(text):
    """An editor knows only JSON's types, so a date is text to it."""
    content = json.loads(json.dumps(YAML(typ="safe", pure=True).load(text), default=str))
    return [error.message for error in VALIDATOR.iter_errors(content)]


def test_it_is_a_schema_with_descriptions():
    Draft7Validator.check_schema(VALIDATOR.schema)
    assert "Lines to skip" in VALIDATOR.schema["definitions"]["Source"]["properties"]["skip"]["description"]


@pytest.mark.parametrize("path", sorted(ROOT.glob("data/*/*.yaml")), ids=lambda path: path.parent.name)
def test_it_accepts_the_examples(path):
    assert complaints(path.read_text()) == []


def test_it_accepts_every_short_form():
    MODEL.write_text(SHORT_FORMS)
    load_model(MODEL)
    assert complaints(SHORT_FORMS) == []


@pytest.mark.parametrize(
    ("sound", "faulty"),
    [
        ("name: 2024", "nmae: 2024"),
        ("export: no", "export: maybe"),
        ("csv: s.csv", "csv: [s.csv]"),
        ("csv: s.csv", "csv: s.csv\n    parquet: s.parquet"),
        ("csv: s.csv", "encoding: utf-8"),
        ("skip: 1", "skip: -1"),
        ("skip: 1", "skip: one"),
        ("day: date", "day: dat"),
        ("required: yes", "requird: yes"),
        ("{source: s, key: id,", "{source: s,"),
        ("{column: kind}", "{colum: kind}"),
        ("{not: null}", "{never: 1}"),
        ("from: {A: a}, ", ""),
        ("on_conflict: first", "on_conflict: best"),
        ("delete: missing", "delete: all"),
    ],
)
def test_it_refuses_what_a_load_refuses(sound, faulty):
    MODEL.write_text(text := SHORT_FORMS.replace(sound, faulty))
    with pytest.raises(ModelError):
        load_model(MODEL)
    assert complaints(text)


@pytest.mark.parametrize(
    "arguments", [("--example", "shop"), (ROOT / "data/shop",), (ROOT / "data/shop/suppliers.db",)]
)
def test_written_models_name_the_schema_beside_them(arguments):
    run_init(*arguments, "--out", "new/graph.yaml")
    text = Path("new/graph.yaml").read_text()
    name = text.splitlines()[0].removeprefix("# yaml-language-server: $schema=")
    assert Path("new", name).read_text() == run_init("--json-schema")
    assert complaints(text) == []
