"""Random graphs of everything that Neo4j stores, and a picture of a graph that owes nothing to the exporter."""

import math
import random
import struct
from collections import Counter
from pathlib import Path

from graph_etl.export.manifest import Manifest
from graph_etl.export.run import ExportOptions
from graph_etl.graph.names import quote
from graph_etl.load.progress import Progress

LABELS = ["Person", "person", "PERSON", "a b/../c", "Ünï`code", "con", "_unlabelled", "=cmd()", "x\\u0060", "schema"]
TYPES = ["KNOWS", "knows", "has part", "../up", "Person"]
NAMES = ["name", "Name", "_id", "__id", "_labels", "_from", "_to", "_type_name", 'a,"b"', "=x", "p`q", "line\nbreak"]
TEXTS = [
    *["", " ", "plain", '9" pan, "deep"', "x;y", "a\nb", "a\r\nb", "\r", "nul\0", "\ufeffmark", "ü😀", "\\", "\\N"],
    *["NULL", "NaN", "007", "#1", "=1+1", "'=1+1", "''", "'", "+49 30 1", "-2+3|x", "@SUM(A1)", " =x", "[1]", "\u2028"],
]
FLOATS = [0.0, -0.0, 4.0, 4.5, 0.1, 1e300, 5e-324, 1.7976931348623157e308, math.nan, math.inf, -math.inf]
INTEGERS = [0, 1, -1, 2**63 - 1, -(2**63), 2**53 + 1]
CONSTRUCTED = {
    "date": ["2024-02-29", "0001-01-01", "-0044-03-15", "+10000-01-01", "1000-01-01"],
    "localtime": ["00:00", "23:59:59.999999999", "12:30:01.12"],
    "time": ["00:00Z", "12:00:00.000000001+05:45", "01:02:03-00:30"],
    "localdatetime": ["2024-07-01T08:00", "1969-12-31T23:59:59.999999", "2024-07-01T08:00:00.123456789"],
    "datetime": [
        *["2024-07-01T08:00Z", "2024-07-01T08:00:00.5Z", "2024-07-01T10:00+02:00", "2050-07-01T12:00[Europe/Berlin]"],
        *["2024-10-27T02:30+01:00[Europe/Berlin]", "2024-10-27T02:30+02:00[Europe/Berlin]", "2024-01-01T00:00[UTC]"],
        *["1850-01-01T00:00[Europe/Berlin]", "+10000-01-01T00:00:00.000000001Z"],
    ],
    "duration": [
        *["PT0S", "P1M", "P30D", "PT36H", "P-1Y2M-3DT4H", "PT0.000000001S"],
        *[
            {"seconds": -1, "nanoseconds": 500},
            {"seconds": -61, "nanoseconds": -5},
            {"seconds": -3600, "nanoseconds": 1},
        ],
        *[{"seconds": -60, "nanoseconds": -1}, {"months": 10**9, "seconds": 10**15, "nanoseconds": 999999999}],
    ],
    "point": [
        *[{"x": 1.0, "y": -0.1}, {"x": 1e-9, "y": 2.0, "z": 3.0}],
        *[{"latitude": 52.5, "longitude": 13.4}, {"latitude": -90.0, "longitude": 180.0, "height": 1e20}],
    ],
}
SCALARS = ["string", "integer", "float", "boolean", *CONSTRUCTED]
KINDS = [*SCALARS, "bytes", *(f"[{name}]" for name in SCALARS)]


def scalar(rng, kind):
    if kind == "float" and rng.random() < 0.5:
        return rng.uniform(-1, 1) * 10 ** rng.randint(-30, 30)
    plain = {"string": TEXTS, "integer": INTEGERS, "float": FLOATS, "boolean": [True, False]}
    return rng.choice((plain | CONSTRUCTED | {"bytes": [b"", b"\0\xff", b"\xfb=abc"]})[kind])


def value(rng, kind):
    """[kind, raw], as `_STORED` takes it."""
    if not kind.startswith("["):
        return [kind, scalar(rng, kind)]
    items = [scalar(rng, kind[1:-1]) for _ in range(rng.randrange(4))]
    return [kind, items[:1] * len(items) if kind == "[point]" else items]  # A list has one coordinate system.


_CASES = " ".join(f"WHEN '{k}' THEN {k}(v[1]) WHEN '[{k}]' THEN [x IN v[1] | {k}(x)]" for k in CONSTRUCTED)
_STORED = f"CASE v[0] {_CASES} ELSE v[1] END"
_SET = f"CALL (e, row) {{ UNWIND keys(row.values) AS k WITH e, k, row.values[k] AS v SET e[k] = {_STORED} }}"


