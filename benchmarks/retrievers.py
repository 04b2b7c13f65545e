"""Every retriever alone, at its own defaults, on the last horizon before each task's cutoff."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.papers_linear import top_lists
from benchmarks.support.measure import print_table, timed
from benchmarks.support.tasks import LARGE_TASKS
from recsys.base.ragged import ItemLists
from recsys.config.loading import load_config
from recsys.history.past import Past
from recsys.history.views import distinct_items, seen_items
from recsys.ingest import read_dataset
from recsys.log.calendar import shifted
from recsys.log.cutoffs import live_cutoff
from recsys.retrievers.registry import configured_retrievers

USERS, DEPTH = 5000, 300
# Beside the default preset's. SASRec has the bounded training of the amazme preset.
OTHERS: dict[str, dict[str, Any]] = {
    name: {} for name in ("sansa", "elsa", "shop_rule", "qualification", "word2vec", "minhash")
} | {"sasrec": {"max_items": 30_000, "learning_rate": 0.003, "max_events": 2_000_000}}


def run(shared: Path, scratch: Path) -> dict:
    figures = {}
    for task in LARGE_TASKS:
        rows = compare(shared / "data/tasks" / task / "recsys.toml")
        print_table(
            f"{task}: recall at k, at {DEPTH}, and at {DEPTH} where no other finds it", rows
        )
        figures[task] = {row["retriever"]: row["at k"] for row in rows}
    return figures


def compare(path: Path) -> list[dict[str, Any]]:
    config = load_config(path, {"retrievers": OTHERS})
    dataset = read_dataset(config.data)
    end = live_cutoff(dataset.events, config)
    cutoff = shifted(end, -config.task.horizon, config.data.timezone)
    past, future = Past.at(cutoff, dataset, config), dataset.events.between(cutoff, end)
    owners, items = (
        future["user_id"].codes_in(past.log.users),
        future["item_id"].codes_in(past.items),
    )
    # Items that are new in the window get codes of their own, and stay in the denominator.
    items = np.where(items < 0, len(past.items) + future["item_id"].codes, items)
    targets = distinct_items(owners[owners >= 0], items[owners >= 0], len(past.log.users))
    targets = targets.where(~targets.within(seen_items(past.log.histories, past.rules)))
    users = np.random.default_rng(0).permutation(np.flatnonzero(targets.lengths))[:USERS]
    targets, histories = targets.take(users), past.log.histories.take(users)
    gains = 1 / targets.lengths[targets.owners] / len(users)

    def places_in(lists: ItemLists) -> np.ndarray:
        return np.append(lists.places, DEPTH)[targets.positions_in(lists)]

    rows, places = [], []
    for spec in configured_retrievers(config):
        fit_seconds, model = timed(lambda: spec.kind.fit(past, spec.settings))  # noqa: B023
        seconds, lists = timed(lambda: top_lists(model, past, histories, DEPTH), 2)  # noqa: B023
        if len(lists.items):
            places.append(places_in(lists))
            rows.append(
                {
                    "retriever": spec.name,
                    "at k": gains @ (places[-1] < config.task.k),
                    f"at {DEPTH}": gains @ (places[-1] < DEPTH),
                    "fit seconds": fit_seconds,
                    "ms per user": 1000 * seconds / len(users),
                }
            )
    is_found = np.array(places) < DEPTH
    for row, own in zip(rows, is_found & (is_found.sum(0) == 1), strict=True):
        row |= {"only it": gains @ own, "only its hits": int(own.sum())}
    return rows
