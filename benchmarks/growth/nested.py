"""The same nodes from flat JSON lines, from nested objects, and from lists of objects."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import duckdb

from benchmarks.arena import Arena
from benchmarks.dataset import Dataset
from benchmarks.growth.copies import Copy
from benchmarks.growth.formats import PERSON, TABLE, file
from benchmarks.growth.study import Finding, Study, case, ratio

_LIMIT = 1.5
_PERSON = "{'id': id, 'name': name, 'home': {'city': city}, 'facts': {'age': age, 'score': score, 'active': active}}"
_PATHS = {"id": "id", "name": "name", "city": "home.city"} | {
    name: f"facts.{name}" for name in ("age", "score", "active")
}


class _Form(NamedTuple):
    query: str
    explodes: bool


_FORMS = {
    "objects": _Form(f"SELECT {_PERSON} AS person FROM people", explodes=False),
    "lists": _Form(
        f"SELECT list({_PERSON}) AS person FROM (SELECT *, row_number() OVER () // 4 AS line FROM people) "
        "GROUP BY line ORDER BY line",
        explodes=True,
    ),
}


def _path(dataset: Dataset, form: str) -> Path:
    return dataset.directory / f"{TABLE.name}_{form}.jsonl"


def _write_files(dataset: Dataset) -> None:
    file(dataset, "jsonl")
    for name, form in _FORMS.items():
        if not (path := _path(dataset, name)).exists():
            unfinished = path.with_stem("unfinished")
            people = duckdb.read_parquet(str(file(dataset, "parquet")))
            people.query("people", f"COPY ({form.query}) TO '{unfinished}' (FORMAT json)")
            unfinished.replace(path)


def _load(arena: Arena, dataset: Dataset, form: str | None = None) -> float:
    copy = Copy(arena, dataset, [PERSON])
    copy.sources[TABLE.name] = {"json": str(_path(dataset, form) if form else file(dataset, "jsonl"))}
    if form:
        (mapping,) = copy.model["nodes"].values()
        paths = {name: f"person.{path}" for name, path in _PATHS.items()}
        mapping |= {"key": {"id": paths.pop("id")}, "properties": paths}
        mapping |= {"explode": "person"} if _FORMS[form].explodes else {}
    return copy.checked_seconds()


@case(5_000_000, derive=_write_files)
def nested(study: Study, dataset: Dataset) -> Iterator[Finding]:
    """A million people. Flat lines go last, so that they are not the ones to meet a server that is still warming up."""
    rows = dataset.prepare()[PERSON.name][0]
    objects, lists, flat = (_load(study.arena, dataset, form) for form in (*_FORMS, None))
    yield ratio(f"{rows:,} JSON lines, three objects deep, over flat ones", objects, flat, _LIMIT)
    yield ratio(f"{rows:,} such objects in lists of four over flat lines", lists, flat, _LIMIT)
