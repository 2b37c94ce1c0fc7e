-- node/Person
CREATE VIEW mapped_2 AS FROM (SELECT row, counted_in, partition_no, 0 AS item, 0::SMALLINT AS mapping, (CASE WHEN s.fault_code = 'no_partition' THEN 4 WHEN s.reason IS NOT NULL THEN 2 WHEN NOT ((true)) THEN 1 WHEN partition_no IS NULL THEN 4 WHEN coalesce(s.reason, CASE WHEN (s.c0 IS NULL) AND NOT (s.c0 IS NULL) THEN 'the key id is empty.' END) IS NOT NULL AND NOT false THEN 2 WHEN false OR (s.c0 IS NULL) THEN 3 ELSE 0 END)::TINYINT AS status, coalesce(s.reason, CASE WHEN (s.c0 IS NULL) AND NOT (s.c0 IS NULL) THEN 'the key id is empty.' END) AS why, NULL::BOOLEAN AS latest, NULL::BIGINT AS cursor_value, false AS is_deleted, s.c0 AS k0 FROM (SELECT *, CASE WHEN ((partition_no IS NULL OR true)) THEN coalesce(partition_no, -1) END AS counted_in FROM (SELECT * FROM (SELECT *, NULL::VARCHAR AS reason, NULL::VARCHAR AS fields, NULL::VARCHAR AS fault_code, NULL::VARCHAR AS fault_cause, NULL::VARCHAR AS fault_column, NULL::VARCHAR AS fault_value FROM (SELECT *, rowid AS row FROM source_1)))) s );

CREATE VIEW distinct_3 AS FROM (SELECT mapping, row, item, counted_in, partition_no, latest, cursor_value, k0, is_deleted FROM (FROM mapped_2 WHERE status = 0));

CREATE TABLE ids_5 AS FROM (SELECT id, k0 FROM current_4);

CREATE TABLE planned_6 AS FROM (SELECT k0, -(0::BIGINT << 40) - row_number() OVER () AS id FROM (FROM distinct_3 WHERE NOT is_deleted));

-- relationship/REPORTS_TO
CREATE VIEW mapped_7 AS FROM (SELECT row, counted_in, partition_no, 0 AS item, 0::SMALLINT AS mapping, (CASE WHEN s.fault_code = 'no_partition' THEN 4 WHEN s.reason IS NOT NULL THEN 2 WHEN NOT ((true)) THEN 1 WHEN partition_no IS NULL THEN 4 WHEN coalesce(s.reason, CASE WHEN (false) AND NOT (s.c0 IS NULL OR s.c4 IS NULL) THEN 'the key  is empty.' END) IS NOT NULL AND NOT false THEN 2 WHEN false OR (s.c0 IS NULL OR s.c4 IS NULL) THEN 3 ELSE 0 END)::TINYINT AS status, coalesce(s.reason, CASE WHEN (false) AND NOT (s.c0 IS NULL OR s.c4 IS NULL) THEN 'the key  is empty.' END) AS why, c5 AS latest, NULL::BIGINT AS cursor_value, false AS is_deleted, s.c0 AS a0, s.c4 AS b0 FROM (SELECT *, CASE WHEN ((partition_no IS NULL OR true)) THEN coalesce(partition_no, -1) END AS counted_in FROM (SELECT * FROM (SELECT *, NULL::VARCHAR AS reason, NULL::VARCHAR AS fields, NULL::VARCHAR AS fault_code, NULL::VARCHAR AS fault_cause, NULL::VARCHAR AS fault_column, NULL::VARCHAR AS fault_value FROM (SELECT *, rowid AS row FROM source_1)))) s );

CREATE TABLE ids_9 AS FROM (SELECT id, k0 FROM current_8);

CREATE TABLE resolved_10 AS FROM (SELECT row, counted_in, partition_no, item, mapping, status, latest, cursor_value, is_deleted, a, b, lacks_end, is_excused FROM (SELECT *, ((a IS NULL AND a0 IS NOT NULL) OR (b IS NULL AND b0 IS NOT NULL)) AS lacks_end, coalesce((is_deleted), false) AS is_excused FROM (FROM (FROM (FROM mapped_7 WHERE status <> 1) LEFT JOIN (SELECT id AS a, k0 AS a0 FROM current_8) USING (a0)) LEFT JOIN (SELECT id AS b, k0 AS b0 FROM ids_9) USING (b0))));

