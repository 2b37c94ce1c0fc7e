"""The command lines and environment that run Neo4j's server and its admin tool."""

import os
from pathlib import Path

from graph_etl.errors import GraphEtlError
from graph_etl.local.jars import library
from graph_etl.local.programs import install

JAVA = ["openjdk=21"]
ADMIN_CLASS = "org.neo4j.cli.AdminTool"
OPENED = ("java.nio", "java.io", "sun.nio.ch", "java.util.concurrent")
FLAGS = (
    # A load wants throughput, not the short pauses of G1, which Neo4j's distribution uses.
    "-XX:+UseParallelGC",
    # The rest are as in that distribution.
    "-XX:+UnlockExperimentalVMOptions",
    "-XX:+TrustFinalNonStaticFields",
    "-XX:+DisableExplicitGC",
    "-XX:-OmitStackTraceInFastThrow",
    "-Djdk.nio.maxCachedBufferSize=1024",
    "-Dio.netty.tryReflectionSetAccessible=true",
    "-Dlog4j2.disable.jmx=true",
    "-Dfile.encoding=UTF-8",
    "--enable-native-access=ALL-UNNAMED",
    *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED),
)


def java_command(home: Path, version: str, heap: str) -> list[str]:
    """Java with its flags and class path, downloaded if need be. A main class comes next."""
    prefix = install(JAVA)
    java = prefix / ("Library/lib/jvm/bin/java.exe" if os.name == "nt" else "lib/jvm/bin/java")
    if not java.exists():
        raise GraphEtlError(f"{java} is gone from the cache. Delete {prefix} to have it installed again.")
    class_path = os.pathsep.join(str(folder / "*") for folder in (library(version), home / "plugins"))
    return [str(java), f"-Xmx{heap}", *FLAGS, "-cp", class_path]


def server_command(home: Path, version: str, heap: str, more_flags: list[str]) -> list[str]:
    """The whole command line of the server."""
    main = "CommunityEntryPoint" if version.startswith("5.") else "Neo4jCommunity"
    arguments = [home_argument(home), f"--config-dir={home / 'conf'}", "--console-mode"]
    flags = [f"-Xms{heap}", *more_flags]
    return [*java_command(home, version, heap), *flags, f"org.neo4j.server.{main}", *arguments]


def home_argument(home: Path) -> str:
    """The argument by which a home's server is told from every other process."""
    return f"--home-dir={home}"


def environment(home: Path) -> dict[str, str]:
    """Ours, without the variables that belong to some other Neo4j."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("NEO4J_")}
    return kept | {"NEO4J_HOME": str(home), "NEO4J_CONF": str(home / "conf")}
