import numpy as np
import pyarrow as pa
import pytest
from feast.infra.online_stores.online_store import OnlineStore
from feast.protos.feast.serving.ServingService_pb2 import FieldStatus
from feast.protos.feast.types.Value_pb2 import RepeatedValue, Value

from feature_repo import load_online, open_repo, register
from recsys.base.errors import InputError
from recsys.config.stores import StoreSettings
from tests.feast_store.staging import CUTOFFS, ITEMS, REFS, USERS, VIEWS, put, row_in_force, stage

SEGMENT = ["user_features:segment"]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    repo = tmp_path_factory.mktemp("release")
    tables = stage(repo)
    return open_repo(repo), tables


def random_keys(seed, rows=80):
    rng = np.random.default_rng(seed)
    return {
        "user_id": rng.choice([*USERS, 999], rows).tolist(),
        "item_id": rng.choice([*ITEMS, "new"], rows).tolist(),
    }


def by_name(message):
    return dict(zip(message.metadata.feature_names.val, message.results, strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_answers_equal_the_latest_snapshot_and_redis(tmp_path, redis_server, seed):
    tables = stage(tmp_path / "ours", seed)
    stage(tmp_path / "stock", seed, tmp_path.name, online="redis", redis=redis_server)
    load_online(tmp_path / "stock")
    keys = random_keys(seed)
    ours, stock = (
        open_repo(tmp_path / name).get_online_features(REFS, keys, True).to_dict(True)
        for name in ("ours", "stock")
    )
    assert ours == stock
    for view, (key, names) in VIEWS.items():
        rows = [row_in_force(tables[view], value) for value in keys[key]]
        assert all(ours[f"{view}__{name}"] == [row[name] for row in rows] for name in names)


@pytest.mark.parametrize("rows", [1, 80])
def test_the_message_equals_the_one_that_feast_builds_from_online_read(release, rows):
    store, _ = release
    request = (store.config, REFS, random_keys(0, rows), store.registry, store.project, True)
    ours = store.provider.online_store.get_online_features(*request)
    general = OnlineStore.get_online_features(store.provider.online_store, *request)
    assert by_name(ours.proto) == by_name(general.proto)
    assert ours.to_df().equals(general.to_df()[list(ours.to_df())])


def test_unknown_vanished_and_null_keys_are_not_found(release):
    store, tables = release
    first, last = (tables["user_features"][CUTOFFS[n]][0].to_pylist() for n in (0, -1))
    users = [last[0], min(set(first) - set(last)), 999, None, "nobody"]
    message = store.get_online_features(SEGMENT, {"user_id": users}).proto
    assert (
        by_name(message)["segment"].statuses == [FieldStatus.PRESENT] + [FieldStatus.NOT_FOUND] * 4
    )


@pytest.mark.parametrize(
    "rows",
    [
        [{"user_id": user, "unused": 0} for user in range(9)],
        {"user_id": np.arange(9, dtype=np.int32)},
        {"user_id": range(9)},
        {"user_id": list("012345678")},
        {"user_id": [Value(int64_val=user) for user in range(9)]},
        {"user_id": RepeatedValue(val=[Value(int32_val=user) for user in range(9)])},
    ],
)
def test_entity_rows_may_take_any_form(release, rows):
    store, tables = release
    segments = [row_in_force(tables["user_features"], user)["segment"] for user in range(9)]
    answer = store.get_online_features(SEGMENT, rows).to_dict()
    assert answer == {"user_id": list(range(9)), "segment": segments}


def test_a_service_gives_its_features_in_order_even_for_no_rows(release):
    store, _ = release
    table = store.get_online_features(store.get_feature_service("ranker"), []).to_arrow()
    assert table.column_names == ["user_id", "item_id", "spend", "active", "share"]
    assert len(table) == 0


def test_nan_is_none_as_in_feasts_own_stores(tmp_path):
    put(tmp_path, "v", CUTOFFS[0], "shop_id", pa.array([1, 2]), x=pa.array([np.nan, np.inf]))
    register(tmp_path, StoreSettings(), "p")
    answer = open_repo(tmp_path).get_online_features(["v:x"], {"shop_id": [1, 2]})
    assert answer.to_dict()["x"] == [None, np.inf]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"user_id": [1]}, "has no item_id"),
        ([{"user_id": 1, "item_id": "7"}, {"item_id": "7"}], "has no user_id"),
        ({"user_id": [1, 2], "item_id": ["7"]}, "equally many of user_id and item_id"),
    ],
)
def test_bad_entity_rows_are_refused(release, rows, message):
    with pytest.raises(InputError, match=message):
        release[0].get_online_features(REFS, rows, True)
