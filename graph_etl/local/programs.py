"""Programs from conda-forge, installed once per user."""

import re
from collections.abc import Sequence
from pathlib import Path

from graph_etl.local.cache import cache_folder, locked
from graph_etl.safe_names import digest


def install(specs: Sequence[str], prefix: Path | None = None) -> Path:
    """A conda prefix that holds packages such as ``["openjdk=25"]``; in the cache unless it is named."""
    cache = cache_folder() / "programs"
    wanted = " ".join(sorted(specs))
    readable = re.sub(r"\W+", "-", wanted)[:30]
    prefix = prefix or cache / f"{readable}-{digest(wanted)}"
    # Written last, so that an interrupted install is retried.
    finished = prefix / ".installed"
    if not finished.exists():
        with locked(cache):
            if not finished.exists():
                from graph_etl.local.conda import create_prefix  # Slow to import, and seldom needed.

                create_prefix(specs, prefix, cache)
                finished.touch()
    return prefix
