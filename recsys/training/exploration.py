"""QDU's first question: which parts of a user's past explain what they do next?"""

from typing import Any

import numpy as np

from recsys.base.ragged import find_in_lists
from recsys.history.past import Past
from recsys.history.views import distinct_items
from recsys.log.catalogue import GROUPS
from recsys.log.events import Coded, EventLog
from recsys.training.window import seeded

_USERS = 20_000
_DAYS = 60


def explore(past: Past, future: EventLog) -> dict[str, Any]:
    """On a sample of the users who are active on both sides of the cutoff, for items and groups.

    A past event "returns" if its user has any event on the same item, or group, in `future`.
    """
    calendar, log = past.rules.calendar, past.log
    owners, items = future["user_id"].codes_in(log.users), future["item_id"].codes_in(past.items)
    active = np.unique(owners[owners >= 0])
    users = np.sort(seeded(past.config.seed, calendar.cutoff).permutation(active)[:_USERS])
    is_sampled = np.isin(owners, users) & (items >= 0)
    owners, items = users.searchsorted(owners[is_sampled]), items[is_sampled]
    histories, kinds = log.histories.take(users), log.codebook.event_types.ids.to_pylist()
    days = calendar.last_day + 1 - calendar.days(histories.times)
    levels = {"item": np.arange(len(past.items), dtype=np.int32)} | {
        group: Coded.of(past.catalogue[f"{group}_id"]).codes
        for group in GROUPS
        if f"{group}_id" in past.catalogue.schema.names
    }
    found: dict[str, Any] = {}
    for level, of_item in levels.items():
        before, after = of_item[histories.items], of_item[items]
        known = before >= 0
        earlier = distinct_items(histories.owners[known], before[known], len(users))
        later = distinct_items(owners[after >= 0], after[after >= 0], len(users))
        returns = find_in_lists(later.offsets, later.items, histories.owners, before)[known] >= 0
        by_kind = _rates(histories.kinds[known], returns)
        found[level] = {
            "by_behaviour": {kinds[kind]: rate for kind, rate in by_kind.items()},
            "by_day": [pair for pair in _rates(days[known], returns).items() if pair[0] <= _DAYS],
            "familiar": float(later.within(earlier).sum() / max(len(later.items), 1)),
        }
    return {"users": len(users), "levels": found}


def _rates(codes: np.ndarray, hits: np.ndarray) -> dict[int, float]:
    counts, sums = np.bincount(codes), np.bincount(codes, hits)
    return {int(code): float(sums[code] / counts[code]) for code in np.flatnonzero(counts)}
