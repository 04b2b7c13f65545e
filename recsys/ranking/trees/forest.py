"""Trees as steps that a whole block of rows takes together, without a branch.

Every row starts a tree in leaf 0. A step moves the rows of one leaf to another if a feature lies
in an interval, and never moves a missing value. That one form covers thresholds, every rule for
missing values, and sets of categories. Features are first turned into bin numbers, so that an
interval is two small integers.
"""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from recsys.base.errors import InputError
from recsys.base.files import load_array, save_arrays
from recsys.base.kernels import kernel
from recsys.base.ragged import offsets_of
from recsys.ranking.trees import lanes
from recsys.ranking.trees.lanes import LANES, WIDTH

_LARGEST = np.iinfo(np.uint16).max
_FEATURE, _LOW, _WIDTH, _OLD, _NEW = range(5)
_TREES_AT_ONCE = 8
_ZERO, _ONE = np.uint16(0), np.uint64(1)


class Step(NamedTuple):
    """Rows in leaf `old` with `above < feature <= up_to` go to leaf `new`.

    The bounds are float32 values, or NaN for no bound. In a symmetric tree the step applies to
    every leaf, and `new` is added to the leaf's number.
    """

    feature: int
    above: float
    up_to: float
    old: int
    new: int


@dataclass
class Tree:
    steps: list[Step] = field(default_factory=list)
    values: list[float] = field(default_factory=lambda: [0.0])
    symmetric: bool = False

    def add_leaf(self) -> int:
        self.values.append(0.0)
        return len(self.values) - 1


@dataclass(frozen=True)
class Forest:
    edge_offsets: np.ndarray  # int64, by feature
    edges: np.ndarray  # float32, ascending within a feature
    step_offsets: np.ndarray  # int64, by tree
    steps: np.ndarray  # uint16, a row for each step
    symmetric: np.ndarray  # bool, by tree
    values: np.ndarray  # float64, trees by leaves

    @classmethod
    def of(cls, trees: list[Tree], feature_count: int) -> Self:
        trees = trees + [Tree()] * (-len(trees) % _TREES_AT_ONCE)
        table = np.array([step for tree in trees for step in tree.steps]).reshape(-1, 5)
        steps, edges = table.copy(), []
        for feature in range(feature_count):
            own = table[:, _FEATURE] == feature
            bounds = table[own, 1:3]
            edges.append(np.unique(bounds[~np.isnan(bounds)]))
            # The bin that ends at each bound. NaN sorts last, which suits an open upper end.
            low, high = edges[-1].searchsorted(bounds.T) + 1
            low = np.where(np.isnan(bounds[:, 0]), 1, low + 1)
            steps[own, _LOW], steps[own, _WIDTH] = low, high - low
        if (steps[:, _LOW] + steps[:, _WIDTH] > _LARGEST).any() or (steps > _LARGEST).any():
            raise InputError(
                f"a model has over {_LARGEST:,} features, leaves in a tree or thresholds on a "
                "feature; train it with fewer bins or leaves"
            )
        values = np.zeros((len(trees), max((len(tree.values) for tree in trees), default=1)))
        for row, tree in zip(values, trees, strict=True):
            row[: len(tree.values)] = tree.values
        return cls(
            offsets_of(np.array([len(own) for own in edges])),
            np.concatenate(edges).astype(np.float32),
            offsets_of(np.array([len(tree.steps) for tree in trees], np.int64)),
            steps.astype(np.uint16),
            np.array([tree.symmetric for tree in trees], bool),
            values,
        )

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Raw float64 scores for float32 features of shape (features, rows). NaN is missing."""
        expected = len(self.edge_offsets) - 1
        if features.ndim != 2 or len(features) != expected:
            raise ValueError(f"the trees need shape ({expected}, rows), not {features.shape}")
        return _scores(
            np.ascontiguousarray(features, np.float32),
            self.edge_offsets,
            self.edges,
            self.step_offsets,
            self.steps,
            self.symmetric,
            self.values,
        )

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        save_arrays(folder, **vars(self))


def load_forest(folder: Path) -> Forest:
    return Forest(*(load_array(folder, part.name) for part in fields(Forest)))


@kernel
def _scores(
    features: np.ndarray,
    edge_offsets: np.ndarray,
    edges: np.ndarray,
    step_offsets: np.ndarray,
    steps: np.ndarray,
    symmetric: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    feature_count, rows = features.shape
    scores = np.zeros(rows)
    bins = np.zeros(feature_count * LANES + 32, np.uint16)
    bins = bins[-np.int64(bins.ctypes.data) % 64 // 2 :]  # Whole cache lines load faster.
    reached = np.empty(_TREES_AT_ONCE * LANES, np.uint16)
    for start in range(0, rows, LANES):
        totals = scores[start : start + LANES]
        _bin_block(features, start, len(totals), edge_offsets, edges, bins)
        for first in range(0, len(values), _TREES_AT_ONCE):
            for tree in range(first, first + _TREES_AT_ONCE):
                leaves = lanes.zeros()
                n, end = np.uint64(step_offsets[tree]), np.uint64(step_offsets[tree + 1])
                while n < end:
                    column = lanes.load(bins, steps[n, _FEATURE] * LANES)
                    low, width = steps[n, _LOW], steps[n, _WIDTH]
                    old, new = steps[n, _OLD], steps[n, _NEW]
                    n += _ONE
                    if symmetric[tree]:
                        leaves = lanes.add(leaves, column, low, width, new)
                    elif n == end or steps[n, _NEW] != new:
                        leaves = lanes.move(leaves, column, low, width, old, new)
                    else:  # A set of categories is many intervals, and one move.
                        marks = lanes.clear_inside(lanes.ones(), column, low, width)
                        while n < end and steps[n, _NEW] == new:
                            marks = lanes.clear_inside(
                                marks, column, steps[n, _LOW], steps[n, _WIDTH]
                            )
                            n += _ONE
                        leaves = lanes.move(leaves, marks, _ZERO, _ZERO, old, new)
                lanes.store(reached, (tree - first) * LANES, leaves)
            for row in range(len(totals)):
                total = totals[row]
                for tree in range(_TREES_AT_ONCE):
                    total += values[first + tree, reached[tree * LANES + row]]
                totals[row] = total
    return scores


@kernel
def _bin_block(
    features: np.ndarray,
    start: int,
    rows: int,
    edge_offsets: np.ndarray,
    edges: np.ndarray,
    bins: np.ndarray,
) -> None:
    padded = np.zeros(WIDTH, np.float32)
    for feature in range(len(features)):
        own = edges[edge_offsets[feature] : edge_offsets[feature + 1]]
        for done in range(0, rows, WIDTH):
            at, target = feature * features.shape[1] + start + done, feature * LANES + done
            if at + WIDTH <= features.size:  # Lanes past the last row are never read.
                lanes.find_bins(features, at, own, bins, target)
            else:
                for row in range(min(rows - done, WIDTH)):
                    padded[row] = features[feature, start + done + row]
                lanes.find_bins(padded, 0, own, bins, target)
