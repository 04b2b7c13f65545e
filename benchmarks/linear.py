"""Dense EASE against RecTools and LensKit, its memory at 30,000 items, and its query settings."""

import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from benchmarks.papers_linear import past_of, top_lists, user_recalls
from benchmarks.peers.environments import run_peer
from benchmarks.support.measure import in_new_process, peak_gb, print_table, timed
from recsys.base.blocks import thread_count
from recsys.base.ragged import ItemLists, offsets_of
from recsys.config import Config
from recsys.history.past import Past
from recsys.history.queries import Queries
from recsys.history.views import VIEWS
from recsys.log.calendar import DAY, to_micros
from recsys.log.events import Dataset, EventLog
from recsys.retrievers.linear import LinearAutoencoder
from recsys.retrievers.linear.model import modelled_items

TASKS = ("taobao", "grocery")
PEERS = ("rectools", "lenskit")
SETTINGS = LinearAutoencoder.Settings(max_items=10_000, regularization=500)
LARGE = 30_000
SAMPLE = 500
# Scores tie when they differ by less than this share of the user's best.
TIE = 1e-4


def run(shared: Path, scratch: Path) -> dict:
    tasks = shared / "data/tasks"
    rows = [row for task in TASKS for row in against_peers(tasks / task, scratch)]
    print_table(f"Fit and top-k for all users, {SETTINGS.max_items:,} items", rows)
    large = [in_new_process(large_fit, tasks / task) for task in TASKS]
    print_table(f"{LARGE:,} items, with the peak memory of the whole process", large)
    print_table("Recall of contacts on the last day of taobao's history", queries(tasks / "taobao"))

    def lowest(peer: str, figure: str) -> float:
        return min(row[figure] for row in rows if row["model"] == peer)

    return {
        "speedup": lowest("rectools", "speedup"),
        "same_lists": lowest("rectools", "same_lists"),
        "same_lists_as_shipped": lowest("rectools", "same_lists_as_shipped"),
        "lenskit_speedup": lowest("lenskit", "speedup"),
        "lenskit_fit_speedup": lowest("lenskit", "fit_speedup"),
        "lenskit_same_lists": lowest("lenskit", "same_lists"),
        "memory_ratio": max(row["memory_ratio"] for row in large),
    }


def task_of(folder: Path) -> dict:
    return tomllib.loads((folder / "recsys.toml").read_text())["task"]


def pairs_of(folder: Path) -> pd.DataFrame:
    return pd.read_parquet(folder / "events.parquet", columns=["user_id", "item_id"])


def against_peers(folder: Path, scratch: Path) -> list[dict]:
    """Everyone starts from the same distinct pairs, already cut to the most popular items."""
    k, pairs = task_of(folder)["k"], pairs_of(folder).drop_duplicates()
    past = past_of(pairs.to_numpy())
    kept = past.items.decode(modelled_items(past, past.matrix("seen"), SETTINGS))
    pairs = pairs[pairs["item_id"].isin(kept.to_numpy())]
    files = [scratch / f"{name}.parquet" for name in ("pairs", "sample", "lists")]
    pairs.to_parquet(files[0], index=False)
    pairs[["user_id"]].drop_duplicates().sample(SAMPLE, random_state=0).to_parquet(files[1])

    def fit() -> tuple[Past, LinearAutoencoder]:
        past = past_of(pairs.to_numpy())
        return past, LinearAutoencoder.fit(past, SETTINGS)

    past, model = fit()  # Untimed, so that no kernel is compiled on the clock.
    top_lists(model, past, past.log.histories.block(slice(0, 1)), k)
    fit_seconds, (past, model) = timed(fit)
    seconds, lists = timed(lambda: top_lists(model, past, past.log.histories, k))
    rows = [{"model": "ours", "fit_seconds": fit_seconds, "lists_seconds": seconds}]
    for peer in PEERS:
        row = run_peer(peer, f"{peer}_ease.py", *files, k, SETTINGS.regularization, thread_count())
        row["speedup"] = (row["fit_seconds"] + row["lists_seconds"]) / (fit_seconds + seconds)
        row["fit_speedup"] = row["fit_seconds"] / fit_seconds
        for variant, theirs in pd.read_parquet(files[2]).groupby("variant"):
            name = "same_lists" if variant == "ease" else f"same_lists_{variant}"
            row[name] = same_lists(model, past, lists, theirs)
        rows.append({"model": peer} | row)
    return [{"task": folder.name} | row for row in rows]


