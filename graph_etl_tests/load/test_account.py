"""The account shows rows that land nowhere."""

import stat
from pathlib import Path

import pytest

from graph_etl.staging import deduplicate
from graph_etl.staging.outcome import Refused


def test_rows_that_no_mapping_takes_are_counted_and_warned_of_once(latest_project):
    model = """
        sources: {t: {csv: t.csv}, u: {csv: t.csv}}
        nodes: {P: {source: u, key: id, where: {id: '1'}}}
        relationships:
          A: {source: t, from: {P: id}, to: {P: id}, where: {is: a}}
          B: {source: t, from: {P: id}, to: {P: id}, where: {is: b}}
    """
    outcomes = latest_project.write(model, t="id,is\n1,a\n1,b\n1,c\n1,c\n2,\n").load().values()
    assert [outcome.untaken for outcome in outcomes] == [{"u": 1}, {"t": 3}, {}]
    (warning,) = (each for outcome in outcomes for each in outcome.warnings)
    assert "t has 3 rows that no mapping's `where` takes: 2 with is 'c'; 1 with is empty." in warning


def test_an_entity_that_a_bug_loses_is_not_taken_for_a_duplicate(latest_project, monkeypatch):
    def losing_one(*arguments, real=deduplicate.deduplicate):
        return real(*arguments).limit(1, "k0")

    monkeypatch.setattr(deduplicate, "deduplicate", losing_one)
    latest_project.write("{sources: {t: {csv: t.csv}}, nodes: {P: {source: t, key: id}}}", t="id\n1\n1\n2\n")
    with pytest.raises(AssertionError, match="1 rows are unaccounted for"):
        latest_project.load()


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_only_their_owner_can_open_rejects_in_a_folder_of_the_users_choice(latest_project, monkeypatch, scheme):
    folder = latest_project.folder / "made"
    monkeypatch.setenv("GRAPH_ETL_REJECTS", f"{scheme}{folder}/rejects")
    with pytest.raises(Refused):
        latest_project.write(
            "{sources: {t: {csv: t.csv}}, nodes: {P: {source: t, key: id, properties: v}}}", t="id,v\n,2\n"
        ).load()
    assert [stat.S_IMODE(Path(each).stat().st_mode) for each in (folder, *folder.rglob("*"))] == [0o700] * 3 + [0o600]
