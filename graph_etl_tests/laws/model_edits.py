"""Random edits of a model that is loaded, and the graph that a migration must leave after them."""

from dataclasses import dataclass, field

from graph_etl_tests.laws.drawing import chance
from graph_etl_tests.laws.models import COLUMN_LABELS, SUBLABELS, Relationship, TableRow
from graph_etl_tests.laws.type_columns import TYPES, written_together


@dataclass
class ModelEdit:
    """What was done to a model and its naming. Renames need no record, since the test goes by first names."""

    told: list = field(default_factory=list)
    dropped_fields: set = field(default_factory=set)
    dropped_type: str | None = None
    stops_loads_of: set = field(default_factory=set)  # The labels and types that a load must not touch any more.

    def applied_to(self, snapshot):
        return {
            entity: fields if isinstance(entity, TableRow) else without(fields, self.dropped_fields)
            for entity, fields in snapshot.items()
            if not (isinstance(entity, Relationship) and entity.type == self.dropped_type)
        }


def edit_model(dice, model, naming, number):
    """Edit both in place, in one way or in several. `number` makes new names that no earlier edit has used."""
    edit = ModelEdit()
    while not edit.told:
        for drop in (drop_property, drop_labels, drop_type):
            if chance(dice, 0.25):
                drop(dice, model, edit)
        # An entry that loses a column is no longer evidently the same.
        is_annotated = bool(edit.told) or chance(dice, 0.4)
        for mappings in (model.nodes, model.relationships):
            if chance(dice, 0.5) and (entries := sorted({each.entry for each in mappings} - set(TYPES))):
                rename_entry(dice, entries, naming, edit, number, is_annotated)
        if chance(dice, 0.5):
            rename_property(dice, model, naming, edit, number)
        if chance(dice, 0.25):
            naming.names["id"] = f"id{number}"
            edit.told.append(f"rename the key to id{number}")
            edit.stops_loads_of |= {each.entry for each in model.nodes}
        # Where rows compete for a one-to-one, the start chooses first, so turning it makes it another type.
        if chance(dice, 0.4) and (mapping := dice.choice(model.relationships)).cardinality != "one-to-one":
            naming.turned ^= written_together(mapping.entry)
            edit.told.append(f"reverse {mapping.entry}")
            edit.stops_loads_of |= written_together(mapping.entry)
        if chance(dice, 0.25) and not model.outputs:
            naming.key_type = "integer" if naming.key_type == "string" else "string"
            edit.told.append(f"make the key a {naming.key_type}")
            edit.stops_loads_of |= {each.entry for each in model.nodes}
    return edit


def drop_property(dice, model, edit):
    name = dice.choice("pqr")
    for mapping in (*model.nodes, *model.relationships):
        mapping.properties.pop(name, None)
    edit.dropped_fields.add(name)
    edit.told.append(f"drop {name}")


def drop_labels(dice, model, edit):
    fixed = dice.choice(["Party", "Active", None])
    for mapping in model.nodes:
        mapping.labels = [name for name in mapping.labels if name != fixed]
        mapping.label_columns = mapping.label_columns if fixed else []
    names = [fixed] if fixed else [name for names in COLUMN_LABELS.values() for name in names]
    edit.dropped_fields |= {f":{name}" for name in names}
    edit.told.append(f"drop the labels {names}")


def drop_type(dice, model, edit):
    if len(types := sorted({each.entry for each in model.relationships})) > 1:
        if not (types := [name for name in types if name not in TYPES]):
            return
        edit.dropped_type = dice.choice(types)
        model.relationships = [each for each in model.relationships if each.entry != edit.dropped_type]
        edit.told.append(f"drop {edit.dropped_type}")


def rename_entry(dice, entries, naming, edit, number, is_annotated):
    """Give a label or type a new name, or swap two that still have their first names."""
    unnamed = [each for each in entries if each not in naming.names]
    if len(unnamed) > 1 and chance(dice, 0.4):
        first, second = dice.sample(unnamed, 2)
        names, is_annotated = {first: second, second: first}, True
    else:
        names = {(entry := dice.choice(entries)): f"{entry}{number}"}
    for entry, name in names.items():
        naming.renamed_from.pop(entry, None)
        naming.renamed_from |= {entry: naming.now(entry)} if is_annotated else {}
        naming.names[entry] = name
    edit.told.append(f"rename {names}")
    edit.stops_loads_of |= names.keys()


def rename_property(dice, model, naming, edit, number):
    """Where two labels share nodes, a swap may show in only one of them, and is then refused."""
    may_swap = not any(each.entry in SUBLABELS for each in model.nodes)
    first, second = dice.sample("pqr", 2)
    swapped = {first: naming.now(second), second: naming.now(first)}
    names = swapped if may_swap and chance(dice, 0.4) else {first: f"{first}{number}"}
    naming.names |= names
    edit.told.append(f"rename {names}")


def without(fields, names):
    return {name: value for name, value in fields.items() if name not in names}
