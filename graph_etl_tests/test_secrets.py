"""One password in every kind of connection, and in nothing that a good or a failing run leaves behind."""

import base64
import json
import logging
import socket
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import dagster as dg
import fsspec
import pytest
import sqlalchemy as sa
from click.testing import CliRunner
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import ModuleTarget
from dagster_graphql.cli import execute_query
from fsspec.implementations.memory import MemoryFileSystem

from graph_etl import Neo4jResource, build_definitions
from graph_etl.cli import main
from graph_etl_tests.graph.test_secure_connection import provider  # noqa: F401 (a fixture)
from graph_etl_tests.servers import run_script
from graph_etl_tests.sources.conftest import serve  # noqa: F401 (a fixture)

# Every escaping leaves the two halves as they are, and a URL that is cut in the wrong place shows one.
HALVES = ("Zq7head", "Xk9tail")
SECRET = "/@:?#%&=+ ".join(HALVES)
ESCAPED = quote(SECRET, safe="")
BASIC = base64.b64encode(f"me:{SECRET}".encode()).decode()
QUERY = """{
  assetNodes {
    description opVersion metadataEntries { ...Entry }
    assetMaterializations { metadataEntries { ...Entry } tags { key value } }
  }
  repositoriesOrError { ... on RepositoryConnection { nodes {
    allTopLevelResourceDetails { description configuredValues { key value } configFields { defaultValueAsJson } }
  } } }
  runsOrError { ... on Runs { results {
    status runConfigYaml tags { key value }
    eventConnection { events {
      ... on MessageEvent { message }
      ... on DisplayableEvent { description metadataEntries { ...Entry } }
      ... on ErrorEvent { error { message stack errorChain { error { message stack } } } }
      ... on ExecutionStepFailureEvent { failureMetadata { description metadataEntries { ...Entry } } }
    } }
  } } }
}
fragment Entry on MetadataEntry {
  label
  ... on TextMetadataEntry { text }
  ... on PathMetadataEntry { path }
  ... on UrlMetadataEntry { url }
  ... on JsonMetadataEntry { jsonString }
  ... on MarkdownMetadataEntry { mdStr }
  ... on TableMetadataEntry { table { records } }
}"""


class Vault(MemoryFileSystem):
    """A file system with a password, which repeats a wrong one in its complaint as real ones may."""

    protocol, cachable, store, pseudo_dirs, password = "vault", False, {}, [""], SECRET

    def __init__(self, url, **_):
        super().__init__()
        if (given := unquote(urlsplit(url).password)) != self.password:
            raise PermissionError(f"{url} does not open with {given}")

    @staticmethod
    def _get_kwargs_from_urls(url):
        return {"url": url}

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(urlsplit(path).path)


def with_user(url, script):
    run_script(url, f"CREATE TABLE t (id INTEGER); INSERT INTO t VALUES (1); {script}".encode())
    return sa.make_url(url).set(username="me", password=SECRET)


def write_model(web, pg, my):
    vault, rows = f"vault://me:{ESCAPED}@host", {"columns": {"id": "integer"}, "on_invalid": "skip"}
    with_password = web.replace("//", f"//me:{ESCAPED}@")
    sources = {
        "header": {"http": {"url": web, "headers_env": {"X-Key": "SECRET"}}},
        "basic": {"http": {"url": with_password}},
        "token": {"http": {"url": f"{web}/?token={ESCAPED}"}},
        "web_file": {"csv": f"{with_password}/a.csv"},
        "signed_file": {"csv": f"{web}/a.csv?token={ESCAPED}"},
        "remote_files": {"csv": f"{vault}/in/*.csv"},
        **{name: {"table": f"{name}.t"} for name in ("pg_env", "pg_query", "my_literal", "my_env")},
    }
    model = {
        "databases": {
            "pg_env": {"url_env": "PG_URL"},
            "pg_query": f"{pg._replace(password=None)}?password={ESCAPED}",
            "my_literal": my.render_as_string(hide_password=False),
            "my_env": {"url": str(my._replace(password=None)), "password_env": "SECRET"},
        },
        "sources": {name: each | rows for name, each in sources.items()} | {"local": {"csv": "local.csv"}},
        "nodes": {name: {"source": name, "key": "id"} for name in sources},
        "outputs": {
            "to_pg": {"source": "local", "to_table": "pg_env.copy", "key": "id"},
            "to_my": {"source": "local", "to_table": "my_literal.copy"},
            "to_file": {"source": "local", "to_csv": f"{vault}/out/a.csv"},
        },
        "export": {"to": f"{vault}/export"},
    }
    Path("local.csv").write_text("id\n1\n")
    Path("graph.yaml").write_text(json.dumps(model, indent=1))
    return {f"node/{name}" for name in sources} | {f"output/{name}" for name in model["outputs"]}


