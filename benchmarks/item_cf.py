"""The top-500 neighbour index against implicit and similaripy, in time and peak memory."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from benchmarks.support.measure import in_new_process, make_log, peak_gb, print_table, timed
from recsys.base.blocks import thread_count

NEIGHBOURS = 500
COMPARED_ITEMS = 2000
# The peers sum in another order or precision.
TOLERANCE = 1e-3


def run(shared: Path, scratch: Path) -> dict:
    logs = {
        "8M events": (make_log(shared, scratch / "log", 8_000_000), 2),
        "news": (shared / "data/tasks/news", 5),
    }
    rows, speedups, memory_ratios, added_ratios = [], {}, {}, {}
    for name, (folder, repeats) in logs.items():
        path = scratch / "counts.npz"
        scipy.sparse.save_npz(path, _counts(folder / "events.parquet"), compressed=False)
        in_new_process(_warm_up, "ours", path)  # Compiling would count towards the peak.
        results = {who: in_new_process(_measure, who, path, repeats) for who in CONTENDERS}
        for who, result in results.items():
            difference = _difference(results["ours"]["lists"], result["lists"])
            if not difference <= TOLERANCE:
                raise AssertionError(f"{who} finds other neighbours on {name}: {difference}")
            figures = {key: result[key] for key in ("seconds", "peak_gb", "added_gb")}
            rows.append({"log": name, "contender": who, **figures, "difference": difference})
        ours = results.pop("ours")
        fastest = min(results.values(), key=lambda result: result["seconds"])
        speedups[name] = fastest["seconds"] / ours["seconds"]
        memory_ratios[name] = ours["peak_gb"] / fastest["peak_gb"]
        added_ratios[name] = ours["added_gb"] / fastest["added_gb"]
    print_table(f"Top {NEIGHBOURS} neighbours, {thread_count()} threads", rows)
    return {
        "speedup": min(speedups.values()),
        "memory_ratio": max(memory_ratios.values()),
        "speedups": speedups,
        "memory_ratios": memory_ratios,
        # Without what a process holds before the build: its libraries and the input.
        "added_memory_ratios": added_ratios,
    }


def _counts(events: Path) -> scipy.sparse.csr_array:
    import pyarrow.parquet as pq

    from recsys.log.events import Coded

    users, items = (
        Coded.of(c).codes for c in pq.read_table(events, columns=["user_id", "item_id"])
    )
    return scipy.sparse.csr_array((np.ones(len(users), np.float32), (users, items)))


def _ours(counts: Any) -> Any:
    from recsys.retrievers.item_cf.index import build_index

    return build_index(counts, "weighted", NEIGHBOURS, 0.0, counts.shape[1] * NEIGHBOURS)[0]


# The peers are spared what ours also does: to order the lists, divide them by the item's weight
# and drop the item itself, for which they get one more place.
def _implicit(counts: Any) -> Any:
    from implicit.nearest_neighbours import all_pairs_knn

    rooted = _rooted(counts, np.float64)
    return all_pairs_knn(rooted, NEIGHBOURS + 1, show_progress=False, num_threads=thread_count())


def _similaripy(counts: Any, block_size: int | None) -> Any:
    from similaripy import dot_product

    rooted = _rooted(counts, np.float32)
    options = {"verbose": False, "num_threads": thread_count(), "block_size": block_size}
    return dot_product(rooted.T, rooted, k=NEIGHBOURS + 1, **options)


CONTENDERS: dict[str, Any] = {
    "ours": _ours,
    "implicit": _implicit,
    "similaripy": partial(_similaripy, block_size=0),
    "similaripy, unblocked": partial(_similaripy, block_size=None),
}


def _rooted(counts: Any, dtype: type) -> scipy.sparse.csr_matrix:
    """The matrix whose columns' dot products are the report's pair weights."""
    lengths = np.diff(counts.indptr)
    roots = ((1 + np.log(np.maximum(lengths, 1))) ** -0.5).astype(dtype).repeat(lengths)
    return scipy.sparse.csr_matrix((roots, counts.indices, counts.indptr), counts.shape)


def _warm_up(who: str, path: Path) -> None:
    CONTENDERS[who](scipy.sparse.load_npz(path)[:10, :1000])


def _measure(who: str, path: Path, repeats: int) -> dict:
    _warm_up(who, path)
    counts, build = scipy.sparse.load_npz(path), CONTENDERS[who]
    seconds, index, before = np.inf, None, peak_gb()
    for _ in range(repeats):
        index = None  # The last result must not add to the peak.
        elapsed, index = timed(lambda: build(counts))
        seconds = min(seconds, elapsed)
    peak = peak_gb()
    items = np.sort(np.random.default_rng(0).choice(counts.shape[1], COMPARED_ITEMS, replace=False))
    lists = _sampled_lists(index, items)
    return {"seconds": seconds, "peak_gb": peak, "added_gb": peak - before, "lists": lists}


def _sampled_lists(index: Any, items: np.ndarray) -> list[dict[int, float]]:
    """For each of these items, its neighbours' similarities, best first."""
    if not scipy.sparse.issparse(index):
        spans = [slice(index.offsets[item], index.offsets[item + 1]) for item in items]
        return [dict(zip(index.items[own], index.scores[own], strict=True)) for own in spans]
    chosen = np.zeros(index.shape[0], bool)
    chosen[items] = True
    kept = chosen[index.row] & (index.data > 0)
    rows, columns, weights = index.row[kept], index.col[kept], index.data[kept]
    lists = []
    for item in items:
        own = rows == item
        partners, weight = columns[own], weights[own]
        order = np.argsort(-weight)
        order = order[partners[order] != item][:NEIGHBOURS]
        # No pair outweighs the item with itself, which is the divisor.
        lists.append(dict(zip(partners[order], weight[order] / weight.max(), strict=True)))
    return lists


def _difference(ours: list[dict[int, float]], theirs: list[dict[int, float]]) -> float:
    """The largest relative gap in a similarity. One that a list lacks must tie with its last."""
    worst = 0.0
    for left, right in zip(ours, theirs, strict=True):
        if len(left) != len(right):
            return np.inf
        for one, other in ((left, right), (right, left)):
            last = min(other.values(), default=0)
            gaps = [abs(other.get(item, last) / value - 1) for item, value in one.items()]
            worst = max([worst, *gaps])
    return float(worst)
