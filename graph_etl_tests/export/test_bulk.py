import csv
import io
import json
from pathlib import Path

import pytest

from graph_etl.bulk.run import write_bulk
from graph_etl.changes.open_sets import owns_type
from graph_etl.errors import GraphEtlError
from graph_etl.graph.connection import Graph
from graph_etl.graph.state import read_states
from graph_etl.local.server import DEFAULT_VERSION, LocalNeo4j
from graph_etl.model.parse import load_model
from graph_etl.settings import Neo4jSettings
from graph_etl.staging.outcome import Refused
from graph_etl_tests.export.graphs import TEXTS, contents
from graph_etl_tests.project import Project, moved, run_command
from graph_etl_tests.servers import QUICK_START

MODEL = """
databases: {db: {url: 'sqlite:///db.db'}}
sources:
  people:
    csv: people.csv
    empty_strings: keep
    columns:
      id: integer
      score: float
      ok: boolean
      born: date
      at: datetime
      local: datetime
      clock: time
      took: duration
      tags: list
      sizes: {type: list, of: float}
      days: {type: list, of: date}
      home: {type: point, latitude: lat, longitude: lon}
  pays: {csv: pays.csv, columns: {amount: float}}
  busy: {cypher: 'MATCH (p:Person)-[:PAYS]->() RETURN DISTINCT p.id AS id', depends_on: [PAYS]}
nodes:
  Person:
    - {source: people, key: id, properties: all, labels: [Being, {column: kind}], indexes: [born]}
    - {name: blobs, source: db.blobs, key: id, properties: {'a:b, "c"': data}}
  Bank;Ü: {source: pays, key: [bank, pay]}
  Busy: {source: busy, key: id}
relationships:
  PAYS:
    - {source: pays, from: {Person: payer}, to: {Person: payee}, key: pay, properties: amount}
    - {name: banks, source: pays, from: {Person: payer}, to: {Person: payee}, key: pay, properties: bank}
  VIA: {source: pays, from: {Person: payer}, to: Bank;Ü}
  by_bank: {source: pays, type: {column: bank}, from: {Person: payer}, to: {Person: payee}, key: pay, delete: missing}
"""
SMALL = (
    "sources: {s: {csv: s.csv, columns: {tags: list, n: integer}}}\nnodes: {T: {source: s, key: id, properties: all}}"
)


def people():
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(
        [
            "id",
            "name",
            "kind",
            "score",
            "ok",
            "born",
            "at",
            "local",
            "clock",
            "took",
            "tags",
            "sizes",
            "days",
            "lat",
            "lon",
        ]
    )
    scores = ["-0.0", "1e300", "0.1", "NaN", "inf", "-inf", "4", ""]
    for n, name in enumerate([*TEXTS, " both ", '"', "x" * 5_000_000]):
        tags = json.dumps(["x;y", "p|q", name[:50].strip() or "z", "z"])
        times = ["2024-02-29", "2024-07-01T08:00:00.123456789+02:00", "0001-01-01T08:00", "12:30:01", "P1M2DT3.5S"]
        lists = [tags, "[1e-7, -0.0, 2]", '["2024-01-01", "1999-12-31"]']
        writer.writerow([n, name, ["Staff", "", "Guest"][n % 3], scores[n % 8], n % 2, *times, *lists, 52.5, -1e-7])
    writer.writerow([2**63 - 1, *[""] * 14])
    return text.getvalue() + '-1,""' + "," * 13 + "\r\n"


@pytest.mark.server
def test_after_a_real_import_a_load_changes_nothing(tmp_path):
    project = Project(tmp_path, None)
    project.write(MODEL, people=people(), pays="pay,payer,payee,amount,bank\np1,1,2,5,a\np2,1,2,8,a\np3,3,3,,b\n")
    project.sqlite("CREATE TABLE blobs (id INTEGER, data BLOB); INSERT INTO blobs VALUES (1, x'00ff7f80'), (99, x'01')")
    done = run_command("bulk", "--out", "bulk files", "--json")
    assert done.returncode == 0, done.stderr
    printed = json.loads(done.stdout)
    assert printed["left_out"] == ["node/Busy"]
    server = LocalNeo4j(tmp_path / "home" / "neo4j", DEFAULT_VERSION, "1g", "64m", QUICK_START)
    run_command("neo4j", "admin", *printed["arguments"], check=True)
    try:
        running = server.start()
        with Graph(Neo4jSettings(running.uri, running.username, running.password)) as project.graph:
            for statement in printed["constraints"]:
                project.graph.rows(statement)
            schema = "SHOW INDEXES YIELD labelsOrTypes AS on, properties WHERE on[0] IN ['Person', 'Bank;Ü']"
            indexes = project.graph.rows(schema)
            outcomes = project.load()
            assert project.graph.rows(schema) == indexes and len(indexes) == 3
            assert [owns_type(load_model(project.path), read_states(project.graph), name) for name in "ab"] == [
                True
            ] * 2
    finally:
        server.stop()
    assert moved(outcomes.pop("Busy")) == {"read": 2, "created": 2}
    assert [each for outcome in outcomes.values() for each in outcome.samples] == []
    assert {name: outcome.counts["unchanged"] for name, outcome in outcomes.items()} == {
        **{"Person": len(TEXTS) + 5, "Person/blobs": 2, "Bank;Ü": 3},
        **{"PAYS": 3, "PAYS/banks": 3, "VIA": 3, "by_bank": 3},
    }
    assert (outcomes["Person"].entities, outcomes["PAYS"].entities) == (len(TEXTS) + 6, 3)


def bulk(rows):
    return write_bulk(load_model(Project(Path(), None).write(SMALL, s=rows).path), Path("out"))


def test_what_the_format_cannot_carry_is_refused_by_name():
    with pytest.raises(GraphEtlError, match=r"(?s)T.tags: an empty list, in 1 of its rows.*T.size \(cm\): a name"):
        bulk('id,tags,n,size (cm)\n1,[],1,2\n2,"[""a""]",2,3\n')
    assert not Path("out").exists()


def test_rows_are_checked_as_in_a_load_and_a_failure_leaves_the_last_files():
    bulk("id,tags,n\n1,,1\n")
    before = contents(Path("out"))
    with pytest.raises(Refused, match=r"s\.csv:2"):
        bulk("id,tags,n\n1,,one\n")
    assert contents(Path("out")) == before


def test_only_our_own_files_are_replaced():
    bulk("id,tags,n\n1,,1\n")
    assert list(bulk("id,tags,n\n1,,1\n2,,2\n").files.values()) == [2]
    Path("out/import.json").unlink()
    with pytest.raises(GraphEtlError, match=r"constraints\.cypher, which graph-etl did not write"):
        bulk("id,tags,n\n1,,1\n")
