"""Commands on a real disk that fills up: one message, nothing left behind, and a rerun gives all."""

import os
import shutil
import subprocess

import pytest

from graph_etl_tests.project import COMMAND, run_command

# The folder's content is copied onto the disk and back, since the mount is seen only inside.
SCRIPT = """
disk=$1 size=$2; shift 2
mv "$disk" "$disk.copy" && mkdir "$disk" && mount -t tmpfs -o "size=$size" none "$disk" || exit 99
cp -a "$disk.copy/." "$disk" && rm -r "$disk.copy" || exit 99
"$@"; status=$?
cp -a "$disk" "$disk.copy"; exit $status
"""
PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]
MODEL = """
    sources: {t: {csv: t.csv, columns: {id: integer}, on_invalid: skip}}
    nodes: {T: {source: t, key: id, properties: text}}
"""


def rows(count, key="{}", width=1000):
    return "id,text\n" + "".join(f"{key.format(n)},{str(n).ljust(width, 'x')}\n" for n in range(count))


def content(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    mount = [*PRIVATE_MOUNTS, "mount", "-t", "tmpfs", "none", folder]
    if not shutil.which("unshare") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user may not mount a small disk with unshare")
    return folder


def failure(disk, size, *arguments, **variables):
    """What a command says when `disk` has only this size."""
    done = subprocess.run(
        [*PRIVATE_MOUNTS, "sh", "-c", SCRIPT, "sh", disk, size, *COMMAND, *arguments],
        env=os.environ | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        timeout=120,
    )
    disk.with_suffix(".copy").replace(disk)
    print(done.stderr)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    return done.stderr


def test_rejects(latest_project, disk):
    latest_project.write(MODEL, t=rows(500, key="no{}") + "1,fine\n")
    said = failure(disk, "64k", "load", GRAPH_ETL_REJECTS=disk)
    assert said.count("No space left") == 1 and str(disk) in said and "GRAPH_ETL_REJECTS" in said
    assert (content(disk), latest_project.nodes("T")) == ({}, [])
    assert len(latest_project.rejects(latest_project.load()["T"])) == 500
    assert latest_project.nodes("T") == [{"id": 1, "text": "fine"}]


@pytest.mark.parametrize("place", ["destination", "TMPDIR"])
def test_an_export_keeps_the_last_one(latest_project, disk, tmp_path, place):
    out, variables = (disk, {}) if place == "destination" else (tmp_path / "out", {"TMPDIR": disk})
    latest_project.write(MODEL, t=rows(3)).load()
    assert run_command("export", "--out", out).returncode == 0
    before = content(out), content(disk)
    latest_project.write(t=rows(500)).load()
    said = failure(disk, "64k", "export", "--out", out, **variables)
    assert said.count("No space left") == 1 and (place if variables else str(disk)) in said
    assert (content(out), content(disk)) == before
    assert run_command("export", "--out", out).returncode == 0
    assert (out / "T.csv").read_text().count("\n") == 501


def test_staging_that_spills(latest_project, disk):
    latest_project.write(MODEL, t=rows(20_000))
    said = failure(disk, "64k", "load", TMPDIR=disk, GRAPH_ETL_MEMORY_MIB=16)
    assert said.count("No space left") == 1 and "TMPDIR" in said
    assert (list(disk.iterdir()), latest_project.nodes("T")) == ([], [])
    assert latest_project.load()["T"].counts["created"] == 20_000


def test_a_large_source(latest_project, disk):
    latest_project.write(MODEL, t=rows(80_000, key="1"))
    said = failure(disk, "64k", "load", TMPDIR=disk)
    assert said.count("No space left") == 1 and "TMPDIR" in said
    assert (list(disk.iterdir()), latest_project.nodes("T")) == ([], [])


@pytest.mark.parametrize("size", ["64k", "900k"])
def test_the_run_history(latest_project, disk, size):
    latest_project.write(MODEL, t=rows(3))
    said = failure(disk, size, "load", GRAPH_ETL_HOME=disk)
    assert said.count(f"The run history in {disk}") == 1
    assert run_command("load", env=os.environ | {"GRAPH_ETL_HOME": str(disk)}).returncode == 0
    assert len(latest_project.nodes("T")) == 3


def test_a_home_that_cannot_be_set_up(latest_project, disk):
    latest_project.write(MODEL, t=rows(3))
    (disk / "filler").write_bytes(b"x" * 4096)
    said = failure(disk, "4k", "load", GRAPH_ETL_HOME=disk / "home")
    assert said.count("No space left") == 1 and "GRAPH_ETL_HOME" in said
