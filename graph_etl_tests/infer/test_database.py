import os
from collections import Counter
from pathlib import Path

import pytest
import sqlalchemy as sa
from ruamel.yaml import YAML

from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.model.parse import load_model
from graph_etl_tests.infer.models import comments, created, kinds, outcomes, run_init
from graph_etl_tests.project import Project
from graph_etl_tests.servers import run_script

READABLE = {
    "address_id": "AT_ADDRESS",
    "city_id": "IN_CITY",
    "country_id": "IN_COUNTRY",
    "customer_id": "FOR_CUSTOMER",
    "language_id": "IN_LANGUAGE",
    "manager_staff_id": "MANAGED_BY",
    "store_id": "AT_STORE",
}


def from_sqlite(script):
    Project(Path(), None).sqlite(script)
    return run_init("sqlite:///db.db")


def counted_by_sql(url):
    """Rows by label, and references by type."""
    nodes, edges, keys = Counter(), Counter(), 0
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        inspector = sa.inspect(connection)
        tables = inspector.get_table_names()
        for table in tables:
            rows = connection.exec_driver_sql(f"SELECT count(*) FROM {table}").scalar()
            keys += len(foreign := inspector.get_foreign_keys(table))
            if table.startswith("film_"):
                edges[f"HAS_{table[5:].upper()}"] = rows
                continue
            nodes[table.title()] = rows
            for key in foreign:
                (column,) = key["constrained_columns"]
                filled = connection.exec_driver_sql(f"SELECT count({column}) FROM {table}").scalar()
                edges[READABLE.get(column) or f"HAS_{column.removesuffix('_id').upper()}"] += filled
    assert (len(tables), keys) == (15, 22)
    return {**nodes, **edges}


def test_dvdrental_loads_unedited(dvdrental_url, latest_project, monkeypatch):
    monkeypatch.setenv("RENTALS", dvdrental_url)
    run_init("RENTALS")
    # Neo4j adds nothing to the counts, so it only gets the database with the most types.
    found = latest_project.load() if dvdrental_url.startswith("postgres") else outcomes()
    assert {name: each.counts["created"] for name, each in found.items()} == counted_by_sql(dvdrental_url)
    assert comments().count(" refers to ") == 22
    assert "staff.password: it looks like a credential" in comments()
    assert "password" not in [each.name for each in found["Staff"].properties]


def test_keys_of_every_shape(latest_project):
    from_sqlite("""
        CREATE TABLE people (id INTEGER PRIMARY KEY, email TEXT UNIQUE, reports_to REFERENCES PEOPLE);
        CREATE TABLE rooms (floor INT, number INT, PRIMARY KEY (floor, number));
        CREATE TABLE visits (id INTEGER PRIMARY KEY, host_id INT REFERENCES people, guest_email REFERENCES people(email),
                             number INT, floor INT, FOREIGN KEY (number, floor) REFERENCES rooms(number, floor));
        CREATE TABLE follows (id INTEGER PRIMARY KEY, a INT REFERENCES people, b INT REFERENCES people, UNIQUE (a, b));
        CREATE TABLE ratings (a INT REFERENCES people, b INT REFERENCES people, year INT, stars INT, PRIMARY KEY (a, b, year));
        INSERT INTO people VALUES (1, 'a@x', NULL), (2, 'b@x', 1);
        INSERT INTO rooms VALUES (1, 2), (2, 1);
        INSERT INTO visits VALUES (7, 1, 'b@x', 2, 1), (8, 2, NULL, NULL, NULL);
        INSERT INTO follows VALUES (5, 1, 2);
        INSERT INTO ratings VALUES (1, 2, 2020, 3), (1, 2, 2021, 4);
    """)  # noqa: E501
    latest_project.load()
    assert latest_project.edges("REPORTS_TO") == [(2, 1)]
    assert latest_project.edges("HAS_HOST") == [(7, 1), (8, 2)]
    assert latest_project.edges("HAS_GUEST") == [(7, 2)]
    assert latest_project.edges("FOLLOWS", "id") == [(1, 2, 5)]
    assert latest_project.edges("RATINGS", "year", "stars") == [(1, 2, 2020, 3), (1, 2, 2021, 4)]
    assert latest_project.graph.rows("MATCH (:Visit)-[:HAS_ROOM]->(r) RETURN [r.floor, r.number]")[0][0] == [1, 2]


def test_types_are_named_after_their_columns():
    names = {
        "manager_id": "MANAGED_BY",
        "reports_to": "REPORTS_TO",
        "created_by_user_id": "CREATED_BY",
        "updatedby": "UPDATED_BY",
        "OwnerUserID": "OWNED_BY",
        "from_user_id": "FROM_USER",
        "to_id": "TO_USER",
        "recipient_id": "SENT_TO",
        "receiver_id": "HAS_RECEIVER",  # The recipient has taken SENT_TO.
        "backup_user_id": "HAS_BACKUP_USER",
        "user_id": "HAS_USER",
    }
    references = ", ".join(f"{column} INT REFERENCES users" for column in names)
    from_sqlite(f"CREATE TABLE users (id INT PRIMARY KEY); CREATE TABLE notes (id INT PRIMARY KEY, {references})")
    found = YAML().load(Path("graph.yaml"))["relationships"]
    assert {each["to"]["User"]: name for name, each in found.items()} == names


