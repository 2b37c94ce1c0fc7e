"""Every peer's version and settings. They were swept on two cores; workers grow with the machine."""

import os
from dataclasses import dataclass, field

from benchmarks.shapes import Entity

CORES = os.cpu_count() or 2

Settings = dict[str, int]


@dataclass(frozen=True)
class Peer:
    """A program in `benchmarks.peers`, what it needs installed, and its settings."""

    program: str
    packages: tuple[str, ...]
    nodes: Settings
    relationships: Settings
    # Where a label or type does better with something else.
    exceptions: dict[str, Settings] = field(default_factory=dict)
    # Where relationships that exist already do.
    reloading: Settings = field(default_factory=dict)

    def settings(self, entity: Entity, reload: bool = False) -> Settings:
        usual = self.nodes if entity.is_node else self.relationships | (self.reloading if reload else {})
        return usual | self.exceptions.get(entity.name, {})


_SERIAL = {"workers": 1}
_WIDE = {"Item": {"batch": 1_000, "piece": 50_000}}  # Peers that stream a file have no use for `piece`.

COMMON_PACKAGES = ("neo4j-rust-ext==6.4.1.0", "pyarrow", "psycopg[binary]")

PEERS = {
    "neo4j-etl-lib": Peer(
        "with_etl_lib",
        ("neo4j-etl-lib==0.5.1",),
        nodes={"batch": 5_000, "workers": 2 * CORES},
        relationships={"batch": 10_000, "workers": CORES},
        exceptions=_WIDE,
    ),
    "pyneoinstance": Peer(
        "with_pyneoinstance",
        ("pyneoinstance==4.0.4",),
        nodes={"batch": 10_000, "workers": CORES},
        # Its threads plan no locks, so on most shapes they lose more to deadlocks than they gain.
        relationships={"batch": 10_000} | _SERIAL,
        exceptions={"Item": _WIDE["Item"] | {"workers": 2 * CORES}, "RATED": {"workers": CORES}},
    ),
    "graphio": Peer("with_graphio", ("graphio==0.23",), {"batch": 10_000}, {"batch": 10_000}, _WIDE),
    "load-csv": Peer(
        "with_load_csv",
        (),
        nodes={"batch": 5_000, "workers": 2 * CORES},
        relationships={"batch": 200, "workers": CORES + 1, "disjoint": True, "serial_batch": 5_000},
        # Nearly every two batches of these types share a node, so scheduling them only costs time.
        exceptions=_WIDE | dict.fromkeys(("BELONGS_TO", "PLACED", "CONTAINS", "RATED", "PAID_TO"), _SERIAL),
        reloading=_SERIAL,
    ),
    "neo4j-admin": Peer("with_admin", (), {}, {}),
    # With `bulkImport` it runs out of heap on wide nodes. They have one label, so one file is the same work.
    "apoc": Peer("with_apoc", (), {"batch": 20_000, "bulk": True}, {}, {"Item": {"bulk": False}}),
    "to_df": Peer("with_to_df", ("pandas",), {"batch": -1}, {"batch": -1}),
}

# No build of APOC for the 2026 line is published to Maven. These are its jars that the server lacks.
APOC_JARS = (
    "org.neo4j.procedure:apoc-core:5.26.19",
    "org.neo4j.procedure:apoc-common:5.26.19",
    "com.opencsv:opencsv:5.7.1",
    "org.roaringbitmap:RoaringBitmap:0.7.17",
    "com.jayway.jsonpath:json-path:2.9.0",
    "net.minidev:json-smart:2.5.0",
    "net.minidev:accessors-smart:2.5.0",
    "org.hdrhistogram:HdrHistogram:2.1.9",
    "com.fasterxml.woodstox:woodstox-core:6.5.1",
    "org.codehaus.woodstox:stax2-api:4.2.1",
    "org.apache.commons:commons-collections4:4.4",
    "commons-beanutils:commons-beanutils:1.9.4",
    "org.apache.hadoop.thirdparty:hadoop-shaded-guava:1.1.1",
)
