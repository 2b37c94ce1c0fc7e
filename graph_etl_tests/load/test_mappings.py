import pytest

from graph_etl.errors import GraphEtlError, UsageError
from graph_etl_tests.project import moved


def labels(project):
    rows = project.graph.rows("MATCH (n:P) RETURN n.id, labels(n)")
    return {key: sorted(names) for key, names in rows}


def test_where_gives_each_edge_its_own_rows_type(latest_project):
    model = """
        sources: {links: {csv: links.csv}}
        nodes:
          P: [{source: links, key: {id: a}}, {source: links, key: {id: b}}]
        relationships:
          OWNS: {source: links, from: {P: a}, to: {P: b}, where: {type: OWNS}}
          RENTS: {source: links, from: {P: a}, to: {P: b}, where: {type: {not: OWNS}}}
    """
    outcomes = latest_project.write(model, links="a,b,type\n1,2,OWNS\n1,3,RENTS\n2,3, OWNS\n").load()
    assert moved(outcomes["P"]) == {"read": 6, "created": 3, "duplicates": 3}
    assert moved(outcomes["OWNS"]) == {"read": 3, "created": 2, "filtered": 1}
    assert (latest_project.edges("OWNS"), latest_project.edges("RENTS")) == ([("1", "2"), ("2", "3")], [("1", "3")])


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("{n: {min: 9, max: 10}}", "12"),
        ("{n: [9, 100]}", "13"),
        ("{n: null}", "4"),
        ("{n: {not: null}}", "123"),
        ("{at: {min: 2024-01-02}}", "23"),
        ("{at: '2024-01-02T01:00Z', n: 10}", "2"),
    ],
)
def test_where_compares_typed_values(latest_project, where, kept):
    model = f"""
        sources: {{t: {{csv: t.csv, columns: {{n: integer, at: datetime}}}}}}
        nodes: {{P: {{source: t, key: id, where: {where}}}}}
    """
    rows = "id,n,at\n1,9,2024-01-02T01:00+02:00\n2,10,2024-01-01T23:00-02:00\n3,100,2024-03-01T00:00Z\n4,,\n"
    latest_project.write(model, t=rows).load()
    assert "".join(node["id"] for node in latest_project.nodes("P")) == kept


@pytest.mark.parametrize("setting", ["where: {n: {min: 9}}", "on_conflict: {latest: n}"])
def test_text_is_not_ordered_as_if_it_were_numbers(latest_project, setting):
    model = f"{{sources: {{t: {{csv: t.csv}}}}, nodes: {{P: {{source: t, key: id, {setting}}}}}}}"
    with pytest.raises(UsageError, match="n is text, in which 9 comes after 10"):
        latest_project.write(model, t="id,n\n1,10\n").load()


def test_explode_counts_each_item_and_an_empty_list_once(project):
    model = """
        sources: {t: {csv: t.csv, columns: {tags: {type: list, separator: '|'}}}}
        nodes:
          P: {source: t, key: id, properties: tags}
          Tag: {source: t, key: {id: tags}, explode: tags}
        relationships:
          HAS: {source: t, from: P, to: Tag, explode: tags}
    """
    outcomes = project.write(model, t="id,tags\n1,a| b ||a\n2,\n3,|\n").load()
    assert (
        moved(outcomes["HAS"])
        == moved(outcomes["Tag"])
        == {"read": 5, "created": 2, "duplicates": 1, "no_reference": 2}
    )
    assert project.edges("HAS") == [("1", "a"), ("1", "b")]
    assert project.nodes("P") == [{"id": "1", "tags": ["a", "b", "a"]}, {"id": "2"}, {"id": "3", "tags": []}]
    assert project.load()["P"].counters == {}


def test_a_label_from_a_column_follows_its_value_and_others_stay(project):
    model = "{sources: {t: {csv: t.csv}}, nodes: {P: {source: t, key: id, labels: [Party, {column: kind}]}}}"
    project.write(model, t="id,kind\n1,Buyer\n2,Sel`ler\n3,\n").load()
    assert labels(project) == {"1": ["Buyer", "P", "Party"], "2": ["P", "Party", "Sel`ler"], "3": ["P", "Party"]}
    project.graph.rows("MATCH (n:P {id: '3'}) SET n:Mine REMOVE n:Party")
    outcome = project.write(t="id,kind\n1,Buyer\n2,Buyer\n3,\n").load()["P"]
    assert outcome.counters == {"labels_added": 2, "labels_removed": 1}
    assert labels(project) == {"1": ["Buyer", "P", "Party"], "2": ["Buyer", "P", "Party"], "3": ["Mine", "P", "Party"]}
    project.write(t="id,kind\n1,\n").load()
    assert labels(project)["1"] == ["P", "Party"]


