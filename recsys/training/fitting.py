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
from recsys.ranking.boosters import BoosterSettings, Examples, fit_booster, is_classifier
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
    validation: TrainingRows | None = None,
) -> Ranker:
    """One model, or one without each fold's users. In `folder`, the boosters' own files too."""
    inputs = RankerInputs.fit(rows.matrix, rows.labels, names)
    fold_of_group = (
        folds_of(rows.group_users, folds, seed) if folds > 1 else np.full(len(rows.group_sizes), -1)
    )
    forests, scales, importances, trees = [], [], np.zeros(len(names)), 0

    def examples(own: TrainingRows) -> Examples:
        return Examples(inputs.values(own.matrix), own.labels, own.group_sizes, own.group_weights)

    for fold in range(folds):
        own = rows.groups(fold_of_group != fold)
        fitted = examples(own if own.has_both_labels else rows)
        own_settings, checked = (
            settings_of_fold(settings, fold),
            examples(validation) if validation else None,
        )
        booster = fit_booster(fitted, inputs.category_positions, own_settings, seed + fold, checked)
        trees = max(trees, booster.trees)
        if is_classifier(own_settings):
            scales.append((0.0, 1.0))
        else:
            # Ranking scores have any sign and scale; standardised, they suit the logistic curve.
            raw = booster.forest.scores(fitted.values)
            scales.append((float(raw.mean()), float(raw.std()) or 1.0))
        forests.append(booster.forest)
        importances += booster.importances / (booster.importances.sum() or 1.0) / folds
        if folder:
            folder.mkdir(exist_ok=True)
            if isinstance(settings, LightGBMSettings):  # Its own writer hides why a write failed.
                (folder / f"fold_{fold}.txt").write_text(booster.native.model_to_string())
            else:
                booster.native.save_model(str(folder / f"fold_{fold}.cbm"))
    shares = dict(zip(names, importances.tolist(), strict=True))
    ranker = Ranker(inputs, forests, scales, shares, trees)
    if folder:
        ranker.save(folder)
    return ranker


def probed(
    rows: TrainingRows,
    names: Sequence[str],
    settings: BoosterSettings,
    seed: int,
    folder: Path | None = None,
) -> BoosterSettings:
    """Fit a probe without the validation rows, and give the settings with the rounds it chose."""
    earlier, checked = rows.groups(~rows.is_validation), rows.groups(rows.is_validation)
    if not (earlier.has_both_labels and checked.has_both_labels):
        return settings
    probe = fit_ranker(earlier, names, settings, 1, seed, folder, checked)
    # A few more than its best, since the later models have more rows.
    trees = max(round(1.25 * probe.trees), settings.early_stopping or settings.trees)
    return settings.model_copy(update={"trees": min(trees, settings.trees)})


def settings_of_fold(settings: BoosterSettings, fold: int) -> BoosterSettings:
    if not settings.by_fold:
        return settings
    changes = settings.by_fold[fold % len(settings.by_fold)]
    section = "lightgbm" if isinstance(settings, LightGBMSettings) else "catboost"
    return validated(type(settings), overlaid(settings.model_dump(), changes), f"{section}.by_fold")
