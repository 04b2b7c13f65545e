import numpy as np
import pandas as pd
import pytest

from recsys.base.ids import ABSENT
from recsys.config.task import HistorySettings
from recsys.history.contacts import count_users, smoothed_ratio
from tests.support.logs import day, past_of, random_events

CONTACTS, OTHERS = np.array([0, 1, 6, 0, 1]), np.array([4, 0, 20, 0, 8])


@pytest.mark.parametrize("seed", range(3))
def test_distinct_users_are_counted_on_each_side_of_each_group(seed):
    events = random_events(seed).astype({"user_id": "Int64"})
    events.loc[::10, "user_id"] = pd.NA
    past = past_of(events, day(8), history={"contact_events": ["cart", "buy"]})
    groups = np.random.default_rng(seed).integers(ABSENT, 30, len(past.items))
    group_of = dict(zip(past.items.ids.to_pylist(), groups, strict=True))
    contacts, others = ([set() for _ in range(31)] for _ in range(2))
    for event in events[events.timestamp < pd.Timestamp(day(8), unit="us", tz="UTC")].itertuples():
        if event.user_id is not pd.NA and group_of[event.item_id] != ABSENT:
            side = contacts if event.event_type in ("cart", "buy") else others
            side[group_of[event.item_id]].add(event.user_id)
    found = count_users(past, groups, 31)
    assert [side.tolist() for side in found] == [list(map(len, contacts)), list(map(len, others))]


def test_contacts_are_the_target_events_unless_they_are_named():
    events, groups = random_events(), np.zeros(90, np.int32)
    task = {"target_events": ["buy"]}
    for kind, history in (("buy", {}), ("fav", {"contact_events": ["fav"]})):
        contacts, _ = count_users(past_of(events, task=task, history=history), groups, 1)
        assert contacts[0] == events[events.event_type == kind].user_id.nunique()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        # Overall there are 8 contacts to 32 others, and a known item has 8 others on average.
        ({"contact_prior": "fixed"}, [25 / 104, 26 / 100, 31 / 120, 25 / 100, 26 / 108]),
        (
            {"contact_prior": "fixed", "contact_prior_strength": 4},
            [1 / 8, 2 / 4, 7 / 24, 1 / 4, 2 / 12],
        ),
        ({"contact_prior": "adaptive"}, [2 / 12, 3 / 8, 8 / 28, 2 / 8, 3 / 16]),
        ({"contact_prior": "additive"}, [1 / 6, 2 / 2, 7 / 22, 1 / 2, 2 / 10]),
    ],
)
def test_each_prior_follows_its_formula(settings, expected):
    ratios = smoothed_ratio(CONTACTS, OTHERS, HistorySettings(**settings))
    np.testing.assert_allclose(ratios, expected)


@pytest.mark.parametrize("prior", ["fixed", "adaptive"])
@pytest.mark.parametrize("seed", range(3))
def test_a_ratio_lies_between_the_items_own_and_the_overall_one(prior, seed):
    rng = np.random.default_rng(seed)
    contacts, others = rng.integers(0, 30, 200), rng.integers(1, 500, 200)
    ratios = smoothed_ratio(contacts, others, HistorySettings(contact_prior=prior))
    assert ((ratios - contacts / others) * (ratios - contacts.sum() / others.sum()) <= 0).all()


@pytest.mark.parametrize("prior", ["fixed", "adaptive", "additive"])
def test_a_log_with_one_kind_of_event_weighs_all_items_alike(prior):
    settings, none = HistorySettings(contact_prior=prior), np.zeros(5, int)
    assert smoothed_ratio(CONTACTS, none, settings).tolist() == [1] * 5
    assert smoothed_ratio(none, OTHERS, settings).tolist() == [1] * 5
