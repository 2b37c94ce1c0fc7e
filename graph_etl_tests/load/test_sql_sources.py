"""`sql` sources: queries over the typed rows of other sources."""

import pytest

from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.model.lineage import in_order
from graph_etl.model.parse import load_model
from graph_etl.model.versions import entry_version
from graph_etl.sources.validate import validate_model
from graph_etl.staging.progress import Progress
from graph_etl.staging.source_cache import SourceCache
from graph_etl.staging.window import Slice
from graph_etl.staging.workspace import open_workspace
from graph_etl_tests.project import Project, moved

TICKETS = """
    sources:
      events: {csv: events.csv, columns: {time: integer}, cursor: time}
      steps:
        sql: SELECT id, lead(id) OVER (PARTITION BY ticket ORDER BY time) AS next FROM Events;
      links: {sql: "WITH steps AS (FROM steps WHERE next IS NOT NULL) FROM steps -- the last have none"}
    nodes: {Event: {source: events, key: id}}
    relationships:
      NEXT: {source: links, from: {Event: id}, to: {Event: next}, delete: missing, max_delete: 100%}
"""
EVENTS = "id,ticket,time\na,1,10\nb,1,9\nc,2,1\n"


def test_a_window_over_all_rows_of_a_source_with_a_cursor(latest_project):
    project = latest_project.write(TICKETS, events=EVENTS)
    assert moved(project.plan()["NEXT"]) == moved(project.load()["NEXT"]) == {"read": 1, "created": 1}
    assert project.edges("NEXT") == [("b", "a")]

    project.write(events=EVENTS.replace("a,1,10", "a,1,12") + "d,1,11\n").load()
    assert project.edges("NEXT") == [("b", "d"), ("d", "a")]

    project.write(events=EVENTS + "d,1,soon\n")
    with pytest.raises(GraphEtlError, match=r"events has 1 invalid row:\n  events.csv:5: time 'soon'"):
        project.load("NEXT")
    outcome = project.write(TICKETS.replace("cursor: time", "on_invalid: skip")).load("NEXT")["NEXT"]
    assert outcome.warnings == [
        "The query of links ran without 1 invalid row of events.",
        "Nothing counts as missing, because links reads events, which has invalid rows.",
    ]
    assert [(row["line"], row["id"]) for row in project.rejects(outcome)] == [("5", "d")]
    assert project.edges("NEXT") == [("b", "a"), ("b", "d"), ("d", "a")]


def rows_of(project):
    """The staged values of the source `q`, each with its type."""
    with open_workspace() as workspace:
        staged = SourceCache(validate_model(project.path), workspace, None).staged("q", Slice(), Progress(None))
        rows = workspace.rows(staged.rows.select(*map(staged.column, staged.kinds)))
    return {name: (str(kind), *values) for (name, kind), *values in zip(staged.kinds.items(), *rows, strict=True)}


def querying(folder, query, source="{csv: t.csv}", rows="id\n1\n", key="id"):
    model = f"""
        databases: {{db: "sqlite:///db.db"}}
        sources:
          t: {source}
          q:
            sql: |
              {query}
        nodes: {{N: {{source: q, key: {key}, properties: all}}}}
    """
    return Project(folder, None).write(model, t=rows)


