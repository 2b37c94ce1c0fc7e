"""Parses dates, times and durations as people write them, into the ISO text that Neo4j prints."""

import datetime as dt
import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

DAY_AND_MONTH = r"^(?P<first>\d{1,2})[/.-] ?(?P<second>\d{1,2})[/.-] ?\d{4}"
HAS_OFFSET = r":.*[Z+-]"

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name: n for n, month in enumerate(_MONTHS.split(), 1) for name in (month, month[:3], month[:4])}
_DAY, _NAME, _YEAR = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?", r"(?P<month>[a-z]{3,9})\.?", r"(?P<year>\d{4})"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DATES = [
    re.compile(_WEEKDAY + pattern + r"(?:(?:t|,? +(?:at )?)(?P<time>\d.*))?", re.IGNORECASE | re.ASCII)
    for pattern in (
        rf"{_YEAR}[/.-](?P<month>\d{{1,2}}|[a-z]{{3,9}})[/.-]{_DAY}",
        DAY_AND_MONTH[1:].replace(r"\d{4}", _YEAR),
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
        rf"{_DAY}\.?[ /-]?{_NAME},?[ /-]?{_YEAR}",
        rf"{_NAME}[ /-]{_DAY},?[ /-]{_YEAR}",
    )
]
_TIME = re.compile(
    r"(?P<hour>\d{1,2}(?=:| ?[ap])|\d\d(?=\d{4}))(?::?(?P<minute>\d\d))?(?::?(?P<second>\d\d)"
    r"(?:[.,](?P<fraction>\d{1,9})0*)?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>\d\d)(?::?(?P<minutes>\d\d))?)?"
    r"(?P<zone>\[[\w/+-]+\])?",
    re.IGNORECASE | re.ASCII,
)
# A zone's name after a time, such as EST, (CET) or Europe/Berlin.
_ZONE_NAME = re.compile(r"(?i:(?<=[\dm.])) \(?(?![AP]M$|UTC$|GMT$|BCE?\b)([A-Z]{2,5}|[A-Z][a-z]+(?:/[\w+-]+)+)\)?$")
_WIDEST_OFFSET = dt.timedelta(hours=18)
_NO_SUCH_OFFSET = "has an offset that no zone has. They run from -18:00 to +18:00."
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_ZEROED = bytes.maketrans(b"123456789", b"000000000")
_ISO_DATE, _ISO_SECONDS = "0000-00-00", "0000-00-00T00:00:00"
_ISO_DATETIME = rf"^{_ISO_DATE}[T ]00:00:00(?:\.0{{1,9}})?(?:Z|[+-]00(?::?00)?)?$"
_USUAL_OFFSET = r"^[^+-]*(?:[+-](?:0\d|1[0-7])(?::?[0-5]\d)?)?$"
_NUMBER = r"([+-]?\d{1,18})"
_ISO_DURATION = re.compile(
    rf"([+-]?)P(?=.)(?:{_NUMBER}Y)?(?:{_NUMBER}M)?(?:{_NUMBER}W)?(?:{_NUMBER}D)?"
    rf"(?:T(?=.)(?:{_NUMBER}H)?(?:{_NUMBER}M)?(?:([+-]?\d{{1,18}}(?:[.,]\d{{1,9}})?)S)?)?",
    re.IGNORECASE | re.ASCII,
)
_CLOCK_DURATION = re.compile(r"([+-]?)(\d{1,15}):([0-5]\d):([0-5]\d(?:[.,]\d{1,9})?)", re.ASCII)
_AVERAGE_MONTH_SECONDS = 2_629_746


