"""What is a row and what is not, in CSV files and workbooks alike."""

import csv
import io
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graph_etl.sources.files import csv as csv_files
from graph_etl.sources.reader import UnclearLayout, open_reader, probe
from graph_etl.sources.typed import TypedSource
from graph_etl.sources.validate import validate_model
from graph_etl_tests.sources.reading import failure, read, read_file, save_model


@pytest.fixture(params=["csv", "excel"])
def saved(request):
    """Saves comma-separated text as a file of either kind, and gives its source."""

    def save(text):
        if request.param == "csv":
            Path("t.csv").write_text(text)
            return {"csv": "t.csv"}
        book = openpyxl.Workbook()
        for row in csv.reader(io.StringIO(text)):
            book.active.append([int(field) if field.isdecimal() else field or None for field in row])
        book.save("t.xlsx")
        return {"excel": "t.xlsx"}

    return save


def cells(found):
    assert found.invalid == {}
    return [",".join("" if value is None else str(value) for value in row.values()) for row in found.rows]


def without_a_model(source):
    """The header and the number of valid rows, as `init` sees them."""
    request = probe("s", source)
    return open_reader(request).header(), sum(len(b.lines) - len(b.invalid) for b in TypedSource(request).batches())


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (",name,qty\n0,Bolt,5\n1,Nut,7\n", ["column_1", "name", "qty"]),
        ('"","name"\n"0","Bolt"\n"1","Nut"\n', ["column_1", "name"]),
        (",column_1\n0,Bolt\n1,Nut\n", ["column_1_", "column_1"]),
        (" id ,,qty\n0,,5\n1,,7\n", ["id", "column_2", "qty"]),
    ],
)
def test_init_validate_and_load_see_the_same_header(saved, text, names):
    source = saved(text)
    assert without_a_model(source) == (names, 2)
    validate_model(save_model(source, key=names[0], properties=names[1:]))
    found = read(source, key=names[0])
    assert (list(found.kinds), list(map(str, found.column(names[0])))) == (names, ["0", "1"])


@pytest.mark.parametrize(
    "text",
    [
        "id,n\n1,5\nid,n\n2,7\n",
        "id,n\n1,5\n\ufeffID,N\n2,7\n",
        "Our stock,\nid,n\n--,---\n1,5\nOur stock,\nid,n\n--,---\n2,7\n",
        "id,n\n----,----\n1,5\n2,7\n\n(2 rows affected)\n\nCompletion time: 2024-01-15T10:00:00\n",
        "id,n\n1,5\n2,7\n(2 rows)\n",
        "id,n\n,[C]\n1,5\n2,7\n",
        "id,n\n(-),kg/m3\n____,____\n1,5\n2,7\n",
        "Report,Stock\nDate:,2024\nid,n\n1,5\n2,7\n",
        "```csv\nid,n\n1,5\n2,7\n```\n",
        "1,5\n\nid,n\n1,5\n2,7\n",
        "id,n\n1,5\n2,7\n\n(2 Zeilen betroffen)\n",
    ],
)
def test_headings_and_row_counts_are_not_rows(saved, text):
    found = read(saved(text), properties=["n"])
    assert cells(found) == ["1,5", "2,7"]
    assert found.typed.result.passed_over.popitem()[1].sentence.endswith("and is not read as a row.")


@pytest.mark.parametrize(
    "text",
    [
        "id,n\nid,5\nn,7\n",
        "id,n\nn,id\nb,c\n",
        "id\nann\nid\nzoe\n",
        "id,n\n-,-\n2,7\n",
        "id,grade\n--,--\n2,7\n",
        "id,n\n(none),(none)\nann,7\n",
        "id,n\n1,----\n2,7\n",
        "id,n\n[deleted],[deleted]\nann,text\n",
        "id,n\n[1],(5)\n2,7\n",
        "id,n\nm,\nf,7\n",
        "id,n\nAnn,5\nMary Ann Lee,\n",
        "id,n\nAnn,5\n\nBob,6\n\nMary Ann Lee,\n",
        "id,n\nCall Bob,\nPay rent,5\nNote: buy milk,\n",
    ],
)
def test_rows_that_only_resemble_those_are_kept(saved, text):
    assert cells(read(saved(text))) == [line for line in text.splitlines()[1:] if line]


