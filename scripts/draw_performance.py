"""Draw the manual's chart from the table in docs/performance.md.

python scripts/draw_performance.py [PICTURE]
"""

import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parent.parent / "docs"


class Race(NamedTuple):
    """One row of the table: the seconds of graph-etl, and of the fastest other tool."""

    graph: str
    seconds: float
    peer: str
    peer_seconds: float


def races_by_work(page: str) -> dict[str, list[Race]]:
    """The rows of the page's first table. A row with an empty `Work` belongs to the work above."""
    table = next(block for block in page.split("\n\n") if block.startswith("|"))
    header, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in table.replace("`", "").splitlines()
    )
    races = defaultdict(list)
    work = ""
    for named_work, graph, seconds, *peer_cells, _ratio in rows:
        work = named_work or work
        peers = {peer: float(cell.strip("()")) for peer, cell in zip(header[3:-1], peer_cells, strict=True) if cell}
        fastest = min(peers, key=peers.__getitem__)
        races[work].append(Race(graph, float(seconds), fastest, peers[fastest]))
    return races


def draw_panel(axes: Axes, work: str, races: list[Race]) -> None:
    """Draw a pair of bars for each race."""
    places = range(len(races))
    ours = axes.barh([y - 0.2 for y in places], [race.seconds for race in races], 0.4, color="#1f6fb4")
    theirs = axes.barh([y + 0.2 for y in places], [race.peer_seconds for race in races], 0.4, color="#b8bcc2")
    axes.bar_label(ours, [f"{race.seconds} s" for race in races], padding=3, fontsize=8)
    axes.bar_label(theirs, [f"{race.peer_seconds} s, {race.peer}" for race in races], padding=3, fontsize=8)
    axes.set_yticks(places, [race.graph for race in races])
    axes.set_title(work, loc="left", fontweight="bold")
    axes.set_xticks([])
    axes.margins(x=0.35, y=0.03)
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def draw(picture: Path) -> None:
    """Save a panel for each work, all on one scale."""
    races = races_by_work((DOCS / "performance.md").read_text(encoding="utf-8"))
    figure = Figure(figsize=(10, 6), layout="constrained", facecolor="white")
    panels = figure.subplots(2, 2, sharex=True, height_ratios=[7, 4])
    for axes, (work, its_races) in zip(panels.flat, races.items(), strict=True):
        draw_panel(axes, work, its_races)
    figure.legend(axes.containers, ["graph-etl", "fastest other tool"], loc="outside lower center", ncols=2)
    # Text stays text, and the same table gives the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "performance"}):
        figure.savefig(picture, metadata={"Date": None})


if __name__ == "__main__":
    draw(Path(sys.argv[1]) if sys.argv[1:] else DOCS / "images" / "performance.svg")
