"""A run's progress and its summary."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.status import Status

from dagster_project.cli.terminal import console, say, show_table
from dagster_project.project import Report
from data_checks import CheckResult, print_results
from recsys.workspace.release import Release


class Progress(Report):
    def __init__(self, status: Status) -> None:
        super().__init__()
        self._status = status

    def waiting(self) -> None:
        say("Waiting for another run on this workspace to end.")

    def expects(self, line: str) -> None:
        say(line)

    def started(self, asset: str) -> None:
        self._status.update(asset)

    def finished(self, asset: str, remark: str) -> None:
        say(f"  {asset:<24}{self.seconds[asset]:6.1f} s  {remark}")


@contextmanager
def progress() -> Iterator[Progress]:
    """Shows the run's notes at its end, however it ends."""
    with console.status("starting") as status:
        report = Progress(status)
        try:
            yield report
        finally:
            status.stop()
            for note in report.notes:
                say(f"note: {note}")


@contextmanager
def gated_progress() -> Iterator[Progress]:
    """As `progress`, followed by the checks that did not simply pass."""
    with progress() as report:
        try:
            yield report
        finally:
            if unusual := [
                CheckResult(**check) for check in report.checks if check["status"] != "passed"
            ]:
                print_results(unusual, console)


def show_release(folder: Path) -> None:
    metrics = Release.open(folder).metrics
    say(
        "",
        f"The horizon from {metrics['cutoff']}, held out: {metrics['users']:,} users, k = "
        f"{metrics['k']}",
    )
    names = {"recall_se": "±", "novel_recall": "novel"}
    show_table(
        [
            {"stage": stage} | {names.get(n, n): v for n, v in own.items()}
            for stage, own in metrics["stages"].items()
        ]
    )
    say(
        f"The {metrics['candidates_per_user']:.0f} candidates per user have a recall of "
        f"{metrics['candidates_recall']:.4f}."
    )
    say("The shipped rankers were then refitted with that window included.")
