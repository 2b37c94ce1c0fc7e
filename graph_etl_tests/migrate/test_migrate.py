"""`migrate` changes the graph in place, keeps what is others', and refuses what would lose data."""

import threading
from contextlib import suppress

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl.graph.lock import holders, locked
from graph_etl.graph.write import Writer
from graph_etl.migrate.planning import Options
from graph_etl.migrate.run import Migrator
from graph_etl.model.parse import load_model
from graph_etl.staging.progress import Progress
from graph_etl.staging.workspace import open_workspace
from graph_etl_tests.migrate.commands import (
    everything,
    is_settled,
    migrate,
    model_changes,
    planned,
    refused,
    run,
    schema,
)
from graph_etl_tests.project import moved, wipe

PEOPLE = "id,name,email,boss,team,v\n1,Ann,a@x,,1,1\n2,Bob,b@x,1,1,2\n3,Cy,c@x,1,2,3\n"
TEAMS = "id,title\n1,Red\n2,Blue\n"
MODEL = """
sources:
  people: {csv: people.csv}
  teams: {csv: teams.csv}
nodes:
  P: {source: people, key: id, properties: [name, email]}
  T: {source: teams, key: id, properties: [title]}
relationships:
  IN: {source: people, from: {P: id}, to: {T: team}, properties: [v]}
  BOSS: {source: people, from: {P: id}, to: {P: boss}}
"""
P_TO_Q = ("P:", "Q:")
NAME_TO_FULL = ("[name,", "[{full: name},")
NO_EMAIL = (", email]", "]")
INTEGER_ID = ("people.csv", "people.csv, columns: {id: integer}")
NO_TEAMS = ("  T: {", "  # {", "  IN:", "  #")
SWAPS = ("P:", "X:", "T:", "P:", "X:", "T:", "[name, email]", "{name: email, email: name}")


def edit(project, *replacements):
    """Replace texts in the model, each with the one that follows it."""
    text = project.path.read_text()
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return project.write(text)


def loaded(project, *replacements, people=PEOPLE):
    edit(project.write(MODEL, people=people, teams=TEAMS), *replacements).load()
    return project


def fresh(project):
    """What a first load of the model gives."""
    wipe(project.graph)
    project.load()
    return project.snapshot(), schema(project)


def test_plan_shows_a_rename_load_refuses_it_and_migrate_asks(latest_project):
    project = edit(loaded(latest_project), *P_TO_Q, "[title]", "[title], indexes: [title]")
    before = everything(project.write(teams=TEAMS + "3,Green\n"))
    shown = " ".join(run("plan", status=1).stdout.split())
    assert shown.startswith("model change entities done by P is renamed to Q 3 migrate")
    assert "A load makes the constraint on Q(id) the index on T(title)" in shown
    change = {"change": "renamed", "asset": "node/Q", "description": "P is renamed to Q", "entities": 3}
    assert planned()["model_changes"][0] == change | {"command": "migrate"}
    with pytest.raises(GraphEtlError, match=r"P is renamed to Q \(3 nodes\)\nRun `graph-etl migrate`, or the job"):
        project.load("T")
    assert "rename P to Q" in run("migrate", input="n\n", status=1).stdout
    assert everything(project) == before
    run("migrate", input="y\n")
    assert {name: moved(one) for name, one in project.load("Q", "T").items()} == {
        "Q": {"read": 3, "unchanged": 3},
        "T": {"read": 3, "created": 1, "unchanged": 2},
    }
    assert (is_settled(project), "nothing to migrate" in run("migrate").stderr) == (True, True)


def test_renamed_from_holds_on_a_graph_with_no_applied_model(latest_project):
    project = loaded(latest_project)
    project.graph.rows("MATCH (state:_GraphEtl) DELETE state")
    edit(project, "P:", '"Q`/{}$":', "[name, email]", "[name, email], renamed_from: P")
    with pytest.raises(GraphEtlError, match="P is renamed to Q"):
        project.load()
    assert migrate() == {"rename P to Q`/{}$": 3, "make the constraint on Q`/{}$(id)": None}
    assert not any(outcome.counters for outcome in project.load().values())


def test_a_rename_with_a_further_property_is_not_loaded_beside_the_old_name(latest_project):
    project = edit(loaded(latest_project), *P_TO_Q, "[name, email]", "[name, email, v]")
    with pytest.raises(GraphEtlError, match=r"P may have become Q \(3 nodes\)"):
        project.load()
    assert "give the new entry `renamed_from: P`" in refused(project)
    edit(project, "email, v]", "email, v], renamed_from: P")
    migrate()
    assert (moved(project.load()["Q"]), project.nodes("P")) == ({"read": 3, "updated": 3}, [])


