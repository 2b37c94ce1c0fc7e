"""JSON Lines and JSON arrays, streamed, each row with its line."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, TextIO

import pyarrow as pa

from graph_etl.errors import GraphEtlError
from graph_etl.sources.files import count_lines, find_files, utf8
from graph_etl.sources.json_values import DECODER, FAILURES, complaint, rows_at
from graph_etl.sources.limits import BATCH_ROWS, MOST_DOCUMENT_BYTES, MOST_RECORD_CHARACTERS
from graph_etl.sources.reader import Reader, Refusal, Rows, numbered
from graph_etl.sources.records import from_objects

BLOCK_CHARACTERS = 2**20
_SPACE = re.compile(r"[ \t\r\n]*")
_COMMA = re.compile(r"[ \t\r\n]*,[ \t\r\n]*(?=\{)")


class JsonReader(Reader):
    """The `json` source."""

    has_header = False

    def header(self) -> None:
        with find_files(self.request)[0].open():
            return None

    def read(self) -> Iterator[Rows]:
        self.has_lines = not self.source.records
        for file in find_files(self.request):
            with file.text(self.source.encoding) as stream:
                scanner = _Scanner(stream, file.origin, self.source.encoding)
                if not scanner.text.strip() and not re.search(r"(?i)\.(jsonl|ndjson)\b", file.origin):
                    raise GraphEtlError(f"{file.origin} is empty. JSON with no rows is [], or an empty .jsonl file.")
                yield from self._within(scanner) if self.source.records else self._streamed(scanner)

    def _within(self, scanner: "_Scanner") -> Iterator[Rows]:
        first = 1
        for _, document in scanner.values(whole=True):
            objects = rows_at(document, self.source.records, scanner.origin)
            for start in range(0, len(objects), BATCH_ROWS):
                part = objects[start : start + BATCH_ROWS]
                yield from_objects(self.source, scanner.origin, part, numbered(first + start, len(part)))
            first += len(objects)
        yield from_objects(self.source, scanner.origin, [], numbered(first, 0))

    def _streamed(self, scanner: "_Scanner") -> Iterator[Rows]:
        objects: list[dict[str, Any]] = []
        lines: list[int] = []
        refused: list[Refusal] = []

        def batch() -> Rows:
            rows = from_objects(self.source, scanner.origin, objects, pa.array(lines, pa.int64()))
            rows.refused.extend(refused)
            del objects[:], lines[:], refused[:]
            return rows

        blocks = scanner.blocks
        for line, value in scanner.values():
            if type(value) is dict:
                objects.append(value)
                lines.append(line)
            else:
                stray = Refusal(line, "this is not a JSON object.", {"json": value})
                refused.append(value if isinstance(value, Refusal) else stray)
            if scanner.blocks != blocks or len(lines) + len(refused) == BATCH_ROWS:
                blocks = scanner.blocks
                yield batch()
        yield batch()


class _Scanner:
    """Hands the standard decoder one value at a time, from a window that moves over the file."""

    def __init__(self, stream: TextIO, origin: str, encoding: str | None) -> None:
        self.stream, self.origin, self.encoding = stream, origin, encoding
        self.text, self.at, self.line, self.blocks = "", 0, 1, 0
        self._more()
        self.text = self.text.removeprefix("\ufeff")

    def values(self, *, whole: bool = False) -> Iterator[tuple[int, Any]]:
        """The items of an array, or else the values that follow each other. `whole` keeps an array as one."""
        if not self._next():
            return
        if self._next() == "[" and not whole:
            yield from self._items()
            return
        while self._next():
            line = self.line
            yield line, self._value(MOST_DOCUMENT_BYTES if whole else MOST_RECORD_CHARACTERS)
            if self.line == line and not whole:  # This is JSON Lines, where a broken line is one bad row.
                yield from self._lines()

    def _items(self) -> Iterator[tuple[int, Any]]:
        self.at += 1
        while (mark := self._next()) != "]":
            yield self.line, self._value(MOST_RECORD_CHARACTERS)
            yield from self._whole_objects()
            if (mark := self._next()) not in (",", "]"):
                raise self._error(f"the array has {mark!r} where a comma belongs." if mark else "the array has no end.")
            self.at += mark == ","
        self.at += 1
        if self._next():
            raise self._error("more follows the array. A file is one array, or one object on each line.")

    def _whole_objects(self) -> Iterator[tuple[int, Any]]:
        """The usual case, in fewer steps: the objects after commas that lie whole within the window."""
        text, at, counted, line = self.text, self.at, self.at, self.line
        has_returns = "\r" in text
        with suppress(*FAILURES):  # The careful path meets that object again.
            while comma := _COMMA.match(text, at):
                value, end = DECODER.raw_decode(text, start := comma.end())
                line += count_lines(text[counted:start]) if has_returns else text.count("\n", counted, start)
                at, counted = end, start
                yield line, value
        self._move(at)

    def _next(self) -> str:
        """Pass over white space, and give the character after it."""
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
            except FAILURES as error:
                position = getattr(error, "pos", None)
                # What the window's end cut off fails near that end, unless it is a string.
                is_cut = position is not None and (position > len(self.text) - 20 or "Unterminated" in str(error))
                if is_cut and self._more(most):
                    continue
                self._move(position or self.at)
                raise self._error(f"this {complaint(error)}") from None
            if end < len(self.text) or not self._more(most):
                self._move(end)
                return value

    def _lines(self) -> Iterator[tuple[int, Any]]:
        while True:
            *lines, rest = self.text[self.at :].replace("\r\n", "\n").replace("\r", "\n").split("\n")
            first, self.line, self.at = self.line, self.line + len(lines), len(self.text) - len(rest)
            yield from _decoded(lines, first)
            if not self._more():
                self.at = len(self.text)
                yield from _decoded([rest], self.line)
                return

    def _move(self, to: int) -> None:
        self.line += count_lines(self.text[self.at : to])
        self.at = to

    def _more(self, most: int = MOST_RECORD_CHARACTERS) -> bool:
        """Read on. The window doubles, so that a long value is not parsed over and over."""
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


def _decoded(lines: list[str], first: int) -> Iterator[tuple[int, Any]]:
    for line, text in enumerate(map(str.strip, lines), first):
        try:
            if text:
                value, end = DECODER.raw_decode(text)
                yield line, value if end == len(text) else DECODER.decode(text)
        except FAILURES as error:
            yield line, Refusal(line, f"this line {complaint(error)}", {"json": text})
