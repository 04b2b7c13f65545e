"""Where the log's complete days end."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from recsys.log.calendar import DAY, HOUR, SECOND, day_starts, shifted, to_datetime

_BODY = 0.98  # Days up to the one that holds this quantile of events are never stray.
_THIN = 0.05  # Real days fall to a sixth of the usual volume, so a twentieth is not a real day.
_CLOSING = 0.995  # A day closes at this quantile of its events, which a few late ones do not move.
_COMPARED_DAYS = 28
_FEWEST_MISSING = 10  # A quiet log often stops this many events early by chance.


@dataclass(frozen=True)
class _Day:
    start: int
    times: np.ndarray


def default_cutoff(times: np.ndarray, timezone: str) -> int:
    """The end of the last complete day of `times`, which ascend and are not empty."""
    days = _without_strays(_active_days(times, timezone))
    if len(days) > 1 and _is_partial(days[-1], days[-1 - _COMPARED_DAYS : -1], timezone):
        days.pop()
    return shifted(days[-1].start, timedelta(days=1), timezone)


def _active_days(times: np.ndarray, timezone: str) -> list[_Day]:
    days = []
    while len(times):
        start = int(day_starts(times[-1], times[-1], timezone)[0])
        first = min(times.searchsorted(start), len(times) - 1)
        days.append(_Day(start, times[first:]))
        times = times[:first]
    return days[::-1]


def _without_strays(days: list[_Day]) -> list[_Day]:
    counts = np.array([len(day.times) for day in days])
    body = int(counts.cumsum().searchsorted(_BODY * counts.sum())) + 1
    # A quiet log has no thin days, but its stray times still lie beyond an unusual silence.
    gaps = np.diff([day.start for day in days])
    usual_gap = np.quantile(gaps[: body - 1], 0.9) if body > 1 else DAY
    silences = np.flatnonzero(gaps[body - 1 :] > max(30 * DAY, 4 * usual_gap))
    end = body + int(silences[0]) if len(silences) else len(days)
    usual = np.median(counts[:body][-_COMPARED_DAYS:])
    while end > body and counts[end - 1] < _THIN * usual:
        end -= 1
    return days[:end]


def _is_partial(last: _Day, earlier: list[_Day], timezone: str) -> bool:
    """Whether the day closed well before the others, and before those of its weekday."""
    if all(day.times[0] == day.times[-1] for day in earlier):  # Dates without times.
        return False
    closing = _closing(last, timezone)
    closings = np.array([_closing(day, timezone) for day in earlier])
    weekday = to_datetime(last.start, timezone).weekday()
    alike = [to_datetime(day.start, timezone).weekday() == weekday for day in earlier]
    usual = np.median(closings)
    margin = max(HOUR / 6, 5 * np.median(np.abs(closings - usual)))
    if any(alike):
        usual = min(usual, np.median(closings[alike]))
    later = [len(day.times) - day.times.searchsorted(day.start + closing) for day in earlier]
    return bool(closing < usual - margin and np.mean(later) >= _FEWEST_MISSING)


def _closing(day: _Day, timezone: str) -> int:
    """By the wall clock, which on a day of daylight saving is not the time since midnight."""
    clock = to_datetime(day.times[int(_CLOSING * len(day.times))], timezone)
    return ((clock.hour * 60 + clock.minute) * 60 + clock.second) * SECOND
