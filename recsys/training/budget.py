"""Share the candidate budget by the extra hits that each retriever finds on past windows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from recsys.base.blocks import map_blocks
from recsys.base.ragged import ItemLists, find_in_lists
from recsys.candidates.snapshot import USERS_PER_BLOCK, Retrieval
from recsys.config import Config
from recsys.history.views import distinct_items
from recsys.training.window import Window

# The lengths of lists vary far less than their hits, so a few users measure them.
_USERS_FOR_COSTS = 128
# Each retriever is credited with this many users' recall, spread over its places, so that a few
# hits on a small log decide nothing.
_PRIOR_HITS = 2.0
# A retriever without a share stays as a feature only with this much of the best one's recall.
_MIN_RECALL = 0.5


@dataclass(frozen=True)
class Places:
    """For each retriever and each of some (user, item) pairs, its place from 0, or the budget."""

    hits: np.ndarray
    gains: np.ndarray
    """What each target in `hits` adds to its user's recall."""
    users: int
    proposed: np.ndarray
    """Of everything proposed to the first `sampled` users."""
    sampled: int

    @classmethod
    def of(cls, window: Window, retrieval: Retrieval) -> Self:
        budget, users, targets = retrieval.budget, window.users, window.target_lists
        models = [retrieval.retrievers[s.name] for s in retrieval.specs if s.settings.share]

        def one_block(block: slice) -> tuple[np.ndarray, np.ndarray]:
            queries = retrieval.queries(users.block(block))
            lists = [model.propose(queries, budget) for model in models]
            own = targets.take(np.arange(block.start, block.stop))
            hits = _places(own.where(own.items >= 0), lists, budget)
            if block.start >= _USERS_FOR_COSTS:
                return hits, hits[:, :0]
            owners = np.concatenate([one.owners for one in lists])
            every = distinct_items(owners, np.concatenate([one.items for one in lists]), len(own))
            return hits, _places(every, lists, budget)

        blocks = map_blocks(one_block, len(window), USERS_PER_BLOCK, anywhere=True)
        hits, proposed = zip(*blocks, strict=True)
        gains = (1 / targets.lengths)[targets.owners[targets.items >= 0]]
        sampled = min(len(window), _USERS_FOR_COSTS)
        return cls(np.hstack(hits), gains, len(window), np.hstack(proposed), sampled)

    @classmethod
    def pooled(cls, parts: Iterable["Places"]) -> Self:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        hits, gains, users, proposed, sampled = columns
        return cls(np.hstack(hits), np.hstack(gains), sum(users), np.hstack(proposed), sum(sampled))

    def recalls(self, depth: int) -> np.ndarray:
        return (self.hits < depth) @ self.gains / max(self.users, 1)


def measured_shares(places: Places, names: list[str], k: int, budget: int) -> list[dict[str, Any]]:
    """A record for each retriever. The best one at k gets at least k, for its own whole list."""
    at_k, at_budget = places.recalls(k), places.recalls(budget)
    depths = np.zeros(len(names), int)
    depths[at_k.argmax()] = k
    depths = grow_depths(places, depths, budget)
    # Lists that do not overlap fill the budget sooner, and the turns must still reach place k.
    best, others = at_k.argmax(), depths.sum() - depths[at_k.argmax()]
    depths[best] = max(depths[best], -(-k * others // max(budget - k, 1)))
    is_found = places.hits < budget
    unique = (is_found & (is_found.sum(0) == 1)) @ places.gains / max(places.users, 1)
    is_idle = (places.proposed == budget).all(1)
    is_weak = is_idle | (at_budget < _MIN_RECALL * at_budget.max())
    return [
        {
            "retriever": name,
            "share": int(depths[n]),
            "kept": bool(depths[n] or not is_weak[n]),
            "best": bool(n == best),
            "recall_at_k": float(at_k[n]),
            "recall_at_budget": float(at_budget[n]),
            "unique_recall": float(unique[n]),
        }
        for n, name in enumerate(names)
    ]


def grow_depths(places: Places, depths: np.ndarray, budget: int) -> np.ndarray:
    """Greedily deepen the list whose next stretch gives most new recall for each new candidate."""
    depths, step = depths.copy(), max(budget // 30, 1)
    prior = _PRIOR_HITS * np.log1p(np.arange(budget + 1) / 10) / np.log1p(budget / 10)
    while True:
        is_new = (places.proposed >= depths[:, np.newaxis]).all(0)
        is_missed = (places.hits >= depths[:, np.newaxis]).all(0)
        room = budget * places.sampled - np.count_nonzero(~is_new)
        best = 0.0, 0, 0
        for n, depth in enumerate(depths):
            costs = np.bincount(places.proposed[n, is_new], minlength=budget + 1)[:-1].cumsum()
            gains = np.bincount(places.hits[n, is_missed], places.gains[is_missed], budget + 1)
            gains = gains[:-1].cumsum() + prior[1:] - prior[depth]
            for end in range(depth + step, budget + 1, step):
                if 0 < costs[end - 1] <= room:
                    # A step's worth is added to the cost, against short stretches that were lucky.
                    best = max(
                        best, (gains[end - 1] / (costs[end - 1] + step * places.sampled), n, end)
                    )
        if not best[0]:
            return depths
        depths[best[1]] = best[2]


def with_shares(config: Config, records: list[dict[str, Any]]) -> Config:
    retrievers = dict(config.retrievers)
    for record in records:
        changes = {"share": record["share"], "enabled": record["kept"]}
        retrievers[record["retriever"]] = retrievers[record["retriever"]] | changes
    return config.model_copy(update={"retrievers": retrievers})


def _places(pairs: ItemLists, lists: list[ItemLists], budget: int) -> np.ndarray:
    places = np.full((len(lists), len(pairs.items) + 1), budget)
    for row, own in zip(places, lists, strict=True):
        row[find_in_lists(pairs.offsets, pairs.items, own.owners, own.items)] = own.places
    return places[:, :-1]
