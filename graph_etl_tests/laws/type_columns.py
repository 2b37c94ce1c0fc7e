"""Relationship types from a column. To the oracle, each is a type of its own with a `where` on that column."""

from dataclasses import replace

COLUMN, ENTRY = "link", "links"
TYPES = ["OWNS", "USES"]


def with_types_from_a_column(dice, model):
    """The model with its last type's mappings once for each of `TYPES`. An open set has no named mapping."""
    how, last = dice.choice(["open", "open", "listed"]), model.relationships[-1].entry
    typed = [
        replace(each, entry=name, type_from=how, where=each.where | {COLUMN: name}, properties=dict(each.properties))
        for name in TYPES
        for each in model.relationships
        if each.entry == last and (how == "listed" or not each.name)
    ]
    return replace(model, relationships=[each for each in model.relationships if each.entry != last] + typed)


def as_written(mapping, content):
    """The entry's name and the keys that the model file has for a mapping, or None if another one stands for it."""
    if not (how := getattr(mapping, "type_from", None)):
        return mapping.entry, content
    where = {column: test for column, test in content["where"].items() if column != COLUMN}
    written = content | {
        "type": {"column": COLUMN} | ({"values": list(TYPES)} if how == "listed" else {}),
        "where": where,
    }
    return (ENTRY, written) if mapping.entry == TYPES[0] else None


def written_together(entry):
    """The types that any edit of this one changes."""
    return set(TYPES) if entry in TYPES else {entry}
