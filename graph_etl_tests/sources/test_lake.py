"""DuckDB files, Delta tables, Iceberg tables and Hive folders."""

import datetime as dt
import json
import struct
import subprocess
import sys
import uuid
import zlib
from decimal import Decimal
from pathlib import Path
from random import Random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    write_manifest,
    write_manifest_list,
)
from pyiceberg.typedef import Record
from pyiceberg.types import LongType, StringType
from pyroaring import BitMap

from graph_etl.model.parse import load_model
from graph_etl.sources.reader import Bounds
from graph_etl.sources.validate import validate_model
from graph_etl.sources.versions import is_observable, source_version
from graph_etl_tests import lake
from graph_etl_tests.sources.reading import failure, read, save_model

URL = "duckdb:///lake.duckdb"
ICEBERG = {"iceberg": {"catalog": "lake", "table": "shop.t"}}
IDS = pa.table({"id": [1, 2, 3, 4]})
START = dt.datetime(2024, 3, 1)


@pytest.fixture(autouse=True)
def lake_catalog(own_environment, monkeypatch):
    for name, value in lake.catalog_variables(".").items():
        monkeypatch.setenv(name, value)


def by_id(found):
    return sorted(found.rows, key=lambda row: row["id"])


@pytest.mark.parametrize("kind", lake.KINDS)
def test_values_are_those_of_a_parquet_file_and_only_the_columns_in_use_are_read(kind):
    table = pa.table(
        {
            "id": [1, 2],
            "part": ["a/b c=é%+'", None],
            'odd "name".x': [1.5, None],
            "price": [Decimal("1.25"), None],
            "day": [dt.date(9999, 12, 31), None],
            "local": [dt.datetime(1500, 1, 2, 3, 4, 5, 6), None],
            "zoned": pa.array([START, None], pa.timestamp("us", "UTC")),
            "raw": [b"\0\xff", None],
            "tags": [["a", "b"], None],
            "lines": [[{"n": 1}], []],
            "owner": [{"name": "Ann"}, None],
            "open": [True, None],
        }
    )
    pq.write_table(table, "plain.parquet")
    source, plain = lake.save(kind, table, by="part"), read({"parquet": "plain.parquet"})
    found = read(source, url=URL)
    assert (by_id(found), found.kinds, found.invalid) == (plain.rows, plain.kinds, {})
    narrow = read(source, url=URL, properties=["price"])
    assert set(narrow.kinds) == {"id", "price"} and {"part", "raw"} < set(narrow.typed.result.unread_columns)
    assert [row["owner.name"] for row in by_id(read(source, url=URL, properties=["owner.name"]))] == ["Ann", None]
    validate_model(save_model(source, url=URL, properties=["part"]))
    assert "Did you mean 'part'?" in failure(validate_model, save_model(source, url=URL, properties=["parts"]))


@pytest.mark.parametrize("by", ["part", "n", "day", "at"])
@pytest.mark.parametrize("kind", lake.KINDS)
def test_bounds_keep_every_wanted_row_and_leave_out_others(kind, by):
    dice, words = Random(7), ["a", "it's", "b/é", "B"]
    moments = [START + dt.timedelta(hours=17 * n, microseconds=500) for n in range(5)]
    choices = {"part": words, "n": [-1, 2, 10], "day": [moment.date() for moment in moments], "at": moments}
    rows = [{"id": n} | {name: dice.choice([*values, None]) for name, values in choices.items()} for n in range(30)]
    table = pa.Table.from_pylist(rows)
    table = table.append_column("zoned", table["at"].cast(pa.timestamp("us", "UTC")))
    if (kind, by) == ("hive", "at"):  # pyarrow names such folders with fractions, which rule nothing out.
        by = "day"
    source = lake.save(kind, table, by=by) | {"columns": {"n": "integer", "day": "date"}, "cursor": by}
    day, one = START + dt.timedelta(days=1), dt.timedelta(days=1)
    cases = [
        (Bounds("part", values=("a", "B") if kind == "duckdb" else ("it's", "b/é")), None),
        (Bounds("n", values=("2", "10")), None),
        (Bounds("n", values=tuple(map(str, range(5, 500)))), None),
        (Bounds("n", 2), lambda value: value >= 2),
        (Bounds("day", day, day + one), lambda value: value == day.date()),
        (Bounds("at", moments[2]), lambda value: value >= moments[2]),
        (Bounds("zoned", day, day + one), lambda value: value.date() == day.date()),
    ]
    for bounds, keeps in cases:
        keeps = keeps or (lambda value, bounds=bounds: str(value) in bounds.values)
        values = table[bounds.column].to_pylist()
        found = read(source, url=URL, request={"bounds": (bounds,)})
        assert sorted(found.column("id")) == [n for n, value in enumerate(values) if value is None or keeps(value)]
        assert found.typed.result.is_bounded


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_bounds_leave_out_nothing_that_the_model_reads_otherwise(kind):
    source = lake.save(kind, pa.table({"id": [1], "part": [" A"], "at": [START - dt.timedelta(hours=3)]}))
    for columns, bounds in [
        ({"part": {"trim": True, "case": "lower"}}, Bounds("part", values=("a",))),
        ({"at": {"type": "datetime", "timezone": "America/New_York"}}, Bounds("at", START)),
        ({"id": "string"}, Bounds("id", values=("x", "1"))),
    ]:
        assert len(read(source | {"columns": columns}, request={"bounds": (bounds,)}).rows) == 1