def test_tables_without_a_usable_primary_key_keep_every_row():
    from_sqlite("""
        CREATE TABLE tags (name TEXT NOT NULL UNIQUE);
        CREATE TABLE log (at DATETIME, tag TEXT REFERENCES tags(name));
        CREATE TABLE codes (code TEXT PRIMARY KEY);
        CREATE TABLE sessions (token TEXT PRIMARY KEY, agent TEXT);
        CREATE TABLE hits (id INTEGER PRIMARY KEY, session TEXT REFERENCES sessions);
        CREATE TABLE pens (colour TEXT, pen_id INT);
        INSERT INTO pens VALUES ('red', 1), ('blue', 2);
        INSERT INTO tags VALUES ('a');
        INSERT INTO log VALUES ('2024-01-01 10:00:00', 'a'), ('2024-01-01 10:00:00', 'a'), (NULL, NULL);
        INSERT INTO codes VALUES (NULL), (''), ('x');
        INSERT INTO sessions VALUES ('s1', 'curl'), ('s2', 'curl');
        INSERT INTO hits VALUES (1, 's2');
    """)
    nodes = {"Tag": 1, "Log": 3, "Code": 3, "Session": 2, "Hit": 1, "Pen": 2}
    assert created() == nodes | {"HAS_TAG": 2, "HAS_SESSION": 1}
    assert list(kinds("Pen")) == ["pen_id", "colour"]
    assert kinds("Log") == {"row_number": "integer", "at": "local_datetime"}
    assert (list(kinds("Session")), list(kinds("Hit"))) == (["row_number", "agent"], ["id"])


def test_what_sqlite_does_not_enforce():
    from_sqlite("""
        CREATE TABLE a (id INTEGER PRIMARY KEY, n INTEGER, day DATE, at DATETIME, name TEXT);
        CREATE TABLE b (id INTEGER PRIMARY KEY, a_id INT REFERENCES a, odd_id INT REFERENCES a,
                        lost_id INT REFERENCES gone, name TEXT REFERENCES a(name));
        CREATE VIEW v AS SELECT 1;
        INSERT INTO a VALUES (1, 'many', 'soon', 'never', 'x'), (2, 2, '2024-01-01', '2024-01-01 10:00:00', 'x');
        INSERT INTO b VALUES (1, 1, 'abc', 1, 'x'), (2, 99, 2, 1, 'x');
    """)
    assert created() == {"A": 2, "B": 2, "HAS_A": 1, "HAS_ODD": 1}
    assert outcomes()["HAS_A"].counts["missing_node"] == 1
    assert set(kinds("A").values()) == {"integer", "string"}
    assert list(kinds("B")) == ["id", "a_id", "odd_id", "lost_id", "name"]
    for said in ("v: it is a view", "b(lost_id): gone is not among", "b(name): it refers to no unique", "'many'"):
        assert said in comments()


def test_names_stay_text_and_apart():
    from_sqlite("""
        CREATE TABLE user (`null` INTEGER PRIMARY KEY, `all` TEXT, `a: #b` TEXT, `x\n#y` TEXT, _GraphEtl TEXT, `<<`, `007`);
        CREATE TABLE users (`ON` INTEGER PRIMARY KEY, `%s` INT REFERENCES user, `%S_id` INT REFERENCES user);
        CREATE TABLE `a.b\n:` (`it's "%"` TEXT);
        INSERT INTO user VALUES (1, 'a', 'b', 'c', 'd', 'e', 'f');
        INSERT INTO users VALUES (1, 1, 1);
    """)  # noqa: E501
    assert created() == {"AB": 0, "User": 1, "User_2": 1, "HAS_S": 1, "HAS_S_2": 1}
    assert list(kinds("User")) == ["null", "all", "a: #b", "x\n#y", "GraphEtl", "<<", "007"]


