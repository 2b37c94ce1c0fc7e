import pytest

from graph_etl.staging import deduplicate
from graph_etl.staging.workspace import open_workspace

DIFFERENT = "SELECT n // 2 AS a, (n % 2)::VARCHAR AS b FROM range(250_000) numbers(n)"


@pytest.mark.parametrize("most_sorted", [10**6, 10], ids=["sorted", "grouped"])
@pytest.mark.parametrize(
    ("rows", "repeated"),
    [
        (DIFFERENT, False),
        (f"{DIFFERENT} LIMIT 0", False),
        (f"SELECT 0 AS a, '1' AS b UNION ALL {DIFFERENT}", True),
        (f"{DIFFERENT} UNION ALL SELECT 0, '1'", True),
        (f"{DIFFERENT} UNION ALL VALUES (1, NULL), (1, NULL)", True),
        ("FROM (VALUES (0.0::DOUBLE, 'x'), (-(0.0::DOUBLE), 'x')) t(a, b)", True),
    ],
    ids=["none", "no rows", "first", "last", "nulls", "zeros"],
)
def test_a_repeat_is_found_wherever_it_lies(monkeypatch, most_sorted, rows, repeated):
    monkeypatch.setattr(deduplicate, "MOST_SORTED_ROWS", most_sorted)
    with open_workspace() as workspace:
        assert deduplicate.may_repeat(workspace, workspace.table("rows", rows), ["a", "b"]) == repeated
