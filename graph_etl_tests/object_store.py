"""Fixtures for an S3 server on loopback, which moto provides."""

import os
import signal
import sys
import uuid
from dataclasses import dataclass
from typing import Any

import pytest

from graph_etl_tests.servers import HOST, _serving, free_port


@dataclass(frozen=True)
class Bucket:
    """An empty bucket. `files` is a file system for its server that caches nothing."""

    name: str
    endpoint: str
    files: Any

    @property
    def url(self):
        return f"s3://{self.name}"


@pytest.fixture(scope="session")
def s3_endpoint(tmp_path_factory):
    """The address of the S3 server, which takes any credentials."""
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "-H", HOST, "-p", str(port)]
    with _serving(command, tmp_path_factory.mktemp("s3"), "Running on", signal.SIGTERM):
        yield f"http://{HOST}:{port}"


@pytest.fixture
def s3(s3_endpoint, monkeypatch):
    """A new bucket. The AWS_ variables lead every client to its server, so none looks for credentials elsewhere."""
    import s3fs

    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
        monkeypatch.delenv(name)
    variables = {
        "AWS_ENDPOINT_URL": s3_endpoint,
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test-secret",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": HOST,
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    files = s3fs.S3FileSystem(endpoint_url=s3_endpoint, use_listings_cache=False, skip_instance_cache=True)
    bucket = Bucket(f"bucket-{uuid.uuid4().hex[:12]}", s3_endpoint, files)
    files.mkdir(bucket.name)
    yield bucket
    s3fs.S3FileSystem.clear_instance_cache()  # A cached client would keep this server's address.
