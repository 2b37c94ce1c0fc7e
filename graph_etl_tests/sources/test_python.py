"""DataFrames as sources, and transforms."""

import datetime as dt
import sys
from decimal import Decimal
from pathlib import Path
from textwrap import dedent

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from graph_etl.model.parse import load_model
from graph_etl.model.versions import entry_version
from graph_etl.sources.files import csv as csv_files
from graph_etl.sources.validate import validate_model
from graph_etl_tests.sources.reading import execute, failure, read, read_file, save_model

BIG = 2**53 + 1


def code(text, name="clean"):
    Path(f"{name}.py").write_text(dedent(text))


def read_value(value):
    return read({"asset": "raw/table"}, request={"upstream": {"s": value}})


def test_a_frames_types_and_missing_values():
    cases = [
        (pd.array([BIG, None], "Int64"), "integer", BIG),
        (np.array([BIG, np.nan], object), "integer", BIG),
        (pd.Categorical([BIG, None], pd.Index([BIG])), "integer", BIG),
        ([2.5, np.nan], "float", 2.5),
        (np.array([Decimal("1.10"), pd.NA]), "float", 1.1),
        (["nan", None], "string", "nan"),
        (pd.to_datetime(["2024-01-01 00:00:00.000000001", None]), "local_datetime", "2024-01-01T00:00:00.000000001"),
        (pd.to_datetime(["2024-01-01 10:00+02:00", None]), "zoned_datetime", "2024-01-01T10:00:00+02:00"),
        (pd.to_timedelta(["36h", None]), "duration", "PT36H"),
        ([dt.date(2024, 1, 2), pd.NaT], "date", "2024-01-02"),
        (pd.PeriodIndex(["2024-01", None], freq="M"), "string", "2024-01"),
        ([np.array([1, 2]), None], "list<integer>", [1, 2]),
        ([{"a": 1}, None], "string", '{"a":1}'),
    ]
    frame = pd.DataFrame({number: case[0] for number, case in enumerate(cases)})
    found = read_value(frame.set_axis(pd.Index([7, 8], name="id")))
    assert [(found.kinds[str(n)], found.rows[0][str(n)]) for n in frame] == [case[1:] for case in cases]
    assert found.rows[1] == {"id": 8} | dict.fromkeys(map(str, frame))


def test_tables_in_an_iterator():
    found = read_value(iter([pd.DataFrame({"id": [1]}), pa.table({"id": [2], "n": [float("nan")]})]))
    assert (found.rows, found.places[1]) == ([{"id": 1, "n": None}, {"id": 2, "n": None}], ("raw/table", 2))
    assert read_value([]).rows == []
    assert "Give a DataFrame" in failure(read_value, None)


def test_a_generator_fails_with_its_own_traceback():
    code("""
        import pandas as pd
        def rows(fail=False):
            yield pd.DataFrame({"id": [1]})
            yield pd.DataFrame({"id": [2 // (not fail)]})
        def broken():
            return rows(True)
    """)
    assert read({"python": "clean:rows"}).column("id") == [1, 2]
    assert 'clean.py", line 5, in rows' in failure(read, {"python": "clean:broken"})


def test_a_transform_gets_text_and_its_rows_keep_their_places():
    code("""
        def run(frame):
            assert frame["n"].isna().tolist() == [False, True, False, False]
            frame = frame[frame["Old ID"] != "2"].rename(columns={"Old ID": "id"})
            return frame.assign(id=frame["id"] + "!").iloc[::-1]
    """)
    Path("a.csv").write_text("Old ID,n\n007,1\n2,NULL\nragged\n")
    Path("b.csv").write_text("Old ID,n\n\n3,x\n4,4\n")
    found = read({"csv": "*.csv", "transform": "clean:run", "nulls": "NULL", "columns": {"n": "integer"}})
    assert found.rows == [{"id": "4!", "n": 4}, {"id": "007!", "n": 1}]
    assert (found.places, sorted(found.invalid), found.typed.dropped) == ([("b.csv", 4), ("a.csv", 2)], [3, 4], 1)


