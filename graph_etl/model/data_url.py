"""Moves a model's relative paths to a URL, so that one model serves several environments."""

import posixpath
import re
from pathlib import Path
from urllib.parse import quote, unquote

from graph_etl.model.model import ModelFile
from graph_etl.model.outputs import Output
from graph_etl.model.sources import Source


def data_place(data: str | Path) -> Path | str:
    """The folder that `--data` names, as an absolute path, or else its URL."""
    text = str(data)
    if text.startswith("file://"):
        return Path(unquote(text.removeprefix("file://"))).resolve()
    return text if "://" in text else Path(text).resolve()


def joined(url: str, path: str) -> str:
    """A relative path below a URL. Any other location stays as it is.

    >>> joined("s3://lake/prod/", "../shared/*.csv"), joined("https://example.org/in?sig=1", "a#b.csv")
    ('s3://lake/shared/*.csv', 'https://example.org/in/a%23b.csv?sig=1')
    """
    if "://" in path or path.startswith(("/", "~/")):
        return path
    scheme, _, rest = url.partition("://")
    start, folder, query = re.split(r"^((?:[^?]*@)?[^/?]*)([^?]*)", rest)[1:]
    if scheme.lower() in ("http", "https"):
        path = quote(path, safe="/{}=")
    return f"{scheme}://{start}{posixpath.normpath(f'{folder.rstrip("/")}/{path}')}{query}"


def moved_to(url: str, file: ModelFile) -> ModelFile:
    """The model with the relative paths of its sources and outputs below a URL."""
    sources = {name: _moved_source(url, source) for name, source in file.sources.items()}
    outputs = {name: _moved_output(url, output) for name, output in file.outputs.items()}
    return file.model_copy(update={"sources": sources, "outputs": outputs})


def _moved_source(url: str, source: Source) -> Source:
    if not source.has_path:
        return source
    location = joined(url, source.location)
    if source.iceberg:
        return source.model_copy(update={"iceberg": source.iceberg.model_copy(update={"table": location})})
    return source.model_copy(update={"json_" if source.json_ else source.kind: location})


def _moved_output(url: str, output: Output) -> Output:
    return output if output.to_table else output.model_copy(update={output.target: joined(url, output.location)})
