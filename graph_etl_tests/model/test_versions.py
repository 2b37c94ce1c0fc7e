"""Cursors are saved under `mapping_version`, so renaming a field or changing a default would reset users' cursors."""

import inspect

from graph_etl.model import columns, mappings, model, outputs, slices, sources
from graph_etl.model.parse import load_model
from graph_etl.model.parts import Part
from graph_etl.model.versions import mapping_version

# Every key of release 0.3.0. `minimal` spells out the defaults, which its fingerprint must leave out.
# Upstream assets came later, and must be left out too.
MODEL = """
name: shop
schedule: 0 3 * * *
export: {enabled: true, to: out, format: parquet, escape_formulas: false}
databases:
  erp: {url: "postgresql://user@host/erp?sslmode=require", password_env: ERP_PASSWORD, timeout: 5}
  dwh: {url_env: DWH_URL}
sources:
  minimal:
    csv: minimal.csv
    quote: '"'
    skip: 0
    escape: none
    short_rows: invalid
    nulls: []
    empty_strings: "null"
    on_invalid: fail
    transform: {call: "clean:rows", batches: false}
    cursor: {column: id, lag: 0}
    columns: {id: {type: integer, trim: false, required: false}}
  people:
    description: People
    csv: people.csv
    separator: ;
    encoding: latin-1
    quote: "'"
    decimal: ","
    skip: 1
    footer: 2
    header: [id, name]
    nulls: [NA]
    empty_strings: keep
    row_number: line
    on_invalid: skip
    max_invalid: 5%
    transform: {call: "clean:rows", batches: true}
    columns:
      id: {type: integer, required: true, min: 1, max: 9}
      name: {trim: true, case: title, pattern: ".+", one_of: [A, B]}
      born: {type: datetime, format: "%d/%m/%Y", timezone: Europe/Berlin}
      tags: {type: list, of: string, separator: "|"}
      home: {type: point, latitude: lat, longitude: lon}
  days: {parquet: days.parquet, partition: {every: day, start: 2024-01-01, end: 2024-02-01, column: day}}
  wrapped: {json: rows.json, records: data.items}
  book: {excel: book.xlsx, sheet: One}
  orders: {table: erp.orders, cursor: {column: changed, lag: 10m}, depends_on: {asset: marts/orders}}
  joined: {database: dwh, query: SELECT 1 AS id, cursor: {column: id, lag: 5}}
  numbered:
    http:
      url: https://example.com/rows
      records: items
      headers: {Accept: application/json}
      headers_env: {Authorization: TOKEN}
      pages: {number: page, start: 2}
      timeout: 5
      retries: 1
      check_complete: true
  offset: {http: {url: "https://example.com/rows", pages: {offset: from}}}
  linked: {http: {url: "https://example.com/rows", pages: {cursor: after, next: meta.next}}}
  derived: {cypher: "MATCH (p:Person) RETURN p.id AS id", depends_on: [Person, {asset: ranks}]}
  coded: {python: "clean:rows"}
  upstream: {asset: raw/rows}
nodes:
  Minimal: {source: minimal, key: id, properties: [], where: {}, indexes: [], on_conflict: fail, labels: [], scope: {}}
  Person:
    - source: people
      description: A person
      key: id
      properties: [name, {birthday: born}, tags, home]
      where: {name: {in: [A], not: [B]}, id: {min: 1, max: 5}}
      explode: tags
      indexes: [name, [name, birthday]]
      on_conflict: {latest: born}
      delete: missing
      max_delete: 7
      detach: true
      scope: {origin: crm}
      labels: [Human, {column: name}]
    - {name: extra, source: wrapped, key: id, properties: nickname, on_conflict: first}
  Order: {source: orders, key: id, properties: all, delete: {when: gone}, on_conflict: last}
  Day: {source: days, key: day}
  Thing:
    - {source: book, key: id}
    - {source: joined, key: id}
    - {source: numbered, key: id}
    - {source: offset, key: id}
    - {source: linked, key: id}
    - {source: derived, key: id}
    - {source: coded, key: id}
    - {source: upstream, key: id}
relationships:
  PLACED:
    source: orders
    from: {Person: person}
    to: {Order: {id: id}}
    key: channel
    cardinality: one-to-many
    on_missing_node: skip
outputs:
  table:
    source: orders
    description: Orders
    to_table: dwh.orders
    key: id
    columns: [total]
    where: {state: open}
    scope: {origin: erp}
    cut_nanoseconds: true
  text: {source: book, to_csv: book.csv, escape_formulas: false, on_empty: replace}
  columnar: {source: days, to_parquet: "days-{partition}.parquet"}
"""
# A model has one scheme of partitions, so listed values need a model of their own.
LISTED_PARTITIONS = """
sources: {regions: {csv: "{partition}.csv", partition: {values: [north, south]}}}
nodes: {Region: {source: regions, key: id}}
"""
# As release 0.3.0 computes them.
FINGERPRINTS = {
    "node/Minimal from minimal": "cb7b64eccab0270d",
    "node/Person from people": "926896f5add460f3",
    "node/Person/extra from wrapped": "4d427efe9d3eb9b5",
    "node/Order from orders": "31280a19f6976e10",
    "node/Day from days": "071ae0b9281cb376",
    "node/Thing from book": "95cf6aca818ffaa8",
    "node/Thing from joined": "220d586a88cd4132",
    "node/Thing from numbered": "61800f36a7b02301",
    "node/Thing from offset": "3c4b6980466c43ec",
    "node/Thing from linked": "b057c685aea3f549",
    "node/Thing from derived": "177533ba14044f0e",
    "node/Thing from coded": "c86ef12ffd4513bd",
    "node/Thing from upstream": "26933589e23e557e",
    "relationship/PLACED from orders": "05a5400089f2699a",
    "output/table from orders": "a1fd28bb27a46653",
    "output/text from book": "e04056efe6337e34",
    "output/columnar from days": "0c950ea1b00ec798",
    "node/Region from regions": "0405743328b9aba2",
}


