import time
from datetime import timedelta

import dagster as dg
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dagster_project import Project, build_definitions, run
from dagster_project.project import Report
from dagster_project.runs import GateError
from feature_repo import open_service
from recsys.base.errors import InputError
from recsys.config.loading import make_config
from recsys.log.cutoffs import plan_cutoffs, spell_time
from recsys.log.events import EventLog
from recsys.workspace.releases import Releases
from recsys.workspace.track_record import TrackRecord
from tests.support.market import LIVE, frames, lists_of, run_market, settings

DAY = pd.Timedelta(days=1)
LIGHT = {"preset": "qdu", "history": {"recency": "exponential"}}
OUTPUTS = {"lists", "release", "realised_recall", "report"}


class Built(Report):
    """The number of artifacts that each asset had to make."""

    def __init__(self):
        super().__init__()
        self.new = {}

    def finished(self, asset, remark):
        parts, last = len(self.records[asset].parts), remark.rpartition(", ")[2]
        reused = parts if last == "reused" else int(last.split()[0]) if "reused" in last else 0
        if parts > reused:
            self.new[asset] = parts - reused


def built(workspace, *changes, **options):
    return run_market(workspace, *changes, report=Built(), **options)


def until(end):
    tables = frames()
    return tables | {"events": tables["events"][tables["events"]["timestamp"] < end]}


def definitions(workspace, *changes):
    return build_definitions(Project(make_config(settings(*changes)), workspace, frames()))


@pytest.mark.parametrize(
    ("change", "touched"),
    [
        ({}, set()),
        ({"threads": 1}, set()),
        ({"releases": {"keep": 9}}, OUTPUTS - {"lists", "realised_recall"}),
        (
            {"catboost": {"depth": 3}},
            {"catboost", "blend", "evaluation", *OUTPUTS} - {"realised_recall"},
        ),
    ],
)
def test_a_setting_rebuilds_only_what_it_touches(workspace, change, touched):
    assert set(built(workspace, change).new) == touched


def test_a_new_price_fits_no_retriever_that_reads_only_events(workspace):
    tables = frames()
    tables["items"].loc[0, "price"] += 1
    new = built(workspace, tables=tables).new
    assert "item_features" in new
    assert not {"user_history", "history_weight", "item_cf", "linear", "spectral"} & set(new)


def test_days_and_late_events_rebuild_what_they_touch_and_equal_a_run_from_scratch(tmp_path):
    workspace, calendar = tmp_path / "daily", {"training": {"every": "3d"}}
    # Counted from a Monday in 1970, these three-day steps fall on 9 and 12 May.
    built(workspace, LIGHT, calendar, tables=until(LIVE - 2 * DAY))
    eve = built(workspace, LIGHT, calendar, tables=until(LIVE - DAY))
    assert eve.new["item_cf"] == eve.new["training_table"] == 3 and "catboost" in eve.new

    tables = frames()
    events = tables["events"]
    is_late = (events["timestamp"] >= LIVE - DAY) & (events.index % 9 == 0)
    day = built(workspace, LIGHT, calendar, tables=tables | {"events": events[~is_late]})
    assert day.new["item_cf"] == day.new["user_history"] == 1
    assert not {"candidates", "training_table", "lightgbm", "catboost", "evaluation"} & set(day.new)

    late = built(workspace, LIGHT, calendar)
    assert late.new["item_cf"] == 1 and "catboost" not in late.new
    scratch = built(tmp_path / "scratch", LIGHT, calendar)
    pd.testing.assert_frame_equal(lists_of(late), lists_of(scratch))
    assert late.records["blend"].digest == scratch.records["blend"].digest

    record = {entry["release"]: entry for entry in TrackRecord(workspace).realised()}
    assert len(record) == 2
    assert record[eve.release.name]["recall"] == pytest.approx(literal_recall(eve, LIVE - DAY))
    assert "The latest releases" in late.page.read_text()


def test_a_late_event_in_a_training_window_gives_what_a_run_from_scratch_does(first_run, workspace):
    tables = frames()
    events = tables["events"]
    is_late = events["timestamp"].between(LIVE - 2 * DAY, LIVE - DAY) & (events.index % 9 == 0)
    keep = {"releases": {"keep_snapshots": 1}}
    built(workspace, keep, tables=tables | {"events": events[~is_late]})
    late = built(workspace, keep)
    assert late.new["linear"] == 2 and "catboost" in late.new
    pd.testing.assert_frame_equal(lists_of(late), lists_of(first_run))


