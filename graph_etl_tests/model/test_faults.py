import json
from textwrap import dedent

import pytest

from graph_etl.errors import UsageError
from graph_etl.model.lineage import select
from graph_etl.model.parse import load_model
from graph_etl.model.versions import entry_version
from graph_etl.sources.validate import validate_model
from graph_etl_tests.project import ROOT

SOURCES = "sources: {t: {csv: t.csv}, u: {csv: u.csv}}\n"
NODES = SOURCES + "nodes: {A: {source: t, key: a}, B: {source: t, key: b}, I: {source: u, key: id}}\n"
SLICED = "sources: {t: {csv: t.csv, partition: {values: [x], column: p}}, u: {csv: u.csv, cursor: c}}\n"


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "graph.yaml").write_text(dedent(text))
        return "graph.yaml"

    return save


def test_all_faults_come_at_once_with_line_cause_and_nearest_name(saved, tmp_path):
    (tmp_path / "orders.csv").write_text("order_id,total\n")
    path = saved("""\
        sources:
          orders: {csv: orders.csv}
          typo: {csv: orders.csv, columns: {total: flaot}}
        nodes:
          Order: {source: orders, key: orderid}
          Other: {source: order, key: order_id}
          Third: {source: orders, key: order_id, propertys: all}
          Third: {source: orders, key: order_id, propertys: all}
        relationships:
          IN: {source: orders, from: {Other: total}, to: Ordr}
    """)
    with pytest.raises(UsageError) as failure:
        validate_model(path)
    assert str(failure.value).splitlines() == [
        "graph.yaml:3 sources.typo.columns.total: 'flaot' is not known here. Did you mean 'float'?",
        "graph.yaml:5 nodes.Order.key: orders has no column 'orderid'. Did you mean 'order_id'?",
        "graph.yaml:6 nodes.Other.source: 'order' is not under `sources`. Did you mean 'orders'?",
        "graph.yaml:8 nodes.Third: repeats the key on line 7. Keep one of them.",
        "graph.yaml:8 nodes.Third.propertys: unknown key. Did you mean 'properties'?",
        "graph.yaml:10 relationships.IN.to: 'Ordr' is not under `nodes`. Did you mean 'Order'?",
    ]


def test_an_entry_that_the_schema_refuses_has_its_names_checked_too(saved, tmp_path):
    (tmp_path / "orders.csv").write_text("order_id,total\n")
    path = saved("""\
        sources:
          orders: {csv: orders.csv}
          far: {table: erp.t, skip: x}
          derived: {cypher: RETURN 1, depends_on: [Sale, Order/more]}
        nodes:
          Order:
            - {source: orders, key: orderid, labels: Sale, propertys: [total], indexes: total}
            - {source: order, name: more}
        relationships:
          IN: {source: orders, from: Ordr, where: {totl: 1}}
          ON: {from: Sale, to: Order}
        outputs:
          o: {source: orders, to_csv: o.csv, columns: tota, format: x}
    """)
    with pytest.raises(UsageError) as failure:
        validate_model(path)
    assert [line.partition(": ")[0].removeprefix("graph.yaml:") for line in str(failure.value).splitlines()] == [
        *("3 sources.far.skip", "3 sources.far.table"),
        *("7 nodes.Order[0].propertys", "7 nodes.Order[0].key", "8 nodes.Order[1]", "8 nodes.Order[1].source"),
        *("10 relationships.IN", "10 relationships.IN.from", "10 relationships.IN.where", "11 relationships.ON"),
        *("13 outputs.o.format", "13 outputs.o.columns"),
    ]


def test_a_source_may_depend_on_an_extra_label(saved):
    model = load_model(
        saved("""\
            sources: {g: {cypher: RETURN 1, depends_on: Person}, t: {csv: t.csv}}
            nodes: {Score: {source: g, key: a}, Actor: {source: t, key: a, labels: Person}}
        """)
    )
    assert [entry.name for entry in select(model, ["+Score"])] == ["Actor", "Score"]


