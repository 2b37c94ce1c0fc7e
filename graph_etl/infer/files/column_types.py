"""Guesses the type of each text column, by trying the load's own converters where a type would do no harm."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.errors import GraphEtlError
from graph_etl.infer.files.missing import missing_words_in, without_missing_words, words_that_are_values
from graph_etl.infer.files.paths import folder_columns
from graph_etl.infer.names import KEY_WORDS, has_role, is_id, is_measure, singular, words
from graph_etl.model.columns import Column
from graph_etl.sources.column import SourceColumn
from graph_etl.staging.relation import Relation
from graph_etl.staging.staged_source import StagedSource
from graph_etl.staging.workspace import Workspace
from graph_etl.values.convert import short_repr
from graph_etl.values.numbers import number_format
from graph_etl.values.source_types import EXACT_IN_FLOAT

SAMPLE_ROWS = 100
# Digits that nobody adds up, and that get a leading zero sooner or later.
_TEXT_WORDS = {"zip", "zipcode", "postal", "postcode", "phone", "fax", "isbn", "ean", "upc", "version"}
_INTEGER = r"(?:0|-?[1-9]\d*)"
_MINUS = "[-\u2212]"
_WHOLE_PART = r"0|[1-9]\d{0,14}|[1-9]\d{0,2}(?:[.,'\x{a0}\x{202f}]\d{3})+"
_SPACED = r"[1-9]\d{0,2}(?: \d{3})+"  # Without a fraction, this is as likely a phone number.
_FRACTION = r"[.,]\d{1,20}(?:[eE][+-]?\d+)?"
_QUOTED_ITEM = r"""(?:'[^'\s](?:[^']*[^'\s])?'|"[^"\s](?:[^"]*[^"\s])?")"""  # A list drops spaces and empty items.
# What every value must look like before a type is tried. None of these lets a leading zero or a + into a number.
_SHAPES = {
    "integer": rf"^{_INTEGER}$",
    "float": rf"^{_MINUS}?(?:(?:{_WHOLE_PART})(?:{_FRACTION}|e[+-]\d+)?|{_SPACED}{_FRACTION}|\.\d{{1,20}}|[iI]nf)$",
    "boolean": r"(?i)^(?:true|false|yes|no|[tfyn])$",
    "date": r"^[^:]*\d[^:]*[^:\d][^:]*\d$",
    "datetime": r"^.*\d.*[^\d].*\d.*$",
    "time": r"^\d\d?:\d\d(?::| ?[AaPp])|^\d\d:\d\d$",
    "duration": r"^-?P.*T",
    "money": r"^\D*(?:[1-9]|0\b|-)[\d\W]*\D*$",
    "percent": r"^-?[\d.,]{1,16} ?%$|^0$",
    "list of integer": rf"^\[(?:{_INTEGER}(?:, ?{_INTEGER})*)?\]$",
    "list of float": r"^\[(?:-?\d{1,15}\.[\de+-]+(?:, ?|\]$))*\]?$",
    "list": rf"^\[(?:{_QUOTED_ITEM}(?:, ?{_QUOTED_ITEM})*)?\]$",
}
# The settings behind the shapes that are no type of their own.
_SETTINGS = {
    "money": {"type": "float", "format": "money"},
    "percent": {"type": "float", "format": "percent"},
    "list of integer": {"type": "list", "of": "integer"},
    "list of float": {"type": "list", "of": "float"},
}
# pandas makes floats of a column of integers that has gaps.
_ID_SHAPE = _SHAPES["integer"] + r"|^(?:0|-?[1-9]\d{0,14})[.,]00?$"
# Other capitals are more often part of a code, such as ABC 123, than a currency.
_CURRENCY_SIGN = r"[$¢-¥₠-⃀]|\b(?:USD|EUR|GBP|CHF|JPY|CAD|AUD)\b"
_LOSS = r"[.,]\d+[-)]$"  # As accountants write one.
_LIKE_A_DATE = r"^\d{1,4}[-/.](?:\d\d?|[A-Za-z]{3})[-/.]\d{2,4}"
_TEMPORAL = ("date", "datetime", "time", "duration")
_PAIRS = ({"true", "false"}, {"yes", "no"}, {"t", "f"}, {"y", "n"})
Batches = Callable[[], Iterable[pa.Array]]


class Guess(NamedTuple):
    """A column's type, or a key of `_SETTINGS`, and the evidence for it. Plain text needs no evidence."""

    type: str = "string"
    evidence: str = ""

    @property
    def declared(self) -> str | dict[str, str]:
        """The column's entry in the model."""
        return _SETTINGS.get(self.type, self.type)


