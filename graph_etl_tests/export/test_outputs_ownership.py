"""An output writes over only what is its own."""

import shutil
import uuid
from pathlib import Path

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.model.faults import ModelError
from graph_etl.model.parse import load_model
from graph_etl.staging.cursors import state_key
from graph_etl_tests.export.outputs import write_outputs
from graph_etl_tests.project import Project, moved

NOT_OURS = r"would delete \d+ rows? that it has no record of writing.* `replace: true`"
only_sqlite = pytest.mark.parametrize("warehouse", ["sqlite"], indirect=True)


def refused(warehouse, message, partitions=None, **tables):
    """Both a plan and a load stop, and no table changes."""
    before = warehouse.contents()
    for step in (warehouse.plan, warehouse.write):
        with pytest.raises(GraphEtlError, match=message):
            step(partitions, **tables)
    assert warehouse.contents() == before


def edit(warehouse, old, new):
    warehouse.project.write(warehouse.project.path.read_text().replace(old, new))


def reading(warehouse, source, output="", more=""):
    """A model in which `again` is the same database under another URL."""
    url = warehouse.engine.url.render_as_string(hide_password=False)
    again = "sqlite:///./warehouse.db" if warehouse.kind == "sqlite" else url.replace("127.0.0.1", "localhost")
    warehouse.project.write(f"""
        databases: {{wh: {{url_env: WAREHOUSE_URL}}, again: "{again}"}}
        sources: {{rows: {{{source}}}, {more}}}
        outputs: {{t: {{source: rows, to_table: wh.t, {output}}}}}
    """)


def test_a_strangers_rows_are_replaced_only_if_they_may(warehouse):
    warehouse.run("CREATE TABLE t (n TEXT, note TEXT)", "INSERT INTO t VALUES ('0', 'theirs')")
    warehouse.model("")
    refused(warehouse, NOT_OURS, rows="n\n1\n")
    for output in ("replace: true", ""):  # After one run the rows are the output's.
        warehouse.model(output)
        assert moved(warehouse.load()) == {"read": 1, "created": 1, "deleted": 1}
    warehouse.run("DROP TABLE t", "CREATE TABLE t (other TEXT)", "INSERT INTO t VALUES ('theirs')")
    refused(warehouse, NOT_OURS)
    warehouse.run("DROP TABLE t", "CREATE TABLE t (n TEXT, other TEXT)", "INSERT INTO t (n) VALUES ('a'), ('b')")
    refused(warehouse, NOT_OURS)


def test_an_adopted_table_stays_the_outputs_through_new_columns_and_names(warehouse):
    warehouse.run("CREATE TABLE t (N TEXT, a TEXT)", "INSERT INTO t VALUES ('0', 'old')")
    warehouse.model("")
    for rows in ("n,a\n1,x\n", "n,a,b\n2,x,y\n", "n\n3\n"):
        assert warehouse.load(rows=rows).counts["deleted"] == 1
    warehouse.run("ALTER TABLE t ADD COLUMN note TEXT")
    for old, new in (("{t: {", "{u: {"), ("databases:", "name: shop\ndatabases:")):
        edit(warehouse, old, new)
        assert [each.counts["deleted"] for each in write_outputs(warehouse.project).values()] == [1]
    edit(warehouse, "name: shop", "name: other")  # Another model, with other columns.
    with pytest.raises(GraphEtlError, match=NOT_OURS):
        write_outputs(warehouse.project.write(rows="a\n4\n"))
    assert warehouse.rows("n") == [("3",)]


@only_sqlite
@pytest.mark.parametrize("theirs", ["", "key: n", "scope: {origin: erp}"])
def test_rows_on_record_as_another_models_are_not_adopted(warehouse, theirs):
    warehouse.model(theirs)
    edit(warehouse, "databases:", "name: other\ndatabases:")
    edit(warehouse, "sources: {rows:", "sources: {orders:")
    edit(warehouse, "source: rows", "source: orders")
    warehouse.load(rows="n,origin\n1,erp\n")
    for output in ("", "scope: {origin: erp}"):
        warehouse.model(output)
        refused(warehouse, NOT_OURS, rows="n,origin\n2,erp\n")
    if "scope" in theirs:  # Their record says nothing of the rows in another scope.
        warehouse.run("INSERT INTO t VALUES ('3', 'app')")
        warehouse.model("scope: {origin: app}")
        warehouse.load(rows="n,origin\n4,app\n")
        assert warehouse.rows() == [("1", "erp"), ("4", "app")]


