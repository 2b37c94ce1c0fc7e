"""Solve and install conda packages with rattler, which checks each against the channel's SHA-256."""

import asyncio
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import rattler
from rattler.exceptions import FetchRepoDataError, GatewayError, InstallerError, IoError, SolverError
from rattler.install import InstallerReporter

from graph_etl.errors import GraphEtlError
from graph_etl.local.cache import DOWNLOAD_AGAIN, download_bar

SOLVE_SECONDS = 300
INSTALL_SECONDS = 1800


def create_prefix(specs: Sequence[str], prefix: Path, cache: Path) -> None:
    """Install afresh into the prefix. Packages that an earlier attempt fetched are not fetched again."""
    # Only what an interrupted install left is cleared, never some other folder.
    if (prefix / "conda-meta").exists():
        shutil.rmtree(prefix)
    try:
        _run(lambda: asyncio.run(_install(specs, prefix, cache)))
    except (FetchRepoDataError, GatewayError, InstallerError, IoError, SolverError, OSError) as error:
        raise GraphEtlError(
            f"{prefix}: could not install {', '.join(specs)} from conda-forge: "
            f"{str(error).strip() or 'it took too long'}\n{DOWNLOAD_AGAIN}"
        ) from error


def _run(work: Callable[[], None]) -> None:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        # A notebook's thread has an event loop already.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(work).result()
    work()


async def _install(specs: Sequence[str], prefix: Path, cache: Path) -> None:
    client = rattler.Client.default_client()
    gateway = rattler.Gateway(cache_dir=cache / "index", client=client)
    solving = rattler.solve(["conda-forge"], specs, gateway, virtual_packages=rattler.VirtualPackage.detect())
    records = await asyncio.wait_for(solving, SOLVE_SECONDS)
    sizes = {record.name.normalized: record.size or 0 for record in records}
    with download_bar(", ".join(specs), sum(sizes.values())) as advance:
        reporter = _Reporter(sizes, advance)  # type: ignore[abstract]  # The other hooks may stay empty.
        installing = rattler.install(records, prefix, cache / "packages", client=client, reporter=reporter)
        await asyncio.wait_for(installing, INSTALL_SECONDS)


class _Reporter(InstallerReporter):
    """Moves the bar by the bytes received, and by a package's whole size when it was cached."""

    def __init__(self, sizes: dict[str, int], advance: Callable[[int], None]) -> None:
        self._sizes = sizes
        self._advance = advance
        self._names: dict[int, str] = {}
        self._received: dict[int, int] = {}

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        self._names[operation] = package_name
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._advance(progress - self._received.get(download_idx, 0))
        self._received[download_idx] = progress

    def on_populate_cache_complete(self, cache_entry: int) -> None:
        self.on_download_progress(cache_entry, self._sizes[self._names[cache_entry]], None)
