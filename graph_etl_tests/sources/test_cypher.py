import itertools
from dataclasses import replace

import pytest

from graph_etl.graph.connection import Graph
from graph_etl.model.parse import model_from
from graph_etl_tests.proxy import relay
from graph_etl_tests.sources.reading import failure, read

CASES = [
    ("9007199254740993", "integer", 9007199254740993),
    ("date('0001-02-03')", "date", "0001-02-03"),
    ("localtime('10:00:00.000000001')", "local_time", "10:00:00.000000001"),
    ("time('10:00-03:30')", "zoned_time", "10:00:00-03:30"),
    ("localdatetime('2024-01-01T10:00:00.123456789')", "local_datetime", "2024-01-01T10:00:00.123456789"),
    ("datetime('2024-01-01T10:00:00.999999999Z')", "zoned_datetime", "2024-01-01T10:00:00.999999999Z"),
    ("datetime('2024-01-01T10:00+05:45')", "zoned_datetime", "2024-01-01T10:00:00+05:45"),
    ("datetime('2050-07-01T12:00[Europe/Berlin]')", "zoned_datetime", "2050-07-01T12:00:00+02:00[Europe/Berlin]"),
    ("datetime('2024-10-27T02:30+01:00[Europe/Berlin]')", "zoned_datetime", "2024-10-27T02:30:00+01:00[Europe/Berlin]"),
    ("datetime('1850-07-01T12:00[Europe/Berlin]')", "zoned_datetime", "1850-07-01T11:06:32Z"),
    ("duration('P14M-3DT-1.000000001S')", "duration", "P1Y2M-3DT-1.000000001S"),
    ("point({latitude: 1, longitude: 2})", "point", [4326, 2, 1]),
    ("[point({x: 1, y: 2, z: 3})]", "list<point>", [[9157, 1, 2, 3]]),
    ("[date('2024-01-02')]", "list<date>", ["2024-01-02"]),
    ("{day: date('2024-01-02')}", "string", '{"day":"2024-01-02"}'),
]


def query(graph, text):
    return read({"cypher": text}, request={"graph": lambda: graph})


def test_the_drivers_values_arrive_exactly(graph):
    columns = ", ".join(f"CASE WHEN id = 300 THEN {case[0]} END AS c{number}" for number, case in enumerate(CASES))
    found = query(graph, f"UNWIND range(1, 300) AS id RETURN id, {columns}")
    assert found.column("id") == list(range(1, 301))
    assert [(case[0], found.kinds[f"c{n}"], found.rows[-1][f"c{n}"]) for n, case in enumerate(CASES)] == CASES


def test_a_uuid_is_text_and_a_vector_a_list(latest_graph):
    text = "01234567-89ab-4def-8123-456789abcdef"
    found = query(
        latest_graph, f"CYPHER 25 RETURN uuid('{text}') AS id, [uuid('{text}')] AS ids, vector([1, 2], 2, FLOAT32) AS v"
    )
    assert [found.column(name) for name in ("id", "ids", "v")] == [[text], [[text]], [[1.0, 2.0]]]


def test_a_query_whose_connection_is_lost_before_its_first_row_is_tried_again(latest_graph):
    tries = itertools.count()
    with (
        relay(latest_graph.settings.uri, lambda sent: b"UNWIND" in sent and not next(tries)) as uri,
        Graph(replace(latest_graph.settings, uri=uri)) as graph,
    ):
        assert query(graph, "UNWIND [1, 2] AS id RETURN id").column("id") == [1, 2]
    assert next(tries) == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("CREATE (:Made) RETURN 1 AS id", "may only read"),
        ("MATCH (n:There) RETURN n AS id", "Return its properties"),
        ("RETURN date('+10000-01-01') AS id", "toString()"),
        ("RETRUN 1", "The query of s failed"),
    ],
)
def test_what_a_query_may_not_do(latest_graph, text, words):
    latest_graph.rows("CREATE (:There)")
    assert words in failure(query, latest_graph, text)
    assert not latest_graph.rows("MATCH (n:Made) RETURN n")


def derived(depends_on, **mapping):
    sources = {"file": {"csv": "a.csv"}, "graph": {"cypher": "RETURN 1", "depends_on": depends_on}}
    nodes = {"A": [{"source": "file", "key": "a"}, {"source": "graph", "key": "a", **mapping}]}
    relationships = {"R": {"source": "file", "from": "A", "to": {"A": "b"}}}
    return model_from({"sources": sources, "nodes": nodes, "relationships": relationships}, "model")


def test_depends_on_names_what_exists_and_makes_no_cycle():
    assert derived(["A", "R"], name="rank").sources["graph"].depends_on == ("A", "R")
    assert "Did you mean 'A/rank'?" in failure(derived, "A/rnak", name="rank")
    assert "cycle" in failure(derived, "A/rank", name="rank")
    assert "cycle" in failure(derived, "R")
