"""Popularity at several time scales, and how fresh the item and the user are."""

from collections.abc import Iterator

import numpy as np

from recsys.base.kernels import kernel
from recsys.base.tables import Column, Feature
from recsys.features.facts import Facts
from recsys.features.families import Family
from recsys.features.pairs import Pairs
from recsys.history.totals import listing_ages, recent_events, recent_shares

# Half-lives in horizons.
_SCALES = {"fastest": 1 / 24, "fast": 1 / 4, "slow": 1.0, "slowest": 6.0}
# Keeps the ratio of two tiny shares near 1.
_SMALL_SHARE = 1e-7

_IDLE = Feature("history_seconds_since", "Seconds since the user's latest event", nulls="any")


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
            yield from _item_columns(facts)

    def pair_columns(self, pairs: Pairs) -> Iterator[Column]:
        ages = pairs.rules.calendar.seconds_since(pairs.histories.times)
        yield _IDLE, pairs.latest(ages, np.ones(len(ages), bool), np.nan)


def _item_columns(facts: Facts) -> Iterator[Column]:
    past, events = facts.past, facts.events
    yield (
        Feature("age_seconds", "Seconds since its first event", nulls="any"),
        facts.ages("item")[1],
    )
    if "created_at" in past.catalogue.schema.names:
        listed = Feature("listed_seconds", "Seconds since its `created_at`", nulls="any")
        yield listed, listing_ages(past)
    is_first = _first_events(events.offsets, events.items, len(past.items))
    users = facts.count("item", is_first)
    reach = Feature("reach", "The share of users who have an event on it", high=1, nulls="never")
    yield reach, users / max(len(past.log.users), 1)
    repeats = Feature("events_per_user", "Its events over its users", nulls="never")
    yield repeats, (facts.count("item") + 1) / (users + 1)
    for name in ("fast", "slow"):
        counts = recent_events(past, _SCALES[name], is_first)
        meaning = f"As `share_{name}`, but of users' first events on an item"
        feature = Feature(f"newcomers_{name}", meaning, high=1, nulls="never")
        yield feature, counts / (counts.sum() or 1)


@kernel
def _first_events(offsets: np.ndarray, items: np.ndarray, count: int) -> np.ndarray:
    """Whether each event is its user's first on the item. A guest's never is."""
    is_first, last_user = np.zeros(len(items), np.bool_), np.full(count, -1, np.int32)
    for user in range(len(offsets) - 2):
        for event in range(offsets[user], offsets[user + 1]):
            is_first[event] = last_user[items[event]] != user
            last_user[items[event]] = user
    return is_first
