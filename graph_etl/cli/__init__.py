"""The `graph-etl` command. Each subcommand is in the module of the same name, which is imported only when needed."""

import atexit
import errno
import gc
import io
import logging
import os
import signal
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.safe_names import printable
from graph_etl.settings import log, log_level, read_dotenv

COMMANDS = [
    "init",
    "validate",
    "plan",
    "load",
    "migrate",
    "dev",
    "export",
    "restore",
    "bulk",
    "schema",
    "runs",
    "neo4j",
]
INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"graph_etl.cli.{cmd_name}"), cmd_name) if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except GraphEtlError as error:
            log.error(str(error))
            ctx.exit(error.exit_status)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            place = error.filename or "The disk of GRAPH_ETL_HOME, TMPDIR or the output"
            log.error(f"{place} cannot be written: {error.strerror}. Make room, and run the command again.")
            ctx.exit(GraphEtlError.exit_status)
        except KeyboardInterrupt as interrupt:
            state = str(interrupt) or "What was written so far is sound; run the command again to finish."
            log.error(f"Interrupted. {state}")
            ctx.exit(INTERRUPTED)


class _Terminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar swaps the stream to keep itself below the text.
        print(printable(record.getMessage()), file=sys.stderr)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="graph-etl")
def main() -> None:
    """Tables into Neo4j and back out, as Dagster assets."""
    # Imports make many objects and no garbage. Collecting during imports took a tenth of a small load.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    read_dotenv()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows has a code page that lacks most letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # SIGTERM cleans up as Ctrl-C does.
    _start_logging()


def _start_logging() -> None:
    log.handlers = [terminal := _Terminal()]
    log.propagate = False
    level = log_level()
    log.setLevel(level or logging.DEBUG)
    terminal.setLevel(level or logging.INFO)
    if path := os.environ.get("LOG_FILE"):
        try:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            log.addHandler(file := logging.FileHandler(path, encoding="utf-8"))
        except OSError as error:
            raise UsageError(f"LOG_FILE {path} cannot be written: {error.strerror}.") from None
        file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    notices = logging.getLogger("neo4j.notifications")  # The server sends none unless the driver's options ask.
    notices.handlers = list(log.handlers)
    notices.setLevel(log.level)
