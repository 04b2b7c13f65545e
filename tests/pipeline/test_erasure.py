import shutil

import pandas as pd
import pyarrow as pa
import pytest
import redis

from feature_repo import erase_users, load_online, open_service, open_store
from recsys.base.errors import DamagedError
from recsys.base.files import load_table
from recsys.log.events import EventLog
from recsys.workspace.track_record import TrackRecord
from tests.support.market import LIVE, command, frames, items_of, lists_of, run_market

USER = 7
LIGHT = {"preset": "qdu", "releases": {"keep": 2, "keep_snapshots": 1}}


def is_known(service, user=USER):
    return service.explain(user)["history_events"] > 0


def test_an_erased_user_leaves_every_interface_at_once(workspace, capsys, tmp_path):
    service, store = open_service(workspace), open_store(workspace)
    before = items_of(service.recommend(USER))
    status, printed = command(capsys, "erase", USER, "007", "-w", workspace / "live")
    assert status == 0 and "does not have 007" in printed
    assert items_of(service.recommend(USER)) == items_of(service.recommend()) != before
    assert not is_known(service) and is_known(service, USER + 1)

    wanted, keys = ["user_history:item_ids", "user_features:profile_age"], {"user_id": [USER, 8]}
    rows = pd.DataFrame(keys | {"event_timestamp": LIVE})
    for found in (
        store.get_online_features(wanted, keys),
        store.get_historical_features(rows, wanted),
    ):
        for name in ("item_ids", "profile_age"):
            assert found.to_arrow()[name].is_valid().to_pylist() == [False, True]
    assert command(capsys, "lists", "-w", workspace, "--output", tmp_path / "all.csv")[0] == 0
    assert set(frames()["users"]["user_id"]) - set(
        pd.read_csv(tmp_path / "all.csv")["user_id"]
    ) == {USER}

    assert command(capsys, "erase", USER, "--undo", "-w", workspace)[0] == 0
    assert items_of(service.recommend(USER)) == before
    assert command(capsys, "erase", USER, "-w", tmp_path / "absent")[0] == 2
    (workspace / "erased.json").write_text("[")
    with pytest.raises(DamagedError, match=r"erased\.json"):
        service.recommend(USER)


def holders(workspace):
    tables = {path: pa.table(pd.read_parquet(path)) for path in workspace.rglob("*.parquet")}
    tables |= {path: load_table(path) for path in workspace.rglob("*.arrow")}
    return {
        path.relative_to(workspace).parts[0]
        for path, table in tables.items()
        if "user_id" in table.column_names and USER in table["user_id"].to_pylist()
    }


def test_later_runs_are_as_if_the_user_never_was_and_pruning_takes_the_last_copy(
    tmp_path, redis_server
):
    workspace, stores = (
        tmp_path / "workspace",
        {"stores": {"offline": "duckdb", "online": "redis", "redis": redis_server}},
    )
    first = run_market(workspace, LIGHT, stores, {"task": {"cutoff": "2024-05-12"}})
    service, client = open_service(workspace), redis.Redis(*redis_server.split(":"))
    keys = client.dbsize()
    erase_users(workspace, [USER])
    load_online(first.release)
    assert not is_known(service) and client.dbsize() == keys - 1

    assert {batch["score"].sum().as_py() for batch in service.lists([USER])} == {0}

    second = run_market(workspace, LIGHT)
    assert holders(workspace) == {"releases", "track-record"}
    run_market(workspace, LIGHT, {"task": {"max_per_shop": 99}})
    assert holders(workspace) == {"track-record"}
    log, week_later = EventLog.from_table(pa.table(frames()["events"])), LIVE + pd.Timedelta(days=7)
    TrackRecord(workspace).update(log, "", week_later.value // 1000, "UTC")
    assert not holders(workspace)
    without = {
        name: own.query(f"user_id != {USER}") if name != "items" else own
        for name, own in frames().items()
    }
    pd.testing.assert_frame_equal(
        lists_of(second), lists_of(run_market(tmp_path / "never", LIGHT, tables=without))
    )


def test_a_copied_release_makes_lists_and_keeps_its_own_erasures(first_run, tmp_path, capsys):
    copy = shutil.copytree(first_run.release, tmp_path / "releases/copy")
    pd.DataFrame({"user_id": [9, 3]}).to_csv(tmp_path / "users.csv", index=False)
    flags = "--users", tmp_path / "users.csv", "--output", tmp_path / "lists.parquet"
    assert command(capsys, "lists", "-w", copy, *flags)[0] == 0
    expected = lists_of(first_run).set_index("user_id").loc[[9, 3]]
    assert list(pd.read_parquet(tmp_path / "lists.parquet")["item_id"]) == list(expected["item_id"])
    assert command(capsys, "lists", "-w", copy, "--output", copy / "lists.parquet")[0] == 2
    erase_users(copy, "17")
    assert is_known(open_service(copy))
    erase_users(copy, [7.0])
    assert not is_known(open_service(copy))
