"""The Component. `dg` pins its own version of Dagster, so it gets an environment of its own."""

import os
import shutil
import subprocess
import sys

import dagster as dg
from dagster.components.testing import create_defs_folder_sandbox

from graph_etl import GraphEtlComponent
from graph_etl_tests.project import ROOT

SETTINGS = """
  neo4j: {uri: "{{ env.GRAPH_URI }}", username: neo4j, password_env: GRAPH_PASSWORD}
  translation:
    key: "shop/{{ part.path | join('/') }}"
    group_name: shop
"""


class Owned(GraphEtlComponent):
    def get_asset_spec(self, part):
        return super().get_asset_spec(part).replace_attributes(owners=[f"team:{part.path[0]}"])


def test_a_subclass_changes_specs_of_a_model_that_lies_elsewhere():
    with create_defs_folder_sandbox() as sandbox:
        folder = sandbox.scaffold_component(Owned, scaffold_params={"model": str(ROOT / "data/warehouse/graph.yaml")})
        assert [each.name for each in folder.iterdir()] == ["defs.yaml"]
        with sandbox.load_component_and_build_defs(defs_path=folder) as (_, definitions):
            spec = definitions.resolve_assets_def(dg.AssetKey(["output", "products"])).get_asset_spec()
    assert spec.owners == ["team:output"]


def test_the_drivers_options_reach_the_resource():
    component = GraphEtlComponent.resolve_from_yaml("neo4j: {uri: 'bolt://127.0.0.1', driver: {connection_timeout: 7}}")
    assert component.neo4j.resource().settings().driver == {"connection_timeout": 7}


def test_dg_lists_scaffolds_checks_and_launches_it_in_a_new_project(latest_project, monkeypatch):
    here = latest_project.folder

    def run(*command):
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    # A copy, so that building leaves nothing in the checkout.
    for name in ("graph_etl", "data/shop"):
        shutil.copytree(ROOT / name, here / "package" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, here / "package")
    uv = [sys.executable, "-m", "uv", "--quiet"]
    run(*uv, "venv", "--python", sys.executable, environment := here / "venv")
    run(*uv, "pip", "install", "--python", environment, "create-dagster", "dagster-dg-cli>=1.13", here / "package")
    monkeypatch.setenv("PATH", f"{environment / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("DAGSTER_HOME", str(here))
    monkeypatch.setenv("DG_CLI_CONFIG", str(here / "settings.toml"))
    (here / "dagster.yaml").write_text("telemetry: {enabled: false}\n")
    (here / "settings.toml").write_text("[cli.telemetry]\nenabled = false\n")
    for name in ("URI", "PASSWORD"):
        monkeypatch.setenv(f"GRAPH_{name}", os.environ[f"NEO4J_{name}"])
    monkeypatch.setenv("NEO4J_PASSWORD", "not the one")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Else each command would compile Dagster anew.
    run("create-dagster", "project", "mine", "--no-uv-sync")
    run(*uv, "pip", "install", "--python", environment, "--no-deps", "--editable", "mine")
    monkeypatch.chdir(here / "mine")

    assert "graph_etl.GraphEtlComponent" in run("dg", "list", "components", "--json")
    run("dg", "scaffold", "defs", "graph_etl.GraphEtlComponent", "shop")
    file = here / "mine/src/mine/defs/shop/defs.yaml"
    file.write_text(file.read_text().rstrip() + SETTINGS)
    run("dg", "check", "defs")
    run("dg", "launch", "--assets", "shop/node/Supplier")
    assert len(latest_project.nodes("Supplier")) == 6

    file.write_text(file.read_text().replace("password_env", "password"))
    failed = subprocess.run(["dg", "check", "yaml"], capture_output=True, text=True)
    assert failed.returncode and "defs.yaml:5" in failed.stdout
