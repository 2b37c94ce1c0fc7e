"""Facts about all the rows of a file: what is filled, what is unique, and what decides what."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.infer.files.sources import Found
from graph_etl.infer.names import is_measure
from graph_etl.staging import sql
from graph_etl.staging.mapped import MOST_INDEXED_BYTES
from graph_etl.staging.staged_source import StagedSource
from graph_etl.staging.workspace import Workspace
from graph_etl.values.convert import Converter, type_of

MOST_KEY_BYTES = MOST_INDEXED_BYTES // 8  # So that several fit one index.
_KEY_KINDS = ("string", "integer", "date", "local_datetime", "zoned_datetime", "local_time")
_SPACES = sql.constant("".join(filter(str.isspace, map(chr, range(0x3001)))))


class Profile:
    """Values are compared by their 64-bit hashes, which take little memory however long the text is."""

    def __init__(self, workspace: Workspace, found: Found, source: str, staged: StagedSource, columns: list[str]):
        self.found, self.source, self.columns = found, source, columns
        self.kinds = staged.kinds
        self._workspace, self._staged = workspace, staged
        self._distinct: dict[frozenset[str], int] = {}
        self._rows = staged.rows
        self._whole_row = f"hash({sql.listed(map(staged.column, columns))})"
        self.rows: int = workspace.count(staged.rows)
        counts = workspace.rows(
            f"SELECT {sql.listed(f'count({self._value(name)})' for name in columns)} FROM {self._rows}"
        )
        self.filled: dict[str, int] = dict(zip(columns, counts[0], strict=True))

    @cached_property
    def identifying(self) -> list[str]:
        """The columns whose values could be keys."""
        names = [name for name in self.columns if self.filled[name] and str(self.kinds[name]) in _KEY_KINDS]
        texts = [name for name in names if str(self.kinds[name]) == "string"]
        longest = sql.listed(["0", *(f"max(strlen({self._value(name)}))" for name in texts)])
        sizes = dict(
            zip(texts, self._workspace.rows(f"SELECT {longest} FROM {self._rows} LIMIT 1")[0][1:], strict=True)
        )
        return [name for name in names if sizes.get(name, 0) <= MOST_KEY_BYTES]

    @property
    def different_rows(self) -> int:
        """The rows, less exact repeats, which a load counts as duplicates."""
        return self._count(frozenset(["*"]), self._whole_row, "true")

    def distinct(self, *columns: str) -> int:
        """How many different values these columns have in the rows that fill them all."""
        values = [self._value(name) for name in columns]
        is_filled = sql.every(f"{value} IS NOT NULL" for value in values)
        return self._count(frozenset(columns), f"hash({sql.listed(values)})", is_filled)

    def is_key(self, *columns: str) -> bool:
        """Whether these columns are always filled, and tell all different rows apart."""
        if any(self.filled[name] < self.rows for name in columns):
            return False
        return self.distinct(*columns) in (self.rows, self.different_rows)

    def is_measure(self, name: str) -> bool:
        """Whether a column holds amounts. As a key, a corrected amount would make a second entity."""
        kind = str(self.kinds[name])
        return kind in ("integer", "string") and is_measure(name, is_number=kind == "integer")

    def contradictions(self, key: str) -> int:
        """How many different rows there are beyond one for each value of a column."""
        if self.is_key(key) or self.distinct(key) == self.filled[key]:
            return 0
        rows = f"SELECT DISTINCT {self._whole_row} FROM {self._rows} WHERE {self._value(key)} IS NOT NULL"
        return self._workspace.count(f"({rows})") - self.distinct(key)

    def decided_by(self, key: str, columns: Sequence[str], sparse: Iterable[str] = ()) -> list[str]:
        """The columns that have one value for each value of `key`, and none without. `sparse` ones may have gaps."""
        if not columns:
            return []
        raw = {name: self._staged.column(name) for name in columns}
        hashes = {name: f"hash({column})" for name, column in raw.items()}
        hashes |= {name: f"CASE WHEN {raw[name]} IS NOT NULL THEN {hashes[name]} END" for name in sparse}
        by = self._value(key)
        broken = sql.listed(
            f"CASE WHEN any_value({by} IS NULL) THEN count({raw[name]}) > 0 ELSE min({value}) <> max({value}) END"
            for name, value in hashes.items()
        )
        groups = f"SELECT {broken} FROM {self._rows} GROUP BY hash({by})"
        found = self._workspace.rows(f"SELECT bool_or(COLUMNS(*)) FROM ({groups})")[0]
        return [name for name, is_broken in zip(hashes, found, strict=True) if not is_broken]

    def found_in(self, column: str, other: "Profile", key: str) -> tuple[int, int]:
        """How many of a column's different values another file's key has, and how many are not of the key's type."""
        values = f"SELECT DISTINCT {self._value(column)} AS v FROM {self._rows} WHERE v IS NOT NULL"
        keys, refused = f"SELECT {other._value(key)} AS v FROM {other._rows}", 0  # noqa: SLF001
        with self._workspace.scope() as scope:
            if self.kinds[column] != other.kinds[key]:
                converter, given = Converter(type_of(other.kinds[key])), self.kinds[column]
                batches = [
                    converter.convert(batch[0].cast(given.arrow), type_of(given))
                    for batch in self._workspace.batches(values)
                ]
                refused = sum(len(each.faults) for each in batches)
                values = f"FROM {scope.store('converted', (pa.table({'v': each.values}) for each in batches))}"
            return self._workspace.count(f"({values}) SEMI JOIN ({keys}) USING (v)"), refused

    def _count(self, name: frozenset[str], value: str, condition: str) -> int:
        if name not in self._distinct:
            self._distinct[name] = self._workspace.count(
                f"(SELECT DISTINCT {value} FROM {self._rows} WHERE {condition})"
            )
        return self._distinct[name]

    def _value(self, name: str) -> str:
        """A column as a load compares keys."""
        column, kind = self._staged.column(name), self.kinds[name]
        if str(kind) != "string":
            return self._staged.ordered(name) if str(kind) == "zoned_datetime" else column
        return f"nullif(trim({column}, {_SPACES}), '')" if name in self._padded else f"nullif({column}, '')"

    @cached_property
    def _padded(self) -> set[str]:
        texts = [name for name in self.columns if str(self.kinds[name]) == "string"]
        if not texts or not {"csv", "excel"} & set(self.found.item.content):
            return set()
        batches = self._workspace.batches(
            f"SELECT {sql.listed(map(self._staged.column, texts))} FROM {self._rows}", is_scan=True
        )
        return {
            name
            for batch in batches
            for name, values in zip(texts, batch.columns, strict=True)
            if not pc.utf8_trim_whitespace(values).equals(values)
        }
