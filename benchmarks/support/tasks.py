"""Run the product on a shared task as a user does, and score it with the shared script."""

import subprocess
import sys
from pathlib import Path

from benchmarks.support.measure import timed

LARGE_TASKS = ("taobao", "grocery", "news")
RECSYS = [sys.executable, "-c", "from dagster_project.cli import main; main()"]


def recsys(*arguments: object) -> str:
    return subprocess.check_output([*RECSYS, *map(str, arguments)], text=True)


def run_task(shared: Path, task: str, workspace: Path, *flags: object) -> float:
    """The seconds that `recsys run` takes for the task's users, start-up included."""
    folder = shared / "data/tasks" / task
    given = "-c", folder / "recsys.toml", "--users", folder / "score_users.parquet"
    return timed(lambda: recsys("run", "-w", workspace, *given, *flags))[0]


def scored(shared: Path, task: str, lists: Path) -> dict[str, float]:
    files = (
        shared / "bench/score.py",
        shared / "data/tasks" / task,
        lists,
    )
    words = subprocess.check_output([sys.executable, *files], text=True).split()
    return {"recall": float(words[1]), "error": float(words[3])}
