"""What each benchmark graph looks like. The model, the peers' Cypher and the checksum all derive from it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    """Columns with their model types; `id` is text made of a letter and a number."""

    name: str
    columns: dict[str, str]
    changing: str  # the integer column that the changed variant edits


@dataclass(frozen=True)
class Entity:
    """A label (one end) or a relationship type (two). Each end is a label and the column of its `id`."""

    name: str
    table: Table
    ends: tuple[tuple[str, str], ...]
    properties: tuple[str, ...] = ()
    repeats: bool = False  # several rows of the table describe the same entity
    cardinality: str = "many-to-many"

    @property
    def is_node(self) -> bool:
        return len(self.ends) == 1

    @property
    def keys(self) -> list[str]:
        return [column for _, column in self.ends]

    @property
    def columns(self) -> list[str]:
        return [*self.keys, *self.properties]


@dataclass(frozen=True)
class Shape:
    """A graph's entities, labels first."""

    entities: tuple[Entity, ...]
    in_postgres: bool = False

    @property
    def tables(self) -> list[Table]:
        return list({entity.table.name: entity.table for entity in self.entities}.values())

    @property
    def nodes(self) -> list[Entity]:
        return [entity for entity in self.entities if entity.is_node]


def _table(name: str, changing: str, /, **columns: str) -> Table:
    return Table(name, columns, changing)


def _node(label: str, table: Table, key: str, *properties: str, repeats: bool = False) -> Entity:
    return Entity(label, table, ((label, key),), properties, repeats)


def _shop() -> Shape:
    products = _table(
        "products", "stock", product_id="id", name="string", price="float", stock="integer",
        category_id="id", category="string",
    )  # fmt: skip
    orders = _table(
        "orders", "quantity", order_id="id", placed="datetime", status="string", customer_id="id",
        email="string", birthday="date", product_id="id", quantity="integer",
    )  # fmt: skip
    product, category = ("Product", "product_id"), ("Category", "category_id")
    customer, order = ("Customer", "customer_id"), ("Order", "order_id")
    return Shape(
        (
            _node("Product", products, "product_id", "name", "price", "stock"),
            _node("Category", products, "category_id", "category", repeats=True),
            _node("Customer", orders, "customer_id", "email", "birthday", repeats=True),
            _node("Order", orders, "order_id", "placed", "status", repeats=True),
            Entity("BELONGS_TO", products, (product, category), cardinality="many-to-one"),
            Entity("PLACED", orders, (customer, order), repeats=True, cardinality="one-to-many"),
            Entity("CONTAINS", orders, (order, product), ("quantity",)),
        )
    )


def _social() -> Shape:
    people = _table(
        "people", "age", id="id", name="string", city="string", age="integer", score="float", active="boolean"
    )
    follows = _table("follows", "weight", src="id", dst="id", weight="integer")
    return Shape(
        (
            _node("Person", people, *people.columns),
            Entity("FOLLOWS", follows, (("Person", "src"), ("Person", "dst")), ("weight",)),
        )
    )


def _dense() -> Shape:
    users = _table("users", "age", id="id", name="string", age="integer")
    films = _table("films", "minutes", id="id", title="string", minutes="integer")
    ratings = _table("ratings", "stars", user_id="id", film_id="id", stars="integer")
    return Shape(
        (
            _node("User", users, *users.columns),
            _node("Film", films, *films.columns),
            Entity("RATED", ratings, (("User", "user_id"), ("Film", "film_id")), ("stars",)),
        )
    )


def _wide() -> Shape:
    kinds = ["integer", "float", "string"] * 15 + ["boolean", "date"] * 2
    items = _table("items", "p0", id="id", **{f"p{i}": kind for i, kind in enumerate(kinds)})
    return Shape((_node("Item", items, *items.columns),))


def _postgres() -> Shape:
    accounts = _table("accounts", "visits", id="integer", name="string", opened="date", visits="integer")
    payments = _table(
        "payments", "points", id="integer", payer="integer", payee="integer", amount="float", day="date",
        points="integer",
    )  # fmt: skip
    payment = ("Payment", "id")
    return Shape(
        (
            _node("Account", accounts, *accounts.columns),
            _node("Payment", payments, "id", "amount", "day", "points"),
            Entity("SENT", payments, (("Account", "payer"), payment), cardinality="one-to-many"),
            Entity("PAID_TO", payments, (payment, ("Account", "payee")), cardinality="many-to-one"),
        ),
        in_postgres=True,
    )


RACED = {"shop": _shop(), "social": _social(), "dense": _dense(), "wide": _wide(), "postgres": _postgres()}
SHAPES = RACED | {"hub": _social()}


def target_size(shape: str) -> int:
    """MERGE slows with a node's degree, so the dense target has a size of its own: 400,000 among 2,000 nodes."""
    return 402_000 if shape == "dense" else 5_000_000
