"""How graph-etl's time and memory grow, case by case."""

import sys
from collections.abc import Iterator, Sequence

from tabulate import tabulate

from benchmarks import WORK, results
from benchmarks.arena import Arena
from benchmarks.growth import (
    embeddings,
    first_model,
    in_step,
    lake,
    latency,
    migrations,
    nested,
    outward,
    size,
    sources,
    startup,
    topics,
    types,
    ui,
)
from benchmarks.growth.study import Study
from benchmarks.process import Failure

# In this order a case often finds the graph, or the timing, that it needs left by the one before.
CASES = {
    "definitions": startup.definitions,
    "demo": startup.demo,
    "init": first_model.init,
    "latency": latency.latency,
    "ui": ui.ui,
    "restore": outward.restore,
    "warehouse": outward.warehouse,
    "backfill": in_step.backfill,
    "increment": in_step.increment,
    "sources": sources.sources,
    "nested": nested.nested,
    "lake": lake.lake,
    "embeddings": embeddings.embeddings,
    "kafka": topics.kafka,
    "types": types.types,
    "delete": in_step.delete,
    "migrate": migrations.migrate,
    "hub": size.hub,
    "linear": size.linear,
    "slice": size.slice_,
    "beside": size.beside,
    "memory": size.memory,
    "heap": size.heap,
}
_RESULTS = WORK / "growth.jsonl"


def _rows(case: str, study: Study) -> Iterator[results.Row]:
    try:
        for finding in CASES[case].measure(study, *CASES[case].prepare(study.scale, study.seed)):
            met = finding.limit is None or finding.value <= finding.limit
            yield vars(finding) | {"value": round(finding.value, 3), "target": "met" if met else "missed"}
    except Failure as failure:
        print(failure, file=sys.stderr)
        yield {"target": "failed"}


def _write_table() -> str:
    """The latest findings of every case that was ever run, for each scale and version of Neo4j."""
    runs = results.read(_RESULTS)
    latest = {(run["case"], run["setting"]["scale"], run["setting"]["neo4j"]): run["findings"] for run in runs}
    rows = [dict(zip(("case", "scale", "neo4j"), key, strict=True)) | row for key in latest for row in latest[key]]
    table = tabulate(rows, "keys", tablefmt="github") + "\n"
    _RESULTS.with_suffix(".md").write_text(table)
    return table


def run_cases(arena: Arena, cases: Sequence[str], scale: float, seed: int) -> bool:
    """Run the cases, bring the table up to date with each finding, and say if all ran."""
    study, all_ran = Study(arena, scale, seed), True
    setting = {"scale": scale, "seed": seed, "neo4j": arena.version, "heap": arena.heap}
    for case in (case for case in CASES if case in cases):
        findings = []
        for row in _rows(case, study):
            print(case, *row.values(), sep=" | ", file=sys.stderr)
            findings.append(row)
            all_ran &= row["target"] != "failed"
            results.append(_RESULTS, {"case": case, "setting": setting, "findings": findings})
            _write_table()
    print(_write_table())
    return all_ran
