"""The event log that keeps its connections open, and the Dagster homes that use it."""

import dagster as dg
import psutil
import pytest

from graph_etl.runs.event_log import OPEN_DATABASES, OpenEventLog
from graph_etl.runs.instance import dagster_home, dev_home, open_instance
from graph_etl_tests.processes import wait_for


@dg.job
def empty():
    pass


def stock_instance(folder):
    return dg.DagsterInstance.from_config(str(folder))


def test_dev_gets_the_event_log_in_a_home_with_earlier_runs_and_edits(tmp_path):
    settings = dagster_home() / "dagster.yaml"
    settings.write_text(edited := settings.read_text() + "# Mine.\nrun_retries:\n  enabled: true\n")
    with stock_instance(dagster_home()) as instance:
        run_id = empty.execute_in_process(instance=instance).run_id
    with stock_instance(dev_home()) as instance:
        assert isinstance(instance.event_log_storage, OpenEventLog)
        assert instance.all_logs(run_id, dg.DagsterEventType.RUN_SUCCESS)
    assert settings.read_text().startswith(edited)


def test_a_home_that_was_moved_keeps_its_events(tmp_path, monkeypatch):
    with stock_instance(dev_home()) as instance:
        run_id = empty.execute_in_process(instance=instance).run_id
    monkeypatch.setenv("GRAPH_ETL_HOME", str((tmp_path / "home").rename(tmp_path / "moved")))
    with open_instance() as for_command, stock_instance(dev_home()) as for_dev:
        assert for_command.all_logs(run_id) == for_dev.all_logs(run_id) != []
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(
    ("text", "is_ours"), [("# The default storage.", True), ("storage: {sqlite: {base_dir: elsewhere}}", False)]
)
def test_a_users_own_home_keeps_its_file_and_its_storage(tmp_path, monkeypatch, text, is_ours):
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    (tmp_path / "dagster.yaml").write_text(text)
    assert (dev_home() / "dagster.yaml").read_text() == text
    with open_instance() as instance:
        assert isinstance(instance.event_log_storage, OpenEventLog) == is_ours


def test_the_ui_hears_of_each_event_while_the_run_goes_on():
    with open_instance() as writer, open_instance() as ui:
        run, heard = writer.create_run_for_job(empty), []
        writer.report_engine_event("first", run)
        ui.watch_event_logs(run.run_id, None, lambda event, _: heard.append(event.message))
        writer.report_engine_event("second", run)
        wait_for(lambda: "second" in heard, 10)


def test_reading_many_runs_leaves_few_databases_open(tmp_path):
    def open_databases():
        paths = (file.path for file in psutil.Process().open_files())
        return {path for path in paths if path.startswith(str(tmp_path)) and path.endswith(".db")}

    with open_instance() as instance:
        for number in range(2 * OPEN_DATABASES):
            instance.all_logs(f"run{number}")
        assert len(open_databases()) == OPEN_DATABASES
    assert not open_databases()