@pytest.mark.parametrize(
    ("text", "line", "setting", "rows"),
    [
        ("ann,Berlin\nbob,Paris\nid,n\nzoe,Rome\n", 1, {"skip": 2}, ["zoe,Rome"]),
        ("1,5\n2,NA\nid,n\n", 1, {"skip": 2}, []),
        ("ann,5,,,\nid,n,a,b,c\nzoe,7,,,\n", 1, {"skip": 1}, ["zoe,7,,,"]),
        ("ann,\nid,n\nyan,\nzoe,7\n", 1, {"skip": 1}, ["yan,", "zoe,7"]),
        ("ann\nid\nzoe\n", 1, {"skip": 1}, ["zoe"]),
        ("id,n\n1,5\nSource: the census,\nAll rights reserved,\n", 3, {"footer": 2}, ["1,5"]),
        ("id,n\n1,5\n2,7\n,\nFigures are rounded to tens,\n", 5, {"footer": 1}, ["1,5", "2,7"]),
        ("id,n\n1,5\nGesamtergebnis,5\n", 3, {"footer": 1}, ["1,5"]),
        ("id,n\n1,5\n2,-3\nTotal,2\n", 4, {"footer": 1}, ["1,5", "2,-3"]),
        ("id,n\n1,5\nTotal,5\n(2 rows)\n", 3, {"footer": 2}, ["1,5"]),
    ],
)
def test_what_could_be_rows_is_named_with_its_setting(saved, text, line, setting, rows):
    source = saved(text)
    with pytest.raises(UnclearLayout) as caught:
        read(source)
    [(key, value)] = setting.items()
    assert f":{line}: " in caught.value.cause and f"`{key}: {value}`" in str(caught.value)
    assert (caught.value.settings, cells(read(source | setting))) == (setting, rows)


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("# made by Ann, Bob\n# on Monday\nid,n\n1,5\n2,7\n", ["id", "n"], 2),
        ("Report,,\nPrinted,2024-01-01,\n,,\nid,a,n\n1,x,5\n2,y,7\n", ["id", "a", "n"], 2),
        ("# id,n\n1,5\n2,7\n", ["# id", "n"], 2),
        ("id,n,\n1,5,\n2,7,\n", ["id", "n", "column_3"], 2),
        ("id,n,\nann,5,\nbob,many,x\ncy,7,y\n", ["id", "n", "column_3"], 3),
        ("id,n,\nbob,many,x\ncy,7,y\ndi,8,z\n", ["id", "n", "column_3"], 3),
    ],
)
def test_a_title_as_wide_as_the_table_is_not_its_header(saved, text, names, rows):
    header, found = without_a_model(saved(text))
    assert (header[:2], found) == (names[:2], rows)


def test_a_title_above_semicolons_is_no_single_column():
    Path("t.csv").write_text("Kunden\nName;Ort\nLee, Ann;Bonn\nKim, Jo;Ulm\nRoe, Al;Hof\n")
    assert without_a_model({"csv": "t.csv"}) == (["Name", "Ort"], 3)


def test_the_advice_for_commas_in_a_single_column_works():
    text = "id\nLee, Ann\nKim, Jo\n"
    assert "`separator: tab`" in read_file(text).invalid[2]
    assert read_file(text, separator="tab").column("id") == ["Lee, Ann", "Kim, Jo"]


def test_a_sorted_file_is_whole_once_the_model_names_its_columns(saved):
    source = saved("ann,Berlin\nbob,Paris\nid,city\nzoe,Rome\n") | {"header": ["id", "city"]}
    assert cells(read(source)) == ["ann,Berlin", "bob,Paris", "zoe,Rome"]


def test_a_header_that_returns_in_another_order_is_refused(saved):
    assert ":3: the header is repeated with its columns in" in failure(read, saved("id,n\n1,5\nn,id\n7,2\n"))


