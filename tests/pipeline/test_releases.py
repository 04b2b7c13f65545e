import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from feature_repo import open_service
from recsys.base.errors import RecsysError
from recsys.workspace.releases import Releases
from tests.support.market import command, frames, items_of, lists_of, run_market, write_market


def with_k(k):
    return {"task": {"k": k}}


def test_a_trial_then_a_publish_then_a_rollback_that_holds(first_run, workspace, capsys):
    service, first = open_service(workspace), first_run.release.name
    second = run_market(workspace, with_k(7), publish=False).release.name
    assert service.recommend(1)["release"] == first
    assert len(open_service(workspace, second).recommend(1)["items"]) == 7

    assert command(capsys, "publish", second, "-w", workspace)[0] == 0
    assert served_by(service, second)
    assert command(capsys, "rollback", "-w", workspace)[0] == 0
    assert served_by(service, first)
    assert "stays live after a rollback" in run_market(workspace, with_k(7)).outcome
    status, printed = command(capsys, "releases", "-w", workspace)
    assert status == 0 and second in printed
    assert "live" in next(line for line in printed.splitlines() if first in line)
    assert command(capsys, "rollback", "-w", workspace)[0] == 2

    run_market(workspace, with_k(7), publish=True)
    assert served_by(service, second)


def served_by(service, release):
    """A slow machine may answer a few requests from the old release while the new one loads."""
    return any(service.recommend(1)["release"] == release for _ in range(20_000))


def test_a_run_for_some_users_is_no_step_to_roll_back_and_k_is_measured_anew(first_run, workspace):
    metrics = json.loads((run_market(workspace, with_k(7)).release / "metrics.json").read_text())
    assert metrics["k"] == 7
    run_market(workspace, with_k(7), users=[1])
    assert Releases(workspace).previous == first_run.release.name


def test_after_a_rollback_the_output_file_is_held_back_too(tmp_path, capsys):
    write_market(tmp_path)
    flags = ["run", "-w", tmp_path, "--preset", "qdu"]
    for cutoff in ("2024-05-12", "2024-05-13"):
        command(capsys, *flags, "--cutoff", cutoff)
    command(capsys, "rollback", "-w", tmp_path)
    status, printed = command(capsys, *flags, "--output", tmp_path / "lists.csv")
    assert status == 0 and "held back" in printed
    assert not (tmp_path / "lists.csv").exists()


def test_a_release_clearly_below_popularity_replaces_none_but_may_be_first(workspace, tmp_path):
    worse = {
        "preset": "qdu",
        "retrievers": {
            "item_cf": {"enabled": False},
            "bad": {"type": "tests.support.plugins:Unpopular"},
        },
        "retrieval": {"candidates": 10},
        "task": {"k": 100},
    }
    live = Releases(workspace).live
    with pytest.raises(RecsysError, match="stays back"):
        run_market(workspace, worse)
    assert Releases(workspace).live == live
    assert "a first release goes live all the same" in run_market(tmp_path / "new", worse).outcome


def test_a_retriever_that_differs_online_stops_the_release(workspace):
    fickle = {"preset": "qdu", "retrievers": {"bad": {"type": "tests.support.plugins:Fickle"}}}
    with pytest.raises(RecsysError, match="online and batch lists share only"):
        run_market(workspace, fickle)
    assert len(Releases(workspace).ids()) == 1


def test_pruning_spares_the_live_release_and_the_one_before(first_run, workspace):
    keep = {"releases": {"keep": 2, "keep_snapshots": 1}} | with_k(7)
    live = run_market(workspace, keep, users=[1]).release.name
    trials = [run_market(workspace, keep, users=[n], publish=False).release.name for n in (2, 3, 4)]
    kept = {first_run.release.name, live, *trials[1:]}
    assert set(Releases(workspace).ids()) == kept
    assert {path.stem for path in (workspace / "reports").iterdir()} == kept
    assert len(list((workspace / "artifacts/lists").iterdir())) == 1


def test_two_runs_at_once_both_finish_whole(tmp_path):
    write_market(tmp_path)

    def run(cutoff):
        flags = ["-w", tmp_path, "--preset", "qdu", "--cutoff", cutoff]
        script = "from dagster_project.cli import main; main()"
        return subprocess.run([sys.executable, "-c", script, "run", *flags], capture_output=True)

    with ThreadPoolExecutor(2) as pool:
        ended = list(pool.map(run, ["2024-05-12", "2024-05-13"]))
    assert [own.returncode for own in ended] == [0, 0], ended
    releases = Releases(tmp_path)
    assert [releases.open(name, whole=True).id[:8] for name in releases.ids()] == [
        "20240512",
        "20240513",
    ]


def test_a_copied_release_serves_without_its_workspace(first_run, tmp_path):
    copy = shutil.copytree(first_run.release, tmp_path / "elsewhere", copy_function=shutil.copy)
    before = {path: path.stat().st_mtime_ns for path in copy.rglob("*")}
    expected = lists_of(first_run).query("user_id == 5")["item_id"]
    assert items_of(open_service(copy).recommend(5)) == list(expected)
    assert {path: path.stat().st_mtime_ns for path in copy.rglob("*")} == before


def test_a_bad_day_leaves_the_release_live(first_run, workspace):
    events = frames()["events"]
    events = events[events["timestamp"] < pd.Timestamp("2024-05-12 15:00", tz="UTC")]
    with pytest.raises(RecsysError, match="2024-05-12 is cut short"):
        run_market(
            workspace, {"task": {"cutoff": "2024-05-13"}}, tables=frames() | {"events": events}
        )
    assert open_service(workspace).health()["release"] == first_run.release.name


def test_a_change_of_housekeeping_is_no_step_to_roll_back_and_a_past_rebuild_evicts_none(workspace):
    keep = {"releases": {"keep": 2}}
    run_market(workspace, keep)
    releases = Releases(workspace)
    kept = releases.ids()
    assert len(kept) == 2 and releases.previous is None
    past = run_market(workspace, keep, {"preset": "qdu"}, past="2024-05-10").release.name
    assert releases.ids() == [past, *kept]
