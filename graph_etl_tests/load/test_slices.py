"""A slice only picks entities. All their rows decide, so slices end in the graph of one whole load."""

import datetime as dt
from itertools import permutations

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.model.slices import Partition
from graph_etl.staging.outcome import Refused
from graph_etl_tests.project import moved, wipe

DATABASE = "databases: {db: 'sqlite:///db.db'}\n"
NUMBERS = "nodes: {C: {source: t, key: id, properties: n}}"
PARTS = "partition: {values: [p1, p2], column: p}"


def load_twice(project):
    project.load()
    assert {name: each.counters for name, each in project.load().items() if each.counters} == {}


def rows(project, kind, name, text):
    """Save a table of text with an integer `v`, as a file or in the database, and give its source's keys."""
    header, *lines = text.split()
    if kind == "csv":
        project.write(**{name: "\n".join([header, *lines])})
        return f"csv: {name}.csv, columns: {{v: integer}}"
    columns = ", ".join(f"{column} {'INTEGER' if column == 'v' else 'TEXT'}" for column in header.split(","))
    values = ", ".join(f"({', '.join(repr(cell) if cell else 'NULL' for cell in line.split(','))})" for line in lines)
    project.sqlite(f"DROP TABLE IF EXISTS {name}; CREATE TABLE {name} ({columns}); INSERT INTO {name} VALUES {values}")
    return f"table: db.{name}"


either = pytest.mark.parametrize("kind", ["csv", "table"])


@either
def test_an_erased_node_stays_erased(latest_project, kind):
    erasures = rows(latest_project, kind, "b", "id,at,v 1,true,1 2,true,2")
    model = f"""
sources: {{a: {{csv: a.csv}}, b: {{{erasures}, cursor: v}}}}
nodes: {{C: [{{source: a, key: id}}, {{source: b, key: id, delete: {{when: at}}}}]}}"""
    load_twice(latest_project.write(DATABASE + model, a="id\n1\n2\n3\n"))
    assert latest_project.nodes("C") == [{"id": "3"}]


@either
def test_a_later_mapping_with_a_cursor_keeps_its_value(latest_project, kind):
    emails = rows(latest_project, kind, "b", "id,email,v 1,new,1 2,new,2")
    model = f"""
sources: {{a: {{csv: a.csv}}, b: {{{emails}, cursor: v}}}}
nodes: {{C: [{{source: a, key: id, properties: all}}, {{source: b, key: id, properties: email}}]}}"""
    load_twice(latest_project.write(DATABASE + model, a="id,email\n1,old\n2,old\n"))
    assert [node["email"] for node in latest_project.nodes("C")] == ["new", "new"]


@either
def test_a_log_keeps_loading_and_the_highest_cursor_that_has_a_value_wins(latest_project, kind):
    log = "id,email,phone,gone,v 1,a@x,,,1 1,,555,,2"
    source = rows(latest_project, kind, "t", log)
    node = "{source: t, key: id, properties: [email, phone], delete: {when: gone}, max_delete: 1}"
    load_twice(latest_project.write(f"{DATABASE}sources: {{t: {{{source}, cursor: v}}}}\nnodes: {{C: {node}}}"))
    assert latest_project.nodes("C") == [{"id": "1", "email": "a@x", "phone": "555"}]
    for more, expected in [
        ("1,b@x,,,3", [{"id": "1", "email": "b@x", "phone": "555"}]),
        ("1,,,true,4", []),
        ("1,,777,,5", [{"id": "1", "phone": "777"}]),
    ]:
        rows(latest_project, kind, "t", log := f"{log} {more}")
        latest_project.load()
        assert latest_project.nodes("C") == expected
        assert latest_project.load(full=True)["C"].counters == {}
    rows(latest_project, kind, "t", f"{log} 1,,888,,5")
    with pytest.raises(Refused, match="rows share a key and disagree"):
        latest_project.load()


@either
def test_a_log_of_references_ends_at_its_last_and_may_delete_its_node(latest_project, kind):
    log = "id,up,gone,v 1,,,1 2,,,2 3,1,,3 4,1,,4"
    model = f"""
sources: {{t: {{{rows(latest_project, kind, "t", log)}, cursor: v}}}}
nodes: {{P: {{source: t, key: id, delete: {{when: gone}}, max_delete: 1}}}}
relationships: {{R: {{source: t, from: P, to: {{P: up}}, cardinality: many-to-one}}}}"""
    latest_project.write(DATABASE + model).load()
    rows(latest_project, kind, "t", f"{log} 3,2,,5 4,,true,6")
    load_twice(latest_project)
    assert latest_project.edges("R") == [("3", "2")]


