"""The real UI in Chromium. GRAPH_ETL_SCREENSHOTS names a folder for pictures of it."""

import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright
from tenacity import retry, stop_after_delay, wait_fixed

from graph_etl_tests.processes import started
from graph_etl_tests.project import COMMAND, ROOT
from graph_etl_tests.servers import free_port

SLOW = 120_000


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@contextmanager
def ui(browser, example, folder):
    shutil.copytree(ROOT / "data" / example, folder, dirs_exist_ok=True)
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with started([*COMMAND, "dev", "--port", str(port)], folder / "dev.log") as process:
        retry(stop=stop_after_delay(120), wait=wait_fixed(0.5))(httpx.get)(f"{url}/server_info", trust_env=False)
        page = browser.new_page(base_url=url, viewport={"width": 1900, "height": 1000})
        page.set_default_timeout(SLOW)
        page.route(lambda address: not address.startswith((url, "blob:", "data:")), lambda route: route.abort())
        yield page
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


def test_see_the_lineage_materialize_everything_and_read_a_count(browser, latest_project, tmp_path):
    with ui(browser, "shop", tmp_path) as page:
        lineage(page)
        page.goto("/asset-groups")
        page.get_by_role("button", name="Materialize all").click()
        see(page, "Launched")
        page.goto("/runs")
        see(page, "Success")
        lineage(page)

        picture(page, "lineage")
        page.goto("/assets/node/Order")
        expect(page.get_by_role("row").filter(has_text=re.compile(r"^created.*300$")).first).to_be_visible(timeout=SLOW)
        picture(page, "asset")
        page.goto("/assets/export/schema")
        see(page, "path")
        picture(page, "schema")
    assert (
        len(latest_project.nodes("Order")) == len((tmp_path / "export/Order.csv").read_text().splitlines()) - 1 == 300
    )


def test_backfill_days_and_read_their_status(browser, latest_project, tmp_path):
    with ui(browser, "daily", tmp_path) as page:
        page.goto("/locations/graph_etl.definitions/jobs/load")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_role("button", name="All", exact=True).click()
        picture(page, "backfill")
        page.get_by_role("button", name=re.compile("^Launch")).click()
        see(page, re.compile("Launched|Created backfill"))
        page.goto("/runs")
        see(page, "Success")
        page.goto("/assets/relationship/PLACED?view=partitions&partition=2024-03-03")
        see(page, "Materialized (7)")
        expect(page.get_by_role("row").filter(has_text=re.compile(r"^created.*13$")).first).to_be_visible(timeout=SLOW)
        picture(page, "partitions")
    assert len(latest_project.edges("PLACED")) == 98
