"""Puts the shop example inside the package, for `graph-etl init --example shop`. The rest is in pyproject.toml."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithExample(build_py):
    def run(self) -> None:
        super().run()
        target = Path(self.build_lib, "graph_etl", "example_data", "shop")
        shutil.copytree("data/shop", target, ignore=shutil.ignore_patterns("export", ".*"), dirs_exist_ok=True)


setup(cmdclass={"build_py": BuildWithExample})
