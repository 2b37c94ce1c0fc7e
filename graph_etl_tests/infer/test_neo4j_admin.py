"""neo4j-admin's files give, through `init`, the graph that neo4j-admin itself makes of them."""

import random
import re
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graph_etl.graph.connection import Graph
from graph_etl.model.parse import load_model
from graph_etl.settings import Neo4jSettings
from graph_etl_tests.export.graphs import assert_same, picture
from graph_etl_tests.infer.models import MODEL, SEEDS, comments, created, kinds, outcomes, run_init, write
from graph_etl_tests.project import moved

VALUES = {
    "text": ['""', '" pad, ""q"" "', "NULL"],
    "n:int": ["-7", "", "0"],
    "big:long": ["9223372036854775807", "", "1"],
    "x:double": ["1.234", "1e300", "NaN"],
    "f:float": ["0.1", "", "4"],
    "ok:boolean": ["True", "yes", "false"],
    "c:char": ["c", "", "é"],
    "a:b:string": ["1", "2", "3"],
    "tags:string[]": ["x; y;;z;", "[a]", '""'],
    "sizes:double[]": ["0.1;2", "", "3"],
    "raw:byte[]": ["1;-2", "", "0"],
    "days:date[]": ["2024-02-29;2015-W30-2", "", "2018-05"],
    "day:date": ["2018-05", "20180510", "2015-202"],
    "at:datetime": ["2018-05-10T10:30", "2018-05-10T10:30[Europe/Berlin]", "2018-05-10T10:30:00.12-03:00"],
    "zoned:datetime{timezone:Europe/Stockholm}": ["2018-10-28T02:30", "2018-03-25T02:30", "2018-05-10T10:30Z"],
    "local:localdatetime": ["2018-05-10T10:30:01.123456789", "2018-05-10T21", ""],
    "clock:time{timezone:+02:00}": ["10:30", "10:30Z", "2140"],
    "plain:localtime": ["10:30", "", "23:59:59.5"],
    "took:duration": ["P1Y2M3DT4H5.5S", "PT36H", ""],
    "home:point{crs:WGS-84}": ['"{latitude:55.6, longitude:12.9}"', '"{y:51.5, x:-0.1}"', ""],
    "spot:point": ['"{x:1, y:2}"', '"{x:1, y:2, z:3}"', '"{latitude:1, longitude:2, height:3}"'],
}
FILES = {
    "values": "id:ID(Value){id-type:long},:IGNORE,:IGNORE,:LABEL,"
    + ",".join(VALUES)
    + "".join(f"\n{n},a,b,Value," + ",".join(texts[n] for texts in VALUES.values()) for n in range(3)),
    "movies-header": "movieId:ID,title,year:int,:LABEL\n",
    "movies-part1": "m1,First,1999,Movie\nm2,Second,2003,Movie;Sequel\n",
    "movies-part2": "m3,Third,2004,Movie;Sequel\nTotal,,,Movie\n",
    "parties": "partyId:ID,name,:LABEL\np1,Ann,Person;Actor\np2,Bo,Person\np3,Acme,Studio\np4,Cy,Studio;Person\n",
    "roles_header": ":START_ID,role,:END_ID,:TYPE\n",
    "roles": "p1,A,m1,ACTED_IN\np1,B,m1,ACTED_IN\np2,C,m2,ACTED_IN\np2,D,m1,DIRECTED\np2,E,m3,WROTE\n",
    # One type between several pairs of labels, and relationships that nothing tells apart.
    "links": ":START_ID,:END_ID,:TYPE,w:int\np1,m1,LIKES,1\np3,p1,LIKES,\nm1,m2,LIKES,2\np1,p2,PAYS,5\np1,p2,PAYS,5\n"
    "p2,p2,KNOWS,\np4,p1,OWES,1\n",
    "more_pays": ":START_ID,:END_ID,:TYPE\np1,p2,PAYS\n",
    "seats": "row:ID(Seat),number:ID(Seat),:LABEL\na,1,Seat\na,2,Seat\n",
    "holds": ":START_ID(Value),:END_ID(Seat),:END_ID(Seat),:TYPE\n0,a,1,HOLDS\n1,a,2,HOLDS\n",
}
NODES = ["values", "movies-header,movies-part1,movies-part2", "parties", "seats"]
RELATIONSHIPS = ["roles_header,roles", "links", "more_pays", "holds"]


def option(kind, names, folder):
    return f"--{kind}=" + ",".join(f"{folder / name}.csv" for name in names.split(","))


def test_the_graph_is_the_one_that_neo4j_admin_imports(latest_project, own_neo4j, tmp_path):
    write(**FILES)
    server = own_neo4j(tmp_path / ".imported")
    files = [option("nodes", names, tmp_path) for names in NODES]
    files += [option("relationships", names, tmp_path) for names in RELATIONSHIPS]
    server.admin("database", "import", "full", "neo4j", *files)
    running = server.start()
    with Graph(Neo4jSettings(running.uri, running.username, running.password)) as imported:
        wanted = picture(imported)
    server.stop()
    assert (wanted["nodes"].total(), wanted["relationships"].total()) == (13, 15)
    assert "Found 7 labels and 8 relationship types." in run_init(".")
    latest_project.load()
    assert [each for outcome in latest_project.plan().values() for each in outcome.samples] == []
    # The one difference: relationships that are alike in all else need a key.
    assert latest_project.graph.rows("MATCH ()-[r:PAYS]->() REMOVE r.row_number, r.source RETURN count(r)")[0][0] == 3
    assert_same(picture(latest_project.graph) | {"schema": []}, wanted | {"schema": []})


