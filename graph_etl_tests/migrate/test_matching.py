"""What a model's changes are taken for, from the two models alone."""

import pytest

from graph_etl.changes.applied import as_applied
from graph_etl.changes.comparison import compare_model
from graph_etl.graph.state_format import AssetState, LoadState
from graph_etl.model.parse import load_model
from graph_etl_tests.project import Project

COLUMNS = ["id", "ref", "x", "y"]
A, B = "A: {source: s, key: id, properties: [x]}", "B: {source: t, key: id}"


def parsed(folder, entries):
    """`entries` has the labels, and after a semicolon the types."""
    nodes, _, relationships = entries.partition(";")
    sources = "sources: {s: {csv: s.csv}, t: {csv: s.csv}, n: {csv: s.csv, columns: {id: integer}}}"
    project = Project(folder, None).write(s=",".join(COLUMNS))
    return load_model(project.write(f"{sources}\nnodes: {{{nodes}}}\nrelationships: {{{relationships}}}").path)


def found(folder, before, now):
    states = {}
    for entry in parsed(folder, before).loaded_entries:
        applied = [as_applied(mapping, COLUMNS).updated(types={"id": "string"}) for mapping in entry.mappings]
        columns = dict.fromkeys(entry.sources, COLUMNS)
        asset = AssetState(model="graph.yaml", part=entry.part, applied=applied, columns=columns)
        states[entry.state_name] = states.get(entry.state_name, LoadState()).with_asset(asset)
    comparison, changes = compare_model(parsed(folder, now), states), []
    for one in comparison.successions:
        changes += [f"{one.old.name}>{one.new.name}"] * one.is_renamed + [f"<{one.new.name}"] * one.is_reversed
        changes += [f"{one.new.name} key"] * one.key.has_new_values
        changes += [f".{old}>.{new}" for new, old in (one.key.moves | one.moves).items()]
        changes += [f"-.{name}" for name in one.dropped_properties] + [f"-:{name}" for name in one.dropped_labels]
    changes += [f"{'?' if old in comparison.rivals else '-'}{old.name}" for old in comparison.gone]
    return " ".join(changes + [f"+{new.name}" for new in comparison.added])


def link(name="R", start="A: id", end="B: ref", more=""):
    return f"{name}: {{source: s, from: {{{start}}}, to: {{{end}}}, {more}}}"


@pytest.mark.parametrize(
    ("before", "now", "changes"),
    [
        (A, A, ""),
        (A, "C: {source: s, key: {k: id}, properties: {p: x}}", "A>C .id>.k .x>.p"),
        (A, "C: {source: s, key: id, properties: [y]}", "?A +C"),
        (A, "C: {source: s, key: ref, properties: [x]}", "-A +C"),
        (A, "C: {source: s, key: id, properties: [x], where: {y: a}}", "-A +C"),
        (A, "C: {source: t, key: id, properties: [x]}", "-A +C"),
        (A, "C: {source: s, key: id, properties: [y], renamed_from: A}", "A>C -.x"),
        ("A: {source: s, key: id, properties: all}", "C: {source: s, key: {k: id}, properties: all}", "A>C .id>.k"),
        (A, f"{A}, {A.replace('A', 'C')}", "+C"),
        (A, f"{A.replace('A', 'C')}, {A.replace('A', 'D')}", "?A +C +D"),
        (A, f"{A.replace('A', 'C')}, {B.replace('B', 'A')}", "-.x +C"),
        (A, f"{A.replace('A:', 'C:')[:-1]}, renamed_from: A}}, {B.replace('B', 'A')}", "A>C +A"),
        (f"{A}, {B}", f"{A.replace('A', 'B')}, {B.replace('B', 'A')}", "A>B B>A"),
        (f"{A}, {B}", f"{A.replace('A', 'B')}, {B.replace('B', 'C')}", "A>B B>C"),
        (f"{A}, {B}", "B: {source: s, key: id, properties: [x], renamed_from: A}", "A>B -B"),
        (A, "A: {key: id}", ""),
        # Properties and labels.
        (A, "A: {source: s, key: id, properties: {p: x, x: y}}", ".x>.p"),
        (A, "A: {source: s, key: id, properties: {p: x, x: x}}", ""),
        (A, "A: {source: s, key: id, properties: {p: y}}", "-.x"),
        (A, "A: {source: s, key: id, properties: all}", ""),
        (A, "A: [{source: s, key: id}, {source: t, key: id, properties: [x], name: more}]", ""),
        (
            "A: {source: s, key: id, properties: [x, y]}",
            "A: {source: s, key: id, properties: {x: y, y: x}}",
            ".y>.x .x>.y",
        ),
        ("A: {source: s, key: id, properties: [x, y]}", "A: {source: s, key: id, properties: {y: x}}", ".x>.y -.y"),
        ("A: {source: s, key: id, labels: [L], scope: {from: erp}}", "A: {source: s, key: id}", "-.from -:L"),
        (
            "A: [{source: s, key: id, properties: {p: x}, where: {y: a}}, {source: s, key: id, properties: {q: x}}]",
            "A: [{source: s, key: id, properties: {q: x}, where: {y: a}}, {source: s, key: id, properties: {p: x}}]",
            ".p>.q .q>.p",
        ),
        ("A: {source: s, key: id, properties: {p: x, x: x}}", A, "-.p"),
        (
            "A: [{source: s, key: id, properties: {p: x, q: x}}, {source: t, key: id, properties: {p: y}}]",
            "A: [{source: s, key: id, properties: {p: x, q: x}}, {source: t, key: id, properties: {q: y}}]",
            ".q>.p .p>.q",
        ),
        # Keys.
        (A, "A: {source: s, key: {id: ref}, properties: [x]}", "A key"),
        (A, "A: {source: s, key: [id, x]}", "A key"),
        (A.replace("s,", "n,"), A.replace("s,", "n,"), "A key"),
        (A, "A: {source: s, key: {k: id}, properties: [x, id]}", ".id>.k"),
        (A, "A: {source: t, key: {id: ref}, properties: [x]}", ""),
        # Types.
        (f"{A}, {B}; {link()}", f"{A}, {B}; {link('S')}", "R>S"),
        (f"{A}, {B}; {link()}", f"{A}, {B}; {link('S', 'B: ref', 'A: id')}", "R>S <S"),
        (f"{A}, {B}; {link()}", f"{A}, {B}; {link('R', 'B: ref', 'A: id', 'properties: x')}", "<R"),
        (f"{A}; {link(end='A: ref')}", f"{A}; {link('R', 'A: ref', 'A: id')}", "<R"),
        (f"{A}; {link(end='A: ref')}", f"{A}; {link(end='A: x')}", ""),
        (f"{A}, {B}; {link()}", f"{A}, {B}; {link(end='A: ref')}", "-R +R"),
        (f"{A}, {B}; {link()}", f"{A}, {B}; {link(more='key: x')}", "R key"),
        (
            f"{A}, {B}; {link()}",
            f"{A.replace('A', 'B')}, {B.replace('B', 'A')}; {link('R', 'B: id', 'A: ref')}",
            "A>B B>A",
        ),
    ],
)
def test_a_change_is_recognized(tmp_path, before, now, changes):
    assert found(tmp_path, before, now) == changes


def test_an_annotation_that_was_applied_does_nothing(tmp_path):
    swapped = f"{A[:-1]}, renamed_from: B}}, {B[:-1]}, renamed_from: A}}"
    assert found(tmp_path, swapped, swapped) == ""
