import pytest

from graph_etl.errors import UsageError
from graph_etl.model.parse import model_from


def source_with(depends_on, **kind):
    sources = {"file": {"csv": "a.csv"}, "later": {**kind, "depends_on": depends_on}}
    nodes = {"A": {"source": "file", "key": "a"}, "B": {"source": "later", "key": "b"}}
    return model_from({"sources": sources, "nodes": nodes}, "model").sources["later"]


def test_any_source_depends_on_assets_and_a_query_on_labels_too():
    assert source_with({"asset": "marts/orders"}, csv="b.csv").upstream_assets == ("marts/orders",)
    query = source_with(["A", {"asset": "ranks"}], cypher="RETURN 1")
    assert (query.upstream_entries, query.upstream_assets) == (("A",), ("ranks",))


@pytest.mark.parametrize(
    ("depends_on", "words"),
    [
        ("orders", "For a Dagster asset, give {asset: orders}."),
        ([{"asset": "marts//orders"}], "depends_on[0].asset: give an asset's key with one / between its parts"),
        ([["orders"]], "depends_on[0]: expected one value."),
    ],
)
def test_a_wrong_dependency_is_one_fault(depends_on, words):
    with pytest.raises(UsageError) as raised:
        source_with(depends_on, csv="b.csv")
    [fault] = str(raised.value).splitlines()
    assert words in fault
