"""Which tests need a server, and which tests share an xdist worker.

Both follow from a test's fixtures. `make test-fast` leaves out the tests with the `server` mark, and
`make test-neo4j-5` takes those with the mark `any_neo4j`.
"""

import os

import pytest

SERVER_FIXTURES = {"neo4j_servers", "s3_endpoint", "own_neo4j", "postgres", "kafka", "mysql", "redis"}


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if fixtures_of(item) & SERVER_FIXTURES:
            item.add_marker("server")
        if "neo4j_server" in fixtures_of(item):
            item.add_marker("any_neo4j")
        if needs_server(item):
            item.add_marker(pytest.mark.xdist_group(rare_server(item) or f"{item.path.parent.name}.{item.path.stem}"))
    result = yield
    # The largest groups come first and the quick tests last, one by one, so that the workers finish together.
    items.sort(key=lambda item: (not needs_server(item), not rare_server(item)))
    return result


def parameters_of(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def fixtures_of(item):
    """A parameter such as "postgres" counts too: it names a fixture that the test requests while it runs."""
    return {*item.fixturenames, *(each for each in parameters_of(item).values() if isinstance(each, str))}


def needs_server(item):
    return item.get_closest_marker("server") is not None


def rare_server(item):
    """The name of a server that is slow to start and that few tests need, so that one worker alone starts it."""
    return next((name for name in ("kafka", "mysql") if name in fixtures_of(item)), None)


@pytest.fixture(autouse=True)
def no_unmarked_server(request, monkeypatch):
    """Every server's program comes from the download cache, so a test without the mark gets no cache."""
    if not needs_server(request.node):
        monkeypatch.setenv("GRAPH_ETL_CACHE", f"{os.devnull}/this-test-needs-pytest.mark.server")
