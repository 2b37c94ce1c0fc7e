"""`graph-etl dev`."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import click

from graph_etl.cli import shared
from graph_etl.errors import UsageError


@click.command()
@shared.model_argument
@shared.data_option
@click.option(
    "--port", type=click.IntRange(1, 65535), default=3000, show_default=True, help="Where the UI listens, on loopback."
)
def dev(model: Path, data: str | None, port: int) -> None:
    """Open the model in the Dagster UI, with its daemon."""
    _check_free(port)

    from graph_etl.model.data_url import data_place
    from graph_etl.model.parse import load_model
    from graph_etl.runs.instance import CODE_LOCATION, dev_home
    from graph_etl.settings import home, log, neo4j_settings

    load_model(model, data)
    neo4j_settings()  # Starts the local Neo4j here, where a first download can show its progress.
    environment = os.environ | {
        "DAGSTER_HOME": str(dev_home()),
        "GRAPH_ETL_HOME": str(home()),
        "GRAPH_ETL_MODEL": str(model.resolve()),
        "GRAPH_ETL_DATA": str(data_place(data)) if data else "",
    }
    log.info(f"The Dagster UI is starting at http://127.0.0.1:{port}. Ctrl-C stops it.")
    # Dagster would inherit an ignored SIGINT, as under `&`, and then ignore SIGTERM too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    quiet = ["-W", "ignore:Function `dev_command` is superseded"]
    command = ["-m", "dagster", "dev", "--module-name", CODE_LOCATION, "--port", str(port)]
    arguments = [sys.executable, *quiet, *command]
    if sys.platform == "win32":  # There, exec splits arguments at spaces and leaves the new process without Ctrl-C.
        sys.exit(subprocess.call(arguments, env=environment))
    os.execve(sys.executable, arguments, environment)


def _check_free(port: int) -> None:
    """On a taken port, Dagster says that it serves and keeps running."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise UsageError(f"The UI cannot listen on port {port}: {cause}. Choose another with --port.") from None
