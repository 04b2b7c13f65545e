"""Seeded repos with every column type, and the literal rule that the stores must follow."""

from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from feature_repo import register
from recsys.base.files import save_table
from recsys.base.tables import Feature, entity_table
from recsys.config.stores import StoreSettings
from recsys.features.source import snapshot_path
from recsys.log.calendar import DAY, HOUR, to_micros

START = to_micros(datetime(2024, 3, 1, tzinfo=UTC))
CUTOFFS = [START, START + DAY, START + 4 * DAY + 7 * HOUR]
BIG = 2**53 + 1
USERS = [-5, 0, *range(1, 20), BIG, BIG + 1, 2**63 - 1]
ITEMS = sorted(["", "007", "7", "a'b", "é", *(f"item{n}" for n in range(15))])
KEYS = {"user_id": pa.array(USERS), "item_id": pa.array(ITEMS, pa.large_string())}

_CHOICES = {
    "event_count": (pa.int64(), [0, 1, 7, BIG, -BIG]),
    "share": (pa.float32(), [0.0, 0.1, -2.5, 1e30]),
    "spend": (pa.float64(), [0.0, 0.1, 1e-300]),
    "active": (pa.bool_(), [True, False]),
    "segment": (pa.large_string(), ["", "new", "旧"]),
    "joined": (pa.timestamp("us", "UTC"), [0, START, -DAY]),
    "codes": (pa.large_list(pa.int64()), [[], [0], [BIG, 2, 2]]),
    "words": (pa.large_list(pa.large_string()), [[], [""], ["pv", "buy"]]),
    "weights": (pa.large_list(pa.float32()), [[], [0.1, 0.0]]),
    "ages": (pa.large_list(pa.float64()), [[], [0.1, 86400.000001]]),
}
VIEWS = {
    "user_features": ("user_id", ["event_count", "share", "spend", "active", "segment", "joined"]),
    "user_history": ("user_id", ["codes", "words", "weights", "ages"]),
    "item_features": ("item_id", ["event_count", "share", "words"]),
}
REFS = [f"{view}:{name}" for view, (_, names) in VIEWS.items() for name in names]
SERVICES = {"ranker": {"user_features": ["spend", "active"], "item_features": ["share"]}}


def put(repo, view, cutoff, key, ids, **columns):
    features = [(Feature(name, f"About {name}"), values) for name, values in columns.items()]
    table = entity_table(key, ids, f"All of {view}.", features)
    path = snapshot_path(repo, view, cutoff)
    path.parent.mkdir(parents=True, exist_ok=True)
    save_table(path, table)
    return table


def stage(repo, seed=0, project="release_1", **settings):
    """Register a repo in which keys come and go. Returns its tables by view and cutoff."""
    rng = np.random.default_rng(seed)
    tables = {view: {} for view in VIEWS}
    for view, (key, names) in VIEWS.items():
        for cutoff in CUTOFFS:
            # Now and then a middle snapshot is missing for one view, or has no rows.
            share = rng.choice([0.7, 0.7, 0.0, -1]) if cutoff == CUTOFFS[1] else 0.7
            if share >= 0:
                ids = KEYS[key].filter(rng.random(len(KEYS[key])) < share)
                columns = {name: _column(rng, *_CHOICES[name], len(ids)) for name in names}
                tables[view][cutoff] = put(repo, view, cutoff, key, ids, **columns)
    register(repo, StoreSettings(**settings), project, SERVICES)
    return tables


def row_in_force(snapshots, key, time=CUTOFFS[-1]):
    """The features of `key` in the latest snapshot that is not after `time`."""
    names = snapshots[max(snapshots)].column_names
    past = [cutoff for cutoff in snapshots if time is not None and cutoff <= time]
    for row in snapshots[max(past)].to_pylist() if past else []:
        if row.pop(names[0]) == key:
            return row
    return dict.fromkeys(names[1:])


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def _column(rng, kind, choices, rows):
    return pa.array([*choices, None], kind).take(rng.integers(0, len(choices) + 1, rows))
