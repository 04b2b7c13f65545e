"""Fit LightGBM and CatBoost on a features-by-rows matrix. Only training imports them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from recsys.base.blocks import thread_count
from recsys.base.errors import InputError
from recsys.config.ranking import CatBoostSettings, LightGBMSettings
from recsys.ranking.trees import Forest, from_catboost, from_lightgbm

BoosterSettings = LightGBMSettings | CatBoostSettings
# LightGBM's threads spin while they wait, so on few rows or a busy machine more are far slower.
_VALUES_PER_THREAD = 8_000_000
# A quarter of the libraries' default: as good on every log tried, and quicker to fit and score.
_BINS = 63


class Examples(NamedTuple):
    values: np.ndarray
    labels: np.ndarray
    group_sizes: np.ndarray
    group_weights: np.ndarray


@dataclass(frozen=True)
class Booster:
    forest: Forest
    importances: np.ndarray
    trees: int
    native: Any
    """The library's own model, whose `save_model` writes its own format."""


def fit_booster(
    rows: Examples,
    categories: Sequence[int],
    settings: BoosterSettings,
    seed: int,
    validation: Examples | None = None,
) -> Booster:
    """With `validation` and the setting `early_stopping`, only the rounds up to the best stay."""
    validation = validation if settings.early_stopping else None
    if isinstance(settings, LightGBMSettings):
        return _fit_lightgbm(rows, categories, settings, seed, validation)
    return _fit_catboost(rows, settings, seed, validation)


def is_classifier(settings: BoosterSettings) -> bool:
    return settings.objective in ("binary", "Logloss")


def _fit_lightgbm(
    rows: Examples,
    categories: Sequence[int],
    settings: LightGBMSettings,
    seed: int,
    validation: Examples | None,
) -> Booster:
    import lightgbm

    def dataset(own: Examples) -> lightgbm.Dataset:
        return lightgbm.Dataset(
            own.values.T,
            own.labels,
            weight=own.group_weights.repeat(own.group_sizes),
            group=None if is_classifier(settings) else own.group_sizes,
            categorical_feature=list(categories),
        )

    parameters = {
        "objective": settings.objective,
        "learning_rate": settings.learning_rate,
        "num_leaves": settings.leaves,
        "min_data_in_leaf": int(np.clip(len(rows.labels) // 100, 2, 200)),
        "max_bin": _BINS,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": min(thread_count(), 1 + rows.values.size // _VALUES_PER_THREAD),
        "verbosity": -1,
    } | settings.parameters
    if validation:
        parameters |= {"early_stopping_round": settings.early_stopping, "first_metric_only": True}
    try:
        checked = [dataset(validation)] if validation else None
        model = lightgbm.train(parameters, dataset(rows), settings.trees, checked)
    except lightgbm.basic.LightGBMError as error:
        raise InputError(f"lightgbm.parameters: {str(error).strip()}") from None
    return Booster(from_lightgbm(model), model.feature_importance("gain"), model.num_trees(), model)


def _fit_catboost(
    rows: Examples, settings: CatBoostSettings, seed: int, validation: Examples | None
) -> Booster:
    import catboost

    def pool(own: Examples) -> catboost.Pool:
        weights = own.group_weights.repeat(own.group_sizes)
        groups = np.arange(len(own.group_sizes)).repeat(own.group_sizes)
        roles = {"group_id": groups, "group_weight": weights}
        roles = {"weight": weights} if is_classifier(settings) else roles
        return catboost.Pool(own.values.T, own.labels, thread_count=thread_count(), **roles)

    parameters = {
        "loss_function": settings.objective,
        "iterations": settings.trees,
        "learning_rate": settings.learning_rate,
        "depth": settings.depth,
        "border_count": _BINS,
        "leaf_estimation_iterations": 1,
        "random_seed": seed,
        "thread_count": thread_count(),
        "logging_level": "Silent",
        "metric_period": 1 if validation else settings.trees,
        "allow_writing_files": False,
    } | settings.parameters
    kind = catboost.CatBoostClassifier if is_classifier(settings) else catboost.CatBoostRanker
    try:
        model = kind(**parameters).fit(
            pool(rows),
            eval_set=validation and pool(validation),
            early_stopping_rounds=validation and settings.early_stopping,
        )
    except (catboost.CatBoostError, TypeError) as error:
        raise InputError(f"catboost.parameters: {error}") from None
    for stamp in ("model_guid", "train_finish_time"):  # So that equal rows give an equal file.
        del model.get_metadata()[stamp]
    importances = model.get_feature_importance(
        type="PredictionValuesChange", thread_count=thread_count()
    )
    return Booster(from_catboost(model), np.nan_to_num(importances), model.tree_count_, model)
