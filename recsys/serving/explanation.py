"""Why an item is in a user's list, or which stage lost it."""

from typing import Any

import numpy as np

from recsys.base.ragged import ItemLists
from recsys.candidates.matrix import FeatureMatrix
from recsys.candidates.snapshot import Users
from recsys.history.queries import Queries
from recsys.lists.eligibility import Eligibility
from recsys.lists.recommender import Recommender

_SOURCES, _FEATURES = 3, 6
# Each of this many history items, the heaviest, is left out in turn.
_TRIED = 40


class Explainer:
    """For one user under one request's rules."""

    def __init__(self, recommender: Recommender, user: Users, eligibility: Eligibility) -> None:
        self.snapshot = snapshot = recommender.snapshot
        self.blend = recommender.blend
        self.user, self.eligibility = user, eligibility
        self.listed = recommender.recommend(user, eligibility)
        self.queries = queries = eligibility.queries(snapshot, user)
        self.found = snapshot.retrieve(queries, eligibility.k)
        self.matrix = snapshot.features(user, queries, self.found)
        self.scores = self.blend.scores(self.matrix)["blend"].astype(np.float32)
        self.proposals = {
            name: model.propose(queries, max(snapshot.budget, eligibility.k))
            for name, model in snapshot.retrievers.items()
        }

    def explain(self, item: int) -> dict[str, Any]:
        stage, outcome = self._outcome(item)
        is_scored = item >= 0 and len(self.user.histories.items)
        rank = _place(self.listed, item)
        return {
            "rank": rank,
            "score": rank and float(self.listed.scores[rank - 1]),
            "lost_at": stage,
            "outcome": outcome,
            "retrievers": self._retrievers(item) if is_scored else [],
            "features": self._features(item) if is_scored else [],
        }

    def _outcome(self, item: int) -> tuple[str | None, str]:
        rank, position, k = _place(self.listed, item), _place(self.found, item), self.eligibility.k
        has_history, count = len(self.user.histories.items), len(self.scores)
        if rank and position and has_history:
            return None, f"number {rank}, with a score of {self.listed.scores[rank - 1]:.4f}."
        if rank:
            return None, f"number {rank}, as a popular item that fills the list."
        if item < 0:
            return (
                "catalogue",
                "not listed: neither the log nor the catalogue had it by the cutoff.",
            )
        if item in self.snapshot.queries(self.user).excluded.items:
            return "filters", "not listed: the user has already seen it (task.exclude_seen)."
        if item in self.queries.excluded.items:
            return "filters", "not listed: the request excludes it."
        if not self.queries.allowed[item]:
            return "filters", "not listed: it is unavailable, or outside the allowed categories."
        if not has_history:
            return "retrieval", "not listed: the user has no history, and gets more popular items."
        if position:
            place = 1 + np.count_nonzero(self.scores > self.scores[position - 1])
            if place <= k:
                return "filters", f"not listed: ranked {place}, but over a category or shop cap."
            return "ranking", f"not listed: ranked {place} of {count} candidates, and k is {k}."
        if self.snapshot.beyond_caps(np.array([item]))[0]:
            return "catalogue cap", "not listed: it is beyond the models' max_items."
        return "retrieval", f"not listed: it was not among the {count} candidates."

    def _retrievers(self, item: int) -> list[dict[str, Any]]:
        sources, queries = self._without_each_source()
        wanted = ItemLists.unscored(np.arange(len(queries) + 1), np.full(len(queries), item, "i4"))
        # The merge gives an item the largest share over place, and stops at the last candidate's.
        floor = self.found.scores.min(initial=np.inf) if item in self.found.items else np.inf
        rows = []
        for spec in self.snapshot.specs:
            place = _place(self.proposals[spec.name], item)
            whole, *rest = self.snapshot.retrievers[spec.name].score(queries, wanted)[0]
            drops = np.nan_to_num(whole - np.nan_to_num(rest))
            strongest = [n for n in np.argsort(-drops)[:_SOURCES] if drops[n] > 1e-4 * abs(whole)]
            ids = self.snapshot.codebook.items.decode(sources[strongest]).to_pylist()
            rows.append(
                {
                    "retriever": spec.name,
                    "place": place,
                    "found": bool(place and np.float32(spec.settings.share / place) >= floor),
                    "score": _number(whole),
                    "from_items": [
                        {"item_id": own, "drop": float(drops[n])}
                        for own, n in zip(ids, strongest, strict=True)
                    ],
                }
            )
        return rows

    def _without_each_source(self) -> tuple[np.ndarray, Queries]:
        """The heaviest history items, and the whole history followed by one without each."""
        views = self.queries.views
        sources = views.items[np.argsort(-views["weight"], kind="stable")[:_TRIED]]
        copies = self.user.histories.take(np.zeros(len(sources) + 1, int))
        histories = copies.where(copies.items != np.append(-1, sources)[copies.owners])
        return sources, Queries.of(histories, self.snapshot.rules, self.queries.allowed)

    def _features(self, item: int) -> list[dict[str, Any]]:
        """How much each feature adds to the score, against the other candidates' median of it."""
        chosen = ItemLists.unscored(np.array([0, 1]), np.array([item], np.int32))
        own = self.snapshot.features(self.user, self.queries, self.found, chosen).values
        others = np.hstack([own, self.matrix.values])
        usual = np.sort(others, axis=1)[:, others.shape[1] // 2]  # NaN sorts last.
        values = own.repeat(len(own) + 1, axis=1)
        np.fill_diagonal(values[:, 1:], usual)
        scores = self.blend.scores(FeatureMatrix(self.matrix.features, values))["blend"]
        effects = scores[0] - scores[1:]
        return [
            {
                "feature": self.matrix.names[n],
                "value": _number(own[n, 0]),
                "usual": _number(usual[n]),
                "effect": float(effects[n]),
            }
            for n in np.argsort(-np.abs(effects), kind="stable")[:_FEATURES]
            if effects[n]
        ]


def _place(lists: ItemLists, item: int) -> int | None:
    places = np.flatnonzero(lists.items == item)
    return int(places[0]) + 1 if len(places) else None


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
