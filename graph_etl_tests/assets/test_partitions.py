"""What runs over partitions report, and the sensor that loads changed files."""

import os
import random
import shutil
import time
from pathlib import Path

import dagster as dg
import pytest

from graph_etl import build_definitions
from graph_etl.assets.partitions import ALL_PARTITIONS_TAG, all_partitions_tags, range_tags
from graph_etl.model.parse import load_model
from graph_etl_tests.assets.looking import run, shown, tick, unsynced, values, warnings
from graph_etl_tests.project import ROOT

ORDER = dg.AssetKey(["node", "Order"])


@pytest.fixture
def daily(tmp_path):
    shutil.copytree(ROOT / "data/daily", tmp_path, dirs_exist_ok=True)
    return build_definitions("graph.yaml")


def set_first_total(day, total):
    file = Path(f"orders/2024-03-0{day}.csv")
    header, first, *rest = file.read_text().splitlines()
    file.write_text("\n".join([header, f"{first.rpartition(',')[0]},{total}", *rest]))


def days(result, asset="node/Order"):
    """The summary that a run gave each day."""
    return {int(name[-1]): each["summary"] for name, each in shown(result).items() if name.startswith(f"{asset}@")}


def test_each_day_shows_its_own_counts_and_only_when_there_is_news(latest_graph, daily, instance, tmp_path):
    (tmp_path / "orders/2024-03-02.csv").unlink()
    ranged = run(daily, instance=instance, tags=range_tags(["2024-03-01", "2024-03-03"]))
    assert days(ranged) == days(ranged, "relationship/PLACED") == {1: "11 created", 3: "13 created"}
    assert "Passed over 1 partition for which orders has no file: orders/2024-03-02.csv" in warnings(instance, ranged)
    assert not {"sample_rows", "server_counters", "seconds"} & set(shown(ranged)["node/Order@2024-03-03"])
    whole = values(instance.fetch_observations(ORDER, 1).records[0].asset_observation.metadata)
    assert (whole["summary"], whole["server_counters"]["nodes_created"]) == ("24 created", 24)
    for check in daily.resolve_asset_graph().asset_check_keys:
        history = instance.event_log_storage.get_asset_check_execution_history(check, 100)
        assert {record.status.value for record in history} == {"SUCCEEDED"}

    nightly = all_partitions_tags(load_model("graph.yaml"))
    assert set(days(run(daily, instance=instance, tags=nightly))) == {4, 5, 6, 7}
    assert run(daily, "export", instance=instance).success
    assert days(run(daily, instance=instance, tags=nightly)) == {7: "17 unchanged"}
    assert not unsynced(daily, instance)
    set_first_total(4, 1.5)
    assert days(run(daily, instance=instance, tags=nightly)) == {4: "1 updated, 13 unchanged", 7: "17 unchanged"}
    assert unsynced(daily, instance) == {"export/node/Order", "export/schema", "export/other"}
    assert "2024-03-02" not in instance.get_materialized_partitions(ORDER)


def test_the_sensor_loads_every_change_once_its_run_succeeds(latest_project, daily, instance, monkeypatch):
    cursor, clock = None, time.time()
    monkeypatch.setattr("graph_etl.assets.sensor.now", lambda: clock)

    def requests(after=0):
        nonlocal cursor, clock
        clock += after
        result = tick(daily, "source_files", instance, cursor)
        cursor = result.cursor
        return result.run_requests

    def succeeds(request):
        return run(daily, instance=instance, tags=request.tags, asset_selection=request.asset_selection).success

    assert not requests()
    assert succeeds(*requests()) and not requests()
    set_first_total(2, 1000.5)
    set_first_total(4, "abc")
    assert not requests()  # The files may be half written.
    (request,) = requests()
    assert [key.to_user_string() for key in request.asset_selection] == ["node/Order", "relationship/PLACED"]
    assert range_tags(["2024-03-02", "2024-03-04"]).items() <= request.tags.items()
    assert not succeeds(request)

    assert not requests() and not requests(after=59)
    (request,) = requests(after=2)
    queued = instance.create_run_for_job(daily.resolve_job_def("plan"), tags=request.tags)
    assert not requests(after=10_000)
    instance.report_run_failed(queued)  # As when Neo4j is down.
    assert not requests() and not requests(after=119)

    set_first_total(4, 2000.5)
    assert not requests()
    assert succeeds(*requests()) and not requests(after=10_000)
    assert {1000.5, 2000.5} <= {order["total"] for order in latest_project.nodes("Order")}


@pytest.mark.parametrize(
    ("changed", "growing", "held_ticks"),
    [
        (["customers"], "orders/2024-03-03", 20),  # PLACED follows Customer, and reads every day.
        (["orders/2024-03-02", "orders/2024-03-04"], "orders/2024-03-03", 20),
        (["orders/2024-03-02", "orders/2024-03-04"], "orders/2024-03-05", 0),
        (["orders/2024-03-02"], "customers", 0),
    ],
)
def test_the_sensor_waits_a_while_for_a_growing_file_that_its_run_would_load(
    daily, instance, changed, growing, held_ticks
):
    result = tick(daily, "source_files", instance, tick(daily, "source_files", instance, None).cursor)
    instance.add_run(dg.DagsterRun("load", tags=result.run_requests[0].tags, status=dg.DagsterRunStatus.SUCCESS))
    for name in changed:
        os.utime(f"{name}.csv", (0, 0))
    for step in range(held_ticks + 2):
        os.utime(f"{growing}.csv", (0, step))
        result = tick(daily, "source_files", instance, result.cursor)
        assert bool(result.run_requests) == (step > held_ticks)
        if 0 < step <= held_ticks:
            assert result.skip_message == "The run would also read orders, where a file is still changing."


def test_the_sensor_drops_no_change_whichever_runs_fail(daily, instance, monkeypatch):
    """No run is executed: each is given a status by chance, and a failed one may have loaded its files too."""
    dice, cursor, clock, loaded = random.Random(19), None, 0, {}
    monkeypatch.setattr("graph_etl.assets.sensor.now", lambda: clock)
    files = {file.stem: file for file in sorted(Path("orders").iterdir())[:3]}
    for step in range(60):
        is_calm = step % 15 >= 12
        if not is_calm and dice.random() < 0.6:
            os.utime(dice.choice([*files.values()]), (0, dice.randrange(2)))  # So a file often goes back to as it was.
        clock += 3600 if is_calm else 30
        result = tick(daily, "source_files", instance, cursor)
        cursor = result.cursor
        for request in result.run_requests:
            status = dg.DagsterRunStatus.SUCCESS if is_calm or dice.random() < 0.4 else dg.DagsterRunStatus.FAILURE
            instance.add_run(dg.DagsterRun("load", tags=request.tags, status=status))
            first, last = (request.tags[tag] for tag in range_tags("-"))
            if status == dg.DagsterRunStatus.SUCCESS or dice.random() < 0.5:
                days_read = [day for day in files if first <= day <= last or ALL_PARTITIONS_TAG in request.tags]
                loaded |= {day: files[day].stat().st_mtime for day in days_read}
        if step % 15 == 14:
            assert loaded == {day: file.stat().st_mtime for day, file in files.items()}


def test_a_plan_does_not_read_as_a_load_and_leaves_out_columns_of_zeros(latest_graph, daily):
    (event,) = (each for each in run(daily, "plan").all_events if each.is_successful_output)
    metadata = event.event_specific_data.metadata
    assert metadata["summary"].value == "Planned, not written: 216 created"
    assert [column.name for column in metadata["assets"].schema.columns] == ["asset", "read", "created"]
