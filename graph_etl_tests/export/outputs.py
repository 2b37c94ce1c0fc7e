from graph_etl.model.parse import load_model
from graph_etl.pipeline.runner import Runner
from graph_etl.staging.window import Window


def write_outputs(project, partitions=None, listener=None, *, step="load", full=False):
    """Each output's outcome by name, from a runner that has no graph."""
    model, window = load_model(project.path), Window(partitions and tuple(partitions), full)
    with Runner(model, None) as runner:
        outcomes = {entry.name: getattr(runner, step)(entry, window, listener) for entry in model.outputs}
    assert [outcome.unaccounted for outcome in outcomes.values()] == [0] * len(outcomes)
    return outcomes
