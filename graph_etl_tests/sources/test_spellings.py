"""Values whose text leaves something open: the decimal mark, a currency, the century, a zone, a list's items."""

import datetime as dt
import json

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graph_etl.model.parse import load_model
from graph_etl.sources.validate import validate_model
from graph_etl.values.convert import Converter
from graph_etl_tests.sources.reading import failure, read, read_file, save_model

MONEY, PERCENT = {"type": "float", "format": "money"}, {"type": "float", "format": "percent"}
NEW_YORK = {"type": "datetime", "timezone": "America/New_York"}
COMMAS, FLOATS = {"type": "list", "separator": ","}, {"type": "list", "separator": ";", "of": "float"}


def read_values(column, texts, **source):
    content = "id\tv\n" + "".join(f"{number}\t{text}\n" for number, text in enumerate(texts))
    return read_file(content, columns={"v": column}, quote="", **source)


@pytest.mark.parametrize(
    ("column", "values"),
    [
        (
            MONEY,
            {"$1,200.50": 1200.5, "($30.00)": -30, "$(5)": -5, "-$5": -5, "$-5": -5, "7.5-": -7.5, "$ -": 0, "3": 3},
        ),
        (MONEY, {"1.200,50 €": 1200.5, "-3 €": -3, "€ 1.200": 1200, "12,- €": 12}),
        (MONEY, {"CHF 1'200.50": 1200.5, "5 CHF": 5}),
        ({"type": "integer", "format": "money"}, {"¥1,200,000": 1200000, "(¥5)": -5}),
        (PERCENT, {"12%": 0.12, "-0.7 %": -0.007, "1,200.5%": 12.005, "0": 0}),
        (PERCENT, {"12,5 %": 0.125}),
        (FLOATS | {"format": "money"}, {"$1.50;($2)": [1.5, -2]}),
        (
            {"type": "date", "format": "%d-%m-%y", "first_year": 1950},
            {"16-07-68": "1968-07-16", "1-1-49": "2049-01-01"},
        ),
        ({"type": "date", "format": "%d %b", "first_year": 2024}, {"29 Feb": "2024-02-29"}),
        (
            NEW_YORK,
            {
                "2024-11-03 01:30 EDT": "2024-11-03T01:30:00-04:00",
                "2024-11-03 1:30 AM EST": "2024-11-03T01:30:00-05:00",
            },
        ),
        (
            "datetime",
            {"2024-01-15 10:00 +0100 CET": "2024-01-15T10:00:00+01:00", "2024-01-15 10:00 UTC": "2024-01-15T10:00:00Z"},
        ),
        (
            COMMAS,
            {"['red', 'blue']": ["red", "blue"], "[]": [], '["a,b"]': ["a,b"], "[dark red, b]": ["dark red", "b"]},
        ),
        (
            COMMAS,
            {'{a,"b c",NULL}': ["a", "b c"], "[a],[b]": ["[a]", "[b]"], "(a),b": ["(a)", "b"], "a,,b": ["a", "b"]},
        ),
        ("list", {"['a', \"it's\"]": ["a", "it's"], "('a',)": ["a"], 'c("a", "b")': ["a", "b"], "{}": []}),
        (FLOATS, {"[1,5;2,5]": [1.5, 2.5], "[1,5]": [1.5], "0,1;0,3;": [0.1, 0.3], "[]": []}),
    ],
)
def test_values_in_each_spelling(column, values):
    found = read_values(column, values)
    assert (found.invalid, found.column("v")) == ({}, list(values.values()))


@pytest.mark.parametrize(
    ("column", "texts", "words"),
    [
        ("float", ["$1,200.50", "($30.00)", "5 EUR", "(30)"], "Give the column `format: money`"),
        ("integer", ["12%"], "`type: float` and `format: percent`"),
        (MONEY, ["$5M", "($5", "-$-5", "-", "$", "5%", "$5 $"], "is not a number"),
        (PERCENT, ["12", "0.12", "%"], "is not a percentage"),
        ("date", ["16-07-68", "16-Jul-68"], "`first_year`"),
        ({"type": "date", "format": "%d-%m-%y", "first_year": 1900}, ["29-02-00"], "does not fit"),
        ("datetime", ["2024-01-15 10:00:00 EST", "2024-01-15 10:00 Asia/Tokyo"], "Give the column the `timezone`"),
        (NEW_YORK, ["2024-01-15 10:00:00 EDT", "2024-01-15 10:00:00 CST"], "does not fit America/New_York"),
        ("datetime", ["0044-03-15 10:00:00+00 BC"], "has no valid time of day"),
        ("date", ["45407"], "`format: excel_days`"),
        ("integer", ["INV-001"], "is not an integer. Correct it"),
        ("time", ["10:00:00 EST"], "the zone's name EST"),
        (FLOATS, ["0.1;;0.3", ";0.2", "[0.1;;0.3]"], "the later items would shift"),
        ({"type": "list", "of": "float"}, ["[0.1, null, 0.3]", "[0.1, None]", "{1,NULL,3}"], "has an empty item"),
        (COMMAS, ["['a' 'b']"], "is not a list of quoted items"),
        ("list", ["[1 200]", "{a: 1}"], "`separator`"),
    ],
)
def test_a_refused_value_is_told_its_cause(column, texts, words):
    found = read_values(column, texts)
    assert found.rows == []
    assert [reason for reason in found.invalid.values() if words not in reason] == []


