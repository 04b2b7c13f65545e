"""Score every stage on a window that nothing was fitted or tuned on."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.base.blocks import map_blocks
from recsys.base.ids import Vocabulary
from recsys.base.ragged import ItemLists, find_in_lists
from recsys.base.tables import list_parts
from recsys.base.top import best_first
from recsys.candidates.snapshot import USERS_PER_BLOCK, Snapshot
from recsys.history.views import distinct_items
from recsys.lists.eligibility import Eligibility
from recsys.log.catalogue import aligned_items
from recsys.ranking.ranker import Blend
from recsys.training import breakdown
from recsys.training.breakdown import mean_and_error
from recsys.training.window import Window

# QDU's estimate of the weight that the qualification round gave to novel recall.
_NOVEL_WEIGHT = 0.85


def evaluate(
    window: Window, snapshot: Snapshot, blend: Blend, listings: pa.Table | None
) -> dict[str, Any]:
    """Metrics by stage. `listings` gives the categories of targets, new items included."""
    k, (stages, proposals, unfiltered) = (
        snapshot.config.task.k,
        stage_lists(window, snapshot, blend),
    )
    novel = novel_targets(window, snapshot, listings)
    recalls = {stage: window.recalls(lists) for stage, lists in stages.items()}
    metrics = {}
    for stage, lists in stages.items():
        row = dict(zip(("recall", "recall_se"), mean_and_error(recalls[stage]), strict=True))
        if novel is not None:
            hits = np.bincount(
                lists.owners, lists.within(novel.where(novel.items >= 0)), len(window)
            )
            row["novel_recall"] = _mean((hits / np.maximum(novel.lengths, 1))[novel.lengths > 0])
            row["mix"] = (1 - _NOVEL_WEIGHT) * row["recall"] + _NOVEL_WEIGHT * row["novel_recall"]
        row["ndcg"] = _mean(ndcgs(lists, window.hits(lists), window.target_lists.lengths, k))
        row["coverage"] = len(np.unique(lists.items)) / len(window.codebook.items)
        metrics[stage] = row
    lift, lift_error = mean_and_error(recalls["blend"] - recalls["popularity"])
    found = {stage: breakdown.found_targets(window, lists) for stage, lists in stages.items()}
    singles = [stage for stage in stages if stage.startswith("retriever ")] or ["retrieval"]
    return {
        "k": k,
        "users": len(window),
        "candidates_recall": _mean(window.recalls(window.candidates)),
        "candidates_per_user": _mean(window.candidates.lengths),
        "lift_over_popularity": lift,
        "lift_se": lift_error,
        "best_retriever": max(singles, key=lambda stage: recalls[stage].sum()),
        "stages": metrics,
        "retrievers": breakdown.unique_recalls(window, proposals),
        "by_history": breakdown.by_history(window, found),
        "by_popularity": breakdown.by_popularity(window, snapshot, found),
        "losses": breakdown.losses(
            window, snapshot, found["blend"], breakdown.found_targets(window, unfiltered)
        ),
        "concentration": {stage: breakdown.concentration(own) for stage, own in stages.items()},
    }


def stage_lists(
    window: Window, snapshot: Snapshot, blend: Blend
) -> tuple[dict[str, ItemLists], dict[str, ItemLists], ItemLists]:
    """The lists of popularity, retrieval alone, each ranker and the blend, under the same rules.

    Then all that each retriever proposes, and the blend's lists as they are before the rules.
    """
    eligibility, all_users = Eligibility.of(snapshot.config.task), window.users

    def one_block(block: slice) -> tuple[dict[str, ItemLists], dict[str, ItemLists], ItemLists]:
        users, found = (
            all_users.block(block),
            window.candidates.take(np.arange(block.start, block.stop)),
        )
        queries = eligibility.queries(snapshot, users)
        stages = {"popularity": found.where(np.zeros(len(found.items), bool))}
        proposals = {
            spec.name: snapshot.retrievers[spec.name].propose(queries, snapshot.budget)
            for spec in snapshot.specs
            if spec.settings.share or spec.settings.ranked
        }
        if len(proposals) > 1:
            stages |= {f"retriever {name}": own for name, own in proposals.items()}
        stages["retrieval"] = found
        for name, scores in blend.scores(snapshot.features(users, queries, found)).items():
            stages[name] = replace(found, scores=scores.astype(np.float32))
        lists = {
            name: eligibility.lists(own, queries, snapshot.item_side)
            for name, own in stages.items()
        }
        return lists, proposals, best_first(stages["blend"], eligibility.k)

    def joined(blocks: tuple[dict[str, ItemLists], ...]) -> dict[str, ItemLists]:
        return {name: ItemLists.concatenate(block[name] for block in blocks) for name in blocks[0]}

    blocks = map_blocks(one_block, len(window), USERS_PER_BLOCK, anywhere=True)
    lists, proposals, tops = zip(*blocks, strict=True)
    return joined(lists), joined(proposals), ItemLists.concatenate(tops)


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
    return mean_and_error(values)[0]
