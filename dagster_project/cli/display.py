"""Progress and summaries in the terminal. Users' text is never read as markup."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.status import Status
from rich.table import Table

from dagster_project.project import Report
from data_checks import CheckResult, print_results
from data_checks.results import printable
from recsys.workspace.release import Release

console = Console(markup=False, highlight=False, emoji=False)


class Progress(Report):
    def __init__(self, status: Status) -> None:
        super().__init__()
        self._status = status

    def waiting(self) -> None:
        say("Waiting for another run on this workspace to end.")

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


def say(*lines: str) -> None:
    for line in lines:
        console.print(printable(line), soft_wrap=True)


def show_table(rows: list[dict[str, Any]], title: str | None = None) -> None:
    table = Table(box=box.SIMPLE_HEAD, title=title, title_justify="left")
    for name in rows[0]:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(
            *(f"{v:.4f}" if isinstance(v, float) else printable(str(v)) for v in row.values())
        )
    console.print(table)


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
