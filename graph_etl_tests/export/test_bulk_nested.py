"""The manual's nested model, with a constant and a query, in the commands that need no graph."""

import csv
from pathlib import Path

from graph_etl.bulk.run import write_bulk
from graph_etl.sources.validate import validate_model
from graph_etl_tests.infer.test_json_schema import complaints
from graph_etl_tests.test_manual import blocks


def test_bulk_files_and_the_json_schema():
    for _, file, text in blocks("docs/nested-data.md"):
        Path(file).write_text(text)
    model = Path("graph.yaml").read_text().replace("{first_sku:", "{rank: {constant: 3, type: integer}, first_sku:")
    query = "SELECT customer ->> 'email' AS email FROM orders"
    model = model.replace("\nnodes:", f"  emails: {{sql: {query}}}\nnodes:\n  Email: {{source: emails, key: email}}")
    Path("graph.yaml").write_text(model)
    assert complaints(model) == [] and complaints(model.replace("type: integer", "typ: integer"))
    result = write_bulk(validate_model(Path("graph.yaml")), Path("out"))
    created = {name.partition("/")[2]: outcome.counts["created"] for name, outcome in result.outcomes.items()}
    assert created == {"Email": 1, "Order": 2, "Customer": 1, "Product": 2, "Part": 2, "PLACED": 1, "CONTAINS": 3}
    with next(Path("out").glob("*_Order.csv")).open() as file:
        assert [row[-2:] for row in csv.reader(file)][1:] == [["3", "A"], ["3", "A"]]
