"""Latency and throughput of the default preset over HTTP, with the clients on the same cores."""

import http.client
import json
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import dagster_project
from benchmarks.support.measure import print_table
from benchmarks.support.tasks import RECSYS, recsys, run_task
from recsys.base.blocks import thread_count
from recsys.config.loading import load_config
from recsys.retrievers.registry import configured_retrievers
from recsys.workspace.releases import Releases

TASKS = ("taobao", "grocery")
REQUESTS, CLIENTS, LOAD_SECONDS = 3000, 12, 10


class Answer(NamedTuple):
    seconds: float
    release: str | None
    """None if the request failed, or its list was short."""


def run(shared: Path, scratch: Path) -> dict:
    rows = [measure(shared, task, scratch / f"{task}-default") for task in TASKS]
    print_table(f"One client, then {CLIENTS}; half the requests bring five new events", rows)
    return {
        "p99_ms": max(row["p99_ms"] for row in rows),
        "requests_per_s": min(row["requests_per_s"] for row in rows),
        "failed_requests": sum(row["failed"] for row in rows),
    }


def measure(shared: Path, task: str, workspace: Path) -> dict[str, Any]:
    run_task(shared, task, workspace, "--publish")
    releases = Releases(workspace)
    first, events = (
        releases.open(),
        pd.read_parquet(shared / "data/tasks" / task / "events.parquet"),
    )
    other = load_config(shared / "data/tasks" / task / "recsys.toml", {"releases": {"keep": 6}})
    dagster_project.run(other, workspace, users=events["user_id"][:1].tolist(), publish=False)
    second, k = releases.summaries()[0]["id"], first.config.task.k
    bodies = requests_of(events)
    with server(workspace) as port:
        with load(port, bodies, k):
            time.sleep(3)
        alone = list(islice(answers(port, bodies, k), REQUESTS))
        with load(port, bodies, k) as loaded:
            time.sleep(LOAD_SECONDS)
        with load(port, bodies, k) as switched:
            for verb in (["publish", second], ["rollback"]):
                recsys(*verb, "-w", workspace)
                time.sleep(5)
    if not {first.id, second} <= {answer.release for answer in switched}:
        raise RuntimeError("the server did not follow the publish")
    milliseconds = 1000 * np.array([answer.seconds for answer in alone])
    return {
        "task": task,
        "retrievers": " ".join(spec.name for spec in configured_retrievers(first.config)),
        "candidates": first.metrics["candidates_per_user"],
        "p50_ms": np.median(milliseconds),
        "p99_ms": np.quantile(milliseconds, 0.99),
        "requests_per_s": len(loaded) / LOAD_SECONDS,
        "while switching": len(switched),
        "failed": sum(answer.release is None for answer in alone + loaded + switched),
    }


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
def load(port: int, bodies: list[bytes], k: int) -> Iterator[list[Answer]]:
    """Clients that each send a request as soon as their last is answered."""
    found: list[Answer] = []
    done = threading.Event()

    def client(number: int) -> None:
        for answer in answers(port, bodies[number * len(bodies) // CLIENTS :], k):
            found.append(answer)
            if done.is_set():
                return

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = pool.map(client, range(CLIENTS))
        try:
            yield found
        finally:
            done.set()
        list(clients)


@contextmanager
def server(workspace: Path) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = ["-w", str(workspace), f"--port={port}", f"--workers={thread_count()}"]
    with subprocess.Popen([*RECSYS, "serve", *flags], stdout=subprocess.DEVNULL) as process:
        try:
            waiting = answers(port, [b'{"k": 1}'], 1)
            while not next(waiting).release:
                if process.poll() is not None:
                    raise RuntimeError("the server did not start")
                time.sleep(0.2)
            time.sleep(2)  # For the other workers.
            yield port
        finally:
            process.terminate()
