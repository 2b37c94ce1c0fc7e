import subprocess
import sys

import pytest

from graph_etl import GraphEtlError
from graph_etl.model.faults import ModelError
from graph_etl.model.parse import load_model
from graph_etl.staging.outcome import Refused
from graph_etl_tests.infer.models import outcomes
from graph_etl_tests.migrate.commands import is_settled, migrate, model_changes, planned, refused, run
from graph_etl_tests.project import ROOT, Project, moved, wipe

pytestmark = pytest.mark.empty_schema

SEARCH = """
    sources:
      t: {csv: t.csv, columns: {e: {type: vector, dimensions: 2}, at: point}, on_invalid: skip}
    nodes:
      P:
        source: t
        key: id
        properties: [title, mail, at, e]
        unique: [{properties: mail, name: mails}]
        indexes: [{vector: e, name: near}, {fulltext: [title], name: words}, {text: title}, {point: at}, title]
    relationships:
      R: {source: t, from: {P: id}, to: {P: id}, properties: e, indexes: {vector: e, similarity: euclidean}}
"""
ROWS = 'id,title,mail,at,e\n1,Red fox,a,"1,2","[1,0]"\n2,Blue whale,b,,"[0,1]"\n'


def indexes(project):
    """Each of the users' indexes in words, with its name unless Neo4j chose that."""
    found = project.graph.rows(
        "SHOW INDEXES YIELD name, type, labelsOrTypes, properties, state, options, owningConstraint "
        "WHERE NOT labelsOrTypes[0] STARTS WITH '_GraphEtl' AND state = 'ONLINE' RETURN "
        "[CASE WHEN owningConstraint IS NULL THEN type ELSE 'UNIQUE' END] + labelsOrTypes + properties, name, "
        "options.indexConfig"
    )
    return {
        " ".join(
            [
                *words,
                *[name] * (not name.startswith(("index_", "constraint_"))),
                *(str(config[key]) for key in ("vector.dimensions", "vector.similarity_function") if key in config),
            ]
        )
        for words, name, config in found
    }


ALL = {
    "UNIQUE P id",
    "UNIQUE P mail mails",
    "VECTOR P e near 2 COSINE",
    "FULLTEXT P title words",
    "TEXT P title",
    "POINT P at",
    "RANGE P title",
    "VECTOR R e 2 EUCLIDEAN",
}


def test_indexes_are_planned_made_kept_by_a_restore_and_migrated(project):
    project.write(SEARCH, t=ROWS)
    assert len(planned()["new_indexes"]) == len(ALL)
    project.load()
    assert indexes(project) == ALL
    nearest = "CALL db.index.vector.queryNodes('near', 1, [0.1, 0.9]) YIELD node RETURN node.id"
    with_word = "CALL db.index.fulltext.queryNodes('words', 'fox') YIELD node RETURN node.id"
    assert [project.graph.rows(query)[0][0] for query in (nearest, with_word)] == ["2", "1"]

    before = project.snapshot()
    run("export", "--out", "backup")
    wipe(project.graph)
    run("restore", "backup")
    assert (indexes(project), project.snapshot(), is_settled(project)) == (ALL, before, True)

    edited = SEARCH.replace("e, name: near", "e, name: near, similarity: euclidean").replace(
        "[title],", "[title, mail],"
    )
    project.write(edited.replace("{text: title}, ", "").replace("[{properties: mail, name: mails}]", "title"))
    assert set(model_changes()) >= {
        "the vector index on P(e) changes its similarity function from COSINE to EUCLIDEAN",
        "the fulltext index on P(title, mail) changes its target from P(title) to P(title, mail)",
        "the constraint on P(title) changes its type from range to unique",
        "the text index on P(title) is dropped",
        "the constraint on P(mail) is dropped",
    }
    with pytest.raises(GraphEtlError, match=r"(?s)similarity function.*graph-etl migrate"):
        project.load()
    project.graph.rows("CREATE (:P {title: 'Red fox'})")
    assert "2 with {'title': 'Red fox'}" in refused(project)
    project.graph.rows("MATCH (p:P) WHERE p.id IS NULL DELETE p")
    migrate()
    kept = {"UNIQUE P id", "POINT P at", "VECTOR R e 2 EUCLIDEAN"}
    after = kept | {"UNIQUE P title", "VECTOR P e near 2 EUCLIDEAN", "FULLTEXT P title mail words"}
    assert (indexes(project), is_settled(project)) == (after, True)

    project.write(project.path.read_text().replace("P:", "Q:"))
    migrate()
    assert (indexes(project), is_settled(project)) == ({index.replace(" P ", " Q ") for index in after}, True)


