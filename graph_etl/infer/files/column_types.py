"""Guesses the type of each text column, by trying the load's own converters where a type would do no harm."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from graph_etl.errors import GraphEtlError
from graph_etl.infer.names import KEY_WORDS, has_role, is_id, singular, words
from graph_etl.infer.probing import first_sentence
from graph_etl.model.columns import Column
from graph_etl.sources.column import SourceColumn
from graph_etl.staging import sql
from graph_etl.staging.relation import Relation
from graph_etl.staging.staged_source import StagedSource
from graph_etl.staging.workspace import Workspace
from graph_etl.values.convert import short_repr
from graph_etl.values.source_types import EXACT_IN_FLOAT

SAMPLE_ROWS = 100
ALWAYS_MISSING = ("NULL", "\\N", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
MAYBE_MISSING = ("null", "NA", "N/A", "n/a", "None", "nan", "NaN", "-", "?")
# Digits that nobody adds up, and that get a leading zero sooner or later.
_TEXT_WORDS = {"zip", "zipcode", "postal", "postcode", "phone", "fax", "isbn", "ean", "upc", "version"}
# What every value must look like before a type is tried. None of these lets a leading zero or a + into a number.
_SHAPES = {
    "integer": r"^(?:0|-?[1-9]\d*)$",
    "float": r"^-?(?:0|[1-9]\d{0,14}|[1-9]\d{0,2}(?:[.,]\d{3})+)(?:[.,]\d{1,20}(?:[eE][+-]?\d+)?|e-\d+)?$",
    "boolean": r"(?i)^(?:true|false|yes|no|[tfyn])$",
    "date": r"^[^:]*\d[^:]*[^:\d][^:]*\d$",
    "datetime": r"^.*\d.*[^\d].*\d.*$",
    "time": r"^\d\d?:\d\d(?::| ?[AaPp])|^\d\d:\d\d$",
    "duration": r"^-?P.*T",
}
# pandas makes floats of a column of integers that has gaps.
_ID_SHAPE = _SHAPES["integer"] + r"|^(?:0|-?[1-9]\d{0,14})[.,]00?$"
_TEMPORAL = ("date", "datetime", "time", "duration")
_PAIRS = ({"true", "false"}, {"yes", "no"}, {"t", "f"}, {"y", "n"})
Batches = Callable[[], Iterable[pa.Array]]


class Guess(NamedTuple):
    """A column's type, and the evidence for it. Plain text needs no evidence."""

    type: str = "string"
    evidence: str = ""


def guess_types(
    workspace: Workspace, staged: StagedSource, files: Collection[str]
) -> tuple[dict[str, Guess], list[str]]:
    """A guess for each text column and each float that is an id, and the words that mean missing."""
    ids = [name for name in staged.kinds if _may_be_id(name, files)]
    texts = [name for name, kind in staged.kinds.items() if str(kind) == "string" and name in staged.filled]
    among = sql.listed(map(sql.constant, ALWAYS_MISSING + MAYBE_MISSING))
    used, guesses = dict[str, set[str]](), dict[str, Guess]()
    for name in texts:
        column = staged.column(name)
        values = staged.rows.select(v=column)
        used[name] = {word for (word,) in workspace.rows(f"SELECT DISTINCT v FROM {values} WHERE v IN ({among})")}
        guesses[name] = _guess(name, staged, workspace, values.where(f"v NOT IN ({among})"), may_be_id=name in ids)
    for name in (column for column in ids if str(staged.kinds[column]) == "float"):
        column = staged.column(name)
        is_whole = f"{column} = floor({column}) AND abs({column}) < {EXACT_IN_FLOAT}"
        if workspace.value(f"SELECT bool_and({is_whole}) FROM {staged.rows}"):
            guesses[name] = Guess("integer", "an id by its name, and every value is whole")
    # `nulls` holds for the whole source, so a word that is a value in one column is a value in all.
    while True:
        real = {word for name in texts if guesses[name].type == "string" for word in used[name]} - {*ALWAYS_MISSING}
        if not (spoiled := [name for name in texts if guesses[name].type != "string" and used[name] & real]):
            return guesses, sorted(set().union(*used.values()) - real)
        for name in spoiled:
            word = min(used[name] & real)
            guesses[name] = Guess("string", f"{guesses[name].type} but for {word!r}, which text columns have too")


