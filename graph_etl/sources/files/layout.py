"""Tells a table's rows from its heading, in CSV files and workbooks alike.

The heading is the header, the titles above it, and a ruler or a row of units below it.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from graph_etl.errors import GraphEtlError
from graph_etl.sources.headers import fold_name, match_columns
from graph_etl.sources.limits import MOST_COLUMNS
from graph_etl.sources.reader import PassedOver, UnclearLayout

SEARCHED_RECORDS = 100
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,:/ T+-]*")  # Also a date or a time.
_MISSING_WORDS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "\\n"}
_YEAR = re.compile(r"(19|20)\d\d")
_OTHER_SEPARATOR = re.compile(r"[,;\t|]")
_CAPTION = re.compile(r"(#[ #]|```).*|.*:")
_RULER = re.compile(r"[-=_+:| ]+")
_BRACKETED_UNIT = re.compile(r"[\[(](?![-+$\d.]*\d[\d.]*[\])])[^\[\]()'\",]{1,20}[\])]")
_PLACEHOLDER = re.compile(r"[\[(](none|null|n/?a|blank|empty|unknown|missing|not set|deleted)[\])]", re.IGNORECASE)
_ONE_UNIT = (
    r"(?:[kcm\u00b5μnhM]?(?:m|g|s|l|L|Pa|W|Wh|V|Hz|J|bar|mol)(?:\^?-?[23]|[²³])?|mA|°[CF]?|deg ?[CF]?|K|%|h"
    r"|min|sec|ft|lbs?|mph|psi|rpm|pp[mb]|dB|pcs|[$€£]|USD|EUR|GBP)"
)
_UNIT = re.compile(rf"{_ONE_UNIT}(?:/{_ONE_UNIT})?|(?i:[ymd]{{2,4}}(?:[-./][ymd]{{2,4}}){{2}}|hh:mm(?::ss)?)")


class Record(NamedTuple):
    """One of the first records of a file that are not blank, with its first and last line."""

    line: int
    end: int
    fields: list[str]
    is_spaced: bool = False  # Whether a space follows each separator.

    @property
    def filled(self) -> list[str]:
        """The fields that hold something, trimmed."""
        return [text for text in map(str.strip, self.fields) if text]


class Candidate(NamedTuple):
    """A record as the header. Of two candidates, the greater is the likelier."""

    found: int  # How many of the wanted columns the record has.
    fits: bool  # Whether the record has the shape of a header above the records that follow.
    negated_position: int

    @property
    def position(self) -> int:
        """The record's position among the first records."""
        return -self.negated_position


@dataclass
class Layout:
    """One file's heading. `passed_over` has the first line of each kind that is not a row."""

    origin: str
    header: list[str]  # As written.
    end: int  # The last line above the rows.
    first_rows: Sequence[Record]
    heading: Sequence[Sequence[str]]  # The lines that come again where files were joined.
    passed_over: dict[str, PassedOver] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._sorted_header = sorted(_folded(self.header))
        # In a single column of words, the header's word may well be a value.
        can_tell = len(self.header) > 1 or self._has_numbers
        self._repeatable = set(map(_folded, self.heading)) if can_tell else set()

    @cached_property
    def _has_numbers(self) -> bool:
        return bool(_number_columns(self.first_rows))

    @classmethod
    def given(cls, origin: str, header: Sequence[str], top: Sequence[Record], skipped: int) -> Layout:
        """The layout of a file whose column names the model gives."""
        return cls(origin, list(header), skipped, top, [header])

    @classmethod
    def found(cls, origin: str, top: Sequence[Record], position: int) -> Layout:
        """The layout of a file whose header is at a position among its first records."""
        header, start = top[position], position + 1
        kinds = {"a title": top[0].line} if position else {}
        while start < len(top) and (kind := _kind_below_header(header, top[start], top[start + 1 :])):
            if kind in kinds:
                break
            kinds[kind], start = top[start].line, start + 1
        # Whatever else stands above, such as another table, may well equal a row.
        titles = [each for each in top[:position] if len(each.filled) == 1 and " " in each.filled[0]]
        heading = [each.fields for each in (*titles, *top[position:start])]
        layout = cls(origin, header.fields, top[start - 1].end, top[start:], heading)
        for kind, line in kinds.items():
            layout.pass_over(line, kind, may_be_row=kind != "a title")
        return layout

    @property
    def words(self) -> set[str]:
        """The spellings that a field of a repeated heading may have. Other rows need no closer look."""
        written = {text for fields in self.heading for text in fields} if self._repeatable else set()
        words = {form for text in written for form in (text, text.strip(), f" {text}", text.lower(), text.upper())}
        # Files that were joined end to end each bring their byte order mark.
        return words | {form for text in words for form in (f"\ufeff{text}", f'\ufeff"{text}"')}

    def is_repeat(self, line: int, fields: Iterable[object]) -> bool:
        """Whether a row repeats a line of the heading, as where files were joined. Notes that it is passed over."""
        folded = _folded("" if value is None else str(value) for value in fields)
        if folded in self._repeatable:
            self.pass_over(line, "a repeat of the header", may_be_row=True)
            return True
        is_telling = len(folded) > 2 or self._has_numbers  # Two words could be names, as in a list of pairs.
        if is_telling and self._repeatable and sorted(folded) == self._sorted_header:
            raise GraphEtlError(
                f"{self.origin}:{line}: the header is repeated with its columns in another order, so the rows below "
                "would be misread. Split the file here, and read the parts with a glob."
            )
        return False

    def pass_over(self, line: int, kind: str, *, may_be_row: bool = False) -> None:
        """Note that a line is not read as a row."""
        sentence = f"{self.origin}:{line} is {kind}, and is not read as a row."
        self.passed_over.setdefault(kind, PassedOver(sentence, may_be_row))


