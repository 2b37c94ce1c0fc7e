"""Files as APIs, pandas and spreadsheets write them."""

import json
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.sources.files import json as json_files
from graph_etl_tests.infer.models import MODEL, comments, created, kinds, run_init, settings, write

ROWS = [{"id": 1}, {"id": 2}]
PRICES = [["sku", "name", "price"], [1, "a", 1.5], [2, "b", 2]]


def write_json(**files):
    for name, document in files.items():
        Path(f"{name}.json").write_text(json.dumps(document))
    return [f"{name}.json" for name in files]


def write_table(name, rows):
    if name.endswith(".csv"):
        Path(name).write_text("\n".join(",".join("" if each is None else str(each) for each in row) for row in rows))
        return name
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(name)
    return name


def test_rows_within_a_json_object():
    Path("towns.json").write_bytes('{"data": {"items": [{"id": "Köln"}]}}'.encode("cp1252"))
    files = write_json(
        films={"meta": {"n": 2, "sorts": [{"by": "id"}]}, "data": {"items": ROWS}, "links": [{"rel": "next"}]},
        db={"users": {"count": 2, "items": ROWS}, "orders": {"count": 1, "items": [{"id": 7, "user_id": 2}]}},
        none={"count": 0, "data": []},
        shop={"id": 1, "address": {"city": "Ulm"}},
    )
    run_init("towns.json", *files)
    paths = {"towns": "data.items", "films": "data.items", "users": "users.items", "orders": "orders.items"}
    assert settings("records") == paths | {"shop": None}
    assert created() == {"Town": 1, "Film": 2, "User": 2, "Order": 1, "Shop": 1, "HAS_USER": 1}
    assert "meta.n, meta.sorts, links of films.json: only the rows under data.items are read" in comments()
    assert "none.json[data]: it has no rows to go by" in comments()


def test_a_series_of_pages_and_a_series_of_rows():
    pages = write_json(films1={"page": 1, "results": ROWS}, films2={"page": 2, "results": [{"id": 3}]})
    rows = write_json(order1={"id": 1, "items": ROWS}, order2={"id": 2, "items": ROWS})
    run_init(*pages, *rows)
    assert settings("records") == {"films": "results", "order": None}
    assert created() == {"Film": 3, "Order": 2, "Item": 2, "HAS_ITEM": 4}


def test_an_object_around_rows_may_be_longer_than_a_row(monkeypatch):
    monkeypatch.setattr(json_files, "BLOCK_CHARACTERS", 20)
    monkeypatch.setattr(json_files, "MOST_RECORD_CHARACTERS", 50)
    run_init(*write_json(films={"data": [{"id": n} for n in range(30)]}))
    assert created() == {"Film": 30}


@pytest.mark.parametrize(
    ("document", "said"),
    [
        ({"u1": {"name": "a"}, "u2": {"age": 2}}, "it is an object keyed by values such as 'u1'. Save it as a list"),
        ({"ann": {"age": 1, "pets": ROWS}, "bo": {"age": 2, "pets": ROWS}}, "keyed by values such as 'ann'"),
        ({"2024-01-01": ROWS, "2024-01-02": ROWS}, "keyed by values such as '2024-01-01'"),
        ({"count": 2, "data": {"u1": {"n": 1}, "u2": {"n": 2}}}, "data is an object keyed by"),
        ({"id": {"0": 1, "1": 2}, "name": {"0": "a", "1": "b"}}, 'it holds columns.*orient="records"'),
        ({"id": [1, 2], "name": ["a", "b"]}, "it holds columns"),
        ({"columns": ["id"], "index": [0, 1], "data": [[1], [2]]}, 'orient="records"'),
        ({"status": "ok", "data": {"id": 1}}, "no list of objects in it"),
    ],
)
def test_json_that_has_no_rows_is_refused(document, said):
    with pytest.raises(GraphEtlError, match=rf"^users\.json cannot be read as rows: .*{said}"):
        run_init(*write_json(users=document))
    assert not MODEL.exists()


def test_json_without_any_object_is_refused():
    with pytest.raises(GraphEtlError, match=r"users\.json"):
        run_init(*write_json(users=[[1, 2]]))


