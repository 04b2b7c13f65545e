"""Where a held-out window's recall comes from, and where it is lost."""

from itertools import pairwise
from typing import Any

import numpy as np

from recsys.base.ragged import ItemLists, find_in_lists
from recsys.candidates.snapshot import Snapshot
from recsys.training.window import Window

_HISTORY_EDGES = (1, 3, 10, 30, 100, 300)
# The most popular items that together have these shares of the events.
_POPULARITY_BANDS = {"head (first 20% of events)": 0.2, "middle (next 40%)": 0.6, "tail": 1.0}


def mean_and_error(values: np.ndarray) -> tuple[float, float]:
    error = values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else 0.0
    return float(values.mean()) if len(values) else 0.0, float(error)


def found_targets(window: Window, lists: ItemLists) -> np.ndarray:
    """Whether each target is in its user's list."""
    is_known, hits = window.target_lists.items >= 0, lists.where(window.hits(lists))
    known = window.target_lists.where(is_known)
    found = np.zeros(len(is_known), bool)
    places = find_in_lists(known.offsets, known.items, hits.owners, hits.items)
    found[np.flatnonzero(is_known)[places]] = True
    return found


def by_history(window: Window, found: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    lengths = np.diff(window.users.histories.offsets)[window.target_lists.owners]
    bands = {
        f"{low}-{high - 1}": (lengths >= low) & (lengths < high)
        for low, high in pairwise(_HISTORY_EDGES)
    }
    return _by_band(
        window, found, bands | {f"{_HISTORY_EDGES[-1]}+": lengths >= _HISTORY_EDGES[-1]}
    )


def by_popularity(
    window: Window, snapshot: Snapshot, found: dict[str, np.ndarray]
) -> list[dict[str, Any]]:
    counts = snapshot.item_side.event_counts
    ordered, own = np.sort(counts), np.append(counts, 0)[window.target_lists.items]
    above = 1 - ordered.cumsum()[ordered.searchsorted(own, "right") - 1] / max(counts.sum(), 1)
    band = np.searchsorted(list(_POPULARITY_BANDS.values()), above, "right")
    bands = {name: (band == n) & (own > 0) for n, name in enumerate(_POPULARITY_BANDS)}
    return _by_band(window, found, bands | {"no events yet": own == 0})


def losses(
    window: Window, snapshot: Snapshot, listed: np.ndarray, unfiltered: np.ndarray
) -> dict[str, float]:
    """A perfect recall of 1, split by the first stage at which each target was lost."""
    items, retrieved = window.target_lists.items, found_targets(window, window.candidates)
    causes = {
        "found": listed,
        "new items": items < 0,
        "catalogue cap": ~retrieved & snapshot.beyond_caps(np.maximum(items, 0)),
        "retrieval": ~retrieved,
        "filters": unfiltered,
        "ranking": retrieved,
    }
    first = np.stack(list(causes.values())).argmax(0)
    return {name: recall_of(window, first == n) for n, name in enumerate(causes)}


def unique_recalls(window: Window, proposals: dict[str, ItemLists]) -> dict[str, dict[str, float]]:
    """Each retriever's recall at the whole budget, and the part that no other one finds."""
    found = {name: found_targets(window, lists) for name, lists in proposals.items()}
    is_alone = np.sum(list(found.values()), axis=0) == 1
    return {
        name: {"recall": recall_of(window, own), "unique": recall_of(window, own & is_alone)}
        for name, own in found.items()
    }


def concentration(lists: ItemLists) -> dict[str, list[float]]:
    """The share of all places in the lists that the most listed items take."""
    counts = np.sort(np.bincount(lists.items))[::-1]
    shares = counts[counts > 0].cumsum() / max(len(lists.items), 1)
    points = np.unique(np.geomspace(1, max(len(shares), 1), 40).round().astype(int))[: len(shares)]
    return {"items": points.tolist(), "share": shares[points - 1].tolist()}


def recall_of(window: Window, found: np.ndarray) -> float:
    targets = window.target_lists
    return float((found / targets.lengths[targets.owners]).sum() / max(len(window), 1))


def _by_band(
    window: Window, found: dict[str, np.ndarray], bands: dict[str, np.ndarray]
) -> list[dict[str, Any]]:
    """Recall of the targets that each mask marks, over the users who have one."""
    owners, rows = window.target_lists.owners, []
    for name, mask in bands.items():
        counts = np.bincount(owners, mask, len(window))
        recalls = {
            stage: np.bincount(owners, own & mask, len(window))[counts > 0] / counts[counts > 0]
            for stage, own in found.items()
        }
        if counts.any():
            stages = {stage: mean_and_error(own) for stage, own in recalls.items()}
            rows.append({"band": name, "users": int(np.count_nonzero(counts)), "stages": stages})
    return rows
