import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import redis

from feature_repo import feature_table, load_online, open_service, open_store
from recsys.base.files import load_table
from recsys.workspace.releases import Releases
from tests.support.market import LIVE, frames, lists_of, run_market


def training_tables(report):
    workspace = report.release.parent.parent
    parts = report.records["training_table"].parts
    return {p.cutoff: load_table(workspace / p.folder / "table.arrow").to_pandas() for p in parts}


def test_counts_are_those_of_the_cutoff_in_force(built):
    events, store = frames()["events"], open_store(built)
    times = LIVE - pd.to_timedelta([0, 1, 30, 24 * 30], "h")
    rows = pd.DataFrame({"user_id": 1, "category_id": "toys", "event_timestamp": times})
    wanted = ["user_features:event_count", "category_features:event_count"]
    joined = store.get_historical_features(rows, wanted, full_feature_names=True).to_df()
    toys = events.merge(frames()["items"], on="item_id").query("category_id == 'toys'")
    for view, own in {"user": events.query("user_id == 1"), "category": toys}.items():
        expected = [(own["timestamp"] < time.floor("D")).sum() for time in times[:3]]
        np.testing.assert_array_equal(joined[f"{view}_features__event_count"], [*expected, np.nan])


def test_the_feature_table_of_any_rows_is_what_the_rankers_trained_on(built, first_run):
    parts = [
        table.head(300).assign(event_timestamp=pd.Timestamp(cutoff + 3600e6, unit="us", tz="UTC"))
        for cutoff, table in training_tables(first_run).items()
    ]
    expected = pd.concat(parts).sample(frac=1, random_state=0).drop(columns=["label", "targets"])
    found = feature_table(built, expected[["user_id", "item_id", "event_timestamp"]])
    pd.testing.assert_frame_equal(found, expected, check_like=True, rtol=1e-4)


def test_each_ranker_has_a_service_and_the_stock_command_works(built):
    store = open_store(built)
    keys = {"user_id": 1, "item_id": 10_001, "category_id": "toys", "shop_id": 1, "brand_id": 1}
    for name in ("lightgbm_inputs", "catboost_inputs"):
        found = store.get_online_features(store.get_feature_service(name), [keys], True).to_dict()
        assert len(found["user_history__item_ids"][0]) == (frames()["events"]["user_id"] == 1).sum()
    feast = [Path(sys.executable).with_name("feast"), "-c", built / "live", "feature-views", "list"]
    listed = subprocess.check_output(feast, text=True)
    for view in ("user_features", "shop_features", "user_history", "item_neighbours"):
        assert view in listed
    Releases(built).open(whole=True)


def test_the_duckdb_store_gives_the_same_training_table_and_lists(first_run, workspace):
    for asset in ("budget", "candidates", "training_table"):
        shutil.rmtree(workspace / "artifacts" / asset)
    report = run_market(workspace, {"stores": {"offline": "duckdb"}})
    assert open_store(workspace).config.offline_store.type == "duckdb"
    assert report.records["training_table"].digest == first_run.records["training_table"].digest
    pd.testing.assert_frame_equal(lists_of(report), lists_of(first_run))


def test_redis_gives_the_same_answers_and_switches_and_prunes(service, workspace, redis_server):
    stores = {"stores": {"online": "redis", "redis": redis_server}, "releases": {"keep": 2}}
    client = redis.Redis(*redis_server.split(":"))
    before = client.dbsize()
    first = run_market(workspace, stores).release.name
    rows, served = client.dbsize() - before, open_service(workspace)
    assert rows > 1000
    for user in (*range(1, 20), "nobody"):
        assert served.recommend(user)["items"] == service.recommend(user)["items"]
    assert served.similar(10_001)["items"] == service.similar(10_001)["items"]

    second = run_market(workspace, stores, {"task": {"max_per_shop": 98}}).release.name
    run_market(workspace, stores, {"task": {"max_per_shop": 99}})
    assert first not in Releases(workspace).ids()
    assert client.dbsize() == before + 2 * rows
    assert Releases(workspace).rollback(load_online) == second
    assert open_service(workspace).recommend(1)["items"] == service.recommend(1)["items"]
