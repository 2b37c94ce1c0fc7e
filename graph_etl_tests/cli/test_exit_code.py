"""`plan --exit-code`."""

from graph_etl_tests.migrate.commands import run

MODEL = """
sources: {s: {csv: s.csv, columns: {id: integer}}}
nodes: {%s: {source: s, key: id, properties: %s}}
outputs: {file: {source: s, to_csv: out.csv}}
"""


def test_the_status_tells_changes_from_none_and_from_failures(latest_project):
    project = latest_project.write(MODEL % ("A", "[name]"), s="id,name\n1,a\n")
    run("plan", "--exit-code", status=3)
    project.load()
    run("plan", "--exit-code", status=0)

    project.write(s="id,name\n1,b\n")
    run("plan", status=0)
    run("plan", "--exit-code", "--json", status=3)
    project.write(s="id,name\n1,b\nx,c\n")
    run("plan", "--exit-code", status=1)

    project.write(MODEL % ("A", "[]"), s="id,name\n1,a\n")
    assert "A.name is dropped" in run("plan", "--exit-code", status=3).stdout
    project.write(MODEL % ("B", "[name]"))
    run("plan", status=1)
    assert "A is renamed to B" in run("plan", "--exit-code", status=3).stdout
    run("migrate", "--yes")
    run("plan", "--exit-code", status=0)
