"""Small seeded logs for tests."""

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.config import Config
from recsys.history.past import Past
from recsys.history.queries import Queries
from recsys.log.calendar import to_micros
from recsys.log.events import Dataset, EventLog

START = pd.Timestamp("2024-03-01", tz="UTC")


def random_events(seed=0, events=3000, users=120, items=90, days=10):
    """Users favour one topic of ten items, so that there is something to learn."""
    rng = np.random.default_rng(seed)
    user = (users * rng.random(events) ** 1.5).astype(int)
    liked = (user % max(items // 10, 1)) * 10 + (10 * rng.random(events) ** 2).astype(int)
    item = np.where(rng.random(events) < 0.7, liked, rng.integers(0, items, events))
    seconds = np.sort(rng.integers(0, days * 86400, events))
    return pd.DataFrame(
        {
            "user_id": user * 7 + 3,
            "item_id": item * 11 + 5,
            "event_type": rng.choice(["pv", "fav", "cart", "buy"], events, p=[0.7, 0.1, 0.1, 0.1]),
            "timestamp": START + pd.to_timedelta(seconds, "s"),
        }
    )


def day(number):
    """The cutoff at the start of this day of the log."""
    return to_micros(START + pd.Timedelta(days=number))


def past_of(events, cutoff=None, items=None, users=None, **settings):
    tables = [None if frame is None else pa.table(frame) for frame in (items, users)]
    dataset = Dataset(EventLog.from_table(pa.table(events)), *tables)
    return Past.at(cutoff or day(10), dataset, Config.model_validate(settings))


def queries_of(past, users=None, allowed=None):
    histories = past.log.histories if users is None else past.log.histories.take(np.array(users))
    return Queries.of(histories, past.rules, allowed)
