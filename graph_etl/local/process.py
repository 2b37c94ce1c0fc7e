"""The server's process: launch it, wait for it, recognize it, end it."""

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
from graph_etl.local.java import environment, home_argument

# Recovery after a crash in a large load takes minutes, and so may the last checkpoint.
START_SECONDS = 600
STOP_SECONDS = 120
# A process inherits an ignored SIGTERM, as Dagster leaves it in a background job, and Java would keep ignoring it.
_STOPPABLE = "import os, signal as s, sys; s.signal(s.SIGTERM, s.SIG_DFL); os.execv(sys.argv[1], sys.argv[1:])"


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
    """Whether this pid is the home's server, and not a later process that got its number."""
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
