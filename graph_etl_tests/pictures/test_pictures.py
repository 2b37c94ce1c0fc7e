import base64
import json
import re
from xml.etree import ElementTree

import dagster as dg

from graph_etl import build_definitions
from graph_etl.graph import catalog
from graph_etl.model.parse import load_model
from graph_etl.pictures import drawing, text
from graph_etl.pictures.live import live_shape
from graph_etl.pictures.shape import LabelShape, LinkShape, Shape, model_shape
from graph_etl_tests.project import ROOT, Project, run_command

SHOP = ROOT / "data/shop/graph.yaml"
ODD = ['</td><script>"x"</script>', r"a\N \\ \G", "&lt; & ]]> `b` *c*", 'end"] --> x|y #35; %%{', "名前 é"]


def words(svg):
    return [each.text for each in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def odd_shape():
    return Shape(
        [LabelShape(name, [name], [name]) for name in ODD], [LinkShape(name, name, ODD[0], [name]) for name in ODD]
    )


def test_the_terminal_shows_each_label_with_what_leaves_it():
    assert run_command("schema", SHOP).stdout.splitlines()[5:] == [
        "(Order)                      key id; date, status",
        "  └─CONTAINS─> (Product)     quantity",
        "(Supplier)                   key id; … all columns",
        "  └─SUPPLIES─> (Product)     lead_days",
    ]


def test_a_files_ending_picks_the_format(tmp_path):
    done = run_command("schema", SHOP, "--out", "new/shop.svg")
    assert done.stderr == "Wrote new/shop.svg.\n"
    drawn = words((tmp_path / "new/shop.svg").read_text())
    assert {"Supplier", "SUPPLIES", "lead_days"} <= set(drawn)
    assert drawn == words((ROOT / "docs/images/schema.svg").read_text()), "The manual's picture is out of date."
    refused = run_command("schema", SHOP, "--out", "graph.yaml")
    assert (refused.returncode, "give --format" in refused.stderr) == (2, True)


def test_mappings_merge_and_a_shared_label_gets_a_box(tmp_path):
    model = """
        sources: {s: {csv: s.csv}}
        nodes:
          Firm: [{source: s, key: no, labels: Party, properties: a}, {source: s, key: no, name: more, properties: b}]
        relationships: {OWNS: {source: s, from: Firm, to: {Party: other}, key: since}}
        outputs: {copy: {source: s, to_csv: copy.csv}}
    """
    assert model_shape(load_model(Project(tmp_path, None).write(model).path)) == Shape(
        [LabelShape("Firm", ["no"], ["a", "b"]), LabelShape("Party", ["no"], [])],
        [LinkShape("Firm", "OWNS", "Party", ["since"])],
    )


def test_names_stay_text_in_svg_and_in_the_page():
    assert sorted(words(drawing.svg(odd_shape()))) == sorted(ODD * 5)
    assert "<script" not in drawing.page(odd_shape(), ODD[0])


def test_names_stay_text_in_mermaid():
    lines = text.mermaid(odd_shape()).splitlines()[1:]
    labels = [re.fullmatch(r'  n\d -->\|"((?:[\w ]|#\d+;)*)"\| n0', line)[1] for line in lines[len(ODD) :]]
    assert [re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label) for label in labels] == ODD
    assert all(re.fullmatch(r'  n\d\("(?:[\w ]|#\d+;|</?[bu]>|<br>)*"\)', line) for line in lines[: len(ODD)])


def test_control_characters_reach_neither_terminal_nor_svg():
    shape = Shape([LabelShape("a\x1b[2J\nb", [], [" "])], [])
    assert text.terminal(shape) == "(a\ufffd[2J\ufffdb)\n"
    assert words(drawing.svg(shape))[0] == "a\ufffd[2J\ufffdb"


def test_the_live_picture_counts_each_relationship_once(graph):
    assert text.terminal(live_shape(graph)) == "The graph is empty.\n"
    graph.rows("CREATE CONSTRAINT FOR (n:Person) REQUIRE n.id IS UNIQUE")
    graph.rows(
        "CREATE (a:Person:Admin {id: 1, name: 'a'}), (b:Person {id: 2}), (c:`Ci``ty`), (bare {x: 1}), (:_GraphEtl), "
        "(a)-[:KNOWS {since: 1}]->(b), (b)-[:KNOWS]->(a), (a)-[:IN]->(c), (b)-[:IN]->(c), (bare)-[:IN]->(c)"
    )
    found = json.loads(run_command("schema", "--live", "--json").stdout)
    assert [(each["name"], each["key"], each["properties"], each["count"]) for each in found["labels"]] == [
        ("Admin", [], ["id", "name"], 1),
        ("Ci`ty", [], [], 1),
        ("Person", ["id"], ["name"], 2),
        ("", [], ["x"], 1),
    ]
    assert [(each["start"], each["type"], each["end"], each["count"]) for each in found["links"]] == [
        ("", "IN", "Ci`ty", 1),
        ("Person", "IN", "Ci`ty", 2),
        ("Person", "KNOWS", "Person", 2),
    ]


def test_each_pattern_of_a_type_has_its_own_properties(graph, monkeypatch):
    monkeypatch.setattr(catalog, "SAMPLE_SIZE", 2)
    graph.rows(
        "CREATE (a:A), (b:B), (both:A:B), (bare), (a)-[:R {x: 1}]->(b), (a)-[:R {x: 2}]->(b), (a)-[:R {x: 3}]->(b), "
        "(b)-[:R]->(a), (both)-[:R {y: 1}]->(a), (bare)-[:R {z: 1}]->(a)"
    )
    assert [(each.start, each.end, each.properties, each.count) for each in live_shape(graph).links] == [
        ("", "A", ["z"], 1),
        ("A", "A", ["y"], 1),
        ("A", "B", ["x"], 3),
        ("B", "A", [], 1),
    ]


def test_the_schema_asset_shows_the_picture(latest_project):
    latest_project.write("sources: {s: {csv: s.csv}}\nnodes: {A: {source: s, key: id}}")
    latest_project.graph.rows("UNWIND range(1, 1200) AS id CREATE (:`![x](y)` {id: id})")
    job = build_definitions(latest_project.path).resolve_job_def("export")
    (event,) = job.execute_in_process(
        asset_selection=[dg.AssetKey(["export", "schema"])]
    ).get_asset_materialization_events()
    markdown = event.materialization.metadata["picture"].value
    encoded = re.fullmatch(r"!\[[\w ]+\]\(data:image/svg\+xml;base64,([\w+/=]+)\)", markdown)[1]
    assert {"![x](y)", "1,200"} <= set(words(base64.b64decode(encoded)))
