"""Where people buy again: the default preset against each user's most-bought items, on grocery."""

from pathlib import Path

import pandas as pd

import dagster_project
from benchmarks.support.measure import print_table
from recsys.config.loading import load_config
from recsys.workspace.releases import Releases


def run(shared: Path, scratch: Path) -> dict:
    """On the run's held-out window, since the task's answers hold no repeat."""
    config = load_config(shared / "data/tasks/grocery/recsys.toml", {"task": {"exclude_seen": []}})
    dagster_project.run(config, scratch / "repeat", users=[1])
    metrics, events = (
        Releases(scratch / "repeat").open().metrics,
        pd.read_parquet(config.data.events),
    )
    cutoff, times = pd.Timestamp(metrics["cutoff"], tz=config.data.timezone), events["timestamp"]
    past = events[times < cutoff]
    counts = past.groupby(["user_id", "item_id"])["timestamp"].agg(["size", "max"])
    lists = (
        counts.sort_values(["size", "max"], ascending=False).groupby("user_id").head(config.task.k)
    )
    future = events[(times >= cutoff) & (times < cutoff + config.task.horizon)]
    targets = future.loc[
        future["user_id"].isin(past["user_id"]), ["user_id", "item_id"]
    ].drop_duplicates()
    hits = pd.Series(pd.MultiIndex.from_frame(targets).isin(lists.index))
    recalls = hits.groupby(targets["user_id"].to_numpy()).mean()
    if len(recalls) != metrics["users"]:
        raise RuntimeError("the baseline and the run are scored on different users")
    stages = {"most bought": {"recall": recalls.mean(), "recall_se": recalls.sem()}} | metrics[
        "stages"
    ]
    rows = [{"stage": n, "recall": s["recall"], "error": s["recall_se"]} for n, s in stages.items()]
    print_table(f"Recall@{config.task.k} of all purchases, repeats included", rows)
    return {"blend": stages["blend"]["recall"], "most_bought": recalls.mean()}
