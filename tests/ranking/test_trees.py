import subprocess
import sys

import catboost
import lightgbm
import numpy as np
import pytest

from recsys.base.errors import InputError
from recsys.ranking.trees import from_catboost, from_lightgbm, load_forest
from recsys.ranking.trees.lanes import LANES

CATEGORIES = [4, 5]
ODD_VALUES = [np.nan, np.inf, -np.inf, 0, -0.0, 1e-35, -1e-35, 1e-40, -0.5, -1, 2.5, 255, 256, 1e9]


def sample(seed=0, rows=3000):
    """Rows by features, and labels that depend on gaps, zeros and categories."""
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(rows, 7)).astype(np.float32)
    table[rng.random(rows) < 0.3, 2] = 0
    table[:, 4], table[:, 5], table[:, 6] = rng.integers(0, 6, rows), rng.integers(0, 256, rows), 1
    signal = table[:, 0] * table[:, 1] + (table[:, 2] == 0) + np.sin(table[:, 4:6] * 9).sum(axis=1)
    for column, effect in [(1, 2), (3, -2), (4, 1)]:
        gaps = rng.random(rows) < 0.15
        table[gaps, column] = np.nan
        signal += effect * gaps
    return table, (signal + rng.normal(size=rows) > 0.5).astype(int)


def hard_rows(edges):
    """New rows, with odd values and with values on and beside the model's thresholds."""
    rng, table = np.random.default_rng(5), sample(1)[0]
    edges = edges[np.abs(edges) < 1e30]
    beside = [np.nextafter(edges, np.float32(end)) for end in (-np.inf, np.inf)]
    for pool in (np.concatenate([edges, *beside, [0]]), ODD_VALUES):
        chosen = rng.random(table.shape) < 0.15
        table[chosen] = rng.choice(pool, chosen.sum())
    return table


def train_lightgbm(categories=(), rounds=21, **parameters):
    defaults = {"objective": "binary", "verbose": -1, "num_threads": 1, "min_data_in_leaf": 2}
    defaults |= {"min_data_per_group": 2, "cat_smooth": 1}
    data = lightgbm.Dataset(*sample(), categorical_feature=list(categories), group=[30] * 100)
    return lightgbm.train(defaults | parameters, data, rounds)


def train_catboost(kind=catboost.CatBoostClassifier, **parameters):
    model = kind(iterations=13, thread_count=1, verbose=0, allow_writing_files=False, **parameters)
    return model.fit(catboost.Pool(*sample(), group_id=np.arange(3000) // 30))


@pytest.mark.parametrize("categories", [(), CATEGORIES])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"zero_as_missing": True},
        {"use_missing": False},
        {"num_leaves": 2},
        {"num_leaves": 255, "max_bin": 1000},
        {"min_gain_to_split": 1e9},
        {"objective": "lambdarank"},
        {"boosting": "dart"},
        {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5},
    ],
    ids=str,
)
def test_scores_equal_lightgbms(categories, parameters):
    booster = train_lightgbm(categories, **parameters)
    forest = from_lightgbm(booster)
    table = hard_rows(forest.edges)
    expected = booster.predict(table, raw_score=True, num_threads=1)
    np.testing.assert_allclose(forest.scores(table.T.copy()), expected, 0, 1e-9)


def test_lightgbms_best_iteration_is_kept():
    booster, table = train_lightgbm(), sample(1)[0]
    booster.best_iteration = 3
    expected = booster.predict(table, raw_score=True, num_iteration=3, num_threads=1)
    np.testing.assert_allclose(from_lightgbm(booster).scores(table.T), expected, 0, 1e-9)


@pytest.mark.parametrize(
    "parameters",
    [
        {"depth": 1},
        {"depth": 5, "boost_from_average": True},
        {"depth": 10, "border_count": 32},
        {"nan_mode": "Max"},
        {"grow_policy": "Depthwise"},
        {"grow_policy": "Lossguide", "nan_mode": "Max"},
        {"kind": catboost.CatBoostRanker, "loss_function": "YetiRank"},
    ],
    ids=str,
)
def test_scores_equal_catboosts(parameters):
    model = train_catboost(**parameters)
    model.set_scale_and_bias(1.5, model.get_scale_and_bias()[1] + 0.25)
    forest = from_catboost(model)
    table = hard_rows(forest.edges)
    expected = catboost.CatBoost.predict(model, table, "RawFormulaVal", thread_count=1)
    np.testing.assert_allclose(forest.scores(table.T.copy()), expected, 0, 1e-9)


@pytest.mark.parametrize("rows", [0, 1, 9, 63, 64, 65, 300, LANES, LANES + 1, 2 * LANES + 1])
def test_a_row_scores_the_same_in_any_block(rows):
    forest, features = from_lightgbm(train_lightgbm(CATEGORIES, 5)), sample(1)[0].T.copy()
    part = forest.scores(features[:, 7 : 7 + rows].copy())
    np.testing.assert_array_equal(part, forest.scores(features)[7 : 7 + rows])


def test_a_saved_forest_scores_without_either_library(tmp_path):
    forest, features = from_lightgbm(train_lightgbm(CATEGORIES)), sample(1)[0].T.copy()
    forest.save(tmp_path)
    np.testing.assert_array_equal(load_forest(tmp_path).scores(features), forest.scores(features))
    script = (
        "import sys, pathlib, numpy; from recsys.ranking.trees import load_forest;"
        "load_forest(pathlib.Path(sys.argv[1])).scores(numpy.zeros((7, 3), 'f4'));"
        "assert not {'lightgbm', 'catboost'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


def test_features_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match=r"shape \(7, rows\)"):
        from_lightgbm(train_lightgbm(rounds=1)).scores(sample()[0])


def test_models_that_cannot_be_scored_are_refused():
    with pytest.raises(InputError, match="linear_tree"):
        from_lightgbm(train_lightgbm(rounds=2, linear_tree=True))
    with pytest.raises(InputError, match="several scores"):
        from_lightgbm(train_lightgbm(rounds=1, objective="multiclass", num_class=3))
    with pytest.raises(InputError, match="one score"):
        from_catboost(train_catboost(loss_function="MultiClass"))
