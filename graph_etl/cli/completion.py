"""What the shell offers for an option's value."""

import click

from graph_etl.errors import GraphEtlError
from graph_etl.settings import default_model, read_dotenv


def asset_names(context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    """The model's labels, types and outputs. A model with faults offers those that are sound."""
    from graph_etl.model.parse import parse_model

    read_dotenv()
    try:
        # While an option lacks its value, click leaves the arguments unparsed.
        model, _ = parse_model(next(iter(context.args), context.params.get("model") or default_model()))
    except GraphEtlError:
        return []
    names = ("+" * typed.startswith("+") + "/".join(entry.path[1:]) for entry in model.loaded_entries)
    return [name for name in names if name.startswith(typed)]
