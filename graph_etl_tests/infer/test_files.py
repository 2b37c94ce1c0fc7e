import datetime as dt
import gzip
import json
import random
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.model.parse import load_model
from graph_etl_tests.infer.models import MODEL, SEEDS, comments, created, kinds, outcomes, run_init, shape, write
from graph_etl_tests.project import ROOT, run_command


def test_the_shop(latest_project):
    run_init(ROOT / "data/shop/products.csv", ROOT / "data/shop/orders.csv")
    latest_project.load()
    assert shape(latest_project.graph) == (
        {"Product": 60, "Category": 5, "Customer": 77, "Order": 300},
        {
            ("Product", "IN_CATEGORY", "Category"): 60,
            ("Order", "FOR_CUSTOMER", "Customer"): 300,
            ("Order", "HAS_PRODUCT", "Product"): 764,
        },
    )
    assert latest_project.nodes("Product", "product_id")[0]["sku"] == "0140891"
    assert set().union(*latest_project.nodes("Customer")) == {"customer_id", "email", "birthday"}
    assert "Rows that share it agree on email, birthday" in comments()


def test_northwind(datasets, latest_project):
    run_init(*sorted((datasets / "northwind/sql-export").glob("*.csv")))
    latest_project.load()
    assert shape(latest_project.graph) == (
        {"Order": 830, "Product": 77, "Supplier": 29, "Employee": 9, "Category": 8, "Customer": 91},
        {
            ("Order", "HAS_PRODUCT", "Product"): 2155,
            ("Order", "HAS_EMPLOYEE", "Employee"): 830,
            ("Order", "FOR_CUSTOMER", "Customer"): 830,
            ("Product", "SUPPLIED_BY", "Supplier"): 77,
            ("Product", "IN_CATEGORY", "Category"): 77,
            ("Employee", "REPORTS_TO", "Employee"): 8,
        },
    )


def test_ragged_rows_and_null_words_of_the_northwind_guide(datasets):
    run_init(datasets / "northwind/guide")
    found = outcomes()
    assert (found["Order"].counts["created"], found["Order"].counts["invalid"]) == (654, 176)
    assert (found["REPORTS_TO"].counts["created"], found["HAS_TERRITORY"].counts["created"]) == (8, 49)
    assert "176 rows that cannot be read" in comments()


def test_types():
    columns = {
        "id": ("1", " 2", "integer"),
        "code": ("12", "012", "string"),
        "zip": ("12345", "54321", "string"),
        "dial": ("+49", "+1", "string"),
        "long": ("1", "12345678901234567890", "string"),
        "precise": ("1.5", "0.12345678901234567891", "string"),
        "price": ("1", "2.50", "float"),
        "euros": ("1.234,5", "2,5", "float"),
        "gap": ("N/A", "3", "integer"),
        "country": ("NA", "NO", "string"),
        "score": ("NA", "3", "string"),
        "flag": ("Yes", "no", "boolean"),
        "sex": ("F", "F", "string"),
        "day": ("01/02/2024", "13/02/2024", "date"),
        "unclear": ("01/02/2024", "03/02/2024", "string"),
        "impossible": ("2024-02-29", "2023-02-29", "string"),
        "at": ("2024-01-01 10:00:00+02:00", "2024-01-01T10:00:00Z", "zoned_datetime"),
        "mixed": ("2024-01-01 10:00:00", "2024-01-01T10:00:00Z", "string"),
        "opens": ("09:30", "17:00:00", "local_time"),
    }
    lines = ["\t".join(columns), *("\t".join(each[row] for each in columns.values()) for row in (0, 1))]
    run_init(*write(things="\n".join(lines)))
    assert kinds("Thing") == {name: each[2] for name, each in columns.items()}
    assert "'01/02/2024' could have the day or the month first" in comments()


def test_the_last_row_counts():
    rows = "".join(f"{n},{n},{n},2024-01-01\n" for n in range(1, 60_000))
    run_init(*write(things=f"id,size,code,day\n{rows}60000,0.5,007,soon\n"))
    assert kinds("Thing") == {"id": "integer", "size": "float", "code": "string", "day": "string"}
    assert "it has 'soon'" in comments()


