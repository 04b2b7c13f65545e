"""How much more an item is wanted where the user is than elsewhere."""

from collections.abc import Iterator

import numpy as np

from recsys.base.tables import Column, Feature
from recsys.features.facts import Facts
from recsys.features.families import Family
from recsys.features.label_counts import label_count_columns
from recsys.features.pairs import Pairs

_BY_LOCATION = "events_by_location"
# Events that both sides of the lift start from.
_PRIOR = 2.0
_SHARE = Feature(
    "location_share", "The share of all events that are in the user's location", 0, 1, "any"
)
_LOCAL = Feature("local_events", "Events on the item in the user's location", nulls="any")
_LIFT = Feature("local_lift", "Those, over what the location's size would give", nulls="any")


class Locations(Family):
    def user_columns(self, facts: Facts) -> Iterator[Column]:
        if locations := facts.past.log.locations:
            counts = np.bincount(locations.codes + 1, minlength=len(locations.vocabulary) + 1)
            shares = np.append(counts[1:] / max(counts.sum(), 1), np.nan)
            yield _SHARE, shares[locations.vocabulary.codes(facts.user_locations)]

    def entity_columns(self, facts: Facts, entity: str) -> Iterator[Column]:
        if entity == "item" and (locations := facts.past.log.locations):
            meaning, count = "Events on the item by location", len(facts.past.items)
            yield from label_count_columns(
                _BY_LOCATION, meaning, facts.events.items, locations, count
            )

    def pair_columns(self, pairs: Pairs) -> Iterator[Column]:
        side, items, owners = pairs.item_side, pairs.candidates.items, pairs.candidates.owners
        if counts := side.label_counts.get(_BY_LOCATION):
            local = np.fmax(counts.lookup(items, owners, pairs.users["location_id"]), 0)
            expected = pairs.users[_SHARE.name].to_numpy()[owners]
            expected *= side.column("item", "event_count", items)
            yield _LOCAL, local
            yield _LIFT, (local + _PRIOR) / (expected + _PRIOR)
