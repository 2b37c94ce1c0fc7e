// node/Person
// 3 of k0, v0, v1, v2, v3, v4
CREATE (e:`Person` {`id`: $k0[i], `name`: $v0[i], `born`: date($v1[i])}) FOREACH (_ IN CASE WHEN $v2[i] THEN [1] ELSE [] END | SET e:`Party`) FOREACH (_ IN CASE WHEN $v3[i] THEN [1] ELSE [] END | SET e:`Chief`) FOREACH (_ IN CASE WHEN $v4[i] THEN [1] ELSE [] END | SET e:`Clerk`);

// node/Person
// 3 of id, k0, set_v0, set_v1, set_v4, set_v5, v0, v1, v4, v5
MATCH (e) WHERE id(e) = $id[i] WITH * WHERE CASE WHEN e:`Person` THEN e.`id` = $k0[i] ELSE false END FOREACH (_ IN CASE WHEN $set_v0[i] THEN [1] ELSE [] END | SET e.`name` = $v0[i]) FOREACH (_ IN CASE WHEN $set_v1[i] THEN [1] ELSE [] END | SET e.`born` = date($v1[i])) FOREACH (_ IN CASE WHEN $set_v4[i] THEN [1] ELSE [] END | FOREACH (_ IN CASE WHEN $v4[i] THEN [1] ELSE [] END | SET e:`Clerk`) FOREACH (_ IN CASE WHEN NOT coalesce($v4[i], false) THEN [1] ELSE [] END | REMOVE e:`Clerk`)) FOREACH (_ IN CASE WHEN $set_v5[i] THEN [1] ELSE [] END | FOREACH (_ IN CASE WHEN $v5[i] THEN [1] ELSE [] END | SET e:`Lead`) FOREACH (_ IN CASE WHEN NOT coalesce($v5[i], false) THEN [1] ELSE [] END | REMOVE e:`Lead`));
