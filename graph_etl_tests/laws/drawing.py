"""Random models. `dice` is a `random.Random` that Hypothesis seeds.

Each model is valid, so a refusal by `validate` fails the test.
"""

from graph_etl_tests.laws import layouts, search, type_columns
from graph_etl_tests.laws.models import (
    COLUMN_LABELS,
    End,
    Model,
    NodeMapping,
    Output,
    RelationshipMapping,
    Source,
)


def chance(dice, share):
    return dice.random() < share


def draw_model(dice):
    has_partitions = chance(dice, 0.6)
    sources = [draw_source(dice, name, has_partitions) for name in ("s", "t", "u")[: dice.choice([1, 2, 2, 3])]]
    has_employees = chance(dice, 0.25)
    entries = [draw_label(dice, "Person", sources, may_delete=not has_employees), draw_label(dice, "Team", sources)]
    if has_employees:
        entries.append([draw_node(dice, "Employee", dice.choice(sources))])
        entries[-1][0].labels.append("Person")
    dice.shuffle(entries)
    start = "Employee" if has_employees and chance(dice, 0.3) else "Person"
    types = [draw_type(dice, name, sources, start) for name in ("IN", "KNOWS")[: dice.choice([1, 1, 2])]]
    unexploded = [source for source in sources if source.layout != "lists"]  # An output takes no `explode`.
    names = ("first", "second")[: dice.choice([0, 0, 1, 2]) if unexploded else 0]
    outputs = [draw_output(dice, name, unexploded) for name in names]
    for mapping in flat([*entries, *types]):
        if mapping.source.is_delta and mapping.on_conflict in ("first", "last"):  # Its rows have no order.
            mapping.on_conflict = None
    search.draw(dice, model := Model(sources, flat(entries), flat(types), outputs))
    return type_columns.with_types_from_a_column(dice, model) if chance(dice, 0.4) else model


def draw_source(dice, name, may_be_partitioned):
    is_table = chance(dice, 0.5)
    primary_key = dice.choice([(), ("id",), ("id",), ("id", "slot")]) if is_table else ()
    is_log = not primary_key and chance(dice, 0.3)
    schemes = ["column"] if is_table else ["column", "file", "file and column"]
    partitioned_by = dice.choice(schemes) if may_be_partitioned and chance(dice, 0.7) else None
    source = Source(name, is_table, primary_key, is_log, is_log or chance(dice, 0.5), partitioned_by)
    return layouts.draw_layout(dice, source)


def draw_label(dice, label, sources, may_delete=True):
    mappings = [draw_node(dice, label, dice.choice(sources)) for _ in range(dice.choice([1, 1, 2, 2, 3]))]
    if len(mappings) > 1 and chance(dice, 0.3):
        split_by_where(*mappings[:2])
    if may_delete:
        draw_deletes(dice, mappings)
    for mapping in mappings:
        mapping.detach = bool(mapping.delete) and chance(dice, 0.7)
        if chance(dice, 0.2):
            mapping.scope = {"origin": dice.choice(["erp", "erp", "crm"])}
    if chance(dice, 0.3):
        named = draw_node(dice, label, dice.choice(sources), name="extra")
        mappings.insert(dice.randint(0, len(mappings)), named)
    return mappings


def draw_node(dice, label, source, name=None):
    mapping = NodeMapping(entry=label, source=source, name=name, **draw_values(dice))
    if chance(dice, 0.2):
        mapping.key = "ref"
        mapping.where["ref"] = {"not": None}
    mapping.labels = [dice.choice(["Party", "Active"])] if chance(dice, 0.25) else []
    mapping.label_columns = [column for column in COLUMN_LABELS if chance(dice, 0.25)]
    return mapping


def draw_type(dice, name, sources, start):
    cardinality = dice.choice([None, None, None, "many-to-one", "many-to-one", "one-to-many", "one-to-one"])
    columns = ["ref", "id"] if chance(dice, 0.8 if cardinality == "one-to-many" else 0.1) else ["id", "ref"]
    shape = {
        "entry": name,
        "start": End(start, columns[0]),
        "end": End(dice.choice(["Team", "Team", "Person"]), columns[1]),
        "cardinality": cardinality,
        "has_key": chance(dice, 0.15 if cardinality else 0.35),
    }

    def draw(**more):
        return RelationshipMapping(source=dice.choice(sources), **shape, **draw_values(dice), **more)

    mappings = [draw() for _ in range(dice.choice([1, 1, 2]))]
    if len(mappings) > 1 and chance(dice, 0.6):
        split_by_where(*mappings)
        if cardinality in (None, "many-to-one") and chance(dice, 0.7):
            mappings[1].end = End("Person" if shape["end"].label == "Team" else "Team", columns[1])
    draw_deletes(dice, mappings)
    if chance(dice, 0.25):
        for mapping in mappings:
            mapping.scope = {"origin": "erp"}
    if chance(dice, 0.2):
        mappings.insert(dice.randint(0, len(mappings)), draw(name="extra"))
    return mappings


def draw_values(dice):
    """Few property names, so that mappings often share one."""
    columns = [*"xxyy", layouts.CONSTANT]
    return {
        "properties": {name: dice.choice(columns) for name in sorted(dice.sample("pqr", dice.choice([0, 1, 1, 2, 2])))},
        "where": draw_where(dice),
        "on_conflict": dice.choice([None, None, None, None, "first", "last", "latest", "latest"]),
    }


def draw_where(dice):
    return {"kind": dice.choice(["a", "b", {"not": "b"}])} if chance(dice, 0.2) else {}


def split_by_where(first, second):
    """Let two mappings share the rows of one source between them."""
    second.source = first.source
    first.where["kind"], second.where["kind"] = "a", "b"


def draw_deletes(dice, mappings):
    """`delete: missing` needs no source partitioned, or all of them by a column that the entities store."""
    is_partitioned = any(each.source.partitioned_by for each in mappings)
    may_miss = not is_partitioned or all(each.source.has_partition_column for each in mappings)
    choices = dice.choice([[None], ["when", "when", None], ["missing", "missing", None], ["missing", "when"]])
    for mapping in mappings:
        delete = dice.choice(choices)
        mapping.delete = delete if may_miss or delete != "missing" else None
    if is_partitioned and any(each.delete == "missing" for each in mappings):
        for mapping in mappings:
            mapping.properties["part"] = "part"


def draw_output(dice, name, sources):
    upserts = chance(dice, 0.6)
    columns = {column: column for column in ["x", "y"] + ([] if upserts else ["id", "part"])}
    return Output(entry=name, source=dice.choice(sources), properties=columns, where=draw_where(dice), upserts=upserts)


def flat(lists):
    return [each for items in lists for each in items]
