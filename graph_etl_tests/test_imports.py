"""Importing graph-etl changes nothing for the rest of the process."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import graph_etl
from graph_etl.sources.files.csv_dialect import Dialect

# Other packages may change what they like, so they are imported first.
SCRIPT = """
import csv, importlib, json, logging, os, pkgutil, signal, socket, sys, threading, warnings

ENTRY_POINTS = ("graph_etl.__main__", "graph_etl.definitions", "graph_etl.worker")

def import_all():
    for module in pkgutil.walk_packages(importlib.import_module("graph_etl").__path__, "graph_etl."):
        if module.name not in ENTRY_POINTS:
            importlib.import_module(module.name)

def state():
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return {
        "csv": (csv.field_size_limit(), csv.list_dialects()),
        "environment": dict(os.environ),
        "warnings": list(warnings.filters),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "hooks": (sys.excepthook, sys.unraisablehook, threading.excepthook, list(sys.meta_path), list(sys.path)),
        "limits": (sys.getrecursionlimit(), sys.get_int_max_str_digits(), socket.getdefaulttimeout()),
        "threads": threading.enumerate(),
    } | {
        f"logger {logger.name}": (logger.level, logger.propagate, list(logger.handlers), list(logger.filters))
        for logger in loggers if isinstance(logger, logging.Logger)
    }

for name in json.loads(sys.stdin.read()):
    importlib.import_module(name)
before = state()
import_all()
untouched = (0, True, [], [])
print(json.dumps([name for name, value in state().items() if value != before.get(name, untouched)]))
"""


def test_importing_every_module_changes_nothing_process_wide():
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT], input=json.dumps(imported_packages()), capture_output=True, text=True
    )
    assert result.stdout.strip() == "[]", result.stderr


def imported_packages():
    """The modules of other packages that any of graph-etl's modules imports at its top."""
    files = Path(graph_etl.__file__).parent.rglob("*.py")
    found = {name for file in files for name in re.findall(r"(?m)^(?:from|import) ([\w.]+)", file.read_text())}
    return sorted(name for name in found if not name.startswith("graph_etl"))


def test_a_long_csv_field_is_read_and_the_limit_is_as_before():
    before = csv.field_size_limit(10)
    try:
        with Dialect(",", '"').records(["x" * 11]) as records:
            assert list(records) == [["x" * 11]]
        assert csv.field_size_limit() == 10
    finally:
        csv.field_size_limit(before)
