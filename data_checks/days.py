"""Counts of each recent day of the log, which the comparisons work from."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from recsys.base.ids import ABSENT
from recsys.log.calendar import HOUR, to_datetime, to_micros
from recsys.log.events import EventLog

HOURS = 24
# What an id's activity is worth one open day later.
_FADING = 0.8
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Likeness:
    """How much a day's users, or its items, are those of the days before it."""

    events: int
    ids: int
    returning: int
    """The ids that an earlier day had too."""
    lift: float
    """How much more active the returning ids lately were than all earlier ids, in standard
    deviations. Ids that were shuffled among themselves have none."""
    lift_error: float
    is_first: bool
    """No earlier day had an id."""


@dataclass(frozen=True)
class Day:
    date: date
    rows: slice
    hourly_events: np.ndarray
    hourly_visits: np.ndarray
    """Distinct users in each hour. Unlike events, they arrive nearly independently."""
    distinct_events: int
    catalogued_events: int
    users_by_type: np.ndarray
    likeness: dict[str, Likeness]
    mixes: dict[str, np.ndarray]
    """Counts by each value of something that describes the day's events or users."""

    @property
    def events(self) -> int:
        return self.rows.stop - self.rows.start


class _Activity:
    """How active each id has lately been, brought up to date one day at a time."""

    def __init__(self, earlier: np.ndarray, count: int) -> None:
        self.level = np.zeros(count)
        self.is_known = np.zeros(count + 1, bool)
        self.is_known[earlier] = True
        self.is_known = self.is_known[:ABSENT]

    def add_day(self, ids: np.ndarray, counts: np.ndarray) -> Likeness:
        weights, returning = np.log1p(counts), self.is_known[ids]
        lift, error, is_first = 0.0, np.inf, not self.is_known.any()
        if returning.any():
            levels, own = self.level[self.is_known], weights[returning]
            if (spread := levels.std()) > 1e-9:
                lift = (
                    np.average(self.level[ids[returning]], weights=own) - levels.mean()
                ) / spread
                error = np.sqrt((own**2).sum()) / own.sum()
        if len(ids):
            self.level *= _FADING
            self.level[ids] += weights
            self.is_known[ids] = True
        return Likeness(int(counts.sum()), len(ids), int(returning.sum()), lift, error, is_first)


def count_days(
    log: EventLog,
    edges: np.ndarray,
    timezone: str,
    is_catalogued: np.ndarray | None,
    categories: np.ndarray | None,
) -> list[Day]:
    """The days between consecutive `edges`. The two arrays are indexed by item code."""
    bounds = log.times.searchsorted(edges).tolist()
    activity = {
        name: _Activity(log[name].codes[: bounds[0]], len(log[name].vocabulary))
        for name in ("user_id", "item_id")
    }
    type_count = len(log["event_type"].vocabulary)
    category_count = 0 if categories is None else int(categories.max()) + 1
    days = []
    for start, rows in zip(edges, map(slice, bounds, bounds[1:]), strict=False):
        users, items, kinds = (log[n].codes[rows] for n in ("user_id", "item_id", "event_type"))
        times = log.times[rows]
        midnight = to_datetime(start, timezone)
        clock = [to_micros(midnight.replace(hour=hour)) for hour in range(1, HOURS)]
        hours = np.searchsorted(clock, times, "right")
        # Guests have no id, so those of one minute count as one visitor.
        visitors = np.where(users < 0, -1 - (times - start) * 60 // HOUR, users)
        user_ids, user_events = np.unique(users[users >= 0], return_counts=True)
        likeness = {
            "user_id": activity["user_id"].add_day(user_ids, user_events),
            "item_id": activity["item_id"].add_day(*np.unique(items, return_counts=True)),
        }
        mixes = {
            "event_type": np.bincount(kinds, minlength=type_count),
            "events per user": np.bincount(np.frexp(user_events)[1], minlength=33),
            "hour of the day": np.bincount(hours // 4, minlength=HOURS // 4),
        }
        for name, own in likeness.items():
            counts = [0, 0] if own.is_first else [own.ids - own.returning, own.returning]
            mixes[f"new and returning {name}"] = np.array(counts)
        if categories is not None:
            mixes["category_id"] = np.bincount(categories[items] + 1, minlength=category_count + 1)
        if places := log.columns.get("location_id"):
            codes = places.codes[rows] + 1
            mixes["location_id"] = np.bincount(codes, minlength=len(places.vocabulary) + 1)
        day = Day(
            date=midnight.date(),
            rows=rows,
            hourly_events=np.bincount(hours, minlength=HOURS),
            hourly_visits=_count_visitors(visitors, hours, HOURS),
            distinct_events=len(_distinct(event_hashes(log, rows))),
            catalogued_events=len(items) if is_catalogued is None else is_catalogued[items].sum(),
            users_by_type=_count_visitors(visitors, kinds, type_count),
            likeness=likeness,
            mixes=mixes,
        )
        days.append(day)
    return days


def event_hashes(log: EventLog, rows: slice) -> np.ndarray:
    hashes = log.times[rows].astype(np.uint64)
    for column in log.columns.values():
        hashes = hashes * _ODD + column.codes[rows].astype(np.uint64)
    return hashes


def _distinct(values: np.ndarray) -> np.ndarray:
    # Asked for counts, NumPy sorts, which is far quicker than the hashing that it does otherwise.
    return np.unique(values, return_counts=True)[0]


def _count_visitors(visitors: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(_distinct(visitors * count + groups) % count, minlength=count)