@pytest.mark.parametrize("rule", ["first", "{latest: u}"])
def test_a_rule_sees_the_rows_before_the_mark(latest_project, rule):
    latest_project.sqlite(
        "CREATE TABLE t (id INT, name TEXT, u INT, v INT); INSERT INTO t VALUES (1, 'a', 9, 1), (2, 'b', 1, 2)"
    )
    node = f"{{source: t, key: id, properties: name, on_conflict: {rule}}}"
    latest_project.write(f"{DATABASE}sources: {{t: {{table: db.t, cursor: v}}}}\nnodes: {{C: {node}}}").load()
    latest_project.sqlite("INSERT INTO t VALUES (1, 'late', 5, 3)")
    assert moved(latest_project.load()["C"]) == {"read": 2, "unchanged": 2}


@pytest.mark.parametrize("named", ["properties: v", "properties: all"])
def test_a_named_mapping_and_its_label_agree_on_a_shared_property(latest_project, named):
    model = f"""
        sources: {{a: {{csv: a.csv}}, b: {{csv: b.csv}}}}
        nodes: {{C: [{{source: a, key: id, properties: v}}, {{name: more, source: b, key: id, {named}}}]}}
    """
    load_twice(latest_project.write(model, a="id,v\n1,a\n2,a\n3,a\n", b="id,v\n1,b\n2,\n"))
    assert [node["v"] for node in latest_project.nodes("C")] == ["b", "a", "a"]
    latest_project.write(a="id,v\n1,c\n2,c\n3,c\n").load()
    assert [node["v"] for node in latest_project.nodes("C")] == ["b", "c", "c"]


def test_a_named_mapping_brings_back_nothing_that_its_label_or_type_removes(latest_project):
    model = """
        sources: {a: {csv: a.csv}, b: {csv: b.csv}}
        nodes:
          C: [{source: a, key: id, delete: {when: gone}}, {name: more, source: b, key: id, properties: v}]
        relationships:
          R:
            - {source: a, from: C, to: {C: up}, cardinality: many-to-one}
            - {name: more, source: b, from: {C: id}, to: {C: up}, cardinality: many-to-one, properties: v}
    """
    latest_project.write(model, a="id,up,gone\n1,2,\n2,2,\n3,,yes\n", b="id,up,v\n1,1,x\n2,2,y\n3,,z\n")
    planned = {name: each.counts for name, each in latest_project.plan().items()}
    assert {name: each.counts for name, each in latest_project.load().items()} == planned
    load_twice(latest_project)
    assert (len(latest_project.nodes("C")), latest_project.edges("R", "v")) == (2, [("1", "2", None), ("2", "2", "y")])


@pytest.mark.parametrize("stored", ["name", "[name, v]"])
@pytest.mark.parametrize("kind", ["csv", "table", "files"])
def test_a_latest_that_is_corrected_downwards_gives_way(latest_project, kind, stored):
    def save(first):
        if kind != "files":
            return rows(latest_project, kind, "t", f"id,p,name,v 1,p1,one,{first} 1,p2,two,2030 2,p1,{first},{first}")
        latest_project.write(p1=f"id,p,name,v\n1,p1,one,{first}\n2,p1,{first},{first}", p2="id,p,name,v\n1,p2,two,2030")
        return "csv: '{partition}.csv', columns: {v: integer}"

    node = f"{{source: t, key: id, properties: {stored}, on_conflict: {{latest: v}}}}"
    latest_project.write(f"{DATABASE}sources: {{t: {{{save(2042)}, {PARTS}}}}}\nnodes: {{C: {node}}}").load()
    save(2024)
    latest_project.load(partitions=["p1"], full=kind == "csv")
    assert [node["name"] for node in latest_project.nodes("C")] == ["two", "2024"]


def test_a_run_that_no_other_partition_can_change_reads_none(latest_project):
    model = """
        sources: {t: {csv: '{partition}.csv', columns: {u: integer}, partition: {values: [p1, p2]}}}
        nodes:
          A: {source: t, key: id, properties: u}
          B: {source: t, key: id, properties: u, on_conflict: {latest: u}}
    """
    latest_project.write(model, p1="id,u\n1,1\n", p2="id,u\n1,2\n").load()
    outcomes = latest_project.write(p1=b"\xff", p2="id,u\n1,3\n").load(partitions=["p2"])
    assert [each.counts["updated"] for each in outcomes.values()] == [1, 1]


