"""Streams JSON Lines and JSON arrays, with each row's line number."""

import re
from collections.abc import Callable, Generator, Iterator
from itertools import accumulate, chain, compress, count, repeat
from typing import Any, TextIO

import pyarrow as pa

from graph_etl.errors import GraphEtlError
from graph_etl.sources.files.json_blocks import BlockParser
from graph_etl.sources.files.paths import count_lines, find_files, utf8
from graph_etl.sources.json_values import DECODER, JSON_ERRORS, describe_json_error, parse_fast, rows_at
from graph_etl.sources.limits import BATCH_ROWS, MOST_DOCUMENT_BYTES, MOST_RECORD_CHARACTERS
from graph_etl.sources.reader import EmptyFile, InvalidRow, Reader, RowFault, Rows, numbered
from graph_etl.sources.records import from_objects

BLOCK_CHARACTERS = 2**20
_SPACE = re.compile(r"[ \t\r\n]*")
_COMMA = re.compile(r"[ \t\r\n]*,[ \t\r\n]*\{")
_NO_OBJECT = RowFault("malformed_row", "this is not a JSON object.")
_Run = tuple[list[int], Any]  # The line on which each value starts, and the values as a list or an Arrow table.
_Parse = Callable[[list[str]], Any]


class JsonReader(Reader):
    """The `json` source."""

    has_header = False

    @property
    def has_lines(self) -> bool:  # type: ignore[override]
        """Rows under `records` are numbered, since their document is parsed whole."""
        return not self.source.records

    def header(self) -> None:
        with find_files(self.request)[0].open():
            return None

    def read(self) -> Generator[Rows]:
        parse = parse_fast if self.source.transform else BlockParser(self.request).parse
        for file in find_files(self.request):
            with file.text(self.source.encoding) as stream:
                scanner = _Scanner(stream, file.origin, self.source.encoding, parse)
                if not scanner.text.strip() and not re.search(r"(?i)\.(jsonl|ndjson)\b", file.origin):
                    raise EmptyFile(f"{file.origin} is empty. JSON with no rows is [], or an empty .jsonl file.")
                yield from self._within(scanner) if self.source.records else self._streamed(scanner)

    def only_object(self) -> dict[str, Any] | None:
        """The first file's content, if that is one object."""
        file = find_files(self.request)[0]
        with file.text(self.source.encoding) as stream:
            return _Scanner(stream, file.origin, self.source.encoding).only_object()

    def _rows(self, origin: str, objects: list[dict[str, Any]], lines: pa.Array) -> Rows:
        return from_objects(
            self.source, origin, objects, lines, keeps_nested=self.request.keeps_nested, wanted=self.request.columns
        )

    def _within(self, scanner: _Scanner) -> Iterator[Rows]:
        first = 1
        for document in chain.from_iterable(values for _, values in scanner.runs(whole=True)):
            objects = rows_at(document, self.source.records, scanner.origin)
            for start in range(0, len(objects), BATCH_ROWS):
                part = objects[start : start + BATCH_ROWS]
                yield self._rows(scanner.origin, part, numbered(first + start, len(part)))
            first += len(objects)
        yield self._rows(scanner.origin, [], numbered(first, 0))

    def _streamed(self, scanner: _Scanner) -> Iterator[Rows]:
        lines: list[int] = []
        values: list[Any] = []
        blocks = scanner.blocks
        for more_lines, more_values in scanner.runs():
            if isinstance(more_values, pa.Table):
                yield from self._batches(scanner.origin, lines, values) if lines else ()
                yield from _table_batches(scanner.origin, more_lines, more_values)
                lines, values = [], []
                continue
            lines += more_lines
            values += more_values
            if scanner.blocks != blocks or len(lines) >= BATCH_ROWS:
                yield from self._batches(scanner.origin, lines, values)
                lines, values, blocks = [], [], scanner.blocks
        yield from self._batches(scanner.origin, lines, values)

    def _batches(self, origin: str, lines: list[int], values: list[Any]) -> Iterator[Rows]:
        for start in range(0, len(lines) or 1, BATCH_ROWS):
            places, objects = lines[start : start + BATCH_ROWS], values[start : start + BATCH_ROWS]
            fits = list(map(isinstance, objects, repeat(dict)))
            kept = pa.array(list(compress(places, fits)), pa.int64())
            rows = self._rows(origin, list(compress(objects, fits)), kept)
            rows.invalid.extend(
                value if isinstance(value, InvalidRow) else InvalidRow(line, [_NO_OBJECT], {"json": value})
                for line, value, fit in zip(places, objects, fits, strict=True)
                if not fit
            )
            yield rows


