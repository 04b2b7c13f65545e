"""A running server, and its clients."""

import http.client
import json
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.support.tasks import RECSYS
from recsys.base.blocks import thread_count

REQUESTS, CLIENTS = 3000, 12


class Answer(NamedTuple):
    seconds: float
    release: str | None
    """None if the request failed, or its list was short."""


def requests_of(events: pd.DataFrame) -> list[bytes]:
    rng = np.random.default_rng(0)
    users = rng.choice(events["user_id"].unique(), 4 * REQUESTS).tolist()
    new = (
        events[["item_id", "event_type"]].sample(5 * len(users), random_state=0).to_dict("records")
    )
    return [
        json.dumps({"user_id": user, "events": new[5 * n : 5 * n + 5 * (n % 2)]}).encode()
        for n, user in enumerate(users)
    ]


def answers(port: int, bodies: list[bytes], k: int) -> Iterator[Answer]:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        for body in cycle(bodies):
            started = time.perf_counter()
            try:
                connection.request("POST", "/recommend", body)
                answer = json.loads(connection.getresponse().read())
                release = answer["release"] if len(answer["items"]) == k else None
            except (OSError, http.client.HTTPException, ValueError, KeyError):
                connection.close()
                release = None
            yield Answer(time.perf_counter() - started, release)


@contextmanager
def load(
    port: int, bodies: list[bytes], k: int, count: int = CLIENTS, pause: float = 0.0
) -> Iterator[list[Answer]]:
    """Clients that each send a request `pause` seconds after their last is answered."""
    found: list[Answer] = []
    done = threading.Event()

    def client(number: int) -> None:
        for answer in answers(port, bodies[number * len(bodies) // count :], k):
            found.append(answer)
            if done.wait(pause):
                return

    with ThreadPoolExecutor(count) as pool:
        clients = pool.map(client, range(count))
        try:
            yield found
        finally:
            done.set()
        list(clients)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def server(workspace: Path, workers: int = 0) -> Iterator[int]:
    port, workers = free_port(), workers or thread_count()
    flags = ["-w", str(workspace), f"--port={port}", f"--workers={workers}"]
    with subprocess.Popen([*RECSYS, "serve", *flags], stdout=subprocess.DEVNULL) as process:
        try:
            waiting = answers(port, [b'{"k": 1}'], 1)
            while not next(waiting).release:
                if process.poll() is not None:
                    raise RuntimeError("the server did not start")
                time.sleep(0.2)
            time.sleep(2 * (workers > 1))  # For the other workers.
            yield port
        finally:
            process.terminate()
