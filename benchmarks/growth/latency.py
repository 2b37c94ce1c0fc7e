"""A load through a proxy on loopback that delays every byte."""

import socket
import socketserver
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from threading import Thread
from urllib.parse import urlsplit

from benchmarks import contestants
from benchmarks.contestants import PRODUCT
from benchmarks.dataset import Dataset
from benchmarks.growth.study import Finding, Study, case
from benchmarks.race import start_empty

_ROUND_TRIP = 0.020


def _relay(source: socket.socket, target: socket.socket) -> None:
    """Reading goes on while earlier bytes wait, so this adds latency without capping bandwidth."""
    queue: SimpleQueue[tuple[float, bytes]] = SimpleQueue()

    def receive() -> None:
        with suppress(OSError):
            while data := source.recv(1 << 18):
                queue.put((time.monotonic() + _ROUND_TRIP / 2, data))
        queue.put((0, b""))

    Thread(target=receive, daemon=True).start()
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for due, data in iter(queue.get, (0, b"")):
            time.sleep(max(0, due - time.monotonic()))
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


@contextmanager
def delayed(uri: str) -> Iterator[str]:
    """A URI that reaches the same server, later. It is `bolt:`, since routing would go round the proxy."""
    address = urlsplit(uri)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection((address.hostname, address.port)) as server:
                Thread(target=_relay, args=(self.request, server), daemon=True).start()
                _relay(server, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"bolt://127.0.0.1:{proxy.server_address[1]}"
        finally:
            proxy.shutdown()


@case(1_000_000)
def latency(study: Study, dataset: Dataset) -> Iterator[Finding]:
    """A first load with 20 ms of round trip against one with none."""
    near = study.timing("first", dataset).seconds
    start_empty(study.arena, PRODUCT, dataset)
    env = study.arena.environment(dataset)
    with delayed(env["NEO4J_URI"]) as uri:
        far = contestants.load(dataset.model, env | {"NEO4J_URI": uri}).seconds
    study.arena.check(dataset)
    measure = f"% of throughput lost to 20 ms of round trip at {dataset.size:,}"
    yield Finding(measure, f"{far:.2f} s against {near:.2f} s", 100 * (1 - near / far), 25)