class _Scanner:
    """Finds JSON values in a window that slides over a file."""

    def __init__(self, stream: TextIO, origin: str, encoding: str | None, parse: _Parse = parse_fast) -> None:
        self.stream, self.origin, self.encoding, self.parse = stream, origin, encoding, parse
        self.text, self.at, self.line, self.blocks = "", 0, 1, 0
        self._more()
        self.text = self.text.removeprefix("\ufeff")

    def runs(self, *, whole: bool = False) -> Iterator[_Run]:
        """Yield the items of an array, or else consecutive values. `whole` keeps an array as one value."""
        if self._next() == "[" and not whole:
            yield from self._items()
            return
        while self._next():
            line = self.line
            yield [line], [self._value(MOST_DOCUMENT_BYTES if whole else MOST_RECORD_CHARACTERS)]
            if self.line == line and not whole:  # This is JSON Lines, where a broken line is one bad row.
                yield from self._lines()

    def only_object(self) -> dict[str, Any] | None:
        """The text's content, if that is one object. Otherwise None, after reading at most the first value."""
        value = self._value(MOST_DOCUMENT_BYTES) if self._next() == "{" else None
        return None if self._next() else value

    def _items(self) -> Iterator[_Run]:
        self.at, tried = self.at + 1, 0
        while (mark := self._next()) != "]":
            yield [self.line], [self._value(MOST_RECORD_CHARACTERS)]
            if tried < self.blocks:
                tried = self.blocks
                yield self._whole_objects()
            if (mark := self._next()) not in (",", "]"):
                raise self._error(f"the array has {mark!r} where a comma belongs." if mark else "the array has no end.")
            self.at += mark == ","
        self.at += 1
        if self._next():
            raise self._error("more follows the array. A file is one array, or one object on each line.")

    def _whole_objects(self) -> _Run:
        """The fast path: parse all the whole objects in the window, if the same text separates them.

        A cut within an object leaves parts that do not parse. The window is then read value by value.
        """
        if not (comma := _COMMA.match(self.text, self.at)):
            return [], []
        *insides, rest = self.text[comma.end() :].split("}" + comma[0])
        if not (objects := self.parse([f"{{{inside}}}" for inside in insides])):
            return [], []
        first, between = self.line, count_lines(comma[0])
        self._move(len(self.text) - len(rest) - len(comma[0]))
        is_flat = self.line - first == between * len(objects)  # No object has a line break in it.
        steps = [between] * len(objects) if is_flat else [count_lines(inside) + between for inside in insides]
        return list(accumulate(steps[:-1], initial=first + between)), objects

    def _next(self) -> str:
        """Skip white space, and give the next character, or '' at the end."""
        while (mark := self.text[self.at : self.at + 1]) in " \t\r\n":
            if mark:
                self._move(_SPACE.match(self.text, self.at).end())  # type: ignore[union-attr]
            elif not self._more():
                break
        return mark

    def _value(self, most: int) -> Any:
        while True:
            try:
                value, end = DECODER.raw_decode(self.text, self.at)
            except JSON_ERRORS as error:
                position = getattr(error, "pos", None)
                # A value that the window cuts off fails near the window's end, unless it is a string.
                is_cut = position is not None and (position > len(self.text) - 20 or "Unterminated" in str(error))
                if is_cut and self._more(most):
                    continue
                self._move(position or self.at)
                raise self._error(f"this {describe_json_error(error)}") from None
            if end < len(self.text) or not self._more(most):
                self._move(end)
                return value

    def _lines(self) -> Iterator[_Run]:
        while True:
            *lines, rest = self.text[self.at :].replace("\r\n", "\n").replace("\r", "\n").split("\n")
            first, self.line, self.at = self.line, self.line + len(lines), len(self.text) - len(rest)
            yield _decoded(lines, first, self.parse)
            if not self._more():
                self.at = len(self.text)
                yield _decoded([rest], self.line, self.parse)
                return

    def _move(self, to: int) -> None:
        self.line += count_lines(self.text[self.at : to])
        self.at = to

    def _more(self, most: int = MOST_RECORD_CHARACTERS) -> bool:
        """Read more text, if there is any. The window doubles, so that a long value is reparsed seldom."""
        held = len(self.text) - self.at
        if held > most:
            raise self._error(f"a value has over {most:,} characters. Write an array of rows, or one on each line.")
        more = self.stream.read(min(max(BLOCK_CHARACTERS, held), most + 1 - held))
        more += self.stream.read(1) if more.endswith("\r") else ""
        if more:
            self.text, self.at, self.blocks = self.text[self.at :] + more, 0, self.blocks + 1
            utf8(self.text, self.origin, self.line, self.encoding)
        return bool(more)

    def _error(self, cause: str) -> GraphEtlError:
        return GraphEtlError(f"{self.origin}:{self.line}: {cause}")


def _table_batches(origin: str, lines: list[int], table: pa.Table) -> Iterator[Rows]:
    for start in range(0, len(lines), BATCH_ROWS):
        yield Rows(origin, table.slice(start, BATCH_ROWS), pa.array(lines[start : start + BATCH_ROWS], pa.int64()))


def _decoded(lines: list[str], first: int, parse: _Parse) -> _Run:
    texts = list(map(str.strip, lines))
    numbers, texts = list(compress(count(first), texts)), list(filter(None, texts))
    return numbers, parse(texts) or list(map(_line_value, numbers, texts, strict=True))


def _line_value(line: int, text: str) -> Any:
    try:
        return DECODER.decode(text)
    except JSON_ERRORS as error:
        return InvalidRow(line, [RowFault("malformed_row", f"this line {describe_json_error(error)}")], {"json": text})
