"""The point-in-time join of ranking candidates: the snapshot store against Feast's DuckDB store."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.support.measure import in_new_process, peak_gb, print_table, timed
from feature_repo import open_repo, register
from feature_repo.source import configure_duckdb
from recsys.base.blocks import thread_count
from recsys.base.files import load_table, save_table
from recsys.base.tables import Feature, entity_table
from recsys.config.stores import StoreSettings
from recsys.features.source import snapshot_path
from recsys.log.calendar import DAY, to_micros

CUTOFFS = [to_micros(datetime(2024, 3, 1, tzinfo=UTC)) + days * DAY for days in range(3)]
# Each view's key, entities and features.
VIEWS = {
    "user_features": ("user_id", 20_000, 8),
    "item_features": ("item_id", 200_000, 16),
    "category_features": ("category_id", 2_000, 4),
}
QUERIES, CANDIDATES = 10_000, 300
REPEATS = 3


def run(shared: Path, scratch: Path) -> dict:
    rows = {}
    for store in ("snapshots", "duckdb"):
        repo = scratch / store
        rng = np.random.default_rng(0)
        for view, (key, entities, features) in VIEWS.items():
            for cutoff in CUTOFFS:
                # A tenth of the entities is absent from each snapshot.
                ids = np.flatnonzero(rng.random(entities) < 0.9)
                stage_view(repo, view, cutoff, key, ids, features, rng)
        register(repo, StoreSettings.model_validate({"offline": store}), store)
        rows[store] = in_new_process(_join, repo, scratch / f"{store}.arrow")
    title = f"{QUERIES * CANDIDATES:,} rows, {thread_count()} threads"
    print_table(title, ({"store": store, **row} for store, row in rows.items()))
    ours, peers = load_table(scratch / "snapshots.arrow"), load_table(scratch / "duckdb.arrow")
    return {
        "speedup": rows["duckdb"]["seconds"] / rows["snapshots"]["seconds"],
        "memory_ratio": rows["snapshots"]["peak_gb"] / rows["duckdb"]["peak_gb"],
        "equal": ours.equals(peers.sort_by("row").cast(ours.schema)),
    }


def stage_view(
    repo: Path,
    view: str,
    cutoff: int,
    key: str,
    ids: np.ndarray,
    features: int,
    rng: np.random.Generator,
) -> pa.Table:
    """Write a snapshot of random features: counts and shares in turn."""
    shares = rng.random((features, len(ids)))
    columns = [
        (Feature(f"feature_{n}", "A random number"), share if n % 2 else (1000 * share).astype(int))
        for n, share in enumerate(shares)
    ]
    table = entity_table(key, pa.array(ids), "Random features.", columns)
    path = snapshot_path(repo, view, cutoff)
    path.parent.mkdir(parents=True, exist_ok=True)
    save_table(path, table)
    return table


def _join(repo: Path, result: Path) -> dict[str, float]:
    configure_duckdb()
    store, candidates = open_repo(repo), _candidates()
    refs = [f"{view}:feature_{n}" for view, (*_, count) in VIEWS.items() for n in range(count)]

    def join() -> pa.Table:
        return store.get_historical_features(candidates, refs, full_feature_names=True).to_arrow()

    first, table = timed(join)
    peak = peak_gb()
    save_table(result, table)
    del table
    return {
        "seconds": min(first, timed(join, REPEATS - 1)[0]),
        "first_call": first,
        "peak_gb": peak,
    }


def _candidates() -> pd.DataFrame:
    rng = np.random.default_rng(1)
    users, items, categories = (entities for _, entities, _ in VIEWS.values())
    item_ids = rng.integers(0, items, QUERIES * CANDIDATES)
    times = rng.choice(CUTOFFS, QUERIES).repeat(CANDIDATES)
    return pd.DataFrame(
        {
            "row": np.arange(len(item_ids)),
            "user_id": rng.choice(users, QUERIES, replace=False).repeat(CANDIDATES),
            "item_id": item_ids,
            "category_id": item_ids % categories,
            "event_timestamp": pd.to_datetime(times, unit="us", utc=True),
        }
    )