@dataclass(frozen=True)
class TemporalParser:
    """Parses the dates and times of a column that has these settings."""

    format: str | None = None
    timezone: str | None = None
    day_first: bool | None = None
    first_year: int | None = None

    def date(self, text: str) -> str:
        """Parse a date. Without a `format`, a time other than midnight is invalid."""
        moment, nanoseconds = self._moment(text, "date")
        if not self.format and (moment.time() != dt.time() or nanoseconds):
            raise ValueError("has a time of day, which a date would lose. Use `datetime`, or give a `format`.")
        return moment.date().isoformat()

    def time(self, text: str) -> str:
        """Parse a time of day, with its offset if it has one."""
        moment, nanoseconds = self._moment(text, "time") if self.format else _with_time(_EPOCH.date(), text)
        return _iso(moment, nanoseconds).partition("T")[2]

    def datetime(self, text: str) -> str:
        """Parse a datetime. The result is zoned if the text has an offset or the column has a `timezone`."""
        named = _ZONE_NAME.search(text) if not self.format else None
        moment, nanoseconds = self._moment(text[: named.start()] if named else text, "datetime")
        if named and not moment.tzinfo:
            moment = self._in_named_zone(moment, named[1])
        elif self.timezone and not moment.tzinfo:
            moment = moment.replace(tzinfo=ZoneInfo(self.timezone))
            if moment.utcoffset() != moment.replace(fold=1).utcoffset():
                raise ValueError(f"is skipped or repeated by a clock change in {self.timezone}. Add its offset.")
        return _iso(moment, nanoseconds) + _zone_name(text, moment)

    def _in_named_zone(self, moment: dt.datetime, name: str) -> dt.datetime:
        """Place a time whose zone is only named. Many zones share a name such as CST, so `timezone` must agree."""
        if name in ("UTC", "GMT"):
            return moment.replace(tzinfo=dt.UTC)
        if not self.timezone:
            raise ValueError(
                f"has the zone's name {name} and no offset. Give the column the `timezone` that it stands for, such as "
                "America/New_York for EST and EDT, or write the offset."
            )
        for fold in (0, 1):
            zoned = moment.replace(tzinfo=ZoneInfo(self.timezone), fold=fold)
            if zoned.tzname() == name or (
                name == self.timezone and zoned.utcoffset() == zoned.replace(fold=1).utcoffset()
            ):
                return zoned
        raise ValueError(
            f"has the zone's name {name}, which does not fit {self.timezone} at that time. Write the offset."
        )

    def _by_pattern(self, text: str, pattern: str) -> dt.datetime:
        """Parse by a strptime pattern, in the years that `first_year` says if the pattern has no century."""
        if not self.first_year:
            return dt.datetime.strptime(text, pattern)
        if not set(re.findall("%(.)", pattern)) & set("yxD"):
            return dt.datetime.strptime(f"{self.first_year:04} {text}", f"%Y {pattern}")
        moment = dt.datetime.strptime(text, pattern)
        return moment.replace(year=self.first_year + (moment.year - self.first_year) % 100)

    def _moment(self, text: str, wanted: str) -> tuple[dt.datetime, int]:
        if self.format in ("epoch_seconds", "epoch_millis"):
            return _from_epoch(text, 9 if self.format == "epoch_seconds" else 6)
        if self.format == "excel_days":
            return _from_excel(text)
        if self.format:
            try:
                moment = self._by_pattern(text, self.format)
            except ValueError, re.error:
                raise ValueError(f"does not fit the format {self.format}.") from None
            if abs(offset := moment.utcoffset() or dt.timedelta()) > _WIDEST_OFFSET or offset.microseconds:
                raise ValueError(_NO_SUCH_OFFSET)
            return moment.replace(microsecond=0), moment.microsecond * 1000
        match = next(filter(None, (pattern.fullmatch(text) for pattern in _DATES)), None)
        if not match and re.match(r"\d\d?([/.-])(\d\d?|[A-Za-z]{3})\1\d\d\b", text):
            raise ValueError("has a year of two digits. Give the column a `format` with %y, and `first_year`.")
        if not match and re.fullmatch(r"\d{5}([.,]\d+)?", text):
            raise ValueError(f"is not a {wanted}. If it is a spreadsheet's number of a day, set `format: excel_days`.")
        if not match:
            raise ValueError(
                f"is not a {wanted} in a known spelling. Give the column a `format`, or list the value under `nulls`."
            )
        parts = match.groupdict()
        if "first" in parts:
            if self.day_first is None and int(parts["first"]) != int(parts["second"]):
                raise ValueError("could have the day or the month first. Write it year first, or type its column.")
            parts["day"], parts["month"] = (parts["first"], parts["second"])[:: 1 if self.day_first else -1]
        try:
            month = _MONTH_NUMBERS.get(parts["month"].lower()) or int(parts["month"])
            day = dt.date(int(parts["year"]), month, int(parts["day"]))
        except ValueError:
            raise ValueError(
                "is not a day in the years 1 to 9999. Correct it, or list it under `nulls` if it means missing."
            ) from None
        return _with_time(day, parts["time"] or "0:00")


