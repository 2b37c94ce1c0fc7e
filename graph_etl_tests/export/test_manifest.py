"""A damaged `schema.json` gives one of our errors, before anything is written."""

import json
import shutil
from contextlib import suppress
from copy import deepcopy
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from graph_etl.archive.manifest import KINDS_BY_NAME, Manifest
from graph_etl.errors import GraphEtlError
from graph_etl.restore.run import restore_graph
from graph_etl_tests.export.test_restore import FORMAT_1
from graph_etl_tests.project import wipe

GONE = object()
WHOLE = Manifest.parse((FORMAT_1 / "csv/schema.json").read_bytes(), "schema.json")


def spots(value, path=()):
    """Every value within some JSON, with its path."""
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        yield (*path, key), item
        yield from spots(item, (*path, key))


@st.composite
def damaged(draw, stored, within=()):
    """JSON in which one value is gone, is another of the document's, or is odd."""
    content = json.loads(stored)
    found = list(spots(content))
    path, old = draw(st.sampled_from([each for each in found if each[0][: len(within)] == within]))
    alike = [item for other, item in found if other[-2:] == path[-2:] or other[-1] == path[-1]]
    odd = [GONE, None, True, -1, 0, 2**64, 1.5, "", "\0", "\ud800", "_GraphEtl", "../a.csv", [], {}, [old, old]]
    kinds = [st.sampled_from(list(KINDS_BY_NAME))] * (path[-2:-1] == ("types",))
    new = draw(st.one_of(*kinds, st.sampled_from(alike), st.sampled_from(odd)))
    parent = reduce(getitem, path[:-1], content)
    if new is GONE:
        del parent[path[-1]]
    else:
        parent[path[-1]] = deepcopy(new)
    assume(content != json.loads(stored))
    return json.dumps(content).encode()


@given(st.data())
@settings(max_examples=400)
def test_no_damage_goes_unnoticed(data):
    stored = WHOLE.to_bytes()
    start = data.draw(st.integers(0, len(stored)))
    spliced = stored[:start] + data.draw(st.binary(max_size=2)) + stored[start + data.draw(st.integers(0, 9)) :]
    with suppress(GraphEtlError):
        assert Manifest.parse(data.draw(st.just(spliced) | damaged(stored)), "schema.json") == WHOLE


@pytest.mark.parametrize(
    "stored", [b"[" * 100_000, b"\xff", b'{"format": "graph-etl export", "version": "1"}'], ids=len
)
def test_what_is_no_description_is_called_damaged(stored):
    with pytest.raises(GraphEtlError, match=r"^schema.json is damaged"):
        Manifest.parse(stored, "schema.json")


def test_other_line_endings_are_no_damage():
    assert Manifest.parse(WHOLE.to_bytes().replace(b"\n", b"\r\n"), "schema.json") == WHOLE


@pytest.mark.parametrize("name", ["csv", "parquet"])
def test_without_a_checksum_a_restore_is_whole_or_writes_nothing(latest_graph, name):
    shutil.copytree(FORMAT_1 / name, "out")
    refusals, whole = [], Path("out/schema.json").read_bytes()

    @given(damaged(whole, ("files",)))
    @example(whole.replace(b'"zoned_datetime"', b'"point"', 1))
    @example(whole.replace(b'"duration"', b'"date"'))
    @settings(max_examples=25)
    def restore(stored):
        Path("out/schema.json").write_bytes(stored)
        try:
            result = restore_graph(latest_graph, "out")
        except GraphEtlError as error:
            refusals.append(error)
            assert not latest_graph.rows("MATCH (n) RETURN n"), error
        else:
            assert latest_graph.rows("MATCH ()-[r]->() RETURN count(r)")[0][0] == result.relationships
            wipe(latest_graph, schema=False)

    restore()
    assert len(refusals) > 10
