"""Which reader serves which kind of source."""

from pkgutil import resolve_name

from graph_etl.model.sources import KINDS
from graph_etl.sources.reader import Reader, Request


def open_reader(request: Request) -> Reader:
    """The reader for a request. It has opened nothing yet."""
    # By name, so that a model pays only for the libraries that it uses.
    reader: type[Reader] = resolve_name(f"{__package__}.{KINDS[request.source.kind].reader}")
    return reader(request)
