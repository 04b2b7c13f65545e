"""The default preset on 80 million events, with no setting changed."""

from pathlib import Path

from benchmarks.support.measure import print_table
from benchmarks.support.synthetic import COMPETITION_EVENTS, synthetic_task, whole_run


def run(shared: Path, scratch: Path) -> dict:
    task = synthetic_task(shared, scratch, COMPETITION_EVENTS)
    figures = whole_run(task, scratch / "scale-default", "default")
    print_table("The default preset, from an empty workspace", [figures])
    return figures