def leaks(places):
    marks = [each.encode() for each in (*HALVES, BASIC)]
    return {
        name: content[max(0, content.find(mark) - 200) : content.find(mark) + 100]
        for name, content in places.items()
        for mark in marks
        if mark in content
    }


def dagsters_records():
    """What GraphQL answers, and the snapshots, which are stored compressed."""
    target = ModuleTarget("graph_etl.definitions", None, str(Path.cwd()), "here")
    with dg.DagsterInstance.get() as instance, WorkspaceProcessContext(instance, target) as workspace:
        answer = execute_query(workspace, QUERY)
        snapshots = [dg.serialize_value(instance.get_job_snapshot(run.job_snapshot_id)) for run in instance.get_runs()]
    assert "errors" not in answer and answer["data"]["assetNodes"], answer
    return json.dumps(answer), "".join(snapshots)


@pytest.fixture
def said(monkeypatch, caplog):
    """Where `call` keeps what each command printed."""
    fsspec.register_implementation("vault", Vault)
    Path("dagster").mkdir()
    Path("dagster/dagster.yaml").write_text("telemetry: {enabled: false}")
    monkeypatch.setenv("DAGSTER_HOME", str(Path("dagster").resolve()))
    monkeypatch.setenv("LOG_FILE", "logs/etl.log")
    caplog.set_level(logging.INFO)
    return {}


def call(said, *arguments, status):
    done = CliRunner().invoke(main, arguments, catch_exceptions=False)
    said[f"call {len(said)}: {arguments[0]}"] = done.output.encode()
    assert done.exit_code == status, done.output
    return done.stdout


