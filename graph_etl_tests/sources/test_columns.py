"""Types, spellings and rules of single columns."""

import datetime as dt
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graph_etl.model.parse import load_model
from graph_etl.sources.reader import Request
from graph_etl.sources.typed import TypedSource
from graph_etl.values.convert import Converter, stored_type
from graph_etl.values.temporals import duration_text
from graph_etl.values.types import ValueType
from graph_etl_tests.sources.reading import read_file, save_model

INVALID = object()
BERLIN = {"type": "datetime", "timezone": "Europe/Berlin"}
CASES = [
    ("integer", {"001": 1, "+5": 5, "2.0": 2, "1 000": 1000, "12.5": INVALID, "1E+15": INVALID, "0x10": INVALID}),
    ("integer", {str(2**63 - 1): 2**63 - 1, str(2**63): INVALID}),
    ("float", {".5": 0.5, "1e3": 1000.0, "1,234.5": 1234.5, "1e999": INVALID, "$5": INVALID}),
    ("boolean", {"YES": True, "f": False, "0": False, "2": INVALID}),
    ("date", {"2024/4/3": "2024-04-03", "3 Apr 2024": "2024-04-03", "April 3rd, 2024": "2024-04-03"}),
    ("date", {"2024-04-03 00:00:00.000": "2024-04-03", "2024-04-03 10:00": INVALID, "01/02/03": INVALID}),
    ({"type": "date", "format": "%d.%m.%y", "first_year": 2000}, {"01.02.03": "2003-02-01", "2003-02-01": INVALID}),
    ({"type": "date", "format": "excel_days"}, {"45291": "2023-12-31", "5": INVALID}),
    ({"type": "datetime", "format": "epoch_millis"}, {"-1": "1969-12-31T23:59:59.999Z", "x": INVALID}),
    ("time", {"2:30 pm": "14:30:00", "12:00 AM": "00:00:00", "24:00": INVALID}),
    ("datetime", {"2024-07-01T08:00Z": "2024-07-01T08:00:00Z", "2024-07-01 10:00+0200": "2024-07-01T10:00:00+02:00"}),
    (BERLIN, {"2024-07-01 10:00": "2024-07-01T10:00:00+02:00", "2024-10-27 02:30": INVALID}),
    ("duration", {"100:00:00": "PT100H", "p1w": "P7D", "1:30": INVALID}),
    ("point", {"52.5, 13.4": [4326, 13.4, 52.5], "95, 0": INVALID}),
    ("bytes", {"0x00ff": b"\0\xff", "zz": INVALID}),
    ({"type": "list", "separator": "/", "of": "integer"}, {"1/ 2//": [1, 2], "1/x": INVALID}),
    ("list", {'["x;y", "p,q"]': ["x;y", "p,q"], "x": INVALID}),
    ({"trim": True, "case": "upper", "one_of": ["A"]}, {" a ": "A", " ": None, "b": INVALID}),
    ({"required": True, "pattern": "[a-z]+"}, {"ab": "ab", "ab1": INVALID, "": INVALID}),
    ({"type": "integer", "min": 0, "max": 9.5}, {"0": 0, "9": 9, "10": INVALID, "-1": INVALID}),
    ({"type": "date", "min": "2024-01-01"}, {"2024-01-01": "2024-01-01", "2023-12-31": INVALID}),
]


@pytest.mark.parametrize(("column", "values"), CASES)
def test_spellings_and_rules(column, values):
    content = "id\tv\n" + "".join(f"{number}\t{text}\n" for number, text in enumerate(values))
    found = read_file(content, columns={"id": "integer", "v": column})
    by_id = {row["id"]: row["v"] for row in found.rows}
    assert {text: by_id.get(number, INVALID) for number, text in enumerate(values)} == values


def test_a_point_from_two_columns():
    found = read_file(
        "id,y,x\n1,2,3\n2,,\n3,4,\n", columns={"at": {"type": "point", "latitude": "y", "longitude": "x"}}
    )
    assert (found.column("at"), list(found.invalid)) == ([[4326, 3, 2], None], [4])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2024-03-01T10:00:00+19:00", "has an offset that no zone has"),
        ("2024-03-01T10:00:00.1234567891", "has over nine decimals"),
        ("2024-03-01T10:00:00[Europe/Berlin]", "has a zone's name and no offset"),
        ("2024-03-01T10:00:60", "has no valid time of day"),
        ("0000-01-01T10:00:00", "is not a day in the years 1 to 9999"),
    ],
)
def test_a_bad_datetime_is_told_its_own_fault(text, cause):
    values, faults = Converter("datetime").convert(pa.array(["0001-01-01T00:00:00", text]))
    assert (values.to_pylist(), cause in faults[1]) == (["0001-01-01T00:00:00", None], True)


