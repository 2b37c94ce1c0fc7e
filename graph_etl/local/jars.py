"""Neo4j's jars: fetched from a committed list, and checked before every launch."""

import hashlib
import shutil
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

from graph_etl.errors import GraphEtlError
from graph_etl.local.cache import DOWNLOAD_AGAIN, cache_folder, download_bar, locked

LISTS = Path(__file__).parent
VERSIONS = tuple(sorted(path.stem.removeprefix("neo4j-") for path in LISTS.glob("neo4j-*.txt")))
ATTEMPTS = 3
THREADS = 8


@dataclass(frozen=True)
class Jar:
    """One line of a list. Coordinates are group:artifact:version[:classifier]."""

    coordinates: str
    size: int
    sha256: str

    @property
    def filename(self) -> str:
        """The jar's file name in the cache."""
        return self.coordinates.replace(":", "-") + ".jar"

    def matches(self, path: Path) -> bool:
        """Whether a file exists and has this jar's checksum."""
        try:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256
        except FileNotFoundError:
            return False


def listed_jars(version: str) -> list[Jar]:
    """The jars of a Neo4j version, Browser among them."""
    lines = (LISTS / f"neo4j-{version}.txt").read_text().splitlines()
    return [Jar(coordinates, int(size), sha256) for coordinates, size, sha256 in map(str.split, lines)]


def library(version: str) -> Path:
    """The folder that holds a version's jars, after fetching any that is absent or damaged."""
    folder = cache_folder() / f"neo4j-{version}"
    jars = listed_jars(version)
    if not all(jar.matches(folder / jar.filename) for jar in jars):
        with locked(folder):
            fetch(jars, folder, f"Neo4j {version}")
    return folder


def fetch(jars: list[Jar], folder: Path, what: str) -> None:
    """Download the jars that the folder lacks. Each gets its name only once its checksum is right."""
    missing = [jar for jar in jars if not jar.matches(folder / jar.filename)]
    if not missing:
        return
    pool = ThreadPoolExecutor(THREADS)
    try:
        with download_bar(what, sum(jar.size for jar in missing)) as advance:
            sizes = {pool.submit(_fetch_one, jar, folder): jar.size for jar in missing}
            for done in as_completed(sizes):
                done.result()
                advance(sizes[done])
    finally:
        pool.shutdown(cancel_futures=True)
        shutil.rmtree(folder / "partial", ignore_errors=True)


def _fetch_one(jar: Jar, folder: Path) -> None:
    from jgo.maven import MavenContext  # Slow to import, and seldom needed.

    group, name, version, *classifier = jar.coordinates.split(":")
    maven = MavenContext(repo_cache=folder / "partial", local_repos=[], timeout=30)
    artifact = maven.project(group, name).at_version(version).artifact(*classifier)
    for _ in range(ATTEMPTS):
        # jgo would take a truncated download for the whole file.
        artifact.cached_path.unlink(missing_ok=True)
        try:
            path = artifact.resolve()
        except (OSError, RuntimeError) as error:
            cause = str(error)
            continue
        if jar.matches(path):
            path.replace(folder / jar.filename)
            return
        cause = f"what arrived does not have the SHA-256 {jar.sha256}"
    raise GraphEtlError(f"{folder}: could not download {jar.coordinates}: {cause}\n{DOWNLOAD_AGAIN}")
