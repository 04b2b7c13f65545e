import socket
import traceback

import pytest
from redis import Redis

from feature_repo import FeastSource, drop_online, load_online
from recsys.base.errors import InputError, RecsysError
from recsys.config.section import validated
from recsys.config.stores import StoreSettings
from tests.feast_store.staging import CUTOFFS, USERS, contents, row_in_force, stage
from tests.support.redis import running_redis

PASSWORD = "s3cret: #'\"="


def is_served(repo, tables):
    source = FeastSource(repo)
    rows = [source.online(["user_features"], user)["user_features"].to_pylist() for user in USERS]
    return rows == [[row_in_force(tables["user_features"], user)] for user in USERS]


def test_dropping_a_release_removes_its_keys_alone(tmp_path, redis_server):
    connection = f"{redis_server},db=1"
    tables = {}
    for seed, project in enumerate(["r1", "other_r1"]):
        tables[project] = stage(tmp_path / project, seed, project, online="redis", redis=connection)
        load_online(tmp_path / project)
    assert is_served(tmp_path / "r1", tables["r1"])
    drop_online(tmp_path / "r1")
    assert is_served(tmp_path / "other_r1", tables["other_r1"])
    drop_online(tmp_path / "other_r1")
    with Redis.from_url(f"redis://{redis_server}/1") as client:
        assert client.dbsize() == 0


def test_the_default_store_has_nothing_to_load_or_drop(tmp_path):
    tables = stage(tmp_path)
    before = contents(tmp_path)
    load_online(tmp_path)
    drop_online(tmp_path)
    assert contents(tmp_path) == before
    assert is_served(tmp_path, tables)


def test_a_password_stays_in_the_environment(tmp_path, monkeypatch):
    repo = tmp_path / "release"
    with running_redis(tmp_path, "--requirepass", PASSWORD) as address:
        monkeypatch.setenv("SHOP_REDIS", PASSWORD)
        tables = stage(repo, online="redis", redis=address + ",password=${SHOP_REDIS}")
        load_online(repo)
        assert is_served(repo, tables)
        assert not any(b"s3cret" in text for text in contents(repo).values() if text)

        monkeypatch.setenv("SHOP_REDIS", PASSWORD + "typo")
        with pytest.raises(RecsysError, match="AuthenticationError") as failure:
            load_online(repo)
        assert "s3cret" not in "".join(traceback.format_exception(failure.value))

        monkeypatch.delenv("SHOP_REDIS")
        with pytest.raises(InputError, match="environment variable SHOP_REDIS; set it"):
            load_online(repo)


@pytest.mark.parametrize(
    "connection", ["cache:1,password=s3cret", "redis://:s3cret@cache:1", "cache:1,s3cret", "cache"]
)
def test_a_setting_that_could_hold_a_password_is_refused(connection):
    with pytest.raises(InputError, match=r"^stores\.redis: ") as failure:
        validated(StoreSettings, {"redis": connection}, "stores")
    assert "s3cret" not in str(failure.value)


def test_an_unreachable_server_is_named_and_training_needs_none(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        latest = stage(tmp_path, online="redis", redis=address)["user_features"][CUTOFFS[-1]]
        source = FeastSource(tmp_path)
        assert source.historical("user_features", latest[0], CUTOFFS[-1]) == latest.remove_column(0)
        for use in (load_online, drop_online, lambda _: source.online(["user_features"], 1)):
            with pytest.raises(RecsysError, match=f"Redis at {address} failed"):
                use(tmp_path)
