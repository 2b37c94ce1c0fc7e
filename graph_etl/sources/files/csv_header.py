"""Finds a CSV file's dialect and header from its first records."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from graph_etl.model.sources import Source
from graph_etl.sources.files.csv_dialect import Dialect
from graph_etl.sources.files.csv_escapes import unmasked
from graph_etl.sources.files.layout import SEARCHED_RECORDS, Layout, Record, best_header, check_titles, usual_width
from graph_etl.sources.headers import column_names
from graph_etl.sources.limits import check_columns
from graph_etl.sources.reader import EmptyFile, UnclearLayout

_LINE = re.compile(r"[^\r\n]*+(?:\r\n|\r|\n)")


@dataclass(frozen=True)
class CsvHeader:
    """How to read a file's rows. `width` is their number of fields, which separators at their end add to."""

    layout: Layout
    dialect: Dialect
    width: int


def find_header(text: str, separators: str, source: Source, wanted: Sequence[str], origin: str) -> CsvHeader:
    """Choose among the separators, and find the header in the text that follows the skipped lines."""
    tops = {dialect: _top(text, dialect, source) for dialect in (_dialect(each, source) for each in separators)}
    if source.header:
        dialect = max(tops, key=lambda each: _likeness(tops[each], len(source.header or ())))
        top = tops[dialect]
        layout, is_spaced = Layout.given(origin, source.header, top, source.skip), all(row.is_spaced for row in top)
    else:
        candidates = {dialect: best_header(top, wanted) for dialect, top in tops.items() if top}
        if not candidates:
            raise EmptyFile(f"{origin} is empty. It needs at least a header.")

        def rank(dialect: Dialect) -> tuple[int, bool, int, int]:
            best, top = candidates[dialect], tops[dialect]
            header = top[best.position]
            return (
                best.found,
                best.fits and max(len(header.fields), usual_width(top)) > 1,
                -header.line,
                len(header.fields),
            )

        dialect = max(candidates, key=rank)
        top, best = tops[dialect], candidates[dialect]
        check_columns(len(top[best.position].fields), origin)
        layout, is_spaced = Layout.found(origin, top, best.position), top[best.position].is_spaced
        if best.found or not wanted:  # Otherwise the missing columns are the better message.
            check_titles(origin, top, best.position)
            _check_every_field_has_a_name(layout, top[best.position].line, dialect)
    return CsvHeader(layout, replace(dialect, is_spaced=is_spaced), _row_width(layout))


def _dialect(separator: str, source: Source) -> Dialect:
    is_text_format = source.escape == "all" and separator == "\t" and not source.given("quote")
    return Dialect(separator, "" if is_text_format else source.quote)


def _top(text: str, dialect: Dialect, source: Source) -> list[Record]:
    """The first records that are not blank."""
    separator, lines, top, end = dialect.separator, list[str](), [], 0
    kept = (lines.append(match[0]) or match[0] for match in _LINE.finditer(text))  # type: ignore[func-returns-value]
    with replace(dialect, is_spaced=separator != " ").records(kept) as records:
        for parsed in islice(records, SEARCHED_RECORDS):
            fields = [field or "" for field in parsed]
            if any(map(str.strip, fields)):
                line = lines[end]
                is_spaced = len(fields) > 1 and 0 < line.count(separator) == line.count(f"{separator} ")
                fields = fields if source.escape == "none" else list(map(unmasked, fields))
                top.append(Record(source.skip + end + 1, source.skip + len(lines), fields, is_spaced))
            end = len(lines)
    return top


def _likeness(top: Sequence[Record], columns: int) -> tuple[bool, bool]:
    """How well a separator suits a file without a header: it gives that many fields, or at least splits the rows."""
    return usual_width(top) == columns, columns > 1 and usual_width(top) > 1


def _row_width(layout: Layout) -> int:
    """The header's width, or the rows' own if they end with separators. In only some rows, those show a shifted one."""
    rows, named = layout.first_rows, len(layout.header)
    width = usual_width(rows)
    is_padding = not any(text.strip() for row in rows if len(row.fields) == width for text in row.fields[named:])
    exact = sum(len(row.fields) == named and row.fields != layout.header for row in rows)
    return width if width > named and is_padding and exact * 10 <= len(rows) else named


def _check_every_field_has_a_name(layout: Layout, header_line: int, dialect: Dialect) -> None:
    rows, named = layout.first_rows, len(layout.header)
    is_telling = len(rows) > 1 or any(row.fields[0] == "1" for row in rows)
    if named == 1 and dialect.separator == ",":  # In a single column, commas are more often part of the values.
        is_telling = is_telling and all(row.fields[0] == str(number) for number, row in enumerate(rows, 1))
    if is_telling and all(len(row.fields) == named + 1 for row in rows) and _row_width(layout) == named:
        names = column_names(["", *layout.header])
        raise UnclearLayout(
            f"{layout.origin}:{header_line}: the header has {named} names, and the rows have {named + 1} fields.",
            f"If the first field is a row's name, as R writes it, set `skip: {layout.end}` and "
            f"`header: [{', '.join(names)}]`. If a value holds the separator, quote it.",
            skip=layout.end,
            header=names,
        )
