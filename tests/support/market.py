"""A small marketplace, and settings under which the whole graph takes a few seconds."""

import sys
from functools import cache

import pandas as pd

from dagster_project import cli, run
from recsys.config.loading import overlaid
from recsys.demo import marketplace, write_demo

QUICK = {
    "task": {"k": 10},
    "history": {"contact_events": ["cart", "buy"]},
    "retrieval": {"candidates": 60},
    "training": {"cutoffs": 3},
    "lightgbm": {"trees": 25, "learning_rate": 0.15},
    "catboost": {"trees": 25, "learning_rate": 0.2},
    "releases": {"parity_users": 20},
}
QUICK_TOML = """
[retrieval]
candidates = 60
[training]
cutoffs = 3
[lightgbm]
trees = 10
[catboost]
trees = 10
[releases]
parity_users = 10
"""
LIVE = pd.Timestamp("2024-05-13", tz="UTC")
EVE = {"task": {"cutoff": "2024-05-12"}}


@cache
def _tables():
    return marketplace(users=600, items=480)


def frames():
    return {name: table.to_pandas() for name, table in _tables().items()}


def settings(*changes):
    merged = QUICK
    for change in changes:
        merged = overlaid(merged, change)
    return merged


def run_market(workspace, *changes, tables=None, **options):
    return run(settings(*changes), workspace, frames=tables or frames(), **options)


def lists_of(report):
    return pd.read_parquet(report.release / "lists.parquet")


def items_of(answer):
    return [item["item_id"] for item in answer["items"]]


def write_market(folder):
    path = write_demo(folder, _tables())
    path.write_text(path.read_text() + QUICK_TOML)
    return path


def command(capsys, *arguments):
    """Run `recsys` in this process, and give its status and all that it printed."""
    before, sys.argv = sys.argv, ["recsys", *map(str, arguments)]
    try:
        cli.main()
    except SystemExit as end:
        status = end.code
    finally:
        sys.argv = before
    return status, "".join(capsys.readouterr())
