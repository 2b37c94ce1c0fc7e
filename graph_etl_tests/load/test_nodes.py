import math

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.staging.outcome import Refused
from graph_etl_tests.project import moved

PLAIN = """
    sources:
      items: {csv: items.csv, columns: {kg: float}}
    nodes:
      Item: {source: items, key: id, properties: all}
"""


def last_transaction(graph):
    with graph.driver.session() as session:
        session.run("RETURN 1").consume()
        return session.last_bookmarks().raw_values


def test_a_second_load_commits_nothing(project):
    project.write(PLAIN, items="id,kg\n1,2.5\n2,\n")
    assert moved(project.load()["Item"]) == {"read": 2, "created": 2}
    assert project.nodes("Item") == [{"id": "1", "kg": 2.5}, {"id": "2"}]
    before = last_transaction(project.graph)
    outcome = project.load()["Item"]
    assert (moved(outcome), outcome.counters) == ({"read": 2, "unchanged": 2}, {})
    assert before and last_transaction(project.graph) == before


def test_a_load_mends_only_what_differs_and_leaves_the_rest(project):
    project.write(PLAIN, items="id,kg,name\n1,1,a\n2,2,b\n3,3,c\n4,,d\n").load()
    project.graph.rows("MATCH (n:Item {id: '1'}) SET n.name = 'edited', n.mine = 1, n:Mine")
    project.graph.rows("MATCH (n:Item {id: '2'}) SET n.kg = 2")
    project.graph.rows("MATCH (n:Item {id: '4'}) SET n.kg = 'heavy' CREATE (:Item {id: '9'})")
    outcome = project.load()["Item"]
    assert moved(outcome) == {"read": 4, "updated": 3, "unchanged": 1, "only_in_graph": 1}
    assert outcome.counters == {"properties_set": 3}
    assert repr([node.get("kg") for node in project.nodes("Item")]) == "[1.0, 2.0, 3.0, None, None]"
    assert project.nodes("Mine") == [{"id": "1", "kg": 1.0, "name": "a", "mine": 1}]


def test_leading_zeros_and_words_for_nothing_are_text(latest_project):
    latest_project.write(PLAIN, items="id,kg,name\n007,1,NA\n7,1,None\n 8 ,1, nan \n").load()
    assert [(node["id"], node["name"]) for node in latest_project.nodes("Item")] == [
        ("007", "NA"),
        ("7", "None"),
        ("8", " nan "),
    ]


def test_rows_that_agree_are_one_node_and_a_blank_agrees_with_anything(latest_project):
    latest_project.write(PLAIN, items="id,kg,name\n1,2,\n1,,a\n1,2,a\n1,2,a\n2,,\n")
    assert moved(latest_project.load()["Item"]) == {"read": 5, "created": 2, "duplicates": 3}
    assert latest_project.nodes("Item") == [{"id": "1", "kg": 2.0, "name": "a"}, {"id": "2"}]


def test_rows_that_disagree_fail_before_any_write(latest_project):
    latest_project.write(PLAIN, items="id,kg\n1,2\n5,5\n1,2\n1,3\n")
    with pytest.raises(Refused) as refusal:
        latest_project.load()
    for part in ("items.csv:2: id '1' has kg 2.0", "items.csv:5: id '1' has kg 3.0", "`key`", "`on_conflict`"):
        assert part in str(refusal.value)
    assert [row["line"] for row in latest_project.rejects(refusal.value.outcome)] == ["2", "4", "5"]
    assert latest_project.snapshot() == []


@pytest.mark.parametrize(("rule", "winner"), [("first", "a"), ("last", "c"), ("{latest: kg}", "b")])
def test_on_conflict_picks_a_whole_row(latest_project, rule, winner):
    latest_project.write(
        PLAIN.replace("all}", f"all, on_conflict: {rule}}}"), items="id,kg,name\n1,9,a\n1,10,b\n1,,c\n"
    )
    assert moved(latest_project.load()["Item"]) == {"read": 3, "created": 1, "duplicates": 2}
    assert [(node["name"], node.get("kg")) for node in latest_project.nodes("Item")] == [
        (winner, {"a": 9, "b": 10}.get(winner))
    ]


def test_bad_rows_fail_with_file_line_and_fields(latest_project):
    latest_project.write(PLAIN, items='id,kg,name\n1,1,"two\nlines"\n2,heavy,=1+1\n\n,4,d\n5,5,e,extra\n')
    with pytest.raises(Refused, match=r"items.csv:4: kg 'heavy' is not a number") as refusal:
        latest_project.load()
    rejects = latest_project.rejects(refusal.value.outcome)
    assert [(row["file"], row["line"], row["id"], row["name"]) for row in rejects] == [
        ("items.csv", "4", "2", "'=1+1"),
        ("items.csv", "6", "", "d"),
        ("items.csv", "7", "5", "e"),
    ]
    assert [rejects[0]["kg"], rejects[1]["reason"], rejects[2][None]] == ["heavy", "the key id is empty.", ["extra"]]
    assert latest_project.snapshot() == []


def test_skipping_is_counted_saved_and_limited(latest_project):
    model = PLAIN.replace("csv,", "csv, on_invalid: skip, max_invalid: 50%,")
    outcome = latest_project.write(model, items="id,kg\n1,1\n2,x\n").load()["Item"]
    assert moved(outcome) == {"read": 2, "created": 1, "invalid": 1}
    assert [row["id"] for row in latest_project.rejects(outcome)] == ["2"]
    with pytest.raises(Refused, match="2 invalid rows, more than `max_invalid` 50%"):
        latest_project.write(items="id,kg\n1,1\n2,x\n3,y\n").load()


