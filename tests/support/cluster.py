"""A real Dask scheduler and two worker processes, all on loopback and with no dashboard."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

from distributed import Client

from tests.support.redis import free_port

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_WORKER = ["--no-nanny", "--nthreads", "1", "--memory-limit", "0"]


@contextmanager
def running_cluster(folder, root, workers=2):
    """Yield the address and the processes, the scheduler first. They import from `root`."""
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    commands = [["scheduler", "--port", str(port)]]
    commands += [["worker", address, *_WORKER, "--local-directory", str(folder)]] * workers
    with ExitStack() as stack:
        log, processes = stack.enter_context((folder / "dask.log").open("w")), []
        for command in commands:
            line = [sys.executable, "-m", "dask", *command, *_LOOPBACK]
            processes.append(stack.enter_context(subprocess.Popen(line, cwd=root, stderr=log)))
            stack.callback(processes[-1].kill)
        with Client(address, timeout=120, set_as_default=False) as client:
            if workers:
                client.wait_for_workers(workers, 120)
        yield address, processes
