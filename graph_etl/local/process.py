"""Neo4j's Java processes: their command lines and environment, and how the server is started, found and stopped."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from threading import Thread

import psutil

from graph_etl.errors import GraphEtlError
from graph_etl.local.jars import library
from graph_etl.local.programs import install

# Recovery after a crash in a large load takes minutes, and so may the last checkpoint.
START_SECONDS = 600
STOP_SECONDS = 120
# A process inherits an ignored SIGTERM, as Dagster leaves it in a background job, and Java would keep ignoring it.
_STOPPABLE = "import os, signal as s, sys; s.signal(s.SIGTERM, s.SIG_DFL); os.execv(sys.argv[1], sys.argv[1:])"
_NO_CONSOLE = 0x08000000  # CREATE_NO_WINDOW. Windows has no sessions, and ends all processes of a closed console.
JAVA = ["openjdk=25"]
ADMIN_CLASS = "org.neo4j.cli.AdminTool"
OPENED = ("java.nio", "java.io", "sun.nio.ch", "java.util.concurrent")
FLAGS = (
    # A load wants throughput, not the short pauses of G1, which Neo4j's distribution uses.
    "-XX:+UseParallelGC",
    # Else Java's warnings about Neo4j's libraries would stand among the causes of a failure.
    "--sun-misc-unsafe-memory-access=allow",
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
    """The command-line argument that identifies a home's server among all processes."""
    return f"--home-dir={home}"


def environment(home: Path) -> dict[str, str]:
    """The environment for Neo4j: this process's, without the NEO4J_ variables that describe another server."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NEO4J_")}
    return inherited | {"NEO4J_HOME": str(home), "NEO4J_CONF": str(home / "conf")}


class PortTaken(GraphEtlError):
    """Another program took a port between our choosing it and the server's binding it."""


def launch(command: list[str], home: Path) -> int:
    """Start a server that outlives this process, and give its pid once it takes queries."""
    log = home / "logs" / "console.log"
    with log.open("wb") as output:
        server = subprocess.Popen(
            [sys.executable, "-ISc", _STOPPABLE, *command] if os.name == "posix" else command,
            cwd=home,
            env=environment(home),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            creationflags=_NO_CONSOLE if os.name == "nt" else 0,
        )
    try:
        _wait_until_started(server, log)
    except BaseException:
        server.kill()
        server.wait()
        raise
    # Else a stopped server would stay a zombie for as long as this process lives.
    Thread(target=server.wait, daemon=True).start()
    return server.pid


def _wait_until_started(server: subprocess.Popen[bytes], log: Path) -> None:
    # The log is asked rather than the port, where some other server might answer.
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        ended = server.poll() is not None
        text = log.read_text(encoding="utf-8", errors="replace")
        if ended:
            failure = PortTaken if "already in use" in text else GraphEtlError
            raise failure(
                f"The local Neo4j did not start: {cause(text) or f'exit status {server.returncode}'}\n"
                f"Mend that and start it again. The whole log is {log}."
            )
        if " Started." in text:
            return
        time.sleep(0.05)
    raise GraphEtlError(
        f"The local Neo4j did not start in {START_SECONDS} seconds and was ended. "
        f"See {log.with_name('debug.log')}; `graph-etl neo4j reset` discards a damaged database."
    )


def cause(output: str) -> str:
    """The lines of Java's output that say what went wrong, without stack frames or a usage page."""
    output = re.split(r"(?im)^usage\b", output)[0] or output
    lines = [line for line in output.splitlines() if line.strip() and not line.startswith("\t")]
    lines = [line for line in lines if " INFO " not in line]
    roots = [line.removeprefix("Caused by: ") for line in lines if line.startswith("Caused by: ")]
    return "\n".join(roots[-2:] or lines[-8:])


def is_server(pid: int, home: Path) -> bool:
    """Whether a pid belongs to the home's server, and has not been reused by a later process."""
    try:
        return home_argument(home) in psutil.Process(pid).cmdline()
    except psutil.Error:
        return False


def end_servers(home: Path) -> None:
    """Stop the home's server, even one whose record was lost or never written."""
    for pid in psutil.pids():
        if is_server(pid, home):
            with suppress(psutil.NoSuchProcess):
                _end(psutil.Process(pid))


def _end(server: psutil.Process) -> None:
    for send, seconds in ((server.terminate, STOP_SECONDS), (server.kill, 10)):
        try:
            send()
        except psutil.AccessDenied:
            break
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            # In a container with no init, nobody collects a detached process that has ended.
            if not server.is_running() or server.status() == psutil.STATUS_ZOMBIE:
                return
            time.sleep(0.05)
    raise GraphEtlError(f"The local Neo4j (process {server.pid}) could not be stopped. End it as its owner.")