def test_a_row_with_none_of_a_mappings_fields_is_no_node(latest_project):
    latest_project.write(PLAIN.replace("all", "name"), items="id,name,kg\n1,a,1\n,,2\n")
    assert moved(latest_project.load()["Item"]) == {"read": 2, "created": 1, "no_reference": 1}


@pytest.mark.empty_schema
def test_composite_keys_get_a_constraint_and_indexes_are_made(project):
    model = PLAIN.replace("key: id", "key: [id, {place: town}], indexes: [kg, [kg, name]]")
    project.write(model, items="id,town,kg,name\n1,a,1,x\n1,b,2,y\n").load()
    assert moved(project.load()["Item"]) == {"read": 2, "unchanged": 2}
    indexes = project.graph.rows(
        "SHOW INDEXES YIELD labelsOrTypes, properties, state, owningConstraint WHERE labelsOrTypes = ['Item'] "
        "RETURN properties, state, owningConstraint IS NOT NULL"
    )
    assert sorted(map(tuple, indexes)) == [
        (["id", "place"], "ONLINE", True),
        (["kg"], "ONLINE", False),
        (["kg", "name"], "ONLINE", False),
    ]


@pytest.mark.parametrize(("key", "cell", "reason"), [("kg", "nan", "is NaN"), ("id", "x" * 9000, "too many to index")])
def test_keys_that_neo4j_cannot_hold_unique_are_invalid(latest_project, key, cell, reason):
    latest_project.write(PLAIN.replace("key: id", f"key: {key}"), items=f"id,kg\n{cell},{cell if key == 'kg' else 1}\n")
    with pytest.raises(Refused, match=reason):
        latest_project.load()


def test_one_instant_at_two_offsets_is_one_key(project):
    model = PLAIN.replace("{kg: float}", "{id: datetime}")
    project.write(model, items="id\n2024-07-01T10:00+02:00\n2024-07-01T08:00Z\n")
    assert moved(project.load()["Item"]) == {"read": 2, "created": 1, "duplicates": 1}
    assert project.graph.rows("MATCH (n:Item) RETURN toString(n.id)")[0][0] == "2024-07-01T08:00:00Z"


def test_nan_settles_and_the_sign_of_zero_counts(project):
    project.write(PLAIN, items="id,kg\n1,NaN\n2,0.0\n").load()
    assert moved(project.write(items="id,kg\n1,NaN\n2,-0.0\n").load()["Item"]) == {
        "read": 2,
        "updated": 1,
        "unchanged": 1,
    }
    first, second = project.nodes("Item")
    assert math.isnan(first["kg"]) and repr(second["kg"]) == "-0.0"


def test_a_few_rows_are_looked_up_by_key_in_a_large_label(project):
    project.write(PLAIN, items="id,kg\n" + "".join(f"{n},1\n" for n in range(3000))).load()
    outcome = project.write(items="id,kg\n1,1\n2,5\nnew,1\n").load()["Item"]
    assert moved(outcome) == {"read": 3, "created": 1, "updated": 1, "unchanged": 1, "only_in_graph": 2998}


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        ("CREATE (:Item {id: '1'}), (:Item {id: '1'})", r"share a key: 2 with \{'id': '1'\}. Merge"),
        ("CREATE (:Item {id: 1})", r"another type: 1 \(integer\)"),
        ("CREATE INDEX mine FOR (n:Item) ON (n.id)", "DROP INDEX `mine`"),
    ],
)
@pytest.mark.empty_schema
def test_what_stands_in_a_keys_way_is_named_before_any_write(project, setup, message):
    project.graph.rows(setup)
    project.graph.rows("CALL db.awaitIndexes()")
    before = project.snapshot()
    with pytest.raises(GraphEtlError, match=message):
        project.write(PLAIN, items="id,kg\n1,1\n2,2\n").load()
    assert project.snapshot() == before


def test_names_stay_names(project):
    label, name = "a`b\\u0060) DETACH DELETE (n", 'it\'s "x" ${y}'
    model = f"""
        sources: {{items: {{csv: items.csv}}}}
        nodes:
          '{label}': {{source: items, key: id, properties: all, where: {{id: {{not: "') OR true --"}}}}}}
    """
    project.write(model, items='id,"it\'s ""x"" ${y}",Name,name\n1,`,upper,lower\n\').,x,x,x\n\').,x,x,x\n').load()
    assert project.nodes(label)[1] == {"id": "1", name: "`", "Name": "upper", "name": "lower"}
    assert project.load()[label].counts["unchanged"] == 2


def test_wide_rows_fill_an_empty_label_and_then_add_to_it(project):
    def rows(ids):
        return [{"id": f"n{n}"} | {f"p{column}": f"{n}.{column:0>99}" for column in range(40)} for n in ids]

    for ids in (range(600, 0, -1), range(1200, 0, -1)):
        lines = [rows([0])[0].keys(), *(row.values() for row in rows(ids))]
        text = "".join(",".join(line) + "\n" for line in lines)
        project.write("{sources: {w: {csv: w.csv}}, nodes: {W: {source: w, key: id, properties: all}}}", w=text)
        assert project.load()["W"].counts["created"] == 600
        assert project.nodes("W") == sorted(rows(ids), key=lambda row: row["id"])