@only_sqlite
def test_a_changed_scope_takes_no_rows_of_others(warehouse):
    warehouse.model("scope: {origin: erp}")
    warehouse.load(rows="n,origin\n1,erp\n")
    warehouse.run("INSERT INTO t VALUES ('2', 'app')")
    for output in ("", "scope: {origin: app}"):
        warehouse.model(output)
        refused(warehouse, NOT_OURS, rows="n,origin\n3,app\n")
    warehouse.run("DELETE FROM t WHERE origin = 'app'")
    for output in ("", "scope: {origin: app}"):
        warehouse.model(output)
        assert warehouse.load().counts["deleted"] == 1


@only_sqlite
def test_an_upsert_that_loses_its_key_replaces_only_a_table_of_its_own_rows(warehouse):
    warehouse.model("key: n")
    warehouse.load(rows="n\n1\n")
    warehouse.run("INSERT INTO t VALUES ('theirs')")
    warehouse.load(rows="n\n2\n")
    warehouse.model("")
    refused(warehouse, NOT_OURS)
    warehouse.run("DELETE FROM t WHERE n = 'theirs'")
    assert warehouse.load().counts["deleted"] == 2


@only_sqlite
def test_an_empty_partition_gives_no_right_to_the_others(warehouse):
    warehouse.run("CREATE TABLE t (n TEXT, side TEXT, note TEXT)", "INSERT INTO t VALUES ('0', 'west', 'theirs')")
    warehouse.model("", "partition: {values: [east, west], column: side}", rows="n,side\n1,east\n2,west\n")
    assert [warehouse.load(["east"]).counts["deleted"] for _ in range(2)] == [0, 1]
    refused(warehouse, NOT_OURS, ["west"])
    warehouse.model("")
    refused(warehouse, NOT_OURS)


@pytest.mark.parametrize("warehouse", ["postgres", "mysql"], indirect=True)
@pytest.mark.parametrize("marks", ["missing", "hidden", "read-only"])
def test_a_user_who_may_keep_no_record(warehouse, monkeypatch, marks):
    user = f"u{uuid.uuid4().hex[:12]}"
    password = "PASSWORD" if warehouse.kind == "postgres" else "IDENTIFIED BY"
    warehouse.model("", rows="n\n1\n")
    warehouse.write()
    warehouse.run("DROP TABLE _graph_etl_marks" if marks == "missing" else "DELETE FROM _graph_etl_marks")
    warehouse.run(f"CREATE USER {user} {password} 'x'", f"GRANT ALL ON t TO {user}")
    if marks == "read-only":
        warehouse.run(f"GRANT SELECT ON _graph_etl_marks TO {user}")
    url = warehouse.engine.url.set(username=user, password="x")
    monkeypatch.setenv("WAREHOUSE_URL", url.render_as_string(hide_password=False))
    outcome = warehouse.load()
    assert (outcome.counts["deleted"], outcome.warnings) == (1, [])
    warehouse.run("ALTER TABLE t ADD COLUMN note TEXT", "DELETE FROM t")
    assert "The next run cannot tell" in warehouse.load().warnings[0]
    refused(warehouse, NOT_OURS)


