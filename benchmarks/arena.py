"""The server that all contestants meet, and getting it into the state that a work starts from."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Self

import psutil
from jgo.maven import MavenContext
from neo4j import Driver, GraphDatabase

from benchmarks import WORK, checksum, contestants, cypher
from benchmarks.dataset import Dataset
from benchmarks.postgres import DATABASE_URL, Postgres
from benchmarks.process import Failure, Timing
from benchmarks.settings import APOC_JARS
from benchmarks.shapes import Entity
from benchmarks.warmup import warm_up
from graph_etl.local.server import LocalNeo4j

LATEST, LTS = "2026.08.1", "5.26.30"
_PAGE_CACHE = "3g"
# Community cannot drop a database. Past this much work, deleting takes longer than a new store and a warm-up.
_MOST_TO_DELETE = 3_000_000
_RELATIONSHIP_COST = 3
_IDLE_PERCENT, _POLL_SECONDS, _MOST_POLLS = 15, 0.5, 60


class Arena:
    """A Neo4j that starts when it is first needed and stops with the `with` block."""

    def __init__(self, version: str, heap: str) -> None:
        self.version, self.heap = version, heap
        self.has_apoc = version == LTS
        self.holds: Dataset | None = None  # set only while the graph is known to equal it
        self.rehearsed: set[tuple[str, str]] = set()  # the contestants and shapes that this JVM has met
        settings = {"server.directories.import": str(WORK)}
        if self.has_apoc:
            settings["dbms.security.procedures.unrestricted"] = "apoc.*"
        self._server = LocalNeo4j(WORK / f"neo4j-{version}", version, heap, _PAGE_CACHE, settings)
        self.description = {"neo4j": version, "heap": heap, "home": str(self._server.home)}
        self._driver: Driver | None = None
        self._warm = False
        self._stack = ExitStack()
        self.postgres = Postgres(self._stack)

    def __enter__(self) -> Self:
        self._stack.callback(self.stop)
        WORK.mkdir(exist_ok=True)
        if self.has_apoc:
            self._install_apoc()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def driver(self) -> Driver:
        if not self._driver:
            running = self._server.start()
            self._driver = GraphDatabase.driver(
                running.uri,
                auth=(running.username, running.password),
                notifications_min_severity="OFF",
                telemetry_disabled=True,
            )
        return self._driver

    def stop(self) -> None:
        """Stop the server and delete its graph."""
        if self._driver:
            self._driver.close()
        self._driver, self.holds, self._warm = None, None, False
        self.rehearsed.clear()
        self._server.reset()

    def environment(self, dataset: Dataset | None = None) -> dict[str, str]:
        """The variables that lead a contestant to the server, and to the dataset, which is made ready."""
        running = self._server.start()
        variables = {"URI": running.uri, "USERNAME": running.username, "PASSWORD": running.password}
        env = {f"NEO4J_{name}": value for name, value in variables.items()} | {"NEO4J_DATABASE": "neo4j"}
        return env | self._source(dataset) if dataset else env

    def settle(self) -> None:
        """Wait until the server has done compiling and tidying, which would take a core from the next contestant."""
        process = psutil.Process(self._server.start().pid)
        for _ in range(_MOST_POLLS):
            if process.cpu_percent(_POLL_SECONDS) < _IDLE_PERCENT:
                return

    def empty(self) -> None:
        """Leave a warm server with no graph, no constraint and no cached plan."""
        self.holds = None
        if not self._warm or self._deleting_work() > _MOST_TO_DELETE:
            self.stop()
            self._warm_up()
        self._delete("")
        for (name,) in self.driver.execute_query("SHOW CONSTRAINTS YIELD name").records:
            self._run(f"DROP CONSTRAINT `{name}`")
        self._run("CALL db.clearQueryCaches()")

    def fill(self, dataset: Dataset) -> Dataset:
        """Leave a warm server that holds either variant of the dataset, and say which."""
        if self.holds not in (dataset, dataset.other):
            self.import_offline(dataset)
        if not self._warm:
            for node in dataset.shape.nodes:
                self._run(cypher.constraint(node))
            self._warm_up()
        return self.holds or dataset

    def import_offline(self, dataset: Dataset) -> Timing:
        """Replace the graph through neo4j-admin, which leaves the server cold."""
        self.stop()
        entities, env = dataset.shape.entities, self._source(dataset)
        timing = contestants.run_peer(contestants.ADMIN, dataset, entities, env, self.description)
        self.check(dataset)
        return timing

    def check(self, dataset: Dataset, entities: Sequence[Entity] | None = None) -> None:
        """Fail unless the graph holds just these of the dataset's entities, by default all."""
        self.holds = None
        loaded = entities or dataset.shape.entities
        sums = dataset.prepare()
        for entity in dataset.shape.entities:
            expected = sums[entity.name] if entity in loaded else [0, 0]
            if (found := checksum.of_graph(entity, self.driver)) != expected:
                raise Failure(f"{entity.name} has count and checksum {found}, not {expected}")
        if len(loaded) == len(sums):
            self.holds = dataset

    def _source(self, dataset: Dataset) -> dict[str, str]:
        dataset.prepare()
        return {DATABASE_URL: self.postgres.url(dataset)} if dataset.shape.in_postgres else {}

    def _run(self, query: str) -> None:
        with self.driver.session() as session:
            session.run(query).consume()

    def _warm_up(self) -> None:
        warm_up(self.driver, self.version)
        self._delete(":Warm")
        self._run("DROP CONSTRAINT warm")
        self._warm = True

    def _delete(self, label: str) -> None:
        for pattern in (f"({label})-[e]->()", f"(e{label})"):
            self._run(f"MATCH {pattern} CALL (e) {{ DELETE e }} IN TRANSACTIONS OF 10000 ROWS")

    def _deleting_work(self) -> int:
        query = "RETURN COUNT { () } + $cost * COUNT { ()-->() }"
        return self.driver.execute_query(query, cost=_RELATIONSHIP_COST).records[0][0]

    def _install_apoc(self) -> None:
        plugins, conf = self._server.home / "plugins", self._server.home / "conf"
        self._server.stop()  # which makes the home, with the permissions that it wants
        for directory in (plugins, conf):
            directory.mkdir(exist_ok=True)
        (conf / "apoc.conf").write_text("apoc.export.file.enabled=true\n")
        maven = MavenContext(repo_cache=WORK / "maven")
        for group, name, version in (jar.split(":") for jar in APOC_JARS):
            shutil.copy(maven.project(group, name).at_version(version).artifact().resolve(), plugins)
