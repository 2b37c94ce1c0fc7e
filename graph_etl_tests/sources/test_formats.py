"""Parquet, JSON and Excel."""

import datetime as dt
import gzip
import json
import math
import re
import zipfile
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graph_etl.sources.files import json as json_files
from graph_etl.sources.files import xlsx
from graph_etl_tests.sources.reading import failure, read, read_file

BIG = 2**53 + 1
NOON = dt.datetime(2024, 7, 1, 10, tzinfo=dt.UTC)


def test_parquet_keeps_its_types():
    cases = [
        (BIG, pa.uint64(), "integer", BIG),
        (0.1, pa.float32(), "float", 0.1),
        (Decimal("0.00000012"), pa.decimal128(38, 18), "float", 1.2e-7),
        (Decimal(BIG), pa.decimal128(20, 0), "integer", BIG),
        ("a", pa.dictionary(pa.int8(), pa.string()), "string", "a"),
        (1, pa.timestamp("ns"), "local_datetime", "1970-01-01T00:00:00.000000001"),
        (NOON, pa.timestamp("ms", "Europe/Berlin"), "zoned_datetime", "2024-07-01T12:00:00+02:00"),
        (NOON.replace(1850), pa.timestamp("ms", "Europe/Berlin"), "zoned_datetime", "1850-07-01T10:00:00Z"),
        (dt.time(9, 5), pa.time64("us"), "local_time", "09:05:00"),
        (dt.timedelta(hours=36), pa.duration("s"), "duration", "PT36H"),
        ([dt.date(2024, 1, 2)], pa.list_(pa.date32()), "list<date>", ["2024-01-02"]),
        ({"a": [1]}, pa.struct({"a": pa.list_(pa.int8())}), "string", '{"a":[1]}'),
        (b"\0", pa.binary(), "bytes", b"\0"),
    ]
    columns = {f"c{n}": pa.array([value, None], arrow) for n, (value, arrow, *_) in enumerate(cases)}
    pq.write_table(pa.table(columns), "t.parquet")
    found = read_file(gzip.compress(Path("t.parquet").read_bytes()), "t.parquet.gz", key="c0")
    assert [(found.kinds[name], found.rows[0][name]) for name in columns] == [case[2:] for case in cases]
    assert found.rows[1] == dict.fromkeys(columns)


def test_parquet_from_spark_and_what_is_no_parquet():
    table = pa.table({"id": [1], "until": [dt.datetime(9999, 12, 31)], "other": [2]})
    pq.write_table(table, "t.parquet", use_deprecated_int96_timestamps=True)
    assert read({"parquet": "t.parquet"}, properties=["until"]).rows == [{"id": 1, "until": "9999-12-31T00:00:00"}]
    assert "cannot be read as Parquet" in failure(read_file, "id\n1\n" * 9, "t.parquet")


OBJECTS = [
    {"id": BIG, "n": 1, "tags": []},
    {"id": 2, "n": 2.5, "tags": ["x;y"]},
    {"id": 3, "late": {"a": {"b": "é😀"}}},
]
JSON_FORMS = {
    "array": (json.dumps(OBJECTS), [1, 1, 1]),
    "indented array": (json.dumps(OBJECTS, indent=1).replace("\n", "\r\n").encode("utf-16"), [2, 7, 14]),
    "lines": ("\ufeff" + "\r\n\r\n".join(json.dumps(each, ensure_ascii=False) for each in OBJECTS), [1, 3, 5]),
    "indented objects": ("\n".join(json.dumps(each, indent=1) for each in OBJECTS), [1, 6, 13]),
}


@pytest.mark.parametrize("form", JSON_FORMS)
@pytest.mark.parametrize("block", [2**20, 1, 7])
def test_json_is_exact_wherever_a_block_ends(form, block, monkeypatch):
    monkeypatch.setattr(json_files, "BLOCK_CHARACTERS", block)
    content, lines = JSON_FORMS[form]
    found = read_file(content, "t.json")
    assert found.kinds == {"id": "integer", "n": "float", "tags": "list<string>", "late": "string"}
    assert [list(row.values()) for row in found.rows] == [
        [BIG, 1.0, [], None],
        [2, 2.5, ["x;y"], None],
        [3, None, None, '{"a":{"b":"é😀"}}'],
    ]
    assert [line for _, line in found.places] == lines


@pytest.mark.parametrize("large", ["1e999", "-9.0E+999"])
def test_a_json_number_beyond_every_float_is_invalid(large):
    objects = ['{"id": 1, "n": 0.5}', '{"id": 2, "n": 1e300}', f'{{"id": 3, "n": {large}}}', '{"id": 4, "n": 1}']
    for content in ("\n".join(objects), "[" + ",\n".join(objects) + "]"):
        found = read_file(content, "t.json")
        assert found.column("n") == [0.5, 1e300, 1]
        assert found.invalid == {3: f"n '{large}' is too large for a float. Use the type `string`."}
    assert read_file(objects[2], "t.json", columns={"n": "string"}).column("n") == [large]
    assert list(read_file(f'{{"id": 1, "n": [0.5, {large}]}}', "t.json").invalid) == [1]
    assert read_file('{"id": 1, "n": Infinity}', "t.json").column("n") == [math.inf]


