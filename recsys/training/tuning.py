"""What `recsys tune` searches: each study's space, and its Recall@k on a window of choice."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage

from recsys.base.blocks import map_blocks
from recsys.base.ragged import ItemLists
from recsys.base.top import best_first
from recsys.candidates.any_pairs import features_in_blocks
from recsys.candidates.matrix import FeatureMatrix
from recsys.candidates.snapshot import USERS_PER_BLOCK, Snapshot
from recsys.config import Config
from recsys.history.past import Past
from recsys.history.queries import Queries
from recsys.history.rules import EventRules
from recsys.retrievers.linear import LinearAutoencoder
from recsys.retrievers.registry import configured_retrievers
from recsys.training.fitting import fit_ranker, probed
from recsys.training.rows import TrainingRows
from recsys.training.window import Window, folds_of

Changes = dict[str, Any]

_USERS_PER_STUDY = 3000
# A single model is tuned on the users of one fold of this many.
_SPLITS = 5


@dataclass(frozen=True)
class Study:
    name: str
    suggest: Callable[[optuna.Trial], Changes]
    """Settings to try, nested as in the config."""
    recall: Callable[[Config], float]


def search(
    studies: Sequence[Study],
    configured: Callable[[Changes], Config],
    journal: Path,
    key: str,
    seconds: float,
) -> Iterator[tuple[Changes, dict[str, Any]]]:
    """Give trials to the study with fewest until time is up, then yield each one's best.

    Studies are kept in `journal` under `key`, so that a search on the same data resumes. The
    first trial changes nothing, so the best is never worse on this window.
    """
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    deadline = time.monotonic() + seconds
    storage = JournalStorage(JournalFileBackend(str(journal), JournalFileOpenLock(str(journal))))
    stored = [
        optuna.create_study(
            storage=storage,
            study_name=f"{study.name} {key}",
            direction="maximize",
            load_if_exists=True,
        )
        for study in studies
    ]

    def finished(position: int) -> list[optuna.trial.FrozenTrial]:
        return stored[position].get_trials(False, [optuna.trial.TrialState.COMPLETE])

    while studies and time.monotonic() < deadline:
        position = min(range(len(studies)), key=lambda own: len(finished(own)))
        study, record = studies[position], stored[position]
        record.sampler = optuna.samplers.TPESampler(seed=1000 * position + len(record.trials))
        trial = record.ask()
        changes = study.suggest(trial) if finished(position) else {}
        trial.set_user_attr("changes", changes)
        record.tell(trial, study.recall(configured(changes)))
    for position, study in enumerate(studies):
        trials = finished(position)
        best = max(trials, key=lambda trial: trial.value or 0.0, default=None)
        row = {
            "study": study.name,
            "trials": len(trials),
            "recall before": trials[0].value if trials else "",
            "best": best.value if best else "",
        }
        yield (best.user_attrs["changes"] if best else {}), row


def ranker_studies(
    rows: TrainingRows, features: dict[str, list[str]], window: Window, snapshot: Snapshot
) -> list[Study]:
    """For each ranker and fold: fit without the fold's users, and rank their whole lists."""
    folds, seed = snapshot.config.training.folds, snapshot.config.seed
    splits = folds if folds > 1 else _SPLITS

    @cache
    def split(fold: int) -> tuple[TrainingRows, Window, FeatureMatrix]:
        users = np.flatnonzero(folds_of(window.user_ids, splits, seed) == fold)
        own = window.take(users[:_USERS_PER_STUDY])
        matrix = features_in_blocks(snapshot, own.users, own.candidates, own.candidates)
        return rows.groups(folds_of(rows.group_users, splits, seed) != fold), own, matrix

    def study(ranker: str, fold: int) -> Study:
        def recall(config: Config) -> float:
            others, own, matrix = split(fold)
            if not (others.has_both_labels and len(own)):
                return 0.0
            names, settings = features[ranker], getattr(config, ranker)
            if settings.early_stopping and not any("trees" in own for own in settings.by_fold):
                settings = probed(others, names, settings, seed)
            scores = fit_ranker(others, names, settings, 1, seed + fold).scores(matrix)
            lists = best_first(
                replace(own.candidates, scores=scores.astype(np.float32)), config.task.k
            )
            return float(own.recalls(lists).mean())

        space = _lightgbm_space if ranker == "lightgbm" else _catboost_space
        return Study(
            f"{ranker} fold {fold}", lambda trial: {ranker: {"by_fold": [space(trial)]}}, recall
        )

    return [study(ranker, fold) for ranker in features for fold in range(folds)]