def test_a_table_that_the_output_reads_is_never_replaced(warehouse):
    schema = {"sqlite": "main", "postgres": "public", "mysql": warehouse.engine.url.database}[warehouse.kind]
    warehouse.run(
        "CREATE TABLE t (n INTEGER PRIMARY KEY)",
        "CREATE TABLE other (n INTEGER)",
        "INSERT INTO t VALUES (1), (2)",
        "INSERT INTO other VALUES (3)",
        "CREATE VIEW plain AS SELECT n FROM t",
        "CREATE VIEW grouped AS SELECT max(n) AS n FROM plain",
    )
    queries = (
        "SELECT n FROM t a WHERE n = 1;",
        "SELECT n FROM (SELECT count(*) AS n FROM t) a UNION SELECT n FROM other",
        "WITH c AS (SELECT n FROM grouped) SELECT n FROM c",
        "SELECT n FROM other WHERE n NOT IN (SELECT n FROM plain)",
    )
    tables = ("again.t", f"wh.{schema}.t", "wh.plain", "wh.grouped")
    for source in (*(f"table: {each}" for each in tables), *(f"database: again, query: '{each}'" for each in queries)):
        reading(warehouse, source, "replace: true")
        refused(warehouse, "to_table: this would replace rows that the source rows reads")
    reading(warehouse, "table: wh.other", more="theirs: {database: again, query: SELECT n FROM t}")
    refused(warehouse, "would delete 2 rows that the source theirs reads")
    reading(warehouse, "database: again, query: 'WITH t AS (SELECT t.n FROM other t) SELECT n FROM t'")
    warehouse.load()
    assert warehouse.rows() == [(3,)]


@pytest.mark.parametrize("warehouse", ["postgres", "mysql"], indirect=True)
def test_a_table_of_the_same_name_in_another_database_is_another_table(warehouse, request, monkeypatch):
    warehouse.run("CREATE TABLE t (n INTEGER)", "INSERT INTO t VALUES (1)")
    reading(warehouse, "table: again.t")
    monkeypatch.setenv("WAREHOUSE_URL", request.getfixturevalue(warehouse.kind)(f"copy_{uuid.uuid4().hex}"))
    assert [warehouse.write().counts["deleted"] for _ in range(2)] == [0, 1]


def test_an_upsert_of_its_own_source_changes_only_the_columns_that_it_filled(warehouse):
    warehouse.run("CREATE TABLE t (id INTEGER, price INTEGER)", "INSERT INTO t VALUES (1, 10)")
    warehouse.model("key: id", rows="id\n1\n")
    warehouse.load()  # Having upserted the table gives no right to its values.
    doubling = "database: wh, query: 'SELECT id, price * 2 AS price FROM t'"
    reading(warehouse, doubling, "key: id")
    refused(warehouse, "would change values of price in the table t, which its source reads")
    reading(warehouse, "database: wh, query: 'SELECT id, price, price * 2 AS gross FROM t'", "key: id")
    warehouse.load()
    warehouse.run("UPDATE t SET price = 11")
    warehouse.load()
    assert warehouse.rows() == [(1, 11, 22)]
    reading(warehouse, doubling, "key: id, replace: true")
    warehouse.load()
    assert warehouse.rows() == [(1, 22, 22)]


def test_two_outputs_do_not_replace_one_table_under_two_names(warehouse):
    warehouse.run("CREATE TABLE t (n TEXT)")
    reading(warehouse, "csv: rows.csv", "}, u: {source: rows, to_table: again.t")
    refused(warehouse, "this and u would replace the same rows", rows="n\n1\n")


def test_two_upserts_share_a_column_until_they_disagree_on_a_row(warehouse):
    second = "key: n}, u: {source: more, to_table: again.t, key: n"
    reading(warehouse, "csv: rows.csv, columns: {n: integer}, cursor: n", second, "more: {csv: more.csv}")
    warehouse.write(rows="n,name\n1,a\n2,both\n", more="n,name,size\n2,both,s\n3,c,m\n")
    warehouse.write(rows="n,name\n1,a\n2,new\n", more="n,name,size\n2,new,s\n3,d,m\n")
    assert warehouse.rows() == [(1, "a", None), (2, "new", "s"), (3, "d", "m")]
    message = "outputs u and t give different values to name of the row with n 1 .* `where` or `scope`"
    for step in (warehouse.plan, warehouse.write):
        with pytest.raises(GraphEtlError, match=message):
            step(more="n,name\n1,other\n")
    assert warehouse.rows("name")[0] == ("a",)


