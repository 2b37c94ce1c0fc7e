"""Reads meaning from the names of tables and columns, and makes labels and source names from them."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, count

import inflection

ID_WORDS = ("id", "uuid", "guid", "key", "pk", "fk")
CODE_WORDS = ("code", "no", "nr", "num", "number", "ref", "sku")
KEY_WORDS = (*ID_WORDS, *CODE_WORDS)
NODE_WORDS = {"node", "nodes", "vertex", "vertices"}
EDGE_WORDS = {"edge", "edges", "edgelist", "rel", "rels", "relationship", "relationships", "triples"}
# Small integers are found among any ids, so for these it takes a word that says there is a reference.
OWN_KIND = {"parent", "manager", "boss", "supervisor", "mentor", "reports", "previous", "next", "referred", "reply"}
ROLES = OWN_KIND | {"from", "to", "by", "src", "dst", "source", "target", "origin", "destination", "start", "end"}
ROLES |= {"follower", "followee", "followed", "friend", "author", "owner", "sender", "receiver", "recipient", "child"}
_PLACES = {"line", "item", "position", "pos", "seq", "sequence", "index", "step", "round", "version", "revision"}
_PLACES |= {"year", "quarter", "month", "week", "day", "date", "hour", "time", "timestamp", "ts", "period", "season"}
_MEASURES = {"qty", "quantity", "count", "amount", "total", "sum", "units", "price", "cost", "discount", "balance"}
_MEASURES |= {"revenue", "sales", "salary", "score", "rating", "stars", "weight", "duration", "distance", "age"}
_CREDENTIAL = re.compile(
    r"(^|_)(\w*pass(word|wd|phrase|code)|pwd|pw|(user_?)?pass(?=$|_hash)|secret|salt|credential|otp|totp|cvv|cvc"
    r"|(access|auth|api|refresh)?token|(api|access|private|secret|encryption|signing|session|auth)_?key"
    r"|(recovery|backup)_code|pin(?=$|_hash)|connection_string)s?(hash|salt)?\d*($|_)"
)
# A column that ends with one of these words describes a credential, and does not hold one.
_ABOUT = ("id", "at", "on", "date", "time", "count", "type", "name", "expires", "expiry", "length", "required", "used")


@cache
def words(name: str) -> tuple[str, ...]:
    """A name's words in lower case.

    >>> words("ReportsTo"), words("customerID"), words("order-details")
    (('reports', 'to'), ('customer', 'id'), ('order', 'details'))
    """
    return tuple(re.findall(r"[^\W_]+", inflection.underscore(name)))


@cache
def singular(name: str) -> tuple[str, ...]:
    """A table's name as words, in the singular.

    >>> singular("order_categories"), singular("campus"), singular("People")
    (('order', 'category'), ('campus',), ('person',))
    """
    *first, last = words(name) or ("table",)
    is_plural = re.search(r"..[^sui]s$|^(people|children|men|women)$", last)
    return (*first, inflection.singularize(last) if is_plural else last)


def is_id(column: str, endings: Sequence[str] = ID_WORDS) -> bool:
    """Whether a column is named like an identifier."""
    parts = words(column)
    return bool(parts) and (parts[-1] in endings or parts[0] == "id")


def stem(column: str) -> tuple[str, ...]:
    """A column's words without `id`, `code` and the like: what the column identifies or refers to.

    >>> stem("original_language_id"), stem("id_user"), stem("id")
    (('original', 'language'), ('user',), ())
    """
    found = words(column)
    if found and found[-1] in KEY_WORDS:
        return found[:-1]
    return found[1:] if found[:1] in (("id",), ("fk",)) else found


def has_role(column: str) -> bool:
    """Whether a column is named for a role and nothing else, as `reports_to` is."""
    return bool(ROLES & set(words(column))) and set(stem(column)) <= ROLES | {"created", "updated"}


def is_measure(column: str, *, is_number: bool) -> bool:
    """Whether a column is named like an amount, which may be unique but identifies nothing.

    >>> [is_measure(name, is_number=True) for name in ("qty", "UnitsSold", "price_id", "sales_year")]
    [True, True, False, False]
    >>> is_measure("unit_price", is_number=False), is_measure("age_group", is_number=False)
    (True, False)
    """
    return bool(_MEASURES.intersection(words(column) if is_number else words(column)[-1:])) and not is_ordinal(column)


def is_ordinal(column: str) -> bool:
    """Whether a column is named like a number that tells rows apart: an id, a place in a sequence, or a time."""
    return is_id(column, (*KEY_WORDS, *_PLACES, "at"))


def looks_secret(column: str, *, is_number: bool = False) -> bool:
    """Whether a column's name is that of a credential.

    >>> [looks_secret(name) for name in ("PasswordHash", "api_key", "password_changed_at", "passenger")]
    [True, True, False, False]
    >>> looks_secret("input_tokens", is_number=True), looks_secret("pin", is_number=True)
    (False, True)
    """
    found = words(column)
    if is_number and {"token", "tokens", "salt", "pass"} & set(found):  # These are also things that one counts.
        return False
    return bool(_CREDENTIAL.search("_".join(found))) and found[-1] not in _ABOUT and found[0] not in ("has", "is")


def label_of(parts: Iterable[str]) -> str:
    """Join words into a label, in PascalCase."""
    return "".join(part.capitalize() for part in parts)


def source_name(name: str) -> str:
    """A source's name for a table or a file, in snake_case."""
    return "_".join(words(name)) or "rows"


class Namer:
    """Makes names unique, ignoring case, since files are named after them."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {name.casefold() for name in taken}

    def name(self, *choices: str) -> str:
        """The first choice that is free, or else the last with a number."""
        numbered = (f"{choices[-1]}_{number}" for number in count(2))
        chosen = next(name for name in chain(choices, numbered) if name.casefold() not in self._taken)
        self._taken.add(chosen.casefold())
        return chosen