def test_a_model_written_as_json_may_hold_an_emoji(saved):
    model = load_model(saved(json.dumps({"nodes": {"A😀": {"key": "😀"}}})))
    assert [(entry.name, entry.mappings[0].key) for entry in model.entries] == [("A😀", {"😀": "😀"})]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a model has"),
        ("nodes:\n\t- x", "graph.yaml:2: this is not valid YAML"),
        (SOURCES, "loads nothing"),
        (SOURCES + "nodes: {A: {source: t}}", "give `key`"),
        (SOURCES + "nodes: {_GraphEtlX: {source: t, key: a}}", "graph-etl's own"),
        (SOURCES + "nodes: {A: {source: t, key: a, properties: [x, {x: y}]}}", "given twice"),
        (SOURCES + "nodes: {A: {source: t, key: a, properties: name, indexes: nam}}", "Did you mean 'name'"),
        (SOURCES + "nodes: {A: [{source: t, key: a}, {source: u, key: b}]}", r"A\[1\].key: an earlier mapping"),
        (SOURCES + "nodes: {A: {source: t, key: a, max_delete: 5}}", "needs `delete`"),
        ("databases: {d: {}}\nnodes: {A: {source: d.t, key: a}}", "either `url` or `url_env`"),
        ("databases: {erp: x}\nnodes: {A: {source: epr.t, key: a}}", "Did you mean 'erp'"),
        (NODES + "relationships: {R: {source: t, from: A, to: A}}", "both ends would use"),
        (NODES + "relationships: {R: {source: t, from: A, to: I}}", "the column 'id' of t"),
        (NODES + "relationships: {R: {source: t, from: A, to: {B: [x, y]}}}", r"the key of B is \['b'\]"),
        (NODES + "relationships: {R: {source: t, from: A}}", "give `to`"),
        (NODES.replace("key: a", "key: a, delete: missing").replace("key: b", "key: b, labels: A"), "would delete"),
        (SLICED + "nodes: {A: {source: t, key: a, delete: missing}}", r"Map the partition's `column` \(p\)"),
        (
            SLICED.replace("cursor: c", "partition: {values: [y], column: p}") + "nodes: {A: {source: t, key: a}}",
            "one scheme",
        ),
        (
            "sources: {t: {csv: t.csv, partition: {every: month, start: 2024-01-05, column: p}}}\nnodes: {A: {key: a}}",
            "whole month",
        ),
    ],
)
def test_a_fault_names_its_cause(saved, text, message):
    with pytest.raises(UsageError, match=message):
        load_model(saved(text))


def test_yaml_words_and_numbers_are_names(saved):
    model = load_model(
        saved(
            SOURCES
            + "nodes: {NO: {source: t, key: 007}, ON: {source: t, key: yes}}\n"
            + "relationships: {IN: {source: t, from: NO, to: ON}}"
        )
    )
    assert [str(entry) for entry in model.entries] == ["node/NO", "node/ON", "relationship/IN"]
    assert model.entries[2].mappings[0].identity_columns == ["007", "yes"]


@pytest.mark.parametrize(
    ("choices", "names"),
    [
        (["Order"], {"Order"}),
        (["node/Order", "Supplier"], {"Order", "Supplier"}),
        (["+PLACED"], {"Customer", "Order", "PLACED"}),
        (["Order+"], {"Order", "PLACED", "CONTAINS"}),
    ],
)
def test_selection(choices, names):
    assert {entry.name for entry in select(load_model(ROOT / "data/shop/graph.yaml"), choices)} == names


def test_an_edit_changes_only_its_own_assets_version(saved):
    def versions(text):
        model = load_model(saved(text))
        return [entry_version(model, entry) for entry in model.entries]

    def changed(text):
        return [old != new for old, new in zip(versions(NODES), versions(text), strict=True)]

    assert changed(NODES.replace("key: b", "key: b, properties: x")) == [False, True, False]
    assert changed(NODES.replace("t.csv", "t.csv, columns: {b: integer}")) == [False, True, False]
    assert changed(NODES.replace("t.csv", "t.csv, nulls: NA")) == [True, True, False]
    assert changed("# A comment.\n" + NODES.replace("key: b", "key: b, description: Bees")) == [False] * 3


@pytest.mark.parametrize("rest", ["key: a, properties: b, c", "key: a, c", "key: a, c: ", "key:a"])
def test_an_unknown_key_is_a_fault_even_without_a_value(saved, rest):
    with pytest.raises(UsageError, match=r"nodes\.A\.(c|key:a): unknown key\. It has no value: a list needs"):
        load_model(saved(f"{SOURCES}nodes: {{A: {{source: t, {rest}}}}}"))
    assert load_model(saved(f"{SOURCES}nodes: {{A: {{source: t, key: a, delete: }}}}")).entries[0].name == "A"
