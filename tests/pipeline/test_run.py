import json

import numpy as np
import pandas as pd
import pytest

from dagster_project import check
from dagster_project.runs import GateError
from feature_repo import open_service
from recsys.base.errors import InputError, RecsysError
from tests.support.market import EVE, LIVE, frames, items_of, lists_of, run_market, settings

PAIR = ["user_id", "item_id"]


def metrics_of(report):
    return json.loads((report.release / "metrics.json").read_text())


def test_every_user_gets_k_distinct_unseen_items(first_run):
    lists, tables = lists_of(first_run), frames()
    assert list(lists) == [*PAIR, "rank", "score"]
    assert set(lists["user_id"]) == set(tables["users"]["user_id"])
    assert lists.groupby("user_id")["rank"].apply(lambda own: list(own) == [*range(1, 11)]).all()
    assert not lists.duplicated(PAIR).any()
    assert lists.merge(tables["events"], on=PAIR).empty


def test_the_blend_beats_popularity_and_the_losses_add_up(first_run):
    metrics = metrics_of(first_run)
    recalls = {stage: own["recall"] for stage, own in metrics["stages"].items()}
    assert metrics["candidates_recall"] > recalls["blend"] > 3 * recalls["popularity"]
    assert sum(metrics["losses"].values()) == pytest.approx(1)
    assert metrics["losses"]["found"] == pytest.approx(recalls["blend"])
    bands = metrics["by_history"]
    weighted = sum(band["users"] * band["stages"]["blend"][0] for band in bands)
    assert weighted / metrics["users"] == pytest.approx(recalls["blend"])


def test_recall_of_popularity_equals_a_literal_version(first_run):
    events, cutoff = frames()["events"], LIVE - pd.Timedelta(days=1)
    past, future = events[events["timestamp"] < cutoff], events[events["timestamp"] >= cutoff]
    weights = 0.5 ** ((cutoff - past["timestamp"]) / pd.Timedelta(hours=6))
    order = weights.groupby(past["item_id"]).sum().sort_values(ascending=False).index
    seen, recalls = past.groupby("user_id")["item_id"].agg(set), []
    for user, wanted in future.groupby("user_id")["item_id"].agg(set).items():
        if user in seen and (targets := wanted - seen[user]):
            listed = [item for item in order if item not in seen[user]][:10]
            recalls.append(len(targets.intersection(listed)) / len(targets))
    metrics = metrics_of(first_run)
    assert metrics["users"] == len(recalls)
    assert metrics["stages"]["popularity"]["recall"] == pytest.approx(np.mean(recalls))


def test_choosing_users_changes_no_list_and_a_stranger_gets_popular_items(first_run, workspace):
    lists, everyone = lists_of(run_market(workspace, users=[9, 10**6, 3])), lists_of(first_run)
    assert lists.groupby("user_id").size().to_dict() == {3: 10, 9: 10, 10**6: 10}
    for user in (3, 9):
        chosen, whole = (
            list(own.query(f"user_id == {user}")["item_id"]) for own in (lists, everyone)
        )
        assert chosen == whole


def test_a_second_run_from_scratch_with_text_ids_and_shuffled_files_agrees(first_run, tmp_path):
    tables = {name: table.sample(frac=1, random_state=0) for name, table in frames().items()}
    tables["events"] = tables["events"].sort_index()
    for name in ("events", "items"):
        tables[name]["item_id"] = "i" + tables[name]["item_id"].astype(str)
    lists = lists_of(run_market(tmp_path, tables=tables))
    assert list(lists["item_id"]) == [f"i{item}" for item in lists_of(first_run)["item_id"]]


