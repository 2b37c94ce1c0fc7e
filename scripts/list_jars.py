"""Write the list of jars for a Neo4j version. Needs Maven and Java.

    python scripts/list_jars.py 2026.08.1 5.26.30

Maven resolves the tree once, here, so that users fetch a fixed set of files and need no Maven.
"""

import hashlib
import re
import subprocess
import sys
import tempfile
from pathlib import Path

LISTS = Path(__file__).resolve().parent.parent / "graph_etl" / "local"
BROWSER_VERSION = "5.24.0"
POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>jars</artifactId><version>0</version>
  <dependencies>
    <dependency><groupId>org.neo4j</groupId><artifactId>neo4j</artifactId><version>{version}</version></dependency>
    <dependency>
      <groupId>org.neo4j.client</groupId><artifactId>neo4j-browser</artifactId><version>{browser}</version>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
    </dependency>
  </dependencies>
</project>"""
RESOLVED = re.compile(r"^\s+(\S+?):(\S+?):jar:(?:([^:\s]+):)?([^:\s]+):(?:compile|runtime):(.+?\.jar)", re.M)


def resolve(version: str) -> list[str]:
    """One line per runtime jar: group:artifact:version[:classifier], bytes, SHA-256."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pom.xml").write_text(POM.format(version=version, browser=BROWSER_VERSION))
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:list"
        options = ["-DincludeScope=runtime", "-DoutputAbsoluteArtifactFilename=true", "-DoutputFile=jars.txt"]
        subprocess.run(["mvn", "-B", "-q", "--strict-checksums", goal, *options], cwd=folder, check=True)
        listing = Path(folder, "jars.txt").read_text()
    lines = []
    for group, artifact, classifier, release, path in RESOLVED.findall(listing):
        content = Path(path).read_bytes()
        coordinates = ":".join(filter(None, [group, artifact, release, classifier]))
        lines.append(f"{coordinates} {len(content)} {hashlib.sha256(content).hexdigest()}\n")
    return sorted(lines)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for wanted in sys.argv[1:]:
        target = LISTS / f"neo4j-{wanted}.txt"
        jars = resolve(wanted)
        target.write_text("".join(jars))
        print(f"{target.name}: {len(jars)} jars")
