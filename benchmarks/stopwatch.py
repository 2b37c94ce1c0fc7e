"""Run a command and write its seconds and peak MiB to a file: `stopwatch.py FILE COMMAND...`.

A child's peak memory starts from its parent's, so the harness, which is large, measures through this script.
"""

import os
import sys
import time

if __name__ == "__main__":
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
    seconds = time.perf_counter() - started
    mebibytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    with open(sys.argv[1], "w") as file:  # noqa: PTH123
        file.write(f"{seconds} {mebibytes}")
    sys.exit(os.waitstatus_to_exitcode(status))
