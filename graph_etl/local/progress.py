"""The progress bar of a download."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeElapsedColumn


@contextmanager
def download_bar(what: str, total_bytes: int) -> Iterator[Callable[[int], None]]:
    """Show a bar on standard error, and give the function that advances it by some bytes."""
    console = Console(stderr=True)
    if not console.is_terminal:
        # A log gets no bar, so say why nothing seems to happen.
        console.print(f"Downloading {what} ({total_bytes / 1e6:.0f} MB, once)...", highlight=False)
    columns = ("{task.description}", BarColumn(), DownloadColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, redirect_stdout=False, disable=not console.is_terminal) as bar:
        task = bar.add_task(f"Downloading {what}", total=total_bytes)
        yield lambda size: bar.advance(task, size)
