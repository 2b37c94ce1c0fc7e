"""A graph with load state in each format. Every later release must open them, so their files never change."""

import json
import shutil
from pathlib import Path

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl_tests.project import moved


@pytest.fixture(params=["format_1", "format_2"])
def stored(latest_project, request):
    shutil.copytree(Path(__file__).with_name(request.param), latest_project.folder, dirs_exist_ok=True)
    latest_project.graph.rows((latest_project.folder / "graph.cypher").read_text())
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


@pytest.mark.parametrize("stored", ["format_1"], indirect=True)
@pytest.mark.parametrize(("name", "asset"), [("", "node/P"), ("name: shop", "shop/node/P")])
def test_format_1_becomes_one_node_of_format_2_and_the_watermark_holds(stored, name, asset):
    stored.graph.rows("MATCH (state:_GraphEtl) SET state.asset = $asset", asset=asset)
    stored.write(f"{stored.path.read_text()}{name}")
    assert [stored.load()["P"].counts["read"] for _ in range(2)] == [1, 1]
    ((asset, version, state),) = stored.graph.rows("MATCH (s:_GraphEtl) RETURN s.asset, s.format, s.state")
    (own,) = json.loads(state)["assets"]
    assert (asset, version, own["model"]) == ("node/P", 2, "shop" if name else "graph.yaml")
    assert (own["applied"][0]["key"], own["labels"]) == ({"id": "id"}, ["New", "Old"])


@pytest.mark.parametrize("stored", ["format_2"], indirect=True)
def test_its_applied_model_counts(stored):
    with pytest.raises(GraphEtlError, match="the key of P changes from id to"):
        stored.write(stored.path.read_text().replace("key: id", "key: {id: v}")).load()