def shapes(texts: pa.Array) -> pa.Array:
    """The distinct values, with each digit replaced by 0. Matching these few is far cheaper than matching all.

    >>> shapes(pa.array(["1.5", None, "2.7", "a12"])).to_pylist()
    ['0.0', 'a00']
    """
    present = pa.concat_arrays([texts.drop_null()])  # A slice shares the buffers of its whole.
    _, offsets, data = present.buffers()
    zeroed = pa.py_buffer(bytes(data or b"").translate(_ZEROED))
    return pc.unique(pa.Array.from_buffers(present.type, len(present), [None, offsets, zeroed]))


def iso_dates(texts: pa.Array) -> pa.Array | None:
    """The fast path of `TemporalParser.date`, for a column of valid ISO dates."""
    texts.cast(pa.date32())
    return texts if _all_match(shapes(texts), f"^{_ISO_DATE}$") and not _has_year_zero(texts) else None


def iso_datetimes(texts: pa.Array) -> pa.Array | None:
    """The fast path of `TemporalParser.datetime`, for a column in ISO form."""
    if not _all_match(found := shapes(texts), _ISO_DATETIME) or _has_year_zero(texts):
        return None
    is_tidy = found.to_pylist() == [_ISO_SECONDS]
    seconds = texts if is_tidy else pc.binary_replace_slice(texts, 19, 99, "")
    seconds.cast(pa.timestamp("s"))
    if is_tidy:
        return texts
    texts = pc.binary_replace_slice(texts, 10, 11, "T")
    tails = pc.dictionary_encode(pc.binary_replace_slice(texts, 0, 19, ""))
    if not _all_match(tails.dictionary, _USUAL_OFFSET):
        return None
    tidy = tails.dictionary
    for pattern, replacement in (
        (r"(\.\d*[1-9])0*|\.0+", r"\1"),
        (r"([+-]\d\d)(\d\d)$", r"\1:\2"),
        (r"([+-]\d\d)$", r"\1:00"),
        (r"[+-]00:00$", "Z"),
    ):
        tidy = pc.replace_substring_regex(tidy, pattern, replacement, max_replacements=1)
    if tidy.equals(tails.dictionary):
        return texts
    return pc.binary_join_element_wise(pc.binary_replace_slice(texts, 19, 99, ""), tidy.take(tails.indices), "")


def iso_times(texts: pa.Array) -> pa.Array | None:
    """The fast path of `TemporalParser.time`, for a column in ISO form."""
    moments = iso_datetimes(pc.binary_replace_slice(texts, 0, 0, "2000-01-01T"))
    return None if moments is None else pc.binary_replace_slice(moments, 0, 11, "")


def in_utc(text: str) -> str:
    """Move a staged datetime to UTC."""
    moment, nanoseconds = _with_time(dt.date.fromisoformat(text[:10]), text[11:])
    return _iso(moment.astimezone(dt.UTC) if moment.tzinfo else moment.replace(tzinfo=dt.UTC), nanoseconds)


def _zone_name(text: str, moment: dt.datetime) -> str:
    """The [zone] that ends a text, where Neo4j is sure to accept it. Zone databases differ before 1973."""
    if moment.year > 1972 and (named := re.search(r"\[(UTC|[A-Z]\w+/[\w/+-]+)\]$", text)):
        with suppress(KeyError, ValueError, OSError, OverflowError):
            return named[0] if moment.astimezone(ZoneInfo(named[1])).utcoffset() == moment.utcoffset() else ""
    return ""


def _has_year_zero(texts: pa.Array) -> bool:
    """Whether any date is in the year 0, which Arrow accepts and Python does not."""
    return bool(pc.any(pc.starts_with(texts, "0000")).as_py())


def _all_match(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(texts, pattern), min_count=0).as_py())


def _with_time(day: dt.date, text: str) -> tuple[dt.datetime, int]:
    match = _TIME.fullmatch(text.replace("\u202f", " "))
    if not match and re.search(r":\d\d[.,]\d{9}0*[1-9]", text):
        raise ValueError("has over nine decimals, and Neo4j keeps nine. Round it, or use the type `string`.")
    if not match and (named := _ZONE_NAME.search(text)):
        raise ValueError(f"has the zone's name {named[1]}. Write its offset in its place, such as -05:00.")
    zone = _zone(match) if match else None
    try:
        if not match or (match["half"] and not 1 <= int(match["hour"]) <= 12):
            raise ValueError
        hour = int(match["hour"])
        if match["half"]:
            hour = hour % 12 + 12 * (match["half"].lower() == "p")
        time = dt.time(hour, int(match["minute"] or 0), int(match["second"] or 0), tzinfo=zone)
    except ValueError:
        raise ValueError("has no valid time of day. Write it like 14:30:00, or give a `format`.") from None
    return dt.datetime.combine(day, time), int((match["fraction"] or "").ljust(9, "0"))


