"""Modules that are named in strings, which no linter follows. `assets/test_event_log.py` covers the event log's."""

from pathlib import Path

import click

import graph_etl
from graph_etl import cli


def test_every_export_of_the_package_resolves():
    assert [getattr(graph_etl, name).__name__ for name in graph_etl.__all__] == graph_etl.__all__
    assert set(graph_etl.__all__) <= set(dir(graph_etl))


def test_every_command_module_is_listed_and_resolves():
    modules = {path.stem for path in Path(cli.__file__).parent.glob("*.py")} - {"__init__", "shared", "summary"}
    assert {cli.main.get_command(click.Context(cli.main), name).name for name in cli.COMMANDS} == modules