CREATE VIEW distinct_11 AS FROM (SELECT mapping, row, item, counted_in, partition_no, latest, cursor_value, a, b, is_deleted FROM (FROM resolved_10 WHERE status = 0 AND NOT lacks_end));

CREATE TABLE planned_13 AS FROM (SELECT a, b, -(1::BIGINT << 40) - row_number() OVER () AS id FROM (FROM distinct_11 WHERE NOT is_deleted));

-- relationship/REPORTS_TO/roles
CREATE VIEW mapped_14 AS FROM (SELECT row, counted_in, partition_no, 0 AS item, 1::SMALLINT AS mapping, (CASE WHEN s.fault_code = 'no_partition' THEN 4 WHEN s.reason IS NOT NULL THEN 2 WHEN NOT ((true)) THEN 1 WHEN partition_no IS NULL THEN 4 WHEN coalesce(s.reason, CASE WHEN (false) AND NOT (s.c0 IS NULL OR s.c4 IS NULL) THEN 'the key  is empty.' END) IS NOT NULL AND NOT false THEN 2 WHEN false OR (s.c0 IS NULL OR s.c4 IS NULL) THEN 3 ELSE 0 END)::TINYINT AS status, coalesce(s.reason, CASE WHEN (false) AND NOT (s.c0 IS NULL OR s.c4 IS NULL) THEN 'the key  is empty.' END) AS why, NULL::BOOLEAN AS latest, NULL::BIGINT AS cursor_value, false AS is_deleted, s.c0 AS a0, s.c4 AS b0, s.c3 AS v0 FROM (SELECT *, CASE WHEN ((partition_no IS NULL OR true)) THEN coalesce(partition_no, -1) END AS counted_in FROM (SELECT * FROM (SELECT *, NULL::VARCHAR AS reason, NULL::VARCHAR AS fields, NULL::VARCHAR AS fault_code, NULL::VARCHAR AS fault_cause, NULL::VARCHAR AS fault_column, NULL::VARCHAR AS fault_value FROM (SELECT *, rowid AS row FROM source_1)))) s );

CREATE TABLE resolved_15 AS FROM (SELECT row, counted_in, partition_no, item, mapping, status, latest, cursor_value, is_deleted, v0, a, b, lacks_end, is_excused FROM (SELECT *, ((a IS NULL AND a0 IS NOT NULL) OR (b IS NULL AND b0 IS NOT NULL)) AS lacks_end, coalesce((is_deleted), false) AS is_excused FROM (FROM (FROM (FROM mapped_14 WHERE status <> 1) LEFT JOIN (SELECT id AS a, k0 AS a0 FROM ids_9) USING (a0)) LEFT JOIN (SELECT id AS b, k0 AS b0 FROM ids_9) USING (b0))));

CREATE VIEW distinct_16 AS FROM (SELECT mapping, row, item, counted_in, partition_no, latest, cursor_value, a, b, v0, is_deleted FROM (FROM resolved_15 WHERE status = 0 AND NOT lacks_end));

CREATE TABLE changes_18 AS FROM (FROM (SELECT w.*, c.id, ((w.v0 IS DISTINCT FROM c.v0 OR c.other_v0)) AS set_v0 FROM (FROM distinct_16 WHERE NOT is_deleted) w LEFT JOIN current_17 c USING (a, b)) WHERE (id IS NULL OR set_v0));

CREATE TABLE planned_19 AS FROM (FROM changes_18 WHERE id IS NOT NULL);

CREATE TABLE planned_20 AS FROM (SELECT a, b, v0, -(2::BIGINT << 40) - row_number() OVER () AS id FROM (FROM changes_18 WHERE id IS NULL));

