r"""Reads backslash escapes in CSV text, and detects a file that has them.

Before parsing, each escape becomes a backslash and three octal digits, which no parser takes for a quote, a separator
or a line break. After parsing, those digits become the character.

>>> unmasked(masked(r'a \"b\" C:\temp', "quotes", '"')), unmasked(masked(r"a\tb\\n", "all", ""))
('a "b" C:\\temp', 'a\tb\\n')
"""

import re
from dataclasses import dataclass

import pyarrow as pa

from graph_etl.sources.files.csv_dialect import Block
from graph_etl.sources.files.paths import count_lines
from graph_etl.sources.reader import UnclearLayout
from graph_etl.values.convert import map_distinct
from graph_etl.values.numbers import holds_any

NULL = "\\N"
_CONTROLS = dict(zip("0bfnrtvZ", "\0\b\f\n\r\t\v\x1a", strict=True))
_NULL_FIELD = re.compile(r"(?<![^\t\r\n])\\N(?=[\t\r\n])")
# Two backslashes that start a field may be a network path, unless they are doubled again or start bytes.
_ESCAPED_BACKSLASH = re.compile(r'\\\\(?:(?<=[^\t\r\n"]\\\\)|\\\\|x[0-9a-f]{2})')
_ESCAPED_CONTROL = re.compile(r"\\[nrt]")


def masked(text: str, escape: str, quote: str) -> str:
    """Replace each escape of a source's `escape` style with its octal form."""

    def mask(match: re.Match[str]) -> str:
        character = _CONTROLS.get(match[1], match[1]) or "\\"
        return NULL if character == "N" else f"\\{ord(character):03o}" if character.isascii() else character

    return re.sub(r"(?s)\\(.?)" if escape == "all" else rf"\\([\\{re.escape(quote)}]?)", mask, text)


def unmasked(field: str) -> str:
    """A parsed field with the characters that its escapes stand for."""
    return re.sub(r"\\(?:([0-7]{3})|N)", lambda match: chr(int(match[1], 8)) if match[1] else "N", field)


def unmasked_column(fields: pa.Array) -> pa.Array:
    r"""`unmasked` for a whole column, in which \N is a missing value."""
    if not holds_any(fields, b"\\"):
        return fields
    return map_distinct(fields, lambda field: None if field == NULL else unmasked(field), pa.string()).values


@dataclass
class EscapeEvidence:
    """What the backslashes of a tab-separated file show. One that is no escape shows that all are text."""

    is_refuted: bool = False
    has_null: bool = False
    backslash_line: int | None = None
    control_line: int | None = None

    def weigh(self, block: Block) -> Block:
        """Note what a block shows, and give it back."""
        if not self.is_refuted and "\\" in block.text:
            text, nulls = _NULL_FIELD.subn("", block.text)
            self.has_null |= nulls > 0
            self.is_refuted = bool(re.search(r"\\[^bfnrtv]", text.replace("\\\\", "")))
            self.backslash_line = self.backslash_line or _line_of(_ESCAPED_BACKSLASH, text, block.first_line)
            self.control_line = self.control_line or _line_of(_ESCAPED_CONTROL, text, block.first_line)
        return block

    def check(self, origin: str) -> None:
        """Raise if the whole file looks like a database's text format."""
        if not self.is_refuted and (line := self.backslash_line or (self.has_null and self.control_line)):
            raise UnclearLayout(
                f"{origin}:{line}: the backslashes look like escapes, as in PostgreSQL's and MySQL's text format.",
                "Set `escape: all` to read them so, or `escape: none` to keep them.",
                escape="all",
            )


def _line_of(pattern: re.Pattern[str], text: str, first_line: int) -> int | None:
    match = pattern.search(text)
    return first_line + count_lines(text[: match.start()]) if match else None
