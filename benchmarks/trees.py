"""The tree kernel against LightGBM's and CatBoost's own prediction."""

from collections.abc import Callable
from pathlib import Path

import catboost
import lightgbm
import numpy as np

from benchmarks.support.measure import print_table, timed
from recsys.base.blocks import map_blocks, thread_count, use_threads
from recsys.ranking.trees import Forest, from_catboost, from_lightgbm

FEATURES, TRAINING_ROWS, REQUEST_ROWS, BATCH_ROWS = 64, 50_000, 300, 100_000
CATEGORY_SIZES = {60: 2, 61: 9, 62: 40, 63: 250}
TREES, BLOCK_ROWS = 300, 8192


def run(shared: Path, scratch: Path) -> dict:
    table, labels = _candidates(TRAINING_ROWS + BATCH_ROWS)
    training, threads = (table[:TRAINING_ROWS], labels[:TRAINING_ROWS]), thread_count()
    booster = lightgbm.train(
        {"objective": "binary", "learning_rate": 0.04, "num_threads": threads, "verbose": -1},
        lightgbm.Dataset(*training, categorical_feature=list(CATEGORY_SIZES)),
        TREES,
    )
    model = catboost.CatBoostClassifier(
        TREES, 0.1, 5, thread_count=threads, verbose=0, allow_writing_files=False
    ).fit(*training)
    # Each library gets the memory layout that it reads fastest.
    peers: dict[str, tuple[Forest, Callable, Callable]] = {
        "LightGBM": (
            from_lightgbm(booster),
            np.ascontiguousarray,
            lambda rows: booster.predict(rows, raw_score=True, num_threads=thread_count()),
        ),
        "CatBoost": (
            from_catboost(model),
            np.asfortranarray,
            lambda rows: model.predict(rows, "RawFormulaVal", thread_count=thread_count()),
        ),
    }
    results = []
    for name, peer in peers.items():
        # A server gives each request one thread.
        for rows, used, repeats in ((REQUEST_ROWS, 1, 200), (BATCH_ROWS, threads, 5)):
            with use_threads(used):
                figures = _compare(*peer, table[-rows:], repeats)
            results.append({"model": name, "rows": rows, "threads": used, **figures})
    print_table(f"{TREES} trees on {FEATURES} features", results)
    return {
        "speedup": min(row["speedup"] for row in results if row["model"] == "LightGBM"),
        "max_difference": max(row["difference"] for row in results),
        "speedups": {f"{row['model']}, {row['rows']} rows": row["speedup"] for row in results},
    }


def _compare(
    forest: Forest, arrange: Callable, predict: Callable, table: np.ndarray, repeats: int
) -> dict:
    rows, arranged = len(table), arrange(table)
    # The rankers get their features a block at a time.
    blocks = {at: table[at : at + BLOCK_ROWS].T.copy() for at in range(0, rows, BLOCK_ROWS)}

    def score() -> np.ndarray:
        parts = map_blocks(lambda block: forest.scores(blocks[block.start]), rows, BLOCK_ROWS)
        return np.concatenate(list(parts))

    score()
    ours, scores = timed(score, repeats)
    theirs, expected = timed(lambda: predict(arranged), repeats)
    return {
        "peer, us a row": theirs / rows * 1e6,
        "ours, us a row": ours / rows * 1e6,
        "speedup": theirs / ours,
        "difference": float(np.abs(scores - expected).max()),
    }


def _candidates(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Scores, counts and categories, half of the columns with gaps, that all bear on the label."""
    rng = np.random.default_rng(0)
    table = rng.standard_normal((rows, FEATURES), np.float32)
    signal = np.tanh(table) @ rng.normal(0, 0.4, FEATURES) + table[:, 0] * table[:, 1]
    table[:, 30:60] = np.floor(np.exp(1.5 * table[:, 30:60]))
    for column, size in CATEGORY_SIZES.items():
        codes = (size * rng.random(rows) ** 3).astype(int)
        table[:, column] = codes
        signal += rng.normal(0, 0.4, size)[codes]
    for column in range(1, FEATURES, 2):
        gaps = rng.random(rows) < rng.uniform(0.05, 0.6)
        table[gaps, column] = np.nan
        signal += rng.normal(0, 0.3) * gaps
    signal += rng.logistic(size=rows)
    return table, signal > np.quantile(signal, 0.9)
