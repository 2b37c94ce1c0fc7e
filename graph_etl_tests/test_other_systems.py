"""What differs on Windows, BigQuery and Snowflake, none of which the tests can run."""

import ntpath
import os
import sys
from importlib.util import find_spec
from pathlib import Path, PureWindowsPath

import pytest
import sqlalchemy as sa

from graph_etl.errors import GraphEtlError
from graph_etl.model.output_rules import file_location
from graph_etl.model.parse import model_from
from graph_etl.safe_names import relative_path
from graph_etl.sources.sql import connection
from graph_etl_tests.project import run_command


def test_a_file_on_another_drive_keeps_its_whole_path(monkeypatch):
    assert relative_path(Path("/data/a.csv"), Path("/model")) == "../data/a.csv"
    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", ntpath.relpath)
        found = relative_path(PureWindowsPath(r"D:\data\a.csv"), PureWindowsPath(r"C:\model"))
    assert found == "D:/data/a.csv"


@pytest.mark.parametrize(("platform", "name"), [("linux", "2024-03-01-05:00.csv"), ("win32", "2024-03-01-05%3A00.csv")])
def test_an_hours_file_has_a_name_that_the_system_allows(monkeypatch, platform, name):
    source = {"csv": "a.csv", "partition": {"column": "at", "every": "hour", "start": "2024-03-01"}}
    outputs = {"o": {"source": "s", "to_csv": "out/{partition}.csv"}}
    model = model_from({"sources": {"s": source}, "outputs": outputs}, "model")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        location = file_location(model, model.file.outputs["o"], "2024-03-01-05:00")
    assert Path(location).name == name


def test_a_pipe_with_a_code_page_takes_any_label():
    Path("graph.yaml").write_text("{sources: {s: {csv: s.csv}}, nodes: {Город: {source: s, key: id}}}")
    Path("s.csv").write_text("id\n1\n")
    done = run_command("schema", env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (done.returncode, r"\u0413" in done.stdout) == (0, True), done.stderr


def test_the_fields_of_a_bigquery_struct_are_not_selected_as_columns():
    reflected = [{"name": name, "type": None} for name in ("id", "address", "address.city")]
    assert list(connection.column_types("bigquery", reflected)) == ["id", "address"]
    assert list(connection.column_types("postgresql", reflected)) == ["id", "address", "address.city"]


@pytest.mark.skipif(bool(find_spec("sqlalchemy_bigquery")), reason="the dialect would connect")
def test_a_missing_dialect_is_named_and_its_credentials_are_not():
    url = sa.make_url("bigquery://project?credentials_base64=c2VjcmV0")
    with pytest.raises(GraphEtlError, match="Install sqlalchemy-bigquery"), connection.connect(url, "wh"):
        pass
    assert connection._redacted("Invalid c2VjcmV0", url) == "Invalid ***"
