"""One table and one chart from a results file."""

import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from tabulate import tabulate

from benchmarks import results
from benchmarks.contestants import ADMIN, APOC, LOAD_CSV, PRODUCT, PYTHON_PEERS
from benchmarks.shapes import target_size

_ALL = (*PYTHON_PEERS, LOAD_CSV)
# Per work: how many times faster graph-etl is to be than the fastest of which peers.
_TARGETS = {
    "first": [(2.5, PYTHON_PEERS), (2, (LOAD_CSV,))],
    "unchanged": [(5, _ALL)],
    "changed": [(4, _ALL)],
    "nodes": [(1.5, PYTHON_PEERS)],
    "export": [(2, (APOC,))],
}
_DENSE_FIRST = [(3, _ALL)]
_TITLES = {
    "first": "first load",
    "unchanged": "unchanged reload",
    "changed": "reload, 1% changed",
    "nodes": "nodes alone",
    "export": "export",
}
_HEADERS = ["Work", "Contestant", "Median s", "Range s", "Runs", "Peak MiB", "Times as long as graph-etl", "Target"]
_NOTE = (
    "Every load's counts and checksums, and every export's counts, were as generated, unless its row says `failed`. "
    "Only a run with `--size 5m` has targets, each judged against the fastest peer that it applies to "
    "and that ran in the same run as graph-etl."
)
_ADMIN_NOTE = " neo4j-admin needs a stopped server: it is the limit, not a peer."


class Heat(NamedTuple):
    """The conditions under which times can be compared."""

    shape: str
    size: int
    seed: int
    neo4j: str
    heap: str
    work: str

    def __str__(self) -> str:
        setting = f"{self.shape} {self.size:,}, seed {self.seed}, Neo4j {self.neo4j}, heap {self.heap}"
        return f"{_TITLES[self.work]}\n{setting}"


@dataclass(frozen=True)
class Score:
    """A contestant's repeats in one heat."""

    seconds: list[float]
    peak_mib: int
    run: str

    @property
    def median(self) -> float:
        return median(self.seconds)


Scores = dict[str, Score | None]  # None for a contestant that failed


def _heats(path: Path) -> dict[Heat, Scores]:
    """Each contestant's latest run counts, so a tuning round need not run the peers again."""
    runs: dict[tuple[Heat, str], dict[str, list[results.Row]]] = defaultdict(lambda: defaultdict(list))
    for row in results.read(path):
        runs[Heat(*(row[name] for name in Heat._fields)), row["contestant"]][row["run"]].append(row)
    heats: dict[Heat, Scores] = defaultdict(dict)
    for (heat, name), by_run in runs.items():
        latest = max(by_run)
        rows = by_run[latest]
        heats[heat][name] = None
        if not any("error" in row for row in rows):
            heats[heat][name] = Score([row["seconds"] for row in rows], max(row["peak_mib"] for row in rows), latest)
    order = sorted(heats, key=lambda heat: (*heat[:3], list(_TITLES).index(heat.work), heat))
    return {
        heat: dict(sorted(heats[heat].items(), key=lambda item: item[1].median if item[1] else math.inf))
        for heat in order
    }


def _verdicts(heat: Heat, scores: Scores) -> list[str]:
    """Each target's outcome, against the fastest of its peers that ran beside graph-etl: a machine's speed drifts."""
    ours = scores.get(PRODUCT)
    if not ours or heat.size != target_size(heat.shape):
        return []
    medians = {name: score.median for name, score in scores.items() if score and score.run == ours.run}
    verdicts = []
    for factor, peers in _DENSE_FIRST if (heat.shape, heat.work) == ("dense", "first") else _TARGETS[heat.work]:
        if measured := [name for name in peers if name in medians]:
            best = min(measured, key=medians.__getitem__)
            outcome = "met" if medians[best] >= factor * ours.median else "missed"
            absent = ", ".join(name for name in peers if name not in medians)
            verdicts.append(f"{factor}x {best}: {outcome}" + f" (not in this run: {absent})" * bool(absent))
    return verdicts


def _lines(heat: Heat, scores: Scores) -> list[list[str]]:
    ours, verdicts = scores.get(PRODUCT), _verdicts(heat, scores)
    lines = []
    for name, score in scores.items():
        cells = ["failed"]
        if score:
            spread = f"{min(score.seconds):.1f} to {max(score.seconds):.1f}"
            ratio = f"{score.median / ours.median:.2f}" if ours else ""
            cells = [f"{score.median:.1f}", spread, str(len(score.seconds)), str(score.peak_mib), ratio]
        title = "" if lines else str(heat).replace("\n", ": ")
        lines.append([title, name, *cells, "; ".join(verdicts) if name == PRODUCT else ""])
    return lines


def _draw(axes: Axes, heat: Heat, scores: Scores) -> None:
    finished = {name: score for name, score in scores.items() if score}
    bars = axes.barh(
        list(finished),
        [score.median for score in finished.values()],
        xerr=[
            [score.median - min(score.seconds) for score in finished.values()],
            [max(score.seconds) - score.median for score in finished.values()],
        ],
        color=[{PRODUCT: "tab:blue", ADMIN: "gainsboro"}.get(name, "darkgray") for name in finished],
    )
    labels = [f"{score.median:.1f} s, {score.peak_mib} MiB" for score in finished.values()]
    axes.bar_label(bars, labels, padding=3, fontsize=8)
    axes.set_title("\n".join([str(heat), *_verdicts(heat, scores)]), fontsize=8, loc="left")
    axes.margins(x=0.6)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)


def write_report(path: Path) -> str:
    """Write the table and the chart beside the results file, and return the table to print."""
    heats = _heats(path)
    if not heats:
        return f"{path} holds no results."
    lines = [line for heat, scores in heats.items() for line in _lines(heat, scores)]
    note = _NOTE + _ADMIN_NOTE * any(ADMIN in scores for scores in heats.values())
    table = f"{tabulate(lines, _HEADERS, tablefmt='github', disable_numparse=True)}\n\n{note}\n"
    path.with_suffix(".md").write_text(table)
    columns = min(len(heats), 3)
    rows = math.ceil(len(heats) / columns)
    figure = Figure(figsize=(5 * columns, 2.8 * rows), layout="constrained", facecolor="white")
    figure.supxlabel("Seconds for the whole process: median and range, with peak client memory", fontsize=9)
    for place, (heat, scores) in enumerate(heats.items(), 1):
        _draw(figure.add_subplot(rows, columns, place), heat, scores)
    figure.savefig(path.with_suffix(".svg"))
    return f"{table}\nSaved as {path.with_suffix('.md')}, with a chart in {path.with_suffix('.svg').name}."
