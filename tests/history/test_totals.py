import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from recsys.config import Config
from recsys.demo import marketplace
from recsys.history import totals
from recsys.history.past import Past
from recsys.log.calendar import DAY, HOUR, SECOND, Calendar
from recsys.log.events import Dataset, EventLog


@pytest.mark.parametrize("block", [97, 1 << 24])
def test_totals_in_any_blocks_equal_a_group_by(monkeypatch, block):
    monkeypatch.setattr(totals, "_EVENTS_PER_BLOCK", block)
    tables = marketplace(60, 240, 4)
    log = EventLog.from_table(tables["events"])
    cutoff = int(log.times[-1]) + 1
    past = Past.at(cutoff, Dataset(log, pa.table({"item_id": tables["items"][0]})), Config())
    events = past.log.events
    rows = pd.DataFrame({"item": events.items, "age": (cutoff - events.times) / SECOND})
    rows["decayed"] = 0.5 ** ((rows["age"] - rows["age"].min()) * SECOND / DAY / 2)
    found = rows.groupby("item").agg(["min", "max", "sum"]).reindex(range(240))
    assert found["age", "min"].isna().any()
    np.testing.assert_allclose(totals.item_spans(past), [found["age", "min"], -found["age", "max"]])
    np.testing.assert_allclose(totals.recent_events(past, 2), found["decayed", "sum"].fillna(0))
    sums = totals.item_totals(past, rows["age"].to_numpy())
    np.testing.assert_allclose(sums, found["age", "sum"].fillna(0))


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "Pacific/Apia"])
def test_days_equal_a_search_of_the_midnights(zone):
    first = pd.Timestamp("2011-01-01 13:00", tz="UTC").value // 1000
    calendar = Calendar(first, first + 500 * DAY, zone)
    starts, hours = calendar.day_starts, first + HOUR * np.arange(-99, 13_000)
    times = np.concatenate([hours, starts, starts - 1])
    assert np.array_equal(
        calendar.days(times), np.maximum(starts.searchsorted(times, "right") - 1, 0)
    )
