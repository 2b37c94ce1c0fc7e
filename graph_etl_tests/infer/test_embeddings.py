import numpy as np
import pandas as pd
import pytest

from graph_etl.model.parse import load_model
from graph_etl_tests.infer.models import MODEL, comments, created, kinds, run_init


@pytest.mark.parametrize("extension", ["parquet", "jsonl", "csv"])
def test_embeddings_become_indexed_vectors_and_other_lists_keep_their_floats(extension):
    numbers = np.random.default_rng(0).standard_normal((5, 32))
    columns = {
        "text_embedding": numbers[:, :8],
        "meaning": numbers / np.linalg.norm(numbers, axis=1, keepdims=True),
        "readings": numbers,
        "vector": [row[: 4 + n] for n, row in enumerate(numbers)],
    }
    frame = pd.DataFrame({"id": range(5)} | {name: [row.tolist() for row in rows] for name, rows in columns.items()})
    frame.at[4, "meaning"] = None
    frame.to_parquet("chunks.parquet")
    frame.to_json("chunks.jsonl", orient="records", lines=True)
    frame.to_csv("chunks.csv", index=False)
    run_init(f"chunks.{extension}")
    assert [kinds("Chunk")[name] for name in columns] == ["vector", "vector", "list<float>", "list<float>"]
    indexes = load_model(MODEL).entries[0].mappings[0].indexes
    assert {index.name: index.dimensions for index in indexes} == {"Chunk_text_embedding": 8, "Chunk_meaning": 32}
    assert (created(), "32 numbers and the norm 1" in comments()) == ({"Chunk": 5}, True)