def weight_studies(window: Window, snapshot: Snapshot) -> list[Study]:
    """Behaviour weights, by the recall of retrieval's own order. The retrievers stay as fitted."""
    names = snapshot.codebook.event_types.ids.to_pylist()

    def suggest(trial: optuna.Trial) -> Changes:
        return {
            "history": {
                "weights": {name: trial.suggest_float(name, 0.25, 8, log=True) for name in names}
            }
        }

    def recall(config: Config) -> float:
        return _retrieval_recall(
            window, EventRules(snapshot.codebook, config), snapshot.retrieve, config.task.k
        )

    return [Study("behaviour weights", suggest, recall)] if len(names) > 1 else []


def linear_studies(window: Window, past: Past) -> list[Study]:
    """The settings of each dense linear model, by its own recall. Each trial is a new fit."""

    def study(name: str) -> Study:
        def recall(config: Config) -> float:
            spec = next(spec for spec in configured_retrievers(config) if spec.name == name)
            model, k = spec.kind.fit(past, spec.settings), config.task.k
            return _retrieval_recall(
                window, past.rules, lambda queries: model.propose(queries, k), k
            )

        return Study(name, lambda trial: {"retrievers": {name: _linear_space(trial)}}, recall)

    return [
        study(spec.name)
        for spec in configured_retrievers(past.config)
        if issubclass(spec.kind, LinearAutoencoder)
    ]


def _retrieval_recall(
    window: Window, rules: EventRules, retrieve: Callable[[Queries], ItemLists], k: int
) -> float:
    histories = window.users.histories
    blocks = map_blocks(
        lambda users: retrieve(Queries.of(histories.block(users), rules)),
        len(window),
        USERS_PER_BLOCK,
    )
    lists = ItemLists.concatenate(blocks)
    return float(window.recalls(lists.where(lists.places < k)).sum() / max(len(window), 1))


def _lightgbm_space(trial: optuna.Trial) -> Changes:
    return {
        "trees": trial.suggest_int("trees", 20, 500),
        "learning_rate": trial.suggest_float("learning_rate", 0.005, 0.3, log=True),
        "leaves": trial.suggest_int("leaves", 8, 100, log=True),
        "parameters": {
            "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 10, 400, log=True),
            "feature_fraction": trial.suggest_float("feature_fraction", 0.1, 1),
            "lambda_l2": trial.suggest_float("lambda_l2", 0.01, 100, log=True),
            "min_gain_to_split": trial.suggest_float("min_gain_to_split", 0, 0.5),
        },
    }


def _catboost_space(trial: optuna.Trial) -> Changes:
    return {
        "trees": trial.suggest_int("trees", 100, 1000, log=True),
        "learning_rate": trial.suggest_float("learning_rate", 0.01, 0.3, log=True),
        "depth": trial.suggest_int("depth", 4, 8),
        "parameters": {
            "l2_leaf_reg": trial.suggest_float("l2_leaf_reg", 1, 30, log=True),
            "random_strength": trial.suggest_float("random_strength", 0.5, 2),
        },
    }


def _linear_space(trial: optuna.Trial) -> Changes:
    return {
        "regularization": trial.suggest_float("regularization", 1, 2000, log=True),
        "dropout": trial.suggest_float("dropout", 0, 0.9),
        "diagonal": trial.suggest_float("diagonal", 0, 0.6),
        "item_exponent": trial.suggest_float("item_exponent", 0, 0.5),
        "user_exponent": trial.suggest_float("user_exponent", 0, 1),
    }
