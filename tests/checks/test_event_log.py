from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

from benchmarks.gates import inject_faults
from benchmarks.support.faults import shop_events
from data_checks import check_event_log
from recsys.config.loading import make_config
from recsys.ingest import read_dataset
from recsys.log.calendar import to_micros
from tests.checks.helpers import config_of, dataset_of, failed, having, only_failure
from tests.support.logs import START, day, random_events

BERLIN = "Europe/Berlin"
SHOP = shop_events(days=40, visits_a_day=300)


def berlin(text):
    return pd.Timestamp(f"2024-{text}", tz=BERLIN)


def without(start, end, events=SHOP):
    return events[~events["timestamp"].between(berlin(start), berlin(end))]


def check(events, cutoff="03-22", items=None, **checks):
    config = config_of(BERLIN, **checks)
    return check_event_log(dataset_of(events, items), to_micros(berlin(cutoff)), config)


def test_every_fault_in_files_is_stopped_for_its_cause_or_is_harmless(tmp_path):
    events = random_events(events=20_000, users=1500, items=600)
    rank = np.unique(events["item_id"], return_inverse=True)[1]
    events["item_id"] = (600 * (rank / 600) ** 2).astype(int)  # Some items must be popular.
    events.to_parquet(tmp_path / "log.parquet")
    settings = {"data": {"events": "log.parquet"}, "task": {"cutoff": "2024-03-11T00:00:00Z"}}
    outcomes = inject_faults(make_config(settings, tmp_path), tmp_path)
    assert {name: found for name, found in outcomes.items() if "MISSED" in found} == {}
    assert outcomes["file delivered twice"] == "same data"


@pytest.mark.parametrize("timezone", [BERLIN, "UTC"])
@pytest.mark.parametrize("cutoff", ["03-04", "03-10", "03-11", "03-20 09:30", "04-01", "04-03"])
def test_closed_days_opening_hours_and_summer_time_raise_no_alarm(cutoff, timezone):
    moment = to_micros(pd.Timestamp(f"2024-{cutoff}", tz=timezone))
    assert not failed(check_event_log(dataset_of(SHOP), moment, config_of(timezone)))


@pytest.mark.parametrize("seed", range(6))
def test_a_quiet_shop_raises_no_alarm(seed):
    events = shop_events(days=30, visits_a_day=4 + 8 * seed, seed=seed)
    assert not failed(check(events, "03-29", blocking_days=28))


def test_a_day_cut_short_is_judged_by_the_opening_hours():
    result = only_failure(check(without("03-21 16:00", "03-22")), "cut_short")
    assert "2024-03-21 is cut short: from 16:00" in result.message
    assert "waive cut_short for 2024-03-21" in result.message
    assert result.samples[-1]["timestamp"].startswith("2024-03-21 14:5")


def test_a_cutoff_within_a_day_sees_that_the_log_has_stopped():
    only_failure(check(without("03-21 12:00", "03-22"), "03-21 17:00"), "cut_short")


def test_two_silent_hours_only_warn():
    events = random_events(events=8000, users=2000)
    events = events[events["timestamp"] < START + pd.Timedelta(days=9, hours=22)]
    results = check_event_log(dataset_of(events), day(10), config_of())
    assert not failed(results)
    assert "under 3 hours" in having("warned", results)["cut_short"].message
    strict = check_event_log(dataset_of(events), day(10), config_of(min_silent_hours=2))
    only_failure(strict, "cut_short")


def test_a_closure_across_midnight_warns_and_a_lost_morning_blocks():
    events = random_events(events=20_000, users=2000)
    hours = (events["timestamp"] - START) / pd.Timedelta(hours=1) - 9 * 24

    def check_without(first):
        return check_event_log(dataset_of(events[~hours.between(first, 8)]), day(10), config_of())

    assert not failed(check_without(-2))
    assert "the evening before" in having("warned", check_without(-2))["missing_hours"].message
    only_failure(check_without(0), "missing_hours")


def test_a_missing_day_blocks_while_recent_then_warns_and_is_then_forgotten():
    events = without("03-19", "03-20")
    for cutoff in ("03-20", "03-22"):
        assert "2024-03-19" in only_failure(check(events, cutoff), "missing_day").message
    later = check(events, "03-23")
    assert not failed(later)
    assert "2024-03-19" in having("warned", later)["missing_day"].message
    assert "missing_day" in having("passed", check(events, "04-05"))


def test_a_missing_day_within_long_training_windows_is_seen():
    config = make_config({"data": {"timezone": BERLIN}, "task": {"horizon": "7d"}})
    dataset = dataset_of(without("03-19", "03-20"))
    assert "missing_day" in having("warned", check_event_log(dataset, day(39), config))


def test_with_few_earlier_days_comparisons_only_warn():
    results = check(without("03-07", "03-08"), "03-08")
    assert not failed(results)
    assert "under 7 earlier days" in having("warned", results)["missing_day"].message