@pytest.mark.parametrize("kind", lake.KINDS)
def test_rows_in_no_partition_are_listed_up_to_a_limit_and_counted(kind):
    table = pa.table({"id": range(2503), "part": ["a", "b", None] + ["x", "y"] * 1250})
    source = lake.save(kind, table, by="part") | {"partition": {"values": ["a", "b"], "column": "part"}}
    request = {"bounds": (Bounds("part", values=("a",)),), "all_partitions": Bounds("part", values=("a", "b"))}
    found = read(source, url=URL, request=request)
    assert (sorted(found.column("id")), len(found.invalid), found.typed.result.unpartitioned) == ([0, 2], 1000, 1500)


@pytest.mark.parametrize("kind", ["delta", "iceberg", "hive"])
def test_the_files_of_other_partitions_are_not_opened(kind):
    source = lake.save(kind, pa.table({"id": [1, 2], "part": ["a", "b"]}), by="part")
    source |= {"partition": {"values": ["a", "b"], "column": "part"}}
    next(Path().rglob("part=b/*.parquet")).write_bytes(b"broken")
    request = {"bounds": (Bounds("part", values=("a",)),), "all_partitions": Bounds("part", values=("a", "b"))}
    assert read(source, request=request).column("id") == [1]
    assert "cannot be read" in failure(read, source)


@pytest.mark.parametrize("kind", lake.KINDS[:3])
def test_the_version_changes_only_with_the_table(kind):
    source = lake.save(kind, IDS)
    model = load_model(save_model(source, url=URL))
    first = source_version(model, "s")
    read(source, url=URL)
    assert is_observable(model, "s") and source_version(model, "s") == first != "unreadable"
    lake.save(kind, IDS.slice(0, 0))
    assert source_version(model, "s") not in (first, "unreadable") and read(source, url=URL).rows == []


@pytest.mark.parametrize("kind", lake.KINDS)
def test_slices_give_the_graph_of_a_whole_load(kind, latest_project):
    def load(rows, **options):
        table = pa.table(list(zip(*rows, strict=True)), ["id", "v", "part", "x", "y"])
        source = lake.save(kind, table, by="part")
        slices = {"cursor": "v", "partition": {"values": ["a", "b"], "column": "part"}}
        save_model(source | slices, url=URL, properties=["x", "y"])
        return latest_project.load(**options)["N"].counts

    rows = [(1, 1, "a", "old", "old"), (1, 2, "b", "late", None), (2, 3, "a", "x", "y"), (3, 1, "stray", "x", "y")]
    assert load(rows, partitions=["b"])["created"] == 1
    assert load(rows, partitions=["a"])["filtered"] == 1
    load(rows)
    rows += [(1, 4, "a", "new", "new"), (4, 4, "b", "x", None)]
    counts = load(rows)
    assert counts["read"] - counts["filtered"] == 3
    sliced = latest_project.snapshot()
    latest_project.graph.rows("MATCH (n) DETACH DELETE n")
    latest_project.load(full=True)
    assert latest_project.snapshot() == sliced and latest_project.nodes("N")[0]["x"] == "late"