-- node/Person
CREATE VIEW mapped_23 AS FROM (SELECT row, counted_in, partition_no, 0 AS item, 0::SMALLINT AS mapping, (CASE WHEN s.fault_code = 'no_partition' THEN 4 WHEN s.reason IS NOT NULL THEN 2 WHEN NOT ((true)) THEN 1 WHEN partition_no IS NULL THEN 4 WHEN coalesce(s.reason, CASE WHEN (s.c0 IS NULL) AND NOT (s.c0 IS NULL) THEN 'the key id is empty.' END) IS NOT NULL AND NOT false THEN 2 WHEN false OR (s.c0 IS NULL) THEN 3 ELSE 0 END)::TINYINT AS status, coalesce(s.reason, CASE WHEN (s.c0 IS NULL) AND NOT (s.c0 IS NULL) THEN 'the key id is empty.' END) AS why, NULL::BOOLEAN AS latest, NULL::BIGINT AS cursor_value, false AS is_deleted, s.c0 AS k0 FROM (SELECT *, CASE WHEN ((partition_no IS NULL OR true)) THEN coalesce(partition_no, -1) END AS counted_in FROM (SELECT * FROM (SELECT *, NULL::VARCHAR AS reason, NULL::VARCHAR AS fields, NULL::VARCHAR AS fault_code, NULL::VARCHAR AS fault_cause, NULL::VARCHAR AS fault_column, NULL::VARCHAR AS fault_value FROM (SELECT *, rowid AS row FROM source_22)))) s );

CREATE VIEW candidates_24 AS FROM (SELECT mapping, row, item, counted_in, partition_no, latest, cursor_value, k0, is_deleted FROM (FROM mapped_23 WHERE status = 0));

CREATE TABLE variants_25 AS FROM (SELECT k0, is_deleted, 0::SMALLINT AS mapping, min(row) AS row, 0 AS item, -1 AS counted_in, -1 AS partition_no, NULL::BOOLEAN AS latest, NULL::BIGINT AS cursor_value FROM candidates_24 GROUP BY k0, is_deleted);

CREATE VIEW distinct_26 AS FROM (SELECT mapping, row, item, counted_in, partition_no, latest, cursor_value, k0, is_deleted FROM variants_25);

CREATE TABLE ids_28 AS FROM (SELECT id, k0 FROM current_27);

CREATE TABLE changes_29 AS FROM (FROM (SELECT w.*, c.id FROM (FROM distinct_26 WHERE NOT is_deleted) w LEFT JOIN current_27 c USING (k0)) WHERE (id IS NULL));

CREATE TABLE planned_30 AS FROM (SELECT k0, -(3::BIGINT << 40) - row_number() OVER () AS id FROM (FROM changes_29 WHERE id IS NULL));

-- relationship/REPORTS_TO
CREATE VIEW mapped_31 AS FROM (SELECT row, counted_in, partition_no, 0 AS item, 0::SMALLINT AS mapping, (CASE WHEN s.fault_code = 'no_partition' THEN 4 WHEN s.reason IS NOT NULL THEN 2 WHEN NOT ((true)) THEN 1 WHEN partition_no IS NULL THEN 4 WHEN coalesce(s.reason, CASE WHEN (false) AND NOT (s.c0 IS NULL OR s.c4 IS NULL) THEN 'the key  is empty.' END) IS NOT NULL AND NOT false THEN 2 WHEN false OR (s.c0 IS NULL OR s.c4 IS NULL) THEN 3 ELSE 0 END)::TINYINT AS status, coalesce(s.reason, CASE WHEN (false) AND NOT (s.c0 IS NULL OR s.c4 IS NULL) THEN 'the key  is empty.' END) AS why, c5 AS latest, NULL::BIGINT AS cursor_value, false AS is_deleted, s.c0 AS a0, s.c4 AS b0 FROM (SELECT *, CASE WHEN ((partition_no IS NULL OR true)) THEN coalesce(partition_no, -1) END AS counted_in FROM (SELECT * FROM (SELECT *, NULL::VARCHAR AS reason, NULL::VARCHAR AS fields, NULL::VARCHAR AS fault_code, NULL::VARCHAR AS fault_cause, NULL::VARCHAR AS fault_column, NULL::VARCHAR AS fault_value FROM (SELECT *, rowid AS row FROM source_22)))) s );