def test_no_run_shows_or_stores_a_password(
    latest_graph,
    postgres,
    mysql,
    serve,  # noqa: F811
    provider,  # noqa: F811
    said,
    monkeypatch,
    caplog,
    capfd,
):
    def answer(request):
        given = (request.headers["Authorization"], request.headers["X-Key"], request.query.get("token"))
        if Vault.password != SECRET or not {SECRET, f"Basic {BASIC}"} & set(given):
            return 401, {"refused": given}, {}
        return b"id\n1\nx\n" if request.route.endswith(".csv") else [{"id": 1}, {"id": "x"}]

    def run_job(name):
        definitions = build_definitions("graph.yaml", Neo4jResource(uri=uri, username="me", password=SECRET))
        with dg.DagsterInstance.get() as instance:
            return definitions.resolve_job_def(name).execute_in_process(instance=instance, raise_on_error=False).success

    uri, vault = latest_graph.settings.uri, f"vault://me:{ESCAPED}@host"
    latest_graph.rows("CREATE OR REPLACE USER me SET PASSWORD $secret CHANGE NOT REQUIRED", secret=SECRET)
    Vault(vault).pipe("/in/a.csv", b"id\n1\nx\n")
    pg_admin, my_admin = postgres("secrets"), mysql("secrets")
    pg = with_user(pg_admin, f"CREATE USER me SUPERUSER PASSWORD '{SECRET}'")
    my = with_user(my_admin, f"CREATE USER me IDENTIFIED BY '{SECRET}'; GRANT ALL ON *.* TO me")
    assets = write_model(serve(answer).url, pg, my)
    variables = {"NEO4J_USERNAME": "me", "NEO4J_PASSWORD": SECRET, "SECRET": SECRET, "REPORTER_DATABASE": "neo4j"}
    for name, value in (variables | {"PG_URL": pg.render_as_string(hide_password=False)}).items():
        monkeypatch.setenv(name, value)

    with monkeypatch.context() as patch:
        patch.setenv("GRAPH_ETL_REJECTS", f"{vault}/rejects")
        assert json.loads(call(said, "load", "--json", status=0))["assets"].keys() == assets
    assert run_job("export")
    call(said, "restore", f"{vault}/export", status=1)

    monkeypatch.setattr(Vault, "password", "x")
    run_script(pg_admin, b"ALTER USER me PASSWORD 'x'")
    run_script(my_admin, b"ALTER USER me IDENTIFIED BY 'x'")
    assert json.loads(call(said, "load", "--json", status=1))["failed"].keys() == assets
    assert not run_job("plan")
    call(said, "validate", status=1)
    call(said, "runs", "show", status=0)
    call(said, "export", "--out", f"{vault}/export", status=1)
    latest_graph.rows("DROP USER me")
    call(said, "export", status=1)

    provider.answers += [(401, {"error": "invalid_client", "error_description": SECRET})] * 9
    for name in ("NEO4J_USERNAME", "NEO4J_PASSWORD"):
        monkeypatch.delenv(name)
    for name, value in (provider.login | {"client_secret": SECRET}).items():
        monkeypatch.setenv(f"NEO4J_{name.upper()}", value)
    assert "invalid_client" in call(said, "load", "--select", "basic", "--json", status=1)
    assert provider.forms[0]["client_secret"] == SECRET

    graphql, snapshots = dagsters_records()
    assert (
        "answered 401" in graphql and "vault://host/export/basic.csv" in graphql and "vault://host/rejects" in graphql
    )
    files = {str(each): each.read_bytes() for each in Path().rglob("*") if each.is_file() and each.name != "graph.yaml"}
    remote = {name: each.getvalue() for name, each in Vault.store.items()}
    assert "logs/etl.log" in files and any(name.endswith(".db") for name in files) and "/out/a.csv" in remote
    graph = repr([each.data() for each in latest_graph.rows("MATCH (n) RETURN properties(n)")])
    texts = {"graphql": graphql, "graph": graph, "logs": caplog.text, "terminal": "".join(capfd.readouterr())}
    texts["snapshots"] = snapshots
    assert "node__basic" in snapshots
    assert leaks(said | files | remote | {name: text.encode() for name, text in texts.items()}) == {}


def test_kafkas_sasl_and_tls_settings_reach_no_log(kafka, latest_graph, said, monkeypatch, caplog, capfd):
    kafka.send(topic := kafka.topic(), (None, {"id": 1}))
    variables = {"SECURITY_PROTOCOL": "SASL_SSL", "SASL_MECHANISM": "PLAIN", "SSL_CA_LOCATION": kafka.certificate}
    for name, value in (variables | {"SASL_USERNAME": "etl", "SASL_PASSWORD": kafka.password}).items():
        monkeypatch.setenv(f"KAFKA_{name}", value)
    call(said, "init", f"kafka://{kafka.secure_servers}/{topic}", status=0)
    assert json.loads(call(said, "load", "--json", status=0))["total"]["created"] == 1
    monkeypatch.setenv("KAFKA_SASL_PASSWORD", SECRET)
    assert "Invalid username or password" in call(said, "load", "--json", status=1)
    monkeypatch.setenv("KAFKA_SECURITY_PROTOCOL", SECRET)  # The library quotes a value that it refuses.
    call(said, "validate", status=1)

    files = {str(each): each.read_bytes() for each in Path().rglob("*") if each.is_file()}
    graph = repr([each.data() for each in latest_graph.rows("MATCH (n) RETURN properties(n)")])
    texts = "".join([*dagsters_records(), graph, caplog.text, *capfd.readouterr()])
    places = said | files | {"texts": texts.encode()}
    assert leaks(places) == {} and not any(kafka.password.encode() in content for content in places.values())


