"""How far an asset has come, for progress bars and logs."""

import threading
from collections.abc import Callable, Mapping
from typing import NamedTuple


class Step(NamedTuple):
    """A phase of one asset, the rows done and to do, and the server's counters so far."""

    phase: str
    done: int
    total: int | None
    counters: Mapping[str, int]


Listener = Callable[[Step], None]


class Progress:
    """Tells a listener of each advance. Any thread may report one."""

    def __init__(self, listener: Listener | None = None) -> None:
        self.listener = listener
        self._step = Step("", 0, None, {})
        self._lock = threading.Lock()

    def start(self, phase: str, total: int | None = None, counters: Mapping[str, int] | None = None) -> None:
        """Begin a phase. `counters` may go on changing."""
        self._step = Step(phase, 0, total, {} if counters is None else counters)
        self.advance(0)

    def advance(self, rows: int) -> None:
        """Note that more rows are done."""
        with self._lock:
            self._step = self._step._replace(done=self._step.done + rows)
            if self.listener:
                self.listener(self._step._replace(counters=dict(self._step.counters)))
