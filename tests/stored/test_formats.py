import json
import tarfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from dagster_project import run
from feature_repo import feature_table, open_service, open_store
from recsys.workspace.releases import Releases
from recsys.workspace.sealed import FORMAT_VERSION
from recsys.workspace.track_record import TrackRecord
from tests.stored.make_workspace import ERASED, SETTINGS, WITHDRAWN, frames
from tests.support.market import command, items_of


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"format-{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "workspace"


def test_a_stored_workspace_serves_what_it_did(stored):
    service, lists = open_service(stored), pd.read_parquet(stored / "live/lists.parquet")
    assert items_of(service.recommend(ERASED)) == items_of(service.recommend())
    assert WITHDRAWN not in items_of(service.recommend(k=200))
    service.set_availability(available=[WITHDRAWN])
    made = pa.Table.from_batches(service.lists()).to_pandas()
    assert len(made.merge(lists, on=["user_id", "item_id"])) >= 0.98 * len(made) > 300

    events, eve = frames()["events"], pd.Timestamp("2024-05-06", tz="UTC")
    rows = pd.DataFrame({"user_id": [1], "item_id": [10_002], "event_timestamp": [eve]})
    found = open_store(stored).get_historical_features(rows, ["user_history:item_ids"]).to_df()
    assert list(found["item_ids"][0]) == list(
        events.query("user_id == 1 and timestamp < @eve")["item_id"]
    )
    assert feature_table(stored, rows)["item_event_count"][0] >= 0


def test_it_can_be_reported_on_rolled_back_and_built_upon(stored, capsys):
    before, record = Releases(stored).published(), TrackRecord(stored).realised()
    assert len(before) == 2 and len(record) == 1
    for verb in (["releases"], ["report"], ["explain", 1], ["rollback"], ["publish", before[1]]):
        assert command(capsys, *verb, "-w", stored)[0] == 0
    report = run(SETTINGS | {"retrievers": {}, "preset": "qdu"}, stored, frames=frames())
    assert Releases(stored).published() == [*before, report.release.name]
    assert TrackRecord(stored).realised()[0]["release"] == before[0]


@pytest.mark.parametrize("verb", [["releases"], ["explain", 1], ["report"], ["rollback"]])
def test_a_newer_format_is_refused(stored, capsys, verb):
    for path in stored.glob("releases/*/manifest.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"format": FORMAT_VERSION + 1}))
    status, printed = command(capsys, *verb, "-w", stored)
    assert status == 2 and "upgrade recsys" in printed
