import bz2
import gzip
import lzma
import zipfile
from pathlib import Path

import fsspec
import pyarrow as pa
import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.model.parse import load_model
from graph_etl.sources.reader import Request, SourceNotFound, open_reader
from graph_etl_tests.sources.reading import failure, read, read_file, save_model

CSV = b"id,name\n1,Oak\n"
ROWS = [{"id": "1", "name": "Oak"}]
PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def test_a_glob_joins_files_whose_columns_differ_in_order():
    Path("in/deep").mkdir(parents=True)
    for name, content in {"a.csv": "id,n\n1,x", "deep/b.csv": "n;id\ny;2", ".c.csv": "?", "~$a.csv": "?"}.items():
        Path("in", name).write_text(content)
    found = read({"csv": "in/**/*.csv"})
    assert found.rows == [{"id": "1", "n": "x"}, {"id": "2", "n": "y"}]
    assert found.places == [("in/a.csv", 2), ("in/deep/b.csv", 2)]
    assert "No file matches 'in/*.tsv'" in failure(read, {"csv": "in/*.tsv"})
    assert "in is a folder" in failure(read, {"csv": "in"})


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_files_whole_and_cut_short(suffix):
    assert read_file(PACKERS[suffix](CSV), f"t.csv.{suffix}").rows == ROWS
    assert "cannot be read" in failure(read_file, PACKERS[suffix](CSV)[:-5], f"t.csv.{suffix}")


def test_a_zip_archive_with_several_files_needs_one_named():
    with zipfile.ZipFile("t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", CSV)
        archive.writestr("__MACOSX/._a.csv", "?")
    assert read({"csv": "t.zip"}).rows == ROWS
    with zipfile.ZipFile("t.zip", "a") as archive:
        archive.writestr("b.csv", "id\n2\n")
    assert "t.zip/a.csv" in failure(read, {"csv": "t.zip"})
    assert read({"csv": "t.zip/b.csv"}).places == [("t.zip/b.csv", 2)]


@pytest.mark.parametrize("change", ["append", "replace"])
def test_a_file_that_changes_while_it_is_read_is_an_error(change):
    Path("t.csv").write_bytes(CSV)
    batches = open_reader(Request.of(load_model(save_model({"csv": "t.csv"})), "s")).read()
    next(batches)
    if change == "replace":
        Path("new").write_bytes(CSV)
        Path("new").replace("t.csv")
    else:
        Path("t.csv").write_bytes(CSV + b"2,Elm\n")
    assert "changed while it was read" in failure(list, batches)


def test_a_partitions_key_stays_one_name():
    Path("in").mkdir()
    Path("secret.csv").write_text("id\n0")
    for number, name in enumerate(["a%2Fb.csv", "[x].csv", "x.csv"], 1):
        Path("in", name).write_text(f"id\n{number}")
    keys = ["a/b", "[x]", "*", "../secret"]
    found = read({"csv": "in/{partition}.csv", "partition": {"values": keys}}, keys)
    assert (found.column("id"), found.typed.partitions) == (["1", "2"], ["a/b", "[x]"])


def test_a_url_shows_no_secret(serve):
    answers = {
        "/a b.csv.gz": gzip.compress(CSV),
        "/cut.csv": (200, CSV, {"Content-Length": 99}),
        "/no.csv": (403, b"", {}),
    }
    server = serve(lambda request: answers.get(request.route.replace("%20", " "), (404, b"", {})))
    private = server.url.replace("//", "//me:sw0rd@") + "/{}?sig=sw0rd%2F"
    found = read({"csv": private.format("a b.csv.gz")})
    assert (found.rows, found.places) == (ROWS, [(f"{server.url}/a b.csv.gz", 2)])
    assert server.seen[0].path.endswith("?sig=sw0rd%2F")
    assert server.seen[0].headers["Authorization"].startswith("Basic ")
    for name in ("gone.csv", "cut.csv", "no.csv"):
        with pytest.raises(GraphEtlError, match=name) as caught:
            read({"csv": private.format(name)})
        assert "sw0rd" not in str(caught.value)
        assert isinstance(caught.value, SourceNotFound) == (name == "gone.csv")


def test_a_glob_on_another_file_system(tmp_path):
    root = f"memory://{tmp_path.name}"
    fsspec.filesystem("memory").pipe({f"{root}/{name}.csv": CSV for name in ("b1", "a1", "c")})
    assert read({"csv": f"{root}/*1.csv"}).places == [(f"{root}/a1.csv", 2), (f"{root}/b1.csv", 2)]
    assert len(read({"csv": f"{root}/[c].csv"}).rows) == 1
    with pytest.raises(SourceNotFound):
        read({"csv": f"{root}/d.csv"})


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_a_glob_passes_over_leftovers_that_it_does_not_spell(tmp_path, scheme):
    root = f"{scheme}{tmp_path}/.data"
    names = ["_kept/a", "day=1/a", "_temporary/0/day=1/a", ".spark-staging-1/day=1/a", "day=1/._a", "day=1/~$a"]
    for name in names:
        with fsspec.open(f"{root}/{name}.csv", "w", auto_mkdir=True) as file:
            file.write(f"id\n{name}\n")
    assert read({"csv": f"{root}/**/*.csv"}).column("id") == names[:2]
    assert read({"csv": f"{root}/_temporary/**/*.csv"}).column("id") == [names[2]]