def literal_recall(report, cutoff):
    events, recalls = frames()["events"], []
    is_past = events["timestamp"] < cutoff
    seen, listed = (
        own.groupby("user_id")["item_id"].agg(set) for own in (events[is_past], lists_of(report))
    )
    for user, wanted in events[~is_past].groupby("user_id")["item_id"].agg(set).items():
        if user in seen and (targets := wanted - seen[user]):
            recalls.append(len(targets & listed[user]) / len(targets))
    return np.mean(recalls)


@pytest.mark.parametrize(
    ("training", "live", "expected"),
    [
        ({"every": "7d"}, "05-12", ["05-03", "05-04", "05-05"]),
        ({"every": "7d"}, "05-13", ["05-10", "05-11", "05-12"]),
        ({"every": "7d"}, "05-05", ["05-02", "05-03", "05-04"]),
        ({"cutoffs": 6, "max_events": 1}, "05-13", ["05-10", "05-11", "05-12"]),
        ({"cutoffs": 6, "max_events": 42_000}, "05-13", ["05-09", "05-10", "05-11", "05-12"]),
    ],
)
def test_the_training_cutoffs_follow_from_the_calendar_and_the_log(training, live, expected):
    log = EventLog.from_table(pa.table(frames()["events"]))
    moment = pd.Timestamp(f"2024-{live}", tz="UTC").value // 1000
    plan = plan_cutoffs(log, moment, make_config(settings({"training": training})))
    assert [spell_time(cutoff, "UTC")[5:] for cutoff in plan.training] == expected


def test_failed_days_pile_nothing_up_and_a_corrupt_file_spares_the_definitions(tmp_path):
    events, workspace = frames()["events"], tmp_path / "workspace"
    (tmp_path / "log").mkdir()
    config = settings(LIGHT, {"data": {"events": tmp_path / "log"}, "releases": {"keep_runs": 2}})
    for shift in (1, 2, 3):
        is_last = events["timestamp"] >= LIVE - DAY
        events.assign(item_id=events["item_id"] + is_last * shift * 10**6).to_parquet(
            tmp_path / "log/a.parquet"
        )
        with pytest.raises(GateError):
            run(config, workspace)
    assert len(list((workspace / "artifacts/event_log").iterdir())) == 1
    with dg.DagsterInstance.from_config(str(workspace / "dagster")) as instance:
        assert len(instance.get_runs()) == 2
    (tmp_path / "log/b.parquet").write_bytes(b"PAR1 cut short")
    dg.Definitions.validate_loadable(build_definitions(Project(make_config(config), workspace)))
    with pytest.raises(InputError, match=r"b\.parquet"):
        run(config, workspace)


def test_the_schedule_asks_for_the_job_that_publishes(tmp_path):
    defs = definitions(tmp_path, {"releases": {"schedule": "30 5 * * *"}})
    schedule = defs.resolve_schedule_def("daily_release")
    assert (schedule.cron_schedule, schedule.job_name) == ("30 5 * * *", "make_release")
    assert len(schedule.evaluate_tick(dg.build_schedule_context()).run_requests) == 1
    with pytest.raises(InputError, match=r"releases\.schedule"):
        definitions(tmp_path, {"releases": {"schedule": "at four in the morning"}})


def test_a_past_cutoff_is_rebuilt_without_moving_the_live_pointer(first_run, workspace):
    job = definitions(workspace).resolve_job_def("rebuild_past_cutoff")
    with pytest.raises(InputError, match="not an ISO date"):
        run_market(workspace, past="last week")
    assert job.execute_in_process({"cutoff": "2024-05-12"}).success
    releases = Releases(workspace)
    assert releases.live == first_run.release.name
    assert [name[:8] for name in releases.ids()] == ["20240512", "20240513"]
    assert not built(workspace).new
    assert not (workspace / "records/past/lists.json").exists()


def test_an_old_release_shows_as_stale(workspace, monkeypatch):
    defs, now = definitions(workspace), time.time()
    sensor = defs.resolve_sensor_def("release_age")
    with dg.instance_for_test() as instance:
        cursors = [None]

        def verdicts():
            tick = sensor.evaluate_tick(dg.build_sensor_context(instance, cursors[-1]))
            cursors.append(tick.cursor)
            return [event.passed for event in tick.asset_events]

        assert verdicts() == [True]
        assert verdicts() == []
        monkeypatch.setattr(time, "time", lambda: now + timedelta(days=2, hours=1).total_seconds())
        assert verdicts() == [False]
    assert open_service(workspace).health()["stale"]