def test_references_by_name_and_by_value():
    files = write(
        users="id,name,manager_id,age,password\n1,a,,2,hunter2\n2,b,1,1,hunter3\n3,c,1,3,hunter4\n",
        follows="src,dst\n1,2\n2,3\n",
        airports="iata,city\nBER,Berlin\nLHR,London\nJFK,York\n",
        trips="trip_id,user_id,origin,stop\nt1,1,BER,LHR\nt2,9,BER,JFK\nt3,2,LHR,BER\n",
    )
    run_init(*files)
    relationships = {"MANAGED_BY": 2, "FOLLOWS": 2, "HAS_USER": 2, "FROM_AIRPORT": 3, "HAS_STOP": 3}
    assert created() == {"User": 3, "Airport": 3, "Trip": 3} | relationships
    assert list(kinds("User")) == ["id", "name", "age"]
    assert "user_id" in kinds("Trip")
    assert "hunter" not in MODEL.read_text()


def test_things_without_a_file_of_their_own():
    files = write(
        ratings="user_id,movie_id,day,stars\n1,a,2024-01-01,3\n1,a,2024-01-02,4\n2,b,2024-01-01,4\n",
        logins="login_id,UserID\n1,2\n2,x\n3,x\n",
    )
    run_init(*files)
    assert created() == {"User": 3, "Movie": 2, "Login": 3, "RATINGS": 3, "HAS_USER": 3}


def test_a_key_with_a_few_mistakes():
    rows = "".join(f"{n},name {n}\n" for n in range(30))
    run_init(*write(users=f"user_id,name\n{rows}3,name 3\n,nobody\n"))
    assert created() == {"User": 31}
    assert "user_id is empty in 1 row, so it is not the key" in comments()


def test_rows_that_disagree_on_a_key_are_all_kept(latest_project):
    rows = "".join(f"{n},{n % 7},name {n}\n" for n in range(30))
    run_init(*write(users=f"user_id,age,name\n{rows}3,3,other\n", logins="login_id,user_id\n1,3\n"))
    latest_project.load()
    assert shape(latest_project.graph)[0] == {"User": 30, "UserLine": 31, "Login": 1}
    found = "MATCH (:Login)-->(u:User)<--(l:UserLine) RETURN u.age, l.name ORDER BY l.name"
    assert list(map(tuple, latest_project.graph.rows(found))) == [(3, "name 3"), (3, "other")]
    assert "user_id repeats with other values in 1 row" in comments()


def test_rows_that_nothing_tells_apart_are_numbered():
    files = write(
        readings="Row Number,low,high\na,1.5,\na,,2.5\na,1.5,2.5\n",
        ratings="user_id,movie_id,stars\n1,a,\n1,a,4.5\n2,b,4.5\n",
        weights="kg,lb\n1.5,\n,2.5\n",
    )
    run_init(*files)
    assert created() == {"Reading": 3, "Weight": 2, "User": 2, "Movie": 2, "RATINGS": 3}
    assert list(kinds("Reading")) == ["row_number_", "Row Number", "low", "high"]
    assert "No columns tell the 3 rows of ratings apart" in comments()


def test_a_file_without_a_valid_row_is_left_out_with_the_reason():
    Path("things.jsonl").write_text("5\n")
    with pytest.raises(GraphEtlError, match=r"only 1 row that cannot be read.* not a JSON object"):
        run_init("things.jsonl")


def test_layouts():
    files = write(
        towns="Report\n\nid;name;area\n1;Köln;1,5\n".encode("cp1252"),
        bare="1,a\n2,b\n",
        twice="id,x,x\n1,a,b\n",
        none="",
    )
    run_init(*files)
    assert created() == {"Town": 1, "Bare": 2, "Twice": 1}
    assert "none.csv: it is empty" in comments()