@pytest.mark.parametrize(("kind", "module"), [("delta", "deltalake"), ("iceberg", "pyiceberg")])
def test_a_missing_extra_is_named(kind, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, f"graph_etl.sources.lake.{kind}", raising=False)
    assert f"[{kind}] extra" in failure(validate_model, save_model({kind: "t"}))


def test_mistakes_are_explained():
    lake.save("iceberg", IDS)
    for source, words in [
        ({"delta": "nowhere"}, "no Delta table at"),
        ({"iceberg": {"catalog": "lake", "table": "shop.tt"}}, "Did you mean 'shop.t'?"),
        ({"iceberg": {"catalog": "other", "table": "shop.t"}}, "Set PYICEBERG_CATALOG__OTHER__URI"),
        ({"iceberg": {"catalog": "https://host", "table": "shop.t"}}, "`catalog` is a name"),
        ({"iceberg": "warehouse/shop/t"}, "give {catalog: NAME"),
        ({"table": "db.t"}, "is not at"),
    ]:
        assert words in failure(read, source, url=URL)
    assert "have no order" in failure(read, ICEBERG, on_conflict="last")
    assert read(ICEBERG, on_conflict={"latest": "id"}).column("id") == [1, 2, 3, 4]
    Path("graph.yaml").write_text("sources: {s: {delta: t}}\noutputs: {o: {source: s, to_parquet: t/a.parquet}}")
    assert "rows that the source s reads" in failure(load_model, "graph.yaml")


def commit(*actions, table="t"):
    log = Path(table, "_delta_log")
    (log / f"{len(list(log.glob('*.json'))):020}.json").write_text("\n".join(map(json.dumps, actions)))


def first_action(name, table="t"):
    lines = Path(table, "_delta_log", f"{0:020}.json").read_text().splitlines()
    return next(action[name] for action in map(json.loads, lines) if name in action)


def deletion_vector(positions):
    """The bytes that Delta and Iceberg both use: a length, a magic number, one bitmap and a checksum."""
    body = struct.pack("<IQI", 1681511377, 1, 0) + BitMap(positions).serialize()
    return struct.pack(">I", len(body)) + body + struct.pack(">I", zlib.crc32(body))


def test_delta_applies_deletion_vectors_also_under_a_filter():
    rows = pa.table({"id": range(30_000)})
    write_deltalake("t", rows, configuration={"delta.enableDeletionVectors": "true"})
    add, deleted = first_action("add"), [1, 9000, 25_000, 29_999]
    pq.write_table(rows, Path("t", add["path"]), row_group_size=10_000)
    add["size"] = Path("t", add["path"]).stat().st_size
    file = Path("t", f"deletion_vector_{uuid.UUID(int=1)}.bin").absolute()
    file.write_bytes(b"\1" + deletion_vector(deleted))
    vector = {"storageType": "p", "pathOrInlineDv": file.as_uri(), "offset": 1, "cardinality": len(deleted)}
    vector["sizeInBytes"] = file.stat().st_size - 9
    commit({"remove": {"path": add["path"], "dataChange": True}}, {"add": add | {"deletionVector": vector}})
    for low in (0, 21_000):
        found = read({"delta": "t"}, request={"bounds": (Bounds("id", low),) if low else ()})
        assert found.column("id") == [n for n in range(low, 30_000) if n not in deleted]


def test_delta_follows_renamed_and_added_columns_and_refuses_unknown_features():
    mapped = {"delta.columnMapping.mode": "name"}
    write_deltalake("t", pa.table({"id": [1, 2], "old": [5, 6]}), configuration=mapped)
    write_deltalake("parts", pa.table({"id": [1, 2], "p": ["a", "b"]}), partition_by="p", configuration=mapped)
    assert read({"delta": "parts"}, request={"bounds": (Bounds("p", values=("b",)),)}).rows == [{"id": 2, "p": "b"}]
    metadata = first_action("metaData")
    commit({"metaData": metadata | {"schemaString": metadata["schemaString"].replace('"old"', '"new"')}})
    assert read({"delta": "t"}, request={"bounds": (Bounds("new", 6),)}).rows == [{"id": 2, "new": 6}]

    write_deltalake("a b%20", IDS.slice(0, 2))
    write_deltalake("a b%20", pa.table({"id": [3], "more": [7]}), mode="append", schema_mode="merge")
    DeltaTable("a b%20").delete("id = 2")
    found = read({"delta": "a b%20"}, request={"bounds": (Bounds("more", 7),)})
    assert by_id(found) == [{"id": 1, "more": None}, {"id": 3, "more": 7}]

    features = {"readerFeatures": ["future"], "writerFeatures": ["future"]}
    commit({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | features})
    assert "future" in failure(read, {"delta": "t"})


