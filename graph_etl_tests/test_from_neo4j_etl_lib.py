"""The example for those who come from neo4j-etl-lib, as the page gives it."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from graph_etl.cli.runs import runs
from graph_etl.runs.instance import open_instance
from graph_etl_tests.project import ROOT, moved


@pytest.fixture(autouse=True)
def example(own_environment):
    page = (ROOT / "docs/from-neo4j-etl-lib.md").read_text()
    for language, text in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        Path("stops.csv" if language == "csv" else text.split()[1]).write_text(text)


@pytest.mark.server
def test_its_own_test_passes():
    done = subprocess.run([sys.executable, "-m", "pytest", "--basetemp=temporary"], capture_output=True, text=True)
    assert (done.returncode, "1 passed" in done.stdout) == (0, True), done.stdout


def test_a_row_that_pydantic_refuses_is_a_reject_with_its_line(latest_project):
    stops = latest_project.load()["Stop"]
    assert moved(stops) == {"read": 3, "created": 2, "invalid": 1}
    (reject,) = latest_project.rejects(stops)
    assert (reject["line"], "opened: Input should be a valid date" in reject["reason"]) == ("4", True)
    assert sorted(latest_project.nodes("Stop")[0]) == ["id", "name", "opened"]


def test_the_history_has_the_counters_of_an_own_step(latest_graph):
    with open_instance() as instance:
        runpy.run_path("pipeline.py")["defs"].resolve_job_def("all").execute_in_process(instance=instance)
    assets = json.loads(CliRunner().invoke(runs, ["show", "--json"]).stdout)["assets"]
    assert (list(assets)[-1], assets["zone_sizes"]["counters"]) == ("zone_sizes", {"properties_set": 1})
