// node/Person
// 3 of k0
CREATE (e:`Person` {`id`: $k0[i]});

// relationship/REPORTS_TO
// 2 of a, b, a0, b0
MATCH (a) WHERE id(a) = $a[i] MATCH (b) WHERE id(b) = $b[i] WITH * WHERE CASE WHEN a:`Person` AND b:`Person` THEN a.`id` = $a0[i] AND b.`id` = $b0[i] ELSE false END CREATE (a)-[:`REPORTS_TO`]->(b);

// relationship/REPORTS_TO/roles
// 2 of id, a, b, v0
MATCH (a)-[e]->(b) WHERE id(e) = $id[i] WITH * WHERE CASE WHEN e:`REPORTS_TO` THEN id(a) = $a[i] AND id(b) = $b[i] ELSE false END SET e.`role` = $v0[i];

// node/Person
// relationship/REPORTS_TO
// 1 of a, b, stale, a0, b0
MATCH (a) WHERE id(a) = $a[i] MATCH (b) WHERE id(b) = $b[i] WITH * WHERE CASE WHEN a:`Person` AND b:`Person` THEN a.`id` = $a0[i] AND b.`id` = $b0[i] ELSE false END CALL (i, a, b) { UNWIND $stale[i] AS stale MATCH (x)-[old]->(y) WHERE id(old) = stale WITH * WHERE CASE WHEN old:`REPORTS_TO` THEN x = a OR y = b ELSE false END DELETE old } CREATE (a)-[:`REPORTS_TO`]->(b);

// relationship/REPORTS_TO/roles
// 2 of id, a, b, v0
MATCH (a)-[e]->(b) WHERE id(e) = $id[i] WITH * WHERE CASE WHEN e:`REPORTS_TO` THEN id(a) = $a[i] AND id(b) = $b[i] ELSE false END SET e.`role` = $v0[i];
