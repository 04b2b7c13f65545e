"""A log's last days, a file at a time, with the server running and an owner's usual mishaps."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.support.clients import load, requests_of, server
from benchmarks.support.measure import disk_gb, print_table, timed
from benchmarks.support.tasks import RECSYS, recsys
from recsys.workspace.release import LISTS_FILE
from recsys.workspace.releases import Releases

DAYS = {"news": 5, "grocery": 14}
# By the day's number. A tenth of the first day comes late, and the corrupt day is sent again.
SHORT, CORRUPT, MENDED, ROLLBACK = 0, 1, 2, 3
RETRAIN_EVERY = "7d"


def run(shared: Path, scratch: Path) -> dict:
    rows = [
        Replay(shared / "data/tasks" / task, scratch / task).play(days)
        for task, days in DAYS.items()
    ]
    print_table("Replays", rows)
    return {
        "failed_requests": sum(row["failed_requests"] for row in rows),
        "bad_releases": sum(row["bad_releases"] for row in rows),
        "daily_share": max(row["daily_share"] for row in rows),
        "disk_gb": max(row["most_disk_gb"] for row in rows),
        "tasks": rows,
    }


class Replay:
    def __init__(self, task: Path, folder: Path) -> None:
        self.task, self.folder, self.workspace = task, folder, folder / "workspace"
        self.settings = tomllib.loads((task / "recsys.toml").read_text())
        self.events, self.releases = (
            pd.read_parquet(task / "events.parquet"),
            Releases(self.workspace),
        )
        (folder / "log").mkdir(parents=True)
        data, goal = self.settings["data"], self.settings["task"]
        lines = ["[data]", 'events = "log"', f'timezone = "{data["timezone"]}"']
        lines += [f"{name} = '{task / data[name]}'" for name in ("items", "users") if name in data]
        lines += ["[task]", f'horizon = "{goal["horizon"]}"', f"k = {goal['k']}"]
        lines += ["[training]", f'every = "{RETRAIN_EVERY}"']
        (folder / "recsys.toml").write_text("\n".join(lines))

    def play(self, count: int) -> dict[str, Any]:
        end, times = pd.Timestamp(self.settings["task"]["cutoff"]), self.events["timestamp"]
        number = count + (times - end) // pd.Timedelta(days=1)
        self.deliver("0000", self.events[number < 0])
        self.run(self.workspace)
        days = [self.events[number == day] for day in range(count)]
        with (
            server(self.workspace, workers=1) as port,
            load(port, requests_of(self.events), self.settings["task"]["k"], 1, 0.1) as answers,
        ):
            rows = [self.day(days, day) for day in range(count)]
            rerun = self.run(self.workspace)[0]
            scratch = self.run(self.folder / "scratch")[0]
        print_table(self.task.name, rows)
        daily, fresh = (
            pd.read_parquet(self.folder / name / "live" / LISTS_FILE)
            for name in ("workspace", "scratch")
        )
        shutil.rmtree(self.folder / "scratch")
        # A run that stops early would flatter the mean.
        mean = pd.Series([row["seconds"] for row in rows if row["status"] == 0]).mean()
        allowed = {row["live"] for row in rows} | {rows[0]["before"]}
        return {
            "task": self.task.name,
            "requests": len(answers),
            "failed_requests": sum(answer.release not in allowed for answer in answers),
            "bad_releases": sum(row["bad"] for row in rows) + (not daily.equals(fresh)),
            "mean_day_s": mean,
            "scratch_s": scratch,
            "daily_share": mean / scratch,
            "rerun_s": rerun,
            "most_disk_gb": max(row["disk_gb"] for row in rows),
        }

    def day(self, days: list[pd.DataFrame], day: int) -> dict[str, Any]:
        events, is_late = days[day], days[SHORT].index % 10 == 0
        if day == SHORT:
            events = events[~is_late]
        elif day == CORRUPT:
            events = events.assign(item_id=events["item_id"] + 10**9)
        elif day == MENDED:
            self.deliver(f"day-{CORRUPT:02}", days[CORRUPT])
            self.deliver("late", days[SHORT][is_late])
        elif day == ROLLBACK:
            recsys("rollback", "-w", self.workspace)
        self.deliver(f"day-{day:02}", events)
        before = self.releases.live
        seconds, status = self.run(self.workspace, *["--publish"] * (day == ROLLBACK + 1))
        live = self.releases.open(whole=True)
        has_moved, must_hold = live.id != before, day in (CORRUPT, ROLLBACK)
        return {
            "day": day,
            "seconds": seconds,
            "status": status,
            "before": before,
            "live": live.id,
            "bad": has_moved == must_hold
            or live.summary["verdict"] == "worse"
            or bool(status) != (day == CORRUPT),
            "disk_gb": disk_gb(self.workspace),
        }

    def deliver(self, name: str, events: pd.DataFrame) -> None:
        events.to_parquet(self.folder / "log" / f"{name}.parquet", index=False)

    def run(self, workspace: Path, *flags: str) -> tuple[float, int]:
        given = "-c", self.folder / "recsys.toml", "--users", self.task / "score_users.parquet"
        command = [*RECSYS, "run", "-w", str(workspace), *map(str, given), *flags]
        return timed(lambda: subprocess.run(command, stdout=sys.stderr).returncode)
