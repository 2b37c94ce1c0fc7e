"""`graph-etl schema`: a picture of the model, or of the database."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from graph_etl.cli import shared
from graph_etl.errors import GraphEtlError, UsageError
from graph_etl.settings import log, neo4j_settings

if TYPE_CHECKING:
    from graph_etl.pictures.shape import Shape

_FORMATS = {".txt": "text", ".mmd": "mermaid", ".svg": "svg", ".html": "html"}


@click.command()
@shared.model_argument
@click.option("--live", is_flag=True, help="Draw the database, with counts. This needs no model.")
@click.option("--format", "form", type=click.Choice(list(_FORMATS.values())), help="Default: that of --out, else text.")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help=f"A file: {', '.join(_FORMATS)}.")
@shared.json_option
def schema(model: Path, live: bool, form: str | None, out: Path | None, as_json: bool) -> None:
    """Draw the model's labels and types, or the database's."""
    if as_json and (form or out):
        raise UsageError("--json takes neither --format nor --out.")
    if out and not (form := form or _FORMATS.get(out.suffix.lower())):
        raise UsageError(f"--out: {out} does not show its format. End it in {', '.join(_FORMATS)}, or give --format.")
    shape, title = _live_shape() if live else _model_shape(model)
    if as_json:
        shared.print_json(asdict(shape))
    elif not out:
        click.echo(_render(shape, title, form or "text"), nl=False)
    else:
        try:
            out.parent.mkdir(parents=True, exist_ok=True)
            out.write_text(_render(shape, title, str(form)), encoding="utf-8")
        except OSError as error:
            raise GraphEtlError(f"--out: {out} cannot be written: {error.strerror}.") from None
        log.info(f"Wrote {out}.")


def _live_shape() -> tuple[Shape, str]:
    from graph_etl.graph.connection import Graph
    from graph_etl.pictures.live import live_shape

    with Graph(neo4j_settings(), read_only=True) as graph:
        return live_shape(graph), f"The database {graph.database}"


def _model_shape(path: Path) -> tuple[Shape, str]:
    from graph_etl.model.parse import load_model
    from graph_etl.pictures.shape import model_shape

    model = load_model(path)
    return model_shape(model), f"The model {model.file.name or path.name}"


def _render(shape: Shape, title: str, form: str) -> str:
    if form in ("text", "mermaid"):
        from graph_etl.pictures import text

        return text.terminal(shape) if form == "text" else text.mermaid(shape)
    from graph_etl.pictures import drawing

    with _quiet_libraries():
        return drawing.svg(shape) if form == "svg" else drawing.page(shape, title)


@contextmanager
def _quiet_libraries() -> Iterator[None]:
    """Hide the warnings of the font library in pygraphviz's wheel on newer systems. Real failures still raise."""
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
