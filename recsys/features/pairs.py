"""A block of users and their candidates, and each user's activity in each candidate's group."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recsys.base.hashing import hash_slot, table_size
from recsys.base.kernels import kernel
from recsys.base.ragged import ItemLists
from recsys.config import Config
from recsys.features.item_side import ItemSide
from recsys.history.histories import Histories
from recsys.history.rules import EventRules


class Activity(NamedTuple):
    """A user's events in a candidate's group. NaN where the period has no such event at all."""

    events: np.ndarray
    views: np.ndarray
    purchases: np.ndarray
    events_yesterday: np.ndarray
    views_yesterday: np.ndarray
    purchases_yesterday: np.ndarray
    events_recent: np.ndarray
    views_recent: np.ndarray
    purchases_recent: np.ndarray
    contacts: np.ndarray
    weight: np.ndarray
    seconds_since: np.ndarray
    days_since: np.ndarray


@dataclass(frozen=True)
class Pairs:
    histories: Histories
    users: pa.Table
    """Each user's row of the `user_features` view."""
    candidates: ItemLists
    item_side: ItemSide
    rules: EventRules
    config: Config
    _activity: dict[str, Activity] = field(default_factory=dict)

    def activity(self, entity: str) -> Activity:
        """For "category", "shop" or "brand", or for the "item" itself."""
        if entity not in self._activity:
            histories, rules, rows = self.histories, self.rules, self.item_side.rows
            totals = _total_activity(
                histories.offsets,
                rows(entity, histories.items),
                histories.kinds,
                *self._per_event,
                rules.is_view,
                rules.is_purchase,
                rules.is_contact,
                self.config.features.recent_days,
                self.candidates.offsets,
                rows(entity, self.candidates.items),
            )
            self._activity[entity] = Activity(*totals)
        return self._activity[entity]

    def latest(self, values: np.ndarray, events: np.ndarray, otherwise: float) -> np.ndarray:
        """For each candidate, the value of its user's latest event among those of a mask."""
        offsets, positions = self.histories.offsets, np.append(-1, np.flatnonzero(events))
        last = positions[positions.searchsorted(offsets[1:]) - 1]
        found = np.append(values, otherwise)[np.where(last >= offsets[:-1], last, -1)]
        return found[self.candidates.owners]

    def count(self, events: np.ndarray | None = None) -> np.ndarray:
        """For each candidate, its user's events: all of them, or those that a mask marks."""
        histories = self.histories
        counts = np.bincount(histories.owners, events, len(histories))
        return counts[self.candidates.owners].astype(np.float32)

    @cached_property
    def _per_event(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        calendar, times = self.rules.calendar, self.histories.times
        days_back = calendar.last_day + 1 - calendar.days(times)
        return self.rules.weights(self.histories), calendar.seconds_since(times), days_back


@kernel
def _total_activity(
    offsets: np.ndarray,
    groups: np.ndarray,
    kinds: np.ndarray,
    weights: np.ndarray,
    seconds: np.ndarray,
    days_back: np.ndarray,
    is_view: np.ndarray,
    is_purchase: np.ndarray,
    is_contact: np.ndarray,
    recent_days: int,
    candidate_offsets: np.ndarray,
    candidate_groups: np.ndarray,
) -> np.ndarray:
    """The rows of `Activity`, through a small hash table of each user's groups."""
    result = np.full((13, len(candidate_groups)), np.nan, np.float32)
    for user in range(len(offsets) - 1):
        events = offsets[user + 1] - offsets[user]
        size = table_size(events)
        keys, rows = np.full(size, -1, np.int32), np.empty(size, np.int32)
        totals, used = np.empty((events, 13)), 0
        for event in range(offsets[user], offsets[user + 1]):
            if groups[event] < 0:
                continue
            slot, kind = hash_slot(keys, groups[event]), kinds[event]
            if keys[slot] < 0:
                keys[slot], rows[slot] = groups[event], used
                totals[used] = 0.0
                used += 1
            row = rows[slot]
            for period in range(3):
                if period == 0 or days_back[event] <= (1 if period == 1 else recent_days):
                    totals[row, 3 * period] += 1
                    totals[row, 3 * period + 1] += is_view[kind]
                    totals[row, 3 * period + 2] += is_purchase[kind]
            totals[row, 9] += is_contact[kind]
            totals[row, 10] += weights[event]
            totals[row, 11], totals[row, 12] = seconds[event], days_back[event]
        for candidate in range(candidate_offsets[user], candidate_offsets[user + 1]):
            slot = hash_slot(keys, candidate_groups[candidate])
            if keys[slot] >= 0:
                for column in range(13):
                    if column >= 9 or totals[rows[slot], column // 3 * 3] > 0:
                        result[column, candidate] = totals[rows[slot], column]
    return result
