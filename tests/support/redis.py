"""A real Redis server on loopback."""

import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running_redis(folder, *options):
    """Yield the "host:port" of a new server that keeps nothing on disk."""
    if not shutil.which("redis-server"):
        pytest.skip("needs redis-server: `apt-get install redis-server` or `brew install redis`")
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", *options]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not any("ready to accept connections" in line.lower() for line in server.stdout):
                pytest.fail(f"redis-server did not start on port {port}")
            yield f"127.0.0.1:{port}"
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    """The value for `stores.redis`."""
    with running_redis(tmp_path_factory.mktemp("redis")) as address:
        yield address