def fits(name: str, type_name: str) -> bool:
    """Whether a column's name looks like a value of its type, which suggests that the file has no header."""
    return type_name in _SHAPES and bool(re.search(_SHAPES[type_name], name)) and not re.search(r"[^\W\dTZ]", name)


def _may_be_id(column: str, files: Collection[str]) -> bool:
    if _TEXT_WORDS & set(words(column)):
        return False
    return is_id(column, KEY_WORDS) or has_role(column) or words(column) in map(singular, files)


def _guess(name: str, staged: StagedSource, workspace: Workspace, rows: Relation, *, may_be_id: bool) -> Guess:
    def values(query: Relation) -> Iterator[pa.Array]:
        for batch in workspace.batches(query):
            texts = pc.utf8_trim_whitespace(batch[0].cast(pa.string()))
            yield texts.filter(pc.not_equal(texts, ""))

    sample = pa.concat_arrays([pa.array([], pa.string()), *values(rows.limit(SAMPLE_ROWS))])
    if not len(sample):
        return Guess()
    has_own_types = staged.settings.kind != "csv"
    if pc.all(pc.utf8_is_decimal(sample)).as_py() and not has_own_types:
        if zeros := workspace.rows(rows.where("regexp_matches(v, '^0[0-9]')").limit(1)):
            return Guess("string", f"a code: {short_repr(zeros[0][0])} has a leading zero")
        if _TEXT_WORDS & set(words(name)):
            return Guess("string", "a code, by its name")
    doubt, distinct = "", None
    for type_name in _candidates(name, has_own_types):
        shape = _ID_SHAPE if may_be_id and type_name == "integer" else _SHAPES[type_name]
        if _objection(name, type_name, shape, staged, lambda: [sample], is_sample=True) is None:
            distinct = distinct or workspace.table("distinct", f"SELECT DISTINCT v FROM {rows} ORDER BY v")
            objection = _objection(name, type_name, shape, staged, partial(values, distinct))
            if objection is None:
                return Guess(type_name, f"every value reads as one, such as {short_repr(sample[0].as_py())}")
            doubt = doubt or f"not {type_name}: {objection}"
    return Guess("string", doubt)


def _candidates(name: str, has_own_types: bool) -> list[str]:
    """The types to try. JSON, Parquet and Excel have numbers and booleans of their own, so only temporals are tried."""
    parts = words(name)
    if has_own_types:
        return list(_TEMPORAL)
    is_code = bool(_TEXT_WORDS & set(parts)) or (bool(parts) and parts[-1] in KEY_WORDS)
    return ["integer"] if is_code else list(_SHAPES)


def _objection(
    name: str, type_name: str, shape: str, staged: StagedSource, batches: Batches, *, is_sample: bool = False
) -> str | None:
    """Why not all values are of a type, or None if they are. A sample need not show how they are spelled."""
    column, seen = SourceColumn(name, staged.request, Column.model_validate(type_name)), set[str]()
    for texts in batches():
        if (row := pc.index(_is_shaped(texts, type_name, shape), False).as_py()) >= 0:
            return f"it has {short_repr(texts[row].as_py())}"
        column.survey(texts, "string", lambda _: "")
        seen.update(pc.utf8_lower(texts).to_pylist() if type_name == "boolean" else ())
    # A lone N or F is as likely to be north or female.
    if type_name == "boolean" and not is_sample and not (seen in _PAIRS or seen <= _PAIRS[0]):
        return f"it has {', '.join(sorted(seen))}"
    try:
        column.settle(suggests_decimal_comma=staged.suggests_decimal_comma)
        for texts in batches():
            if faults := column.convert(texts, "string", lambda _: "").faults:
                return first_sentence(next(iter(faults.values())))
    except GraphEtlError as error:
        return None if is_sample else re.sub(r" at (?=\.)", " elsewhere", str(error).removeprefix(f": {name} "))
    return None


def _is_shaped(texts: pa.Array, type_name: str, shape: str) -> pa.Array:
    is_shaped = pc.match_substring_regex(texts, shape)
    if type_name != "float":
        return is_shaped
    # A float prints with at most 17 digits, so more than that were never one.
    return pc.and_not(is_shaped, pc.match_substring_regex(texts, r"^[^eE]*[1-9](?:[.,]?\d){16,}[.,]?[1-9]"))
