"""The knowledge-graph example and its page, and an open set of types in Dagster, in exports and in pictures."""

import csv
import json
import shutil
from collections import Counter

import jsonschema
import pytest
import yaml

from graph_etl import build_definitions
from graph_etl.model.json_schema import json_schema
from graph_etl.model.lineage import select
from graph_etl.model.parse import load_model
from graph_etl.pictures.shape import model_shape
from graph_etl_tests.assets.looking import lineage, run, shown
from graph_etl_tests.migrate import commands
from graph_etl_tests.project import ROOT, Project, moved, wipe
from graph_etl_tests.test_manual import blocks

EXAMPLE = ROOT / "data/knowledge"
OPEN, LISTED = (text for language, _, text in blocks("docs/knowledge-graphs.md") if language == "yaml")


@pytest.fixture(autouse=True)
def example(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)


def sizes(project):
    return dict(map(tuple, project.graph.rows("MATCH ()-[r]->() RETURN type(r), count(*)")))


def test_the_example_loads_and_exports_as_one_asset(latest_project):
    assert latest_project.path.read_text() == OPEN
    with (EXAMPLE / "edges.tsv").open() as file:
        expected = Counter(row["predicate"] for row in csv.DictReader(file, delimiter="\t"))
    latest_project.graph.rows("CREATE (:Theirs)-[:THEIRS]->(:Theirs)")
    definitions = build_definitions("graph.yaml")
    assert shown(run(definitions))["relationship/statements"]["dagster/row_count"] == expected.total()
    assert sizes(latest_project) == expected | Counter(THEIRS=1)
    query = "MATCH (:Drug {name: 'Aspirin'})-[r:INHIBITS]->(:Gene {name: 'PTGS1'}) RETURN r.confidence"
    assert latest_project.graph.rows(query)[0][0] == 0.99
    exported = shown(run(definitions, "export"))
    assert [row.data["name"] for row in exported["export/relationship/statements"]["files"].records] == sorted(expected)
    assert [row.data["name"] for row in exported["export/other"]["files"].records if row.data["name"].isupper()] == [
        "THEIRS"
    ]


def test_the_pages_listed_types_load(latest_project):
    latest_project.write(LISTED).load()
    assert sizes(latest_project) == {"HELPS_WITH": 6, "BLOCKS": 6}


def test_lineage_selection_pictures_and_the_schema_know_both_forms(tmp_path):
    project, upstream = Project(tmp_path, None), ["node/Thing", "source/edges"]
    assert lineage(build_definitions(project.path))["relationship/statements"] == upstream
    assert [link.type for link in model_shape(load_model(project.path)).links] == ["$(predicate)"]

    reader = "sources:\n  found: {cypher: RETURN 1 AS id, depends_on: [effects]}\n"
    model = load_model(project.write(LISTED.replace("sources:\n", reader)).path)
    found, assets = lineage(build_definitions(project.path)), ["relationship/BLOCKS", "relationship/HELPS_WITH"]
    assert [found[name] for name in (*assets, "source/found")] == [upstream, upstream, assets]
    assert sorted(map(str, select(model, ["effects"]))) == assets
    assert [link.type for link in model_shape(model).links] == ["HELPS_WITH", "BLOCKS"]

    schema = jsonschema.Draft7Validator(json.loads(json_schema()))
    texts = (
        OPEN,
        LISTED,
        OPEN.replace("predicate}", "predicate, values: [A]}"),
        OPEN.replace("{column: predicate}", "A"),
    )
    assert [schema.is_valid(yaml.safe_load(text)) for text in texts] == [True, True, True, False]


def test_a_restore_of_files_from_two_exports_keeps_the_claims_and_no_watermark(latest_project):
    project = latest_project.write(OPEN.replace("edges.tsv,", "edges.tsv, cursor: confidence,"))
    project.load()
    commands.run("export", "--out", "backup")
    with (project.folder / "edges.tsv").open("a") as file:
        file.write("drug:aspirin\tTREATS\tdisease:pain\t1\ndrug:warfarin\tINHIBITS\tgene:LDLR\t2\n")
    project.load()
    commands.run("export", "--out", "backup", "--label", "INHIBITS")
    wipe(project.graph, schema=False)
    commands.run("restore", "backup")
    project.graph.rows("MATCH (a:Thing {name: 'Pain'}) CREATE (a)-[:TREATS]->(a)")
    counts = {"read": 22, "updated": 1, "unchanged": 20, "duplicates": 1, "deleted": 1}
    assert moved(project.load()["statements"]) == counts
