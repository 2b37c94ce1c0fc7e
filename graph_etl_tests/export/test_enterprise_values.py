"""VECTOR, UUID and graph types, which Community knows but cannot store."""

import json
from pathlib import Path

import pytest

from graph_etl.archive.folder import Folder
from graph_etl.archive.reader import read_archive, read_manifest
from graph_etl.errors import GraphEtlError
from graph_etl.export.run import ExportOptions, export_graph
from graph_etl.graph import read, restoring
from graph_etl.graph.catalog import Definition
from graph_etl.graph.newer_types import NEWER_KINDS
from graph_etl.pictures.live import live_shape
from graph_etl.restore.run import restore_graph
from graph_etl.staging.progress import Progress
from graph_etl.staging.workspace import open_workspace
from graph_etl_tests.project import Project, wipe

ID = "uuid('01234567-89ab-4def-8123-456789abcdef')"
VECTORS = [
    "vector([0.1, -0.0, 3.4e38], 3, FLOAT32)",
    "vector([0.1, 1e-300], 2, FLOAT64)",
    "vector([-128, 127], 2, INTEGER8)",
    "vector([300], 1, INTEGER16)",
    "vector([70000], 1, INTEGER32)",
    "vector([9223372036854775807], 1, INTEGER64)",
]
MIXED = [*VECTORS, ID, f"[{ID}]", "'text'", "[0.5]", "[]", "null"]
# What a node with the key `n` has beside it.
VALUES = (
    f"e {{.*, id: {ID}, ids: [[{ID}], [], null][e.n % 3], mixed: [{', '.join(MIXED)}][e.n], "
    f"embedding: [{VECTORS[0]}, vector([1], 1, FLOAT32), null][e.n % 3]}}"
)
# The parts of a scan that read stored properties, and what reads those values in their place.
REPLACED = {
    "[e IN es | properties(e)]": f"[e IN es | {VALUES}]",
    "size(keys(p))": "size([name IN keys(p) WHERE p[name] IS NOT NULL])",
    "UNWIND keys(e) AS name": f"WITH {VALUES} AS e UNWIND [name IN keys(e) WHERE e[name] IS NOT NULL] AS name",
}
# As ShowConstraintsCommand lists the graph type {(:Vip => :Customer), (:Customer)-[:BOUGHT =>]->(:Product)}.
LABEL_RULES = [
    ("constraint_1", "node_label_existence", "node", ["Vip"], None, None, {}),
    ("constraint_2", "relationship_source_label", "relationship", ["BOUGHT"], None, None, {}),
    ("constraint_3", "relationship_target_label", "relationship", ["BOUGHT"], None, None, {}),
]
GRAPH_TYPE = "{\n (:`Vip` => :`Customer`),\n (:`Customer`)-[:`BOUGHT` =>]->(:`Product`)\n}"


def shown(records):
    """The text of a vector has its type and its bytes."""
    return [repr(sorted(values.items())) for (values,) in records]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_vectors_and_uuids_come_back_from_an_export_exactly(latest_graph, monkeypatch, suffix):
    """The server computes the values as the export reads them, and then from the rows that a restore would send."""
    graph, run = latest_graph, latest_graph.run
    graph.rows("CREATE CONSTRAINT FOR (e:Chunk) REQUIRE e.n IS UNIQUE")
    graph.rows("UNWIND range(0, $last) AS n CREATE (:Chunk {n: n})", last=len(MIXED) - 1)
    expected = graph.rows(f"MATCH (e:Chunk) RETURN {VALUES} ORDER BY e.n")

    def with_values(cypher, *arguments, **options):
        for stored, computed in REPLACED.items():
            cypher = cypher.replace(stored, computed) if "Chunk" in cypher else cypher
        return run(cypher, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(graph, "run", with_values)
        (file,) = export_graph(graph, "out", ExportOptions(suffix)).files
    assert [file.columns[name] for name in ("id", "ids", "embedding")] == ["uuid", "list<uuid>", "vector<float32>"]

    folder = Folder.at("out")
    with open_workspace() as workspace:
        files = [(file, file.path) for file in read_manifest(folder).files]
        stored = read_archive(folder, files, workspace, Progress()).labels["Chunk"]
        rows = workspace.arrow(stored.table.select(*(field.column for field in stored.fields)))
    made = ", ".join(f"{field.name}: {field.sent}" for field in stored.fields)
    found = graph.rows(f"UNWIND range(0, $rows - 1) AS i RETURN {{{made}}}", **read.as_parameters(rows))
    assert shown(found) == shown(expected)

    wipe(graph)
    with pytest.raises(GraphEtlError, match=r"holds VECTOR values.*cannot store\. Nothing was restored"):
        restore_graph(graph, "out")
    assert graph.rows("MATCH (n) RETURN n") == []


def test_a_database_that_cannot_store_a_type_is_found_out_before_a_restore(graph):
    for kind in NEWER_KINDS:
        with pytest.raises(GraphEtlError, match="cannot store"):
            restoring.check_can_store(graph, [kind])


@pytest.mark.parametrize("name", ["VECTOR<FLOAT32 NOT NULL>(3)", "UUID"])
def test_the_server_understands_a_constraint_of_a_newer_type(latest_graph, name):
    (missing,) = restoring.create_all(latest_graph, [Definition("typed", "type", "node", ["Chunk"], ["v"], name)])
    assert "requires Neo4j Enterprise Edition" in missing


def test_a_graph_type_is_exported_and_a_restore_asks_for_it(small_graph, monkeypatch, tmp_path):
    graph, rows = small_graph, small_graph.rows

    def as_enterprise(cypher, **parameters):
        if cypher.startswith("SHOW CURRENT GRAPH TYPE"):
            return [(GRAPH_TYPE,)]
        return rows(cypher, **parameters) + (LABEL_RULES if cypher.startswith("SHOW CONSTRAINTS") else [])

    before, shape = Project(tmp_path, graph).snapshot(), live_shape(graph)
    with monkeypatch.context() as patch:
        patch.setattr(graph, "rows", as_enterprise)
        assert live_shape(graph) == shape
        export_graph(graph, "out")
    manifest = json.loads(Path("out/schema.json").read_text())
    assert (manifest["graph_type"], [rule["type"] for rule in manifest["constraints"]]) == (GRAPH_TYPE, ["unique"] * 2)

    wipe(graph)
    with pytest.raises(
        GraphEtlError, match=r"(?s)were restored, but not.*GRAPH TYPE SET' is not supported in community"
    ):
        restore_graph(graph, "out")
    assert (Project(tmp_path, graph).snapshot(), restoring.read_marker(graph)) == (before, None)
