"""Classes that are imported by a name in a string, which no linter follows."""

from pkgutil import resolve_name

import pytest

from graph_etl.model.sources import KINDS
from graph_etl.sources.python.transform import Transformer
from graph_etl.sources.reader import Reader
from graph_etl.sources.sql.reader import SESSIONS
from graph_etl.sources.sql.session import Session
from graph_etl.sources.typed import TRANSFORMER


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_source_names_a_reader(kind):
    assert issubclass(resolve_name(f"graph_etl.sources.{KINDS[kind].reader}"), Reader)


@pytest.mark.parametrize("driver", SESSIONS)
def test_each_driver_names_a_session(driver):
    assert issubclass(resolve_name(SESSIONS[driver]), Session)


def test_the_transformer_is_where_its_name_says():
    assert resolve_name(TRANSFORMER) is Transformer