def test_a_sixth_of_the_volume_only_warns():
    is_last = SHOP["timestamp"] >= berlin("03-21")
    # That day has one and a half times the usual events.
    results = check(SHOP[~is_last | (SHOP["timestamp"].dt.minute < 7)])
    assert not failed(results)
    assert "2024-03-21" in having("warned", results)["volume"].message


def test_a_rush_of_newcomers_does_not_block():
    last = SHOP[SHOP["timestamp"].between(berlin("03-21"), berlin("03-22"))]
    newcomers = [last.assign(user_id=last["user_id"] + n * 10**6) for n in range(1, 8)]
    newcomers = [
        own.assign(timestamp=own["timestamp"] + pd.Timedelta(seconds=n))
        for n, own in enumerate(newcomers, 1)
    ]
    results = check(pd.concat([SHOP, *newcomers]))
    assert not failed(results)
    assert {"volume", "drift"} <= set(having("warned", results))


def test_swapped_event_types_block():
    swapped = SHOP["event_type"].replace({"view": "buy", "buy": "view"})
    events = SHOP.assign(
        event_type=swapped.where(SHOP["timestamp"] >= berlin("03-21"), SHOP["event_type"])
    )
    assert "2024-03-21" in failed(check(events))["event_mix"].message


def test_a_stale_catalogue_shows_as_unknown_items():
    is_new = (SHOP["timestamp"] >= berlin("03-21")) & (SHOP["item_id"] < 400)
    events = SHOP.assign(item_id=SHOP["item_id"].mask(is_new, SHOP["item_id"] + 5000))
    result = failed(check(events, items={"item_id": np.arange(2000)}))["unknown_items"]
    assert all(row["item_id"] >= 5000 for row in result.samples) and result.samples


def test_a_waiver_covers_one_check_on_one_day():
    waiver = {"check": "missing_day", "day": date(2024, 3, 21), "reason": "Stocktaking"}
    results = check(without("03-21", "03-22"), waivers=[waiver])
    assert not failed(results)
    assert "Stocktaking" in having("waived", results)["missing_day"].message
    both = check(without("03-20", "03-22"), waivers=[waiver])
    assert only_failure(both, "missing_day").message.startswith("2024-03-20")
    only_failure(check(without("03-21 15:00", "03-22"), waivers=[waiver]), "cut_short")


def test_thresholds_and_severities_are_settings():
    events = without("03-21", "03-22")
    assert not failed(check(events, thresholds={"missing_day": 1}))
    assert "missing_day" in having("warned", check(events, severity={"missing_day": "warning"}))
    assert "missing_day" not in {r.name for r in check(events, severity={"missing_day": "off"})}
    only_failure(check(SHOP, thresholds={"volume": 0.5}, severity={"volume": "error"}), "volume")


def test_freshness_is_against_the_cutoff_or_the_clock():
    assert "2024-04-09" in only_failure(check(SHOP, "07-01"), "freshness").message
    only_failure(check(SHOP, max_age="2d"), "max_age")
    assert not failed(check(SHOP, max_age="9999w"))


def test_events_from_the_cutoff_on_change_no_result():
    later = SHOP["timestamp"] >= berlin("03-22")
    rewritten = SHOP.assign(
        user_id=SHOP["user_id"].mask(later, -5), event_type=SHOP["event_type"].mask(later, "a")
    )
    assert check(rewritten) == check(SHOP[~later])


def test_a_few_stray_times_pass_but_many_block():
    def with_strays(step):
        return SHOP.assign(
            timestamp=SHOP["timestamp"].mask(SHOP.index % step == 0, pd.Timestamp(0, tz=BERLIN))
        )

    assert not failed(check(with_strays(1000)))
    assert "1970" in only_failure(check(with_strays(10)), "stray_times").message


def test_a_log_with_no_events_or_no_users_fails():
    assert "2024-03-01" in only_failure(check(SHOP, "02-01"), "rows").message
    only_failure(check(SHOP[:0]), "rows")
    guests = SHOP.assign(user_id=pd.array([None] * len(SHOP), "Int64"))
    assert "user_id" in only_failure(check(guests), "nulls").message
    only_failure(check(SHOP.drop(columns="item_id")), "schema")


def test_profiles_that_match_no_user_fail():
    dataset = dataset_of(random_events(), users={"user_id": [-1, -2]})
    only_failure(check_event_log(dataset, day(10), config_of()), "profile_references")


def test_with_nodes_a_half_empty_catalogue_is_seen_though_its_events_are_dropped():
    events, config = random_events(), make_config({"data": {"nodes": True}})
    ids = np.unique(events["item_id"])
    items = pd.DataFrame({"item_id": ids, "node_id": np.arange(len(ids)) // 3})
    dataset = read_dataset(config.data, {"events": events, "items": items[::2]})
    only_failure(check_event_log(dataset, day(10), config), "catalogue_references")
    assert not failed(check_event_log(replace(dataset, dirt={}), day(10), config))
