"""The linear models' Recall@20 on the papers' own splits, and SANSA and ELSA against dense EASE."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.support.measure import in_new_process, peak_gb, print_table, timed
from recsys.base.blocks import map_blocks
from recsys.base.ids import Vocabulary
from recsys.base.ragged import ItemLists, offsets_of
from recsys.config import Config
from recsys.history.histories import Histories
from recsys.history.past import Past
from recsys.history.queries import Queries
from recsys.log.calendar import DAY
from recsys.log.events import Dataset, EventLog
from recsys.retrievers.contract import Retriever
from recsys.retrievers.linear import Elsa, LinearAutoencoder, Sansa
from recsys.retrievers.linear.model import LinearModel

K = 20
EVERY = 10**6
DAN = {"regularization": 20, "dropout": 0.6, "item_exponent": 0.2, "user_exponent": 0.3}
RDLAE = {"regularization": 70, "dropout": 0.5, "diagonal": 0.4}
# The Gowalla settings are their authors'. The others were chosen on a part of the training file.
RUNS: dict[str, tuple[str, type[LinearModel], dict[str, Any]]] = {
    "ease": ("gowalla_weak", LinearAutoencoder, {"regularization": 80}),
    "rdlae": ("gowalla_strong", LinearAutoencoder, RDLAE),
    "ease_dan": ("gowalla_strong", LinearAutoencoder, DAN),
    "cds_ease": ("amazon_cds", LinearAutoencoder, {"regularization": 50}),
    "sansa": ("amazon_cds", Sansa, {}),
    "elsa": ("amazon_cds", Elsa, {}),
}
PUBLISHED = {"ease": 0.1765, "rdlae": 0.2499, "ease_dan": 0.2527}


def run(shared: Path, scratch: Path) -> dict:
    rows: dict[str, dict[str, Any]] = {}
    for name, (data, kind, settings) in RUNS.items():
        figures = in_new_process(measure, shared / "data/papers" / data, kind, settings)
        rows[name] = {"model": name, "data": data, "published": PUBLISHED.get(name, "")} | figures
    print_table(f"Recall@{K}, with the peak memory of the whole process", rows.values())
    dense = rows["cds_ease"]
    return {name: row["recall"] for name, row in rows.items()} | {
        "sansa_recall_ratio": rows["sansa"]["recall"] / dense["recall"],
        "sansa_memory_ratio": rows["sansa"]["peak_gb"] / dense["peak_gb"],
        "elsa_recall_ratio": rows["elsa"]["recall"] / dense["recall"],
    }


def measure(folder: Path, kind: type[LinearModel], settings: dict[str, Any]) -> dict[str, float]:
    """A folder with test_in.txt holds out whole users, and caps recall's denominator at K."""
    train, is_strong = read_pairs(folder / "train.txt"), (folder / "test_in.txt").exists()
    past = past_of(train)
    seconds, model = timed(lambda: kind.fit(past, kind.Settings(max_items=EVERY, **settings)))
    shown = read_pairs(folder / "test_in.txt") if is_strong else train
    targets = read_pairs(folder / "test.txt")
    seen = lists_of(shown, Vocabulary.of(pa.array(targets[:, 0])), past.items)
    zeros = np.zeros(len(seen.items), np.int64)
    histories = Histories(seen.offsets, seen.items, zeros.astype(np.int32), zeros)
    lists = top_lists(model, past, histories, K)
    return {
        "recall": float(user_recalls(lists, past, targets, K if is_strong else EVERY).mean()),
        "fit_seconds": seconds,
        "model_gb": float(model.summary()["megabytes"]) / 1000,
        "peak_gb": peak_gb(),
    }


def read_pairs(path: Path) -> np.ndarray:
    """Distinct (user, item) rows in ascending order, from lines of a user and then items."""
    lines = [np.array(line.split(), np.int64) for line in path.read_text().splitlines()]
    users = np.repeat([line[0] for line in lines], [len(line) - 1 for line in lines])
    return np.unique(np.stack([users, np.concatenate([line[1:] for line in lines])], 1), axis=0)


def past_of(pairs: np.ndarray) -> Past:
    times = np.zeros(len(pairs), np.int64)
    events = pa.table({"user_id": pairs[:, 0], "item_id": pairs[:, 1], "timestamp": times})
    config = Config.model_validate({"history": {"max_items_fitted": EVERY}})
    return Past.at(DAY, Dataset(EventLog.from_table(events)), config)


def top_lists(model: Retriever, past: Past, histories: Histories, k: int) -> ItemLists:
    def one_block(users: slice) -> ItemLists:
        return model.propose(Queries.of(histories.block(users), past.rules), k)

    return ItemLists.concatenate(map_blocks(one_block, len(histories), 512))


def lists_of(pairs: np.ndarray, users: Vocabulary, items: Vocabulary) -> ItemLists:
    owners, codes = users.codes(pairs[:, 0]), items.codes(pairs[:, 1])
    known = (owners >= 0) & (codes >= 0)
    offsets = offsets_of(np.bincount(owners[known], minlength=len(users)))
    return ItemLists.unscored(offsets, codes[known])


def user_recalls(lists: ItemLists, past: Past, targets: np.ndarray, cap: int = EVERY) -> np.ndarray:
    """From a list for each user with a target. A target that the past lacks is a miss."""
    users = Vocabulary.of(pa.array(targets[:, 0]))
    hits = np.bincount(lists.owners, lists.within(lists_of(targets, users, past.items)), len(users))
    return hits / np.minimum(np.bincount(users.codes(targets[:, 0])), cap)
