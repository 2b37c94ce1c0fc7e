"""`init` on nested JSON, GeoJSON and Parquet structs."""

import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graph_etl.model.parse import load_model
from graph_etl_tests.infer.models import MODEL, SEEDS, comments, created, kinds, outcomes, run_init

ANN, BOB = {"id": 7, "email": "ann@example.org"}, {"id": 8, "email": "bob@example.org"}
ORDERS = [
    {
        "id": number,
        "customer": customer,
        "shipping": {"city": "Oslo", "sent": f"2024-01-0{number}", "at": {"lat": 59.9, "lng": 10.7}},
        "lines": [{"product_id": product, "qty": number} for product in products],
        "notes": [{"kind": "gift", "password": "x"}, {"kind": "late"}][: number - 1],
    }
    for number, customer, products in ((1, ANN, "ab"), (2, BOB, "a"), (3, ANN, ""))
]


def save(**files):
    for name, rows in files.items():
        Path(f"{name}.json").write_text(json.dumps(rows))
    return [f"{name}.json" for name in files]


def mapping_of(name):
    return next(entry.mappings[0] for entry in load_model(MODEL).entries if entry.name == name)


@pytest.mark.parametrize("kind", ["json", "parquet"])
def test_objects_and_lists_of_objects(kind):
    pq.write_table(pa.Table.from_pylist(ORDERS), "orders.parquet")
    run_init(f"orders.{kind}", save(products=[{"id": "a"}, {"id": "b"}], orders=ORDERS)[0])
    assert created() == {
        **{"Order": 3, "Customer": 2, "Product": 2, "OrderNote": 3},
        **{"FOR_CUSTOMER": 3, "HAS_PRODUCT": 3, "PART_OF": 3},
    }
    assert kinds("Order") == {"id": "integer", "shipping_city": "string", "shipping_sent": "date"} | {
        "shipping_at_point": "point"
    }
    assert (mapping_of("Customer").key, mapping_of("Customer").properties) == (
        {"id": "customer.id"},
        {"email": "customer.email"},
    )
    assert (mapping_of("HAS_PRODUCT").explode, kinds("HAS_PRODUCT")) == (("lines",), {"qty": "integer"})
    assert mapping_of("OrderNote").key == {"order_id": "id", "kind": "notes.kind"} and "password" not in kinds(
        "OrderNote"
    )


def test_items_with_ids_within_items_and_items_that_nothing_tells_apart():
    ann = {"id": 1, "name": "Ann", "posts": [{"id": "mit", "since": "2020-01-01"}, {"id": "eth", "since": None}]}
    books = [
        {"id": 1, "authors": [ann | {"role": "editor"}, {"id": 2, "name": "Bob"}], "sales": [{"qty": 1}, {"qty": 2}]},
        {"id": 2, "authors": [ann | {"role": "writer"}], "sales": [{"qty": 1, "on": "2024-01-01"}]},
    ]
    run_init(*save(books=books))
    assert created() == {"Book": 2, "Author": 2, "Post": 2, "WRITTEN_BY": 3, "HAS_POST": 2}
    assert (kinds("Author"), kinds("WRITTEN_BY")) == ({"id": "integer", "name": "string"}, {"role": "string"})
    assert kinds("Post")["since"] == "date" and mapping_of("Post").explode == ("authors", "authors.posts")
    assert kinds("Book")["sales"] == "string" and "sales stays JSON text, since no fields tell its" in comments()


@pytest.mark.parametrize(
    ("second", "geometry"),
    [
        ({"type": "Point", "coordinates": [7, 50]}, {"location": "point"}),
        (None, {"location": "point"}),
        ({"type": "Point", "coordinates": [7, 50, 60]}, {"location": "point", "geometry_coordinates": "list<float>"}),
        (
            {"type": "Point", "coordinates": [7e5, 5e6]},
            {"geometry_type": "string", "geometry_coordinates": "list<float>"},
        ),
        ({"type": "LineString", "coordinates": [[7, 50], [8, 51]]}, {"geometry": "string"}),
    ],
)
def test_geojson(second, geometry):
    shapes = {"Ulm": {"type": "Point", "coordinates": [9.99, 48.4]}, "Bonn": second}
    features = [
        {"type": "Feature", "geometry": shape, "properties": {"id": name, "type": "town"}}
        for name, shape in shapes.items()
    ]
    run_init(*save(towns={"type": "FeatureCollection", "features": features}))
    assert (created(), kinds("Town")) == ({"Town": 2}, {"id": "string", "type": "string"} | geometry)
    if point := load_model(MODEL).sources["towns"].columns.get("location"):
        assert (point.latitude, point.longitude) == ("geometry.coordinates.1", "geometry.coordinates.0")


def test_geojson_properties_that_are_named_like_the_features_own_fields():
    features = [
        {"type": "Feature", "id": name, "geometry": {"type": "Point", "coordinates": [9, 48]}, "properties": own}
        for name, own in (("Ulm", {"id": 5, "location": "south"}), ("Bonn", {"id": 6, "location": "west"}))
    ]
    run_init(*save(towns={"type": "FeatureCollection", "features": features}))
    assert created() == {"Town": 2}
    assert kinds("Town") == {"id": "string", "location": "point", "id_2": "integer", "location_2": "string"}


def test_a_list_with_one_item_so_far_may_get_another():
    run_init(*save(orders=[{"id": 1, "notes": [{"text": "gift"}]}, {"id": 2, "notes": [{"text": "gift"}]}]))
    save(orders=[{"id": 1, "notes": [{"text": "gift"}, {"text": "late"}]}])
    assert created() == {"Order": 1, "OrderNote": 2, "PART_OF": 2}


def test_embeddings_within_a_list():
    chunks = [{"id": n, "embedding": [n, 0.5, 0.5, 0.5]} for n in (11, 12)]
    run_init(*save(docs=[{"id": 1, "chunks": chunks}, {"id": 2, "chunks": []}]))
    assert created() == {"Doc": 2, "Chunk": 2, "HAS_CHUNK": 2} and kinds("Chunk")["embedding"] == "vector"
    assert "{vector: embedding, name: Chunk_embedding}" in MODEL.read_text()


def draw_maker(dice, depth):
    """A function that gives values of one random shape."""
    kind = dice.choice(["plain"] * 3 + ["object", "objects", "list", "mixed"] * bool(depth))
    if kind in ("object", "objects"):
        names = dice.sample(["id", "ID", "name", "user", "user_id", "a.b", "a", "lat", "lon", "type", "0", "x y"], 3)
        fields = {name: draw_maker(dice, depth - 1) for name in names}

        def make():
            return {name: value() for name, value in fields.items() if dice.random() < 0.95}

        return make if kind == "object" else lambda: [make() for _ in range(dice.randint(0, 3))]
    if kind in ("list", "mixed"):
        one, other = draw_maker(dice, depth - 1), draw_maker(dice, depth - 1)
        return (lambda: [one(), one()]) if kind == "list" else lambda: dice.choice([one, other])()
    values = dice.choice([range(3), range(999), ["a", "b", ""], [0.5, 2], ["2024-01-01", None], [True, False]])
    return lambda: dice.choice(values)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_documents_load_unedited(seed):
    dice = random.Random(seed)
    fields = {name: draw_maker(dice, 3) for name in ("id", "user", "items", "parts")}
    run_init(*save(things=[{name: make() for name, make in fields.items()} for _ in range(6)]))
    assert not any(outcome.counts["invalid"] or outcome.failures for outcome in outcomes().values())
    assert "Left out" not in comments()
