from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from data_checks import check_snapshots, tables
from data_checks.verdicts import Measure, judge
from recsys.base.ragged import offsets_of
from recsys.base.tables import Feature, entity_table
from recsys.history.views import view_table
from tests.checks.helpers import config_of, failed, having, only_failure
from tests.support.logs import day, past_of, random_events

SHARE = Feature("share", "A share", high=1)


def check(view, table, **checks):
    return check_snapshots(view, {day(10): table}, config_of(**checks))


def features(values, feature=SHARE, ids=None):
    ids = pa.array(np.arange(len(values)) + 10 if ids is None else ids, pa.int64())
    return entity_table("item_id", ids, "", [(feature, pa.array(values, pa.float32()))])


def lists(keys, **columns):
    roles = {name: "label" if name.endswith("_ids") else "stored" for name in columns}
    roles["event_types"] = "label"
    declared = [
        (Feature(name, "", high=9, nulls="never", role=roles[name]), pa.array(values))
        for name, values in columns.items()
    ]
    return entity_table("id", pa.array(keys), "", declared)


def test_sound_features_pass():
    assert {r.status for r in check("item_features", features([0, None, 1]))} == {"passed"}
    assert not failed(check("item_features", features([None], replace(SHARE, nulls="any"))))


@pytest.mark.parametrize(
    ("table", "name"),
    [
        (features([]), "rows"),
        (features([None, None]), "nulls"),
        (features([None, 1], replace(SHARE, nulls="never")), "nulls"),
        (features([0, np.inf]), "finite"),
        (features([None, np.nan, 1]), "finite"),
        (features([None, 1.5]), "range"),
        (features([-0.5]), "range"),
        (features([0, 1], ids=[4, 4]), "keys"),
        (features([0]).append_column("extra", [[1]]), "schema"),
    ],
)
def test_bad_features_fail(table, name):
    assert "2024-03-11" in only_failure(check("item_features", table), name).message


def test_no_snapshot_at_all_fails():
    only_failure(check_snapshots("item_features", {}, config_of()), "rows")


def test_a_measure_that_is_nan_fails():
    measures = [Measure("range", 0, "a", ""), Measure("range", np.nan, "b", "is odd")]
    assert only_failure(judge("suite", measures, config_of()), "range").message.startswith("b is")


def test_every_block_and_cutoff_is_counted(monkeypatch):
    monkeypatch.setattr(tables, "_VALUES_PER_BLOCK", 7)
    values = np.zeros(50)
    values[[20, 49]] = 2
    snapshots = {day(9): features(values), day(10): features([0])}
    result = only_failure(check_snapshots("item_features", snapshots, config_of()), "range")
    assert result.message.startswith("share at 2024-03-10 has 2 values outside 0 to 1")
    assert result.samples == [{"item_id": 30, "share": 2.0}]
    waiver = {"check": "range", "day": date(2024, 3, 9), "reason": "Known"}
    assert not failed(check_snapshots("item_features", snapshots, config_of(waivers=[waiver])))


def test_growth_is_no_drift_but_a_change_of_scale_or_of_nulls_warns():
    counts = np.random.default_rng(0).integers(1, 50, 500).astype(float)

    def warnings(later):
        count = Feature("count", "")
        snapshots = {day(9): features(counts, count), day(10): features(later, count)}
        return having("warned", check_snapshots("item_features", snapshots, config_of()))

    assert not warnings(counts * 1.9)
    assert "count at 2024-03-11 has drifted" in warnings(counts * 1000)["drift"].message
    assert list(warnings([*counts[:200], *[None] * 300])) == ["drift"]


@pytest.mark.parametrize("spell", [int, str])
@pytest.mark.parametrize(
    ("ids", "similarities", "name"),
    [
        ([3, 1], [2.0, 2.0], None),
        ([3, 1], [1.0, 2.0], "sorted"),
        ([3, 2], [2.0, 1.0], "self_links"),
        ([3, 1, 3], [2.0, 1.0, 1.0], "duplicates"),
        ([3, 1], [2.0], "list_lengths"),
        ([3, 1], [10.0, 1.0], "range"),
        ([3, 1], [2.0, np.nan], "finite"),
        ([3, 1], [2.0, None], "nulls"),
    ],
)
def test_neighbours(ids, similarities, name, spell, monkeypatch):
    monkeypatch.setattr(tables, "_VALUES_PER_BLOCK", 3)
    table = lists(
        [spell(key) for key in (0, 1, 2, 3)],
        neighbour_ids=[[spell(member) for member in row] for row in ([], [2, 3], ids, [])],
        similarities=[[], [1.0, 0.5], similarities, []],
    )
    results = failed(check("item_neighbours", table))
    assert list(results) == ([name] if name else [])
    assert all(result.samples[0]["id"] == spell(2) for result in results.values())


def test_real_histories_and_views_pass():
    past = past_of(random_events())
    users, codebook = past.log.users.ids, past.log.codebook
    assert not failed(check("user_history", past.log.histories.to_table(users, codebook)))
    for name in ("weight", "return_days"):
        table = view_table(name, past.view(name), users, codebook)
        assert not failed(check(f"history_{name}", table))


@pytest.mark.parametrize(("ages", "name"), [([1.0, 2.0], "sorted"), ([1.0, 0.0], "leaks")])
def test_bad_histories_fail(ages, name):
    table = lists([7], item_ids=[[1, 1]], event_types=[["a", "b"]], age_seconds=[ages])
    assert only_failure(check("user_history", table), name).samples[0]["position"] == 1


def test_only_some_views_may_be_empty_throughout():
    nothing = pa.array([[], []], pa.large_list(pa.int64()))
    table = lists([1, 2], item_ids=nothing, values=nothing)
    assert not failed(check("history_contact_days", table))
    only_failure(check("history_weight", table), "rows")
    only_failure(check("history_seen", lists([1], item_ids=[[2, 2]], values=[[1, 1]])), "sorted")


@pytest.mark.parametrize("seed", range(5))
def test_repeats_match_the_literal_rule(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, 4**seed + 2, 30)
    pool = np.append(rng.integers(-(2**63), 2**63, 4**seed), [0, -1])
    rows = [rng.choice(pool, length).tolist() for length in lengths]
    expected = [member in row[:place] for row in rows for place, member in enumerate(row)]
    members = pa.array([member for row in rows for member in row], pa.int64())
    for values in (members, members.cast(pa.large_string())):
        assert tables.repeated(offsets_of(lengths), values).tolist() == expected
