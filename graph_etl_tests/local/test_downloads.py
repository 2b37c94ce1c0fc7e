"""The cache mends itself, and a download that fails says what to do."""

import shutil
import socket
from dataclasses import replace

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.local import jars
from graph_etl.local.programs import install
from graph_etl.local.server import DEFAULT_VERSION

pytestmark = pytest.mark.server

SMALLEST, SECOND, *_ = sorted(jars.listed_jars(DEFAULT_VERSION), key=lambda jar: jar.size)


@pytest.fixture
def offline(monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for name in ("https_proxy", "HTTPS_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{deaf.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        yield


def test_only_damaged_and_missing_jars_are_fetched_again(tmp_path, monkeypatch):
    original = jars.library(DEFAULT_VERSION)
    copy = tmp_path / original.name
    copy.mkdir()
    for jar in original.glob("*.jar"):
        (copy / jar.name).symlink_to(jar)
    for jar in (SMALLEST, SECOND):
        (copy / jar.filename).unlink()
    (copy / SMALLEST.filename).write_bytes(bytes(SMALLEST.size))
    group, name, version = SECOND.coordinates.split(":")
    stump = copy.joinpath("partial", *group.split("."), name, version, f"{name}-{version}.jar")
    stump.parent.mkdir(parents=True)
    stump.write_bytes(b"PK")

    monkeypatch.setenv("GRAPH_ETL_CACHE", str(tmp_path))
    assert jars.library(DEFAULT_VERSION) == copy
    fetched = {path.name: path.read_bytes() for path in copy.glob("*.jar") if not path.is_symlink()}
    assert fetched == {jar.filename: (original / jar.filename).read_bytes() for jar in (SMALLEST, SECOND)}


def test_a_jar_with_another_checksum_is_refused(tmp_path):
    with pytest.raises(GraphEtlError, match="does not have the SHA-256"):
        jars.fetch([replace(SMALLEST, sha256="0" * 64)], tmp_path, "a jar")
    assert not list(tmp_path.rglob("*.jar"))


def test_jars_without_a_network(tmp_path, offline):
    with pytest.raises(GraphEtlError, match=r"(?s)could not download.*run the command again"):
        jars.fetch([SMALLEST], tmp_path, "a jar")


def test_programs_without_a_network(tmp_path, offline, monkeypatch):
    monkeypatch.setenv("GRAPH_ETL_CACHE", str(tmp_path))
    with pytest.raises(GraphEtlError, match=r"(?s)could not install openjdk.*run the command again"):
        install(["openjdk=25"])


def test_an_interrupted_install_is_taken_up_again(tmp_path):
    prefix = install(["tzdata"], prefix=tmp_path / "prefix")
    (prefix / ".installed").unlink()
    shutil.rmtree(prefix / "share")
    assert (install(["tzdata"], prefix=prefix) / "share" / "zoneinfo" / "UTC").exists()
