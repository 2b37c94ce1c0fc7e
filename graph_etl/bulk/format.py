"""The CSV that `neo4j-admin database import` reads, and what it cannot carry."""

import re
from collections.abc import Iterator
from pathlib import Path

from graph_etl.archive import cells
from graph_etl.bulk.collector import BulkRows
from graph_etl.errors import GraphEtlError
from graph_etl.graph.entities import Field
from graph_etl.staging import sql
from graph_etl.staging.workspace import Workspace
from graph_etl.values.types import STRING, ValueType

DELIMITERS = ";|\x1f\x1e\x1d"
DEFAULT_BUFFER_BYTES = 4 * 2**20
_TYPES = {
    "integer": "long",
    "float": "double",
    "bytes": "byte[]",
    "vector": "float[]",
    "local_time": "localtime",
    "zoned_time": "time",
    "local_datetime": "localdatetime",
    "zoned_datetime": "datetime",
}


class BulkFormat:
    """Writes the files, with a delimiter between list items and between labels."""

    def __init__(self, workspace: Workspace, parts: list[BulkRows], delimiter: str) -> None:
        self._workspace, self._parts, self._delimiter = workspace, parts, delimiter

    def options(self) -> list[str]:
        """The options that neo4j-admin needs for these files."""
        options = ["--id-type=integer", "--bad-tolerance=0", f"--array-delimiter=U+{ord(self._delimiter):04X}"]
        has_breaks, longest = False, 0
        for part in self._parts:
            row = f"concat({sql.listed(self._values(part))})"
            breaks = "bool_or(contains(line, chr(10)) OR contains(line, chr(13))), max(strlen(line))"
            ((found, length),) = self._workspace.rows(f"SELECT {breaks} FROM (SELECT {row} AS line FROM {part.rows})")
            has_breaks |= found or bool(re.search("[\r\n]", self._header(part)))
            longest = max(longest, length)
        if has_breaks:
            options.append("--multiline-fields=true")
        if 4 * longest > DEFAULT_BUFFER_BYTES:  # Quotes may double a line.
            options.append(f"--read-buffer-size={4 * longest}")
        return options

    def write(self, part: BulkRows, path: Path) -> int:
        """Write a part's file, and give its number of rows."""
        columns = sql.listed(f"{value} AS c{n}" for n, value in enumerate(self._values(part)))
        # With a prefix, DuckDB puts line breaks only between rows.
        frame = f"PREFIX {sql.constant(self._header(part) + chr(10))}, SUFFIX {sql.constant(chr(10))}"
        options = f"FORMAT csv, HEADER false, FORCE_QUOTE *, COMPRESSION none, USE_TMP_FILE false, {frame}"
        return int(
            self._workspace.value(f"COPY (SELECT {columns} FROM {part.rows}) TO {sql.constant(str(path))} ({options})")
        )

    def _header(self, part: BulkRows) -> str:
        own = [":ID", ":LABEL"] if part.kind == "node" else [":START_ID", ":END_ID", ":TYPE"]
        typed = (f"{field.name}:{_type_name(field.kind)}" for field in _properties(part))
        return ",".join(own + ['"' + name.replace('"', '""') + '"' for name in typed])

    def _values(self, part: BulkRows) -> list[str]:
        name = part.name_sql
        extra = (
            f"CASE WHEN {field.column} THEN {sql.constant(field.name)} END" for field in part.fields if field.is_label
        )
        labels = f"concat_ws({sql.listed([sql.constant(self._delimiter), name, *extra])})"
        own = ["-id", labels] if part.kind == "node" else ["-a", "-b", name]  # Planned ids are negative.
        return own + [self._text(field.column, field.kind) for field in _properties(part)]

    def _text(self, value: str, kind: ValueType) -> str:
        if kind.is_list:
            items = f"list_transform({value}, lambda item: {self._text('item', kind.item)})"
            return f"array_to_string({items}, {sql.constant(self._delimiter)})"
        if kind.dimensions:
            numbers = self._workspace.database.vectors.numbers_sql(value)
            return f"array_to_string({numbers}, {sql.constant(self._delimiter)})"
        if kind.scalar == "bytes":
            signed = "(('0x' || pair)::INTEGER + 128) % 256 - 128"
            numbers = f"list_transform(regexp_extract_all(hex({value}), '..'), lambda pair: {signed})"
            return f"array_to_string({numbers}, {sql.constant(self._delimiter)})"
        if kind.scalar == "point":
            flat = f"'{{srid:' || {value}[1]::INTEGER || ',x:' || {value}[2] || ',y:' || {value}[3]"
            return f"{flat} || coalesce(',z:' || {value}[4], '') || '}}'"
        return cells.text(value, kind)


def choose_format(workspace: Workspace, parts: list[BulkRows]) -> BulkFormat:
    """Fail on values that the files cannot carry, and choose a delimiter that no list item or label contains."""
    if faults := [fault for part in parts for fault in _faults(workspace, part)]:
        fix = "Leave that out of the model for now, and add it with `graph-etl load` after the import."
        raise GraphEtlError("\n".join(["neo4j-admin's files cannot carry these:", *faults, fix]))
    for delimiter in DELIMITERS:
        if not (holders := [name for part in parts for name in _containing(workspace, part, delimiter)]):
            return BulkFormat(workspace, parts, delimiter)
    raise GraphEtlError(
        f"neo4j-admin needs a character that is in no list item, and each of {list(DELIMITERS)} is in one: "
        f"the last in {', '.join(holders)}. Use `graph-etl load` for that property."
    )


def _faults(workspace: Workspace, part: BulkRows) -> Iterator[str]:
    for field in _properties(part):
        if re.search(r"[({]|^\s|\s$", field.name):
            yield f"{part.name}.{field.name}: a name with ( or {{, or with a space at either end."
        for test, what in _limits(field).items():
            if rows := workspace.count(part.rows.where(test)):
                yield f"{part.name}.{field.name}: {what}, in {rows:,} of its rows."


def _containing(workspace: Workspace, part: BulkRows, delimiter: str) -> Iterator[str]:
    """The labels and the list properties in which a delimiter occurs."""
    if part.kind == "node" and delimiter in part.name:
        yield part.name
    yield from (field.name for field in part.fields if field.is_label and delimiter in field.name)
    for field in _properties(part):
        test = f"contains(array_to_string({field.column}, ''), {sql.constant(delimiter)})"
        if field.kind == ValueType("string", is_list=True) and workspace.count(part.rows.where(test).limit(1)):
            yield f"{part.name}.{field.name}"


def _type_name(kind: ValueType) -> str:
    return _TYPES.get(kind.scalar, kind.scalar) + ("[]" if kind.is_list else "")


def _properties(part: BulkRows) -> list[Field]:
    return [field for field in part.key + part.fields if not field.is_label]


def _limits(field: Field) -> dict[str, str]:
    """SQL that finds each kind of value that would arrive changed."""
    value, kind = field.column, field.kind
    if kind.scalar == "bytes":
        return {f"octet_length({value}) = 0": "empty bytes"}
    limits = {f"len({value}) = 0": "an empty list"} if kind.is_list else {}
    if kind.is_list and kind.item == STRING:
        limits[f"{value} = ['']"] = "a list of one empty text"
    return limits