def test_postgres_schemas_partitions_and_values(postgres, monkeypatch):
    monkeypatch.setenv("URL", url := postgres("infer_schemas"))
    script = """
        CREATE SCHEMA "Sales";
        CREATE TABLE item (id int PRIMARY KEY, price numeric, fair numeric, until timestamp, code char(4) UNIQUE);
        CREATE TABLE "Sales".item (id int PRIMARY KEY, base_id int REFERENCES item, kind char(4) REFERENCES item(code));
        CREATE TABLE event (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE event_1 PARTITION OF event FOR VALUES FROM (0) TO (9);
        CREATE TABLE "note" ("100%" json, event_id int REFERENCES event, gaps int[]);
        INSERT INTO item VALUES (1, 1.23456789012345678901, 1.5, 'infinity', 'ab');
        INSERT INTO "Sales".item VALUES (1, 1, 'ab');
        INSERT INTO event VALUES (1);
        INSERT INTO note VALUES ('{}', 1, '{1,NULL}'), ('{}', 1, '{1,NULL}');
    """
    run_script(url, script.encode())
    run_init("URL")
    assert created() == {"Event": 1, "Item": 1, "Note": 2, "SalesItem": 1, "HAS_BASE": 1, "OF_KIND": 1, "HAS_EVENT": 2}
    assert (kinds("Item")["price"], kinds("Item")["fair"]) == ("string", "float")
    assert "would lose digits" in comments()
    assert "event_1: it is a partition" in comments()
    run_init("URL", "--schema", "Sales", "--out", "sales.yaml")
    assert created("sales.yaml") == {"Item": 1}
    with pytest.raises(UsageError, match="Did you mean 'Sales'"):
        run_init("URL", "--schema", "sale", "--out", "none.yaml")


def test_mysql_collations_and_values(mysql, monkeypatch):
    monkeypatch.setenv("URL", url := mysql("infer_values"))
    script = """
        SET sql_mode = '';
        CREATE TABLE country (code varchar(2) PRIMARY KEY, big bigint unsigned, since date);
        CREATE TABLE city (id int PRIMARY KEY, country varchar(2), FOREIGN KEY (country) REFERENCES country(code));
        CREATE TABLE note (body json, `5%` text);
        INSERT INTO country VALUES ('DE', 18446744073709551615, '0000-00-00');
        INSERT INTO city VALUES (1, 'de'), (2, 'DE');
        INSERT INTO note VALUES ('{}', 'a'), ('{}', 'a');
    """
    run_script(url, script.encode())
    run_init("URL")
    assert created() == {"City": 2, "Country": 1, "Note": 2, "IN_COUNTRY": 2}


def test_no_password_is_written_or_shown(postgres, monkeypatch):
    url = postgres("infer_shop")
    run_script(url, b"CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    parsed = sa.make_url(url)
    in_query = parsed._replace(password=None).update_query_dict({"password": parsed.password}).render_as_string()
    for out, given, variable, value in (
        ("a.yaml", url, "INFER_SHOP_PASSWORD", parsed.password),
        ("b.yaml", in_query, "INFER_SHOP_URL", in_query),
    ):
        said = run_init(given, "--out", out)
        assert said.splitlines()[-1].startswith(f"Next: set {variable} ")
        assert parsed.password not in said + Path(out).read_text()
        monkeypatch.setenv(variable, value)
        assert created(out) == {"T": 1}
    # What the shell already holds needs no further step.
    assert run_init(url).endswith("Next: graph-etl load graph.yaml\n")
    monkeypatch.setenv("DATABASE_URL", url)
    run_init(url, "--out", "c.yaml")
    assert load_model("c.yaml").file.databases["infer_shop"].url_env == "DATABASE_URL"
    for wrong in ("wrong-secret", "bare@wrong-secret"):
        with pytest.raises(GraphEtlError) as error:
            run_init(url.replace(parsed.password, wrong), "--out", "d.yaml")
        assert "wrong-secret" not in str(error.value)
    assert not os.path.lexists("d.yaml")


def test_the_state_of_outputs_becomes_no_label():
    from_sqlite("CREATE TABLE t (id INTEGER PRIMARY KEY); CREATE TABLE _graph_etl_marks (id TEXT PRIMARY KEY)")
    assert list(outcomes()) == ["T"]


def test_rows_of_tables_that_inherit_load_once(postgres, monkeypatch):
    script = b"""
        CREATE TABLE cities (id int PRIMARY KEY, name text);
        CREATE TABLE capitals (state text, PRIMARY KEY (id)) INHERITS (cities);
        CREATE TABLE seats (since int) INHERITS (capitals);
        CREATE TABLE parks (id int PRIMARY KEY, city_id int REFERENCES cities);
        CREATE TABLE logs (id int PRIMARY KEY);
        CREATE TABLE logs_low (CHECK (id < 10)) INHERITS (logs);
        CREATE TABLE logs_high (CHECK (id >= 10)) INHERITS (logs);
        INSERT INTO cities VALUES (1, 'Ulm'), (2, 'Bonn');
        INSERT INTO capitals VALUES (1, 'Mainz', 'RP');
        INSERT INTO seats VALUES (4, 'Berlin', 'BE', 1990);
        INSERT INTO parks VALUES (1, 1);
        INSERT INTO logs_low VALUES (1);
        INSERT INTO logs_high VALUES (11), (12);
    """
    monkeypatch.setenv("PLACES", url := postgres("infer_heirs"))
    run_script(url, script)
    run_init("PLACES")
    assert created() == {"City": 2, "Capital": 1, "Seat": 1, "Park": 1, "Log": 3, "IN_CITY": 1}
    assert list(kinds("Seat")) == ["id", "name", "state", "since"]
    assert "logs_low: it is a partition" in comments()
