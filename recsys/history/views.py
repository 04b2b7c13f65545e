"""History views: sparse user-by-item matrices that each keep one detail of the events."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from recsys.base.kernels import kernel
from recsys.base.ragged import ItemLists, offsets_of, owners_of
from recsys.base.tables import LARGEST, Feature, entity_table, list_column
from recsys.base.top import radix_order, top_of_lists
from recsys.history.histories import Codebook, Histories
from recsys.history.rules import EventRules
from recsys.log.calendar import DAY

# Each view's meaning and largest value.
VIEWS = {
    "weight": ("Largest behaviour-and-recency weight of its events; a user's sum to 1", 1.0),
    "seen": ("1 for every item with an event", 1.0),
    "count": ("Events on the item", LARGEST),
    "contact": ("1 if the user made a contact on the item", 1.0),
    "contact_count": ("Contacts on the item", LARGEST),
    "time_decay": ("Falls with the whole days since the last visit", 1.0),
    "position_decay": ("Falls with the number of items visited more recently", 1.0),
    "click_days": ("Distinct days with an event on the item", LARGEST),
    "return_days": ("Distinct days with an event on the item, less the first", LARGEST),
    "contact_days": ("Distinct days with a contact on the item", LARGEST),
}
_WEIGHT, _COUNT, _CONTACTS, _DAYS, _CONTACT_DAYS, _NEWER, _AGE = range(7)


@dataclass(frozen=True)
class HistoryViews:
    """Each user's distinct items, ascending. `views[name]` has one float32 value for each."""

    offsets: np.ndarray
    items: np.ndarray
    totals: np.ndarray = field(repr=False)
    rules: EventRules = field(repr=False)

    @classmethod
    def of(cls, histories: Histories, rules: EventRules, max_items: int | None = None) -> Self:
        """Views of the events in the history window, cut to each user's heaviest `max_items`."""
        histories = in_window(histories, rules)
        offsets, items, totals = _total_pairs(
            histories.offsets,
            histories.items,
            rules.weights(histories),
            rules.is_contact[histories.kinds],
            rules.calendar.days(histories.times),
            rules.calendar.cutoff - histories.times,
        )
        if max_items is not None and len(items) > max_items:
            # The newest item wins a tie, so that the cut does not depend on ids.
            newer = (2 * totals[_NEWER]).astype(np.int32)
            offsets, kept = top_of_lists(offsets, newer, totals[_WEIGHT].copy(), max_items)
            kept.sort()
            items, totals = items[kept], totals[:, kept]
        return cls(offsets, items, totals, rules)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def owners(self) -> np.ndarray:
        return owners_of(self.offsets)

    def __getitem__(self, name: str) -> np.ndarray:
        return np.ascontiguousarray(self._values(name), np.float32)

    def lists(self, name: str) -> ItemLists:
        return ItemLists(self.offsets, self.items, self[name])

    def _values(self, name: str) -> np.ndarray:
        totals, settings = self.totals, self.rules.settings
        match name:
            case "seen":
                return np.ones(len(self.items))
            case "contact":
                return totals[_CONTACTS] > 0
            case "time_decay":
                return np.exp(-settings.time_decay * totals[_AGE].astype(np.float64))
            case "position_decay":
                return np.exp(-settings.position_decay * totals[_NEWER].astype(np.float64))
            case "return_days":
                return totals[_DAYS] - 1
        rows = {"weight": _WEIGHT, "count": _COUNT, "contact_count": _CONTACTS}
        return totals[(rows | {"click_days": _DAYS, "contact_days": _CONTACT_DAYS})[name]]


def in_window(histories: Histories, rules: EventRules) -> Histories:
    """The events that `history.window` lets retrieval read."""
    start = rules.window_start
    return histories if start is None else histories.where(histories.times >= start)


def seen_items(histories: Histories, rules: EventRules) -> ItemLists:
    """The items that each user's events keep off their list, ascending."""
    if not rules.is_excluding.all():
        histories = histories.where(rules.is_excluding[histories.kinds])
    return distinct_items(histories.owners, histories.items, len(histories))


def distinct_items(owners: np.ndarray, items: np.ndarray, count: int) -> ItemLists:
    """Ascending lists of the distinct items that each of `count` owners has."""
    pairs = np.sort((owners.astype(np.int64) << 32) | items)
    first = np.ones(len(pairs), bool)
    first[1:] = pairs[1:] != pairs[:-1]
    pairs = pairs[first]
    offsets = offsets_of(np.bincount(pairs >> 32, minlength=count))
    return ItemLists.unscored(offsets, pairs.astype(np.int32))


def view_table(name: str, view: ItemLists, user_ids: pa.Array, codebook: Codebook) -> pa.Table:
    """The Feast view `history_<name>`: a sparse row for each user, without its zeros."""
    view = view if view.scores.all() else view.where(view.scores != 0)
    description, high = VIEWS[name]
    items = Feature("item_ids", "The user's items, ascending", nulls="never", role="label")
    values = Feature("values", description, high=high, nulls="never", role="stored")
    columns = [
        (items, list_column(view.offsets, codebook.items.coded(view.items))),
        (values, list_column(view.offsets, view.scores)),
    ]
    return entity_table("user_id", user_ids, f"History matrix. {description}.", columns)


@kernel
def _total_pairs(
    offsets: np.ndarray,
    items: np.ndarray,
    weights: np.ndarray,
    is_contact: np.ndarray,
    days: np.ndarray,
    ages: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    pair_offsets = np.zeros(len(offsets), np.int64)
    pair_items = np.empty(len(items), np.int32)
    totals = np.zeros((7, len(items)), np.float32)
    ends_pair = np.full(len(items), -1, np.int64)  # The pair whose last visit each event is.
    pair = -1
    for user in range(len(offsets) - 1):
        start, end, first_pair = offsets[user], offsets[user + 1], pair + 1
        previous, day, contact_day = -1, -1, -1
        for position in radix_order(items[start:end].astype(np.uint64)):
            event = start + position
            if previous < 0 or items[event] != items[previous]:
                pair, day, contact_day = pair + 1, -1, -1
                pair_items[pair] = items[event]
            else:
                ends_pair[previous] = -1
            ends_pair[event], previous = pair, event
            totals[_WEIGHT, pair] = max(totals[_WEIGHT, pair], weights[event])
            totals[_COUNT, pair] += 1
            totals[_AGE, pair] = ages[event] // DAY
            totals[_DAYS, pair] += days[event] != day
            day = days[event]
            if is_contact[event]:
                totals[_CONTACTS, pair] += 1
                totals[_CONTACT_DAYS, pair] += day != contact_day
                contact_day = day
        pair_offsets[user + 1] = pair + 1
        total = 0.0
        for own in range(first_pair, pair + 1):
            total += totals[_WEIGHT, own]
        for own in range(first_pair, pair + 1 if total > 0 else first_pair):
            totals[_WEIGHT, own] /= total
        _count_newer(ends_pair[start:end], ages[start:end], totals[_NEWER])
    return pair_offsets, pair_items[: pair + 1], totals[:, : pair + 1]


@kernel
def _count_newer(ends_pair: np.ndarray, ages: np.ndarray, newer: np.ndarray) -> None:
    """For one user's pairs, the number last visited later, with ties averaged."""
    passed, end = 0, len(ages)
    while end > 0:
        start, tied = end, 0
        while start > 0 and ages[start - 1] == ages[end - 1]:
            start -= 1
            tied += ends_pair[start] >= 0
        for event in range(start, end):
            if ends_pair[event] >= 0:
                newer[ends_pair[event]] = passed + (tied - 1) / 2
        passed, end = passed + tied, start
