"""Times are int64 microseconds since 1970 in UTC; days begin in the config's time zone."""

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np

from recsys.base.kernels import kernel

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def to_micros(moment: datetime | timedelta) -> int:
    elapsed = moment if isinstance(moment, timedelta) else moment - _EPOCH
    return elapsed // timedelta(microseconds=1)


def to_datetime(micros: int, timezone: str = "UTC") -> datetime:
    return (_EPOCH + timedelta(microseconds=int(micros))).astimezone(ZoneInfo(timezone))


def day_starts(first: int, last: int, timezone: str) -> np.ndarray:
    """The local midnights that begin the days from the one of `first` to the one of `last`."""
    start, end = to_datetime(first, timezone).date(), to_datetime(last, timezone).date()
    days = (start + timedelta(days) for days in range((end - start).days + 1))
    zone = ZoneInfo(timezone)
    return np.array([to_micros(datetime.combine(day, time(), zone)) for day in days], np.int64)


def shifted(moment: int, by: timedelta, timezone: str) -> int:
    """Whole days move by the local clock, so midnight stays midnight across daylight saving."""
    if by % timedelta(days=1):
        return moment + to_micros(by)
    local = to_datetime(moment, timezone)
    if moment == day_starts(moment, moment, timezone)[0]:  # Some days begin at 01:00.
        local = datetime.combine(local.date(), time(), local.tzinfo)
    return to_micros(local + by)


@dataclass(frozen=True)
class Calendar:
    """The days from the start of the log up to a cutoff, numbered from 0."""

    first: int
    cutoff: int
    timezone: str

    @cached_property
    def day_starts(self) -> np.ndarray:
        return day_starts(min(self.first, self.cutoff - 1), self.cutoff - 1, self.timezone)

    @property
    def last_day(self) -> int:
        return len(self.day_starts) - 1

    def days(self, times: np.ndarray) -> np.ndarray:
        """The day of each time. An event at the cutoff, as in a request, is on the last day."""
        return _days(self.day_starts, times.ravel()).reshape(times.shape)

    def seconds_since(self, times: np.ndarray) -> np.ndarray:
        return (self.cutoff - times) / SECOND


@kernel
def _days(starts: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Days are all about as long, so a division lands on the right one or beside it."""
    days, last = np.empty(len(times), np.int64), len(starts) - 1
    for row, moment in enumerate(times):
        day = min(max((moment - starts[0]) // DAY, 0), last)
        while day < last and starts[day + 1] <= moment:
            day += 1
        while day > 0 and starts[day] > moment:
            day -= 1
        days[row] = day
    return days
