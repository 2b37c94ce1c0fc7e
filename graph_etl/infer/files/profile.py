"""Profiles all the rows of a file: filled and distinct values, keys and functional dependencies."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import pyarrow as pa

from graph_etl.infer.files.found import FoundSource
from graph_etl.infer.files.paths import folder_columns
from graph_etl.infer.names import is_measure
from graph_etl.staging import sql
from graph_etl.staging.mapped import MOST_INDEXED_BYTES
from graph_etl.staging.relation import Relation
from graph_etl.staging.staged_source import StagedSource
from graph_etl.staging.workspace import Workspace
from graph_etl.values.convert import Converter, model_type

MOST_KEY_BYTES = MOST_INDEXED_BYTES // 8  # So that several fit one index.
_KEY_KINDS = ("string", "integer", "date", "local_datetime", "zoned_datetime", "local_time")
_OBJECT = sql.constant(r'^\[?\{"')
_SPACES = sql.constant("".join(filter(str.isspace, map(chr, range(0x3001)))))


class Profile:
    """Statistics of one staged file. Values are compared by 64-bit hashes, which take little memory."""

    def __init__(self, workspace: Workspace, found: FoundSource, source: str, staged: StagedSource, columns: list[str]):
        self.found, self.source, self.columns = found, source, columns
        self.kinds = staged.kinds
        self._workspace, self._staged = workspace, staged
        self._distinct: dict[frozenset[str], int] = {}
        # Rows may differ only in what is left out: a credential, or a column that their folders' names hold.
        apart = ["origin"] * bool(folder_columns(staged.settings.location))
        self._whole_row = f"hash({sql.listed([*apart, *map(staged.column, staged.kinds)])})"
        self.rows: int = workspace.count(staged.rows)
        counts = workspace.rows(
            f"SELECT {sql.listed(f'count({self._value(name)})' for name in columns)} FROM {self._staged.rows}"
        )
        self.filled: dict[str, int] = dict(zip(columns, counts[0], strict=True))

    @cached_property
    def identifying(self) -> list[str]:
        """The columns whose values could be keys."""
        names = [name for name in self.columns if self.filled[name] and str(self.kinds[name]) in _KEY_KINDS]
        texts = [name for name in names if str(self.kinds[name]) == "string"]
        # JSON text is a nested object, which any edit within would turn into another key.
        tests = (
            f"bool_or(strlen({v}) > {MOST_KEY_BYTES} OR regexp_matches({v}, {_OBJECT}))"
            for v in map(self._value, texts)
        )
        found = self._workspace.rows(f"SELECT {sql.listed(['0', *tests])} FROM {self._staged.rows} LIMIT 1")[0][1:]
        unfit = {name for name, is_unfit in zip(texts, found, strict=True) if is_unfit}
        return [name for name in names if name not in unfit]

    @property
    def different_rows(self) -> int:
        """The number of rows without exact repeats, which a load counts as duplicates."""
        return self._count(frozenset(["*"]), self._whole_row, "true")

    def distinct(self, *columns: str) -> int:
        """How many different values these columns have in the rows that fill them all."""
        values = [self._value(name) for name in columns]
        is_filled = sql.every(f"{value} IS NOT NULL" for value in values)
        return self._count(frozenset(columns), f"hash({sql.listed(values)})", is_filled)

    def values(self, column: str) -> list[str]:
        """The different values of a text column, in order."""
        found = self._distinct_values(self._value(column), f"{self._value(column)} IS NOT NULL")
        return sorted(value for (value,) in self._workspace.rows(found))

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
        """How many distinct rows there are beyond one for each value of `key`."""
        if self.is_key(key) or self.distinct(key) == self.filled[key]:
            return 0
        rows = self._distinct_values(self._whole_row, f"{self._value(key)} IS NOT NULL")
        return self._workspace.count(rows) - self.distinct(key)

    def decided_by(self, key: str, columns: Sequence[str], sparse: Iterable[str] = ()) -> list[str]:
        """The columns that depend on `key`: one value for each key, and none without. `sparse` ones may have gaps."""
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
        groups = f"SELECT {broken} FROM {self._staged.rows} GROUP BY hash({by})"
        found = self._workspace.rows(f"SELECT bool_or(COLUMNS(*)) FROM ({groups})")[0]
        return [name for name, is_broken in zip(hashes, found, strict=True) if not is_broken]

    def found_in(self, column: str, other: Profile, key: str) -> tuple[int, int]:
        """How many of a column's different values another file's key has, and how many are not of the key's type."""
        values = self._distinct_values(self._value(column), f"{self._value(column)} IS NOT NULL")
        keys, invalid = other._staged.rows.select(v=other._value(key)), 0
        with self._workspace.scope() as scope:
            if self.kinds[column] != other.kinds[key]:
                converter, given = Converter(model_type(other.kinds[key])), self.kinds[column]
                batches = [
                    converter.convert(batch[0].cast(given.arrow), model_type(given))
                    for batch in self._workspace.batches(values)
                ]
                invalid = sum(len(result.faults) for result in batches)
                values = scope.store("converted", (pa.table({"v": result.values}) for result in batches))
            return scope.count(values.semi_join(keys, ["v"])), invalid

    def _count(self, name: frozenset[str], value: str, condition: str) -> int:
        if name not in self._distinct:
            self._distinct[name] = self._workspace.count(self._distinct_values(value, condition))
        return self._distinct[name]

    def _distinct_values(self, value: str, condition: str) -> Relation:
        return Relation(f"(SELECT DISTINCT {value} AS v FROM {self._staged.rows} WHERE {condition})", ("v",))

    def _value(self, name: str) -> str:
        """SQL for a column in the form in which a load compares keys."""
        column, kind = self._staged.column(name), self.kinds[name]
        if str(kind) != "string":
            return self._staged.ordered(name) if str(kind) == "zoned_datetime" else column
        return f"nullif(trim({column}, {_SPACES}), '')" if name in self._staged.padded else f"nullif({column}, '')"
