"""The files in `format_2/` were exported from the graph that `build` makes."""

from pathlib import Path

import pytest

from graph_etl.export.restore import restore_graph
from graph_etl.graph.state import read_states
from graph_etl_tests.export.graphs import assert_same, described, picture
from graph_etl_tests.export.test_restore import FORMAT_1_GRAPH
from graph_etl_tests.project import wipe

FORMAT_2 = Path(__file__).parent / "format_2"
MODEL = """
sources: {users: {csv: users.csv, cursor: v, columns: {v: integer}}}
nodes:
  User: {source: users, key: id, labels: [{column: role}]}
  Emptied: {source: users, key: id}
"""


def build(project):
    for statement in FORMAT_1_GRAPH:
        project.graph.rows(statement, bytes=b"\0\xff")
    project.write(MODEL, users="id,role,v\n1,Admin,1\n").load()
    project.graph.rows("MATCH (n:Emptied) DELETE n")


@pytest.mark.parametrize("name", ["csv", "parquet"])
def test_an_export_of_format_2_is_restored_with_its_load_state(latest_project, name):
    graph = latest_project.graph
    build(latest_project)
    wanted = picture(graph)
    wipe(graph)
    restore_graph(graph, str(FORMAT_2 / name))
    assert_same(picture(graph), wanted)
    assert described(FORMAT_2 / name).snapshot and list(read_states(graph)) == ["node/Emptied", "node/User"]
    latest_project.write(users="id,role,v\n1,Guest,2\n").load()
    assert set(graph.rows("MATCH (n:User) RETURN labels(n)")[0][0]) == {"User", "Guest"}
