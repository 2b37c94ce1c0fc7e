"""Makes the folders that a file needs, on any fsspec file system."""

from typing import Any

_OBJECT_STORES = {"s3", "gcs", "abfs", "oss", "oci"}


def make_folder(files: Any, folder: str) -> None:
    """Make a folder and those above it. An object store needs none, and would make a bucket of a mistyped name."""
    protocols = [files.protocol] if isinstance(files.protocol, str) else files.protocol
    if _OBJECT_STORES.isdisjoint(protocols):
        files.makedirs(folder, exist_ok=True)
