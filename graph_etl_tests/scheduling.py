"""Which tests need a server, and which tests share an xdist worker.

Both follow from a test's fixtures. `make test-fast` leaves out the tests with the `server` mark.
"""

import os

import pytest

from graph_etl.local.server import DEFAULT_VERSION

SERVER_FIXTURES = {"neo4j_servers", "own_neo4j", "postgres", "mysql", "redis"}


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        # A parameter such as "postgres" names a fixture that the test requests while it runs.
        fixtures = {*item.fixturenames, *(each for each in parameters.values() if isinstance(each, str))}
        if fixtures & SERVER_FIXTURES:
            item.add_marker("server")
        if needs_server(item):
            item.add_marker(pytest.mark.xdist_group(worker_group(item, fixtures, parameters)))
    result = yield
    # The quick tests come last and one by one, so that the workers finish together.
    items.sort(key=needs_server, reverse=True)
    return result


def needs_server(item):
    return item.get_closest_marker("server") is not None


def worker_group(item, fixtures, parameters):
    """Each worker starts its own servers, so the tests of a costly server that few tests need stay together."""
    version = parameters.get("neo4j_server", DEFAULT_VERSION)
    if version != DEFAULT_VERSION:
        return version
    return "mysql" if "mysql" in fixtures else f"{item.path.parent.name}.{item.path.stem}"


@pytest.fixture(autouse=True)
def no_unmarked_server(request, monkeypatch):
    """Every server's program comes from the download cache, so a test without the mark gets no cache."""
    if not needs_server(request.node):
        monkeypatch.setenv("GRAPH_ETL_CACHE", f"{os.devnull}/this-test-needs-pytest.mark.server")
