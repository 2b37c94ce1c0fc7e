"""Durations as Neo4j holds them: months, days and seconds, none of which turns into another."""

import re
from decimal import Decimal

_NUMBER = r"([+-]?\d{1,18})"
_ISO = re.compile(
    rf"([+-]?)P(?=.)(?:{_NUMBER}Y)?(?:{_NUMBER}M)?(?:{_NUMBER}W)?(?:{_NUMBER}D)?"
    rf"(?:T(?=.)(?:{_NUMBER}H)?(?:{_NUMBER}M)?(?:([+-]?\d{{1,18}}(?:[.,]\d{{1,9}})?)S)?)?",
    re.IGNORECASE | re.ASCII,
)
_CLOCK = re.compile(r"([+-]?)(\d{1,15}):([0-5]\d):([0-5]\d(?:[.,]\d{1,9})?)", re.ASCII)
_AVERAGE_MONTH_SECONDS = 2_629_746


def parse_duration(text: str) -> str:
    """ISO 8601 or H:MM:SS in the form that Neo4j prints.

    >>> parse_duration("36:00:01.50"), parse_duration("P14M2W")
    ('PT36H1.5S', 'P1Y2M14D')
    """
    if clock := _CLOCK.fullmatch(text):
        text = "{}PT{}H{}M{}S".format(*clock.groups())
    if not (match := _ISO.fullmatch(text)):
        raise ValueError("is not a duration. Write it like PT1H30M or 1:30:00.")
    sign = -1 if match[1] == "-" else 1
    years, months, weeks, days, hours, minutes = (sign * int(part or 0) for part in match.groups()[1:7])
    nanoseconds = sign * int(Decimal((match[8] or "0").replace(",", ".")) * 10**9) + (hours * 60 + minutes) * 60 * 10**9
    months, days = years * 12 + months, weeks * 7 + days
    if abs(months) * _AVERAGE_MONTH_SECONDS + abs(days) * 86400 + abs(nanoseconds) // 10**9 >= 2**62:
        raise ValueError("is a longer duration than Neo4j can store.")
    return duration_text(months, days, nanoseconds)


def duration_text(months: int, days: int, nanoseconds: int) -> str:
    """The text that Cypher's `toString` gives."""
    years, months = _split(months, 12)
    hours, nanoseconds = _split(nanoseconds, 3600 * 10**9)
    minutes, nanoseconds = _split(nanoseconds, 60 * 10**9)
    seconds = format(Decimal(nanoseconds).scaleb(-9).normalize(), "f") if nanoseconds else 0
    date = "".join(f"{n}{unit}" for n, unit in ((years, "Y"), (months, "M"), (days, "D")) if n)
    time = "".join(f"{n}{unit}" for n, unit in ((hours, "H"), (minutes, "M"), (seconds, "S")) if n)
    return f"P{date}{'T' * bool(time)}{time}" if date or time else "PT0S"


def _split(amount: int, unit: int) -> tuple[int, int]:
    """Like divmod, but both parts keep the amount's sign."""
    whole = abs(amount) // unit * (-1 if amount < 0 else 1)
    return whole, amount - whole * unit
