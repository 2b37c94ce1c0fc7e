"""Random schemas with random rows: each row becomes a node or a relationship, and each reference a relationship."""

import random

import pytest
import sqlalchemy as sa

from graph_etl.model.parse import load_model
from graph_etl_tests.infer.models import MODEL, SEEDS, created, run_init

NAMES = [
    "order",
    "orders",
    "Order Line",
    "null",
    "on",
    "a.b",
    "größe",
    "x#y: z",
    "select",
    "100%",
    "it's",
    "名前",
    "id",
]


def random_table(rng, metadata, name, earlier):
    """A table, its rows, the columns by which others can refer to it, and the columns of each foreign key."""
    names = iter(rng.sample(NAMES, len(NAMES)))
    table, rows = sa.Table(name, metadata), [{} for _ in range(rng.choice([0, 1, 4, 6]))]

    def column(kind, values):
        table.append_column(made := sa.Column(next(names), kind, autoincrement=False))
        for row, value in zip(rows, values, strict=False):
            row[made.name] = value
        return made

    def unique(width):
        if width == 2:
            return [column(sa.Integer, [0, 0, 1, 1, 2, 2]), column(sa.String(9), "ababab")]
        return [column(*rng.choice([(sa.Integer, rng.sample(range(9), 6)), (sa.String(9), rng.sample("uvwxyz", 6))]))]

    keys, references = [], []
    for constraint in (sa.PrimaryKeyConstraint, sa.UniqueConstraint):
        if rng.random() < 0.6:
            keys.append(unique(rng.choice([1, 1, 2])))
            table.append_constraint(constraint(*keys[-1]))
    column(sa.Numeric(30, 20), rng.choices(["1.5", "0.12345678901234567891", None], k=6))
    targets = [(key, held) for _, held, theirs, _ in [*earlier, (table, rows, keys, None)] for key in theirs]
    for key, held in rng.choices(targets, k=rng.choice([0, 1, 2, 2, 3])) if targets else ():
        # A row refers only to those before it, which are inserted by then.
        picks = [rng.choice([*(held[:n] if held is rows else held * 3), {}]) for n in range(len(rows))]
        references.append([column(each.type, [pick.get(each.name) for pick in picks]) for each in key])
        table.append_constraint(sa.ForeignKeyConstraint(references[-1], key))
    return table, rows, keys, references


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["sqlite", "postgres", "mysql"])
def test_every_row_and_reference_arrives(kind, seed, request, monkeypatch):
    url = "sqlite:///db.db" if kind == "sqlite" else request.getfixturevalue(kind)(f"infer_{seed}")
    rng, metadata, tables = random.Random(f"{kind}{seed}"), sa.MetaData(), []
    for name in rng.sample([name for name in NAMES if "." not in name], 5):
        tables.append(random_table(rng, metadata, name, tables))
    with sa.create_engine(
        url, poolclass=sa.NullPool, paramstyle="qmark" if kind == "sqlite" else "format"
    ).begin() as db:
        metadata.create_all(db)
        for table, rows, _, _ in tables:
            for row in rows:
                db.execute(table.insert().values(row))
    monkeypatch.setenv("URL", url)
    run_init("URL")
    counts, model, text = created(), load_model(MODEL).file, MODEL.read_text()
    nodes = edges = 0
    for table, rows, _, references in tables:
        if f"# {table.name} is a join table" in text:
            edges += len(rows)
        else:
            nodes += len(rows)
            edges += sum(row[columns[0].name] is not None for columns in references for row in rows)
    assert sum(counts[label] for label in model.nodes) == nodes
    assert sum(counts[name] for name in model.relationships) == edges
    assert "Left out" not in text