@pytest.mark.parametrize("name", ["employees.csv", "employees.json", "employees.parquet"])
def test_ids_saved_as_floats(name):
    columns = {"id": [1, 2, 3], "manager_id": [None, 1.0, 1.0], "reports_to": [None, 1.0, 2.0]}
    columns |= {"team": [7.0, None, 7.0], "bonus": [1.0, None, 2.0], "section_no": [1.0, 1.5, 2.0]}
    write_table("employees.csv", [columns, *zip(*columns.values(), strict=True)])
    write_json(employees=pa.table(columns).to_pylist())
    pyarrow.parquet.write_table(pa.table(columns), "employees.parquet")
    run_init(name, *write(teams="id,version\n7,1.0\n"))
    assert created() == {"Employee": 3, "Team": 1, "MANAGED_BY": 2, "REPORTS_TO": 2, "HAS_TEAM": 2}
    section = "string" if name.endswith(".csv") else "float"
    assert kinds("Employee") == {"id": "integer", "bonus": "float", "section_no": section}
    assert kinds("Team")["version"] == "string"


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_totals_become_a_footer(suffix):
    endings = {
        "plain": [["Total", None, 3.5]],
        "formula": [[], ["Total", None, "=SUM(C2:C3)"]],
        "broken": [["Total", None, "#N/A"]],
        "bare": [["Total", None, None]],
        "noted": [["Total", None, 3.5], ["Exported on Monday"]],
        "taxed": [["Subtotal", None, 3.5], ["VAT 20%", None, 0.7], [None, "Total", "4.20 EUR"]],
    }
    files = [write_table(f"{name}.{suffix}", PRICES + rows) for name, rows in endings.items()]
    run_init(*files, write_table(f"oil.{suffix}", [["name", "price"], ["Total", 1], ["Shell", 2]]))
    assert settings("footer") == dict.fromkeys(endings, 1) | {"noted": 2, "taxed": 3, "oil": None}
    assert created() == {name.title(): 2 for name in (*endings, "oil")}
    assert ":4: the last row looks like a total. If it is data, set footer to 0." in comments()
    assert "on_invalid" not in MODEL.read_text()


def test_a_series_has_a_footer_only_if_each_file_has():
    files = write(sales1="id,n\n1,5\nTotal,5\n", sales2="id,n\n2,5\n3,5\n")
    with pytest.raises(GraphEtlError, match=r"sales1\.csv ends with a total, and sales2\.csv does not"):
        run_init(*files)
    write(sales2="id,n\n2,5\n3,5\nTotal,10\n")
    run_init(*files)
    assert created() == {"Sale": 3}


@pytest.mark.parametrize("name", ["prices.csv", "prices.xlsx"])
def test_an_error_cell_costs_only_its_value(name):
    run_init(write_table(name, [*PRICES, [3, "#N/A", "#DIV/0!"], [4, "NULL", "#N/A"]]))
    assert list(settings("nulls")["prices"]) == ["#DIV/0!", "#N/A", "NULL"]
    assert created() == {"Price": 4}
    assert kinds("Price")["price"] == "float"
    assert "on_invalid" not in MODEL.read_text()


def test_a_formula_without_a_value_is_refused():
    with pytest.raises(GraphEtlError, match=r"\]:4: price is a formula that was never calculated\. Open the file"):
        run_init(write_table("prices.xlsx", [*PRICES, [3, "c", "=C2*2"]]))


def test_an_amount_is_no_key():
    pairs = "order_id,sku_id,{}\n1,a,{}\n1,a,{}\n2,b,{}\n"
    files = write(
        picks=pairs.format("qty", 1, 2, 3),
        packs=pairs.format("menge", 1, 2, 3),
        bills=pairs.format("net", 1.5, 2.5, 3.5),
        quotes=pairs.format("price", "$1", "$2", "$3"),
        ships=pairs.format("qty,line", "1,1", "2,2", "3,1"),
        gifts="amount,donor\n5,a\n6,b\n",
    )
    run_init(*files)
    numbered = dict.fromkeys(["picks", "packs", "bills", "quotes"], "row_number")
    assert settings("row_number") == numbered | {"ships": None, "gifts": None}
    assert created() == {"Order": 2, "Sku": 2, "Gift": 2} | {name.upper(): 3 for name in (*numbered, "ships")}
    assert "(order_id, sku_id, line) is filled and unique" in comments()
    assert "donor is filled and unique" in comments()


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("empty/nosuch.json", r"Check the path: the folder .*empty is empty\.$"),
        ("absent/nosuch.json", r"Check the path: the folder .*absent does not exist\.$"),
        ("*/nosuch.json", r"Check the pattern\.$"),
    ],
)
def test_a_missing_file_with_nothing_beside_it(path, said):
    Path("empty").mkdir()
    with pytest.raises(GraphEtlError, match=said):
        run_init(path)