def test_mappings_merge_and_each_touches_only_its_own(project):
    model = """
        sources:
          crm: {csv: crm.csv, columns: {id: integer}}
          shop: {csv: shop.csv}
        nodes:
          P:
            - {source: crm, key: id, properties: [name, email]}
            - {source: shop, key: {id: customer}, properties: [email, town], labels: Buyer}
    """
    project.write(
        model, crm="id,name,email\n1,A,old\n2,B,kept\n", shop="customer,email,town\n01,new,X\n2,,Y\n3,c,Z\n"
    ).load()
    merged = [
        {"id": 1, "name": "A", "email": "new", "town": "X"},
        {"id": 2, "name": "B", "email": "kept", "town": "Y"},
        {"id": 3, "email": "c", "town": "Z"},
    ]
    assert project.nodes("P") == project.nodes("Buyer") == merged
    assert project.load()["P"].counters == {}
    assert project.write(shop="customer,email,town\n1,new,X\n3,c,Z\n").load()["P"].counters == {}


ACTORS = """
    sources: {t: {csv: t.csv}, links: {csv: links.csv}}
    nodes:
      P: {source: t, key: {id: who}, where: {kind: p}, labels: Actor}
      Q: {source: t, key: {id: who}, where: {kind: q}, labels: Actor}
      Theirs: {key: id}
    relationships:
      R:
        - {source: links, from: {Actor: a}, to: {Theirs: b}}
        - {source: links, from: {Theirs: b}, to: {P: c}}
"""


def test_ends_may_be_a_shared_label_or_someone_elses_and_a_type_may_join_several_pairs(project):
    project.graph.rows("CREATE (:Theirs {id: 7})")
    project.write(ACTORS, t="who,kind\n1,p\n2,q\n", links="a,b,c\n1,7,1\n2,7,\n")
    planned = moved(project.plan()["R"])
    assert moved(project.load()["R"]) == planned == {"read": 4, "created": 3, "no_reference": 1}
    assert project.edges("R") == [("1", 7), ("2", 7), (7, "1")]
    assert project.load()["R"].counters == {}


def test_an_end_that_fits_two_nodes_is_refused(latest_project):
    latest_project.graph.rows("CREATE (:Theirs {id: 7})")
    with pytest.raises(GraphEtlError, match="the graph has 2 of Actor with id '1'"):
        latest_project.write(ACTORS, t="who,kind\n1,p\n1,q\n", links="a,b,c\n1,7,\n").load()


def test_a_named_mapping_adds_to_its_label_with_that_labels_key_type(project):
    model = """
        sources: {t: {csv: t.csv, columns: {id: integer}}, scores: {csv: scores.csv}}
        nodes:
          P: [{source: t, key: id}, {name: score, source: scores, key: id, properties: score}]
    """
    project.write(model, t="id\n1\n2\n", scores="id,score\n1,high\n")
    planned = moved(project.plan()["P/score"])
    assert moved(project.load()["P/score"]) == planned == {"read": 1, "updated": 1}
    assert project.nodes("P") == [{"id": 1, "score": "high"}, {"id": 2}]


def test_a_label_that_where_gave_goes_when_the_row_falls_to_another_mapping(latest_project):
    mappings = ", ".join(f"{{source: t, key: id, where: {{is: {name}}}, labels: {name}}}" for name in ("Open", "Shut"))
    latest_project.write(f"{{sources: {{t: {{csv: t.csv}}}}, nodes: {{P: [{mappings}]}}}}", t="id,is\n1,Open\n").load()
    latest_project.write(t="id,is\n1,Shut\n").load()
    assert labels(latest_project) == {"1": ["P", "Shut"]}


def test_a_json_key_that_no_row_has_any_more_is_removed(latest_project):
    latest_project.write("{sources: {t: {json: t.json}}, nodes: {P: {source: t, key: id, properties: all}}}")
    for row in ('{"id": 1, "p": 1, "q": 2}', '{"id": 1, "p": 1}'):
        (latest_project.folder / "t.json").write_text(row)
        latest_project.load()
    assert latest_project.nodes("P") == [{"id": 1, "p": 1}]
    assert latest_project.load()["P"].counters == {}


def test_a_comparison_written_as_a_value_is_told_its_form(latest_project):
    text = "{sources: {t: {csv: t.csv, columns: {n: integer}}}, nodes: {P: {source: t, key: n, where: {n: '>2'}}}}"
    with pytest.raises(UsageError, match=r"where\.n: '>2' is not a value\. To compare, give \{min"):
        latest_project.write(text, t="n\n3\n").load()


def test_a_named_mapping_without_latest_leaves_the_order_among_the_others(latest_project):
    model = """
        sources: {a: {csv: a.csv, columns: {v: integer}}, b: {csv: b.csv, columns: {v: integer}}, c: {csv: c.csv}}
        nodes:
          P:
            - {source: a, key: id, properties: n, on_conflict: {latest: v}}
            - {source: b, key: id, properties: n, on_conflict: {latest: v}}
            - {name: late, source: c, key: id, properties: n}
    """
    latest_project.write(model, a="id,v,n\n1,9,a\n2,9,a\n", b="id,v,n\n1,1,b\n2,1,b\n", c="id,n\n2,c\n")
    for _ in range(2):
        latest_project.load()
        assert [node["n"] for node in latest_project.nodes("P")] == ["a", "c"]