@pytest.mark.parametrize(
    ("mark", "folder", "words"),
    [
        ("_delta_log/0.json", ".", "a Delta table, as _delta_log shows"),
        ("_delta_log/0.json", "country=de/day=1", "a Delta table"),
        (".hoodie/hoodie.properties", "2024/01", "a Hudi table"),
        ("metadata/snap-1.avro", "data", "an Iceberg table"),
    ],
)
def test_the_parquet_files_of_a_table_format_are_refused(mark, folder, words):
    part = Path("table", folder, "part-0.parquet")
    part.parent.mkdir(parents=True)
    pq.write_table(pa.table({"id": [1]}), part)
    assert read({"parquet": "table/**/*.parquet"}).column("id") == [1]
    Path("table", mark).parent.mkdir()
    Path("table", mark).touch()
    for path in (f"table/{folder}/*.parquet", str(part), f"file://{part.parent.absolute()}/*.parquet"):
        message = failure(read, {"parquet": path})
        assert words in message and {"_": "`delta`", ".": "`python`", "m": "`iceberg`"}[mark[0]] in message


def test_a_bad_json_line_is_one_invalid_row():
    lines = ['{"id": 1, "n": NaN}', '{"id": 2,', "[3]", '{"id": 4, "id": 5}', f'{{"id": {2**64}}}', '{"id": 6} 7']
    found = read_file("\n".join(lines), "t.json")
    assert (found.rows, sorted(found.invalid)) == ([{"id": 1, "n": None}], [2, 3, 4, 5, 6])


@pytest.mark.parametrize(
    ("content", "start"),
    [
        ('[{"id": 1},\n{"id": 2}', "t.json:2: the array has no end"),
        ('[{"id": 1}\n{"id": 2}]', "t.json:2: the array has '{'"),
        ('[{"id": 1},\n{"id": }]', "t.json:2: this is not valid JSON"),
        ('[{"id": 1}]\n[{"id": 2}]', "t.json:2: more follows"),
        ('{"id": 1}\n{"id": "\\ud800"}', "t.json:2: id holds half"),
        ('{"id": 1}\n{"id": "ö"}'.encode("cp1252"), "t.json:2: the byte 0xF6"),
        ("", "t.json is empty"),
    ],
)
def test_broken_json_is_named_by_line(content, start):
    assert failure(read_file, content, "t.json").startswith(start)


def test_a_key_that_no_row_has_is_a_mistake_unless_it_is_optional():
    content = '[{"id": 1, "name": "a", "unused": [null]}]'
    assert "Did you mean 'name'?" in failure(read_file, content, "t.json", properties=["nam"])
    found = read_file(content, "t.json", properties=["note"], columns={"note": {"required": False}})
    assert found.column("note") == [None]
    assert read_file("[]", "t.json", properties=["note"]).kinds == {"id": "string", "note": "string"}


def test_json_rows_within_an_object():
    content = '{"data": {"items": [{"id": 1}]}}'
    assert "set `records`" in failure(read_file, content, "t.json")
    assert "Did you mean 'data.items'?" in failure(read_file, content, "t.json", records="items")
    assert read_file(content, "t.json", records="data.items").rows == [{"id": 1}]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("t.xlsx")
    return {"excel": "t.xlsx"}


def test_excel_below_a_title_on_the_sheet_that_has_the_columns():
    table = [
        [],
        [None, "Prices"],
        [None, " ID", "price", "day", "at", "took", "ok", 2024],
        [None, 1, 2, dt.date(2024, 4, 3), dt.datetime(2024, 4, 3), dt.timedelta(hours=36), True, "007"],
        [],
        [None, 2, 2.5, None, dt.datetime(2024, 4, 3, 8, 30), None, False, 7],
    ]
    found = read(workbook(Notes=[["Read me"]], Data=table))
    assert list(found.kinds) == ["id", "price", "day", "at", "took", "ok", "2024"]
    assert [list(row.values()) for row in found.rows] == [
        [1, 2.0, "2024-04-03", "2024-04-03T00:00:00", "PT36H", True, "007"],
        [2, 2.5, None, "2024-04-03T08:30:00", None, False, "7"],
    ]
    assert found.places == [("t.xlsx[Data]", 4), ("t.xlsx[Data]", 6)]


def test_excel_sheets_that_could_both_be_meant():
    source = workbook(East=[["id"], [1]], West=[["id"], [2]])
    assert "East, West. Set `sheet`" in failure(read, source)
    assert read(source | {"sheet": "west"}).rows == [{"id": 2}]
    assert "Did you mean 'West'?" in failure(read, source | {"sheet": "Wets"})


