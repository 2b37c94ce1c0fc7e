"""The account of one asset: each row's fate, the rejects, and the reasons to write nothing."""

import csv
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import fsspec
from fsspec.implementations.local import LocalFileSystem

from graph_etl.errors import GraphEtlError
from graph_etl.load import sql
from graph_etl.load.outcome import COUNTS, Outcome, Reject
from graph_etl.load.staging import StagedSource
from graph_etl.load.workspace import Workspace
from graph_etl.sources.headers import folded
from graph_etl.sources.natural import text_of
from graph_etl.sources.urls import is_url, public, scrubbed
from graph_etl.spreadsheets import harmless

SHOWN_ROWS = 5


class Ledger:
    """Counts are kept by `part`, the partition that a row is counted under. Rows with none do not count."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.outcome = Outcome()
        self.problems: list[str] = []
        self._counts: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self._rejects: list[tuple[StagedSource, str]] = []

    def add(self, part: int, name: str, rows: int) -> None:
        """Add to one count."""
        self._counts[part][name] += rows

    def tally(self, rows: str, name: str, out_of: str | None = None) -> int:
        """Count a relation's rows under `name`, take them off the count `out_of`, and give their number."""
        counted = self.workspace.rows(f"SELECT part, count(*) FROM (FROM {rows}) WHERE part IS NOT NULL GROUP BY 1")
        for part, number in counted:
            self.add(part, name, number)
            if out_of:
                self.add(part, out_of, -number)
        return sum(number for _, number in counted)

    def tally_duplicates(self, rows: str, identity: list[str]) -> None:
        """Count the rows beyond the first of each identity, from the rows themselves and from no other count."""
        self.tally(rows, "duplicates")
        firsts = f"SELECT max(part) AS part FROM {rows} WHERE part IS NOT NULL GROUP BY {sql.listed(identity)}"
        for part, number in self.workspace.rows(f"SELECT part, count(*) FROM ({firsts}) GROUP BY 1"):
            self.add(part, "duplicates", -number)

    def reject(
        self, source: StagedSource, rows: str, problem: str | None = None, fix: str = "", order: str = "1"
    ) -> None:
        """Save the rows of a query with `row` and `why`. A `problem` also keeps the asset from being written."""
        joined = f"FROM ({rows}) r JOIN {source.rows} s USING (row)"
        fields = "s.* EXCLUDE (row, origin, line, turn, reason)"
        self._rejects.append((source, f"SELECT origin, line, why, {fields} {joined} ORDER BY origin, line"))
        first = self.workspace.rows(f"SELECT origin, line, why {joined} ORDER BY {order}, 1, 2 LIMIT {SHOWN_ROWS}")
        shown = [Reject(source.place(origin, line), why) for origin, line, why in first]
        self.outcome.first_rejects += shown
        if problem:
            self.problems.append("\n".join([problem, *(f"  {place}: {why}" for place, why in shown), fix]).strip())

    def close(self, partition_keys: dict[int, str]) -> Outcome:
        """The outcome, with its counts summed."""
        self.outcome.counts = {name: sum(each[name] for each in self._counts.values()) for name in COUNTS}
        self.outcome.counts_by_partition = {
            key: {name: self._counts[number][name] for name in COUNTS} for number, key in partition_keys.items()
        }
        return self.outcome

    def save_rejects(self, url: str) -> None:
        """Write the rejects as CSV, if there are any."""
        if not self._rejects:
            return
        names = list({folded(name): name for source, _ in self._rejects for name in source.kinds}.values())
        shown = public(url) if is_url(url) else url
        try:
            with _whole_file(url) as file:
                writer = csv.writer(file)
                writer.writerow(map(_cell, ["file", "line", "reason", *names]))
                for source, query in self._rejects:
                    writer.writerows(map(_cell, row) for row in self._rejected(source, query, names))
        except GraphEtlError:
            raise
        except Exception as error:  # Each file system has exceptions of its own.
            cause = scrubbed(getattr(error, "strerror", None) or str(error) or type(error).__name__, url).rstrip(".")
            raise GraphEtlError(
                f"The rejects cannot be saved in {shown}: {cause}. Nothing was written. "
                "Mend that, or name another folder or URL in GRAPH_ETL_REJECTS."
            ) from None
        self.outcome.rejects_file = shown

    def _rejected(self, source: StagedSource, query: str, names: list[str]) -> Iterator[list[Any]]:
        """Fields beyond the header, as a ragged row has, follow the others."""
        staged = {folded(name): source.column(name) for name in source.kinds}
        positions = list(map(folded, names))
        for batch in self.workspace.batches(query, 10_000):
            for row in batch.to_pylist():
                fields = {name: row[column] for name, column in staged.items()}
                if row["fields"]:
                    fields = {folded(name): value for name, value in json.loads(row["fields"]).items()}
                known = [fields.pop(name, None) for name in positions]
                yield [source.origins[row["origin"]], row["line"], row["why"], *known, *fields.values()]


def plural(number: int, noun: str) -> str:
    """A number with its noun.

    >>> plural(1, "row"), plural(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{number:,} {noun}{'s' * (number != 1)}"


def described(columns: dict[str, str]) -> str:
    """SQL for text such as `id 7, name 'Oak'`, from each name's staged column."""
    parts = (
        f"{sql.constant(name + ' ')} || coalesce(CASE WHEN typeof({column}) = 'VARCHAR' "
        f"THEN '''' || left({column}::VARCHAR, 60) || '''' ELSE left({column}::VARCHAR, 60) END, 'empty')"
        for name, column in columns.items()
    )
    return f"concat_ws(', ', {sql.listed(parts) or 'NULL'})"


@contextmanager
def _whole_file(url: str) -> Iterator[TextIO]:
    """Half a file would pass for all the rejects, and keep a full disk full."""
    files, path = fsspec.url_to_fs(url)
    if isinstance(files, LocalFileSystem):
        _create_private(Path(path))
    target = fsspec.open(url, "w", encoding="utf-8", newline="", expand=False)
    try:
        with target as file:
            yield file
    except BaseException:
        with suppress(Exception):
            target.fs.rm_file(target.path)
        raise


def _create_private(path: Path) -> None:
    """Rejects hold users' rows, so only their owner may open the file and the folders that are made for it."""
    for folder in reversed(path.parents):
        if not folder.is_dir():
            folder.mkdir(0o700, exist_ok=True)
    path.touch(0o600)


def _cell(value: Any) -> str:
    return harmless("" if value is None else text_of(value))