def guess_types(
    workspace: Workspace, staged: StagedSource, files: Collection[str]
) -> tuple[dict[str, Guess], list[str]]:
    """A guess for each text column and each float that is an id, and the words that mean missing."""
    ids = [name for name in staged.kinds if _may_be_id(name, files)]
    texts = [name for name, kind in staged.kinds.items() if str(kind) == "string" and name in staged.filled]
    values = {name: staged.rows.select(v=staged.column(name)) for name in texts}
    used = {name: missing_words_in(workspace, values[name]) for name in texts}
    guesses = {
        name: _guess(name, staged, workspace, without_missing_words(values[name]), name in ids, bool(used[name]))
        for name in texts
    }
    for name in (column for column in ids if str(staged.kinds[column]) == "float"):
        column = staged.column(name)
        is_whole = f"{column} = floor({column}) AND abs({column}) < {EXACT_IN_FLOAT}"
        if workspace.value(f"SELECT bool_and({is_whole}) FROM {staged.rows}"):
            guesses[name] = Guess("integer", "an id by its name, and every value is whole")
    typed = [name for name in texts if guesses[name].type != "string"]
    plain = {values[name]: used[name] for name in texts if name not in typed}
    real = words_that_are_values(workspace, plain, {word for name in typed for word in used[name]})
    while spoiled := next((name for name in typed if used[name] & real), None):
        word = min(used[spoiled] & real)
        guesses[spoiled] = Guess("string", f"{guesses[spoiled].type} but for {word!r}, which text columns have too")
        real |= words_that_are_values(workspace, {values[spoiled]: used[spoiled]}, ())
        typed.remove(spoiled)
    return guesses, sorted(set().union(*used.values()) - real)


def fits(text: str, guess: Guess, staged: StagedSource) -> bool:
    """Whether a text reads as a value of a column. A single letter is more likely a name than a boolean."""
    types = ["integer", "float"] if guess.type in ("integer", "float") else [guess.type]
    trials = (_Trial("", name, _SHAPES[name], staged) for name in types if name in _SHAPES)
    is_name = text.isalpha() and (len(text) == 1 or guess.type != "boolean")
    return not is_name and any(not trial.objection(lambda: [pa.array([text])], is_sample=True) for trial in trials)


def _may_be_id(column: str, files: Collection[str]) -> bool:
    if _TEXT_WORDS & set(words(column)):
        return False
    return is_id(column, KEY_WORDS) or has_role(column) or words(column) in map(singular, files)


def _guess(
    name: str, staged: StagedSource, workspace: Workspace, rows: Relation, may_be_id: bool, has_gap_words: bool
) -> Guess:
    def values(query: Relation) -> Iterator[pa.Array]:
        for batch in workspace.batches(query):
            texts = pc.utf8_trim_whitespace(batch[0].cast(pa.string()))
            yield texts.filter(pc.not_equal(texts, ""))

    sample = pa.concat_arrays([pa.array([], pa.string()), *values(rows.limit(SAMPLE_ROWS))])
    if not len(sample):
        return Guess()
    # JSON, Parquet and Excel have numbers and booleans of their own, but one n/a among those makes the column text.
    is_text = staged.settings.kind == "csv" or name in folder_columns(staged.settings.parquet or "")
    has_own_types = not is_text and not has_gap_words
    if pc.all(pc.utf8_is_decimal(sample)).as_py() and not has_own_types:
        if zeros := workspace.rows(rows.where("regexp_matches(v, '^0[0-9]')").limit(1)):
            return Guess("string", f"a code: {short_repr(zeros[0][0])} has a leading zero")
        if _TEXT_WORDS & set(words(name)):
            return Guess("string", "a code, by its name")
    doubt, distinct = "", None
    for type_name in _candidates(name, sample, has_own_types):
        shape = _ID_SHAPE if may_be_id and type_name == "integer" else _SHAPES[type_name]
        trial = _Trial(name, type_name, shape, staged)
        if not (objection := trial.objection(lambda: [sample], is_sample=True)):
            distinct = distinct or workspace.table("distinct", f"SELECT DISTINCT v FROM {rows} ORDER BY v")
            objection = trial.objection(partial(values, distinct))
            if not objection and type_name == "float" and not is_measure(name, is_number=True):
                objection = _merged_codes(workspace, distinct, trial)
            if not objection:
                hint = ". 12% is stored as 0.12" * (type_name == "percent")
                return Guess(type_name, f"every value reads as one, such as {short_repr(sample[0].as_py())}{hint}")
        elif not _deserves_a_remark(sample, type_name):
            continue
        doubt = doubt or f"not {type_name}: {objection}"
    return Guess("string", doubt)


