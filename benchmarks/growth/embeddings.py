"""Embeddings from a Parquet file, against a script that sends them as lists."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from benchmarks import WORK, contestants
from benchmarks.growth.copies import expect, expect_counts
from benchmarks.growth.study import Finding, Study, case, ratio
from benchmarks.process import Timing, timed

ROWS, DIMENSIONS = 100_000, 1024
_GROUP_ROWS, _REHEARSAL_ROWS = 10_000, 2_000
_MOST_MIB = 1024


def _file(rows: int, seed: int) -> Path:
    path, random = WORK / f"embeddings-{rows}-{seed}.parquet", np.random.default_rng(seed)
    if not path.exists():
        schema = pa.schema({"id": pa.int64(), "embedding": pa.list_(pa.float32(), DIMENSIONS)})
        with parquet.ParquetWriter(unfinished := path.with_suffix(".unfinished"), schema) as writer:
            for first in range(0, rows, _GROUP_ROWS):
                ids = np.arange(first, min(first + _GROUP_ROWS, rows))
                numbers = random.standard_normal(len(ids) * DIMENSIONS, np.float32)
                writer.write(pa.table([ids, pa.FixedSizeListArray.from_arrays(numbers, DIMENSIONS)], schema=schema))
        unfinished.replace(path)
    return path


def _ours(study: Study, path: Path, label: str) -> Timing:
    source = {"parquet": str(path), "columns": {"embedding": {"type": "vector", "dimensions": DIMENSIONS}}}
    node = {"source": "chunks", "key": "id", "properties": "embedding"}
    (model := WORK / f"{label}.yaml").write_text(json.dumps({"sources": {"chunks": source}, "nodes": {label: node}}))
    study.arena.settle()
    return contestants.load(model, study.arena.environment())


def _script(study: Study, path: Path, label: str) -> Timing:
    study.arena.settle()
    return timed([sys.executable, "-m", "benchmarks.peers.with_vectors", path, label], study.arena.environment())


@case()
def embeddings(study: Study) -> Iterator[Finding]:
    """A first load and a reload, with no vector index, whose building would take longer than either."""
    rows = max(round(ROWS * study.scale), _REHEARSAL_ROWS)
    path, rehearsal = _file(rows, study.seed), _file(_REHEARSAL_ROWS, study.seed)
    study.arena.empty()
    for contestant, label in 2 * [(_ours, "OurRehearsal"), (_script, "TheirRehearsal")]:
        contestant(study, rehearsal, label)
    for work, count in (("first load", "created"), ("reload", "unchanged")):
        ours, theirs = _ours(study, path, "Ours"), _script(study, path, "Theirs")
        expect_counts(ours, **{count: rows})
        yield ratio(f"{work} of {rows:,} embeddings over a script's", ours.seconds, theirs.seconds, 0.5)
        yield Finding(f"MiB of that {work}", f"the script took {theirs.peak_mib:.0f}", ours.peak_mib, _MOST_MIB)
    same = "MATCH (a:Ours) MATCH (b:Theirs {id: a.id}) WHERE a.embedding = b.embedding RETURN count(*)"
    expect("the nodes that both gave the same vector", study.arena.driver.execute_query(same).records[0][0], rows)
    study.arena.stop()  # Deleting these would take longer than a new store.
