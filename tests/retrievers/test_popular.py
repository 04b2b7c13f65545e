import numpy as np

from recsys.retrievers.popular import Popular, recent_shares
from tests.support.contract import RetrieverContract
from tests.support.logs import past_of, random_events


class TestPopular(RetrieverContract):
    kind = Popular
    personal = False


def test_guests_count_and_events_halve_with_age():
    events = random_events().astype({"user_id": "Int64"})
    events.loc[::3, "user_id"] = None
    days = (events["timestamp"].max() - events["timestamp"]).dt.total_seconds() / 86400
    expected = (0.5 ** (days / 2)).groupby(events["item_id"]).sum()
    np.testing.assert_allclose(recent_shares(past_of(events), 2), expected / expected.sum())