def test_a_label_that_was_loaded_twice_is_mended_as_the_messages_say(latest_project):
    project = edit(loaded(latest_project), *P_TO_Q, "[name, email]", "[name, email], where: {v: {not: 0}}")
    project.graph.rows("MATCH ()-[r:IN]->() SET r.note = 'app'")
    warnings = " ".join(text for outcome in project.load().values() for text in outcome.warnings)
    assert ("renamed_from: P" in warnings, "renamed_from: IN" in warnings) == (True, False)
    edit(project, "where:", "renamed_from: P, where:")
    assert "`--drop Q` deletes what the model wrote under that name" in refused(project)
    assert "and stays" not in run("migrate", "--yes", "--drop", "Q").stderr
    assert project.edges("IN", "note") == [("1", "1", "app"), ("2", "1", "app"), ("3", "2", "app")]
    assert [(one.counters, one.warnings) for one in project.load().values() if one.counters or one.warnings] == []
    assert model_changes() == {}


def test_a_load_does_not_overwrite_what_a_renamed_property_needs_or_meets(latest_project):
    project = loaded(latest_project).write(people=PEOPLE.replace("3,Cy,c@x,1,2,3\n", ""))
    project.graph.rows("MATCH (p:P {id: '2'}) SET p.full = 'app'")
    before = everything(project)
    for properties in ("{full: name}", "{email: name}", "{called: name, name: v}", "{name: email, email: name}"):
        with pytest.raises(GraphEtlError, match=r"P\.name is renamed to \w+ \(3 nodes\)"):
            edit(project.write(MODEL), "[name, email]", properties).load()
    assert everything(project) == before
    migrate()
    assert (project.nodes("P")[2], is_settled(project)) == ({"id": "3", "name": "c@x", "email": "Cy"}, True)


class Killed(BaseException):
    pass


def test_swaps_and_reversals_are_made_once_through_a_kill_after_every_write(project, monkeypatch):
    loaded(project, "  T: {", "  Old: {source: teams, key: title}\n  T: {")
    project.graph.rows("MATCH (p:P {id: '2'})-[r:BOSS]->() SET p.note = 'app', p:Flagged, r.note = 'app'")
    edit(project, *SWAPS, *INTEGER_ID, "  Old:", "  #", "from: {T: id}, to: {T: boss}", "from: {T: boss}, to: {T: id}")
    edit(project, "IN:", "X:", "BOSS:", "IN:", "X:", "BOSS:", "properties: [v]", "renamed_from: IN")
    edit(project, "to: {T: id}", "to: {T: id}, renamed_from: BOSS")
    monkeypatch.setenv("GRAPH_ETL_BATCH_SIZE", "1")
    monkeypatch.setenv("GRAPH_ETL_WRITERS", "1")
    allowed, left, receipts, refusals = 0, 0, 0, 0

    def write(*arguments, real=Writer._run):
        nonlocal left
        if (left := left - 1) < 0:
            raise Killed
        return real(*arguments)

    while left <= 0 and allowed < 20:
        (found,) = project.graph.rows("MATCH (w:_GraphEtlWork) RETURN count(w.done)")[0]
        left = allowed = 1 if found > receipts else allowed + 1
        receipts = found
        with monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(Writer, "_run", write)
            run("migrate", "--yes", "--drop", "Old")
            break
        with pytest.raises(GraphEtlError, match="holds an unfinished migration"):
            project.load("P")
        refusals += 1
        for command in ("plan", "export") if refusals == 10 else ():
            assert "holds an unfinished migration" in run(command, status=1).stderr
    assert refusals > 12  # One for each node and relationship, and more.
    assert (is_settled(project), migrate()) == (True, {})
    notes = (
        "MATCH (:T {id: 1})-[r:IN {note: 'app'}]->(p:T:Flagged {id: 2, note: 'app'}) REMOVE p:Flagged, p.note, r.note"
    )
    assert project.graph.run(notes).summary.counters.labels_removed == 1
    assert not project.graph.rows("MATCH (w:_GraphEtlWork) RETURN w")
    assert (project.snapshot(), schema(project)) == fresh(project)


def test_a_migration_waits_for_a_load_that_has_begun(latest_project):
    project = edit(loaded(latest_project), *NO_EMAIL)
    with open_workspace() as workspace:
        migrator = Migrator(project.graph, load_model(project.path), Options(), workspace, Progress())
        with locked(project.graph, "node/P"):
            (migration := threading.Thread(target=migrator.run)).start()
            while migration.is_alive() and "migration" not in holders(project.graph):
                migration.join(0.05)
            migration.join(1)
            assert migration.is_alive() and "email" in project.nodes("P")[0]
        migration.join()
    assert "email" not in project.nodes("P")[0]