def _candidates(name: str, sample: pa.Array, has_own_types: bool) -> list[str]:
    """The types to try. Where a file has types of its own, its text is only tried as temporals."""
    parts = words(name)
    if has_own_types:
        return list(_TEMPORAL)
    if _TEXT_WORDS & set(parts) or (parts and parts[-1] in KEY_WORDS):
        return ["integer"]
    signed = sample.filter(pc.match_substring_regex(sample, f"{_CURRENCY_SIGN}|{_LOSS}|%"))
    formats = {number_format(text) for text in signed.to_pylist()}
    return [each for each in _SHAPES if each not in ("money", "percent") or each in formats]


def _deserves_a_remark(sample: pa.Array, type_name: str) -> bool:
    """Whether the first values so look like dates that users will wonder why the column is text."""
    pattern = {"date": rf"{_LIKE_A_DATE}$", "datetime": rf"{_LIKE_A_DATE}.*\d:\d\d"}.get(type_name)
    return bool(pattern and pc.all(pc.match_substring_regex(sample, pattern)).as_py())


def _merged_codes(workspace: Workspace, distinct: Relation, trial: _Trial) -> str | None:
    """Names two values that differ only in the zeros that end their fraction, as codes do and numbers do not."""
    bare = r"CASE WHEN regexp_matches(v, '[.,]\d*0$') THEN regexp_replace(v, '[.,]?0+$', '') ELSE v END"
    pairs = f"SELECT min(v), max(v) FROM (SELECT trim(v) AS v FROM {distinct}) GROUP BY {bare} HAVING min(v) <> max(v)"
    for pair in workspace.rows(f"{pairs} ORDER BY 1 LIMIT {SAMPLE_ROWS}"):
        if len(set(trial.converted(pair))) == 1:  # 1 and 1,000 may well differ.
            return f"{pair[1]!r} and {pair[0]!r} would become one number. If they are not codes, make it a float"
    return None


class _Trial:
    """Tries to read a column's values as one type."""

    def __init__(self, name: str, type_name: str, shape: str, staged: StagedSource) -> None:
        self._name, self._type, self._shape, self._staged = name, type_name, shape, staged

    def objection(self, batches: Batches, *, is_sample: bool = False) -> str | None:
        """Why not all values are of the type, or None if they are. A sample need not show how they are spelled."""
        declared = Column.model_validate(Guess(self._type).declared)
        self._column, seen = SourceColumn(self._name, self._staged.request, declared), set[str]()
        try:
            for texts in batches():
                if (row := pc.index(self._is_shaped(texts), False).as_py()) >= 0:
                    return f"it has {short_repr(texts[row].as_py())}"
                self._column.survey(texts, "string", lambda _: "")
                seen.update(pc.utf8_lower(texts).to_pylist() if self._type == "boolean" else ())
            # A lone N or F is as likely to be north or female.
            if self._type == "boolean" and not is_sample and not (seen in _PAIRS or seen <= _PAIRS[0]):
                return f"it has {', '.join(sorted(seen))}"
            self._column.settle(suggests_decimal_comma=self._staged.suggests_decimal_comma)
            for texts in batches():
                if faults := self._column.convert(texts, "string", lambda _: "").faults:
                    return next(iter(faults.values()))
        except GraphEtlError as error:
            cause = re.sub(r" at (?=\.)", " elsewhere", str(error).removeprefix(f": {self._name} "))
            return None if is_sample else cause
        return None

    def converted(self, texts: Iterable[str]) -> list[object]:
        """These values as the type, in the spelling that the last `objection` settled on."""
        return list(self._column.convert(pa.array(texts, pa.string()), "string", lambda _: "").values.to_pylist())

    def _is_shaped(self, texts: pa.Array) -> pa.Array:
        is_shaped = pc.match_substring_regex(texts, self._shape)
        if self._type not in ("float", "money"):
            return is_shaped
        # A float prints with at most 17 digits, so more than that were never one.
        return pc.and_not(is_shaped, pc.match_substring_regex(texts, r"^[^eE]*[1-9](?:[.,]?\d){16,}[.,]?[1-9]"))
