"""Files that could be read in two ways: `init` keeps every row, and says what it chose."""

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.sources.reader import Request
from graph_etl.sources.typed import TypedSource
from graph_etl.sources.validate import validate_model
from graph_etl_tests.infer.models import MODEL, comments, created, kinds, outcomes, run_init, shape, write
from graph_etl_tests.infer.savers import as_workbook


def typed_rows():
    """The rows of the only source, as tuples, once the model has passed `validate`."""
    model = validate_model(MODEL)
    batches = list(TypedSource(Request.of(model, *model.sources)).batches())
    assert not any(batch.invalid for batch in batches)
    return [tuple(row.values()) for batch in batches for row in batch.table.to_pylist()]


# A file, its rows, and what a comment must say.
CASES = {
    "pandas' index": (",name,qty\n0,Bolt,5", [(0, "Bolt", 5)], "column_1 is filled and unique"),
    "R's row names": ('"name"\t"qty"\n"1"\t"Bolt"\t5\n', [(1, "Bolt", 5)], "as R writes it"),
    "R's spaces": ('"name" "qty"\n"1" "Big bolt" 5\n', [(1, "Big bolt", 5)], "Spaces stand between"),
    "rows that differ in a secret": ("pin,name\nx,a\ny,a", [("x", "a", 1), ("y", "a", 2)], "so they are numbered"),
    "a long name": (f"id,{'why ' * 300}\n1,2", [(1, 2)], ""),
    "a separator ends each row": ("id,name,qty\n1,Bolt,5,\n2,Nut,7,", [(1, "Bolt", 5), (2, "Nut", 7)], ""),
    "short rows": ("id,a,b\n1,x\n2,y\n3,z,k", [(1, "x", None), (2, "y", None), (3, "z", "k")], "missing from 2 rows"),
    "one column": ("name\nAnn\nLee, Bo\nC\ty", [("Ann",), ("Lee, Bo",), ("C\ty",)], "taken for text"),
    "one column of full names": ("name\nLee, Bo\nKim, Jo", [("Lee, Bo",), ("Kim, Jo",)], "taken for text"),
    "one column of decimal commas": ("kg\n2,5\n3,25", [(2.5, 1), (3.25, 2)], "taken for text"),
    "a company called Total": ("name,n\nShell,380\nTotal,200", [("Shell", 380), ("Total", 200)], "is less than a row"),
    "a quote that never closes": ('id,title\n1,"Heroes" by Bowie', [(1, '"Heroes" by Bowie')], "no closing quote"),
    "words around a fence": (
        "Here it is:\n```csv\nid,name\n1,a\n2,b\n3,c\n```\nAsk if you need more.",
        [(1, "a"), (2, "b"), (3, "c")],
        "looks like a note",
    ),
    "Ctrl-Z": ("id,name\r\n1,a\r\n\x1a", [(1, "a")], ":3 is a closing line"),
    "a repeated header": ("id,name\n1,a\nid,name\n2,b", [(1, "a"), (2, "b")], ":3 is a repeat of the header"),
    "a ruler": ("code,name\n----,----\nA1,Ann\n\n(1 rows affected)", [("A1", "Ann")], ":2 is a ruler"),
    "units": ("time;temp\n;[C]\n2020-08-14 22:00;25,5", [("2020-08-14T22:00:00", 25.5)], ":2 is a row of units"),
    "a title": ("Report\n\nid,name\n1,a", [(1, "a")], ":1 is a title"),
    "a sorted file": (
        "ann,Berlin\nbob,Paris\nid,city\nzoe,Rome",
        [("bob", "Paris"), ("id", "city"), ("zoe", "Rome")],
        "is taken for the header, though it is text like the rows",
    ),
    "pairs": ("alice,bob\nbob,carol", [("bob", "carol")], "taken for the header, though 'bob' is also a value"),
    "no header above text": ("ann,34\nbob,27", [("ann", 34), ("bob", 27)], "looks like a row"),
    "no header, and equal cells": ("1,1\n2,3", [(1, 1), (2, 3)], "looks like a row"),
    "no header, and gaps": ("1,,NA,true\n2,5,6,false", [(1, None, None, True), (2, 5, 6, False)], "looks like a row"),
    "years as a header": ("land,2023,2024\nde,1,2", [("de", 1, 2)], "though '2023' could be a value"),
    "stray quotes": (
        'id\ttitle\tyear\nt1\t"Open\t1990\nt2\tPlain\t1991\nt3\tDisc 12"\t1992',
        [("t1", '"Open', 1990), ("t2", "Plain", 1991), ("t3", 'Disc 12"', 1992)],
        "a quote opens here",
    ),
    "spaces before quotes": ('id, name\n1, "Ann Lee"', [(1, "Ann Lee")], ""),
    "escaped quotes": ('id,name\n1,"a \\"big\\" box"', [(1, 'a "big" box')], "`escape: quotes`"),
    "a text dump": ("1\ta\\\\b\n2\t\\N\n", [(1, "a\\b"), (2, None)], "`escape: all`"),
    "sep=": ("sep=~\nid~name\n1~a", [(1, "a")], ""),
    "two marks": ("id\trent\tarea\n1\t1.200\t54,5", [(1, "1.200", 54.5)], "a decimal mark or a thousands mark"),
    "codes": ("id,icd\n1,250.10\n2,250.1", [(1, "250.10"), (2, "250.1")], "would become one number"),
    "whole codes": ("id,icd\n1,250\n2,250.0", [(1, "250"), (2, "250.0")], "would become one number"),
    "prices": ("id,price\n1,2.50\n2,2.5", [(1, 2.5), (2, 2.5)], ""),
    "no leading zero": ("id,r\n1,-.17\n2,.93\n3,1e+05", [(1, -0.17), (2, 0.93), (3, 1e5)], ""),
    "money": ('id,net,tax\n1,"$1,200.50",12%\n2,($30.00),7.5%', [(1, 1200.5, 0.12), (2, -30, 0.075)], "stored as 0.12"),
    "two currencies": (
        "id,net,plate\n1,$5,ABC 12\n2,€5,ABC 13",
        [(1, "$5", "ABC 12"), (2, "€5", "ABC 13")],
        "not money",
    ),
    "signs and groups": (
        "id;a;b;c\n1;1 200,5;(3,50);inf\n2;\u22123;4,25-;2,5",
        [(1, 1200.5, -3.5, float("inf")), (2, -3, -4.25, 2.5)],
        "",
    ),
    "two-digit years": ("id,born\n1,16-07-68", [(1, "16-07-68")], "`first_year`"),
    "a zone's name": ("id,at\n1,2024-01-15 10:00:00 EST", [(1, "2024-01-15 10:00:00 EST")], "the zone's name EST"),
    "lists": (
        'id,tags,sizes,at\n1,"[\'red\', \'blue\']","[1, 2]","[0.5, 1.0]"\n2,[],[],[]',
        [(1, ["red", "blue"], [1, 2], [0.5, 1]), (2, [], [], [])],
        "",
    ),
    "R's gaps": (
        '"id","sex","kg","x"\n1,NA,NA,NA\n2,"male",3.5,NA',
        [(1, None, None, None), (2, "male", 3.5, None)],
        "",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_what_is_read_and_said(case):
    text, rows, said = CASES[case]
    run_init(*write(things=text))
    assert typed_rows() == rows
    assert said in comments()
    assert created() == {"Thing": len(rows)}
    assert "on_invalid" not in MODEL.read_text()


def test_a_name_that_no_property_can_have_is_refused():
    with pytest.raises(GraphEtlError, match=r"things\.csv: the column name .* holds a NUL"):
        run_init(*write(things="id,length\0,weight\n1,2,3\n"))


def test_quotes_stay_on_where_other_fields_need_them():
    with pytest.raises(GraphEtlError, match=r"things\.csv:3: .* no closing quote at its end\. Double"):
        run_init(*write(things='id,title\n1,"Low"\n2,"Heroes" by Bowie\n'))


def test_a_line_that_could_be_data_is_a_warning_whose_advice_works():
    write(words="Our words\nen,de\nhouse,Haus\nen,de\n")
    model = "sources: {{s: {{csv: words.csv{}}}}}\nnodes: {{Word: {{source: s, key: {}}}}}"
    MODEL.write_text(model.format("", "en"))
    [warning] = outcomes()["Word"].warnings
    assert warning.startswith("words.csv:4 is a repeat of the header") and "`skip`" in warning
    MODEL.write_text(model.format(", skip: 2, header: [english, german]", "english"))
    assert (created(), outcomes()["Word"].warnings) == ({"Word": 2}, [])


def test_a_plain_header_raises_no_doubt():
    run_init(*write(things="name,qty\nBolt,5\n", towns="code,name\nB,Berlin\n"))
    assert "header" not in comments()


def test_a_word_for_a_gap_among_a_sheets_numbers():
    run_init(as_workbook(["id", "kg"], [[1, 1.234], [2, "n/a"]]))
    assert typed_rows() == [(1, 1.234), (2, None)]


def test_a_sheet_without_a_header():
    run_init(as_workbook([1, "Bolt", 2.5], [[2, "Nut", 3]]))
    assert typed_rows() == [(1, "Bolt", 2.5), (2, "Nut", 3)]


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("Id,item,qty\n1,Bolt,5\n,Nut,7\n2,Cog,1\n", {"Order": 3}),
        ("Id,item,qty\n1,Bolt,5\n,Bolt,7\n2,Bolt,5\n", {"Order": 3}),
        ("Id,item\n1,Bolt\n1,Cog\n,Nut\n2,Bolt\n", {"Order": 2, "OrderLine": 4, "HAS_ORDER": 3}),
    ],
)
def test_a_row_without_the_id_is_kept(text, counts):
    run_init(*write(orders=text))
    assert created() == counts
    assert "on_invalid" not in MODEL.read_text()


def test_a_row_without_an_id_that_others_refer_to_is_kept():
    run_init(*write(users="user_id,name\n1,Ann\n,Bo\n2,Cy\n", logins="login_id,user_id\n1,2\n"))
    assert created() == {"User": 2, "UserLine": 3, "Login": 1, "HAS_USER": 3}
    assert "user_id is empty in 1 row" in comments()


def test_a_link_to_a_row_that_its_file_lacks_is_kept(latest_project):
    files = write(
        users="id\n1\n2\n",
        films="id\n1\n2\n",
        ratings="user_id,film_id,stars\n1,1,5\n2,9,4\n",
        views="user_id,film_id\n1,1\n2,2\nguest,2\n",
    )
    run_init(*files)
    latest_project.load()
    nodes, edges = shape(latest_project.graph)
    assert (nodes, edges["User", "RATINGS", "Film"]) == ({"User": 2, "Film": 3, "View": 3}, 2)
    assert "user_id" in kinds("View")
