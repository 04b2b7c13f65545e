import numpy as np
import pandas as pd
import pytest

from recsys.history.views import VIEWS
from recsys.history.visits import visit_matrix
from tests.support.logs import START, past_of, random_events

EVENTS = random_events()
CUTOFF = START + pd.Timedelta(days=10)
PAIR = ["user_id", "item_id"]
DAYS = (EVENTS["timestamp"] - START) / pd.Timedelta(days=1)
RECENCIES = {
    "none": 1.0,
    "report": DAYS // 1 / 10,
    "script": DAYS * 24 // 1 / 24 / 11,
    "exponential": 0.5 ** ((10 - DAYS) / 3),
}


def literal_views(recency):
    weight = EVENTS["event_type"].map({"pv": 1, "fav": 2, "cart": 3, "buy": 1}) * RECENCIES[recency]
    log = EVENTS.assign(weight=weight, day=DAYS // 1, contact=EVENTS["event_type"] == "buy")
    pairs = log.groupby(PAIR)
    heaviest, last = pairs["weight"].max(), pairs["timestamp"].max()
    newer = last.groupby("user_id").rank(ascending=False) - 1
    contact_days = log[log["contact"]].groupby(PAIR)["day"].nunique()
    return {
        "weight": (heaviest / heaviest.groupby("user_id").transform("sum")).fillna(0),
        "seen": pairs.size() > 0,
        "count": pairs.size(),
        "contact": pairs["contact"].any(),
        "contact_count": pairs["contact"].sum(),
        "time_decay": np.exp(-0.05 * (CUTOFF - last).dt.days),
        "position_decay": np.exp(-0.01 * newer),
        "click_days": pairs["day"].nunique(),
        "return_days": pairs["day"].nunique() - 1,
        "contact_days": contact_days.reindex(last.index, fill_value=0),
    }


@pytest.mark.parametrize("recency", RECENCIES)
def test_every_view_equals_its_literal_version(recency):
    past = past_of(EVENTS, history={"recency": recency, "contact_events": ["buy"]})
    expected = literal_views(recency)
    assert set(expected) == set(VIEWS)
    for name, values in expected.items():
        np.testing.assert_allclose(past.view(name).scores, values.astype(float), 1e-5, err_msg=name)


def test_a_window_and_a_cap_keep_the_recent_and_the_heaviest():
    recent = past_of(EVENTS, history={"window": "2d"}).view("count")
    assert recent.scores.sum() == (DAYS >= 8).sum()
    heaviest = literal_views("exponential")["weight"].groupby("user_id").nlargest(3)
    capped = past_of(EVENTS).view("weight", 3).scores
    np.testing.assert_allclose(np.sort(capped), np.sort(heaviest), 1e-5)


def test_visits_end_at_a_pause():
    log = EVENTS.sort_values(["user_id", "timestamp"], kind="stable")
    begins = ~(log.groupby("user_id")["timestamp"].diff() <= pd.Timedelta(hours=3))
    visits = log.groupby(begins.cumsum())["item_id"].agg(lambda own: sorted(set(own)))
    past = past_of(EVENTS, history={"visit_gap": "3h"})
    found = [
        past.items.decode(row).to_pylist() for row in map(np.array, visit_matrix(past).tolil().rows)
    ]
    assert found == [visit for visit in visits if len(visit) > 1]


def test_a_bot_that_never_pauses_has_many_short_visits():
    bot = pd.DataFrame({"user_id": 1, "item_id": np.arange(1000), "timestamp": START})
    assert np.diff(visit_matrix(past_of(bot)).indptr).tolist() == [200] * 5