def best_header(top: Sequence[Record], wanted: Sequence[str]) -> Candidate:
    """The first record that holds most of the wanted columns. Among equals, one shaped like a header wins."""
    width = usual_width(top)
    most_filled = min(width, max(len(record.filled) for record in top))
    candidates = []
    for position, record in enumerate(top):
        found = len(match_columns(record.fields[: MOST_COLUMNS + 1], wanted))
        fits = _is_filled(record, most_filled) and _fits(top, position, width)
        candidates.append(Candidate(found, fits, -position))
        if fits and found == len(wanted):  # No later record can be better.
            break
    return max(candidates)


def check_titles(origin: str, top: Sequence[Record], position: int) -> None:
    """Raise if what stands right above the header could be rows, as in a file that was sorted with its header."""
    header, below = top[position], top[position + 1 :]
    spacing = below[0].line - header.end if below else 1  # Some writers put a blank line after every row.
    start = position
    while start and top[start].line - top[start - 1].end <= spacing:
        start -= 1
    numbers = _number_columns(below) if start < position else set()
    if rows := [record for record in top[start:position] if _is_like_a_row(record, header, below, numbers)]:
        raise UnclearLayout(
            f"{origin}:{rows[0].line}: this looks like a row, but stands above the header on line {header.line}.",
            f"If it is a row, move the header to the top, or give the names under `header`. If not, set "
            f"`skip: {header.line - 1}`.",
            skip=header.line - 1,
        )


def usual_width(records: Iterable[Record]) -> int:
    """The most common number of fields."""
    widths = Counter(len(record.fields) for record in records)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _is_filled(record: Record, most_filled: int) -> bool:
    """A title fills few fields. pandas and R leave the first name empty, for their index."""
    has_index = not record.fields[0].strip() and bool(record.fields[1].strip())
    return (len(record.filled) + has_index) * 2 > min(most_filled, len(record.fields))


def _fits(top: Sequence[Record], position: int, width: int) -> bool:
    """Whether a record's number of fields suits the header of a table whose rows mostly have `width`."""
    record, below = top[position], top[position + 1 :]
    if not below:
        return len(record.fields) == width
    first, is_apart = below[0], below[0].line > record.end + 1
    if len(record.fields) == width:
        return not (is_apart and _is_caption(record, first)) and not _is_above_a_header(record, below)
    if _is_caption(record, first):
        return False
    if len(record.fields) == 1 and not is_apart and _are_single_values(below):
        return True
    if len(record.fields) > width:  # The rows leave out their last, empty fields.
        return any(len(row.fields) == len(record.fields) for row in below) or (width > 1 and not is_apart)
    if len(record.fields) > 1 and not any(text.strip() for row in below for text in row.fields[len(record.fields) :]):
        return True  # Each row ends with a separator.
    # R's write.table has no name for the row names.
    has_values = first.fields[0] == "1" or (width > 2 and any(map(_NUMBER.fullmatch, first.fields)))
    return len(record.fields) + 1 == width and has_values and not is_apart


