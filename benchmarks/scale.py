"""QDU's preset at the competition's size: 80 million events, and lists for 60,000 users."""

import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.peers.pandas_lists import PandasLists
from benchmarks.support.measure import in_new_process, measured, print_table, timed
from benchmarks.support.synthetic import COMPETITION_EVENTS, synthetic_task, whole_run
from benchmarks.support.tasks import RECSYS, recsys
from recsys.base.blocks import map_blocks
from recsys.candidates.snapshot import USERS_PER_BLOCK
from recsys.config.loading import load_config
from recsys.history.past import Past
from recsys.history.queries import Queries
from recsys.ingest import read_dataset
from recsys.log.cutoffs import live_cutoff
from recsys.log.events import Dataset, EventLog
from recsys.retrievers.registry import configured_retrievers
from recsys.workspace.release import LISTS_FILE

SAMPLES, RETRIEVED_USERS = (400, 2400), 20_000
START_UP = (
    "import catboost, dagster_project.runs, feast, great_expectations, lightgbm, recsys.report.page"
)


def run(shared: Path, scratch: Path) -> dict:
    recsys("demo", "--preset", "qdu", "-w", scratch / "warm-up")  # Compiling is once per install.
    start_up = measured([sys.executable, "-c", START_UP])[0]
    tenth, whole = (synthetic_task(shared, scratch, COMPETITION_EVENTS // n) for n in (10, 1))
    small = whole_run(tenth, scratch / "scale-tenth", "qdu")
    shutil.rmtree(scratch / "scale-tenth")
    large = whole_run(whole, scratch / "scale", "qdu")
    print_table(
        f"recsys run --preset qdu, from an empty workspace; start-up is {start_up:.0f} s",
        [{"events": "8M"} | small, {"events": "80M"} | large],
    )
    lists = compare_lists(whole, scratch / "scale")
    print_table("From the published release to 60,000 lists, in a new process", [lists])
    retrieval = in_new_process(retrieval_by_catalogue, tenth)
    print_table("Retrieval on 8M events, with items added that have none", retrieval)
    return (
        large
        | lists
        | {
            "time_growth": (large["total_s"] - start_up) / (small["total_s"] - start_up),
            "memory_growth": large["peak_gb"] / small["peak_gb"],
            "retrieval_growth": retrieval[1]["microseconds a user"]
            / retrieval[0]["microseconds a user"],
        }
    )


def compare_lists(task: Path, workspace: Path) -> dict[str, float]:
    output, live = workspace / "lists.parquet", workspace / "live"
    flags = "-w", workspace, "--users", task / "users.parquet", "--output", output
    seconds = measured([*RECSYS, "lists", *flags])[0]
    ours = pd.read_parquet(output)
    if not ours.equals(pd.read_parquet(live / LISTS_FILE)):
        raise RuntimeError("the lists differ from those of the run")
    peer_seconds, theirs = in_new_process(time_peer, live, ours["user_id"].unique())
    return {
        "lists_s": seconds,
        "pandas_s": peer_seconds,
        "lists_speedup": peer_seconds / seconds,
        "lists_overlap": len(theirs.merge(ours, on=["user_id", "item_id"])) / len(theirs),
    }


def time_peer(release: Path, users: np.ndarray) -> tuple[float, pd.DataFrame]:
    """Two sample sizes part its cost for each user from its fixed cost, which is counted once."""
    loading, peer = timed(lambda: PandasLists(release))
    few, many = SAMPLES
    shorter = timed(lambda: peer.lists(users[:few]))[0]
    longer, lists = timed(lambda: peer.lists(users[:many]))
    return loading + longer + (longer - shorter) / (many - few) * (len(users) - many), lists


def retrieval_by_catalogue(task: Path) -> list[dict[str, Any]]:
    config = load_config(task / "recsys.toml", {"preset": "qdu"})
    dataset, [spec] = read_dataset(config.data), configured_retrievers(config)
    log, rows = dataset.events.to_table(), []
    assert dataset.items is not None
    for factor in (1, 10):
        # The new items lie between the old ones, so that these are no closer in memory.
        ids = (dataset.items["item_id"].to_numpy()[:, np.newaxis] * 10 + np.arange(factor)).ravel()
        spread = log.set_column(1, "item_id", pa.array(log["item_id"].to_numpy() * 10))
        events = EventLog.from_table(spread)
        past = Past.at(
            live_cutoff(events, config), Dataset(events, pa.table({"item_id": ids})), config
        )
        seconds = time_retrieval(past, spec.kind.fit(past, spec.settings))
        rows.append({"items": len(ids), "microseconds a user": 1e6 * seconds / RETRIEVED_USERS})
    return rows


def time_retrieval(past: Past, model: Any) -> float:
    allowed, budget = np.ones(len(past.items), bool), past.config.retrieval.candidates

    def retrieve(users: slice) -> Any:
        return model.propose(
            Queries.of(past.log.histories.block(users), past.rules, allowed), budget
        )

    return timed(lambda: list(map_blocks(retrieve, RETRIEVED_USERS, USERS_PER_BLOCK)), 5)[0]