def same_lists(
    model: LinearAutoencoder, past: Past, lists: ItemLists, theirs: pd.DataFrame
) -> float:
    """The share of the sample whose item at every rank is ours, or ties with ours."""
    theirs = theirs.sort_values(["user_id", "rank"])
    ids, lengths = np.unique(theirs["user_id"], return_counts=True)
    users = past.log.users.codes(ids)
    ours = lists.take(users)
    if not np.array_equal(lengths, ours.lengths):
        raise RuntimeError("the peer's lists are not as long as ours")
    others = ItemLists.unscored(offsets_of(lengths), past.items.codes(theirs["item_id"].to_numpy()))
    scores = model.score(Queries.of(past.log.histories.take(users), past.rules), others)[0]
    ties = np.abs(scores - ours.scores) <= TIE * ours.scores[ours.offsets[:-1]][ours.owners]
    return np.count_nonzero(np.bincount(ours.owners, ~ties) == 0) / SAMPLE


def large_fit(folder: Path) -> dict:
    past = past_of(pairs_of(folder).to_numpy())
    settings = SETTINGS.model_copy(update={"max_items": LARGE})
    seconds, model = timed(lambda: LinearAutoencoder.fit(past, settings))
    size, peak = model.arrays["weights"].nbytes / 1e9, peak_gb()
    figures = {"fit_seconds": seconds, "matrix_gb": size, "peak_gb": peak}
    return {"task": folder.name, "items": len(model.items), **figures, "memory_ratio": peak / size}


def queries(folder: Path) -> list[dict]:
    """AmazMe's RDLAE under each query. A contact is a purchase."""
    task, log = task_of(folder), EventLog.from_table(pq.read_table(folder / "events.parquet"))
    end = to_micros(task["cutoff"])
    config = Config.model_validate({"task": {"target_events": ["buy"]}})
    past = Past.at(end - DAY, Dataset(log), config)
    later = log.between(end - DAY, end).to_table().to_pandas().query("event_type == 'buy'")
    earlier = log.between(None, end - DAY).to_table().select(["user_id", "item_id"]).to_pandas()
    new = later.merge(earlier, how="left", indicator=True).query("_merge == 'left_only'")
    new = new[new["user_id"].isin(earlier["user_id"])]
    targets = np.unique(new[["user_id", "item_id"]].to_numpy(), axis=0)
    histories = past.log.histories.take(past.log.users.codes(np.unique(targets[:, 0])))
    rdlae = {"max_items": LARGE, "dropout": 0.7, "diagonal": 0.1, "contact_weighting": "input"}
    model = LinearAutoencoder.fit(past, SETTINGS.model_copy(update=rdlae))
    changes: list[dict] = [{"query": view} for view in VIEWS]
    changes += [
        {"contact_boost": boost, "contact_weighting": weighting}
        for boost in (0, 2)
        for weighting in ("none", "input", "output")
    ][1:]
    rows = []
    for change in changes:
        settings = model.settings.model_copy(update={"contact_weighting": "none"} | change)
        factors = np.ones_like(model.factors)
        if settings.contact_weighting != "none":
            factors[int(settings.contact_weighting == "output")] = model.factors[0]
        lists = top_lists(
            replace(model, settings=settings, factors=factors), past, histories, task["k"]
        )
        recalls = user_recalls(lists, past, targets)
        shown = settings.model_dump(include={"query", "contact_boost", "contact_weighting"})
        rows.append(shown | {"recall": recalls.mean(), "error": pd.Series(recalls).sem()})
    return rows
