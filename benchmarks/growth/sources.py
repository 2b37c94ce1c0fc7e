"""The same nodes from each kind of source."""

import sys
from collections.abc import Callable, Iterator

from benchmarks.arena import Arena
from benchmarks.dataset import Dataset
from benchmarks.growth import formats
from benchmarks.growth.copies import Copy, Keys, expect
from benchmarks.growth.formats import PERSON, TABLE, file
from benchmarks.growth.study import Finding, Study, case, ratio
from benchmarks.postgres import DATABASE_URL
from benchmarks.process import timed
from graph_etl_tests.servers import mysql_server

_LIMIT = 1.5
_SMALL = 5_000  # A fifth of a social dataset's entities are people.
_FILES = {"Parquet": ("parquet", "parquet"), "JSON Lines": ("json", "jsonl"), "a JSON array": ("json", "json")}

_WRITE_NODES = """import sys, pandas, graph_etl
graph_etl.Neo4jResource().write_nodes(pandas.read_parquet(sys.argv[1]), sys.argv[2], key="id")"""
_READ_EXCEL = """import sys, python_calamine
print(len(python_calamine.CalamineWorkbook.from_path(sys.argv[1]).get_sheet_by_index(0).to_python()) - 1)"""
_READ_HTTP = """import itertools, sys, urllib.request, pydantic_core
pages = (pydantic_core.from_json(urllib.request.urlopen(f"{sys.argv[1]}?page={n}").read()) for n in itertools.count(1))
print(sum(map(len, itertools.takewhile(bool, pages))))"""


def _rows(dataset: Dataset) -> int:
    return dataset.prepare()[PERSON.name][0]


def _load(arena: Arena, dataset: Dataset, source: Keys | None = None) -> float:
    copy = Copy(arena, dataset, [PERSON])
    if source:
        copy.sources[TABLE.name] = source
    return copy.checked_seconds()


def _load_table(arena: Arena, dataset: Dataset, url: str, table: str = TABLE.name) -> float:
    copy = Copy(arena, dataset, [PERSON])
    copy.read_tables({TABLE.name: table})
    return copy.checked_seconds({DATABASE_URL: url})


def _write_nodes(arena: Arena, dataset: Dataset) -> float:
    """The process also reads its DataFrame, from Parquet."""
    copy = Copy(arena, dataset, [PERSON])
    command = [sys.executable, "-c", _WRITE_NODES, file(dataset, "parquet"), copy.shape.nodes[0].name]
    seconds = timed(command, arena.environment()).seconds
    copy.check()
    return seconds


def _loads(
    arena: Arena, dataset: Dataset, create_mysql: Callable[[str], str], name: str
) -> Iterator[tuple[str, float]]:
    for kind, (key, extension) in _FILES.items():
        yield kind, _load(arena, dataset, {key: str(file(dataset, extension))})
    yield "SQLite", _load_table(arena, dataset, f"sqlite:///{file(dataset, 'db')}")
    url = arena.postgres.url(dataset, [TABLE])
    yield "PostgreSQL", _load_table(arena, dataset, url, f"{dataset.directory.name}.{TABLE.name}")
    yield "MySQL", _load_table(arena, dataset, formats.into_mysql(dataset, create_mysql(name)))
    yield "a DataFrame", _write_nodes(arena, dataset)


def _against_bare_reads(arena: Arena, dataset: Dataset) -> Iterator[Finding]:
    """CSV goes last, so that it is not the one to meet a server that is still getting faster."""
    book, rows = str(file(dataset, "xlsx")), _rows(dataset)
    with formats.api(dataset) as url:
        kinds = [
            ("Excel", _load(arena, dataset, {"excel": book}), _READ_EXCEL, book),
            ("HTTP", _load(arena, dataset, {"http": {"url": url, "pages": {"number": "page"}}}), _READ_HTTP, url),
        ]
        from_csv = _load(arena, dataset)
        for kind, seconds, program, place in kinds:
            read = timed([sys.executable, "-c", program, place], {})
            expect(f"rows of the bare read of {kind}", int(read.output), rows)
            figures = f"{seconds:.2f} s against {read.seconds:.2f} s + {from_csv:.2f} s"
            measure = f"{rows:,} rows from {kind} over a bare read plus CSV"
            yield Finding(measure, figures, seconds / (read.seconds + from_csv), _LIMIT)


def _write_files(fifth: Dataset, large: Dataset) -> None:
    for extension in ("xlsx", "jsonl"):
        file(fifth, extension)
    for extension in ("parquet", "jsonl", "json", "db"):
        file(large, extension)


@case(1_000_000, 5_000_000, derive=_write_files)
def sources(study: Study, fifth: Dataset, large: Dataset) -> Iterator[Finding]:
    """A thousand rows and a million from each kind against CSV; Excel and HTTP have a fifth of the million."""
    arena, small = study.arena, Dataset("social", _SMALL, study.seed)
    with mysql_server() as create_mysql:
        for name, slow, dataset in (("small", small, small), ("large", fifth, large)):
            yield from _against_bare_reads(arena, slow)
            from_csv = _load(arena, dataset)
            for kind, seconds in _loads(arena, dataset, create_mysql, name):
                yield ratio(f"{_rows(dataset):,} rows from {kind} over CSV", seconds, from_csv, _LIMIT)
