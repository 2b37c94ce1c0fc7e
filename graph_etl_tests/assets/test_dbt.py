"""The example in data/dbt, with the real dagster-dbt and dbt."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import dagster as dg

from graph_etl_tests.project import ROOT


def test_one_run_goes_from_dbt_models_to_labels_and_types_to_exports(latest_project, tmp_path, monkeypatch):
    made_by_dbt = shutil.ignore_patterns("*.duckdb", "target", "export")
    shutil.copytree(ROOT / "data/dbt", tmp_path, ignore=made_by_dbt, dirs_exist_ok=True)
    (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    monkeypatch.setenv("DAGSTER_IS_DEV_CLI", "1")  # So the project is parsed, as under `dagster dev`.
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    command = [sys.executable, "-m", "dagster", "asset", "materialize", "-f", "definitions.py", "--select", "*"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-5000:]

    assert latest_project.nodes("Customer", "email")[0] == {"email": "ann@example.org", "spent": 20.5}
    assert len((tmp_path / "export/relationships/PLACED.csv").read_text().splitlines()) == 1 + 4
    with dg.DagsterInstance.get() as instance:
        for asset, upstream in [("node/Customer", "customers"), ("export/node/Customer", "node/Customer")]:
            later, earlier = (
                instance.fetch_materializations(dg.AssetKey.from_user_string(name), 1).records[0]
                for name in (asset, upstream)
            )
            read = later.asset_materialization.tags[f"dagster/input_event_pointer/{upstream}"]
            assert read == str(earlier.storage_id)
