"""Latency and throughput of the default preset over HTTP, with the clients on the same cores."""

import time
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dagster_project
from benchmarks.support.clients import CLIENTS, REQUESTS, answers, load, requests_of, server
from benchmarks.support.measure import print_table
from benchmarks.support.tasks import recsys, run_task
from recsys.config.loading import load_config
from recsys.retrievers.registry import configured_retrievers
from recsys.workspace.releases import Releases

TASKS = ("taobao", "grocery")
LOAD_SECONDS = 10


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
    other = load_config(
        shared / "data/tasks" / task / "recsys.toml", {"task": {"max_per_shop": 999}}
    )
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