def test_delta_keeps_the_far_years_of_sparks_timestamps():
    rows = pa.table({"id": [1], "until": pa.array([dt.datetime(9999, 12, 31)], pa.timestamp("us", "UTC"))})
    write_deltalake("t", rows)
    add = first_action("add")
    pq.write_table(rows, Path("t", add["path"]), use_deprecated_int96_timestamps=True, store_schema=False)
    commit({"add": add | {"size": Path("t", add["path"]).stat().st_size}})
    assert read({"delta": "t"}).column("until") == ["9999-12-31T00:00:00Z"]


def test_iceberg_finds_columns_by_their_ids():
    lake.save("iceberg", pa.table({"id": pa.array([1, 2], pa.int32()), "old": ["a", "b"], "again": ["x", "y"]}))
    table = lake.catalog(".").load_table("shop.t")
    table.update_schema().rename_column("old", "new").delete_column("again").update_column("id", LongType()).commit()
    table.update_schema().add_column("again", StringType()).commit()
    table.append(pa.table({"id": [2**40], "new": ["c"], "again": ["z"]}))
    rows = [{"id": 1, "new": "a", "again": None}, {"id": 2, "new": "b", "again": None}]
    rows.append({"id": 2**40, "new": "c", "again": "z"})
    assert by_id(read(ICEBERG)) == by_id(read({"iceberg": table.metadata_location})) == rows
    assert by_id(read(ICEBERG, request={"bounds": (Bounds("id", 2),)})) == rows[1:]
    assert by_id(read(ICEBERG, request={"bounds": (Bounds("again", values=("q",)),)})) == rows[:2]
    assert read(ICEBERG, key="again", properties=[]).column("again").count(None) == 2


def test_iceberg_reads_files_that_it_did_not_write():
    rows = pa.table({"id": [1, 2], "lines": [[{"n": 1}], None]})
    pq.write_table(rows, "taken.parquet")
    lake.catalog(".").create_table("shop.t", rows.schema).add_files([str(Path("taken.parquet").absolute())])
    assert read(ICEBERG).rows == [{"id": 1, "lines": '[{"n":1}]'}, {"id": 2, "lines": None}]


def add_delete_file(table, path, content, file_format):
    """pyiceberg writes no delete files, so this puts one into the current snapshot."""
    snapshot, io = table.current_snapshot(), table.io
    sizes = {"record_count": 1, "file_size_in_bytes": path.stat().st_size}
    file = DataFile.from_args(
        content=content, file_path=str(path), file_format=file_format, partition=Record(), **sizes
    )
    entry = ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, snapshot_id=snapshot.snapshot_id, data_file=file)
    output, manifests = io.new_output(f"{path}.avro"), snapshot.manifests(io)
    with write_manifest(2, table.spec(), table.schema(), output, snapshot.snapshot_id, "null") as writer:
        writer.content = lambda: ManifestContent.DELETES
        writer.add_entry(entry)
    listed = f"{path}.list.avro"
    with write_manifest_list(2, io.new_output(listed), snapshot.snapshot_id, None, 1, "null") as listing:
        listing.add_manifests([*manifests, writer.to_manifest_file()])
    metadata = Path(table.metadata_location.removeprefix("file://"))
    metadata.write_text(metadata.read_text().replace(snapshot.manifest_list, listed))
    return table.refresh()


