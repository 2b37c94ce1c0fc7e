import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from neo4j.vector import Vector

from graph_etl.graph.vectors import to_digests
from graph_etl.model.parse import load_model
from graph_etl.sources.reader import Request
from graph_etl.sources.typed import TypedSource
from graph_etl.staging.outcome import Refused
from graph_etl.values import vectors
from graph_etl.values.convert import Converter
from graph_etl_tests.export.outputs import write_outputs
from graph_etl_tests.project import Project, moved

MODEL = """
    sources:
      t: {parquet: t.parquet, columns: {e: {type: vector, dimensions: 3}}, on_invalid: skip}
    nodes:
      P: {source: t, key: id, properties: [n, {"e`'": e}]}
    relationships:
      R: {source: t, from: {P: id}, to: {P: id}, properties: e}
    outputs:
      copy: {source: t, to_parquet: copy.parquet, columns: [id, e]}
"""


def save(*lists, n=0):
    columns = {"id": range(len(lists)), "n": [n] * len(lists), "e": pa.array(lists, pa.list_(pa.float32()))}
    pq.write_table(pa.table(columns), "t.parquet")


def narrow(numbers):
    return numbers and np.array(numbers, np.float32).tolist()


def test_vectors_are_checked_stored_in_32_bits_and_compared(project):
    def stored():
        lists = [node.get("e`'") for node in project.nodes("P")]
        assert lists == [edge[2] for edge in project.edges("R", "e")]
        return lists

    first = [[0.1, -0.0, 3e38], [1, 2, 3], None, [4, 5, 6], [7, 8, 9]]
    save(*first, [1, 2], [1, None, 3], [1, 2, float("inf")])
    planned, loaded = project.write(MODEL).plan(), project.load()
    assert moved(loaded["P"]) == moved(planned["R"]) == {"read": 8, "created": 5, "invalid": 3}
    assert [(row["reason"][:22], row["e"]) for row in project.rejects(loaded["P"])] == [
        ("e has the length 2, bu", "[1.0,2.0]"),
        ("e has an item that is ", "[1.0,null,3.0]"),
        ("e has an item that is ", "[1.0,2.0,Infinity]"),
    ]
    assert stored() == list(map(narrow, first))
    assert [outcome.counts["unchanged"] for outcome in project.load().values()] == [5, 5]
    write_outputs(project)
    assert pq.read_table("copy.parquet")["e"].to_pylist() == stored()

    second = [[0.1, 0.0, 3e38], None, [0, 0, 0], [4, 5, 6], [7, 8, 9.000001]]
    save(*second)
    assert [outcome.counts["updated"] for outcome in project.load().values()] == [4, 4]
    assert repr(stored()) == repr(list(map(narrow, second)))

    # What others wrote: 64 bits, no finite number, another length, another type.
    theirs = [[0.1, 0.0, 3e38], "text", [0.0, 0.0], [4.0, float("nan"), 6.0], [7, 8, 9]]
    project.graph.rows("MATCH (p:P) SET p += {`e``'`: $values[p.id]}", values=theirs)
    assert project.load("P")["P"].counts["updated"] == 5
    assert stored() == list(map(narrow, second))
    save(*second, n=1)
    assert project.load("P")["P"].counters == {"properties_set": 5}


def test_vectors_within_lists_through_sql_and_into_a_table(latest_project):
    model = """
        databases: {db: "sqlite:///db.db"}
        sources:
          docs: {json: docs.json, columns: {chunks.e: {type: vector, dimensions: 2}}}
          t: {csv: t.csv, columns: {e: {type: vector, dimensions: 2, separator: ;}}}
          longest: {sql: "SELECT id, e FROM t ORDER BY e[1] DESC LIMIT 1", columns: {e: {type: vector, dimensions: 2}}}
        nodes:
          Chunk: {source: docs, explode: chunks, key: {id: chunks.n}, properties: {e: chunks.e}}
          Longest: {source: longest, key: id, properties: e}
          Twice: {source: t, key: {id: kind}, properties: e}
        outputs:
          copy: {source: t, to_table: db.copy, key: id, columns: e}
    """
    Path("docs.json").write_text('{"chunks": [{"n": 1, "e": [1, 0.5]}, {"n": 2}]}\n{"chunks": []}')
    project = latest_project.write(model, t="id,kind,e\na,k,1;2\nb,k,3;0.25\nc,k,1;2\n")
    project.load("Chunk", "Longest")
    assert project.nodes("Chunk") == [{"id": 1, "e": [1, 0.5]}, {"id": 2}]
    assert project.nodes("Longest") == [{"id": "b", "e": [3, 0.25]}]
    with pytest.raises(Refused, match="disagree") as refusal:
        project.load("Twice")
    assert [row["e"] for row in project.rejects(refusal.value.outcome)] == ["[1.0,2.0]", "[3.0,0.25]", "[1.0,2.0]"]
    project.sqlite("")
    write_outputs(project)
    with closing(sqlite3.connect("db.db")) as database:
        assert json.loads(database.execute("SELECT e FROM copy WHERE id = 'b'").fetchone()[0]) == [3, 0.25]


@pytest.mark.parametrize(
    "source",
    [
        "csv: t.csv",
        "json: t.json",
        "python: 'vector_rows:arrays'",
        "json: t.json, transform: 'vector_rows:doubled_and_halved'",
    ],
)
def test_each_kind_of_source_gives_the_same_vectors(tmp_path, source):
    lists = [[0.1, -2, 1e-3], None, [1, 2]]
    Path("t.json").write_text(json.dumps([{"id": n, "e": one} for n, one in enumerate(lists)]))
    Path("vector_rows.py").write_text(
        "import numpy as np, pandas as pd\n"
        f"def arrays(): return pd.DataFrame({{'id': [0, 1, 2], 'e': [e and np.float32(e) for e in {lists}]}})\n"
        "def doubled_and_halved(frame): return frame.assign(e=frame['e'].map(lambda e: e * 2 / 2, 'ignore'))\n"
    )
    model = f"""
        sources: {{t: {{{source}, columns: {{e: {{type: vector, dimensions: 3}}}}}}}}
        nodes: {{P: {{source: t, key: id, properties: e}}}}
    """
    project = Project(tmp_path, None).write(model, t='id,e\n0,"[0.1, -2,1e-3]"\n1,\n2,"[1,2]"\n')
    batches = list(TypedSource(Request.of(load_model(project.path), "t")).batches())
    assert [one for rows in batches for one in rows.table["e"].to_pylist()] == list(map(narrow, lists))
    reasons = [row.reason for rows in batches for row in rows.invalid.values()]
    assert reasons == ["e has the length 2, but `dimensions` is 3."]


FLOATS = st.floats(width=32, allow_nan=False, allow_infinity=False)


@given(st.lists(st.none() | st.lists(FLOATS, min_size=2, max_size=2), min_size=1), st.sampled_from(["[{}]", "{{{}}}"]))
def test_a_vector_has_one_digest_from_text_and_from_the_graph(lists, brackets):
    texts = pa.array([None, *(one and brackets.format(", ".join(map(repr, one))) for one in lists)], pa.string())[1:]
    floats, faults = Converter("vector", dimensions=2).convert(texts)
    packed = vectors.pack(floats)
    assert (vectors.unpack(packed).to_pylist(), faults) == (lists, {})
    for stored in (lists, *([one and Vector(one, dtype) for one in lists] for dtype in ("f32", "f64"))):
        digests, others = to_digests(stored)
        assert digests.to_pylist() == [one and vectors.digest(one) for one in packed]
        assert not any(others.to_pylist())
