from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from feature_repo import FeastSource, load_online, register
from recsys.base.errors import InputError
from recsys.config.stores import StoreSettings
from tests.feast_store.staging import CUTOFFS, ITEMS, KEYS, USERS, VIEWS, put, row_in_force, stage

USER_VIEWS = ["user_history", "user_features"]


@pytest.fixture(params=["snapshots", "stock"])
def stores(request):
    if request.param == "snapshots":
        return {}
    address = request.getfixturevalue("redis_server")
    return {"offline": "duckdb", "online": "redis", "redis": address}


@pytest.fixture
def project(tmp_path):
    return tmp_path.name


def opened(repo):
    load_online(repo)
    return FeastSource(repo)


def assert_stored_schema(table, snapshots):
    assert table.schema.equals(snapshots[CUTOFFS[-1]].schema.remove(0), check_metadata=True)


def test_historical_rows_are_the_snapshots_in_the_order_asked(tmp_path, stores):
    tables = stage(tmp_path / "draft", **stores)
    source = FeastSource((tmp_path / "draft").rename(tmp_path / "moved"))
    for view, (key, _) in VIEWS.items():
        for cutoff in [CUTOFFS[0] - 1, *CUTOFFS[1:]]:
            keys = KEYS[key][::-1]
            table = source.historical(view, keys, cutoff)
            assert_stored_schema(table, tables[view])
            expected = [row_in_force(tables[view], key, cutoff) for key in keys.to_pylist()]
            assert table.to_pylist() == expected
        nobody = source.historical(view, KEYS[key][:0], CUTOFFS[0])
        assert_stored_schema(nobody, tables[view])
        assert len(nobody) == 0


def test_online_rows_are_the_latest_snapshots(tmp_path, stores, project):
    tables = stage(tmp_path, project=project, **stores)
    source = opened(tmp_path)
    for views, keys in [(USER_VIEWS, [*USERS, 999, 2**70, "x"]), (["item_features"], ITEMS)]:
        for key in keys:
            answer = source.online(views, key)
            for view in views:
                assert_stored_schema(answer[view], tables[view])
                assert answer[view].to_pylist() == [row_in_force(tables[view], key)]
    user = tables["user_features"][CUTOFFS[-1]][0][3].as_py()
    assert source.online(USER_VIEWS, str(user)) == source.online(USER_VIEWS, user)


def test_threads_share_two_releases(tmp_path, stores, project):
    tables = [stage(tmp_path / str(n), n, f"{project}_{n}", **stores) for n in range(2)]
    sources = [opened(tmp_path / str(n)) for n in range(2)]

    def read(number):
        source, user = sources[number % 2], USERS[number % len(USERS)]
        expected = [row_in_force(tables[number % 2]["user_history"], user)]
        if number % 11 == 0:
            table = source.historical("user_history", pa.array([user]), CUTOFFS[-1])
        else:
            table = source.online(USER_VIEWS, user)["user_history"]
        return table.to_pylist() == expected

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(read, range(66)))


def test_a_view_with_no_rows_gives_nulls(tmp_path, stores, project):
    nothing = pa.array([], pa.int64())
    put(tmp_path, "shop_features", CUTOFFS[0], "shop_id", nothing, event_count=nothing)
    register(tmp_path, StoreSettings(**stores), project)
    source = opened(tmp_path)
    nulls = [{"event_count": None}]
    assert source.historical("shop_features", pa.array([1]), CUTOFFS[0]).to_pylist() == nulls
    assert source.online(["shop_features"], 1)["shop_features"].to_pylist() == nulls


@pytest.mark.parametrize("texts_first", [False, True])
def test_the_latest_schema_rules(tmp_path, stores, texts_first):
    def put_ids(cutoff, kind, ids, **columns):
        ids = pa.array(ids).cast(kind)
        near = pa.LargeListArray.from_arrays([0, 1, len(ids)], ids)
        put(tmp_path, "near", cutoff, "item_id", ids[:2], near=near, **columns)

    old, new = (pa.large_string(), pa.int64())[:: 1 if texts_first else -1]
    put_ids(CUTOFFS[0], old, [1, 2], dropped=pa.array([1, 1]))
    put_ids(CUTOFFS[1], new, [2, 3], added=pa.array([5, 6]))
    register(tmp_path, StoreSettings(**stores), "p")
    table = FeastSource(tmp_path).historical("near", pa.array([2, 3]), CUTOFFS[0])
    assert table.to_pydict() == {"near": [[2 if texts_first else "2"], None], "added": [None, None]}


def test_an_unknown_view_is_named(tmp_path):
    stage(tmp_path)
    with pytest.raises(InputError, match="no view brand_features; it has item_features"):
        FeastSource(tmp_path).online(["brand_features"], 1)
