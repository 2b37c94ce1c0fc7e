"""Random text gives the right value or a clear refusal, and nothing else."""

import datetime as dt
import json
import re
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from graph_etl.errors import GraphEtlError
from graph_etl.model.parse import model_from
from graph_etl.sources.files import json as json_files
from graph_etl.sources.json_values import DECODER, parse_fast
from graph_etl.sources.reader import Request, open_reader
from graph_etl.values.convert import Converter
from graph_etl.values.numbers import NumberParser
from graph_etl.values.temporals import TemporalParser, duration_text, parse_duration
from graph_etl_tests.sources.reading import read_file

EXAMPLES = 100
NOISE = [*"0129 .,:+-/_'eETZ[]\"\\\0é٣²−", "00", "12", "31", "60", "9" * 20, "9" * 5000, "nan", "inf", "\\ud800"]  # noqa: RUF001
MOMENTS = ["0001-01-01T00:00+01:00", "9999-12-31 23:59:59.999999999-18:00[UTC]", "April 25th, 2024 at 2:30 pm"]
CASES = {
    "integer": (Converter("integer"), ["-1 234", "9223372036854775807"]),
    "float": (Converter("float"), ["1,234.5e-3", "-inf"]),
    "comma": (Converter("float", number_parser=NumberParser(",")), ["1.234,5"]),
    "decimal": (Converter("decimal"), ["1,234.5", "0.1e5"]),
    "date": (Converter("date", TemporalParser(day_first=True)), ["25/04/2024", "20240425", "Thu, 25 Apr 2024"]),
    "time": (Converter("time"), ["14:30:05,25+02", "12 am"]),
    "datetime": (Converter("datetime", TemporalParser(timezone="Europe/Berlin")), [*MOMENTS, "0001-01-01"]),
    "pattern": (Converter("datetime", TemporalParser("%Y-%m-%d %z")), ["0001-01-01 +17:00:01", "2024-04-25 +2359"]),
    "epoch": (Converter("datetime", TemporalParser("epoch_seconds")), ["-62135596800", "1.5e9"]),
    "excel": (Converter("date", TemporalParser("excel_days")), ["45407,5", "2958465"]),
    "duration": (Converter("duration"), ["-P1Y2M3W4DT5H6M7.5S", "36:00:01.5"]),
    "point": (Converter("point"), ["(50.9, 6.9)"]),
    "bytes": (Converter("bytes"), ["0x00ff"]),
    "list": (Converter("list:string"), ['["a", 1.50, null]', '["\\ud800"]']),
}
# The reasons that we wrote, as against those of a library.
OURS = re.compile(r" (is (not|too|off|a longer|skipped|outside)|has |does not fit|would lose|could have|holds half)")


def damaged(texts, noise=NOISE):
    def edit(text, edits):
        for at, length, piece in edits:
            at %= len(text) + 1
            text = text[:at] + piece + text[at + length :]
        return text

    one = st.tuples(st.integers(0, 400), st.integers(0, 2), st.sampled_from(["", *noise]))
    return st.builds(edit, texts, st.lists(one, max_size=3))


