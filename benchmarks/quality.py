"""The default preset against each task's answers, and the fast one against RecTools' two stages."""

import shutil
import subprocess
from pathlib import Path
from typing import Any

from benchmarks.peers.environments import python_of
from benchmarks.support.measure import print_table
from benchmarks.support.tasks import LARGE_TASKS, recsys, run_task, scored
from recsys.base.files import load_json


def run(shared: Path, scratch: Path) -> dict:
    recsys("demo", "-w", scratch / "demo")  # So that no kernel is compiled on the clock.
    rows = {task: measure(shared, task, "default", scratch) for task in LARGE_TASKS}
    fast = measure(shared, "taobao", "fast", scratch)
    script = shared / "bench/peer_rectools.py", shared / "data/tasks/taobao", "two_stage"
    words = subprocess.check_output([python_of("rectools-catboost"), *script], text=True).split()
    peer = {"recall": float(words[-4]), "error": float(words[-2]), "seconds": float(words[-1][:-1])}
    print_table(
        "Recall@k by score.py; the lift is on the run's own held-out window",
        [*rows.values(), fast, {"task": "taobao", "preset": "RecTools two-stage"} | peer],
    )
    return (
        {task: row["recall"] for task, row in rows.items()}
        | {
            f"{task}_{name}": row[name]
            for task, row in rows.items()
            for name in ("seconds", "lift")
        }
        | {"fast": fast["recall"], "peer": peer["recall"]}
        | {"fast_time_share": fast["seconds"] / peer["seconds"]}
    )


def measure(shared: Path, task: str, preset: str, scratch: Path) -> dict[str, Any]:
    workspace = scratch / f"{task}-{preset}"
    shutil.rmtree(workspace, ignore_errors=True)
    seconds = run_task(shared, task, workspace, "--preset", preset)
    metrics = load_json(workspace / "live/metrics.json")
    best, stages = metrics["best_retriever"], metrics["stages"]
    return {
        "task": task,
        "preset": preset,
        **scored(shared, task, workspace / "live/lists.parquet"),
        "seconds": seconds,
        "best alone": best.removeprefix("retriever "),
        "lift": stages["blend"]["recall"] / stages[best]["recall"] - 1,
    }
