import dataclasses

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from recsys.base.errors import InputError
from recsys.base.ragged import ItemLists
from recsys.retrievers.rules import CategoryRule, Groups, Qualification, ShopRule
from tests.retrievers.groups import assert_silent, catalogue, every_item, with_catalogue
from tests.support.contract import RetrieverContract, as_lists
from tests.support.logs import START, past_of, queries_of, random_events


class TestCategoryRule(RetrieverContract):
    kind = CategoryRule

    def fitted(self, past):
        return super().fitted(with_catalogue(past))


class TestShopRule(TestCategoryRule):
    kind = ShopRule


class TestQualification(RetrieverContract):
    kind = Qualification
    personal = False

    def fitted(self, past):
        listings = catalogue().assign(category_id=np.arange(90) // 2)
        return super().fitted(dataclasses.replace(past, listings=pa.table(listings)))


@pytest.mark.parametrize(
    ("kind", "settings", "items", "column"),
    [
        (CategoryRule, {}, None, "category_id"),
        (ShopRule, {}, catalogue().drop(columns="shop_id"), "shop_id"),
        (Qualification, {}, None, "category_id"),
        (Qualification, {"segment": "sex"}, catalogue(), "sex"),
    ],
)
def test_without_its_column_a_rule_is_silent_and_says_why(kind, settings, items, column, tmp_path):
    past = past_of(random_events(), items=items)
    assert_silent(kind, kind.Settings(**settings), past, column, tmp_path)


def test_the_category_rule_is_its_formula():
    events = random_events()
    past = past_of(events, items=catalogue())
    queries = queries_of(past)
    scores = CategoryRule.fit(past, CategoryRule.Settings()).score(queries, every_item(past))

    ages = (events.timestamp.max() - events.timestamp) / pd.Timedelta(days=1)
    recent = (0.5**ages).groupby(events.item_id).sum().to_numpy().reshape(9, 10)
    weights = past.matrix("weight").toarray().reshape(-1, 9, 10).sum(2, keepdims=True)
    expected = np.where(weights > 0, weights, np.nan) * recent / recent.sum(1, keepdims=True)
    np.testing.assert_allclose(scores[0], expected.ravel(), 1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_the_best_members_are_those_of_a_full_sort(seed):
    random = np.random.default_rng(seed)
    past = past_of(random_events(seed, items=400))
    count, k = len(past.items), int(random.integers(1, 40))
    groups = Groups.of(past, random.integers(-1, 7, count).astype(np.int32))
    likings, allowed = random.random(7, np.float32), random.random(count) < 0.8
    seen = np.flatnonzero(random.random(count) < 0.3).astype(np.int32)
    liked = ItemLists(np.array([0, 7]), np.arange(7, dtype=np.int32), likings)

    best = groups.best(liked, (np.array([0, len(seen)]), seen), allowed, k)
    eligible = np.setdiff1d(np.flatnonzero(allowed & (groups.of_item >= 0)), seen)
    scores = (likings[groups.of_item] * groups.shares)[eligible]
    assert best.items.tolist() == eligible[np.argsort(-scores, kind="stable")][:k].tolist()


def test_qualification_gives_own_items_by_summed_weight_then_the_segments_new_categories():
    rows = [(1, 0, "pv")] * 4 + [(1, 1, "cart"), (1, 2, "pv")]
    for user in range(10, 30):
        rows += [(user, item, "pv") for item in ((0, 3, 4, 4, 5) if user < 18 else (6, 7, 7))]
    events = pd.DataFrame(rows, columns=["user_id", "item_id", "event_type"]).assign(
        timestamp=START
    )
    past = past_of(
        events,
        items=pd.DataFrame({"item_id": range(8), "category_id": [0, 1, 2, 2, 3, 4, 5, 6]}),
        users=pd.DataFrame({"user_id": range(10, 30), "sex": ["f"] * 8 + ["m"] * 12}),
        task={"exclude_seen": ["buy"]},
    )
    model = Qualification.fit(past, Qualification.Settings(own_items=2, segment="sex"))
    # User 1 has no profile, and shares an item with the smaller segment. Nobody gets the larger.
    assert as_lists(model.propose(queries_of(past, [0, -1]), 10)) == [[0, 1, 4, 5], [7, 6]]


def test_a_segment_of_many_values_is_refused():
    events = random_events()
    users = events[["user_id"]].drop_duplicates().assign(phone=lambda frame: frame.user_id)
    with pytest.raises(InputError, match=r"'phone', has 120 values.*at most 32"):
        Qualification.fit(past_of(events, users=users), Qualification.Settings(segment="phone"))
