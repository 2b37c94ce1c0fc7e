import pyarrow as pa
import pyarrow.compute as pc
import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.staging import database
from graph_etl.staging.workspace import open_workspace

# A list cannot spill, and this one takes 16 MB.
UNSPILLABLE = "SELECT len(list(n)) AS n FROM range(2000000) numbers(n)"


@pytest.mark.parametrize(
    "run",
    [
        lambda staging: staging.value(f"FROM {staging.table('t', UNSPILLABLE)}"),
        lambda staging: staging.rows(UNSPILLABLE)[0][0],
        lambda staging: staging.arrow(UNSPILLABLE)[0][0].as_py(),
        lambda staging: next(staging.batches(UNSPILLABLE))[0][0].as_py(),
    ],
    ids=["table", "rows", "arrow", "batches"],
)
def test_memory_grows_for_a_step_that_cannot_spill_unless_a_limit_is_set(run, monkeypatch):
    monkeypatch.setattr(database, "MEMORY_MIB", 8)
    with open_workspace() as staging:
        assert run(staging) == 2_000_000
    monkeypatch.setenv("GRAPH_ETL_MEMORY_MIB", "8")
    with open_workspace() as staging, pytest.raises(GraphEtlError, match="Raise GRAPH_ETL_MEMORY_MIB"):
        run(staging)


def test_a_sorted_stream_that_is_short_of_memory_comes_whole_and_in_order(monkeypatch):
    monkeypatch.setattr(database, "MEMORY_MIB", 16)
    with open_workspace() as staging:
        rows = staging.table("t", "SELECT md5(n::VARCHAR) AS key, n, n AS m, key || 'x' FROM range(1500000) t(n)")
        keys = pa.chunked_array([batch[0] for batch in staging.batches(f"FROM {rows} ORDER BY key", 10_000)])
    assert len(keys) == 1_500_000 and pc.all(pc.less(keys[:-1], keys[1:])).as_py()


def test_a_scan_that_runs_out_of_memory_halfway_says_so(monkeypatch):
    monkeypatch.setenv("GRAPH_ETL_MEMORY_MIB", "16")
    growing = "SELECT repeat('x', CASE WHEN n > 2000000 THEN 100000 ELSE 1 END) FROM range(2010000) t(n)"
    with open_workspace() as staging:
        batches = staging.batches(growing, is_scan=True)
        assert len(next(batches))
        with pytest.raises(GraphEtlError, match="Raise GRAPH_ETL_MEMORY_MIB"):
            list(batches)
