"""QDU's blend, and its retrieval alone, against each task's answers."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.support.measure import print_table
from benchmarks.support.tasks import LARGE_TASKS, run_task, scored
from feature_repo import FeastSource
from recsys.candidates.snapshot import Snapshot, Users, fetch_users
from recsys.lists.eligibility import Eligibility
from recsys.workspace.release import LISTS_FILE
from recsys.workspace.releases import Releases


def run(shared: Path, scratch: Path) -> dict:
    rows = {}
    for task in (*LARGE_TASKS, "retailrocket"):
        run_task(shared, task, scratch / f"{task}-qdu", "--preset", "qdu")
        rows[task] = compare(shared, task, scratch / f"{task}-qdu")
    print_table("Recall@k by score.py", [{"task": task} | row for task, row in rows.items()])
    return rows


def compare(shared: Path, task: str, workspace: Path) -> dict[str, Any]:
    release = Releases(workspace).open()
    source, ids = (
        FeastSource(release.folder),
        pq.read_table(release.folder / LISTS_FILE)[0].unique(),
    )
    snapshot = Snapshot.through(source, release.folder, release.cutoff, release.config)
    queries = snapshot.queries(
        Users.of(fetch_users(source, ids, release.cutoff), snapshot.codebook)
    )
    eligibility = Eligibility.of(release.config.task)
    lists = eligibility.lists(snapshot.retrieve(queries), queries, snapshot.item_side)
    items = snapshot.codebook.items.decode(lists.items)
    table = pa.table(
        {"user_id": ids.take(lists.owners), "item_id": items, "rank": lists.places + 1}
    )
    pq.write_table(table, workspace / "retrieval.parquet")
    alone = scored(shared, task, workspace / "retrieval.parquet")["recall"]
    return scored(shared, task, release.folder / LISTS_FILE) | {"retrieval alone": alone}
