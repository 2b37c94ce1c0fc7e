"""Decides which words mean missing in a file. `nulls` holds for a whole source, so a word is one in all its columns."""

from collections.abc import Collection, Mapping

from graph_etl.staging import sql
from graph_etl.staging.relation import Relation
from graph_etl.staging.workspace import Workspace

ALWAYS_MISSING = ("NULL", "\\N", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
# R and pandas write these into every column that has a gap. In text, the others are as likely to be answers.
_MISSING_IN_TEXT_TOO = ("NA", "N/A", "n/a", "NaN")
MISSING_WORDS = (*ALWAYS_MISSING, *_MISSING_IN_TEXT_TOO, "null", "None", "nan", "-", "?")
_LISTED = sql.listed(map(sql.constant, MISSING_WORDS))


def missing_words_in(workspace: Workspace, values: Relation) -> set[str]:
    """The words that may mean missing among a column's values, which are in `v`."""
    return {word for (word,) in workspace.rows(f"SELECT DISTINCT v FROM {values} WHERE v IN ({_LISTED})")}


def without_missing_words(values: Relation) -> Relation:
    """A column's other values."""
    return values.where(f"v NOT IN ({_LISTED})")


def words_that_are_values(
    workspace: Workspace, text_columns: Mapping[Relation, set[str]], among_typed: Collection[str]
) -> set[str]:
    """Of the words in each text column, those that may be its values. `among_typed` stand among numbers or dates."""
    real = set[str]()
    for values, words in text_columns.items():
        others = without_missing_words(values)
        for word in words - {*ALWAYS_MISSING}:
            is_gap = word in among_typed and (word in _MISSING_IN_TEXT_TOO or not workspace.rows(others.limit(1)))
            # Among such codes, NA is Namibia or North America.
            if not is_gap or (word == "NA" and workspace.rows(others.where("v SIMILAR TO '[A-Z]{2,5}'").limit(1))):
                real.add(word)
    return real
