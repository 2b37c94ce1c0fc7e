"""GRAPH_ETL_REJECTS takes any fsspec URL."""

import fsspec
import pytest

from graph_etl.errors import GraphEtlError

MODEL = "{sources: {t: {csv: t.csv, columns: {id: integer}, on_invalid: skip}}, nodes: {T: {source: t, key: id}}}"


def test_rejects_go_to_a_url(latest_project, monkeypatch, tmp_path):
    monkeypatch.setenv("GRAPH_ETL_REJECTS", "memory://bucket/rejects")
    place = latest_project.write(MODEL, t="id\n1\ntwo\n").load()["T"].rejects_file
    assert place.startswith("memory://bucket/rejects/")
    with fsspec.open(place, "r") as file:
        assert [line.split(",")[-1] for line in file.read().splitlines()] == ["id", "two"]
    assert not (tmp_path / "home" / "rejects").exists()


def test_a_url_that_cannot_be_used_stops_the_load_and_shows_no_password(latest_project, monkeypatch):
    monkeypatch.setenv("GRAPH_ETL_REJECTS", "nosuch://me:hunter2@bucket/rejects")
    with pytest.raises(GraphEtlError, match=r"saved in nosuch://bucket/rejects/.*GRAPH_ETL_REJECTS") as raised:
        latest_project.write(MODEL, t="id\n1\ntwo\n").load()
    assert "hunter2" not in str(raised.value)
    assert latest_project.nodes("T") == []
