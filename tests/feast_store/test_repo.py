import os
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import httpx
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from feast import FeatureStore, Field, RepoConfig
from feast.cli.cli import cli
from feast.on_demand_feature_view import on_demand_feature_view
from feast.types import Array, Float32, Float64

from feature_repo import FeastSource, feast_objects, load_online, open_repo, open_store, register
from recsys.base.errors import InputError
from recsys.config.stores import StoreSettings
from recsys.log.calendar import to_datetime
from tests.feast_store.staging import CUTOFFS, USERS, VIEWS, contents, put, row_in_force, stage
from tests.support.redis import free_port

FIRST, LAST = to_datetime(CUTOFFS[0]), to_datetime(CUTOFFS[-1])
SPEND = ["user_features:spend"]
ROWS = pd.DataFrame({"user_id": USERS, "event_timestamp": LAST})


def publish(workspace, name, seed=0, **settings):
    """Returns each user's latest spend."""
    tables = stage(workspace / "draft", seed, f"{workspace.name}_{name}", **settings)
    (workspace / "releases").mkdir(exist_ok=True)
    load_online((workspace / "draft").rename(workspace / "releases" / name))
    (workspace / "next").symlink_to(f"releases/{name}")
    (workspace / "next").replace(workspace / "live")
    return [row_in_force(tables["user_features"], user)["spend"] for user in USERS]


def online(store, refs=SPEND):
    answer = store.get_online_features(refs, {"user_id": USERS}).to_dict()
    return answer[refs[0].partition(":")[2]]


def offline(store, refs=SPEND, rows=ROWS):
    table = store.get_historical_features(rows, refs).to_arrow().sort_by("user_id")
    return table[refs[0].partition(":")[2]].to_pylist()


def own_store(folder, online_store):
    config = RepoConfig(
        project="mine",
        registry=str(folder / "mine.db"),
        offline_store="feature_repo.offline.SnapshotOfflineStore",
        online_store=online_store,
    )
    return FeatureStore(str(folder), config)


@pytest.mark.parametrize("store", ["snapshots", "duckdb"])
def test_a_moved_release_is_read_from_anywhere_and_never_written(tmp_path, monkeypatch, store):
    spend = publish(tmp_path, "a", offline=store)
    before = contents(tmp_path)
    assert not any(bytes(tmp_path) in text for text in before.values() if text)
    monkeypatch.chdir(tmp_path / "releases")
    opened = open_store("..")
    monkeypatch.chdir(tmp_path)
    assert type(opened) is FeatureStore
    assert offline(opened) == online(opened) == spend
    assert contents(tmp_path) == before


def test_a_store_stays_on_its_release(tmp_path):
    old_spend = publish(tmp_path, "a")
    old = open_store(tmp_path)
    new_spend = publish(tmp_path, "b", seed=1)
    assert online(old) == offline(old) == old_spend != new_spend == online(open_store(tmp_path))


def test_definitions_follow_the_tables(tmp_path):
    stage(tmp_path)
    store = open_repo(tmp_path)
    assert {entity.join_key for entity in store.list_entities()} == {"user_id", "item_id"}
    view = store.get_feature_view("user_history")
    assert view.description == "All of user_history."
    assert not view.ttl
    assert [field.name for field in view.features] == VIEWS["user_history"][1]
    assert view.features[2].dtype == Array(Float32)
    assert view.features[2].description == "About weights"


def test_registering_again_leaves_nothing_of_the_first_time(tmp_path):
    stage(tmp_path, offline="duckdb")
    services = {name: {"user_history": [name]} for name in ("ages", "codes")}
    register(tmp_path, StoreSettings(), "2024_second", services)
    assert services == {
        service.name: {
            view.name: [field.name for field in view.features]
            for view in service.feature_view_projections
        }
        for service in open_repo(tmp_path).list_feature_services()
    }
    assert not list(tmp_path.rglob("*.parquet"))


@pytest.mark.parametrize("store", ["snapshots", "duckdb"])
def test_a_users_own_column_names_are_kept(tmp_path, store):
    names = ["event_timestamp", "age group", "价格", 'a"; b', "x__y", "v@v1", "a.b"]
    columns = {name: pa.array([number]) for number, name in enumerate(names)}
    table = put(tmp_path, "v", CUTOFFS[0], "user_id", pa.array([1]), **columns).remove_column(0)
    register(tmp_path, StoreSettings(offline=store), "p")
    source = FeastSource(tmp_path)
    assert (
        source.historical("v", pa.array([1]), CUTOFFS[0]) == table == source.online(["v"], 1)["v"]
    )


def test_mistakes_are_named(tmp_path):
    with pytest.raises(InputError, match="no live release"):
        open_store(tmp_path)
    with pytest.raises(InputError, match="no feature snapshots"):
        register(tmp_path, StoreSettings(), "p")
    put(tmp_path, "v", CUTOFFS[0], "user_id", pa.array([1]), x=pa.array([1]))
    with pytest.raises(InputError, match=r"no feature_store\.yaml"):
        open_repo(tmp_path)
    with pytest.raises(InputError, match="cannot name a Feast project"):
        register(tmp_path, StoreSettings(), "a-b")
    with pytest.raises(InputError, match="service s names v:y"):
        register(tmp_path, StoreSettings(), "p", {"s": {"v": ["y"]}})
    put(tmp_path, "v", CUTOFFS[1], "user_id", pa.array([1]), **{"a:b": pa.array([1])})
    with pytest.raises(InputError, match="column a:b, whose name has a colon"):
        register(tmp_path, StoreSettings(offline="duckdb"), "p")
    put(tmp_path, "v", CUTOFFS[2], "user_id", pa.array([1]), x=pa.array([b"1"]))
    with pytest.raises(InputError, match="x has the type binary"):
        register(tmp_path, StoreSettings(), "p")