def test_cursors_and_partitions_carry_over_and_no_source_is_read(latest_project):
    sliced = "people.csv, columns: {v: integer}, cursor: v, partition: {values: [1, 2], column: team}"
    project = loaded(latest_project, "people.csv", sliced, "[name, email]", "[name, email], labels: [Old]")
    edit(
        project,
        *P_TO_Q,
        *NAME_TO_FULL,
        "key: id, properties: [{",
        "key: {no: id}, properties: [{",
        ", labels: [Old]",
        "",
    )
    edit(
        project,
        "IN: {source: people, from: {Q: id}, to: {T: team}",
        "HAS: {source: people, from: {T: team}, to: {Q: id}",
    )
    (project.folder / "people.csv").unlink()
    migrate()
    outcomes = project.write(people=PEOPLE).load()
    assert [outcomes[name].counts["read"] for name in ("Q", "HAS", "BOSS")] == [1, 1, 1]
    ((state,),) = project.graph.rows("MATCH (s:_GraphEtl {asset: 'node/Q'}) RETURN s.state")
    assert '"partitions": ["1", "2"]' in state
    # A watermark must not hide the rows of a property that comes with the rename.
    edit(project, "{full: name}", "{called: name}, team")
    migrate()
    assert moved(project.load()["Q"]) == {"read": 3, "updated": 3}


def test_a_load_warns_of_what_is_left_over_until_it_is_removed_or_forgotten(latest_project):
    project = loaded(latest_project, "[name, email]", "[name, email], indexes: [email], labels: [{column: name}]")
    edit(project, ", indexes: [email], labels: [{column: name}]", "", *NAME_TO_FULL, *NO_EMAIL, *NO_TEAMS)
    project.write(people=PEOPLE.replace("Bob", "Bobby").replace("3,Cy,c@x,1,2,3\n", ""))
    for _ in range(2):
        left_over = [text.partition(": ")[2].partition(". `")[0] for text in project.load()["P"].warnings]
        assert left_over == [
            "P.name is renamed to full (3 nodes)",
            "P.email is dropped (3 nodes)",
            *(f"P's extra label {name} is dropped (1 node)" for name in ("Ann", "Bob", "Cy")),
            "T is dropped (2 nodes)",
            "IN from P to T is dropped (3 relationships)",
            "the index on P(email) is dropped",
        ]
    assert "T is dropped (2 nodes), and stays: `--drop T` deletes it" in run("migrate", "--yes").stderr
    assert project.nodes("P") == [{"id": str(n), "full": name} for n, name in enumerate(["Ann", "Bobby", "Cy"], 1)]
    assert (project.nodes("Ann"), schema(project)) == ([], ["P(id)!", "T(id)!"])
    assert list(model_changes()) == ["T is dropped", "IN from P to T is dropped"]
    before = project.snapshot(), schema(project)
    assert migrate("--keep") == {"forget that T is dropped": 2, "forget that IN from P to T is dropped": 3}
    assert (is_settled(project), project.snapshot(), schema(project)) == (True, *before)
    assert "no record of loading T" in refused(project, "--drop", "T", status=2)
    assert "P is still in the model" in refused(project, "--drop", "P", status=2)


def test_nothing_is_removed_that_the_model_never_wrote_or_another_still_gives(latest_project):
    project = latest_project
    project.graph.rows("CREATE INDEX FOR (p:P) ON (p.name)")
    staff = "  Staff: {source: people, key: id, properties: [name], labels: [P], where: {id: 1}}\n  T: {"
    rich = "[name, email, v], indexes: [name, v], labels: [Ours, Shared]"
    loaded(project, "[name, email]", rich, "  T: {", staff, "[v]}", "[v], scope: {origin: erp}}")
    ours = project.path.read_text()
    theirs = "nodes: {P: {source: s, key: id, properties: email, labels: Shared}}"
    project.write(f"name: other\nsources: {{s: {{csv: people.csv}}}}\n{theirs}").load()
    project.graph.rows("MATCH (p:P {id: '3'}), (t:T {id: '1'}) CREATE (p)-[:IN {origin: 'app'}]->(t), (:P:Ours {v: 0})")
    edit(project.write(ours), rich, "[]", "IN:", "ON:")
    assert migrate() == {
        "remove P.name": 2,
        "remove P.v": 3,
        "remove P's extra label Ours": 3,
        "rename IN from P to T to ON": 3,
        "drop the index on P(v)": None,
    }
    assert project.nodes("Shared") == [
        {"id": "1", "name": "Ann", "email": "a@x"},
        {"id": "2", "email": "b@x"},
        {"id": "3", "email": "c@x"},
    ]
    assert (project.nodes("Ours"), project.edges("IN"), "P(name)" in schema(project)) == (
        [{"v": 0}],
        [("3", "1")],
        True,
    )
    edit(project, *P_TO_Q, "[P]", "[Q]")
    assert "3 P nodes have a claim from the model other too" in refused(project)
    edit(project, "Q:", "P:", "  Staff:", "  #")
    assert migrate("--drop", "Staff") == {"remove Staff": 1, "drop the constraint on Staff(id)": None}
    assert (project.nodes("Staff"), project.nodes("P")[0]) == ([], {"id": "1", "email": "a@x"})
    edit(project, *P_TO_Q)
    note = "1 P node has another key or scope than this model gives, and will not be changed: v 0."
    assert note in run("migrate", "--yes", "--forget", "other").stderr
    assert (len(project.nodes("Q")), project.nodes("P")) == (3, [{"v": 0}])


