"""A model's first load as files for `neo4j-admin database import`."""

import json
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from graph_etl.archive.folder import Folder
from graph_etl.bulk.collector import BulkCollector, BulkRows
from graph_etl.bulk.format import BulkFormat, choose_format
from graph_etl.changes.indexes import Index, indexes_of, missing
from graph_etl.changes.open_sets import with_claimed_types
from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.graph.names import quote
from graph_etl.graph.restoring import creation
from graph_etl.model.lineage import downstream, in_order
from graph_etl.model.model import Entry, Model
from graph_etl.pipeline.runner import Runner
from graph_etl.safe_names import safe_name
from graph_etl.scratch import scratch_folder
from graph_etl.staging.outcome import Outcome
from graph_etl.staging.progress import Listener

RECORD, CONSTRAINTS = "import.json", "constraints.cypher"
FORMAT = "graph-etl bulk"


@dataclass(frozen=True)
class BulkResult:
    """What `bulk` wrote. `arguments` follow `neo4j-admin`, and `left_out` are the assets that only a load can make."""

    outcomes: dict[str, Outcome]
    files: dict[str, int]
    arguments: list[str]
    constraints: list[str]
    constraints_path: str
    left_out: list[str]

    @property
    def command(self) -> str:
        """The whole command, for a shell."""
        return shlex.join(["neo4j-admin", *self.arguments])


def write_bulk(
    model: Model, out: Path, database: str = "neo4j", bars: Callable[[str], Listener] | None = None
) -> BulkResult:
    """Check and stage as a load would, and write the files. A failure leaves the folder as it was."""
    out = out.resolve()
    if re.search("[,=]", str(out)):
        raise UsageError(f"--out {out}: neo4j-admin cannot read from a path with , or = in it. Choose another.")
    left_out = downstream(model, [entry for entry in (*model.entries, *model.outputs) if _needs_more(model, entry)])
    entries = [entry for entry in in_order(model) if entry not in left_out]
    with Runner(model, None) as runner:
        collector, outcomes = BulkCollector(runner.session), {}
        for entry in entries:
            outcomes[str(entry)] = runner.run(collector.open_target, entry, None, bars(str(entry)) if bars else None)
            if failures := outcomes[str(entry)].failures:
                raise GraphEtlError("\n".join(failures))
        collector.add_claims()
        by_type = in_order(with_claimed_types(model, runner.session.planned.states))
        entries = [entry for entry in by_type if entry not in left_out]
        parts = {_file_name(number, part): part for number, part in enumerate(collector.parts, 1)}
        if not parts:
            raise GraphEtlError("The model's sources give no node, so there is nothing to import.")
        files = choose_format(runner.workspace, list(parts.values()))
        inputs = [f"--{part.kind}s={out / name}" for name, part in parts.items()]
        arguments = ["database", "import", "full", database, *files.options(), *inputs]
        constraints = list(map(_statement, missing((index for entry in entries for index in indexes_of(entry)), ())))
        with Folder.at(str(out)).explained("written"):
            rows = _publish(out, files, parts, arguments, constraints)
    return BulkResult(outcomes, rows, arguments, constraints, str(out / CONSTRAINTS), list(map(str, left_out)))


def _needs_more(model: Model, entry: Entry) -> bool:
    kinds = {model.sources[name].kind for name in model.with_upstream(entry.sources)}
    return entry.is_external or entry.kind == "output" or not kinds.isdisjoint(("cypher", "asset"))


def _file_name(number: int, part: BulkRows) -> str:
    return f"{number}_{part.kind}s_{safe_name(part.name)}.csv"


def _statement(index: Index) -> str:
    settings = ", ".join(f"{quote(name)}: {json.dumps(value)}" for name, value in index.config.items())
    return f"{creation(index.definition)}{f' OPTIONS {{indexConfig: {{{settings}}}}}' if settings else ''};"


def _publish(
    out: Path, files: BulkFormat, parts: dict[str, BulkRows], arguments: list[str], constraints: list[str]
) -> dict[str, int]:
    names, earlier = [*parts, CONSTRAINTS, RECORD], _earlier_files(out)
    if in_the_way := [name for name in names if name not in earlier and (out / name).exists()]:
        raise GraphEtlError(
            f"{out} holds {', '.join(in_the_way)}, which graph-etl did not write and will not replace. "
            "Move that away, or choose another folder."
        )
    out.mkdir(parents=True, exist_ok=True)
    with scratch_folder(out) as draft:
        rows = {str(out / name): files.write(part, draft / name) for name, part in parts.items()}
        (draft / CONSTRAINTS).write_text("".join(f"{line}\n" for line in constraints), encoding="utf-8")
        record = {"format": FORMAT, "files": names, "arguments": arguments}
        (draft / RECORD).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
        for name in earlier.difference(names):
            (out / name).unlink()
        for name in reversed(names):
            (draft / name).replace(out / name)
    return rows


def _earlier_files(out: Path) -> set[str]:
    try:
        record = json.loads((out / RECORD).read_bytes())
        return {path.name for path in out.iterdir() if record["format"] == FORMAT and path.name in record["files"]}
    except OSError, ValueError, KeyError, TypeError:
        return set()
