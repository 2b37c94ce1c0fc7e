"""Gremlin's files, KGX, and plain lists of edges."""

import csv
import json
from collections import Counter
from pathlib import Path

import pytest

from graph_etl.model.parse import load_model
from graph_etl_tests.infer.models import MODEL, created, kinds, run_init, write

ROOT = "biolink:NamedThing"


def types(graph):
    return dict(map(tuple, graph.rows("MATCH ()-[r]->() RETURN type(r), count(*)")))


def test_gremlin(latest_project):
    files = write(
        vertices="~id,~label,name:String(single),tags:String[],since:Date,ok:Bool,a\\:b\n"
        "v1,person;admin,Ann,a\\;b;c,2020-01-02,true,x\nv2,person,Bo,,,,\nv3,,Tool,,,,\n",
        edges="~id,~from,~to,~label,weight:Double\ne1,v1,v2,knows,0.5\ne2,v1,v2,knows,0.5\ne3,v1,v3,made,\n",
    )
    run_init(*files)
    latest_project.load()
    ann, bo = latest_project.nodes("person")
    assert ann.pop("since").iso_format().startswith("2020-01-02T00:00:00")
    assert (ann, bo) == (
        {"id": "v1", "name": "Ann", "tags": ["a;b", "c"], "ok": True, "a:b": "x"},
        {"id": "v2", "name": "Bo"},
    )
    assert [node["id"] for label in ("admin", "vertex") for node in latest_project.nodes(label)] == ["v1", "v3"]
    assert latest_project.edges("knows", "id", "weight") == [("v1", "v2", "e1", 0.5), ("v1", "v2", "e2", 0.5)]
    assert latest_project.edges("made") == [("v1", "v3")]


def test_kgx_gives_one_graph_from_tsv_and_from_json_lines(latest_project):
    nodes = [
        {"id": "G:1", "category": ["biolink:Gene", ROOT], "name": '"a|b', "synonym": ["[Na+]", "s"]},
        {"id": "D:1", "category": ["biolink:Disease"], "name": "flu", "synonym": None},
    ]
    edges = [
        {"id": f"e:{n}", "subject": "G:1", "predicate": f"biolink:{name}", "object": end, "publications": ["PMID:1"]}
        for n, (name, end) in enumerate([("causes", "D:1"), ("causes", "D:1"), ("part_of", "X:9")])
    ]
    for name, rows in (("nodes", nodes), ("edges", edges)):
        Path(f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        cells = [
            ["|".join(value) if isinstance(value, list) else value or "" for value in row.values()] for row in rows
        ]
        Path(f"{name}.tsv").write_text("".join("\t".join(line) + "\n" for line in [rows[0], *cells]))
    assert "Found 3 labels and 2 relationship types." in run_init("nodes.tsv", "edges.tsv")
    latest_project.load()
    assert latest_project.nodes("biolink:Gene") == nodes[:1]
    assert [node["id"] for node in latest_project.nodes(ROOT)] == ["D:1", "G:1", "X:9"]
    assert types(latest_project.graph) == {"biolink:causes": 2, "biolink:part_of": 1}
    MODEL.unlink()
    run_init("nodes.jsonl", "edges.jsonl")
    again = latest_project.plan().values()
    assert [outcome.counts["unchanged"] for outcome in again] == [3, 3]


def test_public_kgx(datasets, latest_project):
    if not (folder := datasets / "kgx").is_dir():
        pytest.skip("there is no kgx/ among the data sets")
    files = [folder / "graph_nodes.tsv", folder / "graph_edges.tsv"]
    nodes, edges = (
        list(csv.DictReader(file.read_text().splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE)) for file in files
    )
    run_init(*files)
    latest_project.load()
    ids = {row["id"] for row in nodes} | {row[end] for row in edges for end in ("subject", "object")}
    labels = latest_project.graph.rows(f"MATCH (n:`{ROOT}`) UNWIND labels(n) AS label RETURN label, count(*)")
    categories = Counter(name for _, name in {(row["id"], row["category"]) for row in nodes})
    assert dict(map(tuple, labels)) == {**categories, ROOT: len(ids)}
    assert types(latest_project.graph) == Counter(row["predicate"] for row in edges)


def test_a_plain_edge_file_gives_nodes_and_relationships():
    run_init(*write(graph_edges="source,target,weight\n1,2,0.5\n2,x,1\n3,x,2\n"))
    assert created() == {"Node": 4, "CONNECTED_TO": 3}
    assert (kinds("Node"), kinds("CONNECTED_TO")) == ({"id": "string"}, {"weight": "float"})


def test_a_plain_edge_file_finds_its_node_file_and_its_types():
    files = write(
        nodes="Id,Label\n1,a\n2,b\n3,c\n",
        kin="from,to,relation,since\n1,2,KNOWS,2001\n1,2,LIKES,2001\n2,3,KNOWS,2002\n",
        edges="Source,Target,Type,Id\n1,2,Directed,0\n1,2,Directed,1\n3,4,Directed,2\n",
    )
    assert "1 label and 3 relationship types" in run_init(*files)
    assert created() == {"Node": 4, "kin": 3, "CONNECTED_TO": 3}
    assert list(kinds("CONNECTED_TO")) == ["Id", "Type"]


def test_a_type_that_another_edge_file_has_stays_a_property():
    run_init(*write(old="source,target,type\n1,2,X\n2,3,Y\n", new="source,target,type\n1,2,X\n1,2,Z\n"))
    assert (created(), list(kinds("old"))) == ({"Node": 3, "old": 2, "NEW": 2}, [])
    assert list(kinds("NEW")) == ["type"]


def test_columns_that_only_sound_like_ends_stay_properties():
    files = write(
        bands="from,to,rate\n0,10,0.1\n10,20,0.2\n",
        emails="id,from,to,subject\n1,a,b,hi\n2,b,a,re\n",
        phrases="phrase_id,source,target\n1,yes,ja\n2,no,nein\n",
    )
    run_init(*files)
    assert not load_model(MODEL).file.relationships