@pytest.mark.parametrize(
    "text",
    [
        "id,name,qty\n1,Bolt,5,\n2,Nut,7,\n",
        "id,name,qty\n1,Bolt,5,,\n2,Nut,7,,\n",
        "id,name,qty,\n1,Bolt,5\n2,Nut,7\n",
        "sep=~\nid~name~qty\n1~Bolt~5\n2~Nut~7\n",
        '\ufeff"sep=^"\r\nid^name^qty\r\n1^Bolt^5\r\n2^Nut^7\r\n',
        'id, name, qty\n1, "Bolt", 5\n2,   Nut, "7"\n',
        'id,name,qty\n1, "Bolt" ,5\n2,"Nut" ,7\n',
        "id|name|qty\n--+----+---\n1|Bolt|5\n2|Nut|7\n(2 rows)\n",
        "Stock, by item\nid,name,qty\n1,Bolt,5\n2,Nut,7\n",
        "Stock, by item, 2024, final\nid,name,qty\n1,Bolt,5\n2,Nut,7\n",
        'id,name,qty\n1,Bolt,5\n\ufeff"id","name","qty"\n2,Nut,7\n',
    ],
)
def test_separators_spaces_and_titles_with_and_without_a_model(text):
    assert cells(read_file(text)) == ["1,Bolt,5", "2,Nut,7"]
    header, rows = without_a_model({"csv": "t.csv"})
    assert (header[:3], rows) == (["id", "name", "qty"], 2)


def test_decimal_commas_do_not_make_the_comma_the_separator():
    read_file("id;a\n1,5;2,5\n3,5;4,5\n")
    assert without_a_model({"csv": "t.csv"}) == (["id", "a"], 2)
    assert cells(read_file("time;temp\n;[C]\n2020-08-14 22:00;25,5", key="time")) == ["2020-08-14 22:00,25,5"]
    assert without_a_model({"csv": "t.csv"}) == (["time", "temp"], 1)


def test_a_separator_line_is_no_row_of_a_file_without_a_header():
    assert cells(read_file("sep=~\n1~a\n", header=["id", "n"])) == ["1,a"]
    assert cells(read_file("sep=~\nold~names\n1~a\n", header=["id", "n"], skip=2)) == ["1,a"]


def test_a_last_empty_field_is_no_padding_where_it_may_show_a_shifted_row():
    found = read_file("id,name,note\n1,Lee, Ann,\n2,Bob,\n3,Kim, Jo,\n")
    assert (found.column("id"), list(found.invalid)) == (["2"], [2, 4])
    found = read_file("id,name\n1,Ann,\n2,Bob,\n" + "3,Jo,\n" * 100 + "4,Lee, Ann\n")
    assert (len(found.rows), list(found.invalid)) == (102, [104])


def test_row_names_without_a_name_in_the_header():
    text = '"name","qty"\n"1","Bolt",5\n"2","Nut",7\n'
    assert "`skip: 1` and `header: [column_1, name, qty]`" in failure(read_file, text, key="name")
    with pytest.raises(UnclearLayout) as caught:
        without_a_model({"csv": "t.csv"})
    assert cells(read_file(text, key="name", **caught.value.settings)) == ["1,Bolt,5", "2,Nut,7"]


def test_row_names_beside_a_single_column():
    Path("t.csv").write_text('"n"\n"1"\t46\n"2"\t99\n')
    assert "`header: [column_1, n]`" in failure(without_a_model, {"csv": "t.csv"})


def test_a_ruler_under_names_of_one_letter(saved):
    assert cells(read(saved("x,y\n-,-\n1,5\n"), key="x")) == ["1,5"]


def test_short_rows_are_invalid_unless_they_are_padded():
    text = 'id,name,note\n1,a\n2,"b\nc"\n# a comment\n3,d,x\n4\n5,e,y,z\n6,""\n'
    found = read_file(text)
    assert (found.column("id"), "set `short_rows: pad`" in found.invalid[2]) == (["3"], True)
    assert without_a_model({"csv": "t.csv"})[0] == ["id", "name", "note"]
    found = read_file(text, short_rows="pad", empty_strings="keep")
    rows = [["1", "a", None], ["2", "b\nc", None], ["3", "d", "x"], ["4", None, None], ["6", "", None]]
    assert [list(row.values()) for row in found.rows] == rows
    assert ([line for _, line in found.places], list(found.invalid)) == ([2, 3, 6, 7, 9], [5, 8])


