"""The content of neo4j.conf: ports, memory, and no telemetry."""

import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

HOST = "127.0.0.1"
MEBIBYTE = 2**20
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Ports(NamedTuple):
    """Where the server listens."""

    bolt: int = 7687
    http: int = 7474


def free_ports(preferred: Ports) -> Ports:
    """The preferred ports, with another in place of each that is taken. Port 0 asks for any."""
    with socket.socket() as bolt, socket.socket() as http:
        for probe, port in zip((bolt, http), preferred, strict=True):
            if not _bind(probe, port):
                probe.bind((HOST, 0))
        return Ports(bolt.getsockname()[1], http.getsockname()[1])


def _bind(probe: socket.socket, port: int) -> bool:
    if os.name == "posix" and port:
        # As the server does; else connections that are closing would count against the port.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        probe.bind((HOST, port))
    except OSError:
        return False
    return True


def memory_sizes(total_bytes: int) -> tuple[str, str]:
    """The sizes of heap and page cache, which leave most of the memory to the loader beside the server.

    >>> memory_sizes(2 * 2**30), memory_sizes(16 * 2**30), memory_sizes(256 * 2**30)
    (('512m', '256m'), ('4096m', '2048m'), ('8192m', '16384m'))
    """
    total = total_bytes // MEBIBYTE
    return f"{min(max(total // 4, 512), 8192)}m", f"{min(max(total // 8, 128), 16384)}m"


def machine_memory() -> int:
    """Bytes of memory, or the container's limit where that is less."""
    sizes = [psutil.virtual_memory().total]
    for limit in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(limit).read_text()))
    return min(sizes)


def addresses(ports: Ports) -> dict[str, str]:
    """The settings that keep the server on loopback, which callers may not change."""
    return {
        "server.default_listen_address": HOST,
        "server.default_advertised_address": HOST,
        "server.bolt.listen_address": f"{HOST}:{ports.bolt}",
        "server.bolt.advertised_address": f"{HOST}:{ports.bolt}",
        "server.http.listen_address": f"{HOST}:{ports.http}",
        "server.http.advertised_address": f"{HOST}:{ports.http}",
    }


def conf_text(version: str, ports: Ports, page_cache: str, settings: Mapping[str, str]) -> str:
    """The whole of neo4j.conf."""
    ours = {
        "server.bolt.enabled": "true",
        "server.http.enabled": "true",
        "server.memory.pagecache.size": page_cache,
        # Without this setting LOAD CSV reads any file of the user's.
        "server.directories.import": "import",
        "dbms.usage_report.enabled": "false",
        "client.allow_telemetry": "false",
        # An empty database would take 500 MB, and Community has no use for old logs.
        "db.tx_log.preallocate": "false",
        "db.tx_log.rotation.retention_policy": "keep_none",
        # Stopping would take ten seconds.
        "internal.dbms.bolt.netty_server_shutdown_quiet_period": "0",
    }
    if not version.startswith("5."):
        # Discovery broadcasts on the local network. 5.26 knows neither setting and would refuse to start.
        ours |= {"dbms.fleet_manager.enabled": "false", "server.fleet_discovery.enabled": "false"}
    merged = {**ours, **settings, **addresses(ports)}
    lines = [f"{name}={value}".replace("\\", "\\\\") for name, value in merged.items()]
    return "\n".join(["# graph-etl writes this file at every start.", *lines, ""])
