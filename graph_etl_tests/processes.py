"""Whole processes that a test starts, watches and ends."""

import os
import subprocess
import time
import uuid
from contextlib import contextmanager, suppress

import psutil

WAIT_SECONDS = 120


def wait_for(condition, seconds=WAIT_SECONDS):
    """The first true value of a function."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return value


class Family(subprocess.Popen):
    """A process in a group of its own, as a shell starts one. Its descendants inherit a mark."""

    def __init__(self, command, log, variables, **options):
        self.log, self._mark = log, uuid.uuid4().hex
        environment = os.environ | {name: str(value) for name, value in variables.items()} | {"FAMILY": self._mark}
        with log.open("w") as output:
            super().__init__(command, env=environment, stdout=output, stderr=output, start_new_session=True, **options)

    @property
    def said(self):
        return self.log.read_text()

    def members(self):
        """Those that live, also if they have lost their parent or left the group."""
        processes = psutil.process_iter(["environ"])
        return [each for each in processes if (each.info["environ"] or {}).get("FAMILY") == self._mark]

    def kill_all(self):
        for member in self.members():
            with suppress(psutil.NoSuchProcess):
                member.kill()
        self.wait()


@contextmanager
def started(command, log, variables=None, **options):
    """A `Family` that does not outlive the test."""
    family = Family(command, log, variables or {}, **options)
    try:
        yield family
    finally:
        family.kill_all()
        print(f"--- {log.name}\n{family.said[-6000:]}")
