"""Read the trees out of trained LightGBM and CatBoost models, importing neither."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from recsys.base.errors import InputError
from recsys.base.files import load_json
from recsys.ranking.trees.forest import Forest, Step, Tree

Interval = tuple[float, float]

_OPEN = np.nan
# The bits of LightGBM's `decision_type`.
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
# LightGBM reads any value this small as zero.
_TINY = float(np.float32(1e-35))


def from_lightgbm(booster: Any) -> Forest:
    """The raw scores of a `lightgbm.Booster`, up to its best iteration if it has one."""
    if booster.num_model_per_iteration() != 1:
        raise InputError("a LightGBM model gives several scores a row; use a binary or ranking one")
    sections = booster.model_to_string().partition("\nend of trees")[0].split("\nTree=")[1:]
    tables = [dict(line.split("=") for line in text.splitlines()[1:] if line) for text in sections]
    if any(table["is_linear"] == "1" for table in tables):
        raise InputError("LightGBM's linear trees cannot be scored; leave out linear_tree")
    return Forest.of([_lightgbm_tree(table) for table in tables], booster.num_feature())


def _lightgbm_tree(table: dict[str, str]) -> Tree:
    features, kinds, lefts, rights, bounds, words = (
        [int(number) for number in table.get(name, "").split()]
        for name in (
            "split_feature",
            "decision_type",
            "left_child",
            "right_child",
            "cat_boundaries",
            "cat_threshold",
        )
    )
    thresholds, values = (
        [float(number) for number in table[name].split()] for name in ("threshold", "leaf_value")
    )
    # LightGBM calls its leaf n the node ~n.
    tree, waiting = Tree(), [(0 if features else ~0, 0)]
    while waiting:
        node, leaf = waiting.pop()
        if node < 0:
            tree.values[leaf] = values[~node]
            continue
        if kinds[node] & _CATEGORICAL:
            number = int(thresholds[node])
            moves_left = True
            intervals = list(_category_intervals(words[bounds[number] : bounds[number + 1]]))
        else:
            moves_left, intervals = _threshold_intervals(thresholds[node], kinds[node])
        new = tree.add_leaf()
        tree.steps += [Step(features[node], *interval, leaf, new) for interval in intervals]
        left, right = (new, leaf) if moves_left else (leaf, new)
        waiting += [(lefts[node], left), (rights[node], right)]
    return tree


def _threshold_intervals(threshold: float, kind: int) -> tuple[bool, list[Interval]]:
    """Whether the side that NaN does not take is the left one, and the values that take it."""
    below_zero = _below(-_TINY)
    edge = float(np.float32(threshold))
    if edge > threshold:
        edge = _below(edge)
    if abs(threshold) <= _TINY:
        edge = below_zero if threshold < 0 else _TINY
    has_default = kind & (_ZERO_IS_MISSING | _NAN_IS_MISSING)
    moves_left = not (kind & _DEFAULT_LEFT if has_default else threshold >= 0)
    above, up_to = (_OPEN, edge) if moves_left else (edge, _OPEN)
    if kind & _ZERO_IS_MISSING and moves_left == (threshold >= 0):
        parts = [(above, below_zero), (_TINY, up_to)]
        return moves_left, [part for part in parts if part[0] != part[1]]
    return moves_left, [(above, up_to)]


def _category_intervals(words: list[int]) -> Iterator[Interval]:
    """The values that truncate to a code in this bit set, as an interval for each run of codes."""
    bits = np.unpackbits(np.array(words, "<u4").view(np.uint8), bitorder="little")
    for first, end in np.flatnonzero(np.diff(bits, prepend=0, append=0)).reshape(-1, 2):
        yield _below(first) if first else -1.0, _below(end)


def _below(value: float) -> float:
    return float(np.nextafter(np.float32(value), np.float32(-np.inf)))


def from_catboost(model: Any) -> Forest:
    """The raw scores of a CatBoost classifier or ranker on numeric features."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        model.save_model(str(path), format="json")
        stored = load_json(path)
    scale, biases = stored["scale_and_bias"]
    features = stored["features_info"].get("float_features", [])
    if len(biases) > 1 or len(features) != len(model.feature_names_):
        raise InputError("a CatBoost model must take numeric features and give one score a row")
    nan_is_high = [feature["nan_value_treatment"] == "AsTrue" for feature in features]
    trees = [_symmetric_tree(tree, nan_is_high) for tree in stored.get("oblivious_trees", [])]
    trees += [_nested_tree(tree, nan_is_high) for tree in stored.get("trees", [])]
    for tree in trees:
        tree.values = [scale * value for value in tree.values]
    trees[0].values = [value + sum(biases) for value in trees[0].values]
    return Forest.of(trees, len(features))


def _catboost_step(split: dict[str, Any], nan_is_high: list[bool], old: int, new: int) -> Step:
    feature, edge = split["float_feature_index"], float(np.float32(split["border"]))
    above, up_to = (_OPEN, edge) if nan_is_high[feature] else (edge, _OPEN)
    return Step(feature, above, up_to, old, new)


def _symmetric_tree(stored: dict[str, Any], nan_is_high: list[bool]) -> Tree:
    splits, values = stored["splits"] or [], stored["leaf_values"]
    steps = [_catboost_step(split, nan_is_high, 0, 1 << n) for n, split in enumerate(splits)]
    flipped = sum(step.new for step in steps if nan_is_high[step.feature])
    return Tree(steps, [values[leaf ^ flipped] for leaf in range(len(values))], symmetric=True)


def _nested_tree(root: dict[str, Any], nan_is_high: list[bool]) -> Tree:
    tree, waiting = Tree(), [(root, 0)]
    while waiting:
        node, leaf = waiting.pop()
        if "split" not in node:
            tree.values[leaf] = node["value"]
            continue
        step = _catboost_step(node["split"], nan_is_high, leaf, tree.add_leaf())
        tree.steps.append(step)
        left, right = (step.new, leaf) if nan_is_high[step.feature] else (leaf, step.new)
        waiting += [(node["left"], left), (node["right"], right)]
    return tree
