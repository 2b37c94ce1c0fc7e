"""Seeded rows for each shape. A size counts nodes and relationships together."""

import math
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks.shapes import SHAPES, Table

Numbers = NDArray[np.int64]
# Per table, the numbers in its key columns. They decide the structure; other columns are filled by type.
Keys = dict[str, dict[str, Numbers]]


def _skewed(rng: Generator, among: int, count: int, power: int) -> Numbers:
    """A few values come very often, and they are scattered over the range."""
    return rng.permutation(among)[(rng.random(count) ** power * among).astype(np.int64)]


def _distinct_pairs(rng: Generator, left: Numbers, right: Numbers) -> tuple[Numbers, Numbers]:
    """Redraw the right side of repeated pairs, so that MERGE and CREATE build the same graph."""
    span = int(right.max()) + 1
    while True:
        pairs = left * span + right
        order = np.argsort(pairs, kind="stable")
        repeated = order[1:][np.diff(pairs[order]) == 0]
        if not len(repeated):
            return left, right
        right[repeated] = rng.integers(0, span, len(repeated))


def _shop(rng: Generator, size: int) -> Keys:
    products, customers, orders = max(size // 100, 20), size // 25, size // 6
    categories = max(products // 100, 2)
    lines = size - 2 * products - categories - customers - 2 * orders
    order = np.sort(np.concatenate([np.arange(orders), rng.integers(0, orders, lines - orders)]))
    order, product = _distinct_pairs(rng, order, _skewed(rng, products, lines, 2))
    customer = rng.permutation(orders) % customers
    return {
        "products": {
            "product_id": np.arange(products),
            "category_id": rng.permutation(products) % categories,
        },
        "orders": {"order_id": order, "customer_id": customer[order], "product_id": product},
    }


def _social(rng: Generator, size: int) -> Keys:
    people = size // 5
    follows = size - people
    src, dst = _distinct_pairs(rng, rng.integers(0, people, follows), _skewed(rng, people, follows, 3))
    return {"people": {"id": rng.permutation(people)}, "follows": {"src": src, "dst": dst}}


def _dense(rng: Generator, size: int) -> Keys:
    side = int(math.sqrt(size / 0.4)) - 2  # two pairs in five are rated
    user, film = np.divmod(rng.permutation(side * side)[: size - 2 * side], side)
    ids = {"id": np.arange(side)}
    return {"users": ids, "films": ids, "ratings": {"user_id": user, "film_id": film}}


def _wide(rng: Generator, size: int) -> Keys:
    return {"items": {"id": rng.permutation(size)}}


def _postgres(rng: Generator, size: int) -> Keys:
    payments = size * 3 // 10
    accounts = size - 3 * payments
    ends = {"payer": rng.integers(0, accounts, payments), "payee": _skewed(rng, accounts, payments, 2)}
    return {"accounts": {"id": np.arange(accounts)}, "payments": {"id": np.arange(payments), **ends}}


def _hub(rng: Generator, size: int) -> Keys:
    fans = size // 2
    follows = {"src": rng.permutation(fans) + 1, "dst": np.zeros(fans, np.int64)}
    return {"people": {"id": rng.permutation(fans + 1)}, "follows": follows}


_KEYS: dict[str, Callable[[Generator, int], Keys]] = {
    "shop": _shop,
    "social": _social,
    "dense": _dense,
    "wide": _wide,
    "postgres": _postgres,
    "hub": _hub,
}


def _text(prefix: str, numbers: Numbers) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def _values(rng: Generator, column: str, kind: str, count: int) -> pa.Array:
    """Temporals stay ISO text, which is how every file holds them."""
    numbers = rng.integers(0, 1_000_000, count)
    match kind:
        case "string":
            return _text(f"{column} ", numbers)
        case "float":
            return pa.array(numbers / 100)
        case "boolean":
            return pa.array(numbers % 2 == 0)
        case "date":
            return pa.array((numbers % 20_000).astype("datetime64[D]")).cast(pa.string())
        case "datetime":
            moments = pa.array((1_600_000_000 + numbers * 97).astype("datetime64[s]"))
            return pc.replace_substring(moments.cast(pa.string()), " ", "T")
    return pa.array(numbers % 1000)


def _rows(rng: Generator, table: Table, keys: dict[str, Numbers], owners: dict[str, str]) -> pa.Table:
    count = len(next(iter(keys.values())))
    columns = {}
    for column, kind in table.columns.items():
        if column in keys:
            columns[column] = _text("n", keys[column]) if kind == "id" else pa.array(keys[column])
        elif column in owners:
            # Rows that repeat an entity have to agree about it.
            owner = keys[owners[column]]
            columns[column] = _values(rng, column, kind, int(owner.max()) + 1).take(owner)
        else:
            columns[column] = _values(rng, column, kind, count)
    return pa.table(columns)


def generate(shape: str, size: int, seed: int) -> dict[str, pa.Table]:
    """The shape's tables by name; the same arguments give the same rows."""
    rng = np.random.default_rng(seed)
    keys = _KEYS[shape](rng, size)
    owners = {p: node.keys[0] for node in SHAPES[shape].nodes if node.repeats for p in node.properties}
    return {table.name: _rows(rng, table, keys[table.name], owners) for table in SHAPES[shape].tables}


def change(rows: pa.Table, column: str, count: int, by: int, seed: int) -> tuple[pa.Table, pa.Array]:
    """The rows with `by` added to the column in `count` scattered ones, and which ones they are."""
    added = np.zeros(len(rows), np.int64)
    added[np.random.default_rng(seed).choice(len(rows), count, replace=False)] = by
    changed = rows.set_column(rows.column_names.index(column), column, pc.add(rows[column], added))
    return changed, pa.array(added != 0)
