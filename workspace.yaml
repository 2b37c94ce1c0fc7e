# Loads the model that GRAPH_ETL_MODEL names, or else graph.yaml, which here is the shop.
load_from:
  - python_module:
      module_name: graph_etl.definitions
