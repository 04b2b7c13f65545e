"""Popularity at several time scales, and how fresh the item and the user are."""

from collections.abc import Iterator

import numpy as np

from recsys.base.tables import Column, Feature
from recsys.features.facts import Facts
from recsys.features.families import Family
from recsys.features.pairs import Pairs
from recsys.retrievers.popular import recent_shares

# Half-lives in horizons.
_SCALES = {"fastest": 1 / 24, "fast": 1 / 4, "slow": 1.0, "slowest": 6.0}
# Keeps the ratio of two tiny shares near 1.
_SMALL_SHARE = 1e-7

_IDLE = Feature("history_seconds_since", "Seconds since the user's latest event", nulls="any")
_REPEATS = Feature("user_item_events", "The user's events on the item itself", nulls="any")
_REPEAT_AGE = Feature("user_item_seconds_since", "Seconds since the latest of those", nulls="any")


class Trends(Family):
    def entity_columns(self, facts: Facts, entity: str) -> Iterator[Column]:
        if entity not in ("item", "category"):
            return
        shares = {
            name: facts.total(entity, recent_shares(facts.past, life))
            for name, life in _SCALES.items()
        }
        for name, share in shares.items():
            description = (
                f"Share of events, which halve in weight every {_SCALES[name]:.2g} horizons"
            )
            yield Feature(f"share_{name}", description, high=1, nulls="never"), share
        for quick, slow in zip(shares, list(shares)[1:], strict=False):
            feature = Feature(
                f"trend_{quick}", f"`share_{quick}` over `share_{slow}`", nulls="never"
            )
            yield feature, (shares[quick] + _SMALL_SHARE) / (shares[slow] + _SMALL_SHARE)
        if entity == "item":
            yield (
                Feature("age_seconds", "Seconds since its first event", nulls="any"),
                facts.ages(entity)[1],
            )

    def pair_columns(self, pairs: Pairs) -> Iterator[Column]:
        ages = pairs.rules.calendar.seconds_since(pairs.histories.times)
        yield _IDLE, pairs.latest(ages, np.ones(len(ages), bool), np.nan)
        if pairs.config.task.exclude_seen is not None:
            activity = pairs.activity("item")
            yield _REPEATS, activity.events
            yield _REPEAT_AGE, activity.seconds_since