@pytest.mark.parametrize("name", CASES)
def test_a_damaged_value_is_refused_in_our_words_or_reads_back_the_same(name):
    converter, samples = CASES[name]

    @settings(max_examples=EXAMPLES // 5)
    @given(st.lists(damaged(st.sampled_from(samples)), min_size=10, max_size=10))
    @example(samples)
    def check(texts):
        for text in texts:
            values, faults = converter.convert(pa.array([text]))
            assert all(map(OURS.search, faults.values())), faults
            if not faults and pa.types.is_string(values.type):
                assert Converter(converter.type).convert(values) == (values, {})

    check()


@settings(max_examples=EXAMPLES)
@given(st.integers(-(2**63), 2**63 - 1), st.integers(0, 6), st.sampled_from(["", ",", " ", "'", "\u202f"]))
def test_numbers_in_each_spelling(digits, scale, group):
    number, swapped = Decimal(digits).scaleb(-scale), str.maketrans(".,", ",.")
    whole, text = f"{digits:,}".replace(",", group), f"{number:,f}".replace(",", group)
    assert NumberParser().integer(whole) == NumberParser(",").integer(whole.translate(swapped)) == digits
    assert NumberParser().float(text) == NumberParser(",").float(text.translate(swapped)) == float(number)


@settings(max_examples=EXAMPLES)
@given(
    st.datetimes(dt.datetime(1000, 1, 1)),
    st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%Y%m%d", "%a, %d %b %Y", "%B %d, %Y"]),
    st.sampled_from(["T%H:%M:%S", " %I:%M:%S %p", "T%H%M%S", ", %H:%M:%S.000"]),
)
def test_datetimes_in_each_spelling(moment, day, time):
    calendar = TemporalParser(day_first=day.startswith("%d"))
    assert calendar.datetime(moment.strftime(day + time)) == moment.isoformat(timespec="seconds")
    assert calendar.date(moment.strftime(day)) == moment.date().isoformat()
    seconds = (moment - dt.datetime(1970, 1, 1)) // dt.timedelta(seconds=1)
    assert TemporalParser("epoch_seconds").datetime(str(seconds)) == moment.isoformat(timespec="seconds") + "Z"


@settings(max_examples=EXAMPLES)
@given(st.lists(st.integers(0, 10**6), min_size=5, max_size=5), st.integers(0, 10**9 - 1), st.sampled_from([1, -1]))
def test_durations_in_each_spelling(parts, nanoseconds, sign):
    (months, days, hours, minutes, seconds), mark = parts, "-" * (sign < 0)
    total = hours * 3600 + minutes * 60 + seconds
    time = sign * (total * 10**9 + nanoseconds)
    wanted = duration_text(sign * months, sign * days, time)
    assert parse_duration(f"{mark}P{months}M{days}DT{hours}H{minutes}M{seconds}.{nanoseconds:09}S") == wanted
    clock = f"{mark}{total // 3600}:{total // 60 % 60:02}:{total % 60:02},{nanoseconds:09}"
    assert parse_duration(clock) == duration_text(0, 0, time)


def test_a_moment_at_the_calendars_edge_still_meets_min():
    column = {"type": "datetime", "min": "2000-01-01"}
    assert list(read_file(f"id,at\n1,{MOMENTS[0]}\n", columns={"at": column}).invalid) == [2]


TRAPS = ["a", "b", '":', " :", "},{", "é😀", "\ud800", "10:30"]
SCALARS = st.sampled_from([None, True, 0, -0.0, 2**53 + 1, 2**70, 1e300, float("nan"), *TRAPS]) | st.floats()
KEYS = st.sampled_from(TRAPS[:5])
VALUES = SCALARS | st.lists(st.dictionaries(KEYS, SCALARS, max_size=2), max_size=2)
OBJECTS = st.dictionaries(KEYS, VALUES, max_size=3)
JSON_NOISE = [*'{}[],:"\\ \n\r-0e.', '"a":1,', '"a" :2,', '"\\u0061"\n:3,']


@settings(max_examples=3 * EXAMPLES)
@given(damaged(OBJECTS.map(json.dumps), JSON_NOISE))
@example('{"a": 1, "a" : 2}')
@example('{"a": [{"b": 1, "\\u0062": 2}], "c": "10:30"}')
@example('{"a": -0, "b": 1e999, "c": 0.1e1, "d": 18446744073709551617}')
def test_the_quick_json_parser_agrees_with_the_careful_one(text):
    if values := parse_fast([text]):
        assert repr(values) == repr([DECODER.decode(text)])


def test_ordinary_json_takes_the_quick_way():
    row = {"at": "2024-01-01T10:30", "url": "https://example.org", "n": 2**70, "more": [{"a": {"b": None}}]}
    assert parse_fast([json.dumps(row), json.dumps(row, indent=1)]) == [row, row]


def test_json_files_have_the_same_rows_and_lines_either_way(monkeypatch):
    model = model_from({"sources": {"s": {"json": "t.json"}}, "nodes": {"N": {"source": "s", "key": "a"}}}, "model")

    def outcome(parser):
        monkeypatch.setattr(json_files, "parse_fast", parser)
        try:
            return repr([(r.table.to_pylist(), r.lines.to_pylist(), r.invalid) for r in reader.read()])
        except GraphEtlError as error:
            return str(error)

    def written(objects, indent, between):
        text = between.join(json.dumps(each, indent=indent).replace("NaN", "null") for each in objects)
        return f"[{text}]" if "," in between else text

    reader = open_reader(Request.of(model, "s"))
    between = st.sampled_from([",", ",\n", "\r\n, ", "\n", "\r\n\r\n"])
    texts = st.builds(written, st.lists(OBJECTS, min_size=4, max_size=6), st.sampled_from([None, 1]), between)

    @settings(max_examples=EXAMPLES)
    @given(texts | damaged(texts, JSON_NOISE))
    def check(text):
        Path("t.json").write_bytes(text.encode())
        assert outcome(parse_fast) == outcome(lambda _: [])

    check()


def test_a_damaged_csv_file_is_read_or_refused():
    @settings(max_examples=EXAMPLES)
    @given(damaged(st.just('id,n,day\r\n1,"1,5",25/04/2024\r\n2,"a\n""b",\r\n'), [*'",;\r\n\0\ufeff ', "id"]))
    def check(text):
        with suppress(GraphEtlError):
            found = read_file(text, columns={"n": "float", "day": "date"})
            assert all(1 < line <= len(text.splitlines()) for line in (*found.invalid, *dict(found.places).values()))

    check()