def _zone(time: re.Match[str]) -> dt.timezone | None:
    if time["sign"]:
        offset = dt.timedelta(hours=int(time["hours"]), minutes=int(time["minutes"] or 0))
        if offset > _WIDEST_OFFSET or int(time["minutes"] or 0) > 59:
            raise ValueError(_NO_SUCH_OFFSET)
        return dt.timezone(-offset if time["sign"] == "-" else offset)
    if time["zone"] and not time["utc"]:
        raise ValueError("has a zone's name and no offset. Put the offset before it, such as +02:00.")
    return dt.UTC if time["utc"] else None


def _from_epoch(text: str, digits: int) -> tuple[dt.datetime, int]:
    try:
        if len(text) > 40 or not abs(number := Decimal(text)) < 10**18:
            raise ValueError
        seconds, nanoseconds = divmod(int(number.scaleb(digits)), 10**9)
        return _EPOCH + dt.timedelta(seconds=seconds), nanoseconds
    except InvalidOperation, ValueError, ArithmeticError:
        raise ValueError("is not an epoch time in the years 1 to 9999. Check seconds against millis.") from None


def _from_excel(text: str) -> tuple[dt.datetime, int]:
    # Before day 61 spreadsheets disagree, as Excel counts a 29 February 1900.
    if not re.fullmatch(r"\d{1,7}([.,]\d+)?", text) or (days := float(text.replace(",", "."))) < 61:
        raise ValueError("is not a spreadsheet's number of a day from March 1900 on.")
    seconds, milliseconds = divmod(round(days * 86_400_000), 1000)
    return dt.datetime(1899, 12, 30) + dt.timedelta(seconds=seconds), milliseconds * 10**6


def _iso(moment: dt.datetime, nanoseconds: int) -> str:
    if (offset := moment.utcoffset()) and offset.seconds % 60:  # Neo4j 5 reads no seconds in an offset.
        moment = moment.astimezone(dt.UTC)
    text = moment.isoformat()
    return text[:19] + f".{nanoseconds:09}".rstrip("0").rstrip(".") + text[19:].replace("+00:00", "Z")


def parse_duration(text: str) -> str:
    """Parse ISO 8601 or H:MM:SS. As in Neo4j, months, days and seconds never turn into one another.

    >>> parse_duration("36:00:01.50"), parse_duration("P14M2W")
    ('PT36H1.5S', 'P1Y2M14D')
    """
    if clock := _CLOCK_DURATION.fullmatch(text):
        text = "{}PT{}H{}M{}S".format(*clock.groups())
    if not (match := _ISO_DURATION.fullmatch(text)):
        raise ValueError("is not a duration. Write it like PT1H30M or 1:30:00.")
    sign = -1 if match[1] == "-" else 1
    years, months, weeks, days, hours, minutes = (sign * int(part or 0) for part in match.groups()[1:7])
    nanoseconds = sign * int(Decimal((match[8] or "0").replace(",", ".")) * 10**9) + (hours * 60 + minutes) * 60 * 10**9
    months, days = years * 12 + months, weeks * 7 + days
    if abs(months) * _AVERAGE_MONTH_SECONDS + abs(days) * 86400 + abs(nanoseconds) // 10**9 >= 2**62:
        raise ValueError("is a longer duration than Neo4j can store.")
    return duration_text(months, days, nanoseconds)


def duration_text(months: int, days: int, nanoseconds: int) -> str:
    """A duration as the text that Cypher's `toString` gives."""
    years, months = _signed_divmod(months, 12)
    hours, nanoseconds = _signed_divmod(nanoseconds, 3600 * 10**9)
    minutes, nanoseconds = _signed_divmod(nanoseconds, 60 * 10**9)
    seconds = format(Decimal(nanoseconds).scaleb(-9).normalize(), "f") if nanoseconds else 0
    date = "".join(f"{n}{unit}" for n, unit in ((years, "Y"), (months, "M"), (days, "D")) if n)
    time = "".join(f"{n}{unit}" for n, unit in ((hours, "H"), (minutes, "M"), (seconds, "S")) if n)
    return f"P{date}{'T' * bool(time)}{time}" if date or time else "PT0S"


def _signed_divmod(amount: int, unit: int) -> tuple[int, int]:
    """Like divmod, but both parts keep the amount's sign."""
    whole = abs(amount) // unit * (-1 if amount < 0 else 1)
    return whole, amount - whole * unit