def test_iceberg_applies_position_deletes_and_deletion_vectors_and_refuses_equality_deletes():
    lake.save("iceberg", pa.table({"id": range(25_000)}))
    table = lake.catalog(".").load_table("shop.t")
    [data] = [task.file.file_path for task in table.scan().plan_files()]
    positions, vectors = Path("positions.parquet").absolute(), Path("vectors.puffin").absolute()
    pq.write_table(pa.table({"file_path": [data, data, "other"], "pos": [0, 10_000, 5]}), positions)
    blob = deletion_vector([9_999, 24_999])
    about = {"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1, "offset": 4}
    about |= {"length": len(blob), "properties": {"referenced-data-file": data, "cardinality": "2"}}
    footer = json.dumps({"blobs": [about]}).encode()
    vectors.write_bytes(b"PFA1" + blob + b"PFA1" + footer + struct.pack("<II", len(footer), 0) + b"PFA1")
    table = add_delete_file(table, positions, DataFileContent.POSITION_DELETES, FileFormat.PARQUET)
    table = add_delete_file(table, vectors, DataFileContent.POSITION_DELETES, FileFormat.PUFFIN)
    kept = [n for n in range(25_000) if n not in (0, 9_999, 10_000, 24_999)]
    assert read(ICEBERG).column("id") == kept == table.scan().to_arrow()["id"].to_pylist()
    assert read(ICEBERG, request={"bounds": (Bounds("id", 9_000),)}).column("id") == kept[8_999:]

    pq.write_table(IDS, equal := Path("equal.parquet").absolute())
    add_delete_file(table, equal, DataFileContent.EQUALITY_DELETES, FileFormat.PARQUET)
    assert "equality deletes" in failure(read, ICEBERG)


def test_folder_names_are_text_unless_typed_and_a_files_own_column_wins():
    Path("env=prod").mkdir()
    for folder in ("zip=01/id=9", "zip=NULL/id=9", "zip=/id=9"):
        Path("env=prod/t", folder).mkdir(parents=True)
        pq.write_table(IDS.slice(0, 1), f"env=prod/t/{folder}/a.parquet")
    source = {"parquet": "t/*/*/*.parquet"}
    assert read(source, folder=Path("env=prod")).rows == [{"id": 1, "zip": text} for text in (None, "01", "NULL")]
    typed = source | {"columns": {"zip": "integer"}, "nulls": "NULL"}
    assert read(typed, folder=Path("env=prod")).column("zip") == [None, 1, None]
    Path("env=prod/t/zip=01").rename("env=prod/t/zip=%FF")
    assert "not UTF-8" in failure(read, source, folder=Path("env=prod"))


def test_duckdbs_own_types_and_queries():
    with duckdb.connect("lake.duckdb") as database:
        database.execute("CREATE SCHEMA s; CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE s.t (id INT PRIMARY KEY)")
        database.execute("INSERT INTO s.t VALUES (1), (2)")
    values = {
        "sum(id) OVER ()": 1,
        "'ok'::mood": "ok",
        f"'{uuid.UUID(int=1)}'::UUID": str(uuid.UUID(int=1)),
        "TIMETZ '10:00:00+02'": "10:00:00+02:00",
        "TIMESTAMP_NS '2024-01-01 00:00:00.000000001'": "2024-01-01T00:00:00.000000001",
        "INTERVAL '1 month 2 days'": "P1M2D",
        "[DATE '2024-01-01']": ["2024-01-01"],
        "[0.1, 2]::FLOAT[2]": [0.1, 2.0],
        "{a: 1}::VARIANT": '{"a":1}',
        "MAP {'a': 1}": '{"a":1}',
    }
    query = f"SELECT id, {', '.join(f'{value} AS c{n}' for n, value in enumerate(values))} FROM s.t WHERE id = 1;"
    assert [list(row.values()) for row in read({"database": "db", "query": query}, url=URL).rows] == [
        [1, *values.values()]
    ]
    assert read({"table": "db.s.T"}, url=URL).typed.result.primary_key == ("id",)
    beyond = "SELECT * FROM (VALUES (1, DATE 'infinity', 0), (2, NULL, 1::HUGEINT << 100)) AS v(id, day, n)"
    assert sorted(read({"database": "db", "query": beyond}, url=URL).invalid) == [1, 2]
    for query, words in [
        ("COPY s.t TO 'copy.csv'", "one SELECT"),
        ("SELECT 1 AS id; DROP TABLE s.t", "one SELECT"),
        ("SELECT nothing FROM s.t", "nothing"),
        ("SELECT if(range < 300000, range, error('late')) AS id FROM range(400000)", "failed: "),
    ]:
        assert words in failure(read, {"database": "db", "query": query}, url=URL)
    assert "Did you mean 't'?" in failure(read, {"table": "db.s.tt"}, url=URL) and not Path("copy.csv").exists()


def test_a_duckdb_file_that_is_being_written_is_refused():
    script = "import duckdb; held = duckdb.connect('lake.duckdb'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        message = failure(read, {"table": "db.t"}, url=URL)
        writer.stdin.write(b"\n")
    assert "open for writing" in message