@pytest.mark.parametrize(
    ("source", "first", "second", "values"),
    [
        ("csv: '{partition}.csv', columns: {n: float}", "id,n\n1,1.000\n", 'id,n\n2,"1.234,50"\n', [1000.0, 1234.5]),
        ("json: '{partition}.csv'", '{"id": 1, "n": 1}', '{"id": 2, "n": 1.5}', [1.0, 1.5]),
        ("json: '{partition}.csv'", '{"id": 1, "n": 1}', '{"id": 2, "n": "x"}', ["1", "x"]),
    ],
)
def test_a_column_is_read_one_way_in_any_order_of_partitions(latest_project, source, first, second, values):
    model = f"sources: {{t: {{{source}, partition: {{values: [p1, p2]}}}}}}\n{NUMBERS}"
    latest_project.write(model, p1=first, p2=second)
    for order in permutations(["p1", "p2"]):
        wipe(latest_project.graph, schema=False)
        for key in (*order, *order):
            latest_project.load(partitions=[key])
        assert repr([node["n"] for node in latest_project.nodes("C")]) == repr(values)


def test_a_new_row_that_shows_the_decimal_mark_mends_those_before_the_mark(latest_project):
    model = "sources: {t: {csv: t.csv, columns: {n: float, id: integer}, cursor: id}}\n" + NUMBERS
    latest_project.write(model, t="id,n\n1,1.000\n2,7\n").load()
    latest_project.write(t='id,n\n1,1.000\n2,7\n3,"0,5"\n').load()
    assert [node["n"] for node in latest_project.nodes("C")] == [1000, 7, 0.5]


def test_a_mapping_with_delete_missing_takes_back_the_values_of_a_row_that_it_lost(latest_project):
    model = """
        sources: {a: {csv: a.csv}, b: {csv: b.csv}}
        nodes: {C: [{source: a, key: id}, {source: b, key: id, properties: v, labels: Gold, delete: missing}]}
    """
    latest_project.write(model, a="id\n1\n2\n", b="id,v\n1,x\n2,y\n").load()
    latest_project.write(b="id,v\n2,y\n").load()
    assert (latest_project.nodes("C")[0], latest_project.nodes("Gold")) == ({"id": "1"}, [{"id": "2", "v": "y"}])


@pytest.mark.parametrize("hours", [10, -2], ids=["ahead of UTC", "ahead of New York"])
def test_a_time_without_a_zone_that_may_be_in_the_future_hides_no_row(latest_project, hours):
    now = dt.datetime.now(dt.UTC).replace(tzinfo=None)
    first = f"id,at\n1,{now + dt.timedelta(hours=hours)}\n"
    model = "sources: {t: {csv: t.csv, columns: {at: datetime}, cursor: at}}\nnodes: {C: {source: t, key: id}}"
    latest_project.write(model, t=first).load()
    latest_project.write(t=f"{first}2,{now - dt.timedelta(hours=5)}\n").load()
    assert len(latest_project.nodes("C")) == 2


@pytest.mark.parametrize("source", ["csv: t.csv, columns: {day: date, v: integer}", "table: db.t"])
def test_a_row_dated_tomorrow_is_loaded_when_tomorrow_comes(latest_project, source, monkeypatch):
    latest_project.sqlite(
        "CREATE TABLE t (id INT, day DATE, v INT); INSERT INTO t VALUES (1, '2024-01-02', 1), (2, '2024-01-01', 2)"
    )
    daily = "partition: {every: day, start: 2024-01-01, column: day}"
    model = f"{DATABASE}sources: {{t: {{{source}, cursor: v, {daily}}}}}\nnodes: {{C: {{source: t, key: id}}}}"
    latest_project.write(model, t="id,day,v\n1,2024-01-02,1\n2,2024-01-01,2\n")
    for days, read in [(1, 2), (2, 2), (2, 1)]:
        monkeypatch.setattr(Partition, "count", lambda _, days=days: days)
        assert (latest_project.load()["C"].counts["read"], len(latest_project.nodes("C"))) == (read, days)


def test_a_partitions_file_that_comes_late_is_loaded(latest_project):
    source = "{csv: '{partition}.csv', columns: {v: integer}, cursor: v, partition: {values: [p1, p2]}}"
    latest_project.write(f"sources: {{t: {source}}}\nnodes: {{C: {{source: t, key: v}}}}", p2="v\n5\n").load()
    assert latest_project.write(p1="v\n1\n").load()["C"].counts["created"] == 1


