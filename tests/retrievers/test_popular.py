import numpy as np
import pandas as pd

from recsys.history.totals import recent_shares, trend_ratios
from recsys.retrievers.popular import Newest, Popular
from tests.support.contract import RetrieverContract
from tests.support.logs import START, past_of, queries_of, random_events


class TestPopular(RetrieverContract):
    kind = Popular
    personal = False


def test_guests_count_and_events_halve_with_age():
    events = random_events().astype({"user_id": "Int64"})
    events.loc[::3, "user_id"] = None
    days = (events["timestamp"].max() - events["timestamp"]).dt.total_seconds() / 86400
    expected = (0.5 ** (days / 2)).groupby(events["item_id"]).sum()
    np.testing.assert_allclose(recent_shares(past_of(events), 2), expected / expected.sum())


def test_a_trend_is_recent_events_over_the_long_run_share_of_them():
    events = random_events()
    days = (events["timestamp"].max() - events["timestamp"]).dt.total_seconds() / 86400
    recent, usual = ((0.5 ** (days / life)).groupby(events["item_id"]).sum() for life in (0.5, 8))
    expected = (recent + 2) / (usual / usual.sum() * recent.sum() + 2)
    np.testing.assert_allclose(trend_ratios(past_of(events)), expected)


def test_the_newest_listings_need_no_event_and_never_come_from_the_future():
    created = START + pd.to_timedelta([3, 9, 11, None], "D")
    items = pd.DataFrame({"item_id": [-1, -2, -3, -4], "created_at": created.as_unit("us")})
    past = past_of(random_events(), items=items)
    lists = Newest.fit(past, Newest.Settings()).propose(queries_of(past, [0]), 5)
    assert past.items.decode(lists.items).to_pylist() == [-2, -1]