def shaped(pattern):
    return st.from_regex(pattern.replace(r"\d", "[0-9]"), fullmatch=True)


DAY = r"(0000|0001|1900|2024|9999)-(00|02|12|13)-(00|01|29|31)"
CLOCK = r"(00|09|23|24):(00|59|60)(:(00|59|60)(\.[0159]{1,10})?)?(Z|[+-](00|05|17|18|19)(:?(00|30|60))?)?"
NUMBER = shaped(r"[+-]?(0x)?\d{0,20}(\.0{0,4}\d{0,18}0{0,4})?([eE][+-]?\d{1,3})?|nan|-?inf|1_0| 1")
NEARLY_TIDY = {
    "integer": NUMBER | shaped(r"-?\d{1,19}"),
    "float": NUMBER,
    "decimal": NUMBER | shaped(r"-?\d{1,9}\.\d{1,9}0{0,9}"),
    "date": shaped(DAY),
    "time": shaped(CLOCK),
    "datetime": shaped(f"{DAY}[T ]{CLOCK}") | shaped(f"2024-02-29[T ]{CLOCK}"),
}


@pytest.mark.parametrize("name", NEARLY_TIDY)
def test_reading_a_column_at_once_agrees_with_reading_each_value(name):
    one, whole = Converter(name)._parsers()
    taken = []

    @settings(max_examples=300)
    @given(NEARLY_TIDY[name])
    def check(text):
        values = None
        with suppress(pa.ArrowInvalid):
            values = whole(pa.array([text, None]))
        if values is not None:
            taken.append(text)
            assert repr(values.to_pylist()) == repr([one(text), None])

    check()
    assert len(set(taken)) > 5


ZONES = st.integers(-18 * 4, 18 * 4).map(lambda quarters: dt.timezone(dt.timedelta(minutes=15 * quarters)))
NANOS = st.sampled_from([0, 1, 1000, 120_000_000, 999_999_999, 500_000_000])
SMALL = st.integers(-30, 30)


def with_nanos(moments):
    def text(moment, nanos):
        return moment.replace(microsecond=1).isoformat().replace(".000001", f".{nanos:09}")

    return st.builds(text, moments, NANOS)


NAMED = ["2024-07-01T10:00+02:00[Europe/Berlin]", "2050-07-01T10:00Z[UTC]", "2024-01-01T10:00Z[Europe/London]"]
TEMPORALS = {
    "date": st.dates().map(str),
    "local_time": with_nanos(st.times()),
    "zoned_time": with_nanos(st.times(timezones=ZONES)),
    "local_datetime": with_nanos(st.datetimes()),
    "zoned_datetime": with_nanos(st.datetimes(timezones=ZONES)) | st.sampled_from(NAMED),
    "duration": st.builds(
        lambda months, days, seconds, nanos: duration_text(months, days, seconds * 10**9 + nanos),
        SMALL,
        SMALL,
        st.sampled_from([0, -1, 59, 60, -60, -61, 3600, -3600, -3601]) | st.integers(-(10**6), 10**6),
        NANOS,
    ),
}


@pytest.mark.parametrize("scalar", TEMPORALS)
def test_our_text_is_the_servers_so_that_a_reload_rewrites_nothing(graph, scalar):
    kind, texts = ValueType(scalar), []

    @settings(max_examples=300)
    @given(TEMPORALS[scalar])
    def gather(text):
        texts.append(text)

    gather()
    name = scalar.rpartition("_")[2]
    ours, faults = Converter(name).convert(pa.array(texts, stored_type(name).arrow))
    assert not faults
    rows = graph.rows(f"UNWIND $texts AS text RETURN toString({kind.encode('text')})", texts=ours.to_pylist())
    assert [(text, row[0]) for text, row in zip(ours.to_pylist(), rows, strict=True) if text != row[0]] == []


def test_a_fault_has_a_code_and_a_column_even_where_one_name_starts_another():
    Path("t.csv").write_text("id,n,n 'x'\n1,x,y\n2,3\n")
    source = {"csv": "t.csv", "columns": {"n": "integer", "n 'x'": "date"}}
    batches = TypedSource(Request.of(load_model(save_model(source)), "s")).batches()
    invalid = [row for batch in batches for row in batch.invalid.values()]
    assert {row.line: [(fault.code, fault.column) for fault in row.faults] for row in invalid} == {
        2: [("bad_value", "n"), ("bad_value", "n 'x'")],
        3: [("short_row", None)],
    }