def test_an_on_demand_view_lasts_as_long_as_its_store(tmp_path):
    spend = publish(tmp_path, "a")
    before, store = contents(tmp_path), open_store(tmp_path)

    @on_demand_feature_view(
        sources=[store.get_feature_view("user_features")[["spend"]]],
        schema=[Field(name="twice", dtype=Float64)],
    )
    def derived(inputs: pd.DataFrame) -> pd.DataFrame:
        return (2 * inputs["spend"].astype(float)).to_frame("twice")

    store.apply([derived])
    twice = [value and 2 * value for value in spend]
    assert offline(store, ["derived:twice"]) == online(store, ["derived:twice"]) == twice
    assert contents(tmp_path) == before
    assert not open_store(tmp_path).list_on_demand_feature_views()


def test_the_definitions_serve_in_a_users_own_registry(tmp_path):
    spend = publish(tmp_path, "a")
    store = own_store(tmp_path, "feature_repo.online.SnapshotOnlineStore")
    store.apply(feast_objects(tmp_path / "live"))
    assert online(store) == offline(store) == spend

    view = store.get_feature_view("user_features")
    view.ttl = timedelta(hours=1)
    store.apply([view])
    assert offline(store, rows=ROWS.assign(event_timestamp=LAST + view.ttl)) == spend
    assert not any(offline(store, rows=ROWS.assign(event_timestamp=LAST + 2 * view.ttl)))
    with pytest.raises(InputError, match="cannot write"):
        store.write_to_online_store("user_features", whole_row())
    store.teardown()
    assert online(open_store(tmp_path)) == spend


def test_materializing_into_a_users_own_store_leaves_no_vanished_row(tmp_path):
    spend = publish(tmp_path, "a")
    store = own_store(tmp_path, {"type": "sqlite", "path": str(tmp_path / "online.db")})
    store.apply(feast_objects(tmp_path / "live"))
    store.materialize(FIRST, FIRST)
    assert online(store) == offline(store, rows=ROWS.assign(event_timestamp=FIRST)) != spend
    store.materialize(FIRST, LAST)
    assert online(store) == spend


def whole_row():
    features = dict.fromkeys(VIEWS["user_features"][1]) | {"spend": 5.0}
    return pd.DataFrame([{"user_id": 1, **features, "snapshot_cutoff": LAST + timedelta(1)}])


@pytest.mark.parametrize("kind", ["snapshots", "redis"])
def test_feasts_commands_cannot_change_a_release(tmp_path, monkeypatch, request, kind):
    settings = {"redis": request.getfixturevalue("redis_server")} if kind == "redis" else {}
    spend = publish(tmp_path, "a", online=kind, **settings)
    before = contents(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))  # `feast apply` changes both.
    window = [FIRST.isoformat()] * 2
    for command in (["apply"], ["teardown"], ["materialize", *window]):
        result = CliRunner().invoke(cli, ["-c", str(tmp_path / "live"), *command])
        assert result.exit_code == 1
        assert "a release's features never change" in f"{result.output}{result.exception}"
    store = open_store(tmp_path)
    for write in (store.write_to_online_store, store.write_to_offline_store):
        with pytest.raises(InputError, match="cannot write"):
            write("user_features", whole_row())
    with pytest.raises(InputError, match="cannot materialize"):
        store.materialize(FIRST, FIRST)
    assert contents(tmp_path) == before
    assert online(store) == online(open_store(tmp_path)) == spend


def test_the_stock_command_lists_views_and_serves_one_release(tmp_path, monkeypatch):
    spend = publish(tmp_path, "a")
    monkeypatch.chdir(tmp_path)
    listing = CliRunner().invoke(cli, ["-c", "live", "feature-views", "list"])
    assert all(view in listing.output for view in VIEWS)

    port = free_port()
    feast = Path(sys.executable).with_name("feast")
    command = [feast, "-c", "live", "serve", "--host", "127.0.0.1", "--port", str(port)]
    body = {"features": SPEND, "entities": {"user_id": USERS}}
    with (
        subprocess.Popen(command, env=os.environ | {"HOME": str(tmp_path)}) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client,
    ):
        try:
            while server.poll() is None and not is_up(client):
                time.sleep(0.1)
            publish(tmp_path, "b", seed=1)
            answer = client.post("/get-online-features", json=body).json()
        finally:
            server.terminate()
    assert answer["metadata"]["feature_names"] == ["user_id", "spend"]
    assert answer["results"][1]["values"] == spend
    assert set(answer["results"][1]["statuses"]) == {"PRESENT", "NOT_FOUND"}


def is_up(client):
    try:
        return client.get("/health").is_success
    except httpx.ConnectError:
        return False
