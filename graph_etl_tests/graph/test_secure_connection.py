"""TLS, OAuth2 and a read-only database. Community has no single sign-on, so the server here checks no token."""

import json
import re
import socket
import subprocess
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import dagster as dg
import pandas as pd
import pytest

from graph_etl import Neo4jResource
from graph_etl.assets.component import Neo4jOptions
from graph_etl.driver_options import DriverOptions
from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.graph.connection import Graph
from graph_etl.local.programs import install
from graph_etl.settings import Neo4jSettings, neo4j_settings
from graph_etl_tests.project import ROOT
from graph_etl_tests.proxy import relay
from graph_etl_tests.servers import POSTGRES

SECRET = "marker &=secret"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    command = "req -x509 -newkey rsa:2048 -nodes -keyout private.key -out public.crt -subj /CN=test"
    openssl = install(POSTGRES) / "bin" / "openssl"
    subprocess.run([openssl, *command.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True)
    return folder / "public.crt"


@pytest.fixture(scope="module")
def address(own_neo4j, certificate, tmp_path_factory):
    """Of a read-only server that requires TLS and no login."""
    settings = {
        "dbms.security.auth_enabled": "false",
        "server.bolt.tls_level": "REQUIRED",
        "dbms.ssl.policy.bolt.enabled": "true",
        "dbms.ssl.policy.bolt.base_directory": str(certificate.parent),
        "dbms.ssl.policy.bolt.client_auth": "NONE",
    }
    server = own_neo4j(tmp_path_factory.mktemp("neo4j"), settings)
    server.start()  # A read-only server cannot make its database.
    server.stop()
    server.settings["server.databases.default_to_read_only"] = "true"
    return urlsplit(server.start().uri).netloc


@pytest.fixture
def provider():
    """A token endpoint. It gives its `answers` in turn, and then tokens that last an hour."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.forms.append(dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode())))
            usual = 200, {"access_token": f"token-{len(server.forms)}", "expires_in": 3600}
            status, body = server.answers.pop(0) if server.answers else usual
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.forms, server.answers = [], []
        url = f"http://127.0.0.1:{server.server_port}/token"
        server.login = {"client_id": "loader", "client_secret": SECRET, "token_url": url}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("scheme", ["bolt", "neo4j"])
def test_each_fix_that_a_tls_error_offers_works(address, certificate, scheme, monkeypatch):
    def answer(suffix, **options):
        with Graph(Neo4jSettings(f"{scheme}{suffix}://{address}", **options), read_only=True) as graph:
            return graph.rows("RETURN 1")[0][0]

    with pytest.raises(GraphEtlError, match=r"If it requires TLS, start NEO4J_URI with neo4j\+s"):
        answer("")
    with pytest.raises(GraphEtlError, match=r"not trusted: self.signed certificate\. .* SSL_CERT_FILE"):
        answer("+s")
    assert answer("+ssc") == 1
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert answer("+s") == answer("", driver={"encrypted": True}) == 1


@pytest.mark.parametrize("scheme", ["bolt", "neo4j"])
def test_a_read_only_database_is_not_waited_for(address, scheme):
    neo4j = Neo4jResource(uri=f"{scheme}+ssc://{address}", driver={"max_transaction_retry_time": 3600})
    with pytest.raises(GraphEtlError, match="is read-only"):
        neo4j.write_nodes(pd.DataFrame({"id": [1]}), "A", key="id")
    with Graph(neo4j.settings()) as graph:  # As `plan` opens it.
        assert graph.rows("MATCH (n) RETURN n") == []


def test_a_token_is_kept_until_it_expires_and_a_busy_provider_is_asked_again(address, provider, monkeypatch):
    for name, value in (provider.login | {"uri": f"bolt+ssc://{address}", "scope": "graph"}).items():
        monkeypatch.setenv(f"NEO4J_{name.upper()}", value)
    expired = 200, {"access_token": "old", "expires_in": "-1"}
    provider.answers += [expired, expired, (503, b"busy")]
    with Graph(neo4j_settings(), read_only=True) as graph:
        assert len(provider.forms) == 2
        assert [graph.rows("RETURN $n", n=n)[0][0] for n in range(3)] == [0, 1, 2]
    form = {"grant_type": "client_credentials", "client_id": "loader", "client_secret": SECRET, "scope": "graph"}
    assert provider.forms == [form] * 4


def test_the_token_goes_to_neo4j_and_the_secret_does_not(latest_graph, provider):
    sent = []
    with relay(latest_graph.settings.uri, sent.append) as uri, pytest.raises(GraphEtlError, match="refused the token"):
        Graph(Neo4jSettings(uri, **provider.login))
    assert [word in b"".join(sent) for word in (b"bearer", b"token-1", b"marker")] == [True, True, False]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((401, {"error": "invalid_client", "error_description": SECRET}), r"401 \(invalid_client\)\. Check it"),
        ((400, {"error": SECRET}), r"400\. Check it"),
        ((307, b""), "answered 307"),
        ((200, b"<html>"), "no usable token"),
        ((200, [1]), "no usable token"),
        ((200, {"access_token": "marker", "expires_in": "soon"}), "no usable token"),
    ],
)
def test_a_providers_refusal_is_named_without_the_secret(latest_graph, provider, answer, message):
    provider.answers.append(answer)
    settings = replace(latest_graph.settings, **provider.login)
    with pytest.raises(GraphEtlError, match=f"^NEO4J_TOKEN_URL .*{message}") as failure:
        Graph(settings)
    assert (len(provider.forms), "marker" in f"{failure.value} {settings}") == (1, False)


def test_a_provider_that_never_answers(latest_graph, provider, monkeypatch):
    monkeypatch.setattr("graph_etl.graph.oauth.TOKEN_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        login = provider.login | {"token_url": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        with pytest.raises(GraphEtlError, match="NEO4J_TOKEN_URL cannot be reached: timed out"):
            Graph(replace(latest_graph.settings, **login))


def test_the_manuals_resource_and_its_list_of_options(monkeypatch):
    page = (ROOT / "docs/connection.md").read_text()
    monkeypatch.setenv("LOADER_SECRET", SECRET)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    settings = names["neo4j"].settings()
    assert (settings.client_secret, settings.driver) == (SECRET, {"connection_timeout": 15})
    assert [name for name in DriverOptions.model_fields if f"`{name}`" not in page] == []


def test_an_unsafe_or_partial_login_is_refused_before_anything_is_sent():
    for url in ("http://provider.invalid/token", "http://localhost.invalid/", "https://me:marker@provider.invalid/"):
        with pytest.raises(UsageError, match="NEO4J_TOKEN_URL must look like https") as failure:
            Neo4jResource(token_url=url)
        assert "marker" not in str(failure.value)
    with pytest.raises(UsageError, match="also set NEO4J_CLIENT_SECRET and NEO4J_TOKEN_URL"):
        Neo4jSettings("bolt://127.0.0.1", client_id="loader")


@pytest.mark.parametrize("is_component", [False, True])
def test_a_resource_logs_in_and_dagster_stores_no_secret(address, provider, monkeypatch, is_component):
    monkeypatch.setenv("MY_SECRET", SECRET)
    fields = provider.login | {"uri": f"bolt+ssc://{address}", "driver": {"keep_alive": False}}
    resource = Neo4jResource(**fields)
    if is_component:
        del fields["client_secret"]
        resource = Neo4jOptions(**fields, client_secret_env="MY_SECRET").resource()

    @dg.asset
    def mine(neo4j: Neo4jResource):
        assert neo4j.settings().driver == {"keep_alive": False}
        return f"{neo4j.query('RETURN 1 AS n').n[0]} {neo4j!r}"

    definitions = dg.Definitions([mine], jobs=[dg.define_asset_job("job")], resources={"neo4j": resource})
    job = definitions.resolve_job_def("job")
    text = job.execute_in_process().output_for_node("mine") + dg.serialize_value(job.get_job_snapshot())
    assert (text[0], SECRET in text, provider.forms[0]["client_secret"]) == ("1", False, SECRET)