def test_a_series_of_files_is_one_source():
    run_init(*sorted((ROOT / "data/daily/orders").glob("*.csv")), ROOT / "data/daily/customers.csv")
    assert load_model(MODEL).sources["orders"].csv.endswith("orders/*.csv")
    assert {"Order", "Customer", "FOR_CUSTOMER"} <= set(created())


def test_every_kind_of_file():
    films = {"id": [1, 2], "cost": [Decimal("0.12345678901234567891"), None], "tags": [["a"], []], "code": ["1", "2"]}
    pyarrow.parquet.write_table(pa.table(films), "films.parquet")
    shows = [{"show_id": 1, "film_id": 2, "on": "2024-01-01"}, {"show_id": 2, "film_id": 2, "cinema_id": 7}]
    Path("shows.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, shows)).encode()))
    Path("prizes.json").write_text(json.dumps({"count": 2, "items": [{"id": "a"}, {"id": "b"}]}))
    book = openpyxl.Workbook()
    for title, rows in {"cinemas": [["id", "opened"], [7, dt.date(2020, 1, 1)]], "seats": [["id"], [1], [2]]}.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("book.xlsx")
    run_init("films.parquet", "shows.jsonl.gz", "prizes.json", "book.xlsx")
    assert created() == {"Film": 2, "Show": 2, "Prize": 2, "Cinema": 1, "Seat": 2, "HAS_FILM": 2, "HAS_CINEMA": 1}
    assert kinds("Film") == {"id": "integer", "cost": "string", "tags": "list<string>", "code": "string"}
    assert kinds("Show")["on"] == "date"


@pytest.mark.parametrize("seed", SEEDS)
def test_random_files_load_and_lose_no_column(seed):
    rng = random.Random(seed)
    names = ["id", "user_id", "user_name", "order_id", "order_date", "shop_id", "shop_name", "parent_id", "note", "n"]
    pools = [["1", "2", "3"], [*map(str, range(99))], ["1", "01", " 1", "x", ""], ["2024-01-01", "NULL"], ["1.5", "2"]]
    files, wanted = {}, set()
    for file in ("users", "orders", "events"):
        columns = {name: rng.choice(pools) for name in rng.sample(names, rng.randint(1, 5))}
        rows = [",".join(map(rng.choice, columns.values())) for _ in range(rng.choice([2, 5, 30]))]
        files[file] = "\n".join([",".join(columns), *rows])
        wanted |= {(file, name) for name in columns}
    run_init(*write(**files))
    assert sum(created().values()) and "on_conflict" not in MODEL.read_text()
    model = load_model(MODEL)
    named = [(each.source, each.named_columns().values()) for entry in model.entries for each in entry.mappings]
    used = {(source, name) for source, lists in named for names in lists for name in names}
    assert {each for each in wanted - used if f"- {each[0]}.csv: " not in comments()} == set()


def test_no_file_is_overwritten():
    Path("new").mkdir()
    Path("new/orders.csv").write_text("mine")
    with pytest.raises(UsageError, match=r"orders\.csv would be overwritten"):
        run_init("--example", "shop", "--out", "new/graph.yaml")
    assert [each.name for each in Path("new").iterdir()] == ["orders.csv"]
    files = write(things="id\n1\n")
    assert run_command("init", *files, "--out", "deep/er/graph.yaml").returncode == 0
    assert created("deep/er/graph.yaml") == {"Thing": 1}
    again = run_command("init", *files, "--out", "deep/er/graph.yaml")
    assert (again.returncode, "would be overwritten" in again.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ((), "Give one of"),
        (("thing.csv",), "Did you mean 'things.csv'"),
        (("UNSET_URL",), "neither a file nor an environment variable"),
        (("things.csv", "sqlite:///db.db"), "Give one database, or only files"),
        (("me:secret@host/db",), "^The URL must look like"),
        (("sqlite:///absent.db",), "is not at"),
        (("things.csv",), "no rows to go by"),
    ],
)
def test_wrong_calls(arguments, said):
    write(things="id\n")
    with pytest.raises(GraphEtlError, match=said):
        run_init(*arguments)
    assert not MODEL.exists()
