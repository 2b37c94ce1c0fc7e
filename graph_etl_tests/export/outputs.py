from graph_etl.model.parse import load_model
from graph_etl.outputs.target import OutputLoader
from graph_etl.staging.window import Window


def write_outputs(project, partitions=None, listener=None, *, step="load", full=False):
    """Each output's outcome by name, from a loader that has no graph."""
    model, window = load_model(project.path), Window(partitions and tuple(partitions), full)
    with OutputLoader(model, None) as loader:
        outcomes = {entry.name: getattr(loader, step)(entry, window, listener) for entry in model.outputs}
    assert [outcome.unaccounted for outcome in outcomes.values()] == [0] * len(outcomes)
    return outcomes
