"""The user, item, category, shop and brand tables of one snapshot."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from recsys.base.errors import InputError
from recsys.base.tables import Column, Feature, entity_table
from recsys.features.facts import Facts
from recsys.features.families import configured_families
from recsys.features.families.qdu import published_name
from recsys.history.past import Past
from recsys.history.totals import recent_shares

# In horizons. The mean age of the events that count is then a little over a third of a horizon.
_FALLBACK_HALF_LIFE = 0.25
_EVENTS = "Events before the cutoff"


def feature_table(past: Past, entity: str) -> pa.Table:
    """The view `<entity>_features`. Items and groups of the catalogue have a row without events."""
    facts = Facts(past)
    if entity == "user":
        ids, columns = facts.users.ids, list(_user_columns(facts))
    else:
        ids, columns = facts.ids(entity).ids, list(_entity_columns(facts, entity))
    refuse_twins([feature for feature, _ in columns])
    return entity_table(f"{entity}_id", ids, f"Features of each {entity} at the cutoff.", columns)


def refuse_twins(features: list[Feature]) -> None:
    for name, count in Counter(feature.name for feature in features).items():
        if count > 1:
            raise InputError(
                f"two features are named {name}; rename the column, retriever or feature behind one"
            )


def _user_columns(facts: Facts) -> Iterator[Column]:
    counts = facts.for_users(np.diff(facts.past.log.histories.offsets), 0)
    yield Feature("event_count", _EVENTS, nulls="never", role="stored"), counts
    if facts.user_locations is not None:
        meaning = "The commonest location of the user's events"
        yield Feature("location_id", meaning, nulls="any", role="label"), facts.user_locations
    yield from facts.profile
    for family in configured_families(facts.past.config):
        yield from family.user_columns(facts)


def _entity_columns(facts: Facts, entity: str) -> Iterator[Column]:
    published = f"{published_name(entity)}_count"
    yield Feature("event_count", _EVENTS, nulls="never", published=published), facts.count(entity)
    if entity == "item":
        meaning = "Share of recent events, which orders the popular fallback"
        shares = recent_shares(facts.past, _FALLBACK_HALF_LIFE)
        yield Feature("recent_share", meaning, high=1, nulls="never", role="stored"), shares
        for group, coded in facts.groups.items():
            yield Feature(f"{group}_id", f"The item's {group}", role="label"), coded.decode()
    for family in configured_families(facts.past.config):
        yield from family.entity_columns(facts, entity)