def test_rewriting_every_event_from_a_cutoff_on_leaves_its_snapshots_alone(first_run, tmp_path):
    tables, cutoff = frames(), LIVE - pd.Timedelta(days=1)
    events, rng = tables["events"], np.random.default_rng(0)
    later = events["timestamp"] >= cutoff
    events.loc[later, "user_id"] = rng.integers(-50, 900, later.sum())
    events.loc[later, "item_id"] = rng.integers(9900, 10_600, later.sum())
    events.loc[later, "event_type"] = rng.choice(["buy", "abandon"], later.sum())
    events.loc[later, "location_id"] = -1
    events.loc[later.idxmax(), "timestamp"] = cutoff
    rewritten = run_market(
        tmp_path,
        {"checks": {"min_earlier_days": 99, "thresholds": {"catalogue_references": 1}}},
        tables=tables,
    )
    moments = [cutoff.value // 1000, LIVE.value // 1000]
    snapshots = list(first_run.records["feature_store"].inputs)
    assert {"item_cf", "linear", "spectral", "item_features", "history_weight"} < set(snapshots)
    for asset in snapshots:
        before, after = (
            [next(p.digest for p in run.records[asset].parts if p.cutoff == at) for at in moments]
            for run in (first_run, rewritten)
        )
        assert before[0] == after[0], asset
        assert before[1] != after[1] or asset in ("repeat", "newest"), asset
    # Nor does any choice see the evaluation window.
    for asset in ("budget", "selection"):
        assert first_run.records[asset].digest == rewritten.records[asset].digest


def test_a_failed_check_stops_the_rankers_also_when_materialized_alone(first_run, workspace):
    rule = {"column": "event_count", "max_value": 1}
    expectation = {
        "asset": "item_features",
        "type": "ExpectColumnMaxToBeBetween",
        "arguments": rule,
    }
    strict = {"checks": {"expectations": [expectation]}}
    with pytest.raises(GateError, match="item_features failed") as failure:
        run_market(workspace, strict)
    assert not {"feature_store", "lightgbm", "catboost", "lists"} & set(
        failure.value.report.records
    )
    for ranker in ("lightgbm", "catboost"):
        with pytest.raises(RecsysError, match="item_features failed its checks"):
            run_market(workspace, strict, only=[ranker])
    assert open_service(workspace).health()["release"] == first_run.release.name


def test_check_trains_and_publishes_nothing(tmp_path):
    report = check(settings(), tmp_path, frames=frames())
    assert {"event_log", "catalogue", "item_cf", "shop_features"} < set(report.records)
    assert not {"linear", "lightgbm"} & set(report.records)
    assert not (tmp_path / "live").exists()


def test_a_short_log_trains_on_fewer_cutoffs_and_says_so(tmp_path):
    report = run_market(tmp_path, {"task": {"cutoff": "2024-05-03"}})
    assert any("uses 1 of the 3 cutoffs" in note for note in report.notes)
    assert lists_of(report).groupby("user_id").size().eq(10).all()
    with pytest.raises(InputError, match=r"shorten task\.horizon"):
        run_market(tmp_path, {"task": {"horizon": "30d"}})


def test_a_stray_old_row_a_young_catalogue_and_visits_of_one_item_stop_nothing(tmp_path):
    tables = frames()
    events = tables["events"].query("timestamp >= '2024-05-08 00:00+00:00'")
    events = events.assign(timestamp=events["timestamp"].dt.floor("h"))
    events = events.drop_duplicates(["user_id", "timestamp"])
    stray = events.head(1).assign(timestamp=LIVE - pd.Timedelta(days=40))
    items = tables["items"].assign(created_at=LIVE - pd.Timedelta(hours=60))
    tables |= {"events": pd.concat([stray, events]), "items": items}
    report = run_market(tmp_path, {"training": {"cutoffs": 6}}, tables=tables)
    assert len(report.records["training_table"].parts) == 4
    assert lists_of(report).groupby("user_id").size().eq(10).all()


def test_check_spares_the_snapshots_of_an_unfinished_run(tmp_path):
    run_market(tmp_path, only=["event_log", "catalogue", "cutoffs", "user_history"])
    check(settings(), tmp_path, frames=frames())
    assert len(run_market(tmp_path, only=["popular"]).records["popular"].parts) == 4


def test_a_log_of_three_columns_runs_and_says_what_it_lacks(tmp_path):
    events = frames()["events"][[*PAIR, "timestamp"]]
    report = run_market(tmp_path, {"history": {"contact_events": None}}, tables={"events": events})
    assert any("no category_id, shop_id" in note for note in report.notes)
    assert len(items_of(open_service(tmp_path).recommend(1))) == 10


def test_on_a_tiny_log_the_lists_keep_the_best_retrievers_order(tmp_path):
    events = frames()["events"].query("user_id <= 40")
    report = run_market(tmp_path, tables=frames() | {"events": events})
    weights = json.loads((report.release / "rankers/blend.json").read_text())
    assert weights["anchor_weight"] == 1
    stages, name = metrics_of(report)["stages"], weights["anchor"].removesuffix("_score_rank")
    assert stages["blend"]["recall"] >= stages[f"retriever {name}"]["recall"] > 0
    assert "inconclusive" in report.outcome


def test_where_people_buy_again_their_own_items_are_retrieved(tmp_path):
    report = run_market(tmp_path, EVE, {"task": {"exclude_seen": ["buy"]}})
    events = frames()["events"].query("timestamp < '2024-05-12 00:00+00:00'")
    again = lists_of(report).merge(events, on=PAIR)
    assert len(again) > 500
    assert "buy" not in set(again["event_type"])
    assert metrics_of(report)["retrievers"]["repeat"]["recall"] > 0.1


def test_unavailable_items_and_caps_hold_in_batch_and_lists_stay_full(workspace):
    tables = frames()
    tables["items"]["available"] = tables["items"]["item_id"] % 3 > 0
    report = run_market(
        workspace, {"task": {"max_per_category": 2, "max_per_shop": 1}}, tables=tables
    )
    lists = lists_of(report).merge(tables["items"], on="item_id")
    assert lists["available"].all()
    assert lists.groupby("user_id").size().eq(10).all()
    assert lists.groupby(["user_id", "category_id"]).size().max() == 2
    assert lists.groupby(["user_id", "shop_id"]).size().max() == 1
