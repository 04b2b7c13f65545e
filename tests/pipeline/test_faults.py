import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from feature_repo import open_service
from recsys.base.errors import DamagedError, RecsysError
from tests.support.market import lists_of, run_market

FILLED = ("user_history", "item_cf", "feature_store", "lightgbm", "catboost", "lists", "release")


def test_a_kill_at_each_stage_or_a_full_disk_harms_nothing(tmp_path, request):
    script = [sys.executable, "-m", "tests.support.disturb", tmp_path, *FILLED]
    ended = subprocess.run(script, cwd=request.config.rootpath, capture_output=True, timeout=600)
    assert ended.returncode == 0, ended.stderr.decode()
    found = json.loads(ended.stdout.splitlines()[-1])
    outcomes = found["outcomes"]
    for stage in ("realised_recall", "report"):  # By then the new release is live.
        assert outcomes.pop(f"kill {stage}") == [-9, False]
    assert len(outcomes) > 20 + len(FILLED)
    expected = {name: [-9 if name.startswith("kill") else 28, True] for name in outcomes}
    assert outcomes == expected, ended.stderr.decode()
    assert found["same_lists"]
    assert not found["drafts"]


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def test_a_truncated_file_of_every_asset_is_reported_and_built_again(first_run, workspace):
    service, damaged = open_service(workspace), []
    answer = service.recommend(1)["items"]
    for asset, record in first_run.records.items():
        # Feast stamps its registry, so what follows the store is made anew in any case.
        if asset not in ("lists", "release", "report"):
            files = [
                path for path in (workspace / record.parts[-1].folder).rglob("*") if path.is_file()
            ]
            damaged.append(max(files, key=lambda path: path.stat().st_size))
            truncate(damaged[-1])
    with pytest.raises(RecsysError, match="damaged"):
        run_market(workspace, only=["catboost"])
    assert service.recommend(1)["items"] == open_service(workspace).recommend(1)["items"] == answer
    report = run_market(workspace)
    assert sum("built again" in note for note in report.notes) == len(damaged)
    pd.testing.assert_frame_equal(lists_of(report), lists_of(first_run))


@pytest.mark.parametrize("name", ["manifest.json", "registry.db", "features/item_features/*13T*"])
def test_a_damaged_release_is_never_served_and_the_next_run_mends_it(first_run, workspace, name):
    truncate(next((workspace / "live").glob(name)))
    with pytest.raises(DamagedError, match="recsys run"):
        open_service(workspace)
    pd.testing.assert_frame_equal(lists_of(run_market(workspace)), lists_of(first_run))
    assert open_service(workspace).health()["status"] == "ok"


def test_a_server_keeps_its_release_when_the_new_one_is_damaged(first_run, workspace):
    service = open_service(workspace)
    truncate(run_market(workspace, users=[1]).release / "rankers/blend.json")
    health = service.health()
    assert (health["status"], health["release"]) == ("degraded", first_run.release.name)
    assert "blend.json is damaged" in health["problem"]
    assert len(service.recommend(1)["items"]) == 10