def _is_above_a_header(record: Record, below: Sequence[Record]) -> bool:
    """Whether a record starts comments, or padded titles with a blank line below, above a header over numbers."""
    titles = list(takewhile(lambda each: not each.fields[-1].strip() or _is_comment(each), [record, *below]))
    if not titles or len(titles) >= len(below):
        return False
    header, *rows = below[len(titles) - 1 :]
    is_apart = header.line - titles[-1].end > rows[0].line - header.end
    is_named = len(set(header.filled)) == len(header.fields) and not any(map(_NUMBER.fullmatch, header.filled))
    if not (is_apart or all(map(_is_comment, titles))) or not is_named or _kind_below_header(record, header, rows):
        return False
    numbers = _number_columns(rows)
    return bool(numbers) and all(_is_word(header, column) for column in numbers)


def _is_comment(record: Record) -> bool:
    return bool(_CAPTION.fullmatch(record.filled[0]))


def _are_single_values(rows: Sequence[Record]) -> bool:
    """Whether the separators in some rows are rather text, as in `Lee, Ann`, or decimal commas."""
    split = [row for row in rows if len(row.fields) > 1]
    if not split or any(_OTHER_SEPARATOR.search(text) for row in rows for text in row.fields):
        return False
    if all(row.is_spaced for row in split):
        return not _number_columns(rows)
    is_number = all(len(row.fields) == 2 and "".join(row.fields).lstrip("-").isdecimal() for row in split)
    return is_number and not all(map(_YEAR.fullmatch, split[0].fields))


def _is_caption(record: Record, row: Record) -> bool:
    """Whether a record reads like a sentence, a comment or a label, unlike a row of its table."""
    is_sentence = record.is_spaced and not row.is_spaced
    return is_sentence or _is_comment(record)


def _is_like_a_row(record: Record, header: Record, below: Sequence[Record], numbers: set[int]) -> bool:
    filled, row = record.filled, below[0] if below else header
    if len(record.fields) not in (len(header.fields), len(row.fields)) or _is_caption(record, row):
        return False
    if all(map(_RULER.fullmatch, filled)):
        return False
    if any(_is_word(record, column) for column in numbers):
        return False
    if len(header.filled) == 1:
        return " " not in filled[0] or any(" " in each.filled[0] for each in below)
    if len(filled) == 1:
        return " " not in filled[0] and any(len(each.filled) == 1 and " " not in each.filled[0] for each in below)
    fewest = min(len(each.filled) for each in (header, *below))
    return len(filled) >= fewest or len(filled) * 2 > len(header.filled)


def _kind_below_header(header: Record, record: Record, below: Sequence[Record]) -> str | None:
    """What a record right below the header is, if it is not a row."""
    filled = record.filled
    spans_the_table = len(record.fields) == 1 or len(filled) >= len(header.filled)
    # One or two dashes may mean missing, unless the names are as short, or Markdown's border starts the line.
    is_long = max(map(len, filled)) >= min(3 if record.fields[0] else 2, max(map(len, header.filled)))
    if spans_the_table and is_long and all(map(_RULER.fullmatch, filled)):
        return "a ruler"
    texts = {column: text.strip() for column, text in enumerate(record.fields) if text.strip()}
    bare = {column for column, text in texts.items() if not _BRACKETED_UNIT.fullmatch(text)}
    if len(header.fields) == 1 or not all(_UNIT.fullmatch(texts[column]) for column in bare):
        return None
    numbers = _number_columns([row for row in below if not all(map(_RULER.fullmatch, row.filled))][:10])
    units = {column for column, text in texts.items() if not _PLACEHOLDER.fullmatch(text)}
    return "a row of units" if bare <= numbers and units & numbers else None


def _number_columns(rows: Sequence[Record]) -> set[int]:
    """The positions of the columns that hold numbers and no words. A word in the last rows may be a total's."""
    rows = rows[: max(len(rows) // 2, 1)]
    columns = {column for row in rows for column, text in enumerate(row.fields) if _NUMBER.fullmatch(text.strip())}
    return {column for column in columns if not any(_is_word(row, column) for row in rows)}


def _is_word(record: Record, column: int) -> bool:
    text = record.fields[column].strip() if column < len(record.fields) else ""
    return text.lower() not in _MISSING_WORDS and not any(map(str.isdigit, text))


def _folded(fields: Iterable[str]) -> tuple[str, ...]:
    folded = [fold_name(text.lstrip("\ufeff").strip('" ')) for text in fields]
    while folded and not folded[-1]:
        folded.pop()
    return tuple(folded)