CREATE TABLE ids_33 AS FROM (SELECT id, k0 FROM current_32);

CREATE TABLE resolved_34 AS FROM (SELECT row, counted_in, partition_no, item, mapping, status, latest, cursor_value, is_deleted, a, b, lacks_end, is_excused FROM (SELECT *, ((a IS NULL AND a0 IS NOT NULL) OR (b IS NULL AND b0 IS NOT NULL)) AS lacks_end, coalesce((is_deleted), false) AS is_excused FROM (FROM (FROM (FROM mapped_31 WHERE status <> 1) LEFT JOIN (SELECT id AS a, k0 AS a0 FROM current_32) USING (a0)) LEFT JOIN (SELECT id AS b, k0 AS b0 FROM ids_33) USING (b0))));

CREATE VIEW distinct_35 AS FROM (SELECT mapping, row, item, counted_in, partition_no, latest, cursor_value, a, b, is_deleted FROM (FROM resolved_34 WHERE status = 0 AND NOT lacks_end));

CREATE VIEW candidates_36 AS FROM (SELECT mapping, row, item, counted_in, partition_no, latest, cursor_value, a, b FROM (SELECT * REPLACE (CASE WHEN b IS NOT NULL THEN cursor_value END AS cursor_value) FROM (SELECT mapping, row, item, counted_in, partition_no, latest, cursor_value, a, b FROM (FROM (FROM (FROM resolved_34 WHERE status = 0) SEMI JOIN (FROM distinct_35 WHERE NOT is_deleted) USING (a, b)) UNION ALL BY NAME FROM (FROM resolved_34 WHERE status = 3 AND a IS NOT NULL AND b IS NULL AND NOT (lacks_end OR is_deleted))))));

CREATE TABLE leading_37 AS FROM (SELECT * REPLACE (max(counted_in) OVER entity AS counted_in) FROM candidates_36 WINDOW entity AS (PARTITION BY a) QUALIFY rank() OVER (entity ORDER BY latest DESC NULLS LAST) = 1);

CREATE TABLE variants_38 AS FROM (SELECT a, b, 0::SMALLINT AS mapping, min(row) AS row, 0 AS item, -1 AS counted_in, -1 AS partition_no, max(latest) AS latest, NULL::BIGINT AS cursor_value FROM leading_37 GROUP BY a, b);

CREATE TABLE single_39 AS FROM (FROM (FROM distinct_35 WHERE NOT is_deleted) SEMI JOIN (SELECT * REPLACE (CASE WHEN b IS NOT NULL THEN latest END AS latest) FROM variants_38) USING (a, b));

CREATE TABLE changes_41 AS FROM (FROM (SELECT w.*, c.id FROM single_39 w LEFT JOIN current_40 c USING (a, b)) WHERE (id IS NULL));

CREATE TABLE stale_42 AS FROM (SELECT DISTINCT ON (id) * FROM (FROM (FROM (FROM current_40 WHERE ((true))) ANTI JOIN (SELECT a, b FROM single_39) USING (a, b)) INNER JOIN (SELECT a, coalesce(counted_in, -1) AS counted_in, b IS NOT NULL AS has_neighbour FROM (FROM (FROM (SELECT counted_in, a, b FROM (SELECT * REPLACE (CASE WHEN b IS NOT NULL THEN latest END AS latest) FROM variants_38)) WHERE b IS NOT NULL) UNION ALL BY NAME FROM (FROM (FROM (SELECT counted_in, a, b FROM (SELECT * REPLACE (CASE WHEN b IS NOT NULL THEN latest END AS latest) FROM variants_38)) WHERE b IS NULL) ANTI JOIN (SELECT a FROM (FROM resolved_34 WHERE status <> 3 AND (lacks_end OR status <> 0))) USING (a)))) USING (a)) ORDER BY id, has_neighbour DESC);

CREATE TABLE replaced_43 AS FROM (SELECT DISTINCT ON (id) * FROM (FROM (SELECT id, a FROM (SELECT id, a, b FROM stale_42)) INNER JOIN (SELECT a, b, 0 AS pair_no FROM (FROM changes_41 WHERE id IS NULL)) USING (a)) ORDER BY ALL);

