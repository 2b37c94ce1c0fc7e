"""Vectors with their index, `unique` codes that find ends, conditions that delete, and transforms in batches.

None of these changes what the graph must mean, so the oracle does not know of them. It takes the property `e` for a
copy of the column `y`, and `code` for a copy of the key. Only the files, the YAML and the graph spell them otherwise.
"""

VECTORS = {"y1": [1.0, 0.5], "y2": [-0.25, 3.0]}
COLUMNS = ["y_vector", "id_code", "ref_code"]
CODED = "Team"


def draw(dice, model):
    """Give some of a model's mappings the properties `e` and `code`."""
    has_codes = dice.random() < 0.5
    for mapping in (*model.nodes, *model.relationships):
        if dice.random() < 0.3:
            mapping.properties["e"] = "y"
        if has_codes and mapping.entry == CODED:
            mapping.properties["code"] = mapping.key


def with_columns(row):
    codes = {f"{column}_code": row[column] and f"c{row[column]}" for column in ("id", "ref")}
    return row | codes | {"y_vector": row["y"] and str(VECTORS[row["y"]])}


def source_keys(source, content):
    """A transform would hide a table's primary key."""
    content = content | {"columns": content.get("columns", {}) | {"y_vector": {"type": "vector", "dimensions": 2}}}
    has_transform = source.has_cursor and not source.primary_key and source.name != "t"
    return content | ({"transform": {"call": "copy:copy", "batches": True}} if has_transform else {})


def mapping_keys(model, mapping, content):
    if "e" in mapping.properties:
        content["properties"] = content["properties"] | {"e": "y_vector"}
    if _has_index(mapping):
        content["indexes"] = {"vector": "e", "name": f"near_{mapping.entry}"}
    if "code" in mapping.properties:
        content |= {"properties": content["properties"] | {"code": f"{mapping.key}_code"}, "unique": "code"}
    if content.get("to") == {CODED: "ref"} and any("code" in each.properties for each in model.nodes):
        content["to"] = {CODED: {"code": "ref_code"}}
    if mapping.delete == "when" and not mapping.source.is_table:
        content["delete"] = {"when": {"gone": {"not": [False, None]}}}
    return content


def _has_index(mapping):
    """The types of one column cannot share an index's name."""
    return "e" in mapping.properties and not getattr(mapping, "type_from", None)


def as_known(name, value):
    """A stored property's value as the oracle knows it."""
    if name == "e":
        return next(text for text, vector in VECTORS.items() if vector == value)
    return int(value.removeprefix("c")) if name == "code" else value


def check_indexes(graph, model, naming):
    """After a whole load, each vector index is online, on its label or type as that is called now."""
    found = graph.rows("SHOW VECTOR INDEXES YIELD name, labelsOrTypes, state RETURN name, labelsOrTypes[0], state")
    entries = {each.entry for each in (*model.nodes, *model.relationships) if _has_index(each)}
    assert set(map(tuple, found)) == {(f"near_{entry}", naming.now(entry), "ONLINE") for entry in entries}