def test_the_indexes_of_others_are_used_and_never_dropped(latest_project):
    two_labels = SEARCH.replace("    nodes:\n", "    nodes:\n      First: {source: t, key: id}\n")
    project = latest_project.write(two_labels, t=f"{ROWS}3,{'x' * 32_001},c,,\n")
    project.graph.rows("CREATE INDEX near FOR (n:Other) ON (n.x)")
    with pytest.raises(GraphEtlError, match=r"the index on Other\(x\) is called 'near'"):
        project.load()
    assert run("load", status=1).output.count("is called 'near'") == 1  # Also the assets after the first.
    assert project.snapshot() == []
    project.graph.rows("DROP INDEX near")
    project.graph.rows("CREATE FULLTEXT INDEX words FOR (n:P) ON EACH [n.title]")
    project.write(SEARCH.replace(", title]", "]").replace(", name: near", ""))
    assert "title has over 32,000 bytes" in project.load("P")["P"].first_rejects[0].reason
    project.write(SEARCH.partition("        unique")[0])
    migrate()
    assert indexes(project) == {"UNIQUE P id", "FULLTEXT P title words"}


def test_bulk_writes_vectors_and_all_indexes(tmp_path):
    Project(tmp_path, None).write(SEARCH, t=ROWS.replace("[1,0]", "[0.1,-2]"))
    run("bulk", "--out", "files")
    header, first, _ = (tmp_path / "files/1_nodes_P.csv").read_text().splitlines()
    assert (header.split(",")[-1], first.split(",")[-1]) == ('"e:float[]"', '"0.1;-2.0"')
    statements = (tmp_path / "files/constraints.cypher").read_text().splitlines()
    assert len(statements) == len(ALL)
    assert (
        "CREATE VECTOR INDEX `near` IF NOT EXISTS FOR (e:`P`) ON (e.`e`) "
        'OPTIONS {indexConfig: {`vector.dimensions`: 2, `vector.similarity_function`: "COSINE"}};'
    ) in statements


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("indexes: e", r"indexes: e is a list of floats.*\{vector: e\}"),
        ("indexes: [[id, list]]", r"list is a list of floats.*\{vector: list\}"),
        ("indexes: {vector: list}", "list is no vector"),
        ("indexes: {vector: nope}", "there is no property 'nope'"),
        ("indexes: {text: mail, point: mail}", "exactly one of"),
        ("indexes: {txt: mail}", "Did you mean 'text'"),
        ("indexes: [{vector: e}, {vector: e, similarity: euclidean}]", "given twice"),
        ("indexes: [{vector: e, name: a}], unique: {properties: mail, name: a}", "is called 'a'"),
        ("unique: id", "the key is unique already"),
        ("unique: e", "e is a vector"),
        ("where: {e: null}", "where: e is a vector, which can only be a property"),
    ],
)
def test_faults_of_the_model(tmp_path, keys, message):
    columns = "{e: {type: vector, dimensions: 2}, list: {type: list, of: float}}"
    model = f"sources: {{t: {{csv: t.csv, columns: {columns}}}}}\nnodes: {{P: {{source: t, key: id, {keys},"
    with pytest.raises(ModelError, match=message):
        load_model(Project(tmp_path, None).write(model + " properties: [e, list, mail]}}").path)


@pytest.mark.parametrize(
    ("index", "message"), [("e", r"\{vector: e\}"), ("{point: n}", "n is an? integer"), ("{text: e}", "only a string")]
)
def test_an_index_must_suit_the_type_that_the_data_shows(tmp_path, index, message):
    (tmp_path / "t.json").write_text('{"id": 1, "n": 2, "e": [0.5]}')
    model = (
        f"sources: {{t: {{json: t.json}}}}\nnodes: {{P: {{source: t, key: id, properties: all, indexes: [{index}]}}}}"
    )
    Project(tmp_path, None).write(model)
    with pytest.raises(ModelError, match=message):
        outcomes()


@pytest.mark.parametrize("keys", ["unique: mail", "indexes: {fulltext: [mail]}"])
def test_an_index_under_properties_all_must_name_a_column(tmp_path, keys):
    model = "sources: {t: {csv: t.csv}}\nnodes: {P: [{source: t, key: id, properties: all, " + keys + "}]}"
    project = Project(tmp_path, None).write(model, t="id,Mail\n1,a\n")
    with pytest.raises(ModelError, match=r"there is no property 'mail'\. Did you mean 'Mail'"):
        outcomes()
    project.write(model.replace("}]}", "}, {source: t, key: id, properties: {mail: Mail}}]}"))
    assert outcomes()


PEOPLE = """
    sources:
      t: {csv: t.csv, columns: {v: integer}, cursor: v}
      notes: {csv: notes.csv, columns: {v: integer}, cursor: v}
    nodes:
      P: {source: t, key: id, properties: [mail, a, b], unique: [mail, [a, b]], delete: {when: {op: d}}, max_delete: 9}
      Note: {source: notes, key: id}
    relationships:
      BY: {source: notes, from: {Note: id}, to: {P: {mail: author}}, cardinality: many-to-one}
"""


