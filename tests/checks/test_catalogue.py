import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from data_checks import check_catalogue
from recsys.log.events import TIME_TYPE
from tests.checks.helpers import config_of, dataset_of, failed, having, only_failure
from tests.support.logs import day, random_events

EVENTS = random_events(events=10)
ITEMS = {"item_id": [3, 1, 2], "category_id": [7, None, 7], "price": [1.0, np.nan, None]}


def check(items=None, users=None):
    return check_catalogue(dataset_of(EVENTS, items, users), day(10), config_of())


def test_ordinary_tables_pass_and_absent_ones_have_no_suite():
    results = check(ITEMS, {"user_id": [1, 2], "age": [30, None]})
    assert {(r.suite, r.status) for r in results} == {
        ("catalogue", "passed"),
        ("profiles", "passed"),
    }
    assert check() == []


@pytest.mark.parametrize(
    ("change", "name", "words"),
    [
        ({"item_id": [3, 1, 3]}, "keys", "item_id in the catalogue has 1 duplicate"),
        ({"item_id": [3, None, 2]}, "keys", "is empty in 1"),
        ({"price": [1.0, np.nan, -np.inf]}, "finite", "price"),
        ({"shop_id": pa.nulls(3, pa.int64())}, "nulls", "shop_id"),
        ({"shop_id": [0.5, 1.5, 2.5]}, "schema", "shop_id"),
        ({"category_id": [7, None, None]}, "categories", "67%"),
        ({"available": [False] * 3}, "available", "false in every row"),
        ({"created_at": pa.array([day(10)] * 3, TIME_TYPE)}, "rows", "created_at"),
    ],
)
def test_a_fault_names_its_column(change, name, words):
    assert words in only_failure(check(ITEMS | change), name).message


def test_both_rows_of_a_duplicate_key_are_shown():
    users = {"user_id": pa.array(["b", "007", "007"], pa.large_string()), "age": [1, 2, 3]}
    result = only_failure(check(users=users), "keys")
    assert result.suite == "profiles"
    assert result.samples == [{"user_id": "007", "age": 2}, {"user_id": "007", "age": 3}]


def test_listings_may_share_a_node():
    assert not failed(check({"item_id": [1, 1], "listing_id": [5, 6]}))
    only_failure(check({"item_id": [1, 2], "listing_id": [5, 5]}), "keys")


def test_an_empty_attribute_only_warns():
    results = check(ITEMS | {"price": [np.nan] * 3})
    assert not failed(results)
    assert "price" in having("warned", results)["nulls"].message


@pytest.mark.parametrize("leak", ["total", "last_sold"])
def test_an_attribute_that_sums_up_the_log_is_stopped(leak):
    events = random_events(events=5000, users=600, items=400)
    grouped = events.groupby("item_id")
    items = pd.DataFrame(
        {"total": grouped.size(), "last_sold": grouped["timestamp"].max().astype("int64") / 1e9}
    )
    items["price"] = np.random.default_rng(0).lognormal(size=len(items))
    items["sku"] = items["total"].rank(method="first").astype(int)

    def check(*names):
        columns = items[list(names)].reset_index().to_dict("list")
        return check_catalogue(dataset_of(events, columns), day(10), config_of())

    assert not failed(check("price", "sku"))
    assert only_failure(check("price", leak), "hindsight").message.startswith(leak)
