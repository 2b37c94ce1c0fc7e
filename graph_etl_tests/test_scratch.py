"""A killed process's temporary folder goes, and no other."""

import subprocess
import sys

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.scratch import PREFIX, scratch_folder

HOLD = """
import sys, pathlib
from graph_etl.scratch import scratch_folder
with scratch_folder(pathlib.Path(sys.argv[1])) as folder:
    (folder / "rows").write_text("private")
    print(folder.name, flush=True)
    sys.stdin.read()
"""


def test_a_folder_stays_while_its_process_lives(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", HOLD, tmp_path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as other:
        theirs = tmp_path / other.stdout.readline().strip()
        with scratch_folder(tmp_path) as first, scratch_folder(tmp_path) as second:
            assert set(tmp_path.iterdir()) == {theirs, first, second}
        other.kill()
    assert (theirs / "rows").exists()
    with scratch_folder(tmp_path) as ours:
        assert list(tmp_path.iterdir()) == [ours]
    assert list(tmp_path.iterdir()) == []


def test_what_only_looks_like_ours_stays(tmp_path):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept" / ".lock").touch()
    (tmp_path / f"{PREFIX}link").symlink_to(tmp_path / "kept")
    (tmp_path / f"{PREFIX}not-yet-locked").mkdir()
    (tmp_path / f"{PREFIX}file").touch()
    before = set(tmp_path.rglob("*"))
    with scratch_folder(tmp_path):
        pass
    assert set(tmp_path.rglob("*")) == before


def test_a_place_that_cannot_be_used_is_named(tmp_path):
    with pytest.raises(GraphEtlError, match=r"can be made in .*absent"), scratch_folder(tmp_path / "absent"):
        pass
