"""Faults of a delivery of files, and a shop that keeps opening hours."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

HOUR = pd.Timedelta(hours=1)


@dataclass(frozen=True)
class Delivery:
    events: pd.DataFrame
    items: pd.DataFrame
    cutoff: pd.Timestamp
    copies: int = 1
    """How many times the file of events is delivered."""
    kept_bytes: float = 1.0

    def hours(self, first: float, end: float = 24) -> pd.Series:
        """Whether each event is in these hours of the last day, which begins at 0."""
        start, times = self.cutoff - 24 * HOUR, self.events["timestamp"]
        return (times >= start + first * HOUR) & (times < start + end * HOUR)

    def chance(self, share: float) -> np.ndarray:
        return np.random.default_rng(0).random(len(self.events)) < share

    def without(self, rows: pd.Series) -> Self:
        return replace(self, events=self.events[~rows])

    def with_events(self, **columns: pd.Series) -> Self:
        return replace(self, events=self.events.assign(**columns))

    def with_items(self, **columns: object) -> Self:
        return replace(self, items=self.items.assign(**columns))

    def on_last_day(self, column: str, change: Callable[[pd.Series], object]) -> Self:
        values = self.events[column]
        values = values.astype("Int64") if values.dtype == np.int64 else values
        return self.with_events(**{column: values.mask(self.hours(0), change(values))})

    def event_type(self, rank: int) -> pd.Series:
        """Whether each event is of the commonest type (0), the next (1), or else the only one."""
        kinds = self.events["event_type"].value_counts().index
        return self.events["event_type"] == kinds[min(rank, len(kinds) - 1)]


@dataclass(frozen=True)
class Fault:
    name: str
    inject: Callable[[Delivery], Delivery]
    checks: tuple[str, ...] = ()
    """The checks that name its cause."""
    refusal: str = ""
    """A pattern that names its cause, if the reader refuses the files."""


def _shuffled(ids: pd.Series) -> pd.Series:
    distinct, places = np.unique(ids.to_numpy(np.int64), return_inverse=True)
    return pd.Series(np.random.default_rng(0).permutation(distinct)[places], ids.index)


def _in_milliseconds(files: Delivery) -> Delivery:
    return files.with_events(timestamp=files.events["timestamp"].dt.as_unit("ms").astype(np.int64))


def _last_day_scaled(files: Delivery, factor: float) -> Delivery:
    times = _in_milliseconds(files).events["timestamp"]
    return files.with_events(timestamp=times.mask(files.hours(0), (times * factor).astype(int)))


def _swapped(files: Delivery) -> Delivery:
    swapped = files.on_last_day("user_id", lambda _: files.events["item_id"])
    return swapped.on_last_day("item_id", lambda _: files.events["user_id"])


def _type_gone(files: Delivery) -> Delivery:
    return files.without(files.hours(0) & files.event_type(1))


def _type_renamed(files: Delivery) -> Delivery:
    return files.on_last_day("event_type", lambda kinds: kinds.mask(files.event_type(0), "other"))


def _keys_repeated(files: Delivery) -> Delivery:
    again = files.items[::100].assign(category_id=files.items["category_id"][::100].shift(1))
    return replace(files, items=pd.concat([files.items, again]))


_DAY, _SHORT, _HOURS = ("missing_day",), ("cut_short",), ("missing_hours",)
_USERS, _ITEMS = ("renumbered_users",), ("renumbered_items",)
_REFERENCES = ("catalogue_references",)

FAULTS = [
    Fault("last day missing", lambda f: f.without(f.hours(0)), _DAY),
    Fault("last five days missing", lambda f: f.without(f.hours(-96)), ("freshness", *_DAY)),
    Fault("last day 98% missing", lambda f: f.without(f.hours(0) & f.chance(0.98)), _DAY),
    Fault("last day cut short by 6 hours", lambda f: f.without(f.hours(18)), _SHORT),
    Fault("the same, 1% arriving", lambda f: f.without(f.hours(18) & f.chance(0.99)), _SHORT),
    Fault("14:00 to 20:00 missing", lambda f: f.without(f.hours(14, 20)), _HOURS),
    Fault("an event type gone", _type_gone, ("missing_event_type", *_DAY)),
    Fault("an event type renamed", _type_renamed, ("missing_event_type",)),
    Fault("users renumbered", lambda f: f.on_last_day("user_id", lambda i: i + 10**9), _USERS),
    Fault("items renumbered", lambda f: f.on_last_day("item_id", lambda i: i + 10**9), _ITEMS),
    Fault("user ids shuffled", lambda f: f.on_last_day("user_id", _shuffled), _USERS),
    Fault("item ids shuffled", lambda f: f.on_last_day("item_id", _shuffled), _ITEMS),
    Fault("user and item swapped", _swapped, _USERS + _ITEMS),
    Fault("user ids blank", lambda f: f.on_last_day("user_id", lambda _: None), ("guests",)),
    Fault("user ids all 0", lambda f: f.on_last_day("user_id", lambda _: 0), _USERS),
    Fault("item ids blank", lambda f: f.on_last_day("item_id", lambda _: None), _DAY, "item_id"),
    Fault("all times in milliseconds", _in_milliseconds),
    Fault("last day in seconds", lambda f: _last_day_scaled(f, 1e-3), _DAY, "timestamp"),
    Fault("last day in microseconds", lambda f: _last_day_scaled(f, 1e3), _DAY, "timestamp"),
    Fault(
        "last day 8 hours early",
        lambda f: f.on_last_day("timestamp", lambda times: times - 8 * HOUR),
        _SHORT,
    ),
    Fault(
        "last day without clock times",
        lambda f: f.on_last_day("timestamp", lambda _: f.cutoff - 24 * HOUR),
        _SHORT,
    ),
    Fault(
        "last day twice in the file",
        lambda f: replace(f, events=pd.concat([f.events, f.events[f.hours(0)]])),
        ("duplicate_events",),
    ),
    Fault("file delivered twice", lambda f: replace(f, copies=2)),
    Fault("file truncated", lambda f: replace(f, kept_bytes=0.9), refusal=r"events-0\.parquet"),
    Fault("no events", lambda f: replace(f, events=f.events[:0]), ("rows",), "no (rows|events)"),
    Fault(
        "item column missing",
        lambda f: replace(f, events=f.events.drop(columns="item_id")),
        refusal="item_id",
    ),
    Fault("catalogue empty", lambda f: replace(f, items=f.items[:0]), ("rows",), "no rows"),
    Fault("catalogue half empty", lambda f: replace(f, items=f.items[::2]), _REFERENCES),
    Fault(
        "catalogue's second half missing",
        lambda f: replace(f, items=f.items[: len(f.items) // 2]),
        _REFERENCES,
    ),
    Fault("catalogue with duplicate keys", _keys_repeated, ("keys",)),
    Fault(
        "catalogue renumbered",
        lambda f: f.with_items(item_id=f.items["item_id"] + 10**9),
        _REFERENCES,
    ),
    Fault(
        "half the categories blank",
        lambda f: f.with_items(category_id=f.items["category_id"].mask(f.items.index % 2 == 0)),
        ("categories",),
    ),
    Fault(
        "an infinite price",
        lambda f: f.with_items(price=np.where(f.items.index == 5, np.inf, 1.0)),
        ("finite",),
    ),
]


def shop_events(days: int, visits_a_day: int, seed: int = 0) -> pd.DataFrame:
    """A Berlin shop open from 08:00 to 20:00, until 14:00 on Sundays, and closed on Saturdays.

    It starts on 1 March 2024, so its 31st day begins summer time. A quarter of visits are guests'.
    """
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2024-03-01", periods=days)
    hours = np.select([dates.weekday == 5, dates.weekday == 6], [0, 6], 12)
    visits = rng.poisson(visits_a_day * hours / 12 * rng.lognormal(0, 0.3, days))
    day = np.arange(days).repeat(visits)
    starts = 8 * 3600 + rng.random(len(day)) * (hours[day] * 3600 - 600)
    users = pd.array((8 * visits_a_day * rng.random(len(day)) ** 3).astype(int), "Int64")
    users[rng.random(len(day)) < 0.25] = None
    visit = np.arange(len(day)).repeat(rng.geometric(0.3, len(day)))
    seconds = (starts[visit] + 600 * rng.random(len(visit))).astype(int)
    times = dates[day[visit]] + pd.to_timedelta(seconds, "s")
    events = {
        "user_id": users[visit],
        "item_id": (2000 * rng.random(len(visit)) ** 3).astype(int),
        "event_type": rng.choice(["view", "cart", "buy"], len(visit), p=[0.8, 0.13, 0.07]),
        "timestamp": times.tz_localize("Europe/Berlin"),
    }
    return pd.DataFrame(events).sort_values("timestamp", kind="stable", ignore_index=True)
