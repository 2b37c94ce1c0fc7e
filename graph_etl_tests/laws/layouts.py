"""Other ways to say the same rows: as nested JSON, through a `sql` source, or with a constant for a column.

The rest of the test sees only flat rows, so each of these must give the graph that those give.
"""

import json
from dataclasses import replace
from itertools import groupby

CONSTANT = "fixed"  # The column that has this same word in every row.
OF_THE_DOCUMENT = ("part", "v")  # A partition and a cursor belong to a whole document, and never to one of its items.
DEEPER = ("x", "y", "role", "gone")
NAMING_COLUMNS = ("key", "properties", "columns", "from", "to", "column", "latest", "when")


def draw_layout(dice, source):
    """A query has no cursor, primary key or files of its own."""
    choices = ["flat"] if source.is_table else ["flat", "objects", "lists"]
    may_be_query = not (source.has_cursor or source.primary_key or source.has_partition_files)
    return replace(source, layout=dice.choice(choices + ["sql"] * may_be_query))


def path_of(layout, column):
    if layout not in ("objects", "lists"):
        return column
    if column in OF_THE_DOCUMENT:
        return f"meta.{column}"
    return f"rows.more.{column}" if column in DEEPER else f"rows.{column}"


def laid_out(content, sources):
    """A model's content, rewritten for the layouts of its sources."""
    layouts = {source.name: source.layout for source in sources}
    for name, source in list(content["sources"].items()):
        content["sources"] |= _sources(name, source, layouts[name])
    for section in ("nodes", "relationships"):
        for mappings in content[section].values():
            mappings[:] = [_mapping(each, layouts[each["source"]]) for each in mappings]
    for name, output in content["outputs"].items():
        key = {"key": {"id": "id"}} if "key" in output else {}
        content["outputs"][name] = _mapping(output | key, layouts[output["source"]])
    return content


def _sources(name, source, layout):
    if layout == "sql":
        own = {key: value for key, value in source.items() if key in ("partition", "columns")}
        raw = {key: value for key, value in source.items() if key != "partition"}
        return {f"raw_{name}": raw, name: {"sql": f"SELECT * FROM raw_{name}", **own}}
    if layout == "flat":
        return {}
    source = dict(source)
    source["json"] = source.pop("csv").replace(".csv", ".jsonl")
    source["columns"] = {path_of(layout, column): kind for column, kind in source["columns"].items()}
    if "cursor" in source:
        source["cursor"] = path_of(layout, "v")
    if "column" in source.get("partition", ()):
        source["partition"] = source["partition"] | {"column": path_of(layout, "part")}
    return {name: source}


def _mapping(mapping, layout):
    def rewritten(key, value, is_column):
        is_column = is_column or key in NAMING_COLUMNS
        if isinstance(value, dict):
            if key in ("where", "when"):
                return {path_of(layout, column): test for column, test in value.items()}
            return {inner: rewritten(inner, each, is_column) for inner, each in value.items()}
        if isinstance(value, list):
            return [rewritten(None, each, is_column) for each in value]
        if not is_column:
            return value
        return {"constant": CONSTANT} if value == CONSTANT else path_of(layout, value)

    return rewritten(None, mapping, is_column=False) | ({"explode": "rows"} if layout == "lists" else {})


def save_nested(path, rows, layout):
    """With lists, the neighbouring rows of one partition and cursor become the items of one document."""

    def item(row):
        plain = {column: value for column, value in row.items() if column not in (*OF_THE_DOCUMENT, *DEEPER)}
        return plain | {"more": {column: row[column] for column in DEEPER}}

    with path.open("w") as file:
        for meta, group in groupby(rows, lambda row: {column: row[column] for column in OF_THE_DOCUMENT}):
            items = list(map(item, group))
            for each in [items] if layout == "lists" else items:
                print(json.dumps({"meta": meta, "rows": each}), file=file)
