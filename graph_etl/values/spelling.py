"""Infers from a whole column what one value cannot show: the decimal mark, and whether day or month comes first."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.errors import GraphEtlError
from graph_etl.values.numbers import AMBIGUOUS_MARK, AROUND_DIGITS, CURRENCY, DECIMAL_MARK_PROOF, holds_any
from graph_etl.values.temporals import DAY_AND_MONTH, shapes

Locate = Callable[[int], str]
SAMPLED_VALUES = 1000
_WITH_DECIMAL_COMMA = r"^ *[-+]?(?:\d+|\d{1,3}(?:\.\d{3})+)(?:,\d+)? *[%€]?$"


@dataclass
class SpellingEvidence:
    """For each spelling, the first value that proves it and the first that is ambiguous, with their places.

    `settled` is the spelling of the column's other rows, if only some are read. It applies where these prove none.
    """

    settled: str = ""
    proofs: dict[str, tuple[str, str]] = field(default_factory=dict)
    doubts: dict[str, tuple[str, str]] = field(default_factory=dict)
    currencies: dict[str, tuple[str, str]] = field(default_factory=dict)

    def weigh_currencies(self, texts: pa.Array, locate: Locate, column: str) -> None:
        """Raise if amounts have different currencies, which their numbers would no longer show."""
        currencies = pc.extract_regex(texts, rf"^[^\pL\d]*?(?:\d[^\pL]*?)??(?P<currency>{CURRENCY})[^\pL]*$").flatten()[
            0
        ]
        currencies = pc.if_else(pc.match_substring_regex(texts, r"\d"), currencies, None)
        for currency in pc.unique(currencies).drop_null().to_pylist()[:2]:
            _note(self.currencies, currency, pc.equal(currencies, currency), texts, locate)
        _check_agreement(self.currencies, column, "Split the currency from the amount with a `transform`.")

    def weigh_numbers(self, texts: pa.Array, locate: Locate, *, are_whole: bool) -> None:
        """Note what these values show of the decimal mark."""
        if not holds_any(texts, b"," if "." in self.proofs else b".,"):
            return
        texts = pc.utf8_trim_whitespace(texts)
        for mark, other in (".,", ",."):
            either = pc.match_substring_regex(texts, AMBIGUOUS_MARK.format(mark=mark))
            proof = pc.and_not(
                pc.match_substring_regex(texts, DECIMAL_MARK_PROOF.format(mark=mark, other=other)), either
            )
            _note(self.doubts, mark, either, texts, locate)
            _note(self.proofs, mark, proof, texts, locate)
            if are_whole and mark == ".":  # However usual the point is, few would write the integer 1 as 1.000.
                _note(self.doubts, ".000", pc.and_(either, pc.ends_with(texts, ".000")), texts, locate)

    def weigh_dates(self, texts: pa.Array, locate: Locate) -> None:
        """Note what these values show of the order of day and month."""
        if not pc.any(pc.match_substring_regex(pc.utf8_trim_whitespace(shapes(texts)), DAY_AND_MONTH)).as_py():
            return
        texts = pc.utf8_trim_whitespace(texts)
        first, second = (part.cast(pa.int8()) for part in pc.extract_regex(texts, DAY_AND_MONTH).flatten())
        may_be_month = [pc.less_equal(part, 12) for part in (first, second)]
        _note(self.proofs, "day", pc.and_not(may_be_month[1], may_be_month[0]), texts, locate)
        _note(self.proofs, "month", pc.and_not(*may_be_month), texts, locate)
        _note(self.doubts, "day", pc.and_(pc.and_(*may_be_month), pc.not_equal(first, second)), texts, locate)

    def decimal_mark(self, column: str, *, point_is_usual: bool) -> str:
        """The mark that fits the whole column, or '' if no value has one."""
        usual = "." if point_is_usual and "." in self.doubts else ""
        if usual:
            del self.doubts[usual]
        fix = "Set the source's `decimal` to '.' or ','."
        return self._only(column, "could have a decimal mark or a thousands mark", fix) or usual

    def first_part(self, column: str) -> str:
        """Whether the `day` or the `month` comes first in the whole column, or '' if that changes no value."""
        fix = "Give the column a `format`, such as '%d/%m/%Y' or '%m/%d/%Y'."
        return self._only(column, "could have the day or the month first", fix)

    def _only(self, column: str, doubt: str, fix: str) -> str:
        _check_agreement(self.proofs, column, fix)
        if self.doubts and not self.proofs and not self.settled:
            place, value = next(iter(self.doubts.values()))
            raise GraphEtlError(f"{place}: {column} {value!r} {doubt}, and no other row tells. {fix}")
        return next(iter(self.proofs), self.settled)


def bare_numbers(texts: pa.Array) -> pa.Array:
    """Amounts or percentages without their signs and symbols, to be weighed as numbers."""
    return pc.replace_substring_regex(texts, rf"[.,]-+|{AROUND_DIGITS}", "")


def has_decimal_commas(texts: pa.Array) -> bool:
    """Whether a column's first values are all numbers, and one such as 54,5 is among them."""
    sample = pa.concat_arrays([texts[:SAMPLED_VALUES]])  # A slice shares the buffers of its whole.
    if not holds_any(sample, b",") or not pc.all(pc.match_substring_regex(sample, _WITH_DECIMAL_COMMA)).as_py():
        return False
    return bool(pc.any(pc.match_substring_regex(sample, r",(?:\d\d?|\d{4,})\b")).as_py())


def _check_agreement(found: dict[str, tuple[str, str]], column: str, fix: str) -> None:
    if len(found) > 1:
        (place, value), (other_place, other), *_ = found.values()
        raise GraphEtlError(f"{place}: {column} has {value!r} here, but {other!r} at {other_place}. {fix}")


def _note(found: dict[str, tuple[str, str]], spelling: str, mask: pa.Array, texts: pa.Array, locate: Locate) -> None:
    if spelling not in found and (row := pc.index(mask, True).as_py()) >= 0:
        found[spelling] = locate(row), texts[row].as_py()
