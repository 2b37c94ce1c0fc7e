"""A loopback relay to a test's own Neo4j, which can cut a connection at a chosen moment."""

import socket
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


@contextmanager
def relay(uri, cuts):
    """Give a URI. `cuts(sent)` sees what a client sent; if it says so, the server's answer never arrives."""
    target = urlsplit(uri)

    def serve(client):
        with client, socket.create_connection((target.hostname, target.port)) as server, suppress(OSError):
            doomed = threading.Event()
            threading.Thread(target=answer, args=(server, client, doomed), daemon=True).start()
            with suppress(OSError):
                while data := client.recv(2**20):
                    if cuts(data):
                        doomed.set()
                    server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)  # Closing alone leaves it open while the other thread reads.

    def answer(server, client, doomed):
        with suppress(OSError):
            while data := server.recv(2**20):
                if not doomed.is_set():
                    client.sendall(data)
                elif b"bookmark" in data:  # The server says this once it has committed.
                    break
        with suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)

    def accept(listener):
        with suppress(OSError):
            while True:
                threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, args=(listener,), daemon=True).start()
        yield f"bolt://127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)