def test_labels_types_and_spelling_come_from_the_options_or_else_from_names():
    write(h=":ID;tags:string[];v:vector{dimensions:2}\n", a="1;'x|y;z';'1;2'\n", r=":START_ID;:END_ID\n1;1\n01;1\n")
    options = ["--id-type=INTEGER", "--quote='", "--array-delimiter=U+007C"]
    run_init("--nodes=Film:Work=h.csv,a.csv", "--relationships=CITES=r.csv", *options)
    assert created() == {"Film": 1, "CITES": 2}
    assert kinds("Film").items() >= {"id": "integer", "tags": "list<string>"}.items()
    assert load_model(MODEL).file.nodes["Film"][0].fixed_labels == ["Work"]
    files = write(
        people_nodes="id:ID,tags:string[]\n1,a|b\n",
        b="id:ID(Shop-ID)\n1\n",
        works_at_rels=":START_ID,:END_ID(Shop-ID)\n1,1\n",
        sells=":START_ID(Shop-ID),:END_ID(Items)\n1,7\n1,8\n",
        notes="a,b\n1,2\n",
    )
    assert "split by |" in run_init(*files, "--out", "named.yaml")
    assert created(Path("named.yaml")) == {"Person": 1, "Shop": 1, "Item": 2, "WORKS_AT": 1, "SELLS": 2}
    assert "notes.csv: it has no header of nodes" in comments(Path("named.yaml"))


def test_rows_that_neo4j_admin_would_stop_at_are_counted():
    files = write(
        n="id:ID,age:int,:LABEL\na,1,P\na,2,P\nb,old,P\n,3,P\nc,4,P\n",
        r=":START_ID,:END_ID,:TYPE\na,c,X\na,b,X\nc,a,Y\n",
    )
    assert "A load will skip rows of n." in run_init(*files)
    found = outcomes()
    assert moved(found["P"]) == {"read": 5, "created": 2, "duplicates": 1, "invalid": 2}
    assert moved(found["r"]) == {"read": 3, "created": 2, "missing_node": 1}
    assert "first n.csv:4: age:int 'old'" in comments()


def test_parquet_files_and_a_separator_at_the_end_of_each_line():
    pq.write_table(pa.table({"id:ID": [1, 2], "x": [0.5, 1], ":LABEL": [["A", "B"], ["A"]]}), "n.parquet")
    run_init("n.parquet", *write(r=":START_ID,:END_ID,:TYPE,\n1,2,X,\n1,2,X,\n"))
    assert (created(), kinds("A")) == ({"A": 2, "r": 2}, {"id": "integer", "x": "float"})


def test_one_label_in_two_id_spaces_keeps_its_nodes_apart():
    run_init(*write(a="id:ID(Staff),:LABEL\n1,Person\n", b="id:ID(Guests),:LABEL\n1,Person\n2,Person\n"))
    assert created() == {"Staff": 1, "Guest": 2}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"n": "id:ID,age:itn\n1,2\n"}, "n.csv: the column 'age:itn' has the unknown type 'itn'"),
        ({"r": ":START_ID,:TYPE\n1,X\n"}, "r.csv has only one of :START_ID and :END_ID"),
        ({"a": "x:ID,:LABEL\n1,A\n", "b": "y:ID,:LABEL\n1,B\n"}, "The id '1' is that of a A and of a B"),
        (
            {"a": "x:ID,y:ID\n1,2\n", "r": ":START_ID,:END_ID\n12,12\n"},
            "names a node by 1 column, but the id of A has 2",
        ),
        ({"a_header": "x:ID\n"}, "it is a header, and no file with its rows is named after it"),
    ],
)
def test_files_that_make_no_graph_are_refused(files, message):
    with pytest.raises(Exception, match=re.escape(message)):
        run_init(*write(**files))


@pytest.mark.parametrize("seed", SEEDS)
def test_every_row_becomes_one_entity(seed):
    rng, files, wanted = random.Random(seed), {}, Counter()
    for number in range(2):
        labels = [";".join(rng.sample("ABC", rng.randrange(3))) for _ in range(4)]
        rows = "".join(f"{4 * number + n},{names}\n" for n, names in enumerate(labels))
        files[f"n{'ab'[number]}"] = f"{rng.choice(['id', 'id', 'code'])}:ID,:LABEL\n{rows}"
        rows = [[rng.choice("015"), rng.choice("026"), rng.choice("XXYZ"), rng.choice(["", 1, 2])] for _ in range(8)]
        files[f"r{'ab'[number]}"] = ":START_ID,:END_ID,:TYPE,w:int\n" + "".join(
            "{},{},{},{}\n".format(*r) for r in rows
        )
    run_init(*write(**files))
    nodes = load_model(MODEL).file.nodes
    for name, number in created().items():
        wanted["nodes" if name in nodes else "relationships"] += number
    assert wanted == {"nodes": 8, "relationships": 16}