def test_values_keep_their_types_on_the_way_through(tmp_path):
    columns = "{day: date, at: datetime, fine: datetime, clock: time, place: point, days: {type: list, of: date}}"
    rows = (
        'id,day,at,fine,clock,place,days\n1,2024-02-28,2024-01-01T01:00+01:00,2024-01-01T00:00:00.123456789,10:30,"1,2",'
        '"[""2024-01-01""]"\n'
    )
    query = "SELECT *, day + 1 AS leap, at - INTERVAL 1 HOUR AS before, place.y AS lat, {'a': 1} AS s FROM t"
    project = querying(tmp_path, query.replace(" at ", ' "at" '), f"{{csv: t.csv, columns: {columns}}}", rows, "s.a")
    assert rows_of(project) == {
        "id": ("string", "1"),
        "day": ("date", "2024-02-28"),
        "at": ("zoned_datetime", "2024-01-01T00:00:00Z"),
        "fine": ("local_datetime", "2024-01-01T00:00:00.123456789"),
        "clock": ("local_time", "10:30:00"),
        "place": ("point", [4326, 2, 1]),
        "days": ("list<date>", ["2024-01-01"]),
        "leap": ("date", "2024-02-29"),
        "before": ("zoned_datetime", "2023-12-31T23:00:00Z"),
        "lat": ("float", 1),
        "s": ("string", '{"a":1}'),
        "s.a": ("integer", 1),
    }


def test_a_join_of_a_file_and_all_rows_of_a_table(tmp_path):
    source = "{table: db.parts, partition: {column: kind, values: [a]}, columns: {doc.n: integer}}"
    project = querying(tmp_path, 'SELECT count(*) AS id, sum("doc.n") AS n FROM t JOIN db.kinds USING (kind)', source)
    project.sqlite("""
        CREATE TABLE parts (kind TEXT, doc JSON); INSERT INTO parts VALUES ('a', '{"n": 1}'), ('b', '{"n": "2"}');
        CREATE TABLE kinds (kind TEXT); INSERT INTO kinds VALUES ('a'), ('b')
    """)
    assert rows_of(project) == {"id": ("integer", 2), "n": ("integer", 3)}


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELEC 1", "sources.q.sql: this is not DuckDB's SQL: syntax error"),
        ("FROM t; FROM t", "give one SELECT."),
        ("COPY t TO 'out.csv'", "give one SELECT."),
        ("INSTALL httpfs", "give one SELECT."),
        ("FROM read_csv('t.csv')", "cannot call read_csv."),
        ("SELECT (FROM glob('*')) AS id", "cannot call glob."),
        ("FROM 't.csv'", "'t' is not under `databases`."),
        ("FROM tt", "'tt' is not under `sources`. Did you mean 't'?"),
        ("FROM q", "this query reads q itself"),
        ("SELECT id AS idd FROM t", "q has no column 'id'. Did you mean 'idd'?"),
    ],
)
def test_validate_refuses_a_query(tmp_path, query, message):
    with pytest.raises(UsageError) as caught:
        validate_model(querying(tmp_path, query).path)
    assert message in str(caught.value)


def test_a_failing_query_names_its_source(tmp_path):
    with pytest.raises(UsageError, match=r'sources.q.sql: Binder Error: Referenced column "idd" not found'):
        rows_of(querying(tmp_path, "SELECT idd AS id FROM t"))
    with pytest.raises(GraphEtlError, match="The query of q failed: Conversion Error"):
        rows_of(querying(tmp_path, "SELECT id::DATE AS id FROM t"))
    query = "SELECT current_setting('enable_external_access') OR current_setting('autoload_known_extensions') AS id"
    assert rows_of(querying(tmp_path, query)) == {"id": ("boolean", False)}


def test_order_and_version_follow_the_upstream(tmp_path):
    model = """
        sources:
          t: {csv: t.csv}
          counts: {cypher: "MATCH (n:Z) RETURN n.id AS id", depends_on: Z}
          q: {sql: FROM counts JOIN t USING (id)}
        nodes: {A: {source: q, key: id}, Z: {source: t, key: id}}
    """
    project = Project(tmp_path, None)
    edited = model.replace("t.csv", "t.csv, columns: {n: integer}")
    before, after = (load_model(project.write(text).path) for text in (model, edited))
    assert [entry.name for entry in in_order(before)] == ["Z", "A"]
    assert entry_version(before, before.entries[0]) != entry_version(after, after.entries[0])
    with pytest.raises(UsageError, match="a `sql` source takes no `cursor`"):
        load_model(project.write(model.replace("USING (id)", "USING (id), cursor: id")).path)
