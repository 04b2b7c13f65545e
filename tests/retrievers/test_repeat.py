import numpy as np
import pandas as pd

from recsys.retrievers.repeat import Repeat
from tests.support.contract import RetrieverContract
from tests.support.lists import item_lists
from tests.support.logs import START, past_of, queries_of


class TestRepeat(RetrieverContract):
    kind = Repeat
    task = {"exclude_seen": ["buy"]}


def test_columns_count_and_date_the_users_own_events():
    days = pd.to_timedelta([1, 4, 7, 9, 9], "D")
    events = pd.DataFrame(
        {"user_id": [1, 1, 1, 1, 2], "item_id": [0, 0, 0, 1, 2], "timestamp": START + days}
    )
    past = past_of(events, task={"exclude_seen": []})
    found = Repeat.fit(past, Repeat.Settings(half_life=3)).score(
        queries_of(past, [0]), item_lists([[0, 1, 2]])
    )
    expected = [
        [1 / 8 + 1 / 4 + 1 / 2, 3, 1 / 4, 1],
        [0.5 ** (1 / 3), 1, 1 / 2, np.nan],
        [np.nan] * 4,
    ]
    np.testing.assert_allclose(found.T, expected, 1e-6)
