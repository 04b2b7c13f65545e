import gzip
import re
import shutil
from collections import namedtuple

import pytest

from dagster_project import preflight
from dagster_project.project import Report
from recsys.base.errors import InputError
from recsys.config.data import DataSettings
from recsys.ingest.size import estimate_size
from recsys.workspace.sealed import Sealed
from tests.support.market import frames, run_market

INPUTS = ["event_log", "catalogue", "cutoffs", "user_history"]


class Expected(Report):
    def expects(self, line):
        self.line = line


def free_disk(monkeypatch, size):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(size))


def test_a_run_says_what_it_expects_and_refuses_before_it_builds(tmp_path, monkeypatch):
    report = Expected()
    huge = {"retrievers": {"elsa": {"factors": 8192}}, "training": {"max_rows": 100}}
    monkeypatch.setattr(preflight, "free_bytes", lambda: 50e6)
    with pytest.raises(InputError, match=r"of memory.*retrievers\.elsa, so lower its max_items"):
        run_market(tmp_path, huge, report=report)
    assert re.search(r"expect \d\.\d GB of memory and \d\.\d GB more disk", report.line)
    monkeypatch.undo()
    free_disk(monkeypatch, 50e6)
    with pytest.raises(InputError, match=r"of disk.*retrievers\.elsa.*training\.cutoffs"):
        run_market(tmp_path, huge)
    assert not (tmp_path / "artifacts").exists()
    assert run_market(tmp_path, huge, {"preflight": False}, only=["event_log"]).records


def test_what_is_already_built_needs_no_more_disk(first_run, workspace, monkeypatch):
    free_disk(monkeypatch, 5e6)
    assert run_market(workspace).release.name == first_run.release.name


@pytest.mark.parametrize("name", ["log.parquet", "log.csv", "log.csv.gz", "log.jsonl"])
def test_the_size_of_a_log_is_estimated_in_any_format(tmp_path, name):
    events, path = frames()["events"].sample(150_000, replace=True, random_state=0), tmp_path / name
    if name.endswith("parquet"):
        events.to_parquet(path)
    else:
        text = events.to_json(orient="records", lines=True) if "json" in name else events.to_csv()
        path.write_bytes(gzip.compress(text.encode(), 1) if name.endswith("gz") else text.encode())
    size = estimate_size(DataSettings(events=path))
    assert size.events == pytest.approx(len(events), rel=0.1)
    assert size.users == pytest.approx(events["user_id"].nunique(), rel=0.1)
    assert size.items == pytest.approx(events["item_id"].nunique(), rel=0.1)


@pytest.mark.parametrize("threads", [1, 2])
def test_one_setting_bounds_every_pool(tmp_path, threads):
    watcher = {"threads": threads, "retrievers": {"spy": {"type": "tests.support.plugins:Threads"}}}
    part = run_market(tmp_path, watcher, only=[*INPUTS, "spy"]).records["spy"].parts[-1]
    assert set(Sealed.open(tmp_path / part.folder).summary.values()) == {threads}