def test_tables_and_marks_of_format_1_are_taken_up(tmp_path):
    shutil.copytree(Path(__file__).with_name("marks") / "format_1", tmp_path, dirs_exist_ok=True)
    project = Project(tmp_path, None)
    project.sqlite((tmp_path / "wh.sql").read_text(), "wh")
    for more in ("", ", replace: true"):
        outcomes = write_outputs(project.write(project.path.read_text().replace("key: n", f"key: n{more}")))
        assert moved(outcomes["upserted"]) == {"read": 1, "unchanged": 1}
        assert moved(outcomes["replaced"]) == {"read": 3, "created": 3, "deleted": 3}


def test_watermarks_and_claims_of_format_2_are_taken_up(tmp_path):
    shutil.copytree(Path(__file__).with_name("marks") / "format_2", tmp_path, dirs_exist_ok=True)
    project = Project(tmp_path, None)
    # With an extra row, only the recorded columns show that the table is the output's.
    changes = "INSERT INTO replaced (n) VALUES (9); UPDATE prices SET net = 11;"
    # A watermark's key covers the source's full path, which differs in each copy of the fixture.
    model = load_model(project.path)
    key = state_key(model, next(entry for entry in model.outputs if entry.name == "upserted").mappings[0])
    project.sqlite((tmp_path / "wh.sql").read_text().replace("3350801f404acd35", key) + changes, "wh")
    assert {name: moved(outcome) for name, outcome in write_outputs(project).items()} == {
        "upserted": {"read": 1, "unchanged": 1},
        "replaced": {"read": 3, "created": 3, "deleted": 4},
        "filled": {"read": 1, "updated": 1},
    }


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Writes a model whose data is in another folder, which `link` leads to as well."""
    (tmp_path / "data/in").mkdir(parents=True)
    (tmp_path / "link").symlink_to("data")
    monkeypatch.setenv("DB_URL", f"sqlite:///{tmp_path}/link/env.db?timeout=5")

    def model(target, source="rows"):
        project = Project(tmp_path, None).write(f"""
            databases: {{db: "sqlite:///db.db", env: {{url_env: DB_URL}}}}
            sources:
              rows: {{csv: rows.csv, transform: "clean:rows"}}
              deep: {{csv: "in/**/*.csv"}}
              zipped: {{csv: all.zip/a.csv}}
              url: {{csv: "file://{tmp_path}/link/url.csv"}}
              parts: {{csv: "{{partition}}.csv", partition: {{values: [east, db]}}}}
            outputs: {{o: {{source: {source}, to_csv: "{target}"}}}}
        """)
        return load_model(project.path, tmp_path / "data")

    return model


@pytest.mark.parametrize(
    ("target", "what"),
    [
        ("db.db", "the database db"),
        ("db.db-wal", "the database db"),
        ("in/../env.db", "the database env"),
        ("../graph.yaml", "the model"),
        ("../clean.py", "the model's code"),
        ("../.env", "the settings in .env"),
        ("../link/rows.csv", "rows that the source rows reads"),
        ("in/new.csv", "rows that the source deep reads"),
        ("all.zip", "rows that the source zipped reads"),
        ("url.csv", "rows that the source url reads"),
        ("east.csv", "rows that the source parts reads"),
    ],
)
def test_a_file_that_the_model_needs_is_no_target(files, target, what):
    with pytest.raises(ModelError, match=f"to_csv: this would replace {what}\\. Write somewhere else"):
        files(target)


def test_a_partitions_file_is_judged_by_its_key(files):
    with pytest.raises(ModelError, match="would replace the database db"):
        files("{partition}.db", "parts")
    assert files("report.csv").outputs


def test_a_file_behind_a_link_that_a_glob_matches_is_no_target(tmp_path):
    project = Project(tmp_path, None).write(
        "sources: {s: {csv: 'in/*.csv'}}\noutputs: {o: {source: s, to_csv: rows.csv}}", rows="n\n1\n"
    )
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").symlink_to("../rows.csv")
    for step in ("plan", "load"):
        with pytest.raises(ModelError, match="would replace rows that the source s reads"):
            write_outputs(project, step=step)
