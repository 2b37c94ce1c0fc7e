"""How graph-etl's time and memory grow, case by case."""

import sys
from collections.abc import Iterator, Sequence

from tabulate import tabulate

from benchmarks import WORK, results
from benchmarks.arena import Arena
from benchmarks.growth import latency, size, startup, ui
from benchmarks.growth.study import Study
from benchmarks.process import Failure

# In this order a case often finds the graph, or the timing, that it needs left by the one before.
CASES = {
    "definitions": startup.definitions,
    "demo": startup.demo,
    "latency": latency.latency,
    "ui": ui.ui,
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
        for finding in CASES[case](study):
            met = finding.limit is None or finding.value <= finding.limit
            yield vars(finding) | {"value": round(finding.value, 2), "target": "met" if met else "missed"}
    except Failure as failure:
        print(failure, file=sys.stderr)
        yield {"target": "failed"}


def run_cases(arena: Arena, cases: Sequence[str], scale: float, seed: int) -> bool:
    """Run the cases, print a table of each case's latest findings at this scale, and say if all ran."""
    study = Study(arena, scale, seed)
    setting = {"scale": scale, "seed": seed, "neo4j": arena.version, "heap": arena.heap}
    latest = {row["case"]: row["findings"] for row in results.read(_RESULTS) if row["setting"] == setting}
    try:
        for case in (case for case in CASES if case in cases):
            latest[case] = []
            for row in _rows(case, study):
                print(case, *row.values(), sep=" | ", file=sys.stderr)
                latest[case].append(row)
                results.append(_RESULTS, {"case": case, "setting": setting, "findings": latest[case]})
    finally:
        rows = [{"case": case} | row for case in CASES for row in latest.get(case, [])]
        table = tabulate(rows, "keys", tablefmt="github") + "\n"
        _RESULTS.with_suffix(".md").write_text(table)
        print(table)
    return not any(row["target"] == "failed" for case in cases for row in latest[case])
