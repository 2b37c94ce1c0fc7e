"""Writes the made-up data of the examples `shop` and `daily`. The same seed gives the same rows."""

import csv
import datetime as dt
import random
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

DATA = Path(__file__).parent.parent / "data"
GOODS = {
    "Kitchen": ['9" pan', "kettle", "whisk", "ladle"],
    "Garden": ["spade", "hose, 20 m", "planter", "rake"],
    "Office": ["stapler", "lamp", "notebook", "tray"],
    "Outdoors": ["tent", "flask", "compass", "stool"],
    "Café": ["grinder", "mug", "filter", "jug"],
}
ORDER_COLUMNS = ["order_id", "order_date", "order_status", "customer_id", "email", "birthday", "product_id", "quantity"]


def write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def shop(dice: random.Random) -> None:
    goods = [
        (size, good, category)
        for category, names in GOODS.items()
        for good in names
        for size in ("Basic", "Plus", "Pro")
    ]
    products = [
        (
            f"P{n:03}",
            f"{size} {good}",
            f"{dice.randrange(10**6):07}",
            dice.randrange(199, 19999) / 100,
            dice.randrange(300),
            f"C{list(GOODS).index(category) + 1}",
            category,
        )
        for n, (size, good, category) in enumerate(goods, 1)
    ]
    write(
        DATA / "shop/products.csv",
        ["product_id", "name", "sku", "price", "stock_qty", "category_id", "category_name"],
        products,
    )
    birthdays = {n: dt.date(1950, 1, 1) + dt.timedelta(dice.randrange(19000)) if n % 9 else None for n in range(1, 81)}
    lines = []
    for order in range(1, 301):
        customer, status = dice.choice(list(birthdays)), dice.choice(["paid", "shipped", "delivered", "returned"])
        moment = dt.datetime(2024, 1, 1) + dt.timedelta(days=order / 2, seconds=dice.randrange(40000))
        head = (
            f"O{order:04}",
            moment.isoformat(),
            status,
            f"U{customer:03}",
            f"u{customer:03}@example.com",
            birthdays[customer],
        )
        lines += [(*head, product[0], dice.randint(1, 5)) for product in dice.sample(products, dice.randint(1, 4))]
    write(DATA / "shop/orders.csv", ORDER_COLUMNS, lines)
    suppliers(dice, [product[0] for product in products])


def suppliers(dice: random.Random, products: list[str]) -> None:
    (DATA / "shop/suppliers.db").unlink(missing_ok=True)
    countries = ["DE", "NO", "JP", "PT", "CA", "IN"]
    with closing(sqlite3.connect(DATA / "shop/suppliers.db")) as database, database:
        database.execute("CREATE TABLE suppliers (supplier_id INTEGER PRIMARY KEY, name TEXT, country TEXT)")
        database.execute(
            "CREATE TABLE supplies (supplier_id INTEGER REFERENCES suppliers, product_id TEXT, lead_days INTEGER, "
            "PRIMARY KEY (supplier_id, product_id))"
        )
        database.executemany(
            "INSERT INTO suppliers VALUES (?, ?, ?)",
            [(n, f"Supplier {n}", country) for n, country in enumerate(countries, 1)],
        )
        offers = [
            (supplier, product, dice.randint(2, 30))
            for product in products
            for supplier in dice.sample(range(1, 7), dice.randint(1, 2))
        ]
        database.executemany("INSERT INTO supplies VALUES (?, ?, ?)", offers)


def daily(dice: random.Random) -> None:
    write(
        DATA / "daily/customers.csv",
        ["customer_id", "email"],
        ((f"U{n:03}", f"u{n:03}@example.com") for n in range(1, 21)),
    )
    for day in (dt.date(2024, 3, n) for n in range(1, 8)):
        orders = [
            (f"O{day.day}{n:02}", day, f"U{dice.randint(1, 20):03}", dice.randrange(500, 20000) / 100)
            for n in range(10 + day.day)
        ]
        write(DATA / f"daily/orders/{day}.csv", ["order_id", "day", "customer_id", "total"], orders)


if __name__ == "__main__":
    shop(random.Random(1))
    daily(random.Random(2))
