"""For any small table, as common programs save it, `init` and then `load` give every cell and no other."""

import random
import re

import pytest

from graph_etl.model.parse import load_model
from graph_etl_tests.infer.models import MODEL, SEEDS, run_init
from graph_etl_tests.infer.savers import SAVERS, draw_table
from graph_etl_tests.project import wipe

SAVERS_FOR_A_SEED = 3


def comparable(cell):
    """A cell's meaning, whether it was given a type or stayed text. A code such as 007 is not its number."""
    text = str(cell.to_native() if hasattr(cell, "to_native") else cell)
    if re.fullmatch(r"-?(0|[1-9]\d*)([.,]\d+)?([eE][+-]\d+)?", text):
        return float(text.replace(",", "."))
    if re.match(r"\d{4}-\d\d-\d\d", text):
        return text.replace("T", " ").removesuffix(".000").removesuffix(" 00:00:00")
    return {"true": 1.0, "t": 1.0, "false": 0.0, "f": 0.0}.get(text.lower(), text)


def cells(pairs, names):
    # In a file that has no number beside it, R's NA could be text.
    return frozenset((name, comparable(cell)) for name, cell in pairs if name in names and cell not in (None, "NA"))


def rows_in(graph, names):
    """The cells of each node and each relationship, together with those of the nodes that it leads to."""
    found = graph.rows("MATCH (n) WHERE NOT labels(n)[0] STARTS WITH '_GraphEtl' RETURN elementId(n), properties(n)")
    nodes = {node: cells(properties.items(), names) for node, properties in found}
    edges = graph.rows("MATCH (a)-[r]->(b) RETURN elementId(a), properties(r), elementId(b), type(r)")
    to_one = {each.name for each in load_model(MODEL).entries if "many-to-one" in repr(each.mappings)}

    def reached(node):
        return nodes[node].union(*(reached(end) for start, _, end, kind in edges if start == node and kind in to_one))

    joins = (reached(start) | cells(properties.items(), names) | reached(end) for start, properties, end, _ in edges)
    return {*map(reached, nodes), *joins}


@pytest.mark.parametrize("seed", SEEDS)
def test_init_then_load_gives_every_cell(seed, latest_project):
    rng = random.Random(seed)
    for number in range(seed * SAVERS_FOR_A_SEED, (seed + 1) * SAVERS_FOR_A_SEED):
        saver = list(SAVERS)[number % len(SAVERS)]
        names, rows = draw_table(rng, saver)
        run_init(SAVERS[saver](names, rows))
        told = f"{saver}: {names} {rows}\n{MODEL.read_text()}"
        assert "on_invalid" not in told
        latest_project.load()
        expected = {cells(zip(names, row, strict=True), names) for row in rows} - {frozenset()}
        loaded = rows_in(latest_project.graph, names)
        assert expected <= loaded, told
        assert frozenset().union(*loaded) == frozenset().union(*expected), told
        MODEL.unlink()
        wipe(latest_project.graph)