@pytest.mark.parametrize(
    ("body", "places", "dropped"),
    [
        ("frame.iloc[1:].reset_index(drop=True)", [("clean:run()", 1), ("clean:run()", 2)], 1),
        ("frame.iloc[2:].reset_index()", [("t.csv", 4)], 2),
        ("frame.groupby('id').size().to_frame('n')", [("clean:run()", 1), ("clean:run()", 2)], 1),
        ("frame.iloc[[0, 0, 0]]", [("t.csv", 2)] * 3, 2),
        ("frame.iloc[:0]", [], 3),
    ],
)
def test_a_rebuilt_index_is_never_taken_for_lines(body, places, dropped):
    code(f"def run(frame): return {body}")
    found = read_file("id\na\nb\nb\n", transform="clean:run")
    assert (found.places, found.typed.dropped) == (places, dropped)
    assert "_row" not in found.kinds


def test_batches_are_transformed_one_by_one(monkeypatch):
    monkeypatch.setattr(csv_files, "BLOCK_CHARACTERS", 3)
    code("def run(frame): return frame.assign(size=len(frame))")
    content = "id\n" + "1\n" * 9
    assert set(read_file(content, transform="clean:run").column("size")) == {9}
    sizes = read_file(content, transform={"call": "clean:run", "batches": True}).column("size")
    assert (len(sizes), max(sizes)) == (9, 2)
    assert read_file("id\n", properties=["size"], transform={"call": "clean:run", "batches": True}).rows == []


def test_a_transform_that_changes_nothing_changes_no_type(postgres):
    code("def run(frame): return frame.assign(year=frame['at'].dt.year, twice=frame['price'] * 2)")
    execute(
        url := postgres("same"),
        f"CREATE TABLE t AS SELECT {BIG} AS id, now() AS at, localtime AS clock, current_date AS day, 1.5 AS price, "
        "true AS ok, interval '1 month' AS span, ARRAY[current_date] AS days, 'a'::bytea AS b;"
        "INSERT INTO t VALUES (NULL)",
    )
    plain, found = read({"table": "db.t"}, url=url), read({"table": "db.t", "transform": "clean:run"}, url=url)
    assert [{name: row[name] for name in plain.kinds} for row in found.rows] == plain.rows
    assert {name: found.kinds[name] for name in plain.kinds} == plain.kinds
    assert found.column("twice") == [3.0, None]


def test_a_transform_that_raises_shows_the_users_traceback():
    code("def run(frame):\n    return 1 / 0")
    message = failure(read_file, "id\n1\n", transform="clean:run")
    assert 'clean.py", line 2, in run' in message
    assert message.endswith("ZeroDivisionError: division by zero")
    assert "user_code" not in message
    code("def run(frame): pass")
    assert "returned NoneType" in failure(read_file, "id\n1\n", transform="clean:run")
    for call, hint in (("clean:rum", "'run'"), ("claen:run", "'clean'")):
        assert f"Did you mean {hint}?" in failure(validate_model, save_model({"csv": "t.csv", "transform": call}))


def test_two_models_may_use_the_same_module_names(tmp_path, monkeypatch):
    for name in ("east", "west"):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        code("import shared\ndef run(frame): return frame.assign(side=shared.SIDE)", "email")
        code(f"SIDE = {name!r}", "shared")
        assert read_file("id\n1\n", transform="email:run").column("side") == [name]
    assert "shared" not in sys.modules


def test_the_version_follows_the_code_without_running_it():
    versions = set()
    for text in ("raise SystemExit(1)", "raise SystemExit(2)", "raise SystemExit(1)"):
        code(text)
        model = load_model(save_model({"python": "clean:run"}))
        versions.add(entry_version(model, model.entries[0]))
    assert len(versions) == 2
