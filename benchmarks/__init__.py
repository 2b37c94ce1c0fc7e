"""graph-etl beside its peers. Peers import this package from their own environments, so it stays light."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "benchmarks" / "work"
