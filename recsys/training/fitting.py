"""Choose LightGBM's features, and fit a ranker on training rows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from recsys.base.blocks import map_blocks
from recsys.config import Config
from recsys.config.loading import overlaid
from recsys.config.ranking import LightGBMSettings
from recsys.config.section import validated
from recsys.ranking.boosters import BoosterSettings, fit_booster, is_classifier
from recsys.ranking.inputs import RankerInputs
from recsys.ranking.mean_variance import mean_variance
from recsys.ranking.ranker import Ranker
from recsys.training.rows import TrainingRows
from recsys.training.window import folds_of

_IMPORTANCE_MODEL = LightGBMSettings(trees=60, learning_rate=0.15)


def select_features(rows: TrainingRows, config: Config) -> list[dict[str, Any]]:
    """A record for each feature: its Mean Variance test, importance, and if it is `selected`."""
    matrix, settings = rows.matrix, config.selection
    tests = list(
        map_blocks(
            lambda one: mean_variance(matrix.values[one.start], rows.labels),
            len(matrix.features),
            1,
        )
    )
    strongest = max(test.statistic for test in tests)
    chosen = [
        name
        for name, test in zip(matrix.names, tests, strict=True)
        if test.p_value <= settings.max_p_value or test.statistic == strongest
    ]
    importances: dict[str, float] = {}
    if settings.features and len(chosen) > settings.features:
        importances = fit_ranker(rows, chosen, _IMPORTANCE_MODEL, 1, config.seed).importances
        chosen = sorted(chosen, key=lambda name: -importances[name])[: settings.features]
    return [
        {
            "feature": name,
            "mv_index": float(test.index),
            "p_value": float(test.p_value),
            "importance": importances.get(name),
            "selected": name in chosen,
        }
        for name, test in zip(matrix.names, tests, strict=True)
    ]


def fit_ranker(
    rows: TrainingRows,
    names: Sequence[str],
    settings: BoosterSettings,
    folds: int,
    seed: int,
    folder: Path | None = None,
) -> Ranker:
    """One model, or one without each fold's users. In `folder`, the boosters' own files too."""
    inputs = RankerInputs.fit(rows.matrix, rows.labels, names)
    fold_of_group = (
        folds_of(rows.group_users, folds, seed) if folds > 1 else np.full(len(rows.group_sizes), -1)
    )
    forests, scales, importances = [], [], np.zeros(len(names))
    for fold in range(folds):
        own = rows.groups(fold_of_group != fold)
        own = own if own.has_both_labels else rows
        values, own_settings = inputs.values(own.matrix), settings_of_fold(settings, fold)
        booster = fit_booster(
            values,
            own.labels,
            own.group_sizes,
            inputs.category_positions,
            own_settings,
            seed + fold,
        )
        if is_classifier(own_settings):
            scales.append((0.0, 1.0))
        else:
            # Ranking scores have any sign and scale; standardised, they suit the logistic curve.
            raw = booster.forest.scores(values)
            scales.append((float(raw.mean()), float(raw.std()) or 1.0))
        forests.append(booster.forest)
        importances += booster.importances / (booster.importances.sum() or 1.0) / folds
        if folder:
            suffix = "txt" if isinstance(settings, LightGBMSettings) else "cbm"
            folder.mkdir(exist_ok=True)
            booster.native.save_model(str(folder / f"fold_{fold}.{suffix}"))
    ranker = Ranker(inputs, forests, scales, dict(zip(names, importances.tolist(), strict=True)))
    if folder:
        ranker.save(folder)
    return ranker


def settings_of_fold(settings: BoosterSettings, fold: int) -> BoosterSettings:
    if not settings.by_fold:
        return settings
    changes = settings.by_fold[fold % len(settings.by_fold)]
    section = "lightgbm" if isinstance(settings, LightGBMSettings) else "catboost"
    return validated(type(settings), overlaid(settings.model_dump(), changes), f"{section}.by_fold")
