from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from recsys.log.calendar import DAY, HOUR
from recsys.log.last_day import default_cutoff

ZONE = "Europe/Paris"
FIRST = pd.Timestamp("2024-03-11")  # A Monday; clocks go forward on day 20.


def at(day, hour=0):
    return (FIRST + timedelta(days=day, hours=hour)).tz_localize(ZONE).value // 1000


def log(days, hours=lambda day: (0, 24), daily=2000, seed=0):
    rng = np.random.default_rng(seed)
    spans = [(at(day, hours(day)[0]), at(day, hours(day)[1])) for day in range(days) if hours(day)]
    return np.sort(np.concatenate([rng.integers(*span, daily) for span in spans]))


def shop_hours(day):
    return {5: None, 6: (10, 14)}.get(day % 7, (9, 18))


@pytest.mark.parametrize("daily", [3, 30, 2000])
@pytest.mark.parametrize("days", [1, 2, 9, 21, 22])
def test_a_complete_day_counts(days, daily):
    for seed in range(5):
        assert default_cutoff(log(days, daily=daily, seed=seed), ZONE) == at(days)


@pytest.mark.parametrize("hour", [0.1, 6, 18, 23])
def test_a_partial_day_does_not_even_with_a_late_stray(hour):
    times = log(10, daily=20_000)
    times = np.append(times[times < at(9, hour)], at(9, 23.99))
    assert default_cutoff(times, ZONE) == at(9)


@pytest.mark.parametrize("days", [15, 19, 21])
def test_opening_hours_and_short_sundays_are_the_log_s_own(days):
    times = log(days, shop_hours)
    assert default_cutoff(times, ZONE) == at(days)
    assert default_cutoff(times[times < at(days - 1, 12)], ZONE) <= at(days - 1)


def test_a_quiet_day_counts_and_a_thin_tail_does_not():
    times = log(30)
    times = np.append(times[times < at(29)], times[times >= at(29)][::6])
    strays = [at(30, 23), at(31, 23.9), at(400), at(0) + 5000 * 365 * DAY]
    assert default_cutoff(np.append(times, strays), ZONE) == at(30)


def test_a_stray_time_after_a_quiet_log():
    assert default_cutoff(np.append(log(30, daily=5), at(900, 23.9)), ZONE) == at(30)


@pytest.mark.parametrize("offset", [0, HOUR])
def test_the_last_of_a_log_of_dates_is_complete(offset):
    times = np.repeat([at(day) + offset for day in range(22)], 100)
    assert default_cutoff(times, ZONE) == at(22)