CREATE TABLE swaps_44 AS FROM (SELECT DISTINCT ON (a, b) * FROM (FROM (FROM changes_41 WHERE id IS NULL) INNER JOIN (SELECT a, b, list(id) AS stale FROM (FROM replaced_43 WHERE pair_no = 0) GROUP BY a, b) USING (a, b)) ORDER BY a, b);

CREATE TABLE planned_45 AS FROM (SELECT id FROM (FROM (FROM current_40 WHERE false) UNION ALL BY NAME FROM stale_42));

CREATE TABLE planned_46 AS FROM (SELECT a, b, -(4::BIGINT << 40) - row_number() OVER () AS id FROM (FROM changes_41 WHERE id IS NULL));

-- relationship/REPORTS_TO/roles
CREATE VIEW mapped_47 AS FROM (SELECT row, counted_in, partition_no, 0 AS item, 1::SMALLINT AS mapping, (CASE WHEN s.fault_code = 'no_partition' THEN 4 WHEN s.reason IS NOT NULL THEN 2 WHEN NOT ((true)) THEN 1 WHEN partition_no IS NULL THEN 4 WHEN coalesce(s.reason, CASE WHEN (false) AND NOT (s.c0 IS NULL OR s.c4 IS NULL) THEN 'the key  is empty.' END) IS NOT NULL AND NOT false THEN 2 WHEN false OR (s.c0 IS NULL OR s.c4 IS NULL) THEN 3 ELSE 0 END)::TINYINT AS status, coalesce(s.reason, CASE WHEN (false) AND NOT (s.c0 IS NULL OR s.c4 IS NULL) THEN 'the key  is empty.' END) AS why, NULL::BOOLEAN AS latest, NULL::BIGINT AS cursor_value, false AS is_deleted, s.c0 AS a0, s.c4 AS b0, s.c3 AS v0 FROM (SELECT *, CASE WHEN ((partition_no IS NULL OR true)) THEN coalesce(partition_no, -1) END AS counted_in FROM (SELECT * FROM (SELECT *, NULL::VARCHAR AS reason, NULL::VARCHAR AS fields, NULL::VARCHAR AS fault_code, NULL::VARCHAR AS fault_cause, NULL::VARCHAR AS fault_column, NULL::VARCHAR AS fault_value FROM (SELECT *, rowid AS row FROM source_22)))) s );

CREATE TABLE resolved_48 AS FROM (SELECT row, counted_in, partition_no, item, mapping, status, latest, cursor_value, is_deleted, v0, a, b, lacks_end, is_excused FROM (SELECT *, ((a IS NULL AND a0 IS NOT NULL) OR (b IS NULL AND b0 IS NOT NULL)) AS lacks_end, coalesce((is_deleted), false) AS is_excused FROM (FROM (FROM (FROM mapped_47 WHERE status <> 1) LEFT JOIN (SELECT id AS a, k0 AS a0 FROM ids_33) USING (a0)) LEFT JOIN (SELECT id AS b, k0 AS b0 FROM ids_33) USING (b0))));

CREATE VIEW distinct_49 AS FROM (SELECT mapping, row, item, counted_in, partition_no, latest, cursor_value, a, b, v0, is_deleted FROM (FROM resolved_48 WHERE status = 0 AND NOT lacks_end));

CREATE TABLE changes_51 AS FROM (FROM (SELECT w.*, c.id, ((w.v0 IS DISTINCT FROM c.v0 OR c.other_v0)) AS set_v0 FROM (FROM distinct_49 WHERE NOT is_deleted) w LEFT JOIN current_50 c USING (a, b)) WHERE (id IS NULL OR set_v0));

CREATE TABLE planned_52 AS FROM (FROM changes_51 WHERE id IS NOT NULL);

CREATE TABLE planned_53 AS FROM (SELECT a, b, v0, -(5::BIGINT << 40) - row_number() OVER () AS id FROM (FROM (FROM changes_51 WHERE id IS NULL) WHERE false));
