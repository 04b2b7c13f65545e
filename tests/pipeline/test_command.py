import subprocess
import sys
from xml.etree import ElementTree

import pandas as pd
import pytest

from tests.support.market import QUICK_TOML, command, frames, write_market
from tests.support.redis import free_port


def test_help_imports_nothing_heavy():
    script = "import sys, dagster_project.cli; print({'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("old", "new", "flags", "cause"),
    [
        ("events.parquet", "absent.parquet", [], "absent.parquet"),
        ("events.parquet", "items.parquet", [], "user_id"),
        ("horizon", "horizn", [], "did you mean horizon?"),
        ('"1d"', '"1 fortnight"', [], "not a duration"),
        ('"1d"', '"30d"', [], "shorten task.horizon"),
        ("k = 20", "k = 0", [], "task.k"),
        ("k = 20", "k = ", [], "not valid TOML"),
        ("k = 20", 'target_events = ["order"]', [], "choose from: buy, cart"),
        ("[task]", "[retrievers.magic]\n[task]", [], "retrievers.magic.type"),
        ("", "", ["--preset", "best"], "use one of default, fast, qdu, amazme"),
        ("", "", ["--cutoff", "2020-01-01"], "choose a later one"),
        ("", "", ["--output", "lists.txt"], ".parquet or .csv"),
        ("", "", ["--users", "absent.csv"], "absent.csv"),
        ("", "", ["-c", "absent.toml"], "recsys init"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(tmp_path, capsys, old, new, flags, cause):
    config = write_market(tmp_path)
    config.write_text(config.read_text().replace(old, new))
    status, printed = command(capsys, "run", "-w", tmp_path, *flags)
    last = printed.splitlines()[-1]
    assert status == 2
    assert last.startswith("error: ") and cause in last


@pytest.mark.parametrize(
    "verb", [["serve"], ["report"], ["rollback"], ["explain", 1], ["publish", "x"]]
)
def test_an_empty_workspace_is_named(tmp_path, capsys, verb):
    flags = ["--port", free_port()] if verb == ["serve"] else []
    status, printed = command(capsys, *verb, "-w", tmp_path, *flags)
    assert status == 2 and f"{tmp_path} has no" in printed


def test_from_a_csv_to_lists_in_two_commands(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events = frames()["events"].drop(columns="location_id")
    events["user_id"] = events["user_id"].map("{:05}".format)
    events.set_axis(["CustomerID", "StockCode", "Action", "Time"], axis=1).to_csv(
        "log.csv", sep=";", index=False
    )
    pd.DataFrame({"user_id": ["00007", "guest"]}).to_csv("users.csv", index=False)
    assert command(capsys, "init", "log.csv")[0] == 0
    config = tmp_path / "recsys.toml"
    config.write_text(config.read_text() + QUICK_TOML)
    status, printed = command(capsys, "run", "--users", "users.csv", "--output", "out/lists.csv")
    assert status == 0 and "DEBUG" not in printed
    lists = pd.read_csv("out/lists.csv", dtype={"user_id": str})
    assert list(lists) == ["user_id", "item_id", "rank", "score"]
    assert set(lists["user_id"]) == {"00007", "guest"}
    assert {path.name for path in tmp_path.iterdir()} == {
        "log.csv",
        "users.csv",
        "recsys.toml",
        "out",
        "workspace",
    }


def test_check_exits_with_1_and_writes_its_reports(tmp_path, capsys):
    write_market(tmp_path)
    flags = ["check", "-w", tmp_path, "--junit", tmp_path / "checks.xml"]
    assert command(capsys, *flags)[0] == 0
    assert not ElementTree.parse(tmp_path / "checks.xml").findall(".//failure")
    status, printed = command(capsys, *flags, "--cutoff", "2024-05-14")
    assert status == 1 and "2024-05-13 is missing" in printed
    assert ElementTree.parse(tmp_path / "checks.xml").findall(".//failure")
    assert "missing_day" in (tmp_path / "data-docs/index.html").read_text()