@pytest.mark.parametrize("password", [ESCAPED, *(mark.join(HALVES) for mark in "/@?#")])
def test_a_server_that_is_down_shows_no_password_however_it_is_written(said, password):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"me:{password}@127.0.0.1:{closed.getsockname()[1]}"
        model = {
            "databases": {"pg": f"postgresql://{place}/x", "my": f"mysql://{place}/x"},
            "sources": {"s": {"csv": "s.csv"}},
            "outputs": {
                "pg": {"source": "s", "to_table": "pg.t"},
                "my": {"source": "s", "to_table": "my.t"},
                "file": {"source": "s", "to_csv": f"vault://{place}x/a.csv"},
            },
        }
        Path("s.csv").write_text("id\n1\n")
        Path("graph.yaml").write_text(json.dumps(model))
        done = CliRunner().invoke(main, ["load", "--json"], catch_exceptions=False)
    assert len(json.loads(done.stdout)["failed"]) == 3 - (password == ESCAPED)  # That one opens the vault.
    assert leaks({"load": done.output.encode()}) == {}


def test_a_catalog_or_a_store_that_repeats_its_secret_shows_none(said, serve, monkeypatch, caplog):  # noqa: F811
    complaint = {"error": {"message": f"{SECRET} is wrong", "type": "NotAuthorizedException", "code": 403}}
    web = serve(lambda _: (403, complaint, {}))
    variables = {
        "PYICEBERG_CATALOG__TOKEN__URI": web.url,
        "PYICEBERG_CATALOG__TOKEN__TOKEN": SECRET,
        "PYICEBERG_CATALOG__LOGIN__URI": web.url.replace("//", f"//me:{ESCAPED}@"),
        "AWS_ENDPOINT_URL": web.url,
        "AWS_ALLOW_HTTP": "true",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "me",
        "AWS_SECRET_ACCESS_KEY": SECRET,
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    sources = {name: {"iceberg": {"catalog": name, "table": "shop.t"}} for name in ("token", "login")}
    sources |= {"store": {"delta": "s3://bucket/t"}, "signed": {"delta": f"{web.url}/t?sig={ESCAPED}"}}
    outputs = {name: {"source": name, "to_csv": f"{name}.csv"} for name in sources}
    Path("graph.yaml").write_text(json.dumps({"sources": sources, "outputs": outputs}))
    failed = json.loads(call(said, "load", "--json", status=1))["failed"]
    assert len(failed) == 4 and all("*** is wrong" in failed[f"output/{name}"] for name in ("token", "login", "store"))
    files = {str(each): each.read_bytes() for each in Path().rglob("*") if each.is_file() and each.name != "graph.yaml"}
    specs = repr(build_definitions("graph.yaml").resolve_all_asset_specs())
    assert leaks(said | files | {"logs": caplog.text.encode(), "specs": specs.encode()}) == {}


@pytest.mark.parametrize(
    "text",
    [
        "databases: {{db: {{url: {0}, url: {0}}}}}",
        "databases: {{db: {{url_env: '{0}'}}}}",
        "databases: {{db: {{url: ['{0}']}}}}",
        "databases: {{db: {{url: '{0}}}}}",
        "databases:\n  db: {0}: x",
        "sources: {{s: {{csv: '{0}', json: '{0}'}}}}",
        "sources: {{s: {{http: '{0}'}}}}",
        "sources: {{s: '{0}'}}",
        "nodes: {{A: {{source: '{0}', key: id}}}}",
        "sources: {{s: {{csv: s.csv}}}}\noutputs: {{t: {{source: s, to_table: '{0}'}}}}",
    ],
)
def test_a_fault_in_the_model_shows_no_password(said, text):
    Path("graph.yaml").write_text(text.format(f"postgresql://me:{ESCAPED}@/x.y"))
    call(said, "validate", status=2)
    assert leaks(said) == {}