def build_random(graph, seed, nodes=60, relationships=90):
    rng = random.Random(seed)
    labels, types = rng.sample(LABELS, 3), rng.sample(TYPES, 2)
    shapes = {
        owner: {name: rng.sample(KINDS, rng.choice([1, 1, 1, 2, 6])) for name in rng.sample(NAMES, rng.randrange(6))}
        for owner in [*labels, *types, ""]
    }
    shapes[labels[0]] |= {f"all{n}": [kind] for n, kind in enumerate(KINDS)} | {"any": KINDS}

    def values(*owners):
        shape = {name: kinds for owner in owners for name, kinds in shapes[owner].items()}
        return {name: value(rng, rng.choice(kinds)) for name, kinds in shape.items() if rng.random() < 0.8}

    keys = dict(zip(rng.sample(labels, 2), rng.sample(sorted(_KEYS), 2), strict=True))
    rows = []
    for n in range(nodes):
        own = rng.sample(labels, rng.choice([0, 1, 1, 1, 1, 2, 3]))
        key = {name: each for label in own if label in keys for name, each in _KEYS[keys[label]](n).items()}
        rows.append({"labels": own, "values": values(*own or [""]) | key})
    for label, key in keys.items():
        listed = ", ".join(f"e.{name}" for name in _KEYS[key](1))
        graph.rows(f"CREATE CONSTRAINT FOR (e:{quote(label)}) REQUIRE ({listed}) IS UNIQUE")
    given = " ".join(
        f"FOREACH (_ IN [l IN row.labels WHERE l = $labels[{n}]] | SET e:{quote(each)})"
        for n, each in enumerate(labels)
    )
    made = graph.rows(f"UNWIND $rows AS row CREATE (e) {given} WITH * {_SET} RETURN id(e)", rows=rows, labels=labels)
    ids = [each for (each,) in made]
    for name in types:
        ends = [ids, ids[:3], ids[:1]]  # Few ends make parallel relationships and loops.
        rows = [{"ends": rng.choices(rng.choice(ends), k=2), "values": values(name)} for _ in range(relationships // 2)]
        match = "MATCH (a) WHERE id(a) = row.ends[0] MATCH (b) WHERE id(b) = row.ends[1]"
        graph.rows(f"UNWIND $rows AS row {match} CREATE (a)-[e:{quote(name)}]->(b) WITH * {_SET}", rows=rows)


_KEYS = {
    "integer": lambda n: {"ki": ["integer", 50 - n]},
    "text": lambda n: {"kt": ["string", TEXTS[n % len(TEXTS)] + "x" * (n // len(TEXTS))]},
    "pair": lambda n: {"ka": ["string", TEXTS[n % 9]], "kb": ["integer", n // 9]},
    "day": lambda n: {"kd": ["date", f"{1990 + n}-01-01"]},
    "moment": lambda n: {"km": ["datetime", f"{1990 + n}-01-01T00:00Z"], "kf": ["float", n / 7]},
    "mixed": lambda n: {"kx": ["integer", n // 2] if n % 2 else ["string", str(n // 2)]},
    "sometimes": lambda n: {"ks": ["integer", n]} if n % 2 else {},
    "nan": lambda n: {"kn": ["float", n / 2 if n % 3 else math.nan]},
}

# Temporals as their text and their parts, since the driver's own objects lose some of them.
_ITEM = """CASE
    WHEN x IS :: DURATION THEN [x.months, x.days, x.seconds, x.nanosecondsOfSecond]
    WHEN x IS :: POINT THEN [x.srid, x.x, x.y, CASE WHEN x.srid IN [9157, 4979] THEN x.z END]
    WHEN x IS :: ZONED DATETIME THEN [x.epochSeconds, x.nanosecond, x.timezone, x.offsetSeconds]
    WHEN x IS :: DATE | LOCAL TIME | ZONED TIME | LOCAL DATETIME THEN toString(x) ELSE x END"""
_VALUES = f"""[k IN keys(e) | [k, valueType(e[k]), CASE
    WHEN e[k] IS :: LIST<INTEGER> THEN e[k]
    ELSE [x IN CASE WHEN e[k] IS :: LIST<ANY> THEN e[k] ELSE [e[k]] END | {_ITEM}] END]]"""


def _exact(item):
    if isinstance(item, list):
        return tuple(map(_exact, item))
    return struct.pack(">d", item).hex() if isinstance(item, float) and item == item else repr(item)


def picture(graph):
    """Nodes, relationships and schema. Nodes that hold the same are told apart by their neighbours."""
    found = graph.rows(f"MATCH (e) WHERE NOT e:_GraphEtl RETURN id(e), labels(e), {_VALUES}")
    nodes = {n: (tuple(sorted(labels)), tuple(sorted(map(_exact, values)))) for n, labels, values in found}
    found = graph.rows(f"MATCH (a)-[e]->(b) RETURN id(a), id(b), type(e), {_VALUES}")
    edges = [(a, b, (name, tuple(sorted(map(_exact, values))))) for a, b, name, values in found]
    colours = {n: hash(node) for n, node in nodes.items()}
    for _ in range(3):
        around = dict.fromkeys(colours, 0)
        for a, b, edge in edges:
            around[a] += hash((edge, colours[b], "out", a == b))
            around[b] += hash((edge, colours[a], "in"))
        colours = {n: hash((colour, around[n])) for n, colour in colours.items()}
    shown = "YIELD name, type, entityType, labelsOrTypes, properties, options WHERE labelsOrTypes <> ['_GraphEtlLock']"
    return {
        "values": Counter(each for owner in [*nodes.values(), *(edge for *_, edge in edges)] for each in owner[1]),
        "nodes": Counter(nodes.values()),
        "relationships": Counter((nodes[a], edge, nodes[b]) for a, b, edge in edges),
        "shape": Counter(colours.values()),
        "schema": [each.data() for what in ("CONSTRAINTS", "INDEXES") for each in graph.rows(f"SHOW {what} {shown}")],
    }


def assert_same(found, wanted):
    assert (found["values"] - wanted["values"], wanted["values"] - found["values"]) == ({}, {})
    assert [part for part in wanted if found[part] != wanted[part]] == []


def contents(folder):
    """Every file's bytes, hidden ones too."""
    return {each.relative_to(folder).as_posix(): each.read_bytes() for each in folder.rglob("*") if each.is_file()}


def described(folder):
    return Manifest.parse(Path(folder, "schema.json").read_bytes(), "schema.json")


def when(phase, action, more=()):
    """A progress that acts each time a phase starts. `more` has other phases' actions."""
    actions = {phase: action, **dict(more)}
    return Progress(lambda step: step.phase in actions and not step.done and actions[step.phase]())


def only(*names):
    return ExportOptions(choose=lambda _, name: name in names)
