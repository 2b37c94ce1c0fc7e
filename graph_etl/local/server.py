"""One local Neo4j, kept in a folder of its own."""

import json
import os
import secrets
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

from graph_etl.errors import GraphEtlError, UsageError, nearest
from graph_etl.local import config, process
from graph_etl.local.cache import locked
from graph_etl.local.config import HOST, Ports
from graph_etl.local.jars import VERSIONS

DEFAULT_VERSION = "2026.08.1"
USERNAME = "neo4j"
PASSWORD_SECONDS = 300


@dataclass(frozen=True)
class Running:
    """How to reach a server that takes queries."""

    uri: str
    username: str
    password_file: Path
    browser: str
    pid: int

    @property
    def password(self) -> str:
        """The password, read from its file at each use so that it is in no repr or log."""
        return _read_password(self.password_file)


class LocalNeo4j:
    """A Neo4j Community server in ``home``. Version, sizes (``"4g"``) and settings apply at launch."""

    def __init__(
        self,
        home: Path,
        version: str = DEFAULT_VERSION,
        heap: str | None = None,
        page_cache: str | None = None,
        settings: Mapping[str, str] = {},
    ) -> None:
        if version not in VERSIONS:
            raise UsageError(f"The local Neo4j has no version {version!r}. {nearest(version, VERSIONS)}")
        if fixed := sorted(settings.keys() & config.addresses(Ports()).keys()):
            raise UsageError(
                f"The local Neo4j chooses {', '.join(fixed)} itself. "
                "For another address, run a Neo4j of your own and set NEO4J_URI."
            )
        default_heap, default_page_cache = config.memory_sizes(config.machine_memory())
        self.home = home.resolve()
        self.version = version
        self.heap = heap or default_heap
        self.page_cache = page_cache or default_page_cache
        self.settings = dict(settings)
        self.password_file = self.home / "password"
        self._record = self.home / "server.json"

    def status(self) -> Running | None:
        """The running server, or None. One that is still starting does not count."""
        pid, ports = self._read_record()
        return self._running(pid, ports) if pid is not None and process.is_server(pid, self.home) else None

    def start(self) -> Running:
        """The running server, after downloading and launching it if need be."""
        if running := self.status():
            return running
        with self._lock():
            return self.status() or self._launch()

    def stop(self) -> None:
        """Stop the server if it runs. Its data stays."""
        with self._lock():
            self._stop()

    def reset(self) -> None:
        """Stop the server and delete its databases. The password, ports and plugins stay."""
        with self._lock():
            self._stop()
            with suppress(FileNotFoundError):
                shutil.rmtree(self.home / "data")

    def admin(self, *args: str | Path) -> str:
        """Run neo4j-admin on this home and give its output. Most of its commands need the server stopped."""
        with self._lock():
            if not self.status():
                self._configure(self._read_record()[1])
            return self._run_admin([process.ADMIN_CLASS, *map(str, args)])

    def _lock(self) -> AbstractContextManager[None]:
        return locked(self.home, mode=0o700)

    def _running(self, pid: int, ports: Ports) -> Running:
        browser = f"http://{HOST}:{ports.http}/browser/"
        return Running(f"bolt://{HOST}:{ports.bolt}", USERNAME, self.password_file, browser, pid)

    def _stop(self) -> None:
        # First, so that nobody is handed a server that is going down.
        self._write_record(None, self._read_record()[1])
        process.end_servers(self.home)

    def _launch(self) -> Running:
        # A start that was killed halfway may have left its server behind.
        self._stop()
        # Neo4j leaves this setting to whoever launches it.
        flags = self.settings.get("server.jvm.additional", "").split()
        command = process.server_command(self.home, self.version, self.heap, flags)
        preferred = self._read_record()[1]
        self._configure(preferred)
        self._set_password()
        try:
            return self._launch_on(config.free_ports(preferred), command)
        except process.PortTaken:
            return self._launch_on(config.free_ports(Ports(0, 0)), command)

    def _launch_on(self, ports: Ports, command: list[str]) -> Running:
        self._configure(ports)
        pid = process.launch(command, self.home)
        self._write_record(pid, ports)
        return self._running(pid, ports)

    def _configure(self, ports: Ports) -> None:
        for name in ("conf", "import", "logs", "plugins"):
            (self.home / name).mkdir(exist_ok=True)
        text = config.conf_text(self.version, ports, self.page_cache, self.settings)
        (self.home / "conf" / "neo4j.conf").write_text(text, encoding="utf-8")

    def _set_password(self) -> None:
        if (self.home / "data" / "databases" / "system").exists():
            _read_password(self.password_file)  # Fails if the password is lost.
            return
        if not self.password_file.exists():
            _write_private(self.password_file, secrets.token_hex(16))
        password = _read_password(self.password_file)
        # Java reads these arguments from the file, so `ps` never shows the password.
        arguments = self.home / "password.args"
        quoted = json.dumps(password, ensure_ascii=False)
        _write_private(arguments, f"{process.ADMIN_CLASS} dbms set-initial-password -- {quoted}")
        try:
            self._run_admin(["-XX:TieredStopAtLevel=1", f"@{arguments}"], PASSWORD_SECONDS)
        finally:
            arguments.unlink()

    def _run_admin(self, arguments: list[str], seconds: int | None = None) -> str:
        try:
            done = subprocess.run(
                [*process.java_command(self.home, self.version, self.heap), *arguments],
                env=process.environment(self.home),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                timeout=seconds,
            )
        except subprocess.TimeoutExpired:
            raise GraphEtlError(f"{self.home}: neo4j-admin took over {seconds} seconds. Try again.") from None
        if done.returncode:
            raise GraphEtlError(f"{self.home}: neo4j-admin failed: {process.cause(done.stdout)}")
        return done.stdout

    def _read_record(self) -> tuple[int | None, Ports]:
        try:
            record = json.loads(self._record.read_bytes())
            return record["pid"], Ports(record["bolt"], record["http"])
        except OSError, ValueError, KeyError, TypeError:
            return None, Ports()

    def _write_record(self, pid: int | None, ports: Ports) -> None:
        _write_private(self._record, json.dumps({"pid": pid, **ports._asdict()}))


def _write_private(path: Path, text: str) -> None:
    """Write a file atomically, readable only by its owner."""
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(text.encode())
    draft.replace(path)


def _read_password(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8").strip()
    except FileNotFoundError:
        raise GraphEtlError(
            f"{path}: the local Neo4j's password file is gone. "
            "Put it back, or start afresh with `graph-etl neo4j reset`, which deletes the graph."
        ) from None