def load_models(folder):
    (folder / "clean.py").write_bytes(b"def rows(frame=None):\n    return frame\n")
    for text in (MODEL, LISTED_PARTITIONS):
        (folder / "graph.yaml").write_text(text)
        yield load_model(folder / "graph.yaml")


def fingerprints(folder, prepare):
    return {
        f"{entry} from {mapping.source}": mapping_version(prepare(loaded), mapping)
        for loaded in load_models(folder)
        for entry in loaded.loaded_entries
        for mapping in entry.mappings
    }


def test_fingerprints_are_those_that_cursors_were_saved_under(tmp_path):
    assert fingerprints(tmp_path, lambda loaded: loaded) == FINGERPRINTS
    assert fingerprints(tmp_path, model.Model.with_partitions_resolved) == FINGERPRINTS


def keys_given(value):
    if isinstance(value, Part):
        for name in value.model_fields_set:
            yield name, next(cls for cls in reversed(type(value).__mro__) if name in getattr(cls, "model_fields", ()))
            yield from keys_given(getattr(value, name))
    elif isinstance(value, dict | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from keys_given(item)


def test_the_pinned_models_use_every_key(tmp_path):
    modules = (columns, mappings, model, outputs, slices, sources)
    parts = {
        cls for module in modules for _, cls in inspect.getmembers(module, inspect.isclass) if issubclass(cls, Part)
    } - {mappings.Index, mappings.Unique}  # Only their properties are part of a fingerprint.
    declared = {
        (name, cls) for cls in parts for name in cls.model_fields.keys() - getattr(cls.__base__, "model_fields", {})
    }
    given = {key for loaded in load_models(tmp_path) for key in keys_given(loaded.file)}
    internal = {("output", outputs.OutputMapping), ("resolved_keys", slices.ResolvedPartition)}
    # These keys are newer than the fingerprints, and are no part of any.
    newer = {("replace", outputs.Output), ("replace", model.Export), ("first_year", columns.Column)}
    newer |= {("conditions", mappings.Delete), ("dimensions", columns.Column), ("unique", mappings.NodeMapping)}
    newer |= {("sql", sources.Source), ("defaults", columns.Column)}
    newer |= {("delta", sources.Source), ("iceberg", sources.Source)}
    newer |= {("catalog", sources.Iceberg), ("table", sources.Iceberg)}
    newer |= {("type", mappings.RelationshipMapping), ("column", mappings.TypeColumn), ("values", mappings.TypeColumn)}
    newer |= {("kafka", sources.Source), *((name, sources.Kafka) for name in sources.Kafka.model_fields)}
    internal |= {("taken", model.OneType), ("others", model.OneType)}
    assert declared - given == internal | newer | {("renamed_from", mappings.Mapping)}
