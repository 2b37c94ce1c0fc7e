"""Sources, exports, file outputs and rejects against an S3 server."""

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.export.run import ExportOptions, export_graph
from graph_etl.restore.run import restore_graph
from graph_etl_tests.export.outputs import write_outputs
from graph_etl_tests.project import Project, moved, wipe

MODEL = """
sources: {{t: {{csv: "{url}/in/*.csv", columns: {{id: integer}}, on_invalid: skip}}}}
nodes: {{T: {{source: t, key: id, properties: [name]}}}}
"""
OUTPUT = "{{sources: {{t: {{csv: t.csv}}}}, outputs: {{o: {{source: t, to_csv: '{url}/out/t.csv'}}}}}}"


def test_rows_come_from_a_bucket_and_rejects_go_to_it(latest_project, s3, monkeypatch):
    monkeypatch.setenv("GRAPH_ETL_REJECTS", f"{s3.url}/rejects")
    s3.files.pipe({f"{s3.name}/in/a.csv": b"id,name\n1,Ann\n", f"{s3.name}/in/b.csv": b"id,name\ntwo,Bob\n3,Cy\n"})
    outcome = latest_project.write(MODEL.format(url=s3.url)).load()["T"]
    assert moved(outcome) == {"read": 3, "created": 2, "invalid": 1}
    assert s3.files.read_text(outcome.rejects_file).splitlines()[1].startswith(f"{s3.url}/in/b.csv,2,")

    s3.files.pipe({f"{s3.name}/in/b.csv": b"id,name\n2,Bob\n3,Cyd\n", f"{s3.name}/in/c.csv": b"id,name\n4,Di\n"})
    latest_project.load()
    assert [node["name"] for node in latest_project.nodes("T")] == ["Ann", "Bob", "Cyd", "Di"]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_export_in_a_bucket_is_replaced_and_restores(small_graph, s3, suffix, tmp_path):
    url, project = f"{s3.url}/backup", Project(tmp_path, small_graph)
    export_graph(small_graph, url, ExportOptions(suffix))
    small_graph.rows("MATCH (n:Note) DETACH DELETE n")
    before = project.snapshot()
    export_graph(small_graph, url, ExportOptions(suffix))
    names = [f"{name}.{suffix}" for name in ("Customer", "Product", "Vip", "relationships/BOUGHT")]
    assert s3.files.find(s3.name) == [f"{s3.name}/backup/{name}" for name in (*names, "schema.json")]

    wipe(small_graph)
    restore_graph(small_graph, url)
    assert project.snapshot() == before


def test_a_file_output_replaces_its_object(s3, tmp_path):
    project = Project(tmp_path, None).write(OUTPUT.format(url=s3.url))
    for rows in ("id\r\n1\r\n", "id\r\n2\r\n3\r\n"):
        write_outputs(project.write(t=rows))
        assert s3.files.cat(s3.name, recursive=True, on_error="omit") == {f"{s3.name}/out/t.csv": rows.encode()}


def test_a_mistyped_bucket_is_never_made(latest_project, s3, monkeypatch):
    typo, buckets = f"{s3.url}-typo", s3.files.ls("")
    latest_project.graph.rows("CREATE (:Note)")
    for place in (typo, f"{typo}/backup"):
        with pytest.raises(GraphEtlError, match="cannot be written: The specified bucket does not exist"):
            export_graph(latest_project.graph, place)
    with pytest.raises(GraphEtlError, match="cannot be written: The specified bucket does not exist"):
        write_outputs(latest_project.write(OUTPUT.format(url=typo), t="id\n1\n"))
    with pytest.raises(GraphEtlError, match=f"{typo}/in"):
        latest_project.write(MODEL.format(url=typo)).load()

    monkeypatch.setenv("GRAPH_ETL_REJECTS", f"{typo}/rejects")
    s3.files.pipe(f"{s3.name}/in/a.csv", b"id,name\n1,Ann\ntwo,Bob\n")
    with pytest.raises(GraphEtlError, match=r"rejects cannot be saved.*bucket does not exist"):
        latest_project.write(MODEL.format(url=s3.url)).load()
    assert (s3.files.ls(""), latest_project.nodes("T")) == (buckets, [])
