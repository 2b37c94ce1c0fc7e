"""The real UI in Chromium. GRAPH_ETL_SCREENSHOTS names a folder for pictures of it."""

import os
import re
import shutil
import time
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
import httpx
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect, sync_playwright
from tenacity import retry, stop_after_delay, wait_fixed

from graph_etl import build_definitions
from graph_etl.cli import main
from graph_etl.runs.instance import open_instance
from graph_etl_tests.assets.looking import run
from graph_etl_tests.processes import started, wait_for
from graph_etl_tests.project import COMMAND, ROOT
from graph_etl_tests.servers import free_port

SLOW = 120_000
pytestmark = pytest.mark.timeout(600)  # A session waits for the daemon's ticks and for several runs.


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@contextmanager
def ui(browser, folder):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with started([*COMMAND, "dev", "--port", str(port)], folder / "dev.log") as process:
        retry(stop=stop_after_delay(120), wait=wait_fixed(0.5))(httpx.get)(f"{url}/server_info", trust_env=False)
        page = browser.new_page(base_url=url, viewport={"width": 1900, "height": 1000})
        page.set_default_timeout(SLOW)
        page.route(lambda address: not address.startswith((url, "blob:", "data:")), lambda route: route.abort())
        try:
            yield page
        except BaseException:
            picture(page, "failure")
            raise
        page.close()
        process.terminate()
        process.wait(30)


def picture(page, name):
    if folder := os.environ.get("GRAPH_ETL_SCREENSHOTS"):
        page.wait_for_timeout(2500)
        page.screenshot(path=Path(folder, f"{name}.png"))


def see(page, text):
    expect(page.get_by_text(text).first).to_be_visible(timeout=SLOW)


def lineage(page):
    page.goto("/assets/export/relationship/CONTAINS?view=lineage&lineageScope=upstream&lineageDepth=4")
    for name in ("orders", "products", "Order", "Product", "CONTAINS"):
        see(page, re.compile(f"^{name}$"))


def row(page, pattern):
    found = page.get_by_role("row").filter(has_text=re.compile(pattern)).last
    expect(found).to_be_visible(timeout=SLOW)
    return found


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new, 1))


def load(*arguments):
    assert CliRunner().invoke(main, ["load", *arguments]).exit_code == 0


def finished_runs(page, count):
    """Wait until that many runs have succeeded and no other exists. The newest comes first."""
    with open_instance() as instance:
        # The page's requests pass our filter only while Playwright waits.
        wait_for(lambda: page.wait_for_timeout(500) or len(instance.get_runs()) >= count)
        page.goto("about:blank")  # An open page would keep a core busy.
        wait_for(lambda: time.sleep(0.5) or all(each.is_finished for each in instance.get_runs()))
        runs = instance.get_runs()
    assert [each.is_success for each in runs] == [True] * count
    return runs


def test_load_then_dev_shows_what_is_unsynced_and_what_changed(browser, latest_project, tmp_path):
    shutil.copytree(ROOT / "data/shop", tmp_path, dirs_exist_ok=True)
    load("--select", "Product")
    with ui(browser, tmp_path) as page:
        (by_command,) = finished_runs(page, 1)
        page.goto(f"/runs/{by_command.run_id}")
        page.get_by_role("button", name="Re-execute all").click()
        again = finished_runs(page, 2)[0]
        assert (again.parent_run_id, again.asset_selection) == (by_command.run_id, {dg.AssetKey(["node", "Product"])})

        page.goto("/asset-groups")
        page.get_by_role("button", name="Materialize all").click()
        finished_runs(page, 3)
        lineage(page)
        picture(page, "lineage")

        edit(tmp_path / "products.csv", ",188.5,", ",999.5,")
        with open_instance() as instance:
            wait_for(lambda: len(instance.fetch_observations(dg.AssetKey(["source", "products"]), 2).records) == 2)
        lineage(page)
        see(page, "Unsynced")
        picture(page, "changed-file")

        load()
        page.goto("/assets/node/Product?view=events")
        rows = [row(page, pattern) for pattern in ("^summary1 updated, 59 unchanged$", "^sample_rows", "^updated.*1$")]
        assert sorted(rows, key=lambda each: each.bounding_box()["y"]) == rows
        picture(page, "materialization")
        page.goto("/assets/relationship/CONTAINS")
        row(page, r"quantity.*From orders\.quantity")
        picture(page, "asset")

        page.goto("/assets/export/node/Product?view=lineage&lineageScope=upstream")
        see(page, "Unsynced")
        picture(page, "unsynced-export")
        page.goto("/asset-groups")
        page.get_by_role("button", name="Materialize all").locator("xpath=following::button[1]").click()
        page.get_by_text("Materialize unsynced").click()
        page.get_by_role("button", name="Materialize 3 assets").click()
        assert {key.to_user_string() for key in finished_runs(page, 5)[0].asset_selection} == {
            f"export/{name}" for name in ("node/Product", "schema", "other")
        }
    assert ",999.5," in (tmp_path / "export/Product.csv").read_text()
    assert len((tmp_path / "export/Order.csv").read_text().splitlines()) == 1 + 300


def test_a_schedule_ticks_days_are_backfilled_and_a_plan_warns(browser, latest_project, tmp_path):
    shutil.copytree(ROOT / "data/daily", tmp_path, dirs_exist_ok=True)
    (tmp_path / "orders/2024-03-05.csv").unlink()
    edit(tmp_path / "graph.yaml", "0 3 * * *", "* * * * *")
    with ui(browser, tmp_path) as page:
        with open_instance() as instance:
            wait_for(instance.get_runs)
            (schedule,) = (state for state in instance.all_instigator_state() if state.name == "load_schedule")
            instance.stop_schedule(schedule.instigator_origin_id, schedule.selector_id, None)
        assert finished_runs(page, 1)[0].tags["dagster/schedule_name"] == "load_schedule"
        page.goto("/locations/graph_etl.definitions/schedules/load_schedule")
        see(page, "1 run requested")
        picture(page, "schedule")

        page.goto("/locations/graph_etl.definitions/jobs/load")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_role("button", name="All", exact=True).click()
        picture(page, "backfill")
        page.get_by_role("button", name=re.compile("^Launch")).click()
        finished_runs(page, 2)
        page.goto("/assets/relationship/PLACED?view=partitions&partition=2024-03-07")
        see(page, "Materialized (6)")
        see(page, "Missing (1)")
        row(page, "^summary17 unchanged$")
        expect(page.get_by_text("server_counters")).to_have_count(0)
        picture(page, "partitions")

        day = tmp_path / "orders/2024-03-01.csv"
        day.write_text("".join(day.read_text().splitlines(keepends=True)[:-2]))
        with open_instance() as instance:
            planned = run(build_definitions("graph.yaml"), "plan", instance=instance)
        page.goto(f"/runs/{planned.run_id}?logs=type:STEP_OUTPUT")
        see(page, re.compile("^Planned, not written: 2 deleted, "))
        see(page, "node/Order: Deleting 2 Order nodes also deletes relationships: 2 PLACED.")
        picture(page, "plan")
    assert len(latest_project.edges("PLACED")) == 98 - 15
