"""The manual's examples run, and it names every key of the model."""

import re

import pytest

from graph_etl.examples import copy_example
from graph_etl.model import columns, mappings, model, slices, sources
from graph_etl_tests.project import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language, *pages):
    found = (re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL) for page in pages)
    return [
        pytest.param(text, id=f"{page}-{n}")
        for page, texts in zip(pages, found, strict=True)
        for n, text in enumerate(texts)
    ]


@pytest.mark.parametrize("text", examples("yaml", "README.md", "docs/model.md", "docs/incremental.md"))
def test_a_model_loads_on_the_shops_data(latest_project, text):
    copy_example("shop", latest_project.path)
    outcomes = latest_project.write(text).load()
    assert all(outcome.counts["created"] or outcome.counts["updated"] for outcome in outcomes.values())


@pytest.mark.parametrize("text", examples("python", "docs/dagster.md"))
def test_python_runs(latest_project, text):
    copy_example("shop", latest_project.path)
    exec(text, names := {})
    assert names["defs"].resolve_job_def("load") if "defs" in names else latest_project.snapshot()


def test_every_key_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    parts = [
        model.ModelFile,
        model.Export,
        sources.Source,
        sources.Database,
        columns.Column,
        slices.Partition,
        slices.Cursor,
        mappings.NodeMapping,
        mappings.RelationshipMapping,
    ]
    keys = {field.alias or name for part in parts for name, field in part.model_fields.items()}
    assert [key for key in sorted(keys) if not re.search(rf"`{key}[`:]", manual)] == []


def test_every_link_leads_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []
