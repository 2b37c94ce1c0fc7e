"""Outputs into tables beside readers, other runs and failures."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from graph_etl.errors import GraphEtlError


@pytest.mark.parametrize("warehouse", ["postgres", "mysql"], indirect=True)
def test_a_write_waits_no_longer_than_the_databases_timeout(warehouse):
    warehouse.model("", rows="n\n1\n")
    warehouse.write()
    warehouse.project.write(warehouse.project.path.read_text().replace("WAREHOUSE_URL", "WAREHOUSE_URL, timeout: 1"))
    with warehouse.engine.connect() as other:
        other.exec_driver_sql("LOCK TABLE t" + " WRITE" * (warehouse.kind == "mysql"))
        with pytest.raises(GraphEtlError, match="raise its `timeout`"):
            warehouse.write(rows="n\n2\n")
    assert warehouse.rows() == [("1",)]


@pytest.mark.parametrize("key", ["", "key: n"])
def test_readers_see_the_old_rows_until_all_the_new_are_there(warehouse, key):
    warehouse.model(key)
    seen = []

    def look(step):
        if step.phase == "writing" and step.done:
            seen.append(warehouse.rows() if "t" in warehouse.tables() else None)

    warehouse.load(listener=look, rows="n,name\n1,old\n")
    warehouse.load(listener=look, rows="n,name\n1,new\n2,new\n")
    assert seen == [None, [("1", "old")]]
    assert warehouse.rows() == [("1", "new"), ("2", "new")]


def test_a_write_that_stops_halfway_leaves_no_trace(warehouse):
    def interrupt(step):
        if step.phase == "writing" and step.done:
            raise KeyboardInterrupt

    warehouse.model("", rows="n\n1\n")
    with pytest.raises(KeyboardInterrupt):
        warehouse.load(listener=interrupt)
    assert warehouse.contents() == {"_graph_etl_marks": []}
    warehouse.run("CREATE TABLE t (n VARCHAR(9) CHECK (n <> '3'))", "INSERT INTO t VALUES ('1')")
    with pytest.raises(GraphEtlError, match=r"(?i)The database wh failed: .*check"):
        warehouse.load(rows="n\n2\n3\n")
    assert warehouse.rows() == [("1",)]


def test_runs_at_the_same_time_leave_each_row_once(warehouse):
    warehouse.model("", rows="n\n" + "".join(f"{n}\n" for n in range(2000)))
    with ThreadPoolExecutor(4) as threads:
        outcomes = list(threads.map(lambda _: warehouse.write(), range(4)))
    assert sorted(each.counts["deleted"] for each in outcomes) == [0, 2000, 2000, 2000]
    assert len(warehouse.rows()) == 2000


def test_the_wait_for_another_run_ends(warehouse, monkeypatch):
    def meanwhile(step):
        if step.phase == "writing" and step.done:
            with pytest.raises(GraphEtlError, match=r"Another run is still writing t\. .* longer than 1 s"):
                warehouse.write()
            waits.append(step)

    waits = []
    monkeypatch.setenv("GRAPH_ETL_LOCK_SECONDS", "1")
    warehouse.model("", rows="n\n1\n")
    warehouse.write(listener=meanwhile)
    assert waits and warehouse.rows() == [("1",)]
