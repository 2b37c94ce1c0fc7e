"""One model-based test of two laws: same sources, same graph; and a load removes only what the model describes.

| File | Job |
|---|---|
| `models.py` | a model as plain data, and its YAML |
| `drawing.py` | random models |
| `naming.py` | what the model file and the graph call things now |
| `model_edits.py` | random edits of the model, and what a migration must leave |
| `sources.py` | rows, their files and random edits |
| `layouts.py` | the same rows as nested JSON, through a `sql` source, or with a constant |
| `type_columns.py` | relationship types from a column, open or listed |
| `precedence.py` | which of an entity's rows give its values |
| `oracle.py` | what the graph and the output tables must be once loads have covered all rows |
| `safety.py` | what no load may do, not even a slice or one that crashes |
| `application.py` | another writer in the same graph |
| `product.py` | the only file that calls graph-etl |
| `test_laws.py` | the state machine |
"""
