"""Score every stage on a window that nothing was fitted or tuned on."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.base.blocks import map_blocks
from recsys.base.ids import Vocabulary
from recsys.base.ragged import ItemLists, find_in_lists
from recsys.base.tables import list_parts
from recsys.candidates.snapshot import USERS_PER_BLOCK, Snapshot
from recsys.history.views import distinct_items
from recsys.lists.eligibility import Eligibility
from recsys.log.catalogue import aligned_items
from recsys.ranking.ranker import Blend
from recsys.training.window import Window

# QDU's estimate of the weight that the qualification round gave to novel recall.
_NOVEL_WEIGHT = 0.85


def evaluate(
    window: Window, snapshot: Snapshot, blend: Blend, listings: pa.Table | None
) -> dict[str, Any]:
    """Metrics by stage. `listings` gives the categories of targets, new items included."""
    k, stages = snapshot.config.task.k, stage_lists(window, snapshot, blend)
    novel = novel_targets(window, snapshot, listings)
    recalls = {stage: window.recalls(lists) for stage, lists in stages.items()}
    metrics = {}
    for stage, lists in stages.items():
        row = {"recall": _mean(recalls[stage]), "recall_se": _standard_error(recalls[stage])}
        if novel is not None:
            hits = np.bincount(
                lists.owners, lists.within(novel.where(novel.items >= 0)), len(window)
            )
            row["novel_recall"] = _mean((hits / np.maximum(novel.lengths, 1))[novel.lengths > 0])
            row["mix"] = (1 - _NOVEL_WEIGHT) * row["recall"] + _NOVEL_WEIGHT * row["novel_recall"]
        row["ndcg"] = _mean(ndcgs(lists, window.hits(lists), window.target_lists.lengths, k))
        row["coverage"] = len(np.unique(lists.items)) / len(window.codebook.items)
        metrics[stage] = row
    lift = recalls["blend"] - recalls["popularity"]
    return {
        "k": k,
        "users": len(window),
        "candidates_recall": _mean(window.recalls(window.candidates)),
        "candidates_per_user": _mean(window.candidates.lengths),
        "lift_over_popularity": _mean(lift),
        "lift_se": _standard_error(lift),
        "stages": metrics,
    }


def stage_lists(window: Window, snapshot: Snapshot, blend: Blend) -> dict[str, ItemLists]:
    """The lists of popularity, retrieval alone, each ranker and the blend, under the same rules."""
    eligibility, all_users = Eligibility.of(snapshot.config.task), window.users
    proposing = [spec.name for spec in snapshot.specs if spec.settings.share]

    def one_block(block: slice) -> dict[str, ItemLists]:
        users, found = (
            all_users.block(block),
            window.candidates.take(np.arange(block.start, block.stop)),
        )
        queries = eligibility.queries(snapshot, users)
        stages = {"popularity": found.where(np.zeros(len(found.items), bool))}
        for name in proposing if len(proposing) > 1 else ():
            stages[f"retriever {name}"] = snapshot.retrievers[name].propose(queries, eligibility.k)
        stages["retrieval"] = found
        for name, scores in blend.scores(snapshot.features(users, queries, found)).items():
            stages[name] = replace(found, scores=scores.astype(np.float32))
        return {
            name: eligibility.lists(own, queries, snapshot.item_side)
            for name, own in stages.items()
        }

    blocks = list(map_blocks(one_block, len(window), USERS_PER_BLOCK))
    return {stage: ItemLists.concatenate(block[stage] for block in blocks) for stage in blocks[0]}


def novel_targets(
    window: Window, snapshot: Snapshot, listings: pa.Table | None
) -> ItemLists | None:
    """The targets in a category that is absent from their user's history."""
    categories = snapshot.item_side.groups.get("category")
    if categories is None:
        return None
    _, ids = list_parts(window.targets["item_ids"])
    distinct = Vocabulary.of(ids)
    labels = aligned_items(listings, distinct)["category_id"].take(distinct.codes(ids))
    histories, targets = window.users.histories, window.target_lists
    visited = categories.codes[histories.items]
    familiar = distinct_items(histories.owners[visited >= 0], visited[visited >= 0], len(window))
    found = find_in_lists(
        familiar.offsets, familiar.items, targets.owners, categories.vocabulary.codes(labels)
    )
    return targets.where((found < 0) & labels.is_valid().to_numpy())


def ndcgs(lists: ItemLists, hits: np.ndarray, target_counts: np.ndarray, k: int) -> np.ndarray:
    discounts = 1 / np.log2(np.arange(k) + 2)
    gains = np.bincount(lists.owners, hits * discounts[lists.places], len(lists))
    return gains / discounts.cumsum()[np.minimum(target_counts, k) - 1]


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else 0.0


def _standard_error(values: np.ndarray) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 0.0
