BEGIN TRANSACTION;
CREATE TABLE _graph_etl_marks (
	id VARCHAR(32) NOT NULL, 
	target TEXT, 
	state TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "_graph_etl_marks" VALUES('f7f726ecb56223711eb3ffae6487732d','upserted','{"marks": {"01b61ad5b6b82cea": "2024-03-03T10:00:00"}, "count": 3, "partitions": [], "labels": [], "columns": {}}');
CREATE TABLE "replaced" (
	"n" BIGINT, 
	"at" DATETIME, 
	"name" TEXT
);
INSERT INTO "replaced" VALUES(1,'2024-03-01 10:00:00','a');
INSERT INTO "replaced" VALUES(2,'2024-03-02 10:00:00','b');
INSERT INTO "replaced" VALUES(3,'2024-03-03 10:00:00','c');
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
