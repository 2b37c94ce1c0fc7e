import csv
import json
import os
import pty
import shutil
import subprocess
import sys

import dagster as dg
import pytest
from click.testing import CliRunner

from graph_etl.cli import COMMANDS, main
from graph_etl.runs.instance import dagster_home
from graph_etl_tests.project import COMMAND, ROOT, run_command

SHOP = ROOT / "data" / "shop"


def call(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.server
def test_a_new_user_with_no_neo4j_gets_from_nothing_to_csv_files(tmp_path):
    try:
        assert run_command("init", "--example", "shop").returncode == 0
        loaded = run_command("load")
        assert loaded.returncode == 0 and "graph-etl neo4j stop" in loaded.stderr
        assert run_command("export", "--out", "out").returncode == 0
    finally:
        run_command("neo4j", "stop")
    lines = rows(SHOP / "orders.csv")
    assert loaded.stdout.splitlines()[0].split()[:3] == ["asset", "read", "created"]
    assert loaded.stdout.splitlines()[-1].split()[:3] == ["total", "3,329", "1,659"]
    assert [row["id"] for row in rows(tmp_path / "out/Order.csv")] == sorted({line["order_id"] for line in lines})
    assert len(rows(tmp_path / "out/relationships/CONTAINS.csv")) == len(lines)


def test_dotenv_log_file_select_data_and_json(latest_graph, tmp_path):
    names = [name for name in os.environ if name.startswith("NEO4J_")]
    (tmp_path / ".env").write_text(
        "".join(f"{name}={os.environ[name]}\n" for name in names) + "LOG_FILE=logs/etl.log\n"
    )
    shutil.copy(SHOP / "graph.yaml", tmp_path)
    environment = {name: value for name, value in os.environ.items() if name not in names}
    done = run_command("load", "--select", "+BELONGS_TO", "--data", SHOP, "--json", env=environment)
    report = json.loads(done.stdout)
    assert {name: counts["created"] for name, counts in report["assets"].items()} == {
        "node/Product": 60,
        "node/Category": 5,
        "relationship/BELONGS_TO": 60,
    }
    assert (report["total"]["created"], done.stderr) == (125, "")
    assert "node/Category: {'read': 60, 'created': 5" in (tmp_path / "logs/etl.log").read_text()


def test_one_database_down_stops_only_what_depends_on_it(latest_project):
    model = """
        databases: {up: 'sqlite:///db.db', down: 'postgresql://me:marker-secret@/x?host=/nonexistent'}
        nodes: {A: {source: up.t, key: a}, B: {source: down.t, key: b}}
        relationships: {TO_B: {source: up.t, from: A, to: B}, TO_A: {source: up.t, from: A, to: {A: b}}}
    """
    latest_project.write(model).sqlite("CREATE TABLE t (a INTEGER, b INTEGER); INSERT INTO t VALUES (1, 1)")
    done = call("load", "--json")
    report = json.loads(done.stdout)
    assert (done.exit_code, list(report["assets"]), list(report["failed"])) == (
        1,
        ["node/A", "relationship/TO_A"],
        ["node/B"],
    )
    assert "relationship/TO_B was skipped, because node/B failed." in done.stderr
    assert "Traceback" not in done.output and "marker-secret" not in done.output
    stored = b"".join(path.read_bytes() for path in (latest_project.folder / "home").rglob("*") if path.is_file())
    assert (
        b"node__B" in stored
        and b"marker-secret" not in stored
        and latest_project.graph.settings.password.encode() not in stored
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["load", "absent.yaml"], "There is no model at absent.yaml"),
        (["load", SHOP / "graph.yaml", "--select", "Ordr"], "Did you mean 'Order'?"),
        (["load", SHOP / "graph.yaml", "--partition", "x"], "no partitions"),
        (["plan", ROOT / "data/daily/graph.yaml", "--partition", "2020-01-01"], "from 2024-03-01 to 2024-03-07"),
        (["load", "wrong.yaml", "--data", SHOP], "wrong.yaml:1 nodes.A.key: t has no column 'skew'"),
    ],
)
def test_a_wrong_call_or_model_exits_2_before_any_server_is_needed(arguments, message, tmp_path):
    (tmp_path / "wrong.yaml").write_text("{sources: {t: {csv: products.csv}}, nodes: {A: {source: t, key: skew}}}")
    done = call(*arguments)
    assert (done.exit_code, done.stdout, message in done.stderr) == (2, "", True)
    assert not (tmp_path / "home/neo4j").exists()


def test_plan_shows_old_and_new_values_and_a_partition_range_loads_in_one_run(latest_project, tmp_path):
    shutil.copytree(ROOT / "data/daily", tmp_path, dirs_exist_ok=True)
    report = json.loads(call("load", "--partition", "2024-03-02...2024-03-03", "--json").stdout)
    assert {day: counts["created"] for day, counts in report["assets"]["node/Order"]["partitions"].items()} == {
        "2024-03-02": 12,
        "2024-03-03": 13,
    }
    latest_project.graph.rows("MATCH (c:Customer {id: 'U001'}) SET c.email = 'old'")
    before = latest_project.snapshot()
    assert "~ id 'U001': email 'old' -> 'u001@example.com'" in call("plan").stdout
    planned = json.loads(call("plan", "--json").stdout)["total"]
    assert latest_project.snapshot() == before
    assert json.loads(call("load", "--json").stdout)["total"] == planned


def test_a_range_from_the_command_is_in_the_history_as_dagster_itself_reads_it(latest_project, tmp_path):
    shutil.copytree(ROOT / "data/daily", tmp_path, dirs_exist_ok=True)
    assert run_command("load", "--partition", "2024-03-02...2024-03-04").stderr == ""
    days, order = ["2024-03-02", "2024-03-03", "2024-03-04"], dg.AssetKey(["node", "Order"])
    with dg.DagsterInstance.from_config(str(dagster_home())) as instance:
        records = instance.fetch_materializations(order, limit=10, ascending=True).records
        assert [each.partition_key for each in records] == days
        assert instance.get_latest_materialization_event(order).dagster_event.partition == days[-1]
        logged = instance.all_logs(records[0].run_id, dg.DagsterEventType.ASSET_MATERIALIZATION)
        assert [each.dagster_event.partition for each in logged if each.dagster_event.asset_key == order] == days
        check = dg.AssetCheckKey(order, "rows_accounted_for")
        checked = instance.event_log_storage.get_asset_check_execution_history(check, limit=10)
        assert [each.status.value for each in checked] == ["SUCCEEDED"]


def test_a_terminal_gets_progress_bars(latest_graph):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        [*COMMAND, "plan", SHOP / "graph.yaml"], stderr=theirs, stdout=subprocess.DEVNULL, env=environment
    ):
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while True:
                shown += terminal.read(4096)
    assert b"node/Product: reading" in shown


@pytest.mark.parametrize("arguments", [["--help"], ["validate", SHOP / "graph.yaml"], ["export", "--out", "out"]])
def test_commands_that_need_no_dagster_do_not_import_it(latest_graph, arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "click" in imported, "dagster" in imported) == (0, True, False)


def test_every_command_is_in_the_manual():
    manual = (ROOT / "docs/commands.md").read_text()
    for name in COMMANDS:
        assert f"graph-etl {name}" in manual
