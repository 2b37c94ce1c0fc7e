CREATE (:P {id: '1', v: 'second day'}), (:P:Old {id: '2', v: 'x'}),
       (:_GraphEtl {asset: 'node/P', format: 1, state: '{"marks": {"37f893aaa7d83de0": "2024-01-02T10:00:00"}, "count": 2, "partitions": ["2024-01-01", "2024-01-02"], "labels": ["Old"], "columns": {"t": ["at", "day", "id", "kind", "v"]}}'})
