"""What a log can support: which events to predict, and how far ahead."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from recsys.base.ids import ABSENT
from recsys.config.task import HistorySettings
from recsys.log.calendar import DAY, HOUR, to_micros
from recsys.log.events import Dataset
from recsys.log.last_day import default_cutoff

ENOUGH_USERS = 500
FEWEST_HORIZONS = 2
ENOUGH_HORIZONS = 5

_SAMPLED_EVENTS = 3_000_000
_DAYS = tuple(timedelta(days) for days in (1, 2, 3, 7, 14, 28))
_HOURS = tuple(timedelta(hours=hours) for hours in (1, 3, 6, 12))
_INTENT = ("cart", "addtocart", "add_to_cart", "add-to-cart", "add to cart", "checkout", "contact")


@dataclass(frozen=True)
class Survey:
    cutoff: int
    span: timedelta
    repeats: float
    """The share of known users' events that are on an item that the user had met before."""
    targets: tuple[str, ...] | None
    horizon: timedelta
    users: int
    """Returning users with a target on a new item, in the last horizon before the cutoff."""


def survey(dataset: Dataset, timezone: str) -> Survey:
    log = dataset.events
    cutoff = default_cutoff(log.times, timezone)
    # Whole days, and without the few stray times that would make the log look long.
    days = max(1, -((log.times[len(log) // 1000] - cutoff + HOUR) // DAY))
    span = timedelta(days=int(days))
    step = len(log) // _SAMPLED_EVENTS + 1
    user = log["user_id"].codes
    rows = np.flatnonzero((user != ABSENT) & (user % step == 0) & (log.times < cutoff))
    user, times = user[rows], log.times[rows]
    pairs = user * np.int64(len(log["item_id"].vocabulary)) + log["item_id"].codes[rows]
    pair_began, user_began = _first_times(pairs, times), _first_times(user, times)
    types = log["event_type"].vocabulary.ids.to_pylist()

    def users_in(horizon: timedelta, targets: tuple[str, ...] | None) -> int:
        start = cutoff - to_micros(horizon)
        is_target = np.isin(types, targets or types)[log["event_type"].codes[rows]]
        return step * len(np.unique(user[is_target & (pair_began >= start) & (user_began < start)]))

    strong = tuple(name for name in types if name in HistorySettings().purchase_events + _INTENT)
    choices: list[tuple[str, ...] | None] = (
        [strong, None] if 0 < len(strong) < len(types) else [None]
    )
    horizons = _horizons(span, dates_only=len(np.unique(log.times[:100_000] % DAY)) <= 2)
    for targets in [dataset.contact_events] if dataset.contact_events else choices:
        users = {horizon: users_in(horizon, targets) for horizon in horizons}
        horizon = max(horizons, key=lambda horizon: min(users[horizon], ENOUGH_USERS))
        if users[horizon] >= ENOUGH_USERS:
            break
    repeats = 1 - len(np.unique(pairs)) / len(pairs) if len(pairs) else 0.0
    return Survey(cutoff, span, repeats, targets, horizon, users[horizon])


def _first_times(keys: np.ndarray, times: np.ndarray) -> np.ndarray:
    _, first, key_of = np.unique(keys, return_index=True, return_inverse=True)
    return times[first][key_of]


def _horizons(span: timedelta, dates_only: bool) -> list[timedelta]:
    """Those that the log is long enough for, in whole days if it can be."""
    roomy = [horizon for horizon in _DAYS if ENOUGH_HORIZONS * horizon <= span]
    if roomy or dates_only or span > FEWEST_HORIZONS * _DAYS[0]:
        return roomy or [_DAYS[0]]
    return [horizon for horizon in _HOURS if ENOUGH_HORIZONS * horizon <= span]
