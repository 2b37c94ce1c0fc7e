"""Cases about small work, measured against the imports that no Dagster program can avoid."""

import sys
from collections.abc import Callable, Iterator
from statistics import median

from benchmarks import ROOT, WORK, contestants
from benchmarks.dataset import write_model
from benchmarks.growth.study import Finding, Study, case, ratio
from benchmarks.process import Timing, timed
from benchmarks.shapes import Entity, Shape, Table

_DEFINE = """import sys, graph_etl
graph_etl.build_definitions(sys.argv[1]).get_repository_def().load_all_definitions()"""


def _against_imports(measure: str, run: Callable[[], Timing], limit: float) -> Finding:
    run()  # untimed, so that the next one is a reload and finds its bytecode compiled
    pairs = [(run(), timed([sys.executable, "-c", "import dagster, neo4j"], {})) for _ in range(3)]
    seconds, imports = (median(timing.seconds for timing in side) for side in zip(*pairs, strict=True))
    return ratio(f"{measure} over importing Dagster and the driver", seconds, imports, limit)


@case()
def demo(study: Study) -> Iterator[Finding]:
    """Reload the shop example."""
    study.arena.empty()
    model, env = ROOT / "data" / "shop" / "graph.yaml", study.arena.environment()
    yield _against_imports("reloading the demo", lambda: contestants.load(model, env), 2.5)


@case()
def definitions(_: Study) -> Iterator[Finding]:
    """Load the definitions of a hundred labels and a hundred types."""
    nodes, relationships = [], []
    for i in range(100):
        table = Table(f"table{i}", {"key": "id", "next": "id", "amount": "integer"}, "amount")
        ends = (f"Label{i}", "key"), (f"Label{(i + 1) % 100}", "next")
        nodes.append(Entity(f"Label{i}", table, ends[:1], ("amount",)))
        relationships.append(Entity(f"TYPE{i}", table, ends))
    directory = WORK / "many_assets"
    directory.mkdir(exist_ok=True)
    command = [sys.executable, "-c", _DEFINE, write_model(Shape((*nodes, *relationships)), directory)]
    yield _against_imports("200 assets' definitions", lambda: timed(command, {}), 2)