@pytest.mark.parametrize(
    ("texts", "words"),
    [(["$5", "7", "5 €"], "t.csv:2: v has '$5' here, but '5 €' at t.csv:4"), (["€1.200"], "`decimal`")],
)
def test_amounts_that_their_numbers_would_misstate(texts, words):
    assert words in failure(read_values, MONEY, texts)


@pytest.mark.parametrize("columns", [{"rent": "float", "area": "float"}, {"rent": "float"}])
def test_a_decimal_comma_in_one_column_casts_doubt_on_a_point_in_another(columns):
    content = "id\trent\tarea\n1\t1.200\t54,5\n"
    message = failure(read_file, content, columns=columns)
    assert message.startswith("t.csv:2: rent '1.200' could have") and "`decimal`" in message
    assert read_file(content, columns=columns, decimal=",").column("rent") == [1200]
    assert read_file(content.replace("54,5", "54.5"), columns=columns).column("rent") == [1.2]
    assert read_file(content + "2\t0.5\t1\n", columns=columns).column("rent") == [1.2, 0.5]


def test_a_point_with_no_digit_before_it():
    assert read_values("float", ["-.17", ".93"]).column("v") == [-0.17, 0.93]


@pytest.mark.parametrize("pattern", ["%d-%m-%y", "%x", "%d %b"])
def test_the_model_has_to_say_the_century_but_still_opens(pattern):
    assert "Set `first_year`" in failure(read_values, {"type": "date", "format": pattern}, ["16-07-68"])
    path = save_model({"csv": "t.csv", "columns": {"v": {"type": "date", "format": pattern}}})
    assert "sources.s.columns.v: `format` does not give the century" in failure(validate_model, path)
    assert load_model(path).loaded_entries


@settings(max_examples=100)
@given(st.lists(st.text("ab '\",[]{}\\\n\xa0é", min_size=1).filter(lambda item: item == item.strip()), max_size=3))
def test_a_list_as_python_or_json_writes_it_gives_its_items(items):
    for separator in (None, ",", "|"):
        lists, faults = Converter("list:string", separator=separator).convert(
            pa.array([repr(items), json.dumps(items)])
        )
        assert (lists.to_pylist(), faults) == ([items, items], {})


def formatted(*cells):
    book = openpyxl.Workbook()
    book.active.append([None, "id", "v"])
    for row, (value, number_format) in enumerate(cells, 2):
        book.active.append([None, row, value])
        book.active.cell(row, 3).number_format = number_format
    book.save("t.xlsx")
    return {"excel": "t.xlsx"}


def test_zeros_that_excel_shows_are_kept():
    source = formatted((2134, "00000"), (123456, "00000"), (21340001, "00000\\-0000"), (7, '"A"000;@'), (5, "General"))
    shown = ["02134", "123456", "02134-0001", "A007", "5"]
    assert read(source).column("v") == read(source | {"columns": {"v": "string"}}).column("v") == shown
    assert read(source | {"columns": {"v": "integer"}}).column("v") == [2134, 123456, 21340001, 7, 5]
    source = formatted((250.1, "0.00"), (0.125, "0.00"), (1200, "#,##0.00"))
    assert read(source | {"columns": {"v": "string"}}).column("v") == ["250.10", "0.125", "1200"]
    assert read(source).column("v") == [250.1, 0.125, 1200]


def test_excel_cells_among_text_keep_their_value_under_a_format():
    source = formatted((0.12, "0%"), (1, "0%"), ("7%", "@"))
    assert read(source | {"columns": {"v": PERCENT}}).column("v") == [0.12, 1, 0.07]
    source = formatted((1.125, "General"), ("$2.50", "@"))
    assert read(source | {"columns": {"v": MONEY}}).column("v") == [1.125, 2.5]
    source = formatted((dt.date(1968, 7, 16), "d-m-yy"), (dt.date(1930, 1, 1), "d-m-yy"), ("01-02-03", "@"))
    found = read(source | {"columns": {"v": {"type": "date", "format": "%d-%m-%y", "first_year": 1950}}})
    assert (found.column("v"), list(found.invalid)) == (["1968-07-16", "2003-02-01"], [3])
