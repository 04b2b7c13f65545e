"""Fit LightGBM and CatBoost on a features-by-rows matrix. Only training imports them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recsys.base.blocks import thread_count
from recsys.base.errors import InputError
from recsys.config.ranking import CatBoostSettings, LightGBMSettings
from recsys.ranking.trees import Forest, from_catboost, from_lightgbm

BoosterSettings = LightGBMSettings | CatBoostSettings

# LightGBM's threads spin while they wait, so on few rows or a busy machine more are far slower.
_ROWS_PER_THREAD = 200_000


@dataclass(frozen=True)
class Booster:
    forest: Forest
    importances: np.ndarray
    native: Any
    """The library's own model, whose `save_model` writes its own format."""


def fit_booster(
    values: np.ndarray,
    labels: np.ndarray,
    group_sizes: np.ndarray,
    categories: Sequence[int],
    settings: BoosterSettings,
    seed: int,
) -> Booster:
    if isinstance(settings, LightGBMSettings):
        return _fit_lightgbm(values, labels, group_sizes, categories, settings, seed)
    return _fit_catboost(values, labels, group_sizes, settings, seed)


def is_classifier(settings: BoosterSettings) -> bool:
    return settings.objective in ("binary", "Logloss")


def _fit_lightgbm(
    values: np.ndarray,
    labels: np.ndarray,
    group_sizes: np.ndarray,
    categories: Sequence[int],
    settings: LightGBMSettings,
    seed: int,
) -> Booster:
    import lightgbm

    parameters = {
        "objective": settings.objective,
        "learning_rate": settings.learning_rate,
        "num_leaves": settings.leaves,
        "min_data_in_leaf": int(np.clip(len(labels) // 100, 2, 100)),
        "metric": "none",
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": min(thread_count(), 1 + len(labels) // _ROWS_PER_THREAD),
        "verbosity": -1,
    } | settings.parameters
    groups = None if is_classifier(settings) else group_sizes
    data = lightgbm.Dataset(values.T, labels, group=groups, categorical_feature=list(categories))
    try:
        model = lightgbm.train(parameters, data, settings.trees)
    except lightgbm.basic.LightGBMError as error:
        raise InputError(f"lightgbm.parameters: {str(error).strip()}") from None
    return Booster(from_lightgbm(model), model.feature_importance("gain"), model)


def _fit_catboost(
    values: np.ndarray,
    labels: np.ndarray,
    group_sizes: np.ndarray,
    settings: CatBoostSettings,
    seed: int,
) -> Booster:
    import catboost

    parameters = {
        "loss_function": settings.objective,
        "iterations": settings.trees,
        "learning_rate": settings.learning_rate,
        "depth": settings.depth,
        "random_seed": seed,
        "thread_count": thread_count(),
        "logging_level": "Silent",
        "metric_period": settings.trees,
        "allow_writing_files": False,
    } | settings.parameters
    classifies = is_classifier(settings)
    groups = None if classifies else np.arange(len(group_sizes)).repeat(group_sizes)
    try:
        model = (catboost.CatBoostClassifier if classifies else catboost.CatBoostRanker)(
            **parameters
        )
        model.fit(catboost.Pool(values.T, labels, group_id=groups, thread_count=thread_count()))
    except (catboost.CatBoostError, TypeError) as error:
        raise InputError(f"catboost.parameters: {error}") from None
    importances = model.get_feature_importance(type="PredictionValuesChange")
    return Booster(from_catboost(model), np.nan_to_num(importances), model)
