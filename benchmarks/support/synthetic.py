"""Runs on the synthetic logs of bench/make_log.py."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.support.measure import disk_gb, in_new_process, make_log, measured
from benchmarks.support.tasks import RECSYS

COMPETITION_EVENTS, COMPETITION_USERS = 80_000_000, 60_000
CONFIG = '[data]\nevents = "events.parquet"\nitems = "items.parquet"\n'


def synthetic_task(
    shared: Path, scratch: Path, events: int, users: int = COMPETITION_USERS
) -> Path:
    """A folder with the log, a config, and a sample of its users in users.parquet."""
    folder = scratch / f"log-{events}"
    if not (folder / "recsys.toml").exists():
        in_new_process(_sample_users, make_log(shared, folder, events), users)
        (folder / "recsys.toml").write_text(CONFIG)
    return folder


def _sample_users(folder: Path, count: int) -> None:
    ids = pq.read_table(folder / "events.parquet", columns=["user_id"])[0].unique()
    chosen = np.random.default_rng(0).permutation(len(ids))[:count]
    pq.write_table(pa.table({"user_id": ids.take(chosen)}), folder / "users.parquet")


def whole_run(task: Path, workspace: Path, preset: str) -> dict[str, float]:
    if workspace.exists():
        raise RuntimeError(f"{workspace} exists, and the run must start from an empty workspace")
    given = "-c", task / "recsys.toml", "--users", task / "users.parquet", "--preset", preset
    seconds, peak = measured([*RECSYS, "run", "-w", workspace, *given])
    return {"total_s": seconds, "peak_gb": peak, "disk_gb": disk_gb(workspace)}