@pytest.mark.parametrize("separator", "\t,;")
@pytest.mark.parametrize(
    "text",
    ['id|title|year\nt1|"Open|1990\nt2|Plain|1991\nt3|Disc 12"|1992', 'id|title\n1|Same\n2|"\n3|"\n'],
)
def test_rows_between_two_stray_quotes_are_named(text, separator):
    text = text.replace("|", separator)
    message = failure(read_file, text)
    assert "a quote opens here and closes on line 4" in message and "`quote: ''`" in message
    assert len(read_file(text, quote="").rows) == 3
    assert len(read_file(text, quote='"').rows) < 3


@pytest.mark.parametrize("ragged", ["", "9,x,y\n"])
def test_among_many_values_of_several_lines_only_a_strong_likeness_to_rows_is_named(ragged):
    text = "id,v\n" + '1,"a\r\nb"\n' * 3 + ragged + '2,"a\r3,b"\n'
    assert [line for _, line in read_file(text).places] == [2, 4, 6, 8 + bool(ragged)]
    assert "a quote opens here" in failure(read_file, text + '4,"a\n5,b\n6,c"\n')


def test_a_block_that_ends_within_a_value_grows_only_by_that_row(monkeypatch):
    monkeypatch.setattr(csv_files, "BLOCK_CHARACTERS", 100)
    Path("t.csv").write_text("id,v\n" + '1,"ab\ncd"\n' * 200)
    sizes = [len(rows.lines) for rows in open_reader(probe("s", {"csv": "t.csv"})).read()]
    assert (sum(sizes), max(sizes)) == (200, 11)


@pytest.mark.parametrize("value", ["1 Main St\nSpringfield, IL", "Main St\nBerlin,DE", "a, b\nc, d"])
def test_an_address_on_two_lines_is_no_stray_quote(value):
    assert read_file(f'id,v\n1,"{value}"\n').column("v") == [value]


@pytest.mark.parametrize(
    ("text", "escape", "values"),
    [
        ('id,v\n1,"a \\"big\\" box"\n2,"C:\\temp\\\\"\n', "quotes", ['a "big" box', "C:\\temp\\"]),
        ('id\tv\n1\tC:\\\\temp\n2\ta"\\tb\\nc\n3\t\\N\n4\t\\\\N\n', "all", ["C:\\temp", 'a"\tb\nc', None, "\\N"]),
        ("id\tv\n1\ta\\nb\n2\t\\N\n", "all", ["a\nb", None]),
    ],
)
def test_backslash_escapes_are_named_and_read(text, escape, values):
    message = failure(read_file, text)
    assert message.startswith("t.csv:2: ") and f"`escape: {escape}`" in message
    assert read_file(text, escape=escape).column("v") == values


def test_backslashes_that_are_text_stay():
    values = ["\\\\nas\\temp", "C:\\new", "a\\\\b", "C:\\data"]
    for some, options in ((values, {}), (values[:2], {}), (values[:3], {"escape": "none"}), (["\\N"], {})):
        assert read_file("id\tv\n" + "".join(f"1\t{value}\n" for value in some), **options).column("v") == some


WRITERS = {
    "standard": ({}, {"quote": '"'}),
    "semicolons": ({"delimiter": ";", "quoting": csv.QUOTE_ALL}, {"quote": '"'}),
    "escaped quotes": (
        {"doublequote": False, "escapechar": "\\", "quoting": csv.QUOTE_ALL},
        {"escape": "quotes", "quote": '"'},
    ),
    "no quotes": ({"delimiter": "\t", "escapechar": "\\", "quoting": csv.QUOTE_NONE}, {"escape": "all"}),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_whatever_a_csv_writer_saves_is_read_back(writer, monkeypatch):
    dialect, source = WRITERS[writer]
    values = st.lists(st.sampled_from([*'a"\\,;\t\n Né', ', "', "\r\n"]), max_size=5).map("".join)

    @settings(max_examples=40)
    @given(st.lists(st.tuples(values, values), min_size=1, max_size=4), st.sampled_from([1, 20, 2**20]))
    def check(pairs, block):
        monkeypatch.setattr(csv_files, "BLOCK_CHARACTERS", block)
        rows, text = [[str(number), *pair] for number, pair in enumerate(pairs)], io.StringIO()
        csv.writer(text, **dialect).writerows([["id", "a", "b"], *rows])
        found = read_file(text.getvalue(), **source)
        assert [[value or "" for value in row.values()] for row in found.rows] == rows

    check()
