"""A key that comes from a path or a constant changes like any other."""

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl_tests.migrate.commands import migrate, model_changes

MODEL = """
    sources: {t: {csv: t.csv}}
    nodes: {P: {source: t, explode: doc.people, key: {id: doc.people.id}}}
"""
ROWS = 'doc\n"{""people"": [{""id"": 1, ""no"": 11}, {""id"": 2, ""no"": 12}]}"\n'


def test_another_path_and_another_constant(latest_project):
    project = latest_project.write(MODEL, t=ROWS)
    project.load()
    assert not model_changes()
    project.graph.rows("MATCH (n:P {id: 1}) SET n.theirs = true")
    for key, first in (
        ("id: doc.people.no", {"id": 11}),
        ("id: doc.people.no, shop: {constant: a}", {"id": 11, "shop": "a"}),
        ("id: doc.people.no, shop: {constant: b}", {"id": 11, "shop": "b"}),
    ):
        project.write(MODEL.replace("id: doc.people.id", key))
        with pytest.raises(GraphEtlError, match="graph-etl migrate"):
            project.load()
        migrate()
        assert project.load()["P"].counts["unchanged"] == 2
        assert project.nodes("P") == [first | {"theirs": True}, first | {"id": 12}]
