"""What an output's asset says of itself."""

from typing import Any

from graph_etl.assets.descriptions import code
from graph_etl.model.model import Model


def output_attributes(model: Model, name: str) -> dict[str, Any]:
    """The kinds, description and metadata of its spec. A URL is left out, since it may hold a secret."""
    output = model.file.outputs[name]
    where = "a URL" if "://" in output.location else code(output.location)
    how = f"upserted by {', '.join(map(code, output.key))}" if output.upserts else "replacing what was there"
    if not output.upserts and model.sources[output.source].partition:
        how += " for each partition"
    if output.scope:
        how += f", where {' and '.join(code(f'{column} = {value}') for column, value in output.scope.items())}"
    return {
        "kinds": {"sql" if output.to_table else output.target.removeprefix("to_")},
        "description": "\n\n".join(
            filter(None, (output.description, f"Rows of {code(output.source)} to {where}, {how}."))
        ),
        "metadata": {"dagster/table_name": output.to_table} if output.to_table else {},
    }