REFUSALS = [
    (P_TO_Q, "CREATE (:Q {no: 9})", "1 Q node is in the graph already, so the name of Q is taken: no 9."),
    (("IN:", "ON:"), "MATCH (p:P {id: '1'}), (t:T) CREATE (p)-[:ON]->(t)", "2 ON relationships are in the graph"),
    (NAME_TO_FULL, "MATCH (p:P {id: '2'}) SET p.full = 'app'", "under the name full, which name would replace: id '2'"),
    (INTEGER_ID, "CREATE (:P {id: 'x7'})", "1 P node has a key that does not convert: id 'x7'."),
    (INTEGER_ID, "CREATE (:P {id: '01'})", "2 P nodes have the same new key as another: id '01'; id '1'."),
    (("key: id, properties: [name", "key: team, properties: [name"), "", "same new key as another: id '1'; id '2'."),
    (("key: id, properties: [name", "key: v, properties: [name"), "MATCH (p:P) SET p.v = 'app'", "under the name v"),
    (("key: id, properties: [title", "key: {id: title}, properties: [title"), "CREATE (:T {id: 'Red'})", "id 'Red'"),
    (NO_TEAMS, "MATCH (t:T) CREATE (t)-[:LIKES]->(t)", "2 relationships that this model did not write: 2 LIKES."),
    (P_TO_Q, "CREATE CONSTRAINT theirs FOR (q:Q) REQUIRE q.name IS UNIQUE", "Run DROP CONSTRAINT `theirs`"),
]


def test_what_would_lose_data_is_refused_before_the_first_write(latest_project):
    project = loaded(latest_project)
    undo = "MATCH (n) WHERE n:Q OR n.id IN ['x7', '01', 'Red'] DELETE n; MATCH ()-[r:ON|LIKES]->() DELETE r; "
    for replacements, theirs, message in REFUSALS:
        edit(project.write(MODEL), *replacements, "[v]", "[v], indexes: [v]")
        project.graph.rows(theirs or "RETURN 1")
        assert message in refused(project, *["--drop", "T"] * (replacements == NO_TEAMS))
        project.graph.execute(f"{undo}MATCH (p:P) REMOVE p.full, p.v".split(";"), {})


def test_a_key_is_converted_as_its_source_writes_it(latest_project):
    project = loaded(latest_project, people=PEOPLE.replace("\n3,", "\n003,") + "4,Di,d@x,,1,4\n")
    edit(project.write(people=PEOPLE.replace("\n3,", "\n003,")), *INTEGER_ID)
    migrate()
    assert [node["id"] for node in project.nodes("P")] == [1, 2, 3, 4]
    edit(project, *INTEGER_ID[::-1])
    migrate()
    assert ([node["id"] for node in project.nodes("P")], is_settled(project)) == (["003", "1", "2", "4"], True)


def test_a_new_key_comes_from_the_rows_and_a_node_with_none_is_shown(latest_project):
    project = loaded(latest_project, "[name, email]", "[name, team]", "  BOSS:", "  #")
    project.write(people=PEOPLE.replace("3,Cy,c@x,1,2,3\n", "2,Bo,b@y,1,2,4\n"))
    edit(project, "key: id, properties: [name, team]", "key: [email], properties: [name]", "{P: id}", "{P: email}")
    assert "1 P node has rows with several new keys, so there is no telling which is meant: id '2'" in refused(project)
    edit(project, "[email]", "[email, team]", "{P: email}", "{P: [email, team]}", "properties: [v]", "key: {n: name}")
    assert "1 P node has no row in the source, so the old key stays: id '3'." in run("migrate", "--yes").stderr
    assert project.nodes("P", "name") == [
        {"email": "a@x", "team": "1", "name": "Ann"},
        {"email": "b@x", "team": "1", "name": "Bob"},
        {"id": "3", "team": "2", "name": "Cy"},
    ]
    assert project.edges("IN", "n", key="name") == [("Ann", None, "Ann"), ("Bob", None, "Bob"), ("Cy", None, None)]
    assert [outcome.counts["created"] for outcome in project.load("P", "IN").values()] == [1, 1]
    assert schema(project) == ["P(email, team)!", "T(id)!"]
