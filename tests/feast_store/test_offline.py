from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from feast import FeatureService

from feature_repo import open_repo
from recsys.base.errors import InputError
from recsys.log.calendar import DAY, to_datetime
from tests.feast_store.staging import CUTOFFS, ITEMS, REFS, USERS, VIEWS, row_in_force, stage

LAST = to_datetime(CUTOFFS[-1])
SPEND = ["user_features:spend", "user_features:segment"]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    repo = tmp_path_factory.mktemp("release")
    tables = stage(repo)
    return open_repo(repo), tables


def spend_of(tables, users, times):
    rows = map(row_in_force, [tables["user_features"]] * len(users), users, times)
    return [{name: row[name] for name in ("spend", "segment")} for row in rows]


def joined(store, users, times):
    frame = pd.DataFrame({"user_id": users, "event_timestamp": times})
    table = store.get_historical_features(frame, SPEND).to_arrow()
    return table.select(["spend", "segment"]).to_pylist()


@pytest.mark.parametrize(("seed", "rows"), [(0, 300), (1, 300), (2, 300), (3, 300), (4, 8), (5, 1)])
def test_any_join_equals_the_literal_rule_and_the_duckdb_store(tmp_path, seed, rows):
    tables = stage(tmp_path / "ours", seed)
    stage(tmp_path / "stock", seed, offline="duckdb")
    rng = np.random.default_rng(seed)
    times = rng.choice(CUTOFFS, rows) + rng.choice([-1, 0, 0, 1, DAY // 2, 900 * DAY], rows)
    keys = {
        "user_id": pa.array([*USERS, 999, None]).take(rng.integers(0, len(USERS) + 2, rows)),
        "item_id": pa.array([*ITEMS, "new", None]).take(rng.integers(0, len(ITEMS) + 2, rows)),
    }
    frame = pa.table(keys).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    frame["event_timestamp"] = pd.to_datetime(times, unit="us", utc=True)
    frame["row"] = np.arange(rows)
    ours, stock = (
        open_repo(tmp_path / name).get_historical_features(frame, REFS, True).to_arrow()
        for name in ("ours", "stock")
    )
    assert ours.to_pydict() == stock.sort_by("row").to_pydict()
    for view, (key, names) in VIEWS.items():
        expected = map(row_in_force, [tables[view]] * rows, keys[key].to_pylist(), times)
        columns = ours.select([f"{view}__{name}" for name in names]).rename_columns(names)
        assert columns.to_pylist() == list(expected)


@pytest.mark.parametrize(
    "spell",
    [
        lambda time: time.replace(tzinfo=None),
        lambda time: pd.Timestamp(time).tz_convert("Asia/Shanghai"),
        lambda time: pd.Timestamp(time).as_unit("s"),
        lambda time: time.isoformat(),
        lambda time: pd.Timestamp(time).tz_convert("America/Lima").isoformat(),
        lambda time: time.strftime("%d %b %Y %H:%M:%S"),
        lambda time: (
            pd.Timestamp(time).tz_convert("Asia/Tokyo").isoformat()
            if time.second
            else time.strftime("%Y-%m-%d %H:%M")
        ),
    ],
    ids=["naive", "zoned", "seconds", "iso", "offset", "words", "mixed"],
)
def test_times_may_be_spelled_in_any_way(release, spell):
    store, tables = release
    times = [spell(LAST - timedelta(seconds=1)), spell(LAST), None] * len(USERS)
    users = np.repeat(USERS, 3).tolist()
    micros = [CUTOFFS[-1] - 1, CUTOFFS[-1], None] * len(USERS)
    assert joined(store, users, times) == spend_of(tables, users, micros)


@pytest.mark.parametrize("kind", ["int8", "uint64", "float64", "Int32", "str", "category", "O"])
def test_keys_may_have_another_type(release, kind):
    store, tables = release
    users = [*range(19, 0, -1), 3, 3, 99]
    expected = spend_of(tables, users, [CUTOFFS[-1]] * len(users))
    assert joined(store, pd.Series(users).astype(kind), LAST) == expected


@pytest.mark.parametrize(
    "odd", [np.array([2**64 - 1], np.uint64), np.array([1.5]), np.array([np.nan]), ["01"]]
)
def test_a_key_that_is_no_id_matches_nothing_and_spoils_no_other(release, odd):
    store, tables = release
    users = np.concatenate([odd, np.arange(20).astype(np.array(odd).dtype)])
    assert joined(store, users, LAST) == spend_of(tables, [None, *range(20)], [CUTOFFS[-1]] * 21)


def test_the_callers_columns_come_back_and_its_frame_is_unchanged(release):
    store, _ = release
    frame = pd.DataFrame(
        {
            "label": pd.array([1, None], "Int8"),
            "user_id": [2, 1],
            "event_timestamp": ["2024-03-02", "2024-03-09"],
            "note": ["a", None],
        },
        index=[7, 7],
    )
    before = frame.copy()
    result = store.get_historical_features(frame, SPEND).to_df()
    pd.testing.assert_frame_equal(frame, before)
    assert list(result) == [*frame, "spend", "segment"]
    kept = ["label", "user_id", "note"]
    pd.testing.assert_frame_equal(result[kept], frame[kept].reset_index(drop=True))
    assert list(store.get_historical_features(frame[:0], SPEND).to_df()) == list(result)


def test_services_and_aliases(release):
    store, tables = release
    frame = pd.DataFrame({"user_id": USERS, "seller": USERS[::-1], "item_id": "7", "at": LAST})
    table = store.get_historical_features(frame, store.get_feature_service("ranker")).to_arrow()
    assert table.column_names == [*frame, "spend", "active", "share"]

    view = store.get_feature_view("user_features")
    sellers = view.with_name("sellers").with_join_key_map({"user_id": "seller"})[["spend"]]
    pair = FeatureService(name="pair", features=[view.with_name("buyers")[["spend"]], sellers])
    other = open_repo(store.repo_path)
    other.apply([pair])
    table = other.get_historical_features(frame, pair, full_feature_names=True).to_arrow()
    spend = [row_in_force(tables["user_features"], user)["spend"] for user in USERS]
    assert table["buyers__spend"].to_pylist() == spend
    assert table["sellers__spend"].to_pylist() == spend[::-1]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"item_id": ["7"], "event_timestamp": LAST}, "no column user_id"),
        ({"user_id": [1], "event_timestamp": "soon"}, "event_timestamp must hold timestamps"),
        ({"user_id": [1], "event_timestamp": 1709251200}, "not numbers"),
        ({"user_id": [1], "event_timestamp": LAST, "spend": 1}, "already has a column spend"),
        (None, "must be a pandas frame"),
    ],
)
def test_bad_entity_rows_are_refused(release, rows, message):
    with pytest.raises(InputError, match=message):
        release[0].get_historical_features(rows and pd.DataFrame(rows), SPEND)
