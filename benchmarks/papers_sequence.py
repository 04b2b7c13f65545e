"""SASRec's NDCG@10 on the leave-last-out splits of Klenitskiy and Vasilev (2023), with their
settings, and Barlow Twins against plain SASRec over three seeds."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.papers_linear import top_lists
from benchmarks.support.measure import print_table, timed
from recsys.base.ragged import offsets_of
from recsys.config import Config
from recsys.history.histories import Histories
from recsys.history.past import Past
from recsys.log.calendar import DAY
from recsys.log.events import Dataset, EventLog
from recsys.retrievers.sequence import SasRec

K = 10
EVERY = 10**6
FILES = {"ml1m": "data/papers/ml1m/ml-1m.txt", "beauty": "data/papers/beauty/beauty.txt"}
PAPER = {
    "width": 64,
    "blocks": 2,
    "heads": 1,
    "dropout": 0.1,
    "batch_size": 128,
    "learning_rate": 0.001,
    "loss": "full",
    "epochs": 100,
    "patience": 10,
    "windows": 1,
    "max_items": EVERY,
    "validation_users": EVERY,
}
# The paper waits 10 epochs here too. Beauty overfits steadily after its best, so 3 saves time.
BEAUTY = PAPER | {"max_length": 50, "patience": 3}
SAMPLED = BEAUTY | {"loss": "sampled", "negatives": 3000}
RUNS = {
    "beauty_sampled": ("beauty", SAMPLED, 0.0295),
    "ml1m": ("ml1m", PAPER | {"max_length": 200}, 0.1821),
    "beauty": ("beauty", BEAUTY, 0.0327),
}
# The weights are those that the authors of BT-SR give for Beauty.
BARLOW_TWINS = {"barlow_twins": 0.25, "redundancy": 0.1}
VARIANTS = {
    "plain": SAMPLED,
    "barlow_twins": SAMPLED | BARLOW_TWINS,
    "same_last_item": SAMPLED | BARLOW_TWINS | {"pairing": "same_last_item"},
}
SEEDS = (0, 1, 2)


def run(shared: Path, scratch: Path) -> dict:
    papers: dict[str, dict[str, Any]] = {
        name: {"run": name, "published": published} | measure(shared / FILES[data], settings, 0)
        for name, (data, settings, published) in RUNS.items()
    }
    print_table(f"NDCG@{K} and hit rate of each user's last item, among all items", papers.values())
    ndcgs: dict[str, list[float]] = {name: [] for name in VARIANTS}
    for name, settings in VARIANTS.items():
        for seed in SEEDS:
            is_known = (name, seed) == ("plain", 0)
            path = shared / FILES["beauty"]
            row = papers["beauty_sampled"] if is_known else measure(path, settings, seed)
            ndcgs[name].append(row["ndcg"])
    print_table(
        f"NDCG@{K} on beauty with the sampled loss",
        [
            {"model": name, "mean": np.mean(own), "deviation": np.std(own, ddof=1)}
            | {f"seed {seed}": ndcg for seed, ndcg in zip(SEEDS, own, strict=True)}
            for name, own in ndcgs.items()
        ],
    )
    means = {name: float(np.mean(own)) for name, own in ndcgs.items()}
    return {name: row["ndcg"] for name, row in papers.items()} | means


def measure(path: Path, settings: dict[str, Any], seed: int) -> dict[str, Any]:
    """The model sees all but each user's last item, and itself holds out the one before."""
    shown, targets = split_last(read_sequences(path))
    past = past_of(shown, seed)
    seconds, model = timed(lambda: SasRec.fit(past, SasRec.Settings(**settings)))
    places = found_places(model, past, past.log.histories, targets)
    row = {
        "ndcg": ndcg(places, len(targets)),
        "hit_rate": len(places) / len(targets),
        "best_epoch": model.summary()["click_best_epoch"],
        "fit_seconds": seconds,
    }
    print(path.name, f"seed {seed}", row, flush=True)
    return row


def read_sequences(path: Path) -> np.ndarray:
    """(user, item) rows by ascending user, each user's in the file's order."""
    rows = np.loadtxt(path, np.int64)
    return rows[np.argsort(rows[:, 0], kind="stable")]


def split_last(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows without each user's last, and those last items."""
    lasts = offsets_of(np.unique(rows[:, 0], return_counts=True)[1])[1:] - 1
    return np.delete(rows, lasts, 0), rows[lasts, 1]


def past_of(rows: np.ndarray, seed: int) -> Past:
    events = {"user_id": rows[:, 0], "item_id": rows[:, 1], "timestamp": np.arange(len(rows))}
    return Past.at(DAY, Dataset(EventLog.from_table(pa.table(events))), Config(seed=seed))


def found_places(
    model: SasRec, past: Past, histories: Histories, targets: np.ndarray
) -> np.ndarray:
    """The places, counted from 0, of the targets that make their user's list."""
    lists = top_lists(model, past, histories, K)
    return lists.places[lists.items == past.items.codes(targets)[lists.owners]]


def ndcg(places: np.ndarray, users: int) -> float:
    return float((1 / np.log2(places + 2)).sum() / users)
