"""From a snapshot to online reads: the snapshot store against Feast's SQLite store."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from feast import FeatureStore, RepoConfig

from benchmarks.join import CUTOFFS, stage_view
from benchmarks.support.measure import print_table, timed
from feature_repo import feast_objects, load_online, open_repo, register
from recsys.config.stores import StoreSettings
from recsys.log.calendar import DAY, to_datetime

VIEW, CUTOFF = "item_features", CUTOFFS[0]
ENTITIES, FEATURES, KEYS, READS = 200_000, 16, 400, 30
REFS = [f"{VIEW}:feature_{n}" for n in range(FEATURES)]


def run(shared: Path, scratch: Path) -> dict:
    rng = np.random.default_rng(0)
    keys = {"item_id": rng.choice(ENTITIES, KEYS, replace=False).tolist()}
    rows, answers = {}, {}
    for name, publish in {"snapshots": _publish, "sqlite": _materialize}.items():
        # A small release first, so that imports and compilation count for neither side.
        _measure(publish, scratch / f"{name}_small", 20 * KEYS, keys)
        rows[name], answers[name] = _measure(publish, scratch / name, ENTITIES, keys)
    title = f"{ENTITIES:,} entities with {FEATURES} features; reads of {KEYS}"
    print_table(title, ({"store": name, **row} for name, row in rows.items()))
    return {
        "speedup": rows["sqlite"]["publish_s"] / rows["snapshots"]["publish_s"],
        "read_speedup": rows["sqlite"]["read_ms"] / rows["snapshots"]["read_ms"],
        "equal": answers["snapshots"] == answers["sqlite"],
    }


def _measure(
    publish: Callable[[Path], FeatureStore], repo: Path, entities: int, keys: dict[str, list[int]]
) -> tuple[dict[str, float], dict]:
    """Each side starts from its own source file, and is done once a first read has answered."""
    ids = np.arange(entities)
    stage_view(repo, VIEW, CUTOFF, "item_id", ids, FEATURES, np.random.default_rng(1))
    if publish is _materialize:
        register(repo, StoreSettings(offline="duckdb"), repo.name)

    def read(store: FeatureStore) -> dict:
        return store.get_online_features(REFS, keys).to_dict()

    publish_s, store = timed(lambda: publish(repo))
    publish_s += timed(lambda: read(store))[0]
    read_s, answer = timed(lambda: read(store), READS)
    return {"publish_s": publish_s, "read_ms": read_s * 1000}, answer


def _publish(repo: Path) -> FeatureStore:
    register(repo, StoreSettings(), repo.name)
    load_online(repo)
    return open_repo(repo)


def _materialize(repo: Path) -> FeatureStore:
    config = RepoConfig(
        project="stock",
        registry=str(repo / "stock_registry.db"),
        offline_store="duckdb",
        online_store={"type": "sqlite", "path": str(repo / "online.db")},
    )
    store = FeatureStore(str(repo), config)
    store.apply([*feast_objects(repo)])
    store.materialize(to_datetime(CUTOFF - DAY), to_datetime(CUTOFF + DAY))
    return store