@pytest.mark.parametrize("others", [0, 60], ids=["reading all nodes", "seeking a few"])
def test_unique_values_are_checked_swap_and_find_ends(project, others):
    rows = {f"x{n}": f"x{n}@,,,,-{n}" for n in range(others)}

    def edit(**changes):
        rows.update(changes)
        return project.write(t="id,mail,a,b,op,v\n" + "".join(f"{key},{row}\n" for key, row in rows.items()))

    def load():
        plan, loaded = project.plan(), project.load()
        assert {name: moved(one) for name, one in plan.items()} == {name: moved(one) for name, one in loaded.items()}
        return {node["id"]: node.get("mail") for node in project.nodes("P") if node["id"] in "pqrs"}

    project.write(PEOPLE, notes="id,author,v\n1,a@,1\n2, b@ ,2\n")
    edit(p="a@,1,1,,1", q="b@ ,2,1,,2", r=",1,2,,3", s=",,,,4")
    assert (load(), project.edges("BY")) == ({"p": "a@", "q": "b@", "r": None, "s": None}, [("1", "p"), ("2", "q")])

    before = project.snapshot()
    with pytest.raises(Refused) as refusal:
        edit(r="a@,1,2,,5", s="c@,,,,5", t="c@,,,,5").load()
    line = 2 + others
    assert str(refusal.value).splitlines()[:4] == [
        "mail is `unique`, but P nodes would share 2 values:",
        f"  t.csv:{line + 2}: id 'r' has mail 'a@', and so has id 'p'.",
        f"  t.csv:{line + 3}: id 's' has mail 'c@', and so has id 't'.",
        f"  t.csv:{line + 4}: id 't' has mail 'c@', and so has id 's'.",
    ]
    assert project.snapshot() == before
    del rows["t"]

    # On its way from (1, 1) to (2, 2), p must not meet the combination of q or of r.
    edit(p="b@,2,2,,6", q="a@,2,1,,6", r=",1,2,,6")
    assert (load(), project.edges("BY")) == ({"p": "b@", "q": "a@", "r": None, "s": "c@"}, [("1", "q"), ("2", "p")])
    edit(p="b@,2,2,d,7", rs="b@,2,2,,7")
    assert (load()["rs"], project.edges("BY")) == ("b@", [("1", "q"), ("2", "rs")])
    assert is_settled(project)


def test_a_new_unique_sees_the_duplicates_that_the_graph_has(latest_project):
    model = "sources: {t: {csv: t.csv}}\nnodes: {P: {source: t, key: id, properties: mail, unique: mail}}"
    latest_project.graph.rows("CREATE (:P {id: '1', mail: 'a'}), (:P {id: '2', mail: 'a'})")
    with pytest.raises(Refused, match="id '1' has mail 'a', and so has id '2'"):
        latest_project.write(model, t="id,mail\n3,c\n").load()
    latest_project.write(t="id,mail\n2,b\n").load()
    assert indexes(latest_project) == {"UNIQUE P id", "UNIQUE P mail"}


def test_ends_by_a_named_mappings_property_and_by_that_of_a_label_that_others_load(latest_project):
    model = """
        sources: {t: {csv: t.csv, columns: {code: integer}}, links: {csv: links.csv}}
        nodes:
          P: [{source: t, key: id, unique: code}, {name: codes, source: t, key: id, properties: code}]
          Account: {key: id, unique: mail}
        relationships:
          links:
            source: links
            type: {column: kind}
            from: {P: {code: code}}
            to: {Account: {mail: mail}}
            properties: mail
            indexes: {text: mail}
    """
    project = latest_project.write(model, t="id,code\np,7\n", links="code,mail,kind\n007,a@,OWNS\n7,a@,USES\n")
    project.graph.rows("CREATE (:Account {id: 'a', mail: 'a@'})")
    assert moved(project.plan()["links"]) == moved(project.load()["links"]) == {"read": 2, "created": 2}
    assert project.edges("OWNS") == [("p", "a")]
    assert indexes(project) == {"UNIQUE P id", "UNIQUE P code", "TEXT OWNS mail", "TEXT USES mail"}
    with pytest.raises(ModelError, match=r"To find it by \['mail'\], put that under its `unique`"):
        project.write(model.replace(", unique: mail", "")).load()


def test_the_search_example(latest_project):
    folder = ROOT / "data/search"
    latest_project.path = folder / "graph.yaml"
    assert [outcome.counts["created"] for outcome in latest_project.load().values()] == [5, 10, 3, 10]
    _, command, *printed = (folder / "README.md").read_text().split("```console\n")[1].split("\n```")[0].splitlines()
    question = command.split('"')[1]
    done = subprocess.run([sys.executable, "-B", folder / "search.py", question], capture_output=True, text=True)
    assert done.stdout.splitlines() == printed, done.stderr