def test_a_mark_belongs_to_the_database_and_not_to_its_variable(latest_project, monkeypatch):
    for name, first in (("one", 10), ("two", 1)):
        latest_project.sqlite(
            f"CREATE TABLE t (id INT); INSERT INTO t VALUES ({first}), ({first + 1}), ({first + 2})", name
        )
    for variable, name, read in [("A", "one", 3), ("B", "one", 1), ("B", "two", 3)]:
        monkeypatch.setenv(variable, f"sqlite:///{name}.db")
        model = f"databases: {{db: {{url_env: {variable}}}}}\nsources: {{t: {{table: db.t, cursor: id}}}}\n"
        assert latest_project.write(model + "nodes: {C: {source: t, key: id}}").load()["C"].counts["read"] == read


@pytest.mark.parametrize("by_hand", [False, True])
def test_what_follows_a_cursor_comes_back_with_its_node(latest_project, by_hand):
    model = """
        sources: {a: {csv: a.csv}, b: {csv: b.csv, columns: {v: integer}, cursor: v}}
        nodes:
          C: [{source: a, key: id, delete: missing, max_delete: 1}, {name: more, source: b, key: id, properties: v}]
        relationships:
          R:
            - {source: b, from: {C: id}, to: {C: id}}
            - {name: more, source: b, from: {C: id}, to: {C: id}, properties: v}
    """
    latest_project.write(model, a="id\n1\n2\n", b="id,v\n1,1\n2,2\n").load()
    whole = latest_project.snapshot()
    if by_hand:
        latest_project.graph.rows("MATCH (c:C {id: '1'}) DETACH DELETE c")
    else:
        latest_project.write(a="id\n2\n").load("C")
    latest_project.write(a="id\n1\n2\n").load()
    assert latest_project.snapshot() == whole


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("C: [{source: t, key: id}, {name: n, source: t, key: id, delete: {when: x}}]", "Take its `name` off"),
        ("P: {source: t, key: id}, E: {source: t, key: id, labels: P, delete: missing}", "as mappings of P"),
        ("C: [{source: t, key: id, properties: v}, {name: n, source: up, key: id, properties: v}]", "cannot read"),
    ],
)
def test_assets_that_would_undo_each_other_are_refused(latest_project, nodes, cause):
    with pytest.raises(GraphEtlError, match=cause):
        latest_project.write(f"sources: {{t: {{csv: t.csv}}, up: {{asset: up}}}}\nnodes: {{{nodes}}}").plan()


def test_an_old_partition_runs_again_after_a_later_one_deleted_its_node(latest_project):
    model = """
        sources: {t: {csv: '{partition}.csv', partition: {values: [p1, p2]}}}
        nodes: {C: {source: t, key: id, delete: {when: gone}}}
        relationships: {R: {source: t, from: {C: up}, to: C}}
    """
    latest_project.write(model, p1="id,up,gone\n1,1,\n2,1,\n", p2="id,up,gone\n2,,yes\n").load()
    assert moved(latest_project.load(partitions=["p1"])["R"]) == {"read": 2, "unchanged": 1, "filtered": 1}


@pytest.mark.parametrize(("rule", "edges"), [("first", [("1", "2")]), ("last", [])])
def test_each_mapping_of_a_to_one_chooses_by_its_own_rule(latest_project, rule, edges):
    link = "from: {C: id}, to: {C: up}, cardinality: many-to-one"
    model = f"""
        sources: {{a: {{csv: a.csv}}, b: {{csv: b.csv}}}}
        nodes: {{C: {{source: b, key: id}}}}
        relationships: {{R: [{{source: a, {link}, on_conflict: {rule}}}, {{source: b, {link}}}]}}
    """
    latest_project.write(model, a="id,up\n1,2\n1,1\n1,\n", b="id,up\n1,\n2,\n").load()
    assert latest_project.edges("R") == edges


def test_a_newer_empty_reference_does_not_make_an_old_neighbour_win(latest_project):
    link = "source: t, from: {C: id}, cardinality: many-to-one"
    model = f"""
        sources: {{t: {{csv: t.csv, columns: {{v: integer}}, cursor: v}}}}
        nodes: {{C: {{source: t, key: id}}, D: {{source: t, key: {{id: up}}}}}}
        relationships:
          R: [{{{link}, to: {{C: up}}, where: {{is: c}}}}, {{{link}, to: {{D: up}}, where: {{is: d}}}}]
    """
    latest_project.write(model, t="id,up,is,v\n1,1,c,1\n1,2,d,2\n1,,c,3\n").load()
    assert latest_project.edges("R") == [("1", "2")]
