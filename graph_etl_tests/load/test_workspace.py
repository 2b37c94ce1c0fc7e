import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.load import workspace

# A list cannot spill, and this one takes 16 MB.
UNSPILLABLE = "SELECT len(list(n)) AS n FROM range(2000000) numbers(n)"


@pytest.mark.parametrize(
    "run",
    [
        lambda staging: staging.value(f"FROM {staging.table('t', UNSPILLABLE)}"),
        lambda staging: staging.apart(UNSPILLABLE)[0][0],
        lambda staging: staging.arrow(UNSPILLABLE)[0][0].as_py(),
        lambda staging: next(staging.batches(UNSPILLABLE))[0][0].as_py(),
    ],
    ids=["table", "apart", "arrow", "batches"],
)
def test_memory_grows_for_a_step_that_cannot_spill_unless_a_limit_is_set(run, monkeypatch):
    monkeypatch.setattr(workspace, "MEMORY_MIB", 8)
    with workspace.Workspace() as staging:
        assert run(staging) == 2_000_000
    monkeypatch.setenv("GRAPH_ETL_MEMORY_MIB", "8")
    with workspace.Workspace() as staging, pytest.raises(GraphEtlError, match="Raise GRAPH_ETL_MEMORY_MIB"):
        run(staging)
