"""Input past a limit is refused, and large input streams, in a process whose memory and time are capped."""

import gzip
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import openpyxl
import pytest

from graph_etl.sources.http import client as http_client
from graph_etl.sources.limits import MOST_COLUMNS, MOST_LEVELS, MOST_RECORD_CHARACTERS
from graph_etl_tests.sources.reading import execute, failure, read, read_file, save_model

# Prints the rows read or the refusal, and the peak of memory. RLIMIT_DATA leaves out what is only reserved.
CAPPED = """
import json, resource, psutil, sys
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30, 3 * 2**30))
from graph_etl.errors import GraphEtlError
from graph_etl.model.parse import load_model
from graph_etl.sources.reader import Request
from graph_etl.sources.typed import TypedSource
for path in sys.argv[1:]:
    sizes = [0]
    try:
        note = lambda _: sizes.append(psutil.Process().memory_info().rss)
        result = sum(len(rows.lines) for rows in TypedSource(Request.of(load_model(path), "s")).batches(note))
    except GraphEtlError as error:
        result = str(error)
    print(json.dumps([result, max(sizes) >> 20]))
"""


def capped(*models):
    done = subprocess.run([sys.executable, "-c", CAPPED, *models], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def model_for(name, source, **options):
    return save_model(source, **options).rename(f"{name}.yaml")


def test_input_past_each_limit_is_refused():
    endless = gzip.compress(b"x" * 2**20) * 4096
    files = {
        "line.csv.gz": (gzip.compress(b"id\n") + endless, "a line of over"),
        "quote.csv.gz": (gzip.compress(b'id\n"') + gzip.compress(b"x\n" * 2**19) * 4096, "no closing quote"),
        "bomb.csv.gz": (gzip.compress(b"id\n") + gzip.compress(b"x" * 2**20 + b"\n") * 4096, "decompresses to over"),
        "wide.csv": (b"id" + b",c" * 10**6 + b"\n", "over 5,000 columns"),
        "field.json.gz": (gzip.compress(b'[{"id": "') + endless, "a value has over"),
        "line.json.gz": (gzip.compress(b'{"id": 1}\n') + endless, "a value has over"),
        "deep.json": (b'[{"id": ' + b"[" * 10**6, "over 200 levels"),
        "wide.json": (b"".join(b'{"id": 1, "%d": 1}\n' % number for number in range(10**5)), "over 5,000 columns"),
    }
    models = {}
    for name, (content, words) in files.items():
        Path(name).write_bytes(content)
        models[model_for(name, {name.split(".")[1]: name})] = words
    with zipfile.ZipFile("bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(200 * 2**20))
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "id"
    book.save("far.xlsx")
    models[model_for("bomb", {"excel": "bomb.xlsx"})] = "decompresses to over"
    models[model_for("far", {"excel": "far.xlsx"})] = "stray cells"
    aliases = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    Path("aliases.yaml").write_text("a0: &a0 x\n" + aliases)
    Path("loop.yaml").write_text("a: &a {<<: *a}\n")
    models |= dict.fromkeys(["aliases.yaml", "loop.yaml"], "aliases")
    results = zip(models.items(), capped(*models), strict=True)
    assert [(model, result) for (model, words), (result, _) in results if words not in str(result)] == []


def test_input_at_each_limit_is_read():
    assert len(read_file(f'id\n"{"x" * (MOST_RECORD_CHARACTERS - 9)}"\n').rows) == 1
    names = ",".join(f"c{number}" for number in range(MOST_COLUMNS))
    assert len(read_file(f"{names}\n{names}\n", key="c0", properties=[]).kinds) == MOST_COLUMNS
    nested = "[" * MOST_LEVELS + "]" * MOST_LEVELS
    assert read_file(f'{{"id": {nested}}}', "t.json").column("id") == [nested]
    assert "200 levels" in failure(read_file, f'{{"id": [{nested}]}}', "t.json")


def test_a_reply_is_measured_once_decompressed(serve, monkeypatch):
    monkeypatch.setattr(http_client, "MOST_DOCUMENT_BYTES", 2**20)
    server = serve(lambda _: (200, gzip.compress(b" " * 2**21), {"Content-Encoding": "gzip"}))
    assert "over 1 MiB" in failure(read, {"http": server.url})


@pytest.mark.parametrize(("kind", "most"), [("sqlite", 2_000_000), ("postgres", 2_000_000), ("mysql", 500_000)])
def test_many_times_the_rows_take_about_the_same_memory(request, tmp_path, kind, most):
    url = f"sqlite:///{tmp_path}/a.db" if kind == "sqlite" else request.getfixturevalue(kind)("many")
    execute(url, "CREATE TABLE d (n int); INSERT INTO d VALUES " + ", ".join(f"({n})" for n in range(100)))
    rows = f"SELECT '{'x' * (2 * 10**8 // most)}' AS id FROM d a, d b, d c, d e WHERE e.n < 2 LIMIT "
    models = [model_for(n, {"database": "db", "query": f"{rows}{n}"}, url=url) for n in (100_000, most)]
    (few, small), (many, large) = capped(*models)
    assert (few, many) == (100_000, most)
    assert large < small + 80  # The rows' text alone is 200 MB.