def test_an_error_cell_makes_its_row_invalid_only_in_a_column_in_use():
    source = workbook(S=[["id", "name", "other"], [1, "#N/A", 1], [2, "b", "#REF!"]])
    found = read(source, properties=["name"])
    assert (found.column("id"), list(found.invalid)) == ([2], [2])
    assert "name is the error #N/A" in found.invalid[2]
    assert read(source | {"nulls": "#N/A"}, properties=["name"]).column("name") == [None, "b"]


def rewrite(old, new, part="xl/worksheets/sheet1.xml"):
    with zipfile.ZipFile("t.xlsx") as archive:
        parts = {name: archive.read(name).replace(b"<v></v>", b"<v />") for name in archive.namelist()}
    assert old in parts[part]
    with zipfile.ZipFile("t.xlsx", "w") as archive:
        for name, content in (parts | {part: parts[part].replace(old, new)}).items():
            archive.writestr(name, content)


@pytest.mark.parametrize("block", [2**20, 50])
def test_a_formula_that_was_never_calculated_is_not_an_empty_cell(block, monkeypatch):
    monkeypatch.setattr(xlsx, "BLOCK_BYTES", block)
    table = [[], ["id", "n", "other"], [1, "=1+1", 1], [2, None, "=2>1"], [3, 5, 1], [], ["=B5+1"]]
    source = workbook(Notes=[["=1"]] * 9, S=[[None, *row] for row in table])
    found = read(source, properties=["n"])
    assert (found.column("n"), list(found.invalid)) == ([None, 5], [3, 7])
    assert found.invalid[3].startswith("n is a formula that was never calculated.")
    assert read(source | {"nulls": "#UNCALCULATED"}, properties=["n"]).column("n") == [None, None, 5]
    assert read(source | {"footer": 1}, properties=["n"]).column("id") == [2, 3]
    assert "looks like a total" in failure(read, workbook(S=[["id", "n"], [1, 5], ["Total", "=SUM(B2)"]]))


def test_a_formulas_saved_value_is_read_unless_it_is_a_writers_stand_in():
    source = workbook(S=[["id", "n"], [1, "=A"], [2, "=B"], [3, "=C"]])
    rewrite(b"<f>A</f><v />", b"<f>A</f><v>0</v>")
    rewrite(b"><f>B</f><v />", b' t="str"><f>B</f><v></v>')
    rewrite(b"<f>C</f><v />", b'<f t="shared" si="0"/>')
    assert list(read(source).invalid) == [2, 4]
    rewrite(b'si="0"/>', b'si="0"/><v>7</v>')
    assert read(source).column("n") == [0, None, 7]
    rewrite(b"<v>7</v>", b"<v>0</v>")
    rewrite(b'fullCalcOnLoad="1"', b"", "xl/workbook.xml")
    assert read(source).column("n") == [0, None, 0]


def test_a_formula_is_found_in_a_sheet_whose_tags_have_a_prefix():
    source = workbook(S=[["id", "n"], [1, "=1+1"], [2, 3]])
    with zipfile.ZipFile("t.xlsx") as archive:
        plain = archive.read("xl/worksheets/sheet1.xml").replace(b"<v></v>", b"<v />")
    rewrite(plain, re.sub(rb"<(/?)(?=\w)", rb"<\1x:", plain).replace(b"xmlns=", b"xmlns:x="))
    found = read(source)
    assert (found.column("n"), list(found.invalid)) == ([3], [2])


def test_excel_numbers_and_dates_among_text_are_not_read_as_that_text_is():
    source = workbook(S=[["id", "n", "day"], [1, 1.234, dt.date(2024, 4, 3)], [2, "1.234,5", "05/04/2024"]])
    source["columns"] = {"n": "float", "day": {"type": "date", "format": "%d/%m/%Y"}}
    assert "`decimal`" in failure(read, source)
    found = read(source | {"decimal": ","})
    assert (found.column("n"), found.column("day")) == ([1.234, 1234.5], ["2024-04-03", "2024-04-05"])


def test_excel_text_with_a_point_for_thousands_names_the_setting():
    source = workbook(S=[["id", "n"], [1, "1.200"]]) | {"columns": {"n": "integer"}}
    assert "set the source's `decimal`" in read(source).invalid[2]
    assert read(source | {"decimal": ","}).column("n") == [1200]


def test_a_total_row_in_excel_does_not_make_the_key_text():
    source = workbook(S=[["a", "b"], [1, 5], ["Total", 5], [" "]]) | {"skip": 1, "header": ["id", "n"]}
    assert "t.xlsx[S]:3: the last row looks like a total" in failure(read, source)
    assert read(source | {"footer": 1}).rows == [{"id": 1, "n": 5}]
