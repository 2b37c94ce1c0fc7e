"""A graph with load state in format 1. Every later release must open it, so its files never change."""

import shutil
from pathlib import Path

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl_tests.project import moved

STORED = Path(__file__).with_name("format_1")


@pytest.fixture
def stored(latest_project):
    shutil.copytree(STORED, latest_project.folder, dirs_exist_ok=True)
    latest_project.graph.rows((STORED / "graph.cypher").read_text())
    return latest_project


def test_its_mark_labels_and_columns_count(stored):
    outcome = stored.load()["P"]
    assert (moved(outcome), outcome.new_columns) == ({"read": 1, "updated": 1}, ["t.added"])
    assert (stored.nodes("Old"), stored.nodes("New")) == ([], [{"id": "2", "v": "x"}])


def test_its_partitions_count(stored):
    stored.load(partitions=["2024-01-01"])
    assert stored.nodes("P")[0]["v"] == "second day"


def test_a_newer_format_is_refused(stored):
    stored.graph.rows("MATCH (state:_GraphEtl) SET state.format = 3")
    with pytest.raises(GraphEtlError, match=r"state format 3\). Upgrade"):
        stored.load()
