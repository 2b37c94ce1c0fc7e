"""Parses numbers and booleans as people write them."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

import pyarrow as pa
import pyarrow.compute as pc

# A value such as 1.234, whose mark could be the decimal mark or the thousands mark.
AMBIGUOUS_MARK = r"^[+−-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"  # noqa: RUF001
# Values in which a mark can only be the decimal one: it follows another mark, or the other one repeats.
DECIMAL_MARK_PROOF = (
    r"^[+−-]?(?:[\d\pZ'’{other}]*[{mark}]\d+(?:[eE][+-]?\d+)?|\d+(?:[{other}]\d{{2,3}}){{1,}}[{other}]\d{{3}})$"  # noqa: RUF001
)

_BOOLEANS = {
    word: value
    for words, value in (("true t yes y on 1", True), ("false f no n off 0", False))
    for word in words.split()
}
_WORDS = re.compile("[+-]?(nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_NUMBERS = {
    mark: re.compile(
        rf"([+-]?)(\d*|[1-9]\d{{0,2}}(?:[{other}\s'’]\d{{2,3}})*[{other}\s'’]\d{{3}})(?:[{mark}](\d*))?([eE][+-]?\d{{1,4}})?"  # noqa: RUF001
    )
    for mark, other in (".,", ",.")
}
# Not any three capitals, or INV-001 would be an amount.
_CURRENCY_CODES = (
    "AED|ARS|AUD|BDT|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|GHS|HKD|HUF|IDR|ILS|INR|ISK|JPY|KES|KRW|KWD|KZT|"
    "LKR|MAD|MXN|MYR|NGN|NOK|NZD|PEN|PHP|PKR|PLN|QAR|RMB|RON|RSD|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|XAF|XOF|ZAR"
)
# These two patterns are read by both Python and Arrow.
CURRENCY = _CURRENCY_CODES + r"|[A-Z]{0,3}[$¢-¥֏؋৳฿₠-⃀﷼円元￥]|kr\.?|zł|Kč|S?Fr\.|Ft|lei|Rs\.?|Rp|RM"
AROUND_DIGITS = rf"{CURRENCY}|[%()+−-]"  # noqa: RUF001
_AMOUNT = re.compile(
    rf"(?P<before>[-+(]?)\s*(?P<currency>{CURRENCY})?\s*(?P<inner>[-+(]?)\s*"
    rf"(?P<number>[.,]?\d(?:[\d.,'’\s]*\d)?|-)(?:[.,]--?)?"  # noqa: RUF001
    rf"\s*(?P<after>[-)]?)\s*(?(currency)|(?:{CURRENCY})?)(?P<last>\)?)"
)
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
_PERCENTAGE = re.compile(r"([-+\u2212]?[\d.,'’\s]*\d)\s*%|0")  # noqa: RUF001


@dataclass(frozen=True)
class NumberParser:
    """Parses the numbers of a column that has this decimal mark, and the `format` money, percent or none."""

    mark: str = "."
    format: str | None = None

    def integer(self, text: str) -> int:
        """Parse a 64-bit integer. An exponent is invalid, since that is how spreadsheets ruin long ids."""
        whole, fraction, exponent = self._parts(text, "an integer")
        if fraction.strip("0") or exponent:
            may_be_grouped = re.match(AMBIGUOUS_MARK.format(mark=self.mark), text)
            hint = f" If {self.mark!r} marks thousands, set the source's `decimal`." if may_be_grouped else ""
            raise ValueError(f"is not an integer. Correct it, or use the type `float`.{hint}")
        if len(whole) > 40 or not -(2**63) <= int(whole) < 2**63:
            raise ValueError("does not fit Neo4j's 64-bit integers. Use the type `string` or `float`.")
        return int(whole)

    def float(self, text: str) -> float:
        """Parse a number to the nearest float."""
        if _WORDS.fullmatch(text):
            return float(text)
        if math.isinf(number := float("{}.{}{}".format(*self._parts(text, "a number")))):
            raise ValueError("is too large for a float. Use the type `string`.")
        return number

    def _parts(self, text: str, wanted: str) -> tuple[str, str, str]:
        text = text.replace("\u2212", "-")
        number = _amount(text) if self.format == "money" else text
        if self.format == "percent":
            if not (percentage := _PERCENTAGE.fullmatch(text)):
                raise ValueError("is not a percentage like 12%. Correct it, or list it under `nulls`.")
            number = f"{percentage[1] or 0}e-2"
        match = _NUMBERS[self.mark].fullmatch(number or "")
        if not match or not (match[2] or match[3]):
            if not self.format and (fitting := number_format(text)):
                settings = "`type: float` and " * (fitting == "percent") + f"`format: {fitting}`"
                raise ValueError(f"is not {wanted} as it stands. Give the column {settings}.")
            raise ValueError(f"is not {wanted}. Correct it, or list it under `nulls` if it means missing.")
        return match[1] + (re.sub(r"\D", "", match[2]) or "0"), match[3] or "", match[4] or ""


def number_format(text: str) -> str | None:
    """The `format` that a number needs for its currency, parentheses or percent sign, if it has any.

    >>> [number_format(text) for text in ("($30.00)", "12 %", "-12", "n/a")]
    ['money', 'percent', None, None]
    """
    if "%" in text:
        return "percent" if _PERCENTAGE.fullmatch(text) else None
    return "money" if _amount(text) not in (None, text.lstrip("+")) else None


def _amount(text: str) -> str | None:
    """An amount of money as a signed number. Accountants write a loss in parentheses, and zero as $ -."""
    if not (match := _AMOUNT.fullmatch(text)):
        return None
    sign = _SIGNS.get("".join(match.group("before", "inner", "after", "last")))
    if match["number"] == "-":
        return "0" if sign == "" and text != "-" else None
    return None if sign is None else sign + match["number"]


def exact_float(text: str) -> float:
    """Parse a decimal to a float, or raise ValueError if that would lose digits."""
    number = NumberParser().float(text)
    try:
        exact = Decimal(text)
    except InvalidOperation:
        raise ValueError("is not a plain decimal. Give the column the type `float` or `string`.") from None
    if math.isfinite(number) and Decimal(repr(number)) != exact:
        raise ValueError("would lose digits as a float. Give the column the type `string`, or `float` to round.")
    return number


def boolean(text: str) -> bool:
    """Parse true or false, in any of the usual words."""
    if text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    if re.search(r"\d{4}", text):  # Such as the time of deletion, in the untyped column of `delete: {when}`.
        raise ValueError("is not a boolean. If it is a date, give the column the type `date` or `datetime`.")
    raise ValueError("is not a boolean. Write true or false, yes or no, 1 or 0.")


def plain_integers(texts: pa.Array) -> pa.Array | None:
    """The fast path of `NumberParser.integer`, for a column of bare digits."""
    return None if holds_any(texts, b"xX") else texts.cast(pa.int64())  # Arrow would read 0x10.


def plain_floats(texts: pa.Array) -> pa.Array | None:
    """The fast path of `NumberParser.float`, for a column with a decimal point and no grouping."""
    numbers = texts.cast(pa.float64())
    return numbers if pc.all(pc.is_finite(numbers), min_count=0).as_py() else None


def short_decimals(texts: pa.Array) -> pa.Array | None:
    """The fast path of `exact_float`, where no value has over the 15 digits that every float keeps."""
    is_short = _longest(texts) <= 100 and _longest(pc.ascii_trim(texts, "0.-")) <= 15
    return plain_floats(texts) if is_short and not holds_any(texts, b"eE") else None


def _longest(texts: pa.Array) -> int:
    return int(pc.max(pc.binary_length(texts)).as_py() or 0)


def holds_any(texts: pa.Array, characters: bytes) -> bool:
    """Whether a text column may hold any of these bytes. For a slice, the whole buffer is searched."""
    data = bytes(texts.buffers()[2] or b"")
    return any(character in data for character in characters)
