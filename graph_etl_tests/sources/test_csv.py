import csv
import json

import pytest

from graph_etl.sources.files import csv as csv_files
from graph_etl_tests.sources.reading import failure, read, read_file

CLEAN = 'id,town,price\n007,Köln,1234.5\n7,"up\n\ndown\n",\n'
ROWS = [{"id": "007", "town": "Köln", "price": 1234.5}, {"id": "7", "town": "up\n\ndown\n", "price": None}]
SETTINGS = {"properties": ["town", "price"], "columns": {"price": "float"}}
SAVED = {
    "clean": CLEAN,
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("1234.5", "1.234,5"),
    "thousands": CLEAN.replace("1234.5", '"1,234.50"'),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Prices, by town\n,,\n\n" + CLEAN,
    "empty rows": CLEAN.replace("5\n", "5\n\n,,\n  \n") + "\n\n",
    "no last line break": CLEAN[:-1],
    "headers as typed": CLEAN.replace("id,town,price", " ID, Town ,PRICE"),
    "empty last column": 'id,town,price,\r\n007,Köln, 1234.5 ,\r\n7,"up\n\ndown\n",,\r\n',
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("block", [2**20, 40])
def test_files_as_people_save_them(form, block, monkeypatch):
    monkeypatch.setattr(csv_files, "BLOCK_CHARACTERS", block)
    found = read_file(SAVED[form], **SETTINGS)
    assert (found.rows, found.invalid) == (ROWS, {})


def test_lines_count_titles_blank_rows_and_quoted_breaks(monkeypatch):
    monkeypatch.setattr(csv_files, "BLOCK_CHARACTERS", 1)
    found = read_file('id,note\r1,"a\r\rb"\r\r2,x,y\r3,z\r')
    assert found.places == [("t.csv", 2), ("t.csv", 7)]
    assert found.invalid == {6: "3 fields under 2 headers. Quote each field that holds ','."}


def test_another_encoding_is_named_by_line_and_exact_once_set():
    content = "id,town\n1,Köln\n".encode("cp1252")
    assert failure(read_file, content).startswith("t.csv:2: the byte 0xF6 is not UTF-8")
    assert read_file(content, encoding="cp1252").column("town") == ["Köln"]


@pytest.mark.parametrize(
    ("content", "column", "words"),
    [
        ("id,v\n1,03/04/2024\n", "date", ["t.csv:2", "`format`"]),
        ("id,v\n1,25/04/2024\n2,04/25/2024\n", "date", ["t.csv:2", "t.csv:3", "`format`"]),
        ('id,v\n1,"1,234"\n', "float", ["t.csv:2", "`decimal`"]),
        ("id,v\n1,500\n2,1.000\n", "integer", ["t.csv:3", "`decimal`"]),
        ("id;v\n1;1.234\n", "float", ["t.csv:2", "`decimal`"]),
        ("id,v\n1,2024-01-01T10:00\n2,2024-01-01T10:00Z\n", "datetime", ["t.csv:2", "t.csv:3", "`timezone`"]),
        ('id,v\n1,"9 inch\n2,"x"\n', "string", ["t.csv:2", "`quote: ''`"]),
        ("id,v,v\n1,a,a\n2,a,b\n", "string", ["t.csv:3", "`skip` and `header`"]),
        ("id,v\n1,2\n2,3\nTotal,5\n\n", "integer", ["t.csv:4", "`footer: 1`"]),
        ("\n", "string", ["t.csv is empty"]),
        ("PK\x03\x04\x14", "string", ["`excel`"]),
    ],
)
def test_what_is_ambiguous_names_its_place_and_setting(content, column, words):
    message = failure(read_file, content, columns={"v": column})
    assert [word for word in words if word not in message] == []


@pytest.mark.parametrize(
    ("column", "other", "settings", "number"),
    [
        ("integer", "500", {"decimal": ","}, 1000),
        ("integer", "500", {"decimal": "."}, 1),
        ("integer", "0.000", {}, 1),
        ("integer", "2.000.000", {}, 1000),
        ("float", "500", {}, 1.0),
    ],
)
def test_what_settles_a_point_before_three_zeros(column, other, settings, number):
    assert read_file(f"id,v\n1,1.000\n2,{other}\n", columns={"v": column}, **settings).column("v")[0] == number


def test_rows_are_numbered_across_blocks(monkeypatch):
    monkeypatch.setattr(csv_files, "BLOCK_CHARACTERS", 1)
    found = read_file("v\na\na\nb\n", key="n", row_number="n")
    assert (found.column("n"), found.kinds) == ([1, 2, 3], {"v": "string", "n": "integer"})
    assert "has a column 'n' already" in failure(read_file, "N\na\n", key="n", row_number="n")
    assert "takes no `partition` or `cursor`" in failure(read_file, "v\n1\n", key="n", row_number="n", cursor="v")


def test_one_row_settles_day_or_month_for_the_whole_column(monkeypatch):
    monkeypatch.setattr(csv_files, "BLOCK_CHARACTERS", 1)
    found = read_file("day\n03/04/2024\n25/04/2024\n", key="day", columns={"day": "date"})
    assert found.column("day") == ["2024-04-03", "2024-04-25"]


def test_skip_header_and_footer(monkeypatch):
    monkeypatch.setattr(csv_files, "BLOCK_CHARACTERS", 1)
    content = "a;a\n1;2\nTotal;2\n\n(1 row)\n"
    assert read_file(content, skip=1, header=["id", "n"], footer=2).rows == [{"id": "1", "n": "2"}]
    assert read_file("id,n\nTotal,2\n", footer=0).column("id") == ["Total"]


def test_nulls_and_empty_strings():
    content = 'id,v\n1,""\n2,\n3,NA\n4,\\N\n'
    assert read_file(content).column("v") == [None, None, "NA", "\\N"]
    assert read_file(content, nulls="\\N", empty_strings="keep").column("v") == ["", None, "NA", None]


def test_csv_spectrum(datasets):
    folder = datasets / "csv-cases" / "csv-spectrum"
    paths = sorted((folder / "csvs").glob("*.csv"))
    assert len(paths) == 12
    for path in paths:
        with path.open(newline="", encoding="utf-8") as file:
            expected = list(csv.DictReader(file))
        assert read({"csv": str(path), "empty_strings": "keep"}, key=next(iter(expected[0]))).rows == expected


@pytest.mark.parametrize(
    "name",
    [
        "test_utf8_bom",
        "test_utf16_big",
        "test_utf16_little",
        "test_latin1",
        "mac_newlines",
        "optional_quote_characters",
        "blanks",
        "test_no_leading_zeroes",
        "test_locale",
        "test_skip_lines",
        "test_header_newline",
    ],
)
def test_csvkit_files(datasets, name):
    folder = datasets / "csv-cases" / "csvkit"
    header, *records = filter(None, json.loads((folder / "expected.json").read_text())[f"{name}.csv"]["records"])
    settings = {"encoding": "latin-1"} if "latin" in name else {}
    found = read({"csv": str(folder / f"{name}.csv"), **settings}, key=header[0])
    assert [list(row.values()) for row in found.rows] == [[field or None for field in each] for each in records]


def test_csvkit_rows_that_do_not_fit_their_header(datasets):
    folder = datasets / "csv-cases" / "csvkit"
    assert list(read({"csv": str(folder / "bad.csv")}, key="column_a").invalid) == [2, 3]
    assert list(read({"csv": str(folder / "test_extra_header.csv")}, key="a").invalid) == [2]
    assert "has no column 'a'" in failure(read, {"csv": str(folder / "no_header_row.csv")}, key="a")


def test_northwind_rows_with_unquoted_commas_are_named_and_never_shifted(datasets):
    path = datasets / "northwind" / "guide" / "orders.csv"
    found = read({"csv": str(path), "nulls": "NULL", "columns": {"shippedDate": "date"}}, key="orderID")
    assert (len(found.rows), len(found.invalid)) == (654, 176)
    assert found.invalid[4].startswith("15 fields under 14 headers")
    assert (found.rows[0]["shippedDate"], found.rows[0]["shipCountry"]) == ("1996-07-16", "France")
    assert not [country for country in found.column("shipCountry") if not country or country[0].isdigit()]


def test_northwinds_repeated_header_is_one_column(datasets):
    found = read({"csv": str(datasets / "northwind" / "sql-export" / "orders.csv")}, key="OrderID")
    assert (len(found.rows), len(set(found.column("OrderID")))) == (2155, 830)
