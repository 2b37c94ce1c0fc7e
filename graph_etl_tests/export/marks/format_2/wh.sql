BEGIN TRANSACTION;
CREATE TABLE _graph_etl_marks (
	id VARCHAR(32) NOT NULL, 
	target TEXT, 
	state TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "_graph_etl_marks" VALUES('a6b20a8417cd79c3ac444713983c3076','upserted','{"format": 2, "count": 3, "assets": [{"model": "graph.yaml", "part": "upserted", "applied": [{"source": "rows", "key": {"n": "n"}, "properties": {"n": "", "at": "at", "name": "name"}}], "table_columns": ["at", "n", "name"]}]}');
INSERT INTO "_graph_etl_marks" VALUES('f7f726ecb56223711eb3ffae6487732d','upserted','{"format": 2, "count": 3, "assets": [{"marks": {"3350801f404acd35": {"value": "2024-03-03T10:00:00"}}, "spellings": {"3350801f404acd35": {"name": ["string", ""]}}}]}');
INSERT INTO "_graph_etl_marks" VALUES('d7db588cecc38921a2008aad6de35b7d','replaced','{"format": 2, "count": 3, "assets": [{"model": "graph.yaml", "part": "replaced", "applied": [{"source": "rows", "properties": {"n": "n", "at": "at", "name": "name"}}], "table_columns": ["at", "n", "name", "note"]}]}');
INSERT INTO "_graph_etl_marks" VALUES('7193615a9bfc1a5eee0b15d0e998222d','prices','{"format": 2, "assets": [{"model": "graph.yaml", "part": "filled", "applied": [{"source": "prices", "key": {"id": "id"}, "properties": {"id": "", "gross": "gross"}}], "table_columns": ["gross", "id", "net"], "filled_columns": ["gross"]}]}');
CREATE TABLE prices (id INTEGER, net INTEGER, "gross" BIGINT);
INSERT INTO "prices" VALUES(1,10,20);
CREATE TABLE replaced (n BIGINT, at DATETIME, note TEXT, "name" TEXT);
INSERT INTO "replaced" VALUES(1,'2024-03-01 10:00:00',NULL,'a');
INSERT INTO "replaced" VALUES(2,'2024-03-02 10:00:00',NULL,'b');
INSERT INTO "replaced" VALUES(3,'2024-03-03 10:00:00',NULL,'c');
CREATE TABLE "upserted" (
	"n" BIGINT NOT NULL, 
	"at" DATETIME, 
	"name" TEXT, 
	PRIMARY KEY ("n")
);
INSERT INTO "upserted" VALUES(1,'2024-03-01 10:00:00','a');
INSERT INTO "upserted" VALUES(2,'2024-03-02 10:00:00','b');
INSERT INTO "upserted" VALUES(3,'2024-03-03 10:00:00','c');
COMMIT;
