"""Writes the made-up databases of this example. The same seed gives the same rows."""

import random
import sqlite3
from contextlib import closing
from pathlib import Path

GOODS = ["kettle", "whisk", "ladle", "spade", "rake", "lamp", "tent", "flask", "compass", "mug", "jug", "grinder"]


def save(name: str, tables: dict[str, list[tuple[object, ...]]]) -> None:
    path = Path(__file__).with_name(name)
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        for table, rows in tables.items():
            database.execute(f"CREATE TABLE {table}")
            database.executemany(f"INSERT INTO {table.split()[0]} VALUES ({', '.join('?' * len(rows[0]))})", rows)


def sales(dice: random.Random, count: int, customers: range) -> list[tuple[object, ...]]:
    return [
        (
            number,
            f"2024-03-{dice.randint(1, 31):02}",
            f"u{dice.choice(customers):03}@example.com",
            f"P{dice.randint(1, len(GOODS)):03}",
            dice.randint(1, 4),
        )
        for number in range(1, count + 1)
    ]


if __name__ == "__main__":
    dice = random.Random(3)
    products = [(f"P{number:03}", name, dice.randrange(300, 9000) / 100) for number, name in enumerate(GOODS, 1)]
    store = {
        "products (sku TEXT PRIMARY KEY, name TEXT, price REAL)": products,
        "sales (sale_id INTEGER PRIMARY KEY, day DATE, email TEXT, sku TEXT, quantity INTEGER)": sales(
            dice, 80, range(1, 31)
        ),
    }
    orders = "orders (order_no INTEGER PRIMARY KEY, placed_on DATE, email TEXT, item TEXT, quantity INTEGER)"
    save("store.db", store)
    save("web.db", {orders: sales(dice, 60, range(20, 46))})
